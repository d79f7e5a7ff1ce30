"""Edits against their definitions."""

import numpy as np
import pytest
import torch

from steerscope.errors import InputError
from steerscope.models.patch_grid import PatchGrid
from steerscope.sae.autoencoder import SparseAutoencoder
from steerscope.sae.calibration import CalibratedSAE
from steerscope.sae.normalization import PatchNorms
from steerscope.steering.attributes.attribute import Attribute
from steerscope.steering.attributes.fitting import PooledActivations, fit_attribute
from steerscope.steering.attributes.labels import create_continuous_labels
from steerscope.steering.edits import Clamp, Scale, Swap, edit_from_json, edit_to_json, group_edits
from steerscope.steering.interventions import ActivationEditor

WIDTH = 24
SEEDS = range(5)
GRID = PatchGrid(5, 6)


def create_case(seed, size=None, grid=GRID):
    """Random tokens, of which the first two are outliers, and an editor with a random SAE."""
    torch.manual_seed(seed)
    decoder = torch.nn.functional.normalize(torch.randn(60, WIDTH), dim=1)
    encoder = decoder + 0.1 * torch.randn(60, WIDTH)
    autoencoder = SparseAutoencoder(encoder, torch.zeros(60), decoder, torch.randn(WIDTH), 20, {})
    tokens = torch.randn(grid.prefix_token_count + grid.patch_count, WIDTH)
    tokens[:2] *= 20
    sae = CalibratedSAE.from_activations(autoencoder, PatchNorms(torch.zeros(WIDTH), WIDTH**0.5), [tokens])
    return tokens, ActivationEditor(sae, {"size": size}, grid)


@pytest.fixture(scope="module")
def size(tmp_path_factory):
    """Fitted on twelve objects whose size lies along one direction, and read back from disk."""
    rng, directory = np.random.default_rng(0), tmp_path_factory.mktemp("attributes") / "size"
    sizes, objects = np.tile(np.arange(5.0), 48), np.arange(12).repeat(20).astype(str)
    pooled = np.outer(sizes, rng.normal(size=WIDTH)) + 0.2 * rng.normal(size=(240, WIDTH))
    labels = create_continuous_labels(sizes, "small", "large")
    activations = PooledActivations(pooled, pooled, objects)
    fit_attribute("size", activations, labels, np.ones(240, bool), ["9", "10", "11"]).save(directory)
    return Attribute.load(directory)


@pytest.mark.parametrize("seed", SEEDS)
def test_clamps_set_codes_and_keep_error_and_outliers(seed):
    tokens, editor = create_case(seed)
    autoencoder, clamps = editor.sae.autoencoder, [Clamp(3, 1.5), Clamp(7, 0), Clamp(11, -1)]
    codes = autoencoder.encode(tokens).to_dense()
    error = tokens - codes @ autoencoder.decoder
    for clamp in clamps:
        codes[2:, clamp.neuron] = clamp.strength * editor.sae.scale[clamp.neuron]
    edited = editor.apply_edits(tokens, clamps)
    torch.testing.assert_close(edited, codes @ autoencoder.decoder + error, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(edited, editor.apply_edits(tokens, clamps[::-1]))
    assert torch.equal(edited[:2], tokens[:2]) and not torch.allclose(edited[2:], tokens[2:])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("grid", "expected_indices"), [(PatchGrid(5, 5), [3, 4, 8, 9, 20]), (PatchGrid(5, 3, 4), [6, 9, 16])]
)
def test_region_limits_clamp_to_its_patches(seed, grid, expected_indices):
    tokens, editor = create_case(seed, grid=grid)
    everywhere = editor.apply_edits(tokens, [Clamp(3, 2)])
    regional = editor.apply_edits(tokens, [Clamp(3, 2, [(0.6, 0, 1, 0.4), (0, 0.8, 0.2, 1)])])
    is_inside = torch.isin(torch.arange(len(tokens)), torch.tensor(expected_indices))
    assert torch.equal(regional, torch.where(is_inside[:, None], everywhere, tokens))


@pytest.mark.parametrize("seed", SEEDS)
def test_scales_multiply_codes_in_order_with_clamps(seed):
    tokens, editor = create_case(seed)
    autoencoder, edits = (
        editor.sae.autoencoder,
        [Scale(3, -2), Clamp(7, 1), Scale(7, 0.5), Scale(11, 3, (0, 0.6, 1, 1))],
    )
    codes = autoencoder.encode(tokens).to_dense()
    error = tokens - codes @ autoencoder.decoder
    codes[2:, 3] *= -2
    codes[2:, 7] = 0.5 * editor.sae.scale[7]
    codes[18:, 11] *= 3
    torch.testing.assert_close(
        editor.apply_edits(tokens, edits), codes @ autoencoder.decoder + error, atol=1e-4, rtol=1e-4
    )
    assert torch.equal(editor.apply_edits(tokens, [Scale(3, 1)]), tokens)
    assert torch.equal(editor.apply_edits(tokens, [Scale(3, 0)]), editor.apply_edits(tokens, [Clamp(3, 0)]))
    assert [edit_from_json(edit_to_json(edit)) for edit in edits] == edits


