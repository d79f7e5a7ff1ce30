"""The neurons and swaps from which the benchmarks sample their edits, and their warm-up."""

from steerscope import Lab, Swap
from steerscope.models.cpu.compilation import prepare_kernels
from steerscope.models.cpu.llama_kernels import run_product_example

SWAP_RANK = 8


def list_neuron_ids(lab: Lab) -> list[int]:
    """The named neurons, or in a bundle without names the most selective."""
    return [neuron.id for neuron in lab.named_neurons() or lab.ranked_neurons("selective")]


def list_swaps(lab: Lab) -> list[Swap]:
    attributes = lab.attributes.items()
    return [Swap(name, target, SWAP_RANK) for name, attribute in attributes for target in attribute.classes]


def warm_up(lab: Lab) -> None:
    """Bring `lab` to the state that it has from its third caption, with its kernels loaded."""
    if weights := getattr(lab.runner.model.model, "llama_weights", None):
        weights.is_ready(wait=True)
    prepare_kernels(run_product_example, wait=True)
    for image in lab.gallery[:2]:
        lab.caption(image, max_new_tokens=4)
