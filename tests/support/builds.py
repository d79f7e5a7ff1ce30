"""Constants and helpers for the tests of first runs and of large builds."""

import subprocess
import time
from contextlib import suppress

import numpy as np
from PIL import Image

from scripts.support.processes import CLI_COMMAND, ROOT, read_memory_usage
from steerscope.paths import DEFAULT_BUNDLE_DIRECTORY

PALIGEMMA_REPO = ("model", "google/paligemma-3b-mix-224")  # a key of `FakeHub.repos`
MEMORY_LIMIT_GB = 14 - 2.1  # the embedding stays in its mapped file


def measure_peak_memory(label, *arguments):
    """Run the command, and return its peak memory in GB without mapped files, which the kernel can evict."""
    start, peak = time.monotonic(), 0
    with subprocess.Popen([*CLI_COMMAND, *map(str, arguments)], cwd=ROOT) as process:
        while process.poll() is None:
            with suppress(TypeError):  # the process has just exited
                peak = max(peak, read_memory_usage(process, "RssAnon") / 1e9)
            time.sleep(0.05)
    assert process.returncode == 0
    print(f"\nMEASURED {label}: {time.monotonic() - start:.0f} s, {peak:.2f} GB")
    return peak


def save_gallery_crops(directory, count):
    """`count` distinct images, cropped from the gallery."""
    directory.mkdir()
    rng, gallery = np.random.default_rng(0), sorted((DEFAULT_BUNDLE_DIRECTORY / "gallery").glob("*.webp"))
    for index in range(count):
        image = Image.open(gallery[index % len(gallery)])
        image.crop((*rng.uniform(0, 0.3, 2) * image.size, *image.size)).save(directory / f"{index}.jpg")
    return directory
