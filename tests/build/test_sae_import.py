"""Building on SAEs that other libraries saved."""

import json
import math
import shutil
from contextlib import nullcontext
from dataclasses import replace

import pytest
import sae_lens
import torch
from safetensors.torch import save_file

from scripts.support.processes import ROOT, read_files, run_command
from steerscope import Clamp, InputError, Lab
from steerscope.build.sae_import import check_declared_origin
from steerscope.bundle.bundle import Bundle
from steerscope.paths import DEFAULT_BUNDLE_DIRECTORY
from steerscope.sae.autoencoder import SparseAutoencoder
from tests.support.fake_hub import Repo


def save_random_sae(directory, architecture="TopK", width=32, **options):
    torch.manual_seed(0)
    sae = getattr(sae_lens, f"{architecture}SAE")(
        getattr(sae_lens, f"{architecture}SAEConfig")(d_in=width, d_sae=128, **options)
    )
    with torch.no_grad():
        for parameter in sae.parameters():
            parameter += 0.3 * torch.randn_like(parameter)
    sae.save_model(directory)
    return sae


def copy_bare_sae(source, target):
    """Copy an SAE without its statistics and metadata, as a third party would publish it."""
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("statistics.*"))
    (target / "cfg.json").write_text(
        json.dumps(json.loads((target / "cfg.json").read_text()) | {"metadata": {}})
    )
    return target


@pytest.mark.parametrize("is_centered", [False, True])
@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        ("Standard", {}),
        ("JumpReLU", {}),
        ("Gated", {}),
        ("TopK", {"k": 5}),
        ("TopK", {"k": 5, "rescale_acts_by_decoder_norm": True}),
    ],
)
def test_loaded_sae_matches_saelens(architecture, options, is_centered, tmp_path):
    reference = save_random_sae(
        tmp_path, architecture, apply_b_dec_to_input=is_centered, **options
    ).requires_grad_(False)
    loaded, patches = SparseAutoencoder.load(tmp_path), torch.randn(20, 32)
    codes = loaded.encode(patches)
    tolerances = {"atol": 1e-4, "rtol": 1e-4}
    torch.testing.assert_close(codes.to_dense(), reference.encode(patches), **tolerances)
    torch.testing.assert_close(loaded.decode(codes), reference(patches), **tolerances)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 5}, "explains -.* of the variance"),
        ({"k": 5, "width": 16}, "reads 16 dimensions"),
        ({"k": 5, "architecture": "AbsTopK"}, "architecture=abstopk"),
        ({"k": 5, "normalize_activations": "layer_norm"}, "normalize_activations=layer_norm"),
    ],
)
def test_import_rejects_incompatible_sae(options, message, build_tiny_bundle, tmp_path):
    save_random_sae(tmp_path / "sae", **options)
    with pytest.raises(SystemExit, match=message):
        build_tiny_bundle(tmp_path / "out", "--sae", tmp_path / "sae")


def test_import_keeps_weights_and_calibrates(tiny_bundle, build_tiny_bundle, tmp_path, monkeypatch):
    monkeypatch.setattr("steerscope.build.sae_import.MIN_EXPLAINED_VARIANCE", 0.2)  # the tiny SAE has k = 4
    sae = copy_bare_sae(tiny_bundle / "sae", tmp_path / "repo" / "layer_2")
    lab, original = Lab.load(build_tiny_bundle(tmp_path / "out", "--sae", sae.parent)), Lab.load(tiny_bundle)
    assert (lab.bundle.embedding.activations == original.bundle.embedding.activations).all()
    assert lab.bundle.scale.max() == pytest.approx(lab.bundle.embedding.activations.max(), rel=0.05)
    with pytest.raises(InputError, match="no scale"):
        lab.caption(lab.gallery[0], [Clamp(lab.bundle.scale.argmin())])


def save_as_sparsify(sae, directory):
    tensors = {"encoder.weight": sae.encoder, "W_dec": sae.decoder, "b_dec": sae.decoder_bias}
    tensors["encoder.bias"] = sae.encoder_bias + sae.encoder @ sae.decoder_bias
    (directory := directory / "encoder.layers.1").mkdir()
    save_file(tensors, directory / "sae.safetensors")
    (directory / "cfg.json").write_text(json.dumps({"d_in": sae.width, "k": sae.k}))


