"""The latency of each feature through each interface. Only the command line's times include loading."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

from playwright.sync_api import Browser

from benchmarks.speed.dashboard import (
    APP_COMMAND,
    GET_COLORS,
    IS_DONE,
    create_large_bundle,
    launch_browser,
    open_page,
    time_launch,
)
from benchmarks.speed.edits import warm_up
from benchmarks.speed.timing import Timing, time_call
from scripts.support.processes import run_command
from steerscope import Clamp, Lab, Swap
from steerscope.images import read_image


class Task(Enum):
    NEW_IMAGE = "A new image's caption"
    CLAMP = "Then a clamp"
    MANY_CLAMPS = "Then 20 clamps"
    SWAP = "Then a swap"
    SWEEP = "Then a sweep of 8 strengths"
    EXPLAIN = "Then the neurons behind a word"
    LARGE_IMAGE = "A 48-megapixel image's caption"
    MANY_IMAGES = "100 images' captions"
    SEARCH = "A search"
    SEARCH_LARGE_BUNDLE = "A search in a tenfold gallery"
    OPEN_LARGE_BUNDLE = "Opening a tenfold gallery"


TaskTimings = Iterator[tuple[Task, Timing]]


@dataclass(frozen=True)
class LatencyRow:
    header: ClassVar = "| Task | Python | Dashboard | Command line |\n|---|--:|--:|--:|"
    task: Task
    timings: Sequence[Timing | None]

    def __str__(self) -> str:
        cells = [f"{timing.seconds:.3g} s" if timing else "" for timing in self.timings]
        return f"| {' | '.join([self.task.value, *cells])} |"


@dataclass(frozen=True)
class Inputs:
    bundle: Path
    large_bundle: Path
    images: Sequence[Path]
    large_image: Path
    neurons: Sequence[int]


def time_python_api(inputs: Inputs) -> TaskTimings:
    lab, image, clamps = Lab.load(inputs.bundle), inputs.images[0], list(map(Clamp, inputs.neurons))
    warm_up(lab)
    yield Task.NEW_IMAGE, time_call(lab.caption, image)
    yield Task.CLAMP, time_call(lab.caption, image, clamps[:1])
    yield Task.MANY_CLAMPS, time_call(lab.caption, image, clamps)
    yield Task.SWAP, time_call(lab.caption, image, [Swap("color", "blue")])
    yield Task.SWEEP, time_call(lab.sweep, image, inputs.neurons[0])
    yield Task.EXPLAIN, time_call(lab.explain, image, 1)
    yield Task.LARGE_IMAGE, time_call(lab.caption, inputs.large_image)
    yield Task.SEARCH, time_call(lab.search, "bird")
    yield Task.OPEN_LARGE_BUNDLE, (load_timing := time_call(Lab.load, inputs.large_bundle))
    yield Task.SEARCH_LARGE_BUNDLE, time_call(load_timing.result.search, "bird")


def time_dashboard(inputs: Inputs, browser: Browser) -> TaskTimings:
    is_analyzed = "document.querySelector('#depth[aria-busy=false]')"
    is_filtered = "document.querySelector('#neuron-list').children.length <= 30"

    def time_action(condition: str, action: Callable[..., object], *arguments: Any) -> Timing:
        return time_call(lambda: (action(*arguments), page.wait_for_function(condition, polling=25)))

    def click_all(selector: str) -> None:
        page.eval_on_selector_all(selector, "buttons => buttons.forEach((button) => button.click())")

    def time_upload(path: Path) -> Timing:
        time_action(IS_DONE, click_all, "#clear")
        is_captioned = f"document.querySelector('#working-image').alt === {path.name!r} && {IS_DONE}"
        return time_action(is_captioned, page.set_input_files, "#file", path)

    with open_page(browser, APP_COMMAND, inputs.bundle) as page:
        page.wait_for_function(IS_DONE)
        yield Task.NEW_IMAGE, time_upload(inputs.images[0])
        yield Task.CLAMP, time_action(IS_DONE, click_all, "#neuron-list li:first-child .add")
        yield Task.SWEEP, time_action(is_analyzed, click_all, "#clamps .sweep")
        click_all("#close-depth")
        add_buttons = f"#neuron-list li:nth-child(-n+{len(inputs.neurons)}) .add"
        yield Task.MANY_CLAMPS, time_action(IS_DONE, click_all, add_buttons)
        time_action(IS_DONE, click_all, "#clear")
        yield Task.EXPLAIN, time_action(is_analyzed, click_all, "#caption-unedited .word:nth-child(2)")
        yield Task.SWAP, time_action(IS_DONE, page.select_option, "#attribute", "color")
        yield Task.LARGE_IMAGE, time_upload(inputs.large_image)
        yield Task.SEARCH, time_action(is_filtered, page.fill, "#search", "bird")
    yield Task.OPEN_LARGE_BUNDLE, time_launch(browser, GET_COLORS, APP_COMMAND, inputs.large_bundle)
    with open_page(browser, APP_COMMAND, inputs.large_bundle) as page:
        page.wait_for_function(IS_DONE)
        yield Task.SEARCH_LARGE_BUNDLE, time_action(is_filtered, page.fill, "#search", "bird")


def time_cli(inputs: Inputs) -> TaskTimings:
    def time_command(*arguments: object, bundle: Path = inputs.bundle) -> Timing:
        return time_call(lambda: run_command(*arguments, "--bundle", bundle, check=True))

    image, clamps = inputs.images[0], [f"--clamp={neuron}" for neuron in inputs.neurons]
    yield Task.NEW_IMAGE, time_command("caption", image)
    yield Task.CLAMP, time_command("caption", image, clamps[0])
    yield Task.MANY_CLAMPS, time_command("caption", image, *clamps)
    yield Task.SWAP, time_command("caption", image, "--swap", "color=blue")
    yield Task.SWEEP, time_command("strengths", image, "--neuron", inputs.neurons[0])
    word = Lab.load(inputs.bundle).caption(image).split()[1]
    yield Task.EXPLAIN, time_command("explain", image, "--word", word)
    yield Task.LARGE_IMAGE, time_command("caption", inputs.large_image)
    yield Task.MANY_IMAGES, time_command("caption", *inputs.images[:100])
    yield Task.SEARCH, time_command("search", "bird")
    yield Task.SEARCH_LARGE_BUNDLE, time_command("search", "bird", bundle=inputs.large_bundle)


def run_benchmark(lab: Lab, paths: Sequence[Path], _: int) -> Iterator[LatencyRow]:
    table: dict[Task, list[Timing | None]] = defaultdict(lambda: [None] * 3)
    with (
        TemporaryDirectory() as directory,
        create_large_bundle(lab.bundle) as large_bundle,
        launch_browser() as browser,
    ):
        read_image(paths[1]).resize((8000, 6000)).save(
            large_image := Path(directory, "large.jpg"), quality=95
        )
        neurons = [neuron.id for neuron in lab.named_neurons()[:20]]
        inputs = Inputs(lab.bundle.directory, large_bundle, paths, large_image, neurons)
        columns = time_python_api(inputs), time_dashboard(inputs, browser), time_cli(inputs)
        for column, timings in enumerate(columns):
            for task, timing in timings:
                table[task][column] = timing
    return (LatencyRow(task, table[task]) for task in Task)
