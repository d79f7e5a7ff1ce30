"""Uploads and a full queue, in a real browser."""

import base64
import shutil
import sys
from io import BytesIO

import pytest
from PIL import Image
from playwright.sync_api import expect

from scripts.support.processes import start_server
from steerscope import Lab
from tests.browser.dashboard_page import upload_image, wait_for_captions
from tests.support.dashboard_client import start_audited_server
from tests.support.image_cases import IMAGE_CASES, compute_pixel_distance

MARKUP = "<img src=x onerror=alert(1)>"
FULL_QUEUE_APP = (
    "import steerscope.dashboard.app as app; app.QUEUE_DEPTH = 0; from steerscope.cli import main; main()"
)


@pytest.fixture
def app(browser, tiny_bundle, tmp_path):
    with start_audited_server(tiny_bundle, tmp_path / "hosts") as server:
        yield server


@pytest.mark.slow
def test_upload_decodes_unusual_formats(app, load_page, tiny_bundle, tmp_path):
    page, reference_lab = load_page(app.url), Lab.load(tiny_bundle)
    wait_for_captions(page)
    page.click("#clear")
    for name, (save_image, expected) in IMAGE_CASES.items():
        save_image(tmp_path / name)
        assert upload_image(page, tmp_path / name)[0] == reference_lab.caption(tmp_path / name)
        preview = page.get_attribute("#working-image", "src").partition(",")[2]
        assert compute_pixel_distance(Image.open(BytesIO(base64.b64decode(preview))), expected) < 6, name


@pytest.mark.slow
def test_page_reports_full_queue_and_escapes_bundle_markup(tiny_bundle, load_page, tmp_path):
    bundle = Lab.load(shutil.copytree(tiny_bundle, tmp_path / "bundle")).bundle
    bundle.names.words[0] = MARKUP
    bundle.save()
    program = (sys.executable, "-c", FULL_QUEUE_APP)
    with start_server("serve", "--bundle", bundle.directory, program=program) as server:
        page = load_page(server.url)
        expect(page.locator("#neuron-list")).to_contain_text(MARKUP)
        expect(page.locator("#activity")).to_contain_text("The queue is full", timeout=30_000)
        assert page.locator("img[src=x]").count() == 0
