"""A first run on PaliGemma: a tiny random-weight one, served by a fake Hub."""

import shutil
from dataclasses import replace

import pytest

from scripts.support.processes import read_files, run_command, wait_until
from scripts.support.random_checkpoints import save_gemma3, save_llava
from steerscope import Clamp, Lab, Swap
from steerscope.bundle.bundle import Bundle
from steerscope.dashboard.api.steering import SteeringHandler
from tests.support.builds import PALIGEMMA_REPO
from tests.support.fake_hub import Repo


@pytest.mark.slow
def test_first_run_explains_gated_model(hub):
    hub.repos[PALIGEMMA_REPO] = Repo(gated=True, files={"config.json": b"{}"})
    result = run_command("serve", "--model", "paligemma", env=hub.env)
    assert result.returncode == 1
    assert (
        "is gated: accept its licence at https://huggingface.co/google/paligemma-3b-mix-224" in result.stderr
    )
    assert "hf auth login" in result.stderr


@pytest.mark.slow
def test_first_run_without_coco_suggests_train_images(hub, tiny_model):
    hub.repos[PALIGEMMA_REPO] = Repo(files=read_files(tiny_model))
    result = run_command("serve", "--model", "paligemma", env=hub.env)
    assert result.returncode == 1 and "--train-images" in result.stderr.splitlines()[-1]
    assert not any(path.endswith(".safetensors") for path in hub.requests)


@pytest.mark.slow
@pytest.mark.parametrize(("save_model", "grid_side"), [(save_llava, 4), (save_gemma3, 8)])
def test_build_supports_family(build_tiny_bundle, tmp_path, save_model, grid_side):
    lab = Lab.load(build_tiny_bundle(tmp_path / "bundle", "--model", save_model(tmp_path / "model")))
    image = lab.gallery[0]
    neuron = lab.neurons(image)[0].id
    assert lab.caption(image) == image.caption
    assert lab.heat(image, neuron).shape == (grid_side, grid_side)
    edits = [Swap("size", "large"), Clamp(neuron, 8, region=[(0, 0, 0.5, 1)])]
    before, after = (lab.preference(image, it, "what is it", ["cat", "dog"]) for it in ([], edits))
    assert before != after


@pytest.mark.slow
def test_dashboard_stores_missing_captions(tiny_bundle, tmp_path):
    bundle = Bundle.open(shutil.copytree(tiny_bundle, tmp_path / "bundle"))
    replace(bundle, gallery=[replace(image, caption=None) for image in bundle.gallery]).save()
    handler = SteeringHandler(Lab.load(bundle.directory))
    handler.start_loading()
    wait_until(lambda: not handler.get_status(0)["uncaptioned"], 300)
    assert Bundle.open(bundle.directory).gallery == bundle.gallery
