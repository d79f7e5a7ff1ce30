"""Playwright helpers that drive the dashboard with real input events."""

import os
import sys
from io import BytesIO
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

AXE_SCRIPT = Path(os.environ.get("AXE_CORE_SCRIPT", f"{sys.prefix}/node_modules/axe-core/axe.min.js"))
# Its default rules, and WCAG 2.2's minimum size of a target.
RUN_AXE = """async () => {
    const rules = { "target-size": { enabled: true } };
    const { violations } = await axe.run({ resultTypes: ["violations"], rules });
    return violations.flatMap(({ nodes }) => nodes.map((node) => `${node.target}: ${node.failureSummary}`));
}"""


def wait_for_captions(page):
    """Wait for the result, and return the unedited and steered captions."""
    expect(page.locator("#steerscope")).to_have_attribute("data-result", "done")
    texts = (page.inner_text(f"#caption-{side}") for side in ("unedited", "steered"))
    return [text.removesuffix("…").strip() for text in texts]


def upload_image(page, path):
    page.set_input_files("#file", path)
    expect(page.locator("#credit")).to_have_text(path.name)
    return wait_for_captions(page)


def type_keys(page, selector, value):
    """Replace a field's text with real key presses. `fill` would skip the key handlers."""
    page.click(selector)
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type(str(value))
    expect(page.locator(selector)).to_have_value(str(value))


def type_and_submit(page, selector, value):
    type_keys(page, selector, value)
    page.keyboard.press("Enter")


def read_probe_scores(page, attribute):
    """Return {class: (before, after)}, with a third score while a result is pinned."""
    rows = page.eval_on_selector_all(
        f"#probe-{attribute} .score",
        "rows => rows.map((row) => [...row.cells].map((cell) => cell.textContent))",
    )
    return {name: tuple(map(float, scores)) for name, _, *scores in rows}


def read_link(page):
    """Return the fields of the URL's hash."""
    return dict(parse_qsl(urlsplit(page.evaluate("location.href")).fragment))


def open_example(page, preset):
    if preset.get("wall", {}).get("step") == 2:
        return page.click("#next-step")
    button = page.locator(".example", has_text=preset["title"])
    if not button.is_visible():
        page.click("#more-examples")
    button.click()


def find_violations(page):
    """Return the accessibility violations that axe-core finds on the whole page."""
    if not AXE_SCRIPT.exists():
        pytest.skip(f"no axe-core: run `npm install --no-save --prefix {sys.prefix} axe-core`")
    if page.evaluate("typeof axe") == "undefined":
        page.add_script_tag(path=AXE_SCRIPT)
    return page.evaluate(RUN_AXE)


def evaluate_map(page, expression):
    return page.eval_on_selector("#map", f"({{ drawing }}) => drawing.{expression}")


def read_map_points(page):
    """Return (x, y, activation) for each gallery image."""
    return np.column_stack([evaluate_map(page, "positions"), evaluate_map(page, "values")])


def map_to_screen(page, x, y):
    page.eval_on_selector("#map", "map => map.scrollIntoView({ block: 'nearest' })")
    box = page.locator("#map").bounding_box()
    ((left, top),) = evaluate_map(page, f"viewport.project([[{x}, {y}]])")
    return box["x"] + left, box["y"] + top


def read_pixel(page, x, y):
    return Image.open(BytesIO(page.screenshot())).getpixel((int(x), int(y)))[:3]


def image_to_screen(page, selector, x, y):
    """Convert `x` and `y`, fractions of the letterboxed image at `selector`, to screen coordinates."""
    box = page.locator(selector).bounding_box()
    width, height = page.eval_on_selector(selector, "image => [image.naturalWidth, image.naturalHeight]")
    scale = min(box["width"] / width, box["height"] / height)
    return (
        box["x"] + box["width"] / 2 + (x - 0.5) * width * scale,
        box["y"] + box["height"] / 2 + (y - 0.5) * height * scale,
    )


def wait_for_neuron_list(page, selector, ids):
    """Wait until the list at `selector` starts with the neurons `ids`."""
    for index, neuron in enumerate(ids):
        expect(page.locator(f"{selector} li").nth(index)).to_have_attribute("data-id", str(neuron))
