"""The two readouts of an edit: the probes on the tower, and the caption."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from steerscope.errors import InputError
from steerscope.images import ImageLike
from steerscope.inference.attribute_probes import AttributeProbes
from steerscope.inference.cached_runner import CachedRunner, ImageOutput
from steerscope.results import Comparison, ProbeScores, Readout
from steerscope.steering.edits import Edit
from steerscope.text import contains_phrase

MAX_TARGET_WORDS = 4
CAPTION_WORD_COUNT = 2
TOP_WORD_COUNT = 3
MIN_TOP_PROBABILITY = 0.1


def probe_image(
    runner: CachedRunner, image: ImageLike, edits: Sequence[Edit]
) -> tuple[ProbeScores, list[str]]:
    """Each attribute's scores under `edits`, and the attributes whose probes are out of their domain."""
    unedited, edited = run_variants(runner, image, [(), edits])
    probes = AttributeProbes(runner.bundle, unedited.pooled)
    return probes.compute_scores(edited.pooled), probes.find_out_of_domain_attributes(edited.pooled)


def probe_concepts(runner: CachedRunner, image: ImageLike, edits: Sequence[Edit]) -> dict[str, float]:
    """Every word's probability, in descending order."""
    concepts = runner.bundle.concepts
    if not (concepts and concepts.probe):
        raise InputError("The bundle has no concept probe: run `steerscope name` with 250 images or more.")
    probabilities = concepts.compute_probabilities(run_variants(runner, image, [edits])[0].pooled)
    return dict(sorted(probabilities.items(), key=lambda item: -item[1]))


def compare_concepts(
    runner: CachedRunner,
    image: ImageLike,
    edits: Sequence[Edit],
    targets: Iterable[str],
    captions: Sequence[str],
) -> list[dict[str, Any]] | None:
    """The probabilities before and after `edits` of the words that matter. None without a concept probe.

    They are `targets`, the likeliest words of each of `captions`, and the likeliest of all. A target that the
    probe cannot read has None.
    """
    if not (runner.bundle.concepts and runner.bundle.concepts.probe):
        return None
    sides = before, after = [probe_concepts(runner, image, variant) for variant in ((), edits)]
    vocabulary = runner.bundle.concepts.vocabulary
    target_words = [vocabulary.find_word(word) or word for word in targets]
    words = target_words[-MAX_TARGET_WORDS:]
    for probabilities, caption in zip(sides, captions, strict=True):
        words += islice(
            (word for word in probabilities if contains_phrase(caption, word)), CAPTION_WORD_COUNT
        )
    words += [
        word
        for probabilities in sides
        for word in islice(probabilities, TOP_WORD_COUNT)
        if probabilities[word] >= MIN_TOP_PROBABILITY
    ]
    return [
        {
            "word": word,
            "before": before.get(word),
            "after": after.get(word),
            "is_target": word in target_words,
        }
        for word in dict.fromkeys(words)
    ]


def stream_comparison(
    runner: CachedRunner, image: ImageLike, edits: Sequence[Edit], prompt: str, max_new_tokens: int
) -> Iterator[Comparison]:
    """The unedited and the steered readouts, after each token of their captions."""
    outputs = run_variants(runner, image, [(), edits])
    chosen = AttributeProbes(runner.bundle, outputs[0].pooled)
    probes = [
        (
            chosen.compute_scores(it.pooled),
            chosen.find_out_of_domain_attributes(it.pooled),
            chosen.list_photograph_attributes(),
        )
        for it in outputs
    ]
    for captions in runner.stream_captions(outputs, prompt, max_new_tokens):
        pairs = zip(captions, probes, strict=True)
        yield Comparison(*(Readout(caption.text, caption.complete, *probe) for caption, probe in pairs))


def run_variants(
    runner: CachedRunner, image: ImageLike, variants: Iterable[Sequence[Edit]]
) -> list[ImageOutput]:
    """The output of `image` under each list of edits."""
    encoded = runner.encode_image(image)
    return [runner.run_edits(encoded, edits) for edits in variants]
