"""ZeroGPU charges a client's quota for each call, and rejects one that asks for more than is left."""

import math
import re
from collections.abc import Callable, Iterator
from functools import partial

from steerscope.dashboard.actions import Action, run_action
from steerscope.dashboard.api.serialization import Json
from steerscope.errors import InputError
from steerscope.images import read_size
from steerscope.inference.edit_search import validate_search
from steerscope.lab import Lab
from steerscope.models.requests import DEFAULT_MAX_NEW_TOKENS
from steerscope.steering.edits import NeuronEdit
from steerscope.steering.regions import create_region_mask

# Upper estimates, since ZeroGPU may abort a call that exceeds its duration.
WORKER_START_SECONDS = 8.0  # fork, CUDA context, first kernels and graph capture
SECONDS_PER_WEIGHT_GB = 1.0  # a new worker copies the weights from disk
SECONDS_PER_LAYER_PASS = 0.001
SECONDS_PER_MEGAPIXEL = 0.05  # the worker decodes the image
SWEEP_PASSES = DEFAULT_MAX_NEW_TOKENS + 8
EXPLAIN_PASSES = 3 * DEFAULT_MAX_NEW_TOKENS + 24
ADDITION_PASSES = 11 * DEFAULT_MAX_NEW_TOKENS + 18 * 8  # its captions and its gradient steps
REMOVAL_PASSES = 4 * DEFAULT_MAX_NEW_TOKENS + 24
EVALUATION_PASSES = (
    DEFAULT_MAX_NEW_TOKENS + 8
)  # for each image, as if its three captions were a batch of their own


def wrap_action(lab: Lab) -> Callable[[Action], Iterator[Json]]:
    """Load the model, and return `run_action` as the one GPU function. Call it before the launch."""
    import spaces  # the Space's builder installs it, and it must be imported before CUDA is touched
    from spaces.zero import ZeroGPUException

    vlm = lab.runner.model
    weight_gb = vlm.model.get_memory_footprint() / 1e9
    layer_count = vlm.model.config.get_text_config().num_hidden_layers

    def run_in_worker(action: Action) -> Iterator[Json]:
        yield from run_action(lab, action)

    run_on_gpu = spaces.GPU(
        run_in_worker, duration=partial(estimate_duration, weight_gb=weight_gb, layer_count=layer_count)
    )

    def dispatch_action(action: Action) -> Iterator[Json]:
        # The checks that need the model run in the parent, so that an invalid action uses no quota.
        vlm.check_text(action.prompt)
        if action.add is not None:
            lab.index.list_word_neurons(validate_search(action.add, action.remove, action.edits))
        for edit in action.edits:
            if isinstance(edit, NeuronEdit):
                create_region_mask(edit.region, vlm.patch_grid)
        try:
            yield from run_on_gpu(action)
        except ZeroGPUException as error:
            raise InputError(_format_error(error.detail)) from error

    return dispatch_action


def estimate_duration(action: Action, weight_gb: float, layer_count: int) -> int:
    """The seconds to reserve for `action`, on a model with `layer_count` language-model layers."""
    pass_count = DEFAULT_MAX_NEW_TOKENS + 4
    if action.add is not None:
        pass_count += ADDITION_PASSES
    elif action.remove is not None:
        pass_count += REMOVAL_PASSES
    if action.evaluated_indices:
        pass_count += EVALUATION_PASSES * len(action.evaluated_indices)
    elif action.sweep_neuron is not None:
        pass_count += SWEEP_PASSES
    elif action.explain_target is not None:
        pass_count += EXPLAIN_PASSES + len(action.edits)
    return math.ceil(
        WORKER_START_SECONDS
        + SECONDS_PER_WEIGHT_GB * weight_gb
        + SECONDS_PER_LAYER_PASS * layer_count * pass_count
        + SECONDS_PER_MEGAPIXEL * math.prod(read_size(action.image_path)) / 1e6
    )


def _format_error(detail: dict[str, str]) -> str:
    """The page displays plain text, and some of the messages contain an HTML link."""
    return f"{detail['title']}: {re.sub(r'</?a\b[^>]*>', '', detail['message'])}"
