import os
import re
import shlex
import shutil
import subprocess

import pytest
import typer
from PIL import Image

from scripts.support.processes import ROOT
from steerscope import Lab
from steerscope.cli import create_app, main
from steerscope.models.checkpoint import MODEL_ALIASES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


def test_reference_examples_run(capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    exec(read_code_blocks("docs/reference.md", "python")[0])
    for line in read_code_blocks("docs/reference.md", "sh")[0].splitlines():
        main(shlex.split(line)[1:])
    output = capsys.readouterr().out
    assert "Neuron(id=" in output and '"probe"' in output


@pytest.mark.slow
def test_readme_python_runs(lab, get_gallery_path, tmp_path, monkeypatch):
    Image.open(get_gallery_path("owl")).save(tmp_path / "photo.jpg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Lab, "load", lambda: lab)  # the same bundle, with its model already loaded
    *setup, last_line = read_code_blocks("README.md", "python")[0].splitlines()
    exec("\n".join(setup), namespace := {})
    assert "bridge" in eval(last_line, namespace).lower()


@pytest.fixture
def docs_directory(labelled_directory, get_gallery_path, tiny_clip, tmp_path, monkeypatch):
    """A working directory with the files that the docs name. A tiny CLIP replaces DINOv2."""
    shutil.copytree(labelled_directory, tmp_path / "photos")
    labels = (labelled_directory / "labels.csv").read_text(encoding="utf-8").replace("turn", "yaw", 1)
    (tmp_path / "labels.csv").write_text(labels, encoding="utf-8")
    Image.open(get_gallery_path("duck")).save(tmp_path / "duck.png")
    for directory, side in ("pictures", 90), ("more-photos", 100), ("unseen-photos", 110):
        (tmp_path / directory).mkdir()
        for name in ("cat", "duck", "cheetah", "pig", "clock"):
            Image.open(get_gallery_path(name)).resize((side, side)).save(tmp_path / directory / f"{name}.jpg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(MODEL_ALIASES, "dinov2", str(tiny_clip))
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", ["README.md", *(f"docs/{name}.md" for name in ("study", "aligned-bases", "neurons", "your-data"))]
)
def test_documented_commands_run(page, docs_directory, tiny_model, tiny_bundle, capsys):
    """Except `serve`, and `align`, which takes half an hour and a model that detects the attribute."""
    commands = re.findall(r"^steerscope (?!serve|align)(.*)", "".join(read_code_blocks(page, "sh")), re.M)
    assert commands
    for command in commands:
        if "--bundle my-bundle" in command:
            shutil.copytree(tiny_bundle, docs_directory / "my-bundle")
        model_options = ["--model", str(tiny_model)] if command.startswith("sweep --attribute") else []
        main([*shlex.split(command.replace("~/", ""), comments=True), *model_options])
        assert capsys.readouterr().out.strip()


@pytest.mark.slow
def test_study_python_runs(docs_directory):
    exec(read_code_blocks("docs/study.md", "python")[0])
    assert Image.open(docs_directory / "sweep.png").width > 100


@pytest.mark.slow
def test_your_data_python_runs(docs_directory):
    exec("\n".join(read_code_blocks("docs/your-data.md", "python")), namespace := {})
    assert len(namespace["result"]) == len(namespace["activations"]) == 5
    assert "mentions_bridge_after" in (docs_directory / "bridge.csv").read_text()


def test_documented_commands_parse():
    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES).replace("\\\n", "")
    commands = re.findall(r"^steerscope (.*)", text, re.M)
    assert len(commands) > 20
    subcommands = typer.main.get_command(create_app()).commands
    for command in commands:
        name, *arguments = shlex.split(command, comments=True)
        subcommands[name].make_context(name, arguments)


def test_local_links_resolve():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page.name, target)


@pytest.mark.slow
def test_changelog_command_keeps_released_bundle(lab, tmp_path):
    """It needs the git history."""
    (command,) = read_code_blocks("CHANGELOG.md", "sh")
    subprocess.run(
        command, shell=True, check=True, cwd=tmp_path, env=os.environ | {"GIT_DIR": str(ROOT / ".git")}
    )
    released = Lab.load(tmp_path / "old" / "assets")
    assert released.bundle.fingerprint != lab.bundle.fingerprint and len(released.named_neurons()) == 95
    assert released.caption(released.gallery[0]) == released.gallery[0].caption
