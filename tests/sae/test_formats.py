"""Other libraries' SAEs, against the outputs that those libraries recorded in `fixtures/`."""

import json
import shutil
from pathlib import Path

import pytest
import sae_lens
import torch
from safetensors.torch import load_file, save_file

from steerscope import InputError
from steerscope.sae.autoencoder import SparseAutoencoder
from steerscope.sae.formats import find_weights, load_sae

FIXTURES = Path(__file__).with_name("fixtures")
TOLERANCES = {"atol": 1e-4, "rtol": 1e-4}
ARCHITECTURES = {
    "sparsify/topk": "topk",
    "sparsify/groupmax": "groupmax",
    "dictionary_learning/standard": "standard",
    "dictionary_learning/standard_new": "standard",
    "dictionary_learning/gated": "jumprelu",
    "dictionary_learning/jumprelu": "jumprelu",
    "dictionary_learning/topk": "topk",
    "dictionary_learning/batch_topk": "jumprelu",
    "dictionary_learning/matryoshka": "jumprelu",
}


def load_directory(directory):
    return load_sae(find_weights(directory, "DIR"))


def assert_outputs_match(sae, inputs, activations, reconstruction):
    assert 0 < activations.count_nonzero() < activations.numel()
    codes = sae.encode(inputs)
    torch.testing.assert_close(codes.to_dense(), activations, **TOLERANCES)
    torch.testing.assert_close(sae.decode(codes), reconstruction, **TOLERANCES)


def assert_matches_library(sae, name):
    assert_outputs_match(sae, **load_file(FIXTURES / name / "expected.safetensors"))


def update_entries(mapping, changes):
    """A value of None in `changes` deletes the key."""
    return {key: value for key, value in (mapping | changes).items() if changes.get(key, True) is not None}


def copy_fixture(name, directory, config=None, tensors=None):
    """Copy the fixture `name` to `directory`, with changes to its `config` and `tensors`."""
    shutil.copytree(FIXTURES / name, directory)
    if name.startswith("sparsify"):
        config_path, path = directory / "cfg.json", directory / "sae.safetensors"
        stored = update_entries(json.loads(config_path.read_text()), config or {})
        save_file(update_entries(load_file(path), tensors or {}), path)
    else:
        config_path, path = directory / "config.json", directory / "ae.pt"
        stored = {"trainer": update_entries(json.loads(config_path.read_text())["trainer"], config or {})}
        torch.save(update_entries(torch.load(path, weights_only=True), tensors or {}), path)
    config_path.write_text(json.dumps(stored))
    return directory


@pytest.mark.parametrize(("name", "architecture"), ARCHITECTURES.items())
def test_sae_matches_its_library_before_and_after_saving(name, architecture, tmp_path):
    sae = load_directory(FIXTURES / name)
    assert_matches_library(sae, name)
    sae.save(tmp_path)
    reloaded = SparseAutoencoder.load(tmp_path)
    assert_matches_library(reloaded, name)
    assert reloaded.architecture == architecture and reloaded.has_same_weights(sae)
    if architecture != "groupmax":  # SAELens has no such rule
        expected = load_file(FIXTURES / name / "expected.safetensors")
        actual = sae_lens.SAE.load_from_disk(tmp_path).encode(expected["inputs"])
        torch.testing.assert_close(actual, expected["activations"], **TOLERANCES)


@pytest.mark.parametrize(
    ("name", "config", "tensors"),
    [
        ("dictionary_learning/gated", {"dict_class": None}, {}),
        ("dictionary_learning/matryoshka", {"dict_class": None}, {}),
        ("dictionary_learning/matryoshka", {"dict_class": "MatroyshkaBatchTopKSAE"}, {}),
        ("dictionary_learning/topk", {}, {"k": None, "threshold": None}),
        ("sparsify/topk", {"activation": None, "transcode": None, "signed": False}, {}),
    ],
)
def test_earlier_or_undeclared_layout_matches_library(name, config, tensors, tmp_path):
    assert_matches_library(load_directory(copy_fixture(name, tmp_path / "sae", config, tensors)), name)