@pytest.mark.parametrize("factor", [None, "2", float("nan"), 101])
def test_scale_rejects_invalid_factor(factor):
    with pytest.raises(InputError, match="factor must be a number"):
        Scale(3, factor)


def test_group_edits_joins_only_search_results():
    found = [Clamp(neuron, 1, (0, 0, 1, 0.5)) for neuron in range(4)]
    edits = [Swap("size", "large"), *found, Clamp(8), Clamp(9), Scale(1, -1), Scale(2, -1), *found[:3]]
    assert list(map(len, group_edits(edits))) == [1, 4, 1, 1, 2, 1, 1, 1]


def test_clamp_and_heatmap_skip_prefix_tokens():
    tokens, editor = create_case(0, grid=PatchGrid(2, 3, 4))
    is_changed = (editor.apply_edits(tokens, [Clamp(3, 2)]) != tokens).any(1)
    assert is_changed.tolist() == [False] * 4 + [True] * 6
    codes = editor.sae.autoencoder.encode(tokens).to_dense()
    neuron = int(codes[4:].sum(0).argmax())
    heatmap = editor.sae.encode_patches(tokens, editor.grid).get_heatmap(neuron)
    np.testing.assert_allclose(heatmap, codes[4:, neuron].reshape(2, 3))


@pytest.mark.parametrize(
    "region", [(), (0, 0, 1), (0.5, 0, 0.5, 1), (0, 0, 2, 1), [(0, 0, float("nan"), 1)], "left", 3]
)
def test_clamp_rejects_invalid_region(region):
    with pytest.raises(InputError, match="region must be a box"):
        Clamp(3, 1, region)


@pytest.mark.parametrize(
    "edits",
    [[], [Clamp(3, 2)], [Scale(3, -2), Clamp(5, 1)], [Clamp(5, 1), Swap("size", "large", 3), Clamp(3, -1)]],
)
def test_edited_activation_equals_what_ablation_removes(size, edits):
    tokens, editor = create_case(1, size)
    activations = editor.compute_edited_activations(tokens, edits)
    for neuron in (3, 5, 9):
        removed = editor.apply_edits(tokens, edits) - editor.apply_edits(tokens, [*edits, Clamp(neuron, 0)])
        expected = activations[:, neuron, None] * editor.sae.autoencoder.decoder[neuron]
        torch.testing.assert_close(removed, expected, atol=1e-4, rtol=1e-4)


def test_last_clamp_on_neuron_applies():
    tokens, editor = create_case(0)
    expected = editor.apply_edits(tokens, [Clamp(3, 1)])
    assert torch.equal(editor.apply_edits(tokens, [Clamp(3, 2), Clamp(3, 1)]), expected)


@pytest.mark.parametrize("rank", [0, 1, 5, None, WIDTH])
def test_swap_sets_subspace_to_prototype_and_keeps_complement(size, rank):
    tokens, editor = create_case(0, size)
    edited = editor.apply_edits(tokens, [Swap("size", "large", rank)]).numpy()
    basis = size.spectrum.directions[: size.spectrum.kstar if rank is None else rank]
    projector = basis.T @ basis
    np.testing.assert_allclose(
        edited @ projector, np.tile(size.prototypes[1] @ projector, (30, 1)), atol=1e-4
    )
    np.testing.assert_allclose((edited - tokens.numpy()) @ (np.eye(WIDTH) - projector), 0, atol=1e-4)


def test_edits_apply_in_order_and_keep_input(size):
    tokens, editor = create_case(0, size)
    original, edits = tokens.clone(), [Clamp(3, 2), Swap("size", "large", WIDTH)]
    prototype = torch.tensor(size.prototypes[1]).expand_as(tokens)
    assert torch.allclose(editor.apply_edits(tokens, edits), prototype, atol=1e-4)
    assert not torch.allclose(editor.apply_edits(tokens, edits[::-1]), prototype, atol=1e-2)
    assert torch.equal(editor.apply_edits(tokens, []), original)


def test_edits_are_hashable_and_round_trip_through_json():
    edits = [Clamp(np.int64(3), 1), Swap("size", "large", rank=8)]
    assert [edit_from_json(edit_to_json(edit)) for edit in edits] == edits
    assert len({*edits, Clamp(3, 1.0)}) == 2


@pytest.mark.parametrize(
    "fields",
    [
        {"neuron": 1, "strength": float("nan")},
        {"neuron": 1, "strength": float("inf")},
        {"neuron": 1, "strength": "1"},
        {"neuron": 1.5},
        {"neuron": True},
        {"attribute": "size", "target": "large", "rank": 2.5},
        {"attribute": ["size"], "target": "large"},
        {"attribute": "size"},
        7,
    ],
)
def test_edit_from_json_rejects_malformed_fields(fields):
    with pytest.raises(InputError):
        edit_from_json(fields)
