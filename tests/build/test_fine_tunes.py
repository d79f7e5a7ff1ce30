"""Opening a fine-tune or a LoRA adapter with its base model's bundle."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from scripts.support.processes import read_files, run_command
from steerscope import Clamp, InputError, Lab
from steerscope.cli import main
from steerscope.models.checkpoint import SMOLVLM, Checkpoint
from tests.support.fake_hub import Repo
from tests.support.fine_tunes import save_fine_tune, save_lora

TOWER_BLOCK = r".*vision_tower.*layers\.{}\.mlp\.fc1"  # the tiny bundle edits the output of block 1


def generate_stock_caption(model, processor, image, text, **options):
    inputs = processor(text=text, images=[Image.open(image).convert("RGB")], return_tensors="pt", **options)
    inputs.pop("labels", None)
    ids = model.generate(**inputs, max_new_tokens=12, do_sample=False)[0, inputs["input_ids"].shape[1] :]
    return processor.decode(ids, skip_special_tokens=True).strip()


@pytest.mark.parametrize(
    "kind",
    [
        "without-processor",
        "lora",
        *(pytest.param(it, marks=pytest.mark.slow) for it in ("whole", "tokenizer-only")),
    ],
)
def test_fine_tune_reuses_bundle(tiny_model, tiny_bundle, tmp_path, kind):
    files, base, processor = (
        read_files(tiny_bundle),
        Lab.load(tiny_bundle),
        AutoProcessor.from_pretrained(tiny_model),
    )
    if kind == "lora":
        stock = save_lora(tiny_model, tmp_path)
    else:
        save_fine_tune(tiny_model, tmp_path, processor=kind == "whole")
        stock = AutoModelForImageTextToText.from_pretrained(tmp_path)
    if kind == "tokenizer-only":
        processor.tokenizer.save_pretrained(tmp_path)
    lab = Lab.load(tiny_bundle, model=str(tmp_path), fingerprint=base.bundle.fingerprint)
    image = lab.gallery[0]
    caption = lab.caption(image, max_new_tokens=12)
    assert caption == generate_stock_caption(stock, processor, image, "<image>caption en")
    assert caption != base.caption(image, max_new_tokens=12)
    assert lab.neurons(image) == base.neurons(image)
    np.testing.assert_equal(lab.probe(image), base.probe(image))

    assert image.caption is None
    lab.runner.add_gallery_caption(0, caption)
    for reopened in (Lab.load(tiny_bundle, model=str(tmp_path)), Lab.load(lab.bundle.directory)):
        assert reopened.gallery[0].caption == caption == reopened.caption(image, max_new_tokens=12)
    assert read_files(tiny_bundle) == files and Lab.load(tiny_bundle).gallery == base.gallery


def test_fine_tune_saved_in_bf16_reuses_bundle(tiny_model, tiny_bundle, tmp_path):
    assert Lab.load(tiny_bundle, model=save_fine_tune(tiny_model, tmp_path, dtype=torch.bfloat16)).attributes


def test_changed_later_block_drops_probes(tiny_model, tiny_bundle, tmp_path, capsys):
    lab = Lab.load(tiny_bundle, model=save_fine_tune(tiny_model, tmp_path, TOWER_BLOCK.format(2)))
    assert "without its attributes and probes" in capsys.readouterr().err
    image = lab.gallery[0]
    assert lab.neurons(image) == Lab.load(tiny_bundle).neurons(image)
    assert lab.probe(image) == {} and lab.caption(image, [Clamp(lab.neurons(image)[0].id, 2)])


@pytest.mark.slow
def test_builtin_attributes_are_refitted_in_copy(tiny_model, tiny_bundle, tmp_path):
    files, model = (
        read_files(tiny_bundle),
        save_fine_tune(tiny_model, tmp_path, TOWER_BLOCK.format(3), processor=False),
    )
    main(["attribute", "--builtin", "--bundle", str(tiny_bundle), "--model", model])
    refitted, original = (Lab.load(tiny_bundle, model=it).attributes["size"] for it in (model, None))
    np.testing.assert_allclose(refitted.prototypes, original.prototypes, atol=1e-4)
    assert not np.allclose(refitted.probe.weights, original.probe.weights)
    assert read_files(tiny_bundle) == files


@pytest.mark.parametrize("change", ["block", "embedding", "lora", "image_mean", "hidden_act"])
def test_changed_tower_rejects_bundle(tiny_model, tiny_bundle, tmp_path, change):
    cause = {
        "block": "weight encoder.layers.1.mlp.fc1",
        "embedding": "weight embeddings.position_embedding",
        "lora": "weight encoder.layers.0",
        "image_mean": "its image preprocessing differs",
        "hidden_act": "hidden_act is relu",
    }[change]
    if change == "lora":
        save_lora(tiny_model, tmp_path, ["q_proj"])  # as usual, the name matches in the tower too
    elif change in ("block", "embedding"):
        save_fine_tune(tiny_model, tmp_path, TOWER_BLOCK.format(1) if change == "block" else ".*position_emb")
    else:
        shutil.copytree(tiny_model, tmp_path, dirs_exist_ok=True)
        name, section, value = {
            "image_mean": ("processor_config.json", "image_processor", [0.4] * 3),
            "hidden_act": ("config.json", "vision_config", "relu"),
        }[change]
        config = json.loads((tmp_path / name).read_text())
        config[section][change] = value
        (tmp_path / name).write_text(json.dumps(config))
    with pytest.raises(InputError, match=f"The bundle was made for .*{cause}.*changes layer 2"):
        Lab.load(tiny_bundle, model=str(tmp_path))


@pytest.fixture
def first_run_cache(tiny_bundle, tmp_path, monkeypatch):
    """A cache that holds the tiny model's bundle."""
    monkeypatch.setenv("STEERSCOPE_CACHE", str(tmp_path / "cache"))
    return shutil.copytree(tiny_bundle, tmp_path / "cache" / "bundles" / "base-layer2").parent


