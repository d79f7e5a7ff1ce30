"""A whole build, on a tiny random-weight PaliGemma."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from scripts.support.processes import read_files
from steerscope import Clamp, InputError, Lab, Swap
from steerscope.cli import main
from steerscope.steering.sae_fine_tuning import compute_losses


def test_bundle_supports_edits_probes_and_captions(tiny_bundle):
    lab = Lab.load(tiny_bundle)
    image = lab.gallery[3]
    assert (len(lab.gallery), len(lab.index), lab.prompt) == (25, 8 * 32, "caption en")
    assert lab.caption(image) == image.caption
    assert lab.place(image) == pytest.approx(lab.bundle.embedding.positions[3].tolist(), abs=1e-3)
    render = next(candidate for candidate in lab.gallery if not lab.unlike(candidate))
    for edit in (Clamp(lab.neurons(image)[0].id, -20), Swap("color", "red", rank=32)):
        assert lab.probe(render, [edit]) != lab.probe(render)
        assert lab.caption(image, [edit]) != image.caption


def test_bundle_contains_only_listed_files(tiny_bundle):
    files = {tiny_bundle / name for name in read_files(tiny_bundle)}
    assert files <= Lab.load(tiny_bundle).bundle.list_files()
    assert {path.suffix for path in files} == {".json", ".safetensors", ".webp"}


def test_build_in_place_is_reproducible(tiny_bundle, build_tiny_bundle, tmp_path):
    directory = shutil.copytree(tiny_bundle, tmp_path / "again")
    assert read_files(build_tiny_bundle(directory, images=directory / "gallery")) == read_files(tiny_bundle)


def test_build_retrains_for_new_setting_and_records_quality(
    tiny_bundle, build_tiny_bundle, get_gallery_path, tmp_path
):
    held_out = tmp_path / "held_out"
    held_out.mkdir()
    for angle in (90, 180, 270):
        Image.open(get_gallery_path("cheetah")).rotate(angle).save(held_out / f"{angle}.png")
    quality = Lab.load(
        build_tiny_bundle(tmp_path / "out", "--no-attributes", "--k", 8, "--eval-images", held_out)
    ).bundle.manifest.quality
    assert 4 < quality["active_neurons_per_patch"] <= 8
    assert quality["explained_variance_all"]["n"] == 3


def test_build_rejects_training_images_for_evaluation(build_tiny_bundle, image_directory, tmp_path):
    with pytest.raises(SystemExit, match="also an image for training"):
        build_tiny_bundle(tmp_path / "out", "--no-attributes", "--eval-images", image_directory)


def test_build_reuses_sae_on_mixed_directory(
    tiny_bundle, build_tiny_bundle, get_gallery_path, tmp_path, capsys
):
    names = ["a.png", "A.jpg", "sub/a.png", "sub/deep/my_test_1.JPG", "写真.tiff", "<b>.webp"]
    for index, name in enumerate(names):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.open(get_gallery_path("cheetah")).rotate(40 * index).resize((900, 600)).save(
            tmp_path / "in" / name
        )
    (tmp_path / "in" / "broken.jpg").write_text("no")
    lab = Lab.load(build_tiny_bundle(tmp_path / "out", "--sae", tiny_bundle, images=tmp_path / "in"))
    assert sorted(image.name for image in lab.gallery) == sorted(names)
    assert len({image.path for image in lab.gallery}) == len(names)
    assert "broken.jpg" in capsys.readouterr().err
    assert read_files(lab.bundle.directory / "sae") == read_files(tiny_bundle / "sae")


def test_build_rejects_sae_of_other_model_or_layer(tiny_bundle, build_tiny_bundle, tmp_path):
    with pytest.raises(SystemExit, match="trained on layer 10 of HuggingFaceTB"):
        build_tiny_bundle(tmp_path / "out", "--sae", "default")
    with pytest.raises(SystemExit, match=r"trained on layer 2 .* not layer 3"):
        build_tiny_bundle(tmp_path / "out", "--sae", tiny_bundle, "--layer", 3)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("has_bundle", [False, True])
def test_build_rejects_directory_with_unrelated_files(tiny_bundle, build_tiny_bundle, tmp_path, has_bundle):
    directory = tmp_path / "out"
    if has_bundle:
        shutil.copytree(tiny_bundle, directory)
    (directory / "gallery").mkdir(parents=True, exist_ok=True)
    (directory / "gallery" / "mine.webp").write_text("precious")
    before = read_files(directory)
    with pytest.raises(SystemExit, match=r"other files, such as mine\.webp"):
        build_tiny_bundle(directory)
    assert read_files(directory) == before


def test_load_accepts_moved_model(tiny_bundle, tiny_model, tmp_path):
    lab = Lab.load(tiny_bundle, model=str(shutil.copytree(tiny_model, tmp_path / "moved")))
    assert lab.bundle.manifest.model == str(tmp_path / "moved")
    assert lab.caption(lab.gallery[0]) == lab.gallery[0].caption


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"layer": 3}, "trained on layer 2"),
        ({"model": "google/paligemma-3b-mix-224"}, "not layer 2 of google/paligemma"),
        ({"revision": "0" * 40}, "0000000"),
        ({"format": 2}, "format must be 1, got 2"),
        ({"attributes": ["../sae"]}, "damaged"),
    ],
)
def test_load_rejects_mismatched_manifest(tiny_bundle, tmp_path, change, message):
    manifest = shutil.copytree(tiny_bundle, tmp_path / "out") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(InputError, match=message):
        Lab.load(manifest.parent)


@pytest.mark.parametrize("name", ["manifest.json", "map.safetensors", "sae/sae_weights.safetensors"])
def test_load_rejects_truncated_file(tiny_bundle, tmp_path, name):
    path = shutil.copytree(tiny_bundle, tmp_path / "out") / name
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="damaged"):
        Lab.load(tmp_path / "out")


def test_build_reencodes_changed_image(
    tiny_bundle, build_tiny_bundle, image_directory, get_gallery_path, tmp_path
):
    images = shutil.copytree(image_directory, tmp_path / "in")
    shutil.copyfile(get_gallery_path("cheetah"), min(images.iterdir()))
    rebuilt = build_tiny_bundle(tmp_path / "out", "--sae", tiny_bundle, images=images)
    before, after = (Lab.load(path).bundle.embedding.activations for path in (tiny_bundle, rebuilt))
    assert (before != after).any(1).tolist() == [True] + 24 * [False]


@pytest.mark.slow
def test_name_prints_estimate_and_matches_build_with_names(build_tiny_bundle, tmp_path, capsys, monkeypatch):
    (words_path := tmp_path / "words.txt").write_text("toy, building, bird")  # the default takes minutes
    monkeypatch.setattr("steerscope.steering.labeling.vocabulary.DEFAULT_VOCABULARY_PATH", words_path)
    directory = build_tiny_bundle(tmp_path / "out", "--no-captions")
    assert {image.caption for image in Lab.load(directory).gallery} == {None}
    (directory / "portraits.safetensors").unlink()
    main(["name", "--bundle", str(directory)])
    assert "testing up to 300 neurons takes about" in capsys.readouterr().err
    assert read_files(directory) == read_files(build_tiny_bundle(tmp_path / "at-once", "--names"))


@pytest.mark.slow
def test_fine_tuning_lowers_divergence_and_keeps_activations(tiny_bundle, build_tiny_bundle, tmp_path):
    options = ["--sae", tiny_bundle, "--fine-tune-steps", 50, "--no-captions"]
    before, after = Lab.load(tiny_bundle), Lab.load(build_tiny_bundle(tmp_path / "tuned", *options))
    assert np.array_equal(before.bundle.embedding.activations, after.bundle.embedding.activations)
    runner, images = (
        before.runner.uncached,
        [before.runner.encode_image(it).activations for it in before.gallery],
    )
    original, tuned = (
        sum(float(compute_losses(runner, lab.bundle.sae.autoencoder, patches)[1]) for patches in images)
        for lab in (before, after)
    )
    assert tuned < original and after.bundle.manifest.made_with["fine_tune_steps"] == 50
