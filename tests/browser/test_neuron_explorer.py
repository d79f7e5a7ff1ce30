"""Neuron search, regions, explanations and export in a real browser, on the tiny model for speed."""

import json
import random
import re
import shlex
import shutil
from io import BytesIO
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pytest
from matplotlib.path import Path as Polygon
from PIL import Image
from playwright.sync_api import expect

from scripts.support.processes import start_server
from steerscope import Clamp, Lab, Scale, Swap
from steerscope.cli import main
from steerscope.inference.requests import validate_edits
from steerscope.steering.edits import edit_from_json, edit_to_json
from tests.browser.dashboard_page import (
    image_to_screen,
    map_to_screen,
    read_link,
    type_and_submit,
    type_keys,
    upload_image,
    wait_for_captions,
    wait_for_neuron_list,
)

TEXT_FIELDS = "#explorer input:visible:not([type=range], [type=checkbox])"


@pytest.fixture(scope="module")
def tiny_lab(tiny_bundle, tmp_path_factory):
    directory = shutil.copytree(tiny_bundle, tmp_path_factory.mktemp("explorer") / "it's named")
    first, second = (neuron.id for neuron in Lab.load(directory).ranked_neurons("frequent", 2))
    names = {"names": {first: "cat", second: "<b>cat</b>"}, "strengths": {first: 6, second: 4}}
    (directory / "names.json").write_text(json.dumps(names))
    return Lab.load(directory)


@pytest.fixture(scope="module")
def app(browser, tiny_lab):
    with start_server("--bundle", tiny_lab.bundle.directory) as server:
        yield server


@pytest.fixture
def page(app, load_page):
    page = load_page(f"{app.url}#image=3")
    wait_for_captions(page)
    return page


def get_ids(neurons):
    return [neuron.id for neuron in neurons]


def test_neuron_list_order_paging_and_filters_match_lab(page, tiny_lab):
    expect(page.locator("#neuron-list")).to_contain_text("<b>cat</b>")
    for order in ("selective", "frequent", "steerable"):
        page.select_option("#order", order)
        wait_for_neuron_list(page, "#neuron-list", get_ids(tiny_lab.ranked_neurons(order, 3)))
    for row_count in (120, 180, 240, 256):
        page.click("#neuron-list .link")
        expect(page.locator("#neuron-list li[data-id]")).to_have_count(row_count)

    positions = tiny_lab.bundle.embedding.positions
    (left, bottom), (_, top) = positions.min(0) - 0.05, positions.max(0) + 0.05
    median_x = np.sort(positions[:, 0])[9:11].mean()
    corners = np.array([(left, bottom), (median_x, bottom), (median_x, top), (left, top), (left, bottom)])
    page.click("#lasso")
    page.mouse.move(*map_to_screen(page, *corners[0].tolist()))
    page.mouse.down()
    for corner in corners[1:].tolist():
        page.mouse.move(*map_to_screen(page, *corner), steps=4)
    page.mouse.up()
    expect(page.locator("#scope")).to_contain_text("10 lassoed images")
    wait_for_neuron_list(
        page,
        "#neuron-list",
        get_ids(tiny_lab.set_apart(np.flatnonzero(Polygon(corners).contains_points(positions)), 3)),
    )

    page.select_option("#attribute", "color")
    type_and_submit(page, "#rank-number", 5)
    page.click("#subspace-neurons")
    wait_for_neuron_list(
        page, "#neuron-list", [neuron.id for neuron, _ in tiny_lab.in_subspace("color", 5, top=3)]
    )


def test_neuron_details_show_examples_and_similar_neurons(page, tiny_lab):
    summary = tiny_lab.portrait(tiny_lab.search("cat")[0].id)
    type_and_submit(page, "#search", summary.neuron.id)
    page.click(f"#neuron-list li:only-child[data-id='{summary.neuron.id}'] .choose")
    page.click("#show-card")
    expect(page.locator("#card-title")).to_contain_text(f"#{summary.neuron.id}")
    expect(page.locator("#card-body")).to_have_attribute("aria-busy", "false")
    file_names = [
        Path(image.get_attribute("src")).name for image in page.locator("#card .examples img").all()
    ]
    assert file_names == [tiny_lab.gallery[example.image].path.name for example in summary.examples]
    page.locator("#card-similar button").first.click()
    expect(page.locator("#card-title")).to_contain_text(f"#{summary.similar[0][0].id}")


