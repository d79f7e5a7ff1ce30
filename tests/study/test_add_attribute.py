"""Adding a custom attribute to the tiny bundle."""

import shutil

import pytest

from scripts.support.processes import read_files
from steerscope import Lab, Swap
from steerscope.bundle.bundle import Bundle

pytest_plugins = ["tests.study.fixtures"]


def test_attribute_is_swappable_and_changes_no_other_file(
    run_custom_command, tiny_bundle, labelled_directory, tmp_path
):
    before = read_files(tiny_bundle)
    run_custom_command(
        "attribute", "--attribute", "paint", "--bundle", tiny_bundle, "--out", tmp_path / "new"
    )
    after = read_files(tmp_path / "new")
    assert read_files(tiny_bundle) == before
    assert {name for name in after if after[name] != before.get(name)} == {
        "manifest.json",
        "checksums.json",
        "attributes/paint/arrays.safetensors",
        "attributes/paint/attribute.json",
    }
    lab = Lab.load(tmp_path / "new")
    red, blue = (
        lab.probe(labelled_directory / "côté 0.png", [Swap("paint", target, 29)])["paint"]
        for target in ("red", "blue")
    )
    assert red["red"] > blue["red"] and blue["blue"] > red["blue"]


def test_attribute_overwrites_only_with_replace(run_custom_command, tiny_bundle, tmp_path):
    directory = shutil.copytree(tiny_bundle, tmp_path / "bundle")
    run_custom_command("attribute", "--attribute", "paint", "--bundle", directory)
    before = read_files(directory)
    for options, message in [
        (["--name", "paint", "--bundle", directory], "has another 'paint': add --replace"),
        (["--name", "Size", "--bundle", directory], "built-in attribute"),
        (["--name", "../x", "--bundle", directory], "--name must be 1 to 40 letters.*got '../x'"),
        (["--bundle", tiny_bundle, "--out", directory], "is not empty"),
        ([], "not changed in place"),
    ]:
        with pytest.raises(SystemExit, match=message):
            run_custom_command("attribute", "--attribute", "scale", *options)
    assert read_files(directory) == before
    run_custom_command(
        "attribute", "--attribute", "scale", "--name", "paint", "--bundle", directory, "--replace"
    )
    assert Bundle.open(directory).attributes["paint"].classes == ("low", "high")
