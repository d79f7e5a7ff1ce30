"""The first screen, and comparing and keeping results, in a real browser."""

import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from steerscope.steering.edits import edit_from_json
from tests.browser.dashboard_page import (
    map_to_screen,
    read_link,
    read_probe_scores,
    type_and_submit,
    wait_for_captions,
)

# Records the text that the page draws, which a PNG does not keep.
RECORD_DRAWN_TEXT = """() => {
    const { prototype } = OffscreenCanvasRenderingContext2D, { fillText } = prototype;
    window.drawnText = [];
    prototype.fillText = function (...values) { drawnText.push(values[0]); fillText.apply(this, values); };
}"""


def test_first_screen_shows_result_and_exports_figure(page, lab):
    preset = lab.bundle.examples[0]
    word = preset["goal"]["word"]
    page.set_viewport_size({"width": 1366, "height": 650})  # what a browser leaves of 768 pixels
    expect(page.locator("#clamps .found > .choose")).to_contain_text(word)
    expect(page.locator("#featured-examples strong")).to_have_text(
        ["Add a thing", "Remove a thing", "The wall"]
    )
    for selector in (
        "#working-image",
        ".found > .choose",
        "#caption-unedited",
        "#caption-steered",
        "#concepts",
    ):
        expect(page.locator(selector)).to_be_in_viewport(ratio=1)
    page.click("#probe-panel .help")
    expect(page.locator("#probe-help")).to_be_in_viewport(ratio=1)

    page.evaluate(RECORD_DRAWN_TEXT)
    page.click("#keep")
    with page.expect_download() as download:
        page.click("#download-figure")
    figure = Image.open(download.value.path())
    assert (figure.format, figure.width) == ("PNG", 2400)
    text = " ".join(page.evaluate("drawnText"))
    captions = [preset["result"][side]["caption"] for side in ("unedited", "steered")]
    author = lab.gallery[preset["image"]].credit.author
    for expected in (*captions, preset["title"], lab.bundle.manifest.model, lab.bundle.fingerprint, author):
        assert expected in text
    assert " ".join(page.inner_text("#concepts .aimed").split()) in text
    # The neuron of an added thing is silent, so the heat map's panel is the plain image.
    panel = figure.convert("RGB").crop((532, 88, 992, 548)).resize((16, 16))
    source = Image.open(lab.gallery[preset["image"]]).convert("RGB").resize((16, 16))
    assert np.abs(np.asarray(panel, float) - np.asarray(source)).mean() < 10


@pytest.mark.slow
def test_wall_example_moves_probe_first_and_words_second(page):
    page.get_by_role("button", name="The wall").click()
    source, target = page.inner_text("#featured-examples [aria-pressed=true] .hint").split()[1::2]
    _, first_caption = wait_for_captions(page)
    first_scores = read_probe_scores(page, "color")
    assert max(first_scores, key=lambda name: first_scores[name][1]) == target
    assert source in first_caption and target not in first_caption
    expect(page.locator("#story")).to_contain_text(
        f"The probe reads {target}, but the caption says {source}."
    )

    expect(page.locator("#heat-note")).to_have_text("Click a neuron for its heat map.")
    page.click("#pin")
    page.click("#next-step")
    _, second_caption = wait_for_captions(page)
    assert target in second_caption and source not in second_caption
    expect(page.locator("#basis [value=aligned]")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#caption-pinned")).to_have_text(first_caption)
    assert {name: row[2] for name, row in read_probe_scores(page, "color").items()} == {
        name: row[1] for name, row in first_scores.items()
    }
    page.click("#unpin")
    assert len(read_probe_scores(page, "color")[target]) == 2


@pytest.mark.slow
def test_sweep_stays_open_with_chosen_strength_marked(page):
    page.click("#clear")
    page.click("#clamp-chosen")
    page.click("#clamps .sweep")
    expect(page.locator("#swept li")).to_have_count(8)
    expect(page.locator("#swept")).to_be_in_viewport(ratio=1)
    sweep_requests = []
    page.on(
        "request", lambda request: '"sweep"' in (request.post_data or "") and sweep_requests.append(request)
    )
    page.click("#swept [value='1.5']")
    assert wait_for_captions(page)[1] == page.inner_text("#swept [aria-pressed=true][value='1.5'] + span")
    page.locator("#sweep-chart .point").first.click(force=True)
    expect(page.locator("#clamps input[type=number]")).to_have_value("0")
    page.reload()
    expect(page.locator("#swept [aria-pressed=true]")).to_have_text("0")
    assert not sweep_requests


@pytest.mark.slow
def test_evaluation_of_lassoed_images_matches_lab(page, lab):
    positions = lab.bundle.embedding.positions
    sorted_x = np.sort(positions[:, 0])
    count = 2 + int(np.diff(sorted_x)[1:5].argmax())  # the lasso passes through the widest gap
    indices = sorted(np.argsort(positions[:, 0])[:count].tolist())
    (left, bottom), (_, top) = positions.min(0) - 0.05, positions.max(0) + 0.05
    right = sorted_x[count - 1 : count + 1].mean()
    corners = np.array([(left, bottom), (right, bottom), (right, top), (left, top), (left, bottom)]).tolist()
    page.click("#lasso")
    page.mouse.move(*map_to_screen(page, *corners[0]))
    page.mouse.down()
    for corner in corners[1:]:
        page.mouse.move(*map_to_screen(page, *corner), steps=2)
    page.mouse.up()
    page.click("#evaluate")

    preset = lab.bundle.examples[0]
    word, edits = preset["goal"]["word"], list(map(edit_from_json, preset["edits"]))
    expected = lab.evaluate([lab.gallery[index] for index in indices], edits, words=[word])
    expect(page.locator("#evaluation-rows td.steered")).to_have_text([row.after.caption for row in expected])
    expect(page.locator("#evaluation-summary")).to_be_in_viewport(ratio=1)
    cells = page.locator("#evaluation-summary tbody tr").first.locator("td").all_inner_texts()
    measure = expected.summary[f"mentions_{word}"]
    assert [float(cell.split("%")[0]) for cell in cells[1:]] == pytest.approx(
        [
            100 * it["value"]
            for it in (measure.before, measure.after, measure.random, measure.change_over_random)
        ],
        abs=0.51,
    )
    with page.expect_download() as download:
        page.click("#evaluation-csv")
    records = list(csv.DictReader(Path(download.value.path()).read_text(encoding="utf-8-sig").splitlines()))
    assert [record["image"] for record in records] == [lab.gallery[index].name for index in indices]

    page.click("#evaluation-rows button")
    assert wait_for_captions(page)[1] == expected[0].after.caption
    assert read_link(page)["image"] == str(indices[0])
    type_and_submit(page, "#clamps input[type=number]", 0.5)
    page.reload()
    expect(page.locator("#evaluation-rows tbody tr")).to_have_count(count)
    expect(page.locator("#evaluation-about")).to_contain_text("strength 1,")
