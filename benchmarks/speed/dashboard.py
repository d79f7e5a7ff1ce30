"""Launching the dashboard and recoloring its map, in Chromium, against plain Gradio apps."""

import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.speed.timing import ComparisonRow, Timing
from scripts.support.processes import start_server
from steerscope import Lab
from steerscope.bundle.bundle import Bundle

LAUNCH_COUNT, RECOLOR_COUNT = 3, 10
APP_COMMAND = (sys.executable, "app.py", "--bundle")
BASELINE_COMMAND = (sys.executable, "-m", "benchmarks.speed.baseline_apps")
IS_DONE = "document.querySelector('#steerscope[data-result=done]')"
GET_COLORS = """() => document.querySelector("#map")?.drawing?.values
    ?? document.querySelector(".js-plotly-plot")?.data?.[0].marker.color"""
# From a click to the start of the frame after the one that has the new colors.
TIME_RECOLOR = f"""async (button) => {{
    const getColors = {GET_COLORS}, before = getColors(), start = performance.now();
    button.click();
    do await new Promise(requestAnimationFrame); while ((getColors() ?? before) === before);
    await new Promise(requestAnimationFrame);
    return (performance.now() - start) / 1000;
}}"""


@contextmanager
def launch_browser() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@contextmanager
def open_page(browser: Browser, program: Sequence[str], *arguments: object) -> Iterator[Page]:
    with start_server(*arguments, program=program) as server, browser.new_page() as page:
        page.set_default_timeout(120_000)
        page.goto(server.url, wait_until="commit")
        yield page


@contextmanager
def create_large_bundle(bundle: Bundle, repeat_count: int = 10) -> Iterator[Path]:
    """A temporary copy of `bundle` whose gallery is repeated `repeat_count` times."""
    arrays = {
        name: np.tile(array, (repeat_count, 1))
        for name in ("activations", "positions", "pooled")
        if (array := getattr(bundle.embedding, name)) is not None
    }
    arrays["positions"] += np.random.default_rng(0).normal(0, 0.1, arrays["positions"].shape)
    gallery, embedding = list(bundle.gallery) * repeat_count, replace(bundle.embedding, **arrays)
    with TemporaryDirectory() as parent:
        directory = shutil.copytree(bundle.directory, Path(parent, "bundle"))
        replace(bundle, directory=directory, gallery=gallery, embedding=embedding).save()
        yield directory


def time_launch(browser: Browser, condition: str, program: Sequence[str], *arguments: object) -> Timing:
    start = time.perf_counter()
    with open_page(browser, program, *arguments) as page:
        page.wait_for_function(condition)
        return Timing(time.perf_counter() - start)


def run_benchmark(lab: Lab, *_: object) -> Iterator[ComparisonRow]:
    with launch_browser() as browser, create_large_bundle(lab.bundle) as large_bundle:
        baseline, timings = [], []
        for _launch in range(LAUNCH_COUNT):
            baseline.append(time_launch(browser, "document.querySelector('#empty')", BASELINE_COMMAND))
            timings.append(time_launch(browser, GET_COLORS, APP_COMMAND, lab.bundle.directory))
        yield ComparisonRow("From launch to a colored map", "An empty Gradio app", baseline, timings)

        for directory in (lab.bundle.directory, large_bundle):
            with open_page(browser, BASELINE_COMMAND, directory) as page:
                point_count = len(page.wait_for_function(GET_COLORS).json_value())
                next_button = page.locator("#next")
                baseline = [Timing(next_button.evaluate(TIME_RECOLOR)) for _ in range(RECOLOR_COUNT + 1)]
            with open_page(browser, APP_COMMAND, directory) as page:
                page.wait_for_function(IS_DONE)
                buttons = page.locator("#neuron-list li:not(.chosen) .choose").element_handles()
                timings = [Timing(button.evaluate(TIME_RECOLOR)) for button in buttons[: RECOLOR_COUNT + 1]]
            yield ComparisonRow(f"Recoloring {point_count:,} points", "`gr.Plot`", baseline[1:], timings[1:])
