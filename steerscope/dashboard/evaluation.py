"""The current edits on a set of gallery images, as the page's evaluation panel shows them."""

import random
from collections.abc import Iterator, Sequence

from steerscope.bundle.gallery import validate_gallery_index
from steerscope.dashboard.api.serialization import Json
from steerscope.dashboard.caption_diff import SIDES, mark_changed_words
from steerscope.evaluation import Evaluation, EvaluationRow
from steerscope.images import name_images
from steerscope.inference.evaluation import EvaluationRequest, stream_rows
from steerscope.lab import Lab
from steerscope.results import result_to_json
from steerscope.steering.edits import Edit, Swap

MAX_IMAGES = 24  # in one request, which holds the model until it ends
MAX_WORDS = 4


def sample_gallery_indices(lab: Lab, indices: Sequence[int]) -> tuple[int, ...]:
    """The distinct `indices`, or a seeded random sample of `MAX_IMAGES` of them."""
    distinct = sorted({validate_gallery_index(index, lab.gallery) for index in indices})
    return tuple(sorted(random.Random(0).sample(distinct, min(len(distinct), MAX_IMAGES))))


def stream_evaluation(
    lab: Lab, indices: Sequence[int], edits: tuple[Edit, ...], prompt: str, words: Sequence[str]
) -> Iterator[Json]:
    """Yield the fraction of `indices` that is done, and then the result. `words` are what `edits` aim at."""
    swaps = [edit for edit in edits if isinstance(edit, Swap)]
    targets = tuple(dict.fromkeys(filter(None, [*words[-MAX_WORDS:], *(swap.target for swap in swaps)])))
    images = [lab.gallery[index] for index in indices]
    # The gallery's names replace the paths, which are the server's.
    named = (it._replace(name=image.name) for it, image in zip(name_images(images), images, strict=True))
    rows = []
    for row in stream_rows(lab.runner, named, EvaluationRequest(edits, prompt, targets)):
        rows.append(row)
        yield {"evaluated": len(rows) / len(indices)}
    evaluation = Evaluation(rows, edits, prompt)
    yield {
        "evaluation": {
            "summary": [
                {"label": label, "unit": unit, **result_to_json(evaluation.summary[name])}
                for name, label, unit in _list_measures(targets, swaps)
                if name in evaluation.summary
            ],
            "rows": [
                {"image": index, **_serialize_row(row)} for index, row in zip(indices, rows, strict=True)
            ],
            "csv": evaluation.to_csv(),
        }
    }


def _list_measures(words: Sequence[str], swaps: Sequence[Swap]) -> Iterator[tuple[str, str, str]]:
    """The name, label and unit of the measures that the page shows. The CSV has the others too."""
    for word in words:
        yield f"mentions_{word}", f"Captions that mention “{word}”", "fraction"
        yield f"concept_{word}", f"Mean probe probability of “{word}”", "fraction"
    for swap in swaps:
        yield f"probe_{swap.attribute}_{swap.target}", f"Mean probe score of {swap.target}", "score"
    yield "caption_changed", "Captions that changed", "fraction"
    yield "caption_fluent", "Captions that are fluent", "fraction"


def _serialize_row(row: EvaluationRow) -> Json:
    if not (row.before and row.after and row.random):
        return {"error": row.error}
    captions = {"unedited": {"caption": row.before.caption}, "steered": {"caption": row.after.caption}}
    marked = mark_changed_words(captions, is_final=True)
    return {side: marked[side]["words"] for side in SIDES} | {"random": row.random.caption}
