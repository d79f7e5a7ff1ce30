"""Publishing a bundle or a Space to a fake Hub."""

import json
import shutil

import pytest

from scripts.support.processes import ROOT, read_files, run_command
from steerscope import Lab
from steerscope.cli import main
from tests.support.fake_hub import ZERO_GPU, Repo

STORED_BUNDLE = ROOT / "tests" / "bundles" / "format-1"


@pytest.fixture
def publishable_bundle(hub, tiny_model, tiny_bundle, tmp_path):
    return hub.create_publishable_bundle(tiny_model, tiny_bundle, tmp_path / "bundle")


@pytest.fixture
def publish(hub, monkeypatch):
    """Run `publish me/app` in this process, against the fake Hub."""
    monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", hub.url)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_XET", True)
    monkeypatch.setenv("HF_TOKEN", hub.env["HF_TOKEN"])
    return lambda *options, bundle=STORED_BUNDLE: main(
        ["publish", "me/app", "--bundle", str(bundle), *options]
    )


def test_publish_space_defaults_to_zerogpu(hub, publish, capsys):
    publish("--space")
    assert hub.repos["space", "me/app"].hardware == ZERO_GPU
    assert capsys.readouterr().out == f"Published {hub.url}/spaces/me/app\n"


def test_publish_space_changes_hardware_only_on_request(hub, publish):
    hub.has_paid_plan = True
    publish("--space", "--hardware", "t4-small")
    publish("--space")
    assert hub.repos["space", "me/app"].hardware == "t4-small"
    publish("--space", "--hardware", "cpu-basic")
    assert hub.repos["space", "me/app"].hardware == "cpu-basic"


def test_publish_reports_cause_of_rejection(hub, publish):
    with pytest.raises(SystemExit, match=r"402.*--hardware cpu-basic requires a paid plan"):
        publish("--space", "--hardware", "cpu-basic")
    hub.repos |= {("space", f"me/{name}"): Repo(hardware=ZERO_GPU) for name in ("first", "second")}
    with pytest.raises(SystemExit, match=r"402.*does not cover another ZeroGPU Space") as error:
        publish("--space")
    assert "login" not in str(error.value)
    hub.has_write_access = False
    with pytest.raises(SystemExit, match=r"403.*hf auth login"):
        publish()


def test_publish_rejects_invalid_hardware(hub, publish):
    with pytest.raises(SystemExit, match="requires --space"):
        publish("--hardware", "cpu-basic")
    with pytest.raises(SystemExit, match=r"must be one of cpu-basic.*got 'abacus'"):
        publish("--space", "--hardware", "abacus")
    assert not hub.requests


@pytest.mark.parametrize(("kind", "prefix"), [("model", ""), ("space", "assets/")])
def test_publish_deletes_stale_files_and_keeps_user_files(hub, publish, kind, prefix):
    options = ["--space"] if kind == "space" else []
    publish(*options)
    files = hub.repos[kind, "me/app"].files
    user_files = ["LICENSE", "demo.py", "steerscope/NOTES.md", f"{prefix}gallery/README.md"]
    expected = {*files, *user_files}
    stale = [f"{prefix}attributes/removed/{name}" for name in ("arrays.safetensors", "attribute.json")]
    if kind == "space":
        stale += ["vlm/removed.py", "steerscope/dashboard/web/removed.js"]
    files.update(dict.fromkeys([*stale, *user_files], b"content"))
    publish(*options)
    assert set(files) == expected


def test_publish_dry_run_lists_files_without_requests(hub):
    result = run_command("publish", "me/bundle", "--dry-run", "--json", env=hub.env)
    output = json.loads(result.stdout)
    assert output["private"] and sum(name.endswith(".webp") for name in output["files"]) == 500
    assert "include the gallery's 500 images" in result.stderr and not hub.requests


def test_publish_space_from_wheel_uses_repository_layout(hub, publish, tmp_path, capsys):
    package = shutil.copytree(ROOT / "steerscope", tmp_path / "steerscope")
    for name in ("sae", "steering"):
        shutil.copytree(ROOT / name, package / name)
    (package / "assets").mkdir()
    (tmp_path / "steerscope-0.dist-info").mkdir()
    (tmp_path / "steerscope-0.dist-info" / "METADATA").write_text("Name: steerscope\nRequires-Dist: numpy\n")
    (package / "sae" / "wheel_only.py").touch()
    options = ["--space", "--dry-run", "--json"]
    result = run_command("publish", "me/app", "--bundle", STORED_BUNDLE, *options, cwd=tmp_path, env=hub.env)
    publish(*options)
    expected = {*json.loads(capsys.readouterr().out)["files"], "sae/wheel_only.py"}
    assert set(json.loads(result.stdout)["files"]) == expected
    assert {"sae/config.py", "steering/edits.py", "steerscope/study/results.json"} <= expected


def test_published_bundle_is_private_and_opens_by_id(
    hub, publish, publishable_bundle, tiny_bundle, get_gallery_path
):
    (publishable_bundle / "notes.txt").write_text("private")
    publish(bundle=publishable_bundle)
    repo = hub.repos["model", "me/app"]
    repo.files["gallery/removed.webp"] = b"old"
    publish(bundle=publishable_bundle)
    assert repo.private and b"includes the gallery's 25 images" in repo.files["README.md"]
    assert set(repo.files) == set(read_files(tiny_bundle)) | {"README.md"}
    result = run_command("caption", get_gallery_path("cat"), "--bundle", "me/app", env=hub.env)
    assert result.stdout.strip() == Lab.load(tiny_bundle).caption(get_gallery_path("cat"))


@pytest.mark.parametrize(
    ("repo", "message"),
    [
        (Repo(private=False), "exists and is public"),
        (Repo(private=True, files={"model.bin": b"x"}), "not a Steerscope upload"),
    ],
)
def test_publish_rejects_public_or_unrelated_repo(hub, publish, repo, message):
    expected, hub.repos["model", "me/app"] = dict(repo.files), repo
    with pytest.raises(SystemExit, match=message):
        publish()
    assert repo.files == expected


def test_publish_rejects_local_model(publish, tiny_bundle):
    with pytest.raises(SystemExit, match="local directory"):
        publish(bundle=tiny_bundle)
