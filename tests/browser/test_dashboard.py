"""The dashboard in a real browser, on the real model."""

import json
import shutil
import sys

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from scripts.support.processes import read_memory_usage, start_server
from steerscope import Clamp, Swap
from steerscope.steering.edits import edit_from_json
from tests.browser.dashboard_page import (
    evaluate_map,
    map_to_screen,
    open_example,
    read_link,
    read_map_points,
    read_pixel,
    read_probe_scores,
    type_and_submit,
    type_keys,
    upload_image,
    wait_for_captions,
)


@pytest.mark.parametrize("is_featured", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_presets_match_stored_results(page, lab, is_featured):
    assert len(read_map_points(page)) == 500
    assert page.locator("#caption-steered mark").count() > 0
    featured_titles = page.locator("#featured-examples .hint").all_inner_texts()
    presets = [
        preset for preset in lab.bundle.examples if (preset["title"] in featured_titles) == is_featured
    ]
    assert len(presets) >= 4
    for preset in presets:
        open_example(page, preset)
        assert wait_for_captions(page) == [
            preset["result"][side]["caption"] for side in ("unedited", "steered")
        ]


def test_map_hover_and_click_select_image(page, lab):
    positions = lab.bundle.embedding.positions
    isolated_index = int(np.sort(np.linalg.norm(positions[:, None] - positions, axis=-1))[:, 1].argmax())
    image = lab.gallery[isolated_index]
    page.mouse.move(*map_to_screen(page, *positions[isolated_index].tolist()), steps=3)
    tooltip = page.locator("#tooltip")
    expect(tooltip).to_contain_text(image.caption)
    expect(tooltip).to_contain_text("The model's caption")
    expect(tooltip).to_contain_text(f"#{lab.neurons(image)[0].id}")
    assert tooltip.locator("img").get_attribute("src").endswith(image.path.name)
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("#credit")).to_contain_text(f"{image.credit.author} · {image.credit.license}")
    assert wait_for_captions(page)[0] == image.caption


def test_neuron_selection_recolors_map_and_keeps_viewport(page, lab):
    page.uncheck("#map-words")  # a word may cover the pixel
    neuron = lab.search("fish")[0].id
    values = lab.index.get_gallery_activations(neuron)
    top_position = lab.bundle.embedding.positions[values.argmax()].tolist()
    top_pixel, origin_pixel = map_to_screen(page, *top_position), map_to_screen(page, 0, 0)
    page.mouse.move(*top_pixel)
    page.mouse.wheel(0, -300)
    expect(page.locator("#reset-zoom")).to_be_visible()
    assert map_to_screen(page, *top_position) == pytest.approx(top_pixel, abs=0.5)
    assert map_to_screen(page, 0, 0) != origin_pixel
    page.mouse.down()
    page.mouse.move(top_pixel[0] + 10, top_pixel[1] - 8, steps=4)
    page.mouse.up()
    type_keys(page, "#search", "Fishes")
    page.click(f"#neuron-list li:first-child[data-id='{neuron}'] .choose")
    expect(page.locator("#map-title")).to_contain_text(f"#{neuron}")
    np.testing.assert_allclose(
        read_map_points(page), np.column_stack([lab.bundle.embedding.positions, values]), atol=1e-3
    )
    assert read_pixel(page, top_pixel[0] + 10, top_pixel[1] - 8) == pytest.approx((0x5B, 0x1A, 0x8C), abs=14)
    page.click("#reset-zoom")
    assert map_to_screen(page, 0, 0) == origin_pixel


