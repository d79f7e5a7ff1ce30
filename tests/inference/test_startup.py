"""The commands give the library's results in a process whose imports are deferred."""

import json

import pytest

from scripts.support.processes import run_command
from steerscope import Lab
from tests.support.fine_tunes import save_lora

pytestmark = pytest.mark.slow


def test_caption_imports_no_compiler(random_lab, paths):
    bundle = random_lab.bundle.directory
    result = run_command("caption", paths[0], "--bundle", bundle, env={"PYTHONPROFILEIMPORTTIME": 1})
    assert result.stdout.strip() == random_lab.caption(paths[0])
    assert "torch.nn" in result.stderr and "torch._dynamo" not in result.stderr


def test_adapter_and_gradients_work_with_deferred_imports(random_lab, tiny_model, paths, tmp_path):
    save_lora(tiny_model, adapter := tmp_path / "lora")
    bundle = random_lab.bundle.directory
    options = ["--bundle", bundle, "--model", adapter, "--word=red", "--versus=blue", "--json"]
    (actual,) = json.loads(run_command("explain", paths[0], *options, check=True).stdout)
    expected = Lab.load(bundle, model=str(adapter)).explain(paths[0], "red", versus="blue")
    assert actual["log_odds"] == pytest.approx(expected.log_odds, abs=1e-4)


def test_optimizer_works_with_deferred_imports(get_gallery_path):
    result = run_command("find", get_gallery_path("owl"), "--add=bridge", "--json", check=True)
    assert "bridge" in json.loads(result.stdout)[0]["caption"] and "leaked" not in result.stderr
