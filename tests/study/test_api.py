"""`kstar` and `sweep`, against stock transformers with a hook."""

import csv
import io
import json

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel

from scripts.support.random_checkpoints import save_encoder
from steerscope import InputError
from steerscope.disk_cache import DiskCache
from steerscope.images import read_image
from steerscope.models.checkpoint import Checkpoint
from steerscope.models.loading import load_tower
from steerscope.paths import STUDY_RESULTS_PATH
from steerscope.steering.attributes import synthetic
from steerscope.steering.attributes.kstar import fit_spectrum
from steerscope.steering.evaluation.baselines import create_random_basis
from steerscope.steering.evaluation.rank_sweep import create_rank_grid
from steerscope.steering.interventions import SubspaceIntervention
from steerscope.steering.output_store import OutputStore
from steerscope.steering.render import HELD_OUT_OBJECTS
from steerscope.steering.runner import ModelRunner
from steerscope.study import kstar, sweep
from steerscope.study.label_files import read_dataset

pytest_plugins = ["tests.study.fixtures"]

REAL_ENCODER = "facebook/dinov2-small"


def load_stock_model(directory, images):
    model = AutoModel.from_pretrained(directory)
    pixels = AutoImageProcessor.from_pretrained(directory)(images, return_tensors="pt")["pixel_values"]
    model = getattr(model, "vision_model", model)
    return model, torch.no_grad()(lambda: model(pixel_values=pixels, output_hidden_states=True).hidden_states)


@pytest.fixture
def run_clip_command(run_custom_command, tiny_clip, capsys):
    def run_command(name, *options):
        run_custom_command(name, "--model", tiny_clip, *options)
        return capsys.readouterr().out

    return run_command


@pytest.mark.parametrize("family", ["dinov2", "clip", "siglip"])
def test_encoder_layers_match_stock_hidden_states(family, tmp_path, get_gallery_path):
    checkpoint = Checkpoint.resolve(
        REAL_ENCODER if family == "dinov2" else str(save_encoder(tmp_path, family))
    )
    images = [read_image(get_gallery_path("cheetah"))]
    hidden = torch.stack(load_stock_model(checkpoint.download_files(), images)[1](), dim=1)
    expected = hidden.mean(2) if family == "siglip" else hidden[:, :, 0]
    tower = load_tower(checkpoint)
    pooled = ModelRunner(tower, 0).compute_pooled_layers(images[0])
    torch.testing.assert_close(pooled[None], expected, atol=1e-3, rtol=1e-3)
    for layer in (0, tower.depth - 1, tower.depth):
        activations = ModelRunner(tower, layer).compute_activations(images[0])
        resumed = tower.compute_pooled_output(activations[None], layer)
        torch.testing.assert_close(resumed, expected[:, -1], atol=1e-3, rtol=1e-3)


def test_study_protocol_matches_hooked_forward(tiny_clip, custom_arguments):
    result = sweep(tiny_clip, "scale", layer=2, protocol="study", ranks=[3, 9], **custom_arguments)
    dataset = read_dataset(*custom_arguments.values(), "scale")
    model, forward = load_stock_model(tiny_clip, list(map(read_image, dataset.images)))
    edit_layer, last_layer = (forward()[layer][:, 0].numpy() for layer in (2, -1))
    low, high = dataset.labels.members.T
    axis, target = last_layer[high].mean(0) - last_layer[low].mean(0), torch.tensor(edit_layer[high].mean(0))
    names = np.unique(dataset.objects)
    centroids = np.stack([last_layer[dataset.objects == name].mean(0) for name in names])

    def is_classified(pooled):
        return names[np.linalg.norm(pooled[:, None] - centroids, axis=2).argmin(1)] == dataset.objects

    def create_swap(basis):
        basis = torch.tensor(basis.copy(), dtype=torch.float32)
        return lambda hidden: hidden + (target - hidden) @ basis.T @ basis

    directions = fit_spectrum(edit_layer, dataset.labels.columns).directions
    edits = {
        ("swap", 0): lambda hidden: hidden,
        ("swap", 3): create_swap(directions[:3]),
        ("swap", 9): create_swap(directions[:9]),
        ("top variance", 3): create_swap(np.linalg.svd(edit_layer - edit_layer.mean(0)).Vh[:3]),
        ("difference of means", 1): lambda hidden: hidden + target - torch.tensor(edit_layer[low].mean(0)),
    }
    points = {(point.method, point.rank): point for point in result.points}
    for name, edit in edits.items():
        with model.encoder.layers[1].register_forward_hook(lambda _, __, output, edit=edit: edit(output)):
            edited = forward()[-1][:, 0].numpy()
        gap_closed = (edited - last_layer)[low].mean(0) @ axis / (axis @ axis)
        assert points[name].gap["value"] == pytest.approx(gap_closed, abs=2e-3), name
        assert (
            points[name].identity["value"] == is_classified(edited)[low & is_classified(last_layer)].mean()
        ), name
    assert ("random", 9) in points and abs(points["swap", 9].gap["value"]) > 0.01


