"""Running as a Space."""

from huggingface_hub import SpaceCard

from scripts.support.processes import ROOT, run_command
from steerscope import Lab
from steerscope.bundle.hub_cards import SPACE_METADATA
from steerscope.cli import main


def test_repository_is_valid_space():
    metadata = SpaceCard.load(ROOT / "README.md").data.to_dict()
    assert SPACE_METADATA.items() <= metadata.items() and metadata["sdk_version"]
    assert len(metadata["short_description"]) <= 60
    assert not any(
        line.startswith("-") or "+" in line for line in (ROOT / "requirements.txt").read_text().split()
    )


def test_space_reads_bundle_from_environment(tiny_bundle, get_gallery_path, monkeypatch, capsys):
    monkeypatch.setenv("SPACE_ID", "me/app")
    monkeypatch.setenv("STEERSCOPE_BUNDLE", str(tiny_bundle))
    main(["caption", str(get_gallery_path("cat"))])
    assert capsys.readouterr().out.strip() == Lab.load(tiny_bundle).caption(get_gallery_path("cat"))


def test_space_never_builds_bundle(tiny_model):
    result = run_command("serve", env={"SPACE_ID": "me/app", "STEERSCOPE_MODEL": tiny_model})
    assert result.returncode == 1 and "set STEERSCOPE_BUNDLE" in result.stderr
