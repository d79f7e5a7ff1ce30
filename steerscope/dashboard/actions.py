"""All the model work of one user action. On ZeroGPU it runs as one call in a forked worker."""

from collections.abc import Generator, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from steerscope.dashboard.api.errors import format_error_message
from steerscope.dashboard.api.gallery_map import describe_placement
from steerscope.dashboard.api.schemas import ExplainTarget, SteeringRequest
from steerscope.dashboard.api.serialization import Json, serialize_neurons
from steerscope.dashboard.caption_diff import SIDES, mark_changed_words
from steerscope.dashboard.evaluation import sample_gallery_indices, stream_evaluation
from steerscope.dashboard.word_probabilities import compute_swap_probabilities
from steerscope.errors import InputError
from steerscope.inference.edit_search import stream_search
from steerscope.inference.readouts import compare_concepts
from steerscope.inference.requests import validate_edits, validate_prompt
from steerscope.lab import Lab
from steerscope.results import result_to_json
from steerscope.steering.edits import Edit, edit_to_json

IMAGE_NEURON_COUNT = 10


@dataclass(frozen=True)
class Action:
    """A request that is validated against the bundle. It is pickled for the ZeroGPU worker."""

    image_path: Path
    gallery_index: int | None  # None for an upload
    edits: tuple[Edit, ...]
    prompt: str
    sweep_neuron: int | None
    explain_target: ExplainTarget | None
    add: str | None = None
    remove: str | None = None
    words: tuple[str, ...] = ()
    evaluated_indices: tuple[int, ...] = ()

    @classmethod
    def from_request(cls, lab: Lab, request: SteeringRequest) -> Self:
        return cls(
            request.get_image_path(lab),
            None if request.upload else request.gallery,
            validate_edits(request.edits, lab.index),
            validate_prompt(lab.prompt if request.prompt is None else request.prompt),
            None if request.sweep is None else lab.index.validate_id(request.sweep),
            request.explain,
            request.add,
            request.remove,
            tuple(request.words),
            sample_gallery_indices(lab, request.evaluate or ()),
        )


def run_action(lab: Lab, action: Action) -> Iterator[Json]:
    """Yield updates to the response. An error is an update too, so that a worker survives invalid input."""
    try:
        yield from _generate_updates(lab, action)
    except Exception as error:
        yield {"error": format_error_message(error)}


def _generate_updates(lab: Lab, action: Action) -> Iterator[Json]:
    image, edits, prompt = action.image_path, action.edits, action.prompt
    summary: Json = {"neurons": serialize_neurons(lab.neurons(image, IMAGE_NEURON_COUNT))}
    if action.gallery_index is None:  # the page already has the gallery's positions
        summary |= describe_placement(lab, image)
    yield {"image": summary, "patch_activations": lab.runner.encode_image(image).patch_activations}
    if action.add is not None or action.remove is not None:
        edits += yield from _stream_search(lab, action)
    for comparison in map(result_to_json, lab.compare(image, edits, prompt)):
        yield {"result": mark_changed_words(comparison, is_final=False)}
    probabilities = compute_swap_probabilities(lab, image, edits)
    captions = [comparison[side]["caption"] for side in SIDES]
    yield {
        "result": mark_changed_words(comparison, is_final=True),
        "concepts": compare_concepts(lab.runner, image, edits, action.words, captions),
        "words": probabilities,
        "written": True,
    }
    if action.evaluated_indices:
        yield from stream_evaluation(lab, action.evaluated_indices, edits, prompt, action.words)
    elif action.sweep_neuron is not None:
        yield {"sweep": list(lab.sweep(image, action.sweep_neuron, edits=edits, prompt=prompt).items())}
    elif target := action.explain_target:
        explained_edits = edits if target.side == "steered" else None
        yield {"explain": asdict(lab.explain(image, target.word, explained_edits, prompt))}


def _stream_search(lab: Lab, action: Action) -> Generator[Json, None, tuple[Edit, ...]]:
    """Return the edits that were found. After a failure there are none, and the action goes on."""
    try:
        for step in stream_search(
            lab.runner, action.image_path, action.add, action.remove, action.edits, action.prompt
        ):
            yield {"progress": step.progress}
    except InputError as error:
        yield {"found": [], "failure": str(error)}
        return ()
    yield {"found": list(map(edit_to_json, step.edits))}
    return tuple(step.edits)
