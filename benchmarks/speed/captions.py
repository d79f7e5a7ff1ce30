"""Steered captions, against a hook and nnsight. They run in sequence, since PaliGemma fills the memory."""

import gc
from collections import defaultdict
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.speed.baselines import BatchEdits, HookBaseline, NNsightBaseline
from benchmarks.speed.edits import list_neuron_ids, list_swaps, warm_up
from benchmarks.speed.timing import ComparisonRow, Timing, time_call
from steerscope import Clamp, Lab
from steerscope.bundle.bundle import Bundle
from steerscope.lab import DEFAULT_SWEEP_STRENGTHS
from steerscope.models.requests import DEFAULT_MAX_NEW_TOKENS

STRENGTH_FACTORS = (0.25, 0.75, 1.25)  # of the neuron's default strength


class LabAdapter:
    """The interface of `HookBaseline`, over the calls that the dashboard makes."""

    def __init__(self, bundle: Bundle) -> None:
        self._lab = Lab(bundle)
        warm_up(self._lab)

    def set_image(self, path: Path) -> None:
        self._path = path
        self._lab.neurons(path)

    def generate_captions(self, rows: BatchEdits, max_new_tokens: int = DEFAULT_MAX_NEW_TOKENS) -> list[str]:
        lab, path, edits = self._lab, self._path, [edit for edit in rows if edit]
        if None in rows:
            *_, comparison = lab.compare(path, edits)
            return [comparison.unedited.caption, comparison.steered.caption]
        if len(rows) > 1:
            clamps = [edit for edit in edits if isinstance(edit, Clamp)]
            return list(lab.sweep(path, clamps[0].neuron, [clamp.strength or 0 for clamp in clamps]).values())
        if max_new_tokens == 1:
            return [next(lab.stream(path, edits))]
        return [lab.caption(path, edits, None, max_new_tokens)]


def time_tasks(
    captioner: LabAdapter | HookBaseline, lab: Lab, paths: Sequence[Path]
) -> dict[str, list[Timing]]:
    """The first image is a warm-up. No edit is repeated, so that no result comes from a cache."""
    timings, rng = defaultdict(list), np.random.default_rng(0)
    neurons, swaps = list_neuron_ids(lab), list_swaps(lab)

    def caption_new_image(path: Path, clamp: Clamp) -> list[str]:
        captioner.set_image(path)
        return captioner.generate_captions([None, clamp])

    def time_task(task: str, edits: BatchEdits, max_new_tokens: int = DEFAULT_MAX_NEW_TOKENS) -> None:
        timings[task].append(time_call(captioner.generate_captions, edits, max_new_tokens))

    captioner.set_image(paths[0])
    captioner.generate_captions([Clamp(neurons[0], 1)], 4)
    for path in paths[1:]:
        neuron = int(rng.choice(neurons))
        strength = lab.index.get_default_strength(neuron)
        timing = time_call(caption_new_image, path, Clamp(neuron, strength))
        timings["A new image, unedited and steered"].append(timing)
        for factor in STRENGTH_FACTORS:
            time_task("A changed clamp", [Clamp(neuron, strength * factor)])
        time_task("Its first word", [Clamp(neuron, strength + 0.02)], 1)
        time_task("A changed swap", [swaps[rng.integers(len(swaps))]])
        time_task("A sweep of 8 strengths", [Clamp(neuron, each + 0.01) for each in DEFAULT_SWEEP_STRENGTHS])
    return timings


def run_benchmark(lab: Lab, paths: Sequence[Path], image_count: int) -> Iterator[ComparisonRow]:
    sample = [paths[index] for index in np.random.default_rng(0).permutation(len(paths))[: image_count + 1]]
    timings = time_tasks(LabAdapter(lab.bundle), lab, sample)
    for baseline in (HookBaseline, NNsightBaseline) if find_spec("nnsight") else (HookBaseline,):
        gc.collect()
        baseline_timings = time_tasks(baseline(lab.bundle), lab, sample)
        for task in timings:
            yield ComparisonRow(task, baseline.name, baseline_timings[task], timings[task])