def test_model_option_finds_cached_base_bundle(tiny_model, first_run_cache, tmp_path, capsys):
    model = save_fine_tune(tiny_model, tmp_path / "model", processor=False)
    main(["caption", "--gallery", "0", "--model", model, "--layer", "2"])
    output, lab = capsys.readouterr(), Lab.load(model=model, layer=2)
    assert "reuses that model's SAE" in output.err and lab.caption(lab.gallery[0]) in output.out
    assert [path.name for path in first_run_cache.iterdir()] == ["base-layer2"]
    moved = Path(model).rename(tmp_path / "moved")
    assert Lab.load(model=str(moved), layer=2).caption(lab.gallery[0]) == lab.caption(lab.gallery[0])


def test_changed_tower_starts_build(tiny_model, first_run_cache, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("SPACE_ID", "me/space")  # where a build stops at its first step
    with pytest.raises(InputError, match="cannot build a bundle"):
        Lab.load(model=save_fine_tune(tiny_model, tmp_path / "model", TOWER_BLOCK.format(0)), layer=2)
    assert "encoder.layers.0.mlp.fc1.bias differs, which changes layer 2" in capsys.readouterr().err


@pytest.mark.slow
def test_hub_adapter_reuses_bundle(hub, tiny_model, tiny_bundle, tmp_path):
    bundle = hub.create_publishable_bundle(tiny_model, tiny_bundle, tmp_path / "bundle")
    save_lora(tiny_model, tmp_path / "lora")
    local = Lab.load(tiny_bundle, model=str(tmp_path / "lora"))
    expected = local.caption(local.gallery[0])
    path = tmp_path / "lora" / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"base_model_name_or_path": "me/tiny"}))
    hub.repos["model", "me/lora"] = Repo(files=read_files(tmp_path / "lora"))
    result = run_command("caption", "--gallery", 0, "--bundle", bundle, "--model", "me/lora", env=hub.env)
    assert result.returncode == 0, result.stderr
    assert expected in result.stdout


@pytest.mark.slow
def test_smolvlm_adapter_reuses_shipped_bundle(lab, tmp_path):
    stock = save_lora(SMOLVLM, tmp_path, std=0.05)
    adapted = Lab.load(model=str(tmp_path), fingerprint=lab.bundle.fingerprint)
    processor = AutoProcessor.from_pretrained(Checkpoint.resolve("smolvlm").download_files())
    chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": lab.prompt}]}]
    text, image = processor.apply_chat_template(chat, add_generation_prompt=True), lab.gallery[0]
    caption = adapted.caption(image, max_new_tokens=12)
    assert caption == generate_stock_caption(stock, processor, image, text, do_image_splitting=False)
    assert caption != lab.caption(image, max_new_tokens=12)
    actual, expected = (
        [(it.id, it.name, it.activation) for it in each.neurons(image)] for each in (adapted, lab)
    )
    assert actual == expected
    assert adapted.probe_concepts(image) == lab.probe_concepts(image)
