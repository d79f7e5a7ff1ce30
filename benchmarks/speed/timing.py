"""Timing a call, and comparing the timings with a baseline's."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, ClassVar


@dataclass(frozen=True)
class Timing:
    seconds: float
    result: Any = None


def time_call(function: Callable[..., Any], *arguments: Any) -> Timing:
    start = time.perf_counter()
    result = function(*arguments)
    return Timing(time.perf_counter() - start, result)


@dataclass(frozen=True)
class ComparisonRow:
    header: ClassVar = "| Task | Baseline | Its time | Steerscope's | Ratio |\n|---|---|--:|--:|--:|"
    task: str
    baseline: str
    baseline_timings: Sequence[Timing]
    timings: Sequence[Timing]

    def __str__(self) -> str:
        baseline_mean = fmean(timing.seconds for timing in self.baseline_timings)
        mean = fmean(timing.seconds for timing in self.timings)
        pairs = zip(self.baseline_timings, self.timings, strict=True)
        mismatch_count = sum(expected.result != actual.result for expected, actual in pairs)
        task = f"{self.task} (n = {len(self.timings)}{f', {mismatch_count} differ' * bool(mismatch_count)})"
        times = f"{baseline_mean:.3g} s | {mean:.3g} s | {baseline_mean / mean:.2f}x"
        return f"| {task} | {self.baseline} | {times} |"
