"""Commands keep what a user added to a bundle, or stop before the expensive stages."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from scripts.support.processes import read_files
from steerscope.build import labeling, merging
from steerscope.build.config import BuildConfig
from steerscope.bundle.bundle import Bundle
from steerscope.bundle.gallery import Credit, GalleryImage
from steerscope.bundle.names import Names
from steerscope.cli import main
from steerscope.sae.config import SAETrainingConfig
from steerscope.steering.attributes.attribute import Basis
from steerscope.study.add_attribute import store_attribute

GENERATED = Names({1: "cat", 2: "dog", 3: "owl", 4: "bee"}, {1: 1.0, 2: 1.0, 3: 1.0, 4: 1.0})


def run_command(*arguments):
    main(list(map(str, arguments)))


def edit_json(path, edit):
    value = json.loads(path.read_text())
    edit(value)
    path.write_text(json.dumps(value))


def edit_names(stored):
    stored["names"] |= {"1": "kitten", "9": "mine"}
    stored["strengths"]["2"] = 2.5
    del stored["names"]["3"]


def fail_on_call(*_, **__):
    pytest.fail("an expensive stage started")


@pytest.fixture(autouse=True)
def skip_presets(monkeypatch):
    for module in ("labeling", "pipeline"):
        monkeypatch.setattr(f"steerscope.build.{module}.find_presets", lambda runner: [])


@pytest.fixture
def directory(tiny_bundle, tmp_path):
    return shutil.copytree(tiny_bundle, tmp_path / "bundle")


@pytest.fixture
def add_attribute(labelled_directory):
    labels = ["--images", labelled_directory, "--labels", labelled_directory / "labels.csv"]
    return lambda *options, column="paint": run_command("attribute", *labels, "--attribute", column, *options)


@pytest.fixture
def generate_names(monkeypatch):
    """Run `name` with a fixed result, since a random model names no neuron."""

    def run_name_command(generated, *options):
        monkeypatch.setattr(labeling, "generate_names", lambda *_: (generated, None))
        run_command("name", *options)

    return run_name_command


@pytest.fixture
def customized_directory(directory, add_attribute, generate_names):
    """A bundle with an attribute, an aligned basis, edited names and an edited caption."""
    add_attribute("--bundle", directory)
    generate_names(GENERATED, "--bundle", directory)
    edit_json(directory / "names.json", edit_names)
    edit_json(directory / "gallery.json", lambda rows: rows[0].update(caption="My caption."))
    bundle = Bundle.open(directory)
    size = bundle.attributes["size"]
    basis = Basis(np.eye(2, 32), size.bases["pca"].targets, 2)
    size = replace(size, aligned=basis, report=size.report | {"aligned": {}})
    replace(bundle, attributes={**bundle.attributes, "size": size}).save()
    return directory


def test_build_with_same_sae_keeps_everything(customized_directory, build_tiny_bundle, monkeypatch):
    Bundle.open(customized_directory).save()  # restores the JSON formatting
    expected = read_files(customized_directory)
    monkeypatch.setattr("steerscope.build.sae_source.train_sae", fail_on_call)
    assert read_files(build_tiny_bundle(customized_directory)) == expected
    assert read_files(build_tiny_bundle(customized_directory, "--names")) == expected


def test_build_with_other_sae_requires_replace(customized_directory, build_tiny_bundle, monkeypatch):
    expected = read_files(customized_directory)
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match=r"4 neuron names.*--replace"):
        patch.setattr("steerscope.build.sae_source.extract_activations", fail_on_call)
        build_tiny_bundle(customized_directory, "--epochs", 1)
    assert read_files(customized_directory) == expected
    bundle = Bundle.open(build_tiny_bundle(customized_directory, "--epochs", 1, "--replace"))
    assert (bundle.names.words, bundle.gallery[0].caption) == ({}, "My caption.")
    assert bundle.attributes["paint"].classes == ("blue", "red")
    assert bundle.attributes["size"].aligned.rank == 2


def test_build_for_other_layer_or_model_lists_losses(customized_directory, build_tiny_bundle, monkeypatch):
    monkeypatch.setattr("steerscope.build.context.load_vlm", fail_on_call)
    losses = "aligned basis of 'size'.*attribute 'paint'.*4 neuron names"
    with pytest.raises(SystemExit, match=losses) as error:
        build_tiny_bundle(customized_directory, "--layer", 1)
    assert "captions" not in str(error.value)
    revision = Bundle.open(customized_directory).manifest.revision
    for path in (customized_directory / "manifest.json", customized_directory / "sae" / "cfg.json"):
        path.write_text(path.read_text().replace(revision, "0" * 40))
    with pytest.raises(SystemExit, match=f"{losses}.*25 captions.*--replace"):
        build_tiny_bundle(customized_directory)


def test_build_keeps_edited_source_caption_until_source_changes(
    tiny_bundle, build_tiny_bundle, image_directory, tmp_path
):
    images, output_directory = shutil.copytree(image_directory, tmp_path / "images"), tmp_path / "out"
    sidecar = min(images.iterdir()).with_suffix(".txt")

    def build_caption():
        build_tiny_bundle(output_directory, "--sae", tiny_bundle, images=images)
        return Bundle.open(output_directory).gallery[0].caption

    sidecar.write_text("First.")
    assert build_caption() == "First."
    edit_json(output_directory / "gallery.json", lambda rows: rows[0].update(caption="Edited."))
    assert build_caption() == "Edited."
    sidecar.write_text("Second.")
    assert build_caption() == "Second."


@pytest.mark.slow
def test_first_run_rebuilds_only_for_new_content(
    tiny_model, image_directory, add_attribute, generate_names, tmp_path, monkeypatch, capsys
):
    images = shutil.copytree(image_directory, tmp_path / "images")
    model = ["--model", tiny_model, "--layer", 2]
    # The small gallery and training settings only make the builds faster.
    monkeypatch.setattr(
        "steerscope.build.first_run.BuildConfig", create_small_config_factory(image_directory)
    )
    monkeypatch.setattr("steerscope.build.first_run.get_cache_directory", lambda: tmp_path)

    def search_rebuilds():
        run_command("search", *model, "--train-images", images)
        return "From scratch, this build" in capsys.readouterr().err

    assert search_rebuilds()
    (directory,) = (path.parent for path in tmp_path.glob("bundles/*/manifest.json"))
    add_attribute(*model)
    os.utime(min(images.iterdir()), (1, 1))
    (images / ".DS_Store").write_text("metadata")
    assert not search_rebuilds()
    max(images.iterdir()).unlink()
    assert search_rebuilds() and "paint" in Bundle.open(directory).attributes

    generate_names(GENERATED, *model)
    max(images.iterdir()).unlink()
    with pytest.raises(
        SystemExit, match=r"4 neuron names.*Omit --train-images.*steerscope build .*--replace"
    ):
        search_rebuilds()
    assert Bundle.open(directory).names.words == GENERATED.words


def create_small_config_factory(gallery):
    return lambda _, *arguments, **options: BuildConfig(
        str(gallery), *arguments, **options, series=1, training=SAETrainingConfig(k=4, epochs=1)
    )


def test_name_keeps_edits_in_every_later_run(directory, generate_names):
    generate_names(GENERATED, "--bundle", directory)
    edit_json(directory / "names.json", edit_names)
    # This run happens to agree with two edits, which must remain edits.
    generate_names(Names({1: "kitten", 4: "ant"}, {1: 1.0, 4: 3.0}), "--bundle", directory)
    latest = Names({1: "lion", 2: "wolf", 3: "owl", 4: "wasp", 5: "fox"}, dict.fromkeys(range(1, 6), 4.0))
    generate_names(latest, "--bundle", directory)
    names = Bundle.open(directory).names
    assert names.words == {1: "kitten", 2: "dog", 4: "wasp", 5: "fox", 9: "mine"}
    assert names.strengths == {1: 1.0, 2: 2.5, 3: 1.0, 4: 4.0, 5: 4.0}
    generate_names(latest, "--bundle", directory, "--replace")
    assert Bundle.open(directory).names.words == latest.words


def test_name_keeps_untracked_names_and_adds_none(directory, generate_names, capsys):
    (directory / "names.json").write_text(json.dumps({"names": {"1": "kitten", "2": "dog"}}))
    for _ in range(2):
        generate_names(GENERATED, "--bundle", directory)
        names = Bundle.open(directory).names
        assert (names.words, names.strengths) == ({1: "kitten", 2: "dog"}, {2: 1.0})
    assert capsys.readouterr().err.count("all are kept and none is added") == 1


def test_name_keeps_changes_made_while_it_runs(directory, add_attribute, monkeypatch):
    def change_bundle_and_name(*_):
        add_attribute("--bundle", directory)
        edit_json(directory / "names.json", lambda stored: stored["names"].update({"1": "kitten"}))
        return GENERATED, None

    monkeypatch.setattr(labeling, "generate_names", change_bundle_and_name)
    run_command("name", "--bundle", directory)
    bundle = Bundle.open(directory)
    assert "paint" in bundle.attributes and bundle.names.words == {**GENERATED.words, 1: "kitten"}


def test_name_with_out_leaves_source_unchanged(directory, tiny_bundle, generate_names, tmp_path):
    generate_names(GENERATED, "--bundle", directory, "--out", tmp_path / "copy")
    assert Bundle.open(tmp_path / "copy").names.words == GENERATED.words
    assert read_files(directory) == read_files(tiny_bundle)


def test_attribute_keeps_concurrent_attribute_of_same_name(directory, add_attribute, monkeypatch):
    def add_other_and_store(*arguments):
        monkeypatch.setattr("steerscope.study.add_attribute.store_attribute", store_attribute)
        add_attribute("--bundle", directory, "--name", "paint", column="scale")
        store_attribute(*arguments)

    monkeypatch.setattr("steerscope.study.add_attribute.store_attribute", add_other_and_store)
    with pytest.raises(SystemExit, match=r"Another command changed 'paint'.*--replace"):
        add_attribute("--bundle", directory)
    assert Bundle.open(directory).attributes["paint"].classes == ("low", "high")


def test_attribute_ignores_os_metadata(directory, add_attribute, tmp_path):
    (tmp_path / "copy").mkdir()
    for name in (".DS_Store", "gallery/Thumbs.db", "sae/desktop.ini", "._names.json", "../copy/.DS_Store"):
        (directory / name).write_text("metadata")
    add_attribute("--bundle", directory, "--out", tmp_path / "copy")
    add_attribute("--bundle", directory)
    assert "paint" in Bundle.open(directory).attributes and read_files(directory) == read_files(
        tmp_path / "copy"
    )


def test_stored_digests_are_stable():
    """Manifests hold them: a change would retrain the SAE of every bundle that is built again."""
    training_key = merging.compute_training_key(["b", "a", "b"], SAETrainingConfig(k=4))
    provenance = merging.record_source_captions(
        {}, [GalleryImage(Path("a.webp"), "a", "A café.", "source", Credit())]
    )
    assert (training_key, provenance) == (
        "b58b7ecaf9eab3590928edd611e41573",
        {"source_captions_key": "d0e69018f804dd3c64ceed193fb97494"},
    )
