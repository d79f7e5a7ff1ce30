"""The prompts that ask a model about an attribute."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from steerscope.models.requests import Question
from steerscope.steering.render import COLORS

MIN_AUC = 0.75  # the AUC below which a readout's gap is mostly noise, and dividing by it misleads


@dataclass(frozen=True)
class PromptTemplate:
    """Its fields are the keys in `attribute.json` and in a `words` file."""

    question: str
    answer_prefix: str
    words: dict[str, str]  # for each class that it can name
    held_out: bool = False  # never trained on; every reported score comes from such prompts

    def to_question(self, classes: Iterable[str] | None = None) -> Question:
        words = tuple(self.words[name] for name in classes or self.words)
        return Question(self.question, words, self.answer_prefix)


def select_held_out_prompts(
    prompts: Sequence[PromptTemplate], classes: Sequence[str]
) -> list[PromptTemplate]:
    """The held-out `prompts` that have a word for each of `classes`."""
    return [prompt for prompt in prompts if prompt.held_out and set(classes) <= set(prompt.words)]


def create_identity_question(names: Iterable[str], held_out: bool) -> Question:
    """A forced choice among the object `names`. Evaluation (`held_out`) and training use different text."""
    if held_out:
        return Question("What object is shown in this image?", tuple(names), "The image shows a toy")
    return Question("Name the thing in the picture.", tuple(names), "It is a")


_SMALL_LARGE = {"small": "small", "large": "large"}
_SMALL_BIG = {"small": "small", "large": "big"}
_TINY_HUGE = {"small": "tiny", "large": "huge"}
_TINY_BIG = {"small": "tiny", "large": "big"}
_COLORS = {name: name for name in COLORS}
_FRONT_BACK = {"front": "front", "back": "back"}
_LEFT_RIGHT = {"left": "left", "right": "right"}

BUILTIN_PROMPTS = {
    "size": (
        PromptTemplate("Is the object small or large?", "The object is", _SMALL_LARGE),
        PromptTemplate("How big is the thing in the picture?", "It is very", _SMALL_BIG),
        PromptTemplate("Describe the size of the object.", "The object is", _TINY_HUGE),
        PromptTemplate("Is the toy big or small?", "The toy is", _SMALL_BIG),
        PromptTemplate("What size is the toy?", "The toy is", _SMALL_LARGE),
        PromptTemplate("What do you see?", "There is a", _SMALL_LARGE),
        PromptTemplate("Would you call it huge or tiny?", "I would call it", _TINY_HUGE),
        PromptTemplate("Describe the picture.", "The picture shows a", _SMALL_BIG),
        PromptTemplate("Choose one: large, small.", "", _SMALL_LARGE),
        PromptTemplate("How much of the frame does it take up?", "It takes up a", _SMALL_LARGE),
        PromptTemplate("Is it a tiny object or a big object?", "It is a", _TINY_BIG, held_out=True),
        PromptTemplate("Does the item look large or small?", "The item looks", _SMALL_LARGE, held_out=True),
    ),
    "color": (
        PromptTemplate("What color is the object?", "The object is", _COLORS),
        PromptTemplate("Name the color of the toy.", "", _COLORS),
        PromptTemplate("What do you see?", "There is a", _COLORS),
        PromptTemplate("Write one sentence about the picture.", "A", _COLORS),
        PromptTemplate("Describe the photo.", "In this picture we can see a", _COLORS),
        PromptTemplate("Which hue does the item have?", "Its hue is", _COLORS, held_out=True),
        PromptTemplate("How is the thing in the middle painted?", "It is painted", _COLORS, held_out=True),
    ),
    "orientation": (
        PromptTemplate("Which side of the object faces the camera?", "Its", _FRONT_BACK),
        PromptTemplate("Is this a front view or a back view?", "It is a", _FRONT_BACK),
        PromptTemplate("Which way does the object point?", "It points to the", _LEFT_RIGHT),
        PromptTemplate(
            "Is the object seen from the front or the back?",
            "It is seen from the",
            _FRONT_BACK,
            held_out=True,
        ),
        PromptTemplate(
            "Is the object facing left or right?", "The object is facing", _LEFT_RIGHT, held_out=True
        ),
    ),
}
