"""A build without attributes, and the command that adds them later."""

import json
import shutil

import pytest

from scripts.support.processes import read_files
from steerscope import Clamp, InputError, Lab, Swap
from steerscope.bundle.bundle import Bundle
from steerscope.cli import main
from steerscope.dashboard.api.steering import SteeringHandler

ADD_COMMAND = "steerscope attribute --builtin --bundle"


def run_command(*arguments):
    main(list(map(str, arguments)))


def fail_on_call(*_, **__):
    pytest.fail("an expensive stage started")


@pytest.fixture(scope="module")
def quick_bundle(build_tiny_bundle, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("steerscope.steering.render.render_scene", fail_on_call)
        patch.setattr("steerscope.steering.attributes.synthetic.fit_attribute", fail_on_call)
        return build_tiny_bundle(tmp_path_factory.mktemp("quick") / "bundle", "--no-attributes")


@pytest.fixture
def directory(quick_bundle, tmp_path):
    return shutil.copytree(quick_bundle, tmp_path / "bundle")


def test_bundle_without_attributes_steers_in_every_interface(quick_bundle, capsys):
    lab = Lab.load(quick_bundle)
    image, clamp = lab.gallery[3], Clamp(lab.neurons(lab.gallery[3])[0].id, -20)
    caption = lab.caption(image, [clamp])
    assert caption != image.caption
    assert (dict(lab.attributes), lab.probe(image, [clamp]), lab.unlike(image)) == ({}, {}, [])
    run_command("caption", image.path, "--bundle", quick_bundle, "--clamp", f"{clamp.neuron}=-20")
    assert caption in capsys.readouterr().out
    body = {"gallery": 3, "edits": [{"neuron": clamp.neuron, "strength": -20}]}
    *_, response = SteeringHandler(lab).stream_responses(body)
    assert "error" not in response and caption.split()[0] in json.dumps(response)


def test_swap_error_names_command_in_every_interface(quick_bundle):
    lab, message = Lab.load(quick_bundle), f"{ADD_COMMAND} {quick_bundle}"
    with pytest.raises(InputError, match=message):
        lab.caption(lab.gallery[0], [Swap("size", "large")])
    with pytest.raises(SystemExit, match=message):
        run_command("caption", lab.gallery[0].path, "--bundle", quick_bundle, "--swap", "size=large")
    body = {"gallery": 0, "edits": [{"attribute": "size", "target": "large"}]}
    (response,) = SteeringHandler(lab).stream_responses(body)
    assert ADD_COMMAND in response["error"]


def test_builtin_matches_full_build_and_keeps_user_data(directory, tiny_bundle, labelled_directory):
    labels = ["--images", labelled_directory, "--labels", labelled_directory / "labels.csv"]
    run_command("attribute", "--attribute", "paint", *labels, "--bundle", directory)
    bundle = Bundle.open(directory)
    bundle.names.words[1] = "kitten"
    bundle.save()
    before = read_files(directory)
    run_command("attribute", "--builtin", "--bundle", directory)
    after = read_files(directory)
    assert {name for name in before if after[name] != before[name]} == {"manifest.json", "checksums.json"}
    expected = {name: data for name, data in read_files(tiny_bundle).items() if name.startswith("attributes")}
    assert {name: after[name] for name in after.keys() - before.keys()} == expected
    lab = Lab.load(directory)
    assert list(lab.attributes) == ["size", "orientation", "color", "paint"]
    assert lab.bundle.names.words == {1: "kitten"}
    assert lab.caption(lab.gallery[3], [Swap("color", "red", rank=32)]) != lab.gallery[3].caption
    with pytest.raises(SystemExit, match="already has the built-in attributes"):
        run_command("attribute", "--builtin", "--bundle", directory)


def test_rebuild_with_or_without_attributes_keeps_sae(directory, build_tiny_bundle, monkeypatch):
    monkeypatch.setattr("steerscope.build.sae_source.train_sae", fail_on_call)
    expected = read_files(directory / "sae")
    for options in ([], ["--no-attributes"]):
        bundle = Bundle.open(build_tiny_bundle(directory, *options))
        assert list(bundle.attributes) == ["size", "orientation", "color"]
        assert read_files(directory / "sae") == expected


def test_build_on_reused_sae_follows_option(quick_bundle, tiny_bundle, build_tiny_bundle, tmp_path, capsys):
    assert len(Bundle.open(build_tiny_bundle(tmp_path / "full", "--sae", quick_bundle)).attributes) == 3
    assert ADD_COMMAND not in capsys.readouterr().out
    quick = build_tiny_bundle(tmp_path / "quick", "--sae", tiny_bundle, "--no-attributes")
    assert not Bundle.open(quick).attributes and f"{ADD_COMMAND} {quick}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["align", "--attribute", "color"], f"no attribute 'color'.*{ADD_COMMAND}"),
        (["attribute", "--attribute", "size"], f"no attribute 'size'.*{ADD_COMMAND}"),
        (["attribute", "--builtin", "--attribute", "size"], "--builtin is not allowed with"),
        (["attribute"], "Pass --attribute .* or pass --builtin"),
    ],
)
def test_command_error_names_remedy(quick_bundle, arguments, message):
    with pytest.raises(SystemExit, match=message):
        run_command(*arguments, "--bundle", quick_bundle)
