"""First-order predictions of what removing a neuron or an edit does to a word's log-odds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from steerscope.models.requests import Question
from steerscope.models.scoring import compute_log_odds
from steerscope.steering.edits import Edit, group_edits
from steerscope.steering.runner import EncodedImage, ModelRunner, compute_gradient


@dataclass(frozen=True, eq=False)
class Attributions:
    neurons: Float[np.ndarray, " neuron"]  # if that neuron is switched off
    groups: dict[tuple[Edit, ...], float]  # if that group of edits is removed
    group_norms: dict[tuple[Edit, ...], float]  # of the change in the activation if it is removed


def compute_attributions(
    runner: ModelRunner, image: EncodedImage, edits: Sequence[Edit], question: Question
) -> Attributions:
    """For the log-odds of `question`, on `image` under `edits`."""
    edited, editor = runner.apply_edits(image, edits), runner.get_editor(image.activations)
    gradient = compute_gradient(
        lambda batch: compute_log_odds(runner.vlm, runner.forward_from_layer(batch).tokens, question), edited
    )
    activations = editor.compute_edited_activations(image.activations, edits)
    neuron_effects = -((activations.T @ gradient) * editor.sae.autoencoder.decoder).sum(1)
    effects, norms = {}, {}
    for group in group_edits(edits):
        delta = runner.apply_edits(image, [edit for edit in edits if edit not in group]) - edited
        effects[group], norms[group] = float((delta * gradient).sum()), float(delta.norm())
    return Attributions(neuron_effects.cpu().numpy(), effects, norms)
