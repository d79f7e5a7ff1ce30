"""A first run's dashboard."""

import json

import pytest
from playwright.sync_api import expect

from scripts.support.processes import read_files, run_command, start_server
from steerscope import Clamp, Lab, Swap
from steerscope.bundle.bundle import Bundle
from steerscope.inference.cached_runner import CachedRunner
from steerscope.models.checkpoint import Checkpoint
from steerscope.models.loading import load_vlm
from tests.browser.dashboard_page import read_probe_scores, type_and_submit, wait_for_captions
from tests.support.builds import PALIGEMMA_REPO
from tests.support.fake_hub import Repo


@pytest.mark.slow
def test_first_run_steers_while_captions_are_generated(hub, tiny_model, image_directory, load_page, tmp_path):
    hub.repos[PALIGEMMA_REPO] = Repo(files=read_files(tiny_model))
    env, options = hub.env | {"STEERSCOPE_CACHE": tmp_path / "cache"}, ["--model", "paligemma", "--layer", 2]
    with start_server(*options, "--train-images", image_directory, env=env) as app:
        (directory,) = (path.parent for path in tmp_path.glob("cache/bundles/*/manifest.json"))
        page = load_page(app.url)
        expect(page.locator("#status")).to_contain_text("gallery captions to come")
        page.click("#image-neurons li:first-child .add")
        page.select_option("#attribute", "color")
        type_and_submit(page, "#rank-number", 20)
        captions, scores = wait_for_captions(page), read_probe_scores(page, "color")
        neuron = int(page.get_attribute("#image-neurons li:first-child", "data-id"))
        expect(page.locator("#status")).not_to_contain_text("500 gallery captions")

    bundle = Bundle.open(directory)
    lab = Lab(bundle)
    lab.runner = CachedRunner(bundle, load_vlm(Checkpoint.resolve(str(tiny_model))))  # the Hub id is fake
    image, edits = lab.gallery[lab.bundle.examples[0]["image"]], [Swap("color", "blue", 20), Clamp(neuron)]
    assert captions == [lab.caption(image), lab.caption(image, edits)] and captions[0] != captions[1]
    assert scores["blue"][1] == pytest.approx(lab.probe(image, edits)["color"]["blue"], abs=0.006)
    assert lab.gallery[0].caption == lab.caption(lab.gallery[0])

    second_run = run_command("caption", image.path, *options, "--json", env=env)
    assert (
        json.loads(second_run.stdout)[0]["caption"] == captions[0] and "From scratch" not in second_run.stderr
    )