@pytest.mark.parametrize("size", [(600, 200), (200, 600)])
def test_heatmap_and_patches_align_on_non_square_image(page, tiny_lab, tmp_path, size):
    Image.new("RGB", size, "white").save(upload_path := tmp_path / "plain.png")
    upload_image(page, upload_path)
    neuron = next(
        id_
        for id_ in get_ids(tiny_lab.neurons(upload_path))
        if np.count_nonzero(tiny_lab.heat(upload_path, id_)) < 8
    )
    heatmap = tiny_lab.heat(upload_path, neuron)
    page.click(f"#image-neurons li[data-id='{neuron}'] .choose")
    expect(page.locator("#heat-note")).to_contain_text(f"#{neuron} reaches {heatmap.max():.1f}")
    screenshot = Image.open(BytesIO(page.screenshot())).convert("RGB")
    for (row, column), value in np.ndenumerate(heatmap):
        for offset in (0.2, 0.8):
            point = image_to_screen(page, "#working-image", (column + offset) / 4, (row + offset) / 4)
            assert (min(screenshot.getpixel(tuple(map(int, point)))) < 253) == (value > 0)
    expected = get_ids(tiny_lab.neurons_at(upload_path, 0.9, 0.3, 3))
    page.mouse.move(*image_to_screen(page, "#working-image", 0.9, 0.3), steps=3)
    expect(page.locator("#tooltip")).to_contain_text(f"#{expected[0]}")
    page.mouse.down()
    page.mouse.up()
    wait_for_neuron_list(page, "#image-neurons", expected)


def test_region_sweep_explanation_and_ablation_match_lab(page, tiny_lab):
    image, neuron = tiny_lab.gallery[3], tiny_lab.named_neurons()[0]
    page.click(f"#neuron-list li[data-id='{neuron.id}'] .add")
    assert wait_for_captions(page)[1] == tiny_lab.caption(image, [Clamp(neuron.id)])
    page.click("#clamps .paint")
    page.mouse.move(*image_to_screen(page, "#painting", 0.875, 0.125))
    page.mouse.down()
    page.mouse.move(*image_to_screen(page, "#painting", 0.875, 0.375), steps=3)
    page.mouse.up()
    page.click("#paint-done")
    edits = [Clamp(neuron.id, region=(0.75, 0, 1, 0.5))]
    assert (
        wait_for_captions(page)[1]
        == tiny_lab.caption(image, edits)
        != tiny_lab.caption(image, [Clamp(neuron.id)])
    )

    page.click("#clamps .sweep")
    captions = tiny_lab.sweep(image, neuron.id, edits=edits)
    expect(page.locator("#swept span")).to_have_text(list(captions.values()))
    page.click("#swept button:text-is('1.5')")
    assert wait_for_captions(page)[1] == captions[1.5]

    page.locator("#caption-unedited .word").nth(1).click()
    explanation = tiny_lab.explain(image, 1)
    expect(page.locator("#causes td:last-child")).to_have_count(len(explanation.causes))
    measured = list(map(float, page.locator("#causes td:last-child").all_inner_texts()))
    assert measured == pytest.approx([cause.measured for cause in explanation.causes], abs=0.006)
    page.click("#clear")
    wait_for_captions(page)
    page.locator("#caption-unedited .word").nth(1).click()
    page.click("#without button")
    assert wait_for_captions(page)[1] == explanation.caption_without

    page.click("#clear")
    page.click("#switch-off summary")
    type_and_submit(page, "#off-word", "Cats")
    expect(page.locator("#clamps")).to_contain_text("2 neurons off for “Cats”")
    assert wait_for_captions(page)[1] == tiny_lab.caption(image, tiny_lab.switch_off("cat"))


def test_exports_reproduce_result(app, load_page, tiny_lab, capsys):
    neuron, prompt = tiny_lab.named_neurons()[0].id, """--what 'is' "it" $(ls) & #1"""
    edits = [
        {"attribute": "size", "target": "large"},
        {"neuron": neuron, "region": [[0, 0, 0.5, 1], [0, 0, 1, 0.25]]},
    ]
    page = load_page(
        f"{app.url}#{urlencode({'image': 7, 'neuron': 9, 'prompt': prompt, 'edits': json.dumps(edits)})}"
    )
    page.click("#clamps input[type=number]")
    type_and_submit(page, "#clamps input[type=number]", -7.5)
    caption = wait_for_captions(page)[1]
    edits[1]["strength"] = -7.5
    assert caption == tiny_lab.caption(tiny_lab.gallery[7], map(edit_from_json, edits), prompt)

    page.click("#keep")
    with page.expect_download() as download:
        page.click("#download")
    exported = json.loads(Path(download.value.path()).read_text())
    assert (exported["steered"]["caption"], exported["prompt"], exported["image"]["gallery"]) == (
        caption,
        prompt,
        7,
    )
    exec(page.inner_text("#export-python"))
    assert capsys.readouterr().out.splitlines()[0] == caption
    main(shlex.split(page.inner_text("#export-command"))[1:])
    (result,) = json.loads(capsys.readouterr().out)
    assert (result["caption"], result["edits"]) == (caption, exported["edits"])
    assert result["probe"]["size"] == pytest.approx(exported["steered"]["probe"]["size"], abs=1e-4)

    linked_page = load_page(page.inner_text("#export-link"))
    assert wait_for_captions(linked_page)[1] == caption
    expect(linked_page.locator("#map-title")).to_contain_text("#9")