def test_training_checkpoint_takes_config_of_its_run(tmp_path):
    directory = copy_fixture(name := "dictionary_learning/batch_topk", tmp_path / "trainer_0")
    (directory / "checkpoints").mkdir()
    sae = load_directory((directory / "ae.pt").rename(directory / "checkpoints" / "ae_100.pt"))
    assert_matches_library(sae, name)
    assert sae.metadata == {"model_name": "example/model", "block_index": 1}


def test_sparsify_run_gives_model_and_hookpoint(tmp_path):
    copy_fixture("sparsify/topk", tmp_path / "encoder.layers.9" / "seed0")
    run_config = {"hookpoints": ["encoder.layers.9"], "model": "example/model"}
    (tmp_path / "config.json").write_text(json.dumps(run_config))
    assert load_directory(tmp_path).metadata == {
        "model_name": "example/model",
        "hook_name": "encoder.layers.9",
    }
    (tmp_path / "config.json").write_text(json.dumps(run_config | {"transcode": True}))
    with pytest.raises(InputError, match="transcode=true"):
        load_directory(tmp_path)


@pytest.mark.parametrize(
    ("name", "config", "tensors", "message"),
    [
        ("sparsify/transcoder", {}, {}, "transcode=true"),
        ("sparsify/skip", {}, {}, "skip_connection=true"),
        ("sparsify/skip", {"skip_connection": False}, {}, r"has the tensors \['W_skip'\]"),
        ("sparsify/topk", {"signed": True}, {}, "signed=true"),
        ("sparsify/topk", {"normalize_io": True}, {}, r"unknown keys \['normalize_io'\]"),
        ("sparsify/topk", {"activation": "batchtopk"}, {}, "activation=batchtopk"),
        ("sparsify/topk", {"k": 25}, {}, "k must be from 1 to 24, got 25"),
        ("sparsify/topk", {"k": None}, {}, "not a complete SAE in sparsify's format"),
        ("sparsify/topk", {}, {"W_dec": None}, r"lacks the tensors \['W_dec'\]"),
        ("sparsify/topk", {}, {"b_dec": torch.zeros(1)}, r"'b_dec' must have the axes \(width\)"),
        ("sparsify/topk", {}, {"b_dec": torch.full([8], torch.nan)}, "'b_dec' holds NaN"),
        ("sparsify/groupmax", {"k": 5}, {}, "k must divide its 24 neurons"),
        ("dictionary_learning/topk", {"dict_class": None}, {}, "both AutoEncoderTopK and BatchTopKSAE"),
        ("dictionary_learning/topk", {"dict_class": "CrossCoder"}, {}, "dict_class=CrossCoder"),
        ("dictionary_learning/topk", {"dict_class": "AutoEncoder"}, {}, "which AutoEncoder does not use"),
        ("dictionary_learning/topk", {"k": 5}, {}, "k=4 in ae.pt, but k=5"),
        ("dictionary_learning/topk", {"submodule_name": "mlp_out_layer_1"}, {}, "the residual stream"),
        ("dictionary_learning/topk", {}, {"mean": torch.zeros(8)}, r"has the tensors \['mean'\]"),
        ("dictionary_learning/topk", {}, {"path": Path("a")}, "more than a state dict of tensors"),
        ("dictionary_learning/batch_topk", {}, {"threshold": torch.tensor(-1.0)}, "threshold=-1"),
        ("dictionary_learning/batch_topk", {}, {"threshold": None}, r"lacks the tensors \['threshold'\]"),
    ],
)
def test_unsupported_sae_is_rejected_with_cause(name, config, tensors, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_directory(copy_fixture(name, tmp_path / "sae", config, tensors))


def test_dictionary_learning_transcoder_and_truncated_file_are_rejected(tmp_path):
    directory = copy_fixture("dictionary_learning/gated", tmp_path / "sae")
    (directory / "config.json").write_text(json.dumps({"trainer": {}, "buffer": {"io": "in_and_out"}}))
    with pytest.raises(InputError, match="transcoder"):
        load_directory(directory)
    for length in (1000, 0):
        (directory / "ae.pt").write_bytes((directory / "ae.pt").read_bytes()[:length])
        with pytest.raises(InputError, match=r"ae\.pt' is (damaged|not a complete SAE)"):
            load_directory(directory)


def test_find_weights_needs_exactly_one_sae(tmp_path):
    with pytest.raises(InputError, match="'DIR' contains no SAE"):
        find_weights(tmp_path, "DIR")
    with pytest.raises(InputError, match="such as DIR/groupmax, DIR/skip"):
        find_weights(FIXTURES / "sparsify", "DIR")
    for name in ("ae.pt", "sae.safetensors"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match=r"such as DIR/ae\.pt, DIR/sae\.safetensors"):
        find_weights(tmp_path, "DIR")


def save_early_saelens_sae(directory, config, tensors=None):
    """An SAE with the keys of SAELens before version 6, and the additional `config` and `tensors`."""
    torch.manual_seed(0)
    shapes = {"W_enc": (8, 24), "b_enc": (24,), "W_dec": (24, 8), "b_dec": (8,)}
    weights = {name: torch.randn(shape) for name, shape in shapes.items()}
    save_file(weights | (tensors or {}), directory / "sae_weights.safetensors")
    base = {"d_in": 8, "d_sae": 24, "dtype": "float32", "model_name": "example/model", "lr": 1e-3}
    (directory / "cfg.json").write_text(json.dumps(base | config))
    return directory


TOP_K = {"activation_fn_kwargs": {"k": 3}}


@pytest.mark.parametrize(
    ("config", "tensors", "architecture"),
    [
        ({}, {}, "standard"),
        ({"architecture": "standard", "activation_fn": "topk", **TOP_K}, {}, "topk"),
        ({"architecture": "standard", "activation_fn_str": "topk", **TOP_K}, {}, "topk"),
        ({"architecture": "topk", "activation_fn_str": "topk", **TOP_K}, {}, "topk"),
        ({"normalize_activations": False, "apply_b_dec_to_input": False}, {}, "standard"),
        ({"normalize_activations": None}, {"scaling_factor": torch.ones(24)}, "standard"),
        ({"normalize_activations": "expected_average_only_in"}, {}, "standard"),
        ({"architecture": "jumprelu"}, {"threshold": torch.ones(24)}, "jumprelu"),
        ({"architecture": "standard", "metadata": {"sae_lens_version": "6.1.0"}}, {}, "standard"),
    ],
)
def test_early_saelens_config_matches_saelens(config, tensors, architecture, tmp_path):
    sae = load_directory(save_early_saelens_sae(tmp_path, config, tensors))
    reference, inputs = sae_lens.SAE.load_from_disk(tmp_path).requires_grad_(False), torch.randn(16, 8)
    assert_outputs_match(sae, inputs, reference.encode(inputs), reference(inputs))
    assert (sae.architecture, sae.metadata["model_name"]) == (architecture, "example/model")


def test_early_saelens_config_keeps_metadata_of_bundle(tmp_path):
    directory = save_early_saelens_sae(tmp_path, {"metadata": {"model_name": "/model", "tower_layer": 2}})
    assert load_directory(directory).metadata.items() >= {"model_name": "/model", "tower_layer": 2}.items()


@pytest.mark.parametrize(
    ("config", "tensors", "message"),
    [
        ({"activation_fn": "topk"}, {}, "activation_fn=topk, which architecture=standard"),
        ({"activation_fn_str": "tanh-relu"}, {}, "activation_fn=tanh-relu"),
        ({"activation_fn": "topk", "activation_fn_kwargs": {"k": 3, "signed": True}}, {}, "=abstopk"),
        ({"architecture": "skip_transcoder"}, {}, "architecture=skip_transcoder"),
        ({"hook_name_out": "blocks.1.hook_mlp_out"}, {}, "is a transcoder"),
        ({"hook_name": "blocks.1.attn.hook_z"}, {}, "reshape_activations=hook_z"),
        ({"normalize_activations": "constant_norm_rescale"}, {}, "=constant_norm_rescale"),
        ({}, {"scaling_factor": torch.full([24], 2.0)}, r"has the tensors \['scaling_factor'\]"),
    ],
)
def test_unsupported_saelens_config_is_rejected_with_cause(config, tensors, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_directory(save_early_saelens_sae(tmp_path, config, tensors))
