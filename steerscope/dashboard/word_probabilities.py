"""The probabilities of a swap's source and target words, before and after the edits."""

from collections.abc import Sequence
from pathlib import Path

from steerscope.dashboard.api.serialization import Json
from steerscope.dashboard.api.study import find_held_out_sweeps
from steerscope.lab import Lab
from steerscope.steering.attributes.prompts import MIN_AUC, select_held_out_prompts
from steerscope.steering.edits import Edit, Swap


def compute_swap_probabilities(lab: Lab, image: Path, edits: Sequence[Edit]) -> Json | None:
    """For the first swap in `edits`, under a held-out prompt. None if there is no such swap or prompt.

    The source word is the most probable one before the edits, other than the target's.
    """
    swap = next((edit for edit in edits if isinstance(edit, Swap)), None)
    if swap is None:
        return None
    templates = select_held_out_prompts(lab.attributes[swap.attribute].prompts, [swap.target])
    if not templates:
        return None
    question, target = templates[0].to_question(), templates[0].words[swap.target]
    prompt = lab.runner.model.question_prefix + question.prompt
    before, after = (
        lab.preference(image, variant, prompt, question.words, question.prefix) for variant in ([], edits)
    )
    source = max((word for word in question.words if word != target), key=before.__getitem__)
    return {
        "question": question.prompt,
        "prefix": question.prefix,
        "rows": [(word, before[word], after[word]) for word in (source, target)],
        "blind": _format_low_auc_warning(lab, swap.attribute),
    }


def _format_low_auc_warning(lab: Lab, attribute: str) -> str | None:
    """Unchanged probabilities are uninformative if they do not separate unedited images either."""
    evaluations = lab.attributes[attribute].report.get("aligned", {}).get("rows", [])
    for row in (*evaluations, *find_held_out_sweeps(lab.bundle.manifest.revision, attribute)):
        if row["words_auc"] < MIN_AUC:
            return (
                f"The model cannot see this attribute: unedited, its words do not separate {row['source']} "
                f"from {row['target']} (AUC {row['words_auc']:.2f})."
            )
    return None
