"""The route allowlist, the size limits and the lifetime of uploads."""

import os
from importlib.resources import files
from pathlib import Path

import httpx
import pytest

from scripts.support.processes import start_server


@pytest.fixture(scope="module")
def app(tiny_bundle):
    with start_server("--bundle", tiny_bundle) as server:
        yield server


def test_server_serves_only_allowed_files(app, tiny_bundle):
    def get_status(path):
        return httpx.get(f"{app.url}gradio_api/file={path}").status_code

    image_path = next((tiny_bundle / "gallery").glob("*.webp"))
    assert get_status(image_path) == 200
    assert get_status(tiny_bundle / "manifest.json") == 403
    assert get_status(f"{image_path.parent}/%2E%2E/manifest.json") == 403


def test_server_serves_installed_plotly_script(app):
    url = f"{app.url}static/plotly.min.js"
    response = httpx.get(url, timeout=60)
    assert response.content == (files("plotly") / "package_data/plotly.min.js").read_bytes()
    assert httpx.get(url, headers={"If-None-Match": response.headers["ETag"]}).status_code == 304


def test_server_fetches_no_url(app, hub):
    for route in (f"file={hub.url}/a.png", f"proxy={hub.url}/a.png", f"file/{hub.url}", "vibe-code", "runs"):
        assert httpx.get(f"{app.url}gradio_api/{route}").text == "Not served."
    assert not hub.requests


def test_server_rejects_oversized_request(app):
    assert httpx.post(f"{app.url}gradio_api/queue/join", json={"data": ["a" * 2**21]}).status_code == 413


def test_upload_limits_evict_oldest_files(app):
    def upload_files(*numbers):
        parts = [("files", str(number).encode()) for number in numbers]
        return list(map(Path, httpx.post(f"{app.url}gradio_api/upload", files=parts, timeout=60).json()))

    (first,), batch = upload_files(-1), upload_files(*range(999))
    (last,) = upload_files(-2)
    assert not first.parent.exists() and all(path.exists() for path in (*batch, last))
    os.truncate(last, 2**31)  # sparse
    assert upload_files(-3)[0].exists() and last.exists() and not any(path.exists() for path in batch)


def test_upload_is_private_and_deleted_at_exit(app, get_gallery_path):
    (path,) = httpx.post(
        f"{app.url}gradio_api/upload", files={"files": get_gallery_path("cat").read_bytes()}
    ).json()
    assert Path(path).exists() and Path(path).parents[1].stat().st_mode & 0o077 == 0
    assert httpx.get(f"{app.url}gradio_api/file={path}").status_code == 403
    app.terminate()
    app.wait(60)
    assert not Path(path).parents[1].exists()
