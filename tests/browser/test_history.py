"""Back, Forward, Undo and a reload, in a real browser."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.dashboard_page import (
    open_example,
    read_link,
    type_and_submit,
    type_keys,
    upload_image,
    wait_for_captions,
)


@pytest.mark.slow
def test_back_and_forward_visit_neurons_dialogs_and_views(page, lab):
    requests = []
    page.on("request", lambda request: "queue/join" in request.url and requests.append(request))
    neuron = read_link(page)["neuron"]
    similar_neuron = lab.portrait(int(neuron)).similar[0][0].id
    page.click("#show-card")
    expect(page.locator("#card-similar li").first.locator("img")).to_have_count(3)
    page.click("#card-similar button")
    expect(page.locator("#card-title")).to_contain_text(f"#{similar_neuron}")
    page.keyboard.press("Escape")
    page.click("#views [value=study]")
    expect(page.locator("#explorer")).to_be_hidden()

    entries = [(neuron, False), (neuron, True), (similar_neuron, True), (similar_neuron, False)]
    for navigate, expected_entries in ((page.go_back, entries[::-1]), (page.go_forward, entries[1:])):
        for expected_neuron, is_dialog_open in expected_entries:
            navigate()
            expect(page.locator("#map-title")).to_contain_text(f"#{expected_neuron}")
            expect(page.locator("#card")).to_be_visible(visible=is_dialog_open)
            expect(page.locator("#explorer")).to_be_visible()
    page.go_forward()
    expect(page.locator("#study")).to_be_visible()
    assert not requests


def test_undo_restores_edits_that_an_example_replaced(page, lab):
    expect(page.locator("#undo")).to_be_disabled()
    initial_link, title = read_link(page), page.inner_text("#clamps strong")
    type_and_submit(page, "#clamps input[type=number]", 0)
    edited_link = read_link(page)
    open_example(page, next(preset for preset in lab.bundle.examples if "wall" in preset))
    example_link = read_link(page)
    assert len({str(link) for link in (initial_link, edited_link, example_link)}) == 3

    page.click("#undo")
    expect(page.locator("#clamps input[type=number]")).to_have_value("0")
    assert (read_link(page), page.inner_text("#clamps strong")) == (edited_link, title)
    page.keyboard.press("ControlOrMeta+z")
    expect(page.locator("#undo")).to_be_disabled()
    assert read_link(page) == initial_link
    page.click("#redo")
    expect(page.locator("#clamps input[type=number]")).to_have_value("0")
    page.click("#redo")
    expect(page.locator("#redo")).to_be_disabled()
    assert read_link(page) == example_link
    page.go_back()
    expect(page.locator("#clamps strong")).to_have_text(title)
    assert read_link(page)["image"] == initial_link["image"]


def test_reload_in_study_view_keeps_explorer_state(page):
    page.click("#pin")
    open_wall = page.get_by_role("button", name="The wall")
    open_wall.click()
    type_keys(page, "#search", "dog")
    link, pinned_caption = read_link(page), page.inner_text("#caption-pinned")
    page.click("#views [value=study]")
    page.reload()
    page.click("#views [value=explorer]")
    expect(open_wall).to_have_attribute("aria-pressed", "true")
    assert (read_link(page), page.inner_text("#caption-pinned")) == (link, pinned_caption)
    expect(page.locator("#search")).to_have_value("dog")
    page.click("#undo")
    expect(page.locator("#clamps .found")).to_have_count(1)


@pytest.mark.slow
def test_upload_survives_reload_back_and_deletion_on_server(page, get_gallery_path, tmp_path):
    path = tmp_path / "my cat.webp"
    shutil.copy(get_gallery_path("cat"), path)
    with page.expect_request("**/api/preview") as preview:
        captions = upload_image(page, path)
    page.reload()
    expect(page.locator("#credit")).to_have_text(path.name)
    assert wait_for_captions(page) == captions and read_link(page)["image"] == "upload"

    page.click("#top-images button")
    expect(page.locator("#credit")).not_to_have_text(path.name)
    page.reload()
    wait_for_captions(page)
    page.go_back()
    expect(page.locator("#credit")).to_have_text(path.name)
    assert wait_for_captions(page) == captions

    Path(preview.value.post_data_json).unlink()
    page.press("#prompt", "Enter")
    assert wait_for_captions(page) == captions
