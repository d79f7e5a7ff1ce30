"""The wheel, outside the checkout."""

import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from scripts.support.processes import ROOT, run_command, start_server
from tests.browser.dashboard_page import wait_for_captions


@pytest.mark.slow
def test_wheel_is_one_package_and_runs_beside_user_modules(lab, load_page, tmp_path):
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "*.egg-info"))
    result = run_command("-m", "build", "--wheel", "--no-isolation", program=[sys.executable], cwd=source)
    assert result.returncode == 0, result.stderr
    site_packages = tmp_path / "site-packages"
    zipfile.ZipFile(next((source / "dist").glob("*.whl"))).extractall(site_packages)
    shutil.rmtree(source)
    assert [path.name for path in site_packages.iterdir() if path.suffix != ".dist-info"] == ["steerscope"]
    modules = [
        path.relative_to(ROOT)
        for name in ("sae", "steering", "steerscope")
        for path in (ROOT / name).rglob("*.py")
    ]
    installed = {path.relative_to(site_packages / "steerscope") for path in site_packages.rglob("*.py")}
    assert installed == {Path(*path.parts[path.parts[0] == "steerscope" :]) for path in modules}

    for name in ("sae", "steering"):
        (tmp_path / f"{name}.py").write_text("raise RuntimeError")
    options = {"cwd": tmp_path, "env": {"PYTHONPATH": site_packages}}
    assert "bridge" in run_command("search", "bridge", **options).stdout
    uploads = run_command("publish", "me/app", "--space", "--dry-run", **options).stdout.splitlines()
    assert {"requirements.txt", *(path.as_posix() for path in modules)} <= set(uploads)
    with start_server("-m", "steerscope", "serve", program=[sys.executable], **options) as app:
        page = load_page(app.url)
        result = lab.bundle.examples[0]["result"]
        assert wait_for_captions(page) == [result[side]["caption"] for side in ("unedited", "steered")]
        assert str(site_packages) in page.get_attribute("#working-image", "src")
