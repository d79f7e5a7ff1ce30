"""`find_edits`, against the same search on a stock model whose whole tower runs under a hook."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from benchmarks.speed.baselines import HookBaseline
from benchmarks.speed.edits import warm_up
from benchmarks.speed.timing import ComparisonRow, Timing, time_call
from steerscope import InputError, Lab
from steerscope.models.loading import get_family
from steerscope.models.vision_tower import Activations
from steerscope.steering.runner import EncodedImage, ModelRunner, VisionOutput
from steerscope.text import list_content_words


class HookRunner(ModelRunner):
    """It keeps Steerscope's decoding loop and its scoring in one pass, which favors the baseline."""

    def encode_image(self, image: Image.Image) -> EncodedImage:
        self._pixels = self.tower.preprocess_images([image])
        return super().encode_image(image)

    def forward_from_layer(self, activations: Activations) -> VisionOutput:
        self.forward_to_layer(torch.cat([self._pixels] * len(activations)))  # a hook cannot skip these blocks
        return super().forward_from_layer(activations)


def create_hook_lab(lab: Lab) -> Lab:
    baseline, hook_lab, manifest = HookBaseline(lab.bundle), Lab(lab.bundle), lab.bundle.manifest
    model = get_family(manifest.checkpoint)(baseline.model, baseline.processor)
    hook_lab.runner._runner = HookRunner(model, manifest.layer, lab.bundle.sae, lab.attributes)
    return hook_lab


def time_search(lab: Lab, path: Path, word: str) -> Timing:
    def find_caption() -> str | None:
        try:
            return lab.caption(path, lab.find_edits(path, add=word))
        except InputError:
            return None

    lab.caption(path)
    return time_call(find_caption)


def run_benchmark(lab: Lab, paths: Sequence[Path], image_count: int) -> Iterator[ComparisonRow]:
    rng, names = np.random.default_rng(0), sorted({it.name for it in lab.named_neurons() if it.name})
    cases = [(paths[index], str(rng.choice(names))) for index in rng.permutation(len(paths))[:image_count]]
    warm_up(lab)
    list_content_words("")  # its import would otherwise count against the side that runs first
    timings = [[time_search(each, *case) for case in cases] for each in (create_hook_lab(lab), lab)]
    yield ComparisonRow("`find_edits`, adding a word", HookBaseline.name, *timings)