def test_upload_position_and_clamps_match_lab(page, lab, get_gallery_path, tmp_path):
    upload_path = tmp_path / "upload.png"
    Image.open(get_gallery_path("cheetah")).save(upload_path)
    initial_points = read_map_points(page)
    page.click("#clear")
    assert upload_image(page, upload_path) == [lab.caption(upload_path)] * 2
    index = [image.path for image in lab.gallery].index(get_gallery_path("cheetah"))
    assert evaluate_map(page, "marked") == pytest.approx(initial_points[index][:2], abs=1e-3)
    np.testing.assert_array_equal(read_map_points(page), initial_points)
    expect(page.locator("#invalid-probes")).to_contain_text("No reading of size, orientation:")
    expect(page.locator("#probe-size")).to_have_count(0)
    expect(page.locator("#probe-color")).to_contain_text("new photographs")

    first, second = (neuron.id for neuron in lab.neurons(upload_path, 2))
    for neuron in (first, second):
        page.click(f"#image-neurons li[data-id='{neuron}'] .add")
    type_and_submit(page, "#clamps li:first-child input[type=number]", -1.4)
    page.press("#clamps li:first-child input[type=range]", "ArrowLeft")
    page.locator("#clamps .off").last.click()
    edits = [Clamp(first, -1.5), Clamp(second, 0)]
    assert wait_for_captions(page) == [lab.caption(upload_path), lab.caption(upload_path, edits)]
    assert lab.caption(upload_path) != lab.caption(upload_path, edits)


@pytest.mark.slow
def test_swap_probe_scores_match_lab(page, lab, get_gallery_path):
    image, prompt = get_gallery_path("render-duck-orange-4"), "What color is the object?"
    page.click("#clear")
    upload_image(page, image)
    expect(page.locator("#probe-panel .warning")).to_have_count(0)
    page.select_option("#attribute", "color")
    expect(page.locator("#rank")).to_have_value(str(lab.attributes["color"].spectrum.kstar))
    page.select_option("#target", "green")
    type_and_submit(page, "#rank-number", 39)
    page.press("#rank", "ArrowRight")
    type_and_submit(page, "#prompt", prompt)
    edits = [Swap("color", "green", 40)]
    assert wait_for_captions(page)[1] == lab.caption(image, edits, prompt)
    before, after = lab.probe(image)["color"], lab.probe(image, edits)["color"]
    for name, scores in read_probe_scores(page, "color").items():
        assert scores == pytest.approx((before[name], after[name]), abs=0.006)
    assert after["green"] > before["green"]
    question = ("Which hue does the item have?", ["green"], "Its hue is")
    expected = [100 * lab.preference(image, applied, *question)["green"] for applied in ([], edits)]
    word, *cells = page.inner_text("#word-chances .aimed").split()
    assert word == "green"
    assert [float(cell.strip("<%")) for cell in cells] == pytest.approx(expected, abs=0.51)
    expect(page.locator("#word-chances .warning")).to_have_count(0)
    page.select_option("#attribute", "orientation")
    expect(page.locator("#word-chances .warning")).to_contain_text("cannot see this attribute")


@pytest.mark.slow
def test_image_input_accepts_webcam_and_clipboard(page):
    page.click("#webcam")
    page.click("#shoot")
    expect(page.locator("#credit")).to_have_text("webcam.png")
    assert all(wait_for_captions(page))
    page.evaluate("""async () => {
        const canvas = new OffscreenCanvas(64, 64);
        canvas.getContext("2d").fillRect(8, 8, 30, 30);
        await navigator.clipboard.write([new ClipboardItem({ "image/png": await canvas.convertToBlob() })]);
    }""")
    page.click("#paste")
    expect(page.locator("#credit")).to_have_text("clipboard.png")
    assert all(wait_for_captions(page))


def test_invalid_input_shows_error_and_recovers(page, tmp_path):
    captions = wait_for_captions(page)
    (tmp_path / "notes.png").write_text("not an image")
    page.set_input_files("#file", tmp_path / "notes.png")
    expect(page.locator("#notice")).to_contain_text("'notes.png' is not a JPEG")
    assert wait_for_captions(page) == captions
    type_keys(page, "#search", "99999")
    expect(page.locator("#neuron-list")).to_contain_text("neuron must be from 0 to 6143, got 99999")
    page.select_option("#attribute", "size")
    type_and_submit(page, "#rank-number", 500)
    expect(page.locator("#failure")).to_contain_text("basis of 'size', got 500")
    expect(page.locator("#caption-steered")).to_be_empty()
    page.select_option("#attribute", "")
    assert wait_for_captions(page) == captions


