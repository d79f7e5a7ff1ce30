"""Captions of many new images, from their files, against a batched hook."""

import gc
from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path

import torch

from benchmarks.speed.baselines import HookBaseline
from benchmarks.speed.edits import list_neuron_ids, warm_up
from benchmarks.speed.timing import ComparisonRow, time_call
from steerscope import Clamp, Lab
from steerscope.inference.batching import CPU_BATCH_SIZE
from steerscope.models.requests import GPU_BATCH_SIZE

EVALUATED_IMAGE_COUNT = 100


def run_benchmark(lab: Lab, paths: Sequence[Path], _: int) -> Iterator[ComparisonRow]:
    """`evaluate` without its control, which the hook does not run. On a GPU, also one steered batch."""
    is_gpu, clamp = torch.cuda.is_available(), Clamp(list_neuron_ids(lab)[0], 1.5)
    paths, bundle = paths[:EVALUATED_IMAGE_COUNT], lab.bundle
    lab = Lab(bundle)

    def evaluate_images() -> list[list[str]]:
        rows = lab.evaluate(paths, [clamp], control=False)
        return [[outcome.caption for outcome in (row.before, row.after) if outcome] for row in rows]

    def evaluate_with_hook() -> list[list[str]]:
        batches = batched(paths, GPU_BATCH_SIZE if is_gpu else CPU_BATCH_SIZE)
        return [
            list(pair)
            for batch in batches
            for pair in zip(*baseline.caption_images(batch, [None, clamp]), strict=True)
        ]

    warm_up(lab)
    if is_gpu:
        evaluate_images()
    timing = time_call(evaluate_images)
    steered_timing = time_call(lab.captions, paths[:GPU_BATCH_SIZE], [clamp]) if is_gpu else None
    lab = Lab(bundle)  # drops the model
    gc.collect()
    baseline = HookBaseline(bundle)
    baseline.caption_images(paths[: GPU_BATCH_SIZE if is_gpu else 1], [clamp])
    task = f"`evaluate` on {len(paths)} images, both captions"
    yield ComparisonRow(task, baseline.name, [time_call(evaluate_with_hook)], [timing])
    if steered_timing:
        baseline_timing = time_call(lambda: baseline.caption_images(paths[:GPU_BATCH_SIZE], [clamp])[0])
        yield ComparisonRow(
            f"{GPU_BATCH_SIZE} new images, steered", baseline.name, [baseline_timing], [steered_timing]
        )
