"""Each stage's time beside its lower bound: `python -m benchmarks.floors IMAGES [BUNDLE]`.

A pass's lower bound is the larger of its fp32 operations over the peak rate of a large matrix product,
and its weights' bytes over the peak rate of a large read. It excludes decoding and resizing the images.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.speed.batch import EVALUATED_IMAGE_COUNT
from benchmarks.speed.edits import warm_up
from benchmarks.speed.timing import time_call
from steerscope import Clamp, Lab
from steerscope.images import read_image
from steerscope.models.generation import generate_captions
from steerscope.models.kv_cache import create_prompt_cache
from steerscope.models.requests import DEFAULT_MAX_NEW_TOKENS, GPU_BATCH_SIZE, Question
from steerscope.models.vlm import VLM
from steerscope.steering.attribution import compute_attributions


def measure_durations(function: Callable[[], Any], count: int) -> list[float]:
    """The seconds of `count` calls after a warm-up."""

    def run_synchronously() -> None:
        function()
        if torch.cuda.is_available():
            torch.cuda.synchronize()

    return [time_call(run_synchronously).seconds for _ in range(count + 1)][1:]


def measure_device_rates(vlm: VLM) -> tuple[float, float]:
    """The peak fp32 operations per second of a layer of the tower, and the peak bytes per second."""
    layer: Any = vlm.blocks[0].mlp.fc1  # type: ignore[union-attr]
    rows = torch.randn(2**16 if vlm.device.type == "cuda" else 2**10, vlm.width, device=vlm.device)
    source = torch.ones(2**28, device=vlm.device)
    flop_rate = 2 * rows.numel() * layer.out_features / min(measure_durations(lambda: layer(rows), 50))
    return flop_rate, source.nbytes / min(measure_durations(source.sum, 20))


def count_weights(*modules: nn.Module) -> int:
    layers = [layer for module in modules for layer in module.modules() if isinstance(layer, nn.Linear)]
    return sum(layer.in_features * layer.out_features for layer in layers)


class LowerBounds:
    """In seconds."""

    def __init__(self, lab: Lab, patch_count: int, token_count: int) -> None:
        self.flop_rate, self.byte_rate = measure_device_rates(lab.runner.model)
        self._weight_bytes = 2 if hasattr(lab.runner.model.model, "llama_weights") else 4
        self._vlm, self._patch_count, self._token_count = lab.runner.model, patch_count, token_count
        self._prompt_length = len(self._vlm.get_prompt_ids(lab.prompt))
        self._sae_weight_count = lab.bundle.sae.autoencoder.encoder.numel()
        self._layer = lab.bundle.manifest.layer

    def compute_first_blocks(self, image_count: int) -> float:
        sae_seconds = self._compute_product(self._sae_weight_count, image_count * self._patch_count)
        return self._layer * self._compute_block(image_count) + sae_seconds

    def compute_last_blocks(self, image_count: int) -> float:
        model = self._vlm.model
        other_weight_count = count_weights(model.get_encoder("image"), model.get_decoder(), model.lm_head)
        projector_weight_count = count_weights(model) - other_weight_count
        projector_seconds = self._compute_product(projector_weight_count, image_count * self._token_count)
        return (self._vlm.depth - self._layer) * self._compute_block(image_count) + projector_seconds

    def compute_prompt_pass(self, image_count: int) -> float:
        return self.compute_decoding_pass(image_count, self._prompt_length)

    def compute_decoding_pass(self, image_count: int, position_count: int = 1) -> float:
        model = self._vlm.model
        seconds = self._compute_product(count_weights(model.get_decoder()), image_count * position_count)
        return seconds + self._compute_product(count_weights(model.lm_head), image_count)

    def compute_first_token(self, image_count: int) -> float:
        """From the cached activations."""
        return self.compute_last_blocks(image_count) + self.compute_prompt_pass(image_count)

    def _compute_block(self, image_count: int) -> float:
        weight_count = count_weights(self._vlm.blocks[0]) + 2 * self._patch_count * self._vlm.width
        return self._compute_product(weight_count, image_count * self._patch_count)

    def _compute_product(self, weight_count: int, row_count: int) -> float:
        return max(
            2 * weight_count * row_count / self.flop_rate, self._weight_bytes * weight_count / self.byte_rate
        )


def main(directory: str, bundle: str | None = None) -> None:
    lab, paths = Lab.load(bundle), sorted(Path(directory).iterdir())
    runner, edits = lab.runner.uncached, [Clamp(lab.ranked_neurons("selective")[0].id, 1)]
    warm_up(lab)
    vlm, image = runner.vlm, runner.encode_image(read_image(paths[0]))
    sae, tokens = runner.get_editor(image.activations).sae, runner.compute_tokens([image.activations])
    bounds = LowerBounds(lab, len(image.activations), tokens.shape[1])
    print(f"{bounds.flop_rate / 1e9:.0f} GFLOP/s in fp32, {bounds.byte_rate / 1e9:.0f} GB/s\n")
    print("| Stage | Time | Lower bound |\n|---|--:|--:|")

    def print_row(stage: str, function: Callable[[], Any], bound: float) -> None:
        print(f"| {stage} | {1000 * median(measure_durations(function, 5)):.1f} ms | {1000 * bound:.2f} ms |")

    def load_pixels() -> Tensor:
        return vlm.preprocess_images([read_image(paths[0])])

    def run_first_blocks(pixels: Tensor) -> None:
        sae.encode_patches(runner.forward_to_layer(pixels)[0], vlm.patch_grid)

    def run_last_blocks() -> None:
        runner.forward_from_layer(runner.apply_edits(image, edits)[None])

    print_row("Decoding and resizing an image", load_pixels, 0)
    encode_pixels = partial(run_first_blocks, load_pixels())
    print_row("The first blocks and the SAE", encode_pixels, bounds.compute_first_blocks(1))
    print_row("A clamp and the last blocks", run_last_blocks, bounds.compute_last_blocks(1))
    run_prompt = partial(generate_captions, vlm, tokens, lab.prompt, 1)
    print_row("The prompt's pass", run_prompt, bounds.compute_prompt_pass(1))
    question = Question(lab.prompt, ("dog",))
    differentiate = partial(compute_attributions, runner, image, [], question)
    print_row("A word's gradient", differentiate, 2 * bounds.compute_first_token(1))
    with torch.inference_mode():
        for row_count, token_count in ((1, 1), (1, 4), (8, 1), (32, 1)):
            batch = tokens.expand(row_count, -1, -1)
            cache = create_prompt_cache()
            vlm.run_prompt(batch, lab.prompt, [[]] * row_count, cache=cache, use_cache=True, logits_to_keep=1)
            with vlm.decoder_pool.open_decoder(cache, row_count, 2 * DEFAULT_MAX_NEW_TOKENS) as decoder:
                predict_tokens = partial(decoder.predict_tokens, [[5] * token_count] * row_count)
                bound = bounds.compute_decoding_pass(row_count * token_count)
                print_row(f"A decoding pass of {row_count} x {token_count} tokens", predict_tokens, bound)

    print_task_bounds(bounds)


def print_task_bounds(bounds: LowerBounds) -> None:
    """Captions differ in length and in the drafts that they accept, so decoding has a column of its own."""
    image_and_caption_counts = {
        "A changed edit": (0, 1),
        "A new image's caption": (1, 1),
        "A new image, unedited and steered": (1, 2),
        "A sweep of 8 strengths": (0, 8),
        "`evaluate`": (EVALUATED_IMAGE_COUNT, 2 * EVALUATED_IMAGE_COUNT),
        "64 new images": (GPU_BATCH_SIZE, GPU_BATCH_SIZE),
    }
    print(
        "\n| Task in benchmarks.speed | Lower bound to the first token | For each later pass |\n|---|--:|--:|"
    )
    for task, (image_count, caption_count) in image_and_caption_counts.items():
        seconds = bounds.compute_first_token(caption_count)
        seconds += bounds.compute_first_blocks(image_count) if image_count else 0
        pass_seconds = bounds.compute_decoding_pass(caption_count)
        print(f"| {task} | {1000 * seconds:.1f} ms | {1000 * pass_seconds:.2f} ms |")


if __name__ == "__main__":
    main(*sys.argv[1:])
