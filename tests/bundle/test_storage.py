"""Locked, atomic changes to a bundle, and concurrent readers."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path

import pytest
from safetensors.numpy import load_file, save_file

from scripts.support.processes import read_files
from steerscope import InputError, Lab
from steerscope.bundle.bundle import Bundle
from steerscope.bundle.embedding import GalleryEmbedding
from steerscope.bundle.storage import copy_bundle, update_bundle
from steerscope.cli import main
from steerscope.dashboard.api import study
from steerscope.dashboard.caption_worker import CaptionWorker
from steerscope.paths import STUDY_RESULTS_PATH


@pytest.fixture
def directory(tiny_bundle, tmp_path):
    return shutil.copytree(tiny_bundle, tmp_path / "bundle")


def delete_captions(directory, count):
    rows = json.loads((directory / "gallery.json").read_text())
    rows[:count] = [row | {"caption": None} for row in rows[:count]]
    (directory / "gallery.json").write_text(json.dumps(rows))


def list_captions(bundle):
    return [image.caption for image in bundle.gallery]


def test_update_bundle_keeps_bundle_after_failure(directory, tiny_bundle):
    with pytest.raises(OSError, match="No space"), update_bundle(directory) as staging:
        (staging / "manifest.json").write_text("{")
        raise OSError("No space left on device")
    assert read_files(directory) == read_files(tiny_bundle)
    assert not staging.parent.exists()


def test_load_restores_bundle_after_kill_between_renames(tiny_bundle, tmp_path):
    shutil.copytree(tiny_bundle, tmp_path / ".out.steerscope-build" / "old")
    assert read_files(Lab.load(tmp_path / "out").bundle.directory) == read_files(tiny_bundle)


def test_load_waits_for_writer_between_renames(directory, monkeypatch):
    rename, readers = Path.rename, []

    def rename_and_start_reader(source, target):
        rename(source, target)
        if source == directory:
            readers.append(executor.submit(Lab.load, directory))
            assert not wait(readers, timeout=0.2).done

    monkeypatch.setattr(Path, "rename", rename_and_start_reader)
    with ThreadPoolExecutor(1) as executor, update_bundle(directory) as staging:
        copy_bundle(replace(Bundle.open(directory), attributes={}), staging)
    assert readers[0].result().attributes == {}


def test_open_rereads_bundle_replaced_meanwhile(directory, monkeypatch):
    bundle = Bundle.open(directory)
    gallery = [replace(image, caption="new") for image in bundle.gallery]

    def replace_bundle_and_load(path):
        monkeypatch.undo()
        with update_bundle(directory) as staging:
            copy_bundle(replace(bundle, gallery=gallery), staging)
        return GalleryEmbedding.load(path)

    monkeypatch.setattr(GalleryEmbedding, "load", replace_bundle_and_load)
    assert set(list_captions(Bundle.open(directory))) == {"new"}


def test_open_bundle_rejects_sae_replaced_later(directory):
    bundle, path = Bundle.open(directory), directory / "sae" / "statistics.safetensors"
    statistics = load_file(path)
    save_file(statistics | {"scale": statistics["scale"] * 2}, path)
    assert bundle.scale.tolist() == statistics["scale"].tolist()
    with pytest.raises(InputError, match="replaced after it was opened"):
        Lab(bundle).in_subspace("size")


def test_add_caption_shares_lock_across_caches(directory, tmp_path, monkeypatch):
    delete_captions(directory, 1)
    lab = Lab.load(directory)
    with ThreadPoolExecutor(1) as executor, update_bundle(directory) as staging:
        monkeypatch.setenv("STEERSCOPE_CACHE", str(tmp_path / "other-cache"))
        writer = executor.submit(lab.runner.add_gallery_caption, 0, "a caption")
        assert not wait([writer], timeout=0.2).done
        copy_bundle(replace(lab.bundle, attributes={}, gallery=Bundle.open(directory).gallery), staging)
    stored = Bundle.open(directory)
    assert (stored.gallery[0].caption, stored.attributes) == ("a caption", {})


def test_add_caption_rewrites_only_gallery_index(directory):
    delete_captions(directory, 1)
    inodes = {path: path.stat().st_ino for path in directory.rglob("*")}
    Lab.load(directory).runner.add_gallery_caption(0, "a caption")
    assert [path.name for path in inodes if path.stat().st_ino != inodes[path]] == ["gallery.json"]


def test_caption_worker_skips_truncated_image(directory, tiny_bundle):
    delete_captions(directory, 3)
    lab = Lab.load(directory)
    content = lab.gallery[0].path.read_bytes()
    lab.gallery[0].path.write_bytes(content[:100])
    worker = CaptionWorker(lab)
    worker.generate_missing_captions()
    lab.gallery[0].path.write_bytes(content)
    assert list_captions(Bundle.open(directory)) == [None, *list_captions(Bundle.open(tiny_bundle))[1:]]
    assert len(worker.captions) == len(worker.missing_indices) == 2


def test_hub_bundle_keeps_captions_after_download(
    directory, tiny_bundle, labelled_directory, tmp_path, monkeypatch
):
    delete_captions(directory, 2)
    monkeypatch.setenv("STEERSCOPE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(
        "steerscope.bundle.resolution.download_repo",
        lambda *arguments: shutil.copytree(directory, arguments[-1], dirs_exist_ok=True),
    )
    lab, expected = Lab.load("me/bundle"), list_captions(Bundle.open(tiny_bundle))
    CaptionWorker(lab).generate_missing_captions()
    assert read_files(lab.bundle.directory) == read_files(directory)
    assert list_captions(Lab.load("me/bundle")) == expected

    with pytest.raises(SystemExit, match="not changed in place: set --out"):
        main(["name", "--bundle", "me/bundle"])
    with pytest.raises(SystemExit, match="in the download cache"):
        main(["name", "--bundle", "me/bundle", "--out", str(lab.bundle.directory)])
    labels = [
        "--images",
        str(labelled_directory),
        "--labels",
        str(labelled_directory / "labels.csv"),
        "--attribute",
        "paint",
    ]
    main(["attribute", *labels, "--bundle", "me/bundle", "--out", str(tmp_path / "copy")])
    assert list_captions(Bundle.open(tmp_path / "copy")) == expected


def test_name_rejects_default_bundle():
    with pytest.raises(SystemExit, match="not changed in place: set --out"):
        main(["name", "--model", "smolvlm"])


def test_study_writes_to_cache_and_dashboard_reads_it(tmp_path, monkeypatch, request):
    monkeypatch.setenv("STEERSCOPE_CACHE", str(tmp_path))
    monkeypatch.setattr(
        "steerscope.study.reference_results.MODELS", {str(tmp_path): "Missing", "dinov2": "DINOv2"}
    )
    monkeypatch.setattr("steerscope.models.checkpoint.Checkpoint.resolve", raise_download_error)
    original = STUDY_RESULTS_PATH.read_bytes()
    main(["study"])
    study.load_results.cache_clear()
    request.addfinalizer(study.load_results.cache_clear)
    assert [model["title"] for model in study.load_results().values()] == ["Missing", "DINOv2"]
    assert study.load_results()["dinov2"] == json.loads(original)["dinov2"]
    assert STUDY_RESULTS_PATH.read_bytes() == original


def raise_download_error(name):
    raise InputError(f"{name} could not be downloaded.")
