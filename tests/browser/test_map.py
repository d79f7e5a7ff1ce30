"""The map's thumbnails, words, colorings, uploads, keys and gestures, on the default bundle."""

from io import BytesIO
from itertools import combinations

import numpy as np
import pytest
from PIL import Image, ImageOps
from playwright.sync_api import expect

from steerscope.dashboard.actions import IMAGE_NEURON_COUNT
from steerscope.dashboard.api.gallery_map import read_gallery_probes
from tests.browser.dashboard_page import (
    evaluate_map,
    find_violations,
    map_to_screen,
    upload_image,
    wait_for_captions,
    wait_for_neuron_list,
)


@pytest.fixture
def page(page):
    return open_map(page)


def open_map(page):
    expect(page.locator("#legend")).to_be_visible()
    expect(page.locator("#map-word")).to_be_visible()
    page.locator("#map").scroll_into_view_if_needed()
    return page


def read_thumbnails(page):
    """Wait until they have loaded, and return the `index`, `point` and `size` of each."""
    page.evaluate("() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))")
    page.wait_for_function("document.querySelector('#map').drawing.painter.bitmapCache.isIdle")
    return evaluate_map(page, "painter.thumbnails")


def test_gallery_rows_match_lab(page, lab):
    fields = (
        "({ name, caption, credit, position, neurons }) => ({ name, caption, credit, position, neurons })"
    )
    rows, embedding = evaluate_map(page, f"gallery.map({fields})"), lab.bundle.embedding
    for index, (row, image) in enumerate(zip(rows, lab.gallery, strict=True)):
        neurons = lab.index.get_top_neurons(embedding.activations[index], IMAGE_NEURON_COUNT)
        assert (row["name"], row["caption"], row["credit"]) == (image.name, image.caption, vars(image.credit))
        assert row["position"] == embedding.positions[index].tolist()
        assert [value for _, value in row["neurons"]] == [neuron.activation for neuron in neurons]
        assert all(embedding.activations[index, neuron] == value for neuron, value in row["neurons"])


def test_zoom_shows_separate_thumbnails_that_open_their_image(page, lab):
    assert read_thumbnails(page) == []
    assert len(evaluate_map(page, "painter.words")) >= 10
    page.select_option("#map-word", "bird")
    expect(page.locator("#scope")).to_contain_text("around “bird”")
    thumbnails = read_thumbnails(page)
    assert len(thumbnails) >= 5
    for first, second in combinations(thumbnails, 2):
        assert np.abs(np.subtract(first["point"], second["point"])).max() >= first["size"]

    page.uncheck("#map-words")
    center = evaluate_map(page, "painter.size")
    thumbnail = min(thumbnails, key=lambda each: np.linalg.norm(np.multiply(each["point"], 2) - center))
    image, radius = lab.gallery[thumbnail["index"]], thumbnail["size"] / 2 - 4
    x, y = map_to_screen(page, *lab.bundle.embedding.positions[thumbnail["index"]].tolist())
    drawn = Image.open(BytesIO(page.screenshot())).crop((x - radius, y - radius, x + radius, y + radius))
    pixels = [np.ravel(ImageOps.fit(each.convert("RGB"), (6, 6))) for each in (drawn, Image.open(image))]
    assert np.corrcoef(*pixels)[0, 1] > 0.9
    assert evaluate_map(page, "painter.words") == []
    page.mouse.click(x + radius, y + radius)
    expect(page.locator("#working-image")).to_have_attribute("alt", image.name)


def test_map_colors_by_source_and_by_valid_probes(page, lab):
    renders = [index for index, image in enumerate(lab.gallery) if image.credit.kind == "render"]
    page.select_option("#map-coloring", "source")
    expect(page.locator("#map-title")).to_be_hidden()
    page.get_by_role("button", name=f"renders ({len(renders)})").click()
    wait_for_neuron_list(page, "#neuron-list", [neuron.id for neuron in lab.set_apart(renders, 3)])

    page.select_option("#map-coloring", "probe:size")
    expect(page.locator("#map-coloring-title")).to_contain_text("coloured by the size probe")
    invalid_count = read_gallery_probes(lab.bundle)["size"]["topClasses"].count(-1)
    assert invalid_count == pytest.approx(len(lab.gallery) - len(renders), abs=10)
    expect(page.locator("#map-key")).to_contain_text(f"no valid probe ({invalid_count})")
    page.select_option("#map-coloring", "probe:color")
    index = [image.name for image in lab.gallery].index("render-airplane-blue-5.webp")
    assert "reads blue" in evaluate_map(page, f"describeImage({index})")

    page.locator("#neuron-list .choose").first.click()
    expect(page.locator("#map-coloring")).to_have_value("neuron")
    expect(page.locator("#map-key")).to_be_hidden()
    expect(page.locator("#map-title")).to_be_visible()


