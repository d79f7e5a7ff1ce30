"""One clamped caption as a whole process, against a stock script."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.speed.edits import list_neuron_ids
from benchmarks.speed.timing import ComparisonRow, Timing, time_call
from steerscope import Lab


def time_process(*arguments: object) -> Timing:
    command = [sys.executable, *map(str, arguments)]
    return time_call(lambda: subprocess.run(command, check=True, capture_output=True).stdout)


def run_benchmark(lab: Lab, paths: Sequence[Path], image_count: int) -> Iterator[ComparisonRow]:
    """The first pair is a warm-up of the disk cache."""
    model_directory, neuron = lab.bundle.manifest.checkpoint.download_files(), list_neuron_ids(lab)[0]
    script, sae_directory = Path(__file__).with_name("stock_script.py"), lab.bundle.directory / "sae"
    _, *pairs = [
        (
            time_process("-P", script, path, model_directory, sae_directory, neuron),
            time_process("-m", "steerscope", "caption", path, f"--clamp={neuron}=1"),
        )
        for path in paths[: image_count + 1]
    ]
    baseline_timings, timings = zip(*pairs, strict=True)
    yield ComparisonRow("One caption, as a whole process", "A stock script", baseline_timings, timings)
