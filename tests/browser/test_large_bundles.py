"""Full-size models and galleries in the dashboard. `./run test -m slow -s` prints their figures."""

import time

import pytest
import torch

from scripts.support.processes import read_memory_usage, start_server
from scripts.support.random_checkpoints import (
    FULL_TEXT_CONFIG,
    FULL_VISION_CONFIG,
    VISION_CONFIG,
    save_paligemma,
)
from steerscope import Lab
from tests.browser.dashboard_page import map_to_screen, read_map_points, wait_for_captions
from tests.support.builds import MEMORY_LIMIT_GB, measure_peak_memory, save_gallery_crops

pytestmark = pytest.mark.slow


def test_full_size_paligemma_fits_in_14_gb(image_directory, get_gallery_path, load_page, tmp_path):
    model, output_directory = tmp_path / "model", tmp_path / "bundle"
    # In a separate process, so that this one does not keep 12 GB.
    process = torch.multiprocessing.get_context("spawn").Process(
        target=save_paligemma, args=(model, "gemma", FULL_VISION_CONFIG, FULL_TEXT_CONFIG)
    )
    process.start()
    process.join()
    options = ["--train-images", image_directory, "--epochs", 4, "--series", 1, "--max-images", 10]
    assert (
        measure_peak_memory(
            "build",
            "build",
            "--model",
            model,
            "--images",
            image_directory,
            "--out",
            output_directory,
            *options,
        )
        < MEMORY_LIMIT_GB
    )
    bundle = Lab.load(output_directory).bundle
    assert len(bundle.scale) == 9216
    edits = ["--clamp", f"{bundle.scale.argmax()}=1", "--swap", "size=large"]
    assert (
        measure_peak_memory(
            "steered caption", "caption", get_gallery_path("cat"), "--bundle", output_directory, *edits
        )
        < MEMORY_LIMIT_GB
    )

    with start_server("--bundle", output_directory) as app:
        page = load_page(app.url)
        wait_for_captions(page)
        start = time.monotonic()
        page.click("#image-neurons li:first-child .add")
        wait_for_captions(page)
        peak = read_memory_usage(app, "RssAnon") / 1e9
        print(f"MEASURED dashboard: a clamp in {time.monotonic() - start:.1f} s, {peak:.2f} GB")
        assert peak < MEMORY_LIMIT_GB


def test_large_gallery_keeps_memory_constant_and_renders(load_page, tmp_path):
    # 256 patches of width 256: 5,000 images' activations would take 1.3 GB.
    vision = VISION_CONFIG | {"hidden_size": 256, "num_hidden_layers": 1, "image_size": 224}
    model, peak_memory = save_paligemma(tmp_path / "model", vision=vision), {}
    for count in (500, 5000):
        images, output_directory = (
            save_gallery_crops(tmp_path / f"images{count}", count),
            tmp_path / f"bundle{count}",
        )
        options = ["--model", model, "--layer", 1, "--epochs", 0.5, "--series", 1, "--out", output_directory]
        peak_memory[count] = measure_peak_memory(
            f"{count} images", "build", "--images", images, "--train-images", images, *options
        )
    assert peak_memory[5000] < peak_memory[500] + 0.5

    with start_server("--bundle", output_directory) as app:
        start = time.monotonic()
        page = load_page(app.url)
        page.wait_for_selector("#legend:visible")
        print(f"MEASURED map of 5,000 drawn in {time.monotonic() - start:.1f} s")
        wait_for_captions(page)
        assert len(read_map_points(page)) == 5000
        page.mouse.move(*map_to_screen(page, *read_map_points(page)[0][:2]), steps=3)
        page.wait_for_selector("#tooltip:visible")