def test_keyboard_reaches_and_opens_points(page, lab):
    page.focus("#zoom-in")
    page.keyboard.press("Tab")
    expect(page.locator("#map-canvas")).to_be_focused()
    expect(page.locator("#map-instructions")).to_be_visible()
    ranking = np.argsort(np.negative(evaluate_map(page, "values")), kind="stable")
    for key, index in zip(("Home", "PageDown"), ranking, strict=False):
        page.keyboard.press(key)
        expect(page.locator("#map-status")).to_contain_text(lab.gallery[index].caption)
    page.keyboard.press("+")
    assert index in [thumbnail["index"] for thumbnail in read_thumbnails(page)]
    positions = lab.bundle.embedding.positions
    key, sign = ("ArrowLeft", -1) if positions[index, 0] > 0 else ("ArrowRight", 1)
    page.keyboard.press(key)
    next_index = evaluate_map(page, "focusedIndex")
    assert np.sign(positions[next_index, 0] - positions[index, 0]) == sign
    page.keyboard.press("Enter")
    expect(page.locator("#working-image")).to_have_attribute("alt", lab.gallery[next_index].name)
    page.keyboard.press("Tab")
    expect(page.locator("#map-canvas")).not_to_be_focused()


@pytest.mark.slow
def test_two_fingers_zoom_map_and_one_scrolls_page(app, load_page):
    page = open_map(
        load_page(app.url, viewport={"width": 390, "height": 800}, has_touch=True, is_mobile=True)
    )
    wait_for_captions(page)  # they move the map
    session = page.context.new_cdp_session(page)

    def drag_fingers(*paths):
        """Each path has a finger's first and last offset from the map's center."""
        box = page.locator("#map").bounding_box()
        center = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        for step, points in enumerate(np.linspace(*np.swapaxes(paths, 0, 1), 6) + center):
            touches = [{"id": index, "x": x, "y": y} for index, (x, y) in enumerate(points.tolist())]
            event = {"type": "touchMove" if step else "touchStart", "touchPoints": touches}
            session.send("Input.dispatchTouchEvent", event)
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    page.locator("#map").scroll_into_view_if_needed()
    scroll_offset = page.evaluate("scrollY")
    drag_fingers([(0, -30), (0, -90)], [(0, 30), (0, 90)])
    assert evaluate_map(page, "viewport.zoom") == pytest.approx(3, rel=0.02)
    assert page.evaluate("[scrollY, visualViewport.scale]") == [scroll_offset, 1]
    drag_fingers([(0, -80), (0, 80)])
    page.wait_for_function(f"scrollY < {scroll_offset - 50}")
    assert evaluate_map(page, "viewport.zoom") == pytest.approx(3, rel=0.02)


@pytest.mark.slow
def test_upload_comes_into_view_with_neighbors_or_warning(page, lab, get_gallery_path, tmp_path):
    page.click("#clear")
    for _ in range(5):
        page.click("#zoom-in")
    ImageOps.mirror(Image.open(get_gallery_path("cheetah"))).save(tmp_path / "mirrored.png")
    upload_image(page, tmp_path / "mirrored.png")
    expect(page.locator("#map-neighbors")).to_contain_text("nearest to your upload")
    sources = page.eval_on_selector_all("#map-neighbors img", "images => images.map(({ src }) => src)")
    assert len(sources) == 5 and sources[0].endswith("/cheetah.webp")
    upload, nearest = (thumbnail["index"] for thumbnail in read_thumbnails(page)[:2])
    assert upload == len(lab.gallery) and lab.gallery[nearest].name == "cheetah.webp"
    (point,) = evaluate_map(page, f"viewport.project([{evaluate_map(page, 'marked')}])")
    assert np.multiply(point, 2) == pytest.approx(evaluate_map(page, "painter.size"), abs=1)

    # The heat map covers the cheetah's orange fur, until it is switched off.
    page.locator("#image-neurons .choose").first.click()
    expect(page.locator(".heatmap-maximum")).not_to_be_empty()
    blue_counts = []
    for is_checked in (True, False):
        page.get_by_label("Heat map", exact=True).set_checked(is_checked)
        pixels = np.array(Image.open(BytesIO(page.locator("#working-image").screenshot())), int)
        blue_counts.append((pixels[..., 2] > pixels[..., 0] + 60).sum())
    assert blue_counts[0] > 100 + 10 * blue_counts[1]

    Image.fromarray(np.random.default_rng(0).integers(0, 255, (200, 200, 3), np.uint8)).save(
        tmp_path / "noise.png"
    )
    page.set_input_files("#file", tmp_path / "noise.png")
    expect(page.locator("#map-neighbors .warning")).to_contain_text("No gallery image is near")
    page.select_option("#map-coloring", "source")
    wait_for_captions(page)
    assert not find_violations(page)
    page.click("#map-neighbors button")
    expect(page.locator("#map-neighbors")).to_be_empty()