def test_invalid_link_shows_error_and_keeps_state(page, app):
    captions = wait_for_captions(page)
    for link, message in {
        "bundle=other&image=1": "another bundle",
        "edits=[{": "cut short",
        'edits=[{"neuron":-1}]': "neuron must be from 0 to 255, got -1",
        'edits=[{"neuron":1,"strength":1e9}]': "strength must be a number",
        'edits=[{"neuron":1},{"attribute":"size","target":"large"}]': "one swap, ahead",
        "neuron=256": "neuron must be from 0 to 255, got 256",
        "image=1.5": "gallery must be an integer, got 1.5",
    }.items():
        page.goto(f"{app.url}#{link}")
        expect(page.locator("#notice")).to_contain_text(message)
    assert wait_for_captions(page) == captions


def get_applied_edits(page):
    """Return the last request's edits, parsed from the URL."""
    wait_for_captions(page)
    return list(map(edit_from_json, json.loads(read_link(page)["edits"])))


def open_edits(app, load_page, edits):
    page = load_page(
        f"{app.url}#{urlencode({'image': 3, 'edits': json.dumps(list(map(edit_to_json, edits)))})}"
    )
    wait_for_captions(page)
    return page


def test_ablating_unedited_causes_keeps_other_edits(app, load_page, tiny_lab):
    image = tiny_lab.gallery[3]
    ablations = tiny_lab.explain(image, 1).edits_without
    neuron = next(id_ for id_ in get_ids(tiny_lab.neurons(image, 20)) if Clamp(id_, 0) not in ablations)
    edits = [Swap("size", "large", 2), Clamp(neuron, 2)]
    page = open_edits(app, load_page, edits)
    page.locator("#caption-unedited .word").nth(1).click()
    page.click("#without button")
    assert get_applied_edits(page) == [*edits, *ablations]
    assert wait_for_captions(page)[1] == tiny_lab.caption(image, [*edits, *ablations])


def test_ablation_group_never_overrides_visible_clamp(app, load_page, tiny_lab):
    image, (first, second) = tiny_lab.gallery[3], get_ids(tiny_lab.search("cat", 2))
    page = open_edits(app, load_page, [Clamp(first, 5, (0, 0, 0.5, 1))])
    page.click("#switch-off summary")
    type_and_submit(page, "#off-word", "cat")
    expect(page.locator("#notice")).to_contain_text(f"Your clamp on #{first} is now at 0")
    expect(page.locator("#clamps input[type=number]")).to_have_value("0")
    assert get_applied_edits(page)[:2] == [Clamp(first, 0), Clamp(second, 0)]

    page.click("#clamps .sweep")
    sweep_caption = page.inner_text("#swept li:last-child span")
    page.click("#swept li:last-child button")
    edits = get_applied_edits(page)
    assert wait_for_captions(page)[1] == sweep_caption == tiny_lab.caption(image, edits)
    assert [edit for edit in edits if edit.neuron == first] == [Clamp(first, 6)]

    page.click(f"#neuron-list li[data-id='{second}'] .add")
    assert [edit for edit in get_applied_edits(page) if edit.neuron == second] == [
        *validate_edits([Clamp(second)], tiny_lab.index)
    ]
    expect(page.locator("#clamps input[type=number]")).to_have_count(2)


def test_link_hides_overridden_clamp(app, load_page, tiny_lab):
    neurons = get_ids(tiny_lab.neurons(tiny_lab.gallery[3], 5))
    edits = [Clamp(neurons[0], 4), *(Clamp(neuron, 0) for neuron in neurons)]
    page = open_edits(app, load_page, edits)
    expect(page.locator("#clamps li")).to_have_text(re.compile("^5 neurons off"))
    assert wait_for_captions(page)[1] == tiny_lab.caption(tiny_lab.gallery[3], edits)