def save_as_dictionary_learning(sae, directory):
    """As JumpReLU, so that a rule other than TopK passes through a whole build."""
    tensors = {"W_enc": sae.encoder.T, "b_enc": sae.encoder_bias, "W_dec": sae.decoder}
    tensors |= {"b_dec": sae.decoder_bias, "threshold": torch.full([sae.neuron_count], 2.0)}
    torch.save(tensors, directory / "ae.pt")
    (directory / "config.json").write_text(json.dumps({"trainer": {"layer": 1}}))


@pytest.mark.parametrize(
    ("save_sae", "changes"),
    [(save_as_sparsify, {}), (save_as_dictionary_learning, {"k": None, "threshold": torch.tensor(2.0)})],
)
def test_build_keeps_encoding_rule_and_names(
    save_sae, changes, tiny_bundle, build_tiny_bundle, tmp_path, monkeypatch
):
    for name, value in (("MIN_EXPLAINED_VARIANCE", -math.inf), ("LAYER_MARGIN", math.inf)):
        monkeypatch.setattr(f"steerscope.build.sae_import.{name}", value)  # the threshold is arbitrary
    expected = replace(SparseAutoencoder.load(tiny_bundle / "sae"), **changes)
    (source := tmp_path / "source").mkdir()
    save_sae(expected, source)
    options = [tmp_path / "out", "--sae", source, "--no-attributes", "--no-captions"]
    lab = Lab.load(build_tiny_bundle(*options))
    image, patches = lab.gallery[0], lab.runner.encode_image(lab.gallery[0]).activations
    actual = lab.bundle.sae.autoencoder.encode(patches).to_dense()
    torch.testing.assert_close(actual, expected.encode(patches).to_dense(), atol=1e-4, rtol=1e-4)
    assert lab.caption(image, [Clamp(lab.neurons(image)[0].id, -20)]) != lab.caption(image)
    (lab.bundle.directory / "names.json").write_text(json.dumps({"names": {"1": "kitten"}}))
    assert Bundle.open(build_tiny_bundle(*options)).names.words == {1: "kitten"}
    with pytest.raises(SystemExit, match=r"not after 3: try --layer .*2"):
        build_tiny_bundle(tmp_path / "other", *options[1:], "--layer", 3)


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"model_name": "other/Tower", "hook_name": "vision_model.encoder.layers.9"}, None),
        ({"model_name": "", "block_index": ""}, None),
        ({"hook_name": "blocks.10.hook_resid_pre"}, None),
        ({"hook_name": "blocks.9.hook_resid_post"}, None),
        ({"block_index": 9}, None),
        ({"block_index": 10}, None),
        ({"model_name": "example/other"}, "names the model example/other"),
        ({"hook_name": "encoder.layers.10"}, "try `layer` 11"),
        ({"hook_name": "layers.9.mlp"}, "reads layers.9.mlp"),
        ({"block_index": 16}, "try `layer` 16 or 17"),
        ({"tower_layer": 9}, "try `layer` 9"),
    ],
)
def test_declared_origin_must_match_model_and_layer(metadata, message):
    with pytest.raises(InputError, match=message) if message else nullcontext():
        check_declared_origin(metadata, "example/tower", 10)


@pytest.mark.slow
def test_build_downloads_state_dict_from_hub(hub, create_build_command, tmp_path):
    files = read_files(ROOT / "tests/sae/fixtures/dictionary_learning")
    hub.repos["model", "me/saes"] = Repo(files=files)
    result = run_command(*create_build_command(tmp_path / "out", "--sae", "me/saes/topk"), env=hub.env)
    assert "The SAE reads 8 dimensions" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("layer", [9, 11])
def test_import_detects_adjacent_layer_without_metadata(layer, build_tiny_bundle, tmp_path):
    options = [
        "--sae",
        copy_bare_sae(DEFAULT_BUNDLE_DIRECTORY / "sae", tmp_path / "sae"),
        "--model",
        "smolvlm",
        "--max-images",
        5,
    ]
    with pytest.raises(SystemExit, match=r"try --layer 10|another model or layer"):
        build_tiny_bundle(tmp_path / "out", *options, "--layer", layer)
