"""Released names that code could derive from its own identifiers: commands, options and JSON keys.

`public_interface.json` lists them. A name may be added to it, and never removed or renamed.
"""

import json
import re
import shutil
from pathlib import Path

import pytest
from safetensors.numpy import load_file

from steerscope import Lab
from steerscope.cli import main

EXPECTED_PATH = Path(__file__).with_name("public_interface.json")
COMMANDS = (
    "serve search neurons caption strengths explain kstar sweep study attribute align build name publish"
)
CUSTOM_ATTRIBUTE = "--images {labelled} --labels {labelled}/labels.csv --attribute paint"
JSON_COMMANDS = {
    "search": "--sort frequent --bundle {bundle}",
    "neurons": "--gallery 2 --bundle {bundle}",
    "caption": "--gallery 2 --swap size=large --clamp {neuron}@0,0,1,1 --bundle {bundle}",
    "strengths": "--gallery 2 --neuron {neuron} --strengths 1 --bundle {bundle}",
    "explain": "--gallery 2 --word {word} --bundle {bundle}",
    "kstar": CUSTOM_ATTRIBUTE + " --model {model} --layer 2",
    "sweep": CUSTOM_ATTRIBUTE + " --ranks 1 --bundle {bundle}",
    "attribute": CUSTOM_ATTRIBUTE + " --bundle {bundle}",
    "name": "--candidates 1 --words {words} --bundle {bundle}",
    "publish": "me/bundle --dry-run",
}


def list_key_paths(value, prefix=""):
    if isinstance(value, list):
        return {path for item in value for path in list_key_paths(item, prefix)}
    if not isinstance(value, dict):
        return set()
    items = [(prefix + key, item) for key, item in value.items() if not key.isdigit()]
    return {path for key, item in items for path in (key, *list_key_paths(item, f"{key}."))}


def check_names(section, name, actual):
    assert set(json.loads(EXPECTED_PATH.read_text())[section][name].split()) <= set(actual)


@pytest.mark.parametrize("command", COMMANDS.split())
def test_command_keeps_its_options(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    main([command, "--help"])
    check_names("options", command, re.findall(r"^\W+(--[\w-]+)", capsys.readouterr().out, re.M))


@pytest.mark.parametrize("command", JSON_COMMANDS)
def test_command_keeps_its_json_keys(command, tiny_bundle, tiny_model, labelled_directory, tmp_path, capsys):
    lab = Lab.load(shutil.copytree(tiny_bundle, tmp_path / "bundle"))
    (tmp_path / "words.txt").write_text("bird, building")
    values = {
        "words": tmp_path / "words.txt",
        "bundle": tmp_path / "bundle",
        "model": tiny_model,
        "labelled": labelled_directory,
        "neuron": lab.ranked_neurons("frequent", 1)[0].id,
        "word": re.search(r"[a-z]+", lab.gallery[2].caption)[0],
    }
    main([command, *(word.format_map(values) for word in JSON_COMMANDS[command].split()), "--json"])
    check_names("json", command, list_key_paths(json.loads(capsys.readouterr().out)))


def test_bundle_keeps_its_stored_keys(tiny_bundle):
    for name in (
        "manifest.json",
        "gallery.json",
        "names.json",
        "sae/cfg.json",
        "attributes/size/attribute.json",
    ):
        check_names("bundle", name, list_key_paths(json.loads((tiny_bundle / name).read_bytes())))
    for path in tiny_bundle.rglob("*.safetensors"):
        check_names("bundle", path.relative_to(tiny_bundle).as_posix(), load_file(path))