def test_file_name_markup_is_escaped(page, get_gallery_path, tmp_path):
    upload_image(page, shutil.copy(get_gallery_path("cat"), tmp_path / "<img src=x onerror=alert(1)>.webp"))
    assert page.locator("#credit img").count() == 0


def test_credits_list_every_image(page):
    page.click("#show-credits")
    expect(page.locator("#credits li")).to_have_count(500)


@pytest.mark.parametrize(("width", "scheme"), [(1280, "dark"), (820, "light"), (360, "dark")])
def test_layout_fits_viewport_and_follows_color_scheme(app, load_page, width, scheme):
    page = load_page(app.url, viewport={"width": width, "height": 800}, color_scheme=scheme)
    wait_for_captions(page)
    for panel in page.locator("#steerscope section").all():
        assert panel.evaluate(
            "node => node.scrollWidth <= node.clientWidth && node.getBoundingClientRect().right <= innerWidth"
        )
    expect(page.locator("#map-panel")).to_have_css("color-scheme", scheme)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_server_peak_memory_is_under_3_gb(app, page, lab):
    for preset in lab.bundle.examples:
        open_example(page, preset)
        wait_for_captions(page)
    assert read_memory_usage(app, "VmHWM") < 3e9


def test_explanation_ranks_addition_first_and_removes_word(page, lab):
    word = lab.bundle.examples[0]["goal"]["word"].split()[-1]
    page.locator(f"#caption-steered .word:has-text('{word}')").first.click()
    expect(page.locator("#causes tr").nth(1)).to_contain_text(
        f"Your edit of {len(lab.bundle.examples[0]['edits'])} neurons"
    )
    caption_without = page.inner_text("#without blockquote")
    page.click("#without button")
    assert wait_for_captions(page)[1] == caption_without and word not in caption_without
    expect(page.locator("#clamps .found")).to_have_count(0)


@pytest.mark.slow
def test_search_is_cancelled_fails_and_removes_word(page, lab, get_gallery_path):
    page.click("#clear")
    unedited, _ = upload_image(page, image := get_gallery_path("cat"))
    type_and_submit(page, "#find-word", "piano")
    expect(page.locator("#searching")).to_contain_text("Adding “piano”")
    page.click("#cancel-search")
    assert wait_for_captions(page) == [unedited] * 2
    type_and_submit(page, "#find-word", "qwxzv")
    expect(page.locator("#notice")).to_contain_text("No neuron matches 'qwxzv'")
    assert wait_for_captions(page) == [unedited] * 2

    type_keys(page, "#find-word", "cat")
    page.click("#find-form [value=remove]")
    expect(page.locator("#clamps > li")).to_contain_text("Remove “cat”")
    steered = wait_for_captions(page)[1]
    edits = list(map(edit_from_json, json.loads(read_link(page)["edits"])))
    assert steered == lab.caption(image, edits) and "cat" not in steered
    word, *cells = page.inner_text("#concepts .aimed").split()
    expected = [100 * lab.probe_concepts(image, applied, 2000)[word] for applied in ([], edits)]
    assert word == "cat" and [float(cell.strip("<%")) for cell in cells] == pytest.approx(expected, abs=0.51)
    type_and_submit(page, "#clamps .found input[type=number]", 0)
    assert wait_for_captions(page) == [unedited] * 2


@pytest.mark.slow
def test_map_works_during_download_and_shows_failure(hub, load_page, lab):
    hub.unblocked.clear()
    with start_server(env=hub.env) as app:
        page = load_page(app.url)
        expect(page.locator("#status")).to_have_text("Downloading SmolVLM-256M-Instruct")
        expect(page.locator("#activity")).to_have_text("As computed when the bundle was built")
        page.click("#neuron-list li:first-child .choose")
        expect(page.locator("#map-title")).to_contain_text(f"#{lab.named_neurons()[0].id}")
        page.click("#top-images button:first-child")
        expect(page.locator("#activity")).to_contain_text("Waiting: Downloading")
        hub.unblocked.set()
        expect(page.locator("#failure")).to_contain_text("could not be downloaded")