def test_search_enter_waits_for_results(page, tiny_lab):
    previous_first = int(page.get_attribute("#neuron-list li", "data-id"))
    expected = next(
        id_ for id_ in get_ids(tiny_lab.ranked_neurons("frequent", 30))[10:] if id_ != previous_first
    )
    pending = []
    page.route("**/api/search", lambda route: pending.append(route))
    title = page.inner_text("#map-title")
    type_and_submit(page, "#search", expected)
    page.wait_for_timeout(300)  # long enough for a premature selection to render
    assert pending and page.inner_text("#map-title") == title
    page.unroute("**/api/search")  # resumes the pending requests
    expect(page.locator("#map-title")).to_have_text(re.compile(f"#{expected}$"))


def test_controls_accept_keyboard_input_and_focus(app, load_page, tiny_lab):
    page = open_edits(app, load_page, [Swap("size", "large", 2), Clamp(tiny_lab.named_neurons()[0].id, 1)])
    expect(page.locator("#top-images button").first).to_be_visible()
    page.click("#switch-off summary")
    # The arrow keys reach the rest of a list.
    controls = page.locator("#steerscope").locator(
        ":is(button, input, select, a, summary):visible:not(:disabled, [tabindex='-1'], #result-bar)"
    )
    control_count = controls.count()
    controls.evaluate_all(
        """(controls) => {
            window.focusedControls = new Set();
            for (const control of controls) control.onfocus = () => focusedControls.add(control);
        }"""
    )
    for _ in range(control_count + 10):
        page.keyboard.press("Tab")
    assert page.evaluate("focusedControls.size") == control_count

    fields = page.locator(TEXT_FIELDS)
    assert fields.count() == 6
    for index in range(6):
        type_keys(page, f"{TEXT_FIELDS} >> nth={index}", 3)
        page.keyboard.press("Tab")
        expect(fields.nth(index)).not_to_be_focused()


def test_linked_search_result_is_one_row_whose_strength_is_exported(app, load_page, tiny_lab, capsys):
    neurons, band = get_ids(tiny_lab.neurons(tiny_lab.gallery[3], 4)), (0, 0, 0.5, 1)
    page = open_edits(
        app,
        load_page,
        [
            Scale(neurons[0], -1),
            *(Clamp(neuron, 4, band) for neuron in neurons[1:]),
            Clamp(neurons[0], 4, band),
        ],
    )
    expect(page.locator("#clamps > li")).to_have_count(2)
    type_and_submit(page, "#clamps > li:first-child input[type=number]", 2)
    type_and_submit(page, "#clamps > li:last-child input[type=number]", 0.5)
    edits = [Scale(neurons[0], -3), *(Clamp(neuron, 2, band) for neuron in [*neurons[1:], neurons[0]])]
    assert get_applied_edits(page) == edits
    page.click("#clamps > li:first-child summary")
    expect(page.locator("#clamps > li:first-child details li")).to_contain_text("-3")
    page.click("#keep")
    expect(page.locator("#export-command")).to_contain_text(f"--fingerprint={tiny_lab.bundle.fingerprint}")
    main(shlex.split(page.inner_text("#export-command"))[1:])
    (result,) = json.loads(capsys.readouterr().out)
    assert (
        list(map(edit_from_json, result["edits"])) == edits
        and result["caption"] == wait_for_captions(page)[1]
    )


def test_random_links_round_trip(app, load_page, tiny_lab):
    rng, neurons = random.Random(0), np.flatnonzero(tiny_lab.bundle.scale).tolist()
    page = open_edits(app, load_page, [])
    for _ in range(8):
        edits = [
            rng.choice([Clamp, Scale])(neuron, rng.uniform(-9, 9), rng.choice([None, (0, 0.25, 1, 1)]))
            for neuron in rng.sample(neurons, rng.randrange(7))
        ]
        prompt = "x" + "".join(rng.choices("a &=#%+?/\"'é猫🙂", k=12))
        fields = {
            "image": rng.randrange(25),
            "edits": json.dumps(list(map(edit_to_json, edits))),
            "prompt": prompt,
        }
        page.goto(f"{app.url}#{urlencode(fields)}")
        expect(page.locator("#prompt")).to_have_value(prompt)
        assert get_applied_edits(page) == edits
        assert read_link(page)["prompt"] == prompt
