"""A published Space, run from its own files."""

import sys

import pytest
from huggingface_hub import SpaceCard

from scripts.support.processes import ROOT, run_command, start_server
from steerscope import Lab
from steerscope.bundle.hub_cards import SPACE_METADATA
from tests.browser.dashboard_page import wait_for_captions


@pytest.mark.slow
def test_published_space_runs_standalone(hub, tiny_model, tiny_bundle, load_page, tmp_path):
    bundle = hub.create_publishable_bundle(tiny_model, tiny_bundle, tmp_path / "bundle")
    result = run_command("publish", "me/app", "--space", "--public", "--bundle", bundle, env=hub.env)
    assert result.returncode == 0, result.stderr
    repo, directory = hub.repos["space", "me/app"], tmp_path / "space"
    assert not repo.private and repo.files["requirements.txt"] == (ROOT / "requirements.txt").read_bytes()
    assert SPACE_METADATA.items() <= SpaceCard(repo.files["README.md"].decode()).data.to_dict().items()
    for name, content in repo.files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    with start_server(program=[sys.executable, "app.py"], cwd=directory, env=hub.env) as app:
        page, lab = load_page(app.url), Lab.load(tiny_bundle)
        initial_index = lab.bundle.examples[0]["image"] if lab.bundle.examples else 0
        assert wait_for_captions(page)[0] == lab.gallery[initial_index].caption
