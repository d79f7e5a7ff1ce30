"""A custom attribute in the dashboard, and a bundle without attributes."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from scripts.support.processes import start_server
from steerscope import Lab, Swap
from steerscope.bundle.storage import copy_bundle
from tests.browser.dashboard_page import read_probe_scores, wait_for_captions

pytest_plugins = ["tests.study.fixtures"]


@pytest.mark.slow
def test_custom_attribute_swaps_in_both_bases(aligned_bundle, load_page):
    lab = Lab.load(aligned_bundle)
    image = lab.gallery[lab.bundle.examples[0]["image"] if lab.bundle.examples else 0]
    with start_server("--bundle", aligned_bundle) as app:
        page = load_page(app.url)
        wait_for_captions(page)
        page.click("#clear")
        page.select_option("#attribute", "scale")
        for basis in ("pca", "aligned"):
            page.click(f"#basis [value={basis}]")
            wait_for_captions(page)
            expected = lab.probe(image, [Swap("scale", "high", basis=basis)])["scale"]["high"]
            assert read_probe_scores(page, "scale")["high"][1] == pytest.approx(expected, abs=0.006)
            expect(page.locator("#word-chances .aimed")).to_contain_text(
                lab.attributes["scale"].prompts[0].words["high"]
            )
        expect(page.locator("#rank-number")).to_have_value("3")
        page.select_option("#attribute", "size")
        expect(page.locator("#basis")).to_be_hidden()


@pytest.mark.slow
def test_bundle_without_attributes_names_command_that_adds_them(lab, load_page, tmp_path):
    copy_bundle(replace(lab.bundle, attributes={}, examples=lab.bundle.examples[:1]), tmp_path)
    with start_server("--bundle", tmp_path) as app:
        page = load_page(app.url)
        wait_for_captions(page)
        expect(page.locator("#missing-attributes code")).to_contain_text("steerscope attribute --builtin")
        expect(page.locator("#attribute")).to_be_hidden()
        expect(page.locator("#concepts")).to_be_visible()
        expect(page.locator("#other-probes")).to_be_hidden()