def test_layers_below_edit_run_once_per_image(tiny_clip, tmp_path):
    tower, row_counts = load_tower(Checkpoint.resolve(str(tiny_clip))), {1: 0, 2: 0}
    for index in row_counts:
        tower.model.encoder.layers[index].register_forward_hook(
            lambda _, __, output, index=index: row_counts.update({index: row_counts[index] + len(output)})
        )
    interventions = [
        SubspaceIntervention(create_random_basis(rank, 32, 0), np.zeros(32)) for rank in range(1, 21)
    ]
    OutputStore(tower, DiskCache(tmp_path)).get_edited_outputs(
        synthetic.create_test_dataset("size").images[:3], 2, lambda _: interventions, (), ""
    )
    assert row_counts == {1: 3, 2: 60}


@pytest.mark.slow
def test_real_encoder_size_is_decodable_low_rank_and_steerable():
    report = kstar(REAL_ENCODER, "size", series=1)
    assert (report.layer, report.images) == (11, 120)
    assert report.probe_accuracy["value"] > 0.9 and report.kstar < report.kstar_shuffled
    result = sweep(REAL_ENCODER, "size", series=1, ranks=[20], max_images=6)
    gaps = {(point.method, point.rank): point.gap["value"] for point in result.points}
    assert gaps["swap", 0] == pytest.approx(0, abs=1e-4) and gaps["swap", 20] > gaps["random", 20] + 0.1
    assert (result.fitted_images, result.edited_objects) == (90, len(HELD_OUT_OBJECTS))


@pytest.mark.parametrize("attribute", list(synthetic.BUILTIN_ATTRIBUTES))
def test_builtin_datasets_exclude_test_data(attribute):
    test_dataset, training_dataset = (
        synthetic.create_test_dataset(attribute),
        synthetic.create_training_dataset(attribute, 100),
    )
    assert set(test_dataset.objects) == set(HELD_OUT_OBJECTS) and not set(training_dataset.objects) & set(
        HELD_OUT_OBJECTS
    )
    assert not set(test_dataset.images) & set(synthetic.create_dataset(attribute).images)
    assert test_dataset.labels.members.sum(0).min() >= 48


@pytest.mark.parametrize("kstar_value", [4, 23, 72, 118])
def test_rank_grid_is_dense_around_kstar(kstar_value):
    ranks = create_rank_grid(kstar_value, 120)
    assert (ranks[0], ranks[-1]) == (0, 120) and kstar_value in ranks
    assert sum(0.7 * kstar_value <= rank <= 1.3 * kstar_value for rank in ranks) >= 3


def test_kstar_prints_all_layers_as_json_and_text(run_clip_command):
    result = json.loads(
        run_clip_command("kstar", "--attribute", "turn", "--circular", "--layer", "all", "--json")
    )
    assert [report["layer"] for report in result["layers"]] == [1, 2, 3, 4] and result["kind"] == "circular"
    text = run_clip_command("kstar", "--attribute", "turn", "--circular")
    assert f"k* = {result['kstar']} " in text and f"shuffled labels {result['kstar_shuffled']} " in text
    assert result["verdict"] in text


def test_sweep_output_formats_agree(run_clip_command, tmp_path):
    options = ["sweep", "--attribute", "paint", "--protocol", "study"]
    points = json.loads(run_clip_command(*options, "--json", "--plot", tmp_path / "plot.png"))["points"]
    rows = list(csv.DictReader(io.StringIO(run_clip_command(*options, "--csv"))))
    assert [(row["method"], int(row["rank"]), float(row["gap"])) for row in rows] == [
        (point["method"], point["rank"], point["gap"]["value"]) for point in points
    ]
    assert {row["method"] for row in rows} == {"swap", "difference of means", "random", "top variance"}
    assert f"{points[3]['gap']['value']:.2f} [" in run_clip_command(*options)
    assert np.asarray(Image.open(tmp_path / "plot.png")).std() > 5


def test_sweep_omits_word_gap_at_low_auc(tiny_model, custom_arguments, tmp_path):
    # Neither word is in the tiny vocabulary, so both have the same probability on every image.
    words = [{"question": "what is it", "words": {"low": "wee", "high": "vast"}, "held_out": True}]
    (tmp_path / "words.json").write_text(json.dumps(words))
    result = sweep(tiny_model, "scale", ranks=[2], words=tmp_path / "words.json", **custom_arguments)
    assert result.words_auc == 0.5 and any("cannot see" in note for note in result.notes)
    assert all(point.words is None and point.alignment is None for point in result.points)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"attribute": "weight"}, "no built-in attribute 'weight'"),
        ({"images": "."}, "both `images` and `labels`"),
        ({"target": "huge"}, "no class 'huge'"),
        ({"source": "small", "target": "small"}, "both 'small'"),
        ({"protocol": "mine"}, "protocol must be .*, got 'mine'"),
        ({"ranks": [121]}, "ranks must be from 0 to 120.*got 121"),
        ({"layer": 9}, "layer must be from 0 to 4.*got 9"),
    ],
)
def test_sweep_rejects_invalid_arguments(tiny_clip, options, message):
    with pytest.raises(InputError, match=message):
        sweep(tiny_clip, **{"attribute": "size", **options})


def test_reference_results_cover_attributes_and_protocols():
    results = json.loads(STUDY_RESULTS_PATH.read_bytes())
    for model in ("dinov2", "siglip", "smolvlm"):
        assert list(results[model]["attributes"]) == ["size", "orientation"]
        for result in results[model]["attributes"].values():
            assert len(result["kstar"]["layers"]) == 12 and list(result["sweeps"]) == ["held-out", "study"]
