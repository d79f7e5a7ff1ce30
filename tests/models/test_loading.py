import json

import pytest
import torch

from scripts.support.random_checkpoints import save_llava, save_paligemma
from steerscope import InputError, Lab
from steerscope.disk_cache import DiskCache
from steerscope.models.checkpoint import Checkpoint, _get_digest
from steerscope.models.loading import load_vlm


def test_load_vlm_rejects_unknown_architecture(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "blip"}))
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(InputError, match="'blip' model"):
        load_vlm(Checkpoint.resolve(str(tmp_path)))


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("*processor_config.json", r"lacks processor_config.json \(or preprocessor_config.json\): save"),
        ("tokenizer*", r"lacks tokenizer.json \(or tokenizer.model\): save"),
        ("chat_template.jinja", "does not have a chat template"),
    ],
)
def test_load_vlm_names_missing_processor_files(tmp_path, pattern, message):
    for path in save_llava(tmp_path).glob(pattern):
        path.unlink()
    with pytest.raises(InputError, match=message):
        load_vlm(Checkpoint.resolve(str(tmp_path)))


def test_load_vlm_rejects_changed_weights(tmp_path):
    checkpoint = Checkpoint.resolve(str(save_paligemma(tmp_path)))
    save_paligemma(tmp_path, seed=1)
    with pytest.raises(InputError, match="not those that the bundle was made for"):
        load_vlm(checkpoint)


def test_local_weights_are_hashed_once_across_processes(tmp_path, monkeypatch):
    expected = Checkpoint.resolve(str(save_paligemma(tmp_path)))
    _get_digest.cache_clear()
    monkeypatch.setattr("hashlib.file_digest", None)
    assert Checkpoint.resolve(str(tmp_path)) == expected


def test_local_weights_resolve_without_writable_cache(tiny_model, tmp_path, monkeypatch):
    expected = Checkpoint.resolve(str(tiny_model))
    _get_digest.cache_clear()
    (tmp_path / "file").touch()
    monkeypatch.setenv("STEERSCOPE_CACHE", str(tmp_path / "file"))
    assert Checkpoint.resolve(str(tiny_model)) == expected


@pytest.mark.parametrize(("dtype", "tolerance"), [("bfloat16", 0.05), (torch.float16, 0.005)])
def test_lab_runs_in_requested_dtype(tiny_bundle, dtype, tolerance):
    reference, lab = Lab.load(tiny_bundle), Lab.load(tiny_bundle, device=torch.device("cpu"), dtype=dtype)
    model, image = lab.runner.model, lab.gallery[0]
    assert model.device.type == "cpu" and str(model.dtype).endswith(str(dtype))
    actual, expected = (each.runner.encode_image(image).activations.cpu() for each in (lab, reference))
    assert 0 < (actual - expected).norm() < tolerance * expected.norm()
    assert lab.caption(image, lab.explain(image, 0).edits_without)
    assert DiskCache.for_model("a", model.dtype) != DiskCache.for_model("a", reference.runner.model.dtype)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "gpu"}, "device must be cpu, mps, cuda or cuda:N, got 'gpu'"),
        ({"device": "cuda:99"}, "device is 'cuda:99', but this machine has"),
        ({"dtype": "int8"}, "dtype must be one of float32, bfloat16, float16, got 'int8'"),
    ],
)
def test_lab_rejects_invalid_device_config(tiny_bundle, options, message):
    with pytest.raises(InputError, match=message):
        lab = Lab.load(tiny_bundle, **options)
        lab.caption(lab.gallery[0])
