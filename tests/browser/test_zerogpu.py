"""The dashboard under the real `spaces` package, in a real browser."""

import sys

import pytest
from playwright.sync_api import expect

from scripts.support.processes import ROOT, create_python312_venv, run_command, start_server, wait_until
from steerscope import Clamp, Lab, Swap
from tests.browser.dashboard_page import read_map_points, type_and_submit, upload_image, wait_for_captions
from tests.support.dashboard_client import DashboardClient, wait_for_message
from tests.support.zerogpu import DeviceApi


def install_packages(python, *arguments):
    result = run_command("-m", "pip", "install", *arguments, program=[python])
    assert result.returncode == 0, result.stderr


@pytest.fixture(scope="module", params=["tiny", pytest.param("builder", marks=pytest.mark.slow)])
def space(request, browser, tmp_path_factory):
    """`builder` is what a Space's builder installs, on Python 3.12, with the shipped bundle."""
    directory = tmp_path_factory.mktemp("space")
    if request.param == "builder":
        python, lab, env = create_python312_venv(directory / "venv"), request.getfixturevalue("lab"), {}
        install_packages(python, "-r", "requirements.txt", "gradio[oauth,mcp]", "spaces", "torch<=2.13.0")
    else:
        python, lab = sys.executable, Lab.load(request.getfixturevalue("tiny_bundle"))
        env = {"PYTHONPATH": directory / "packages", "STEERSCOPE_BUNDLE": lab.bundle.directory}
        # Its metadata excludes Python 3.15, where pip would otherwise choose an old release.
        install_packages(
            python, "--no-deps", "--ignore-requires-python", "-t", directory / "packages", "spaces"
        )
    with (
        DeviceApi(directory / "offload") as api,
        start_server(program=(python, ROOT / "tests" / "support" / "zerogpu.py"), env=api.env | env) as app,
    ):
        app.api, app.lab = api, lab
        yield app
        api.shutdown()


@pytest.fixture
def api(space):
    space.api.calls.clear()
    space.api.has_quota = space.api.reuses_workers = True
    return space.api


def open_page(space, load_page, suffix=""):
    page = load_page(space.url + suffix)
    expect(page.locator("#status")).to_have_text("Ready on ZeroGPU")
    expect(page.locator("#map-title")).to_contain_text("coloured by")
    return page


@pytest.mark.parametrize("suffix", ["", "#image=3"])
def test_page_opens_without_gpu_call(space, api, load_page, suffix):
    page = open_page(space, load_page, suffix)
    assert read_map_points(page)[:, 2].any()
    if space.lab.bundle.examples and not suffix:
        caption = space.lab.bundle.examples[0]["result"]["steered"]["caption"]
        expect(page.locator("#caption-steered")).to_have_text(caption)
    else:
        expect(page.locator("#activity")).to_contain_text("Press Ask")
    page.wait_for_timeout(500)  # a request would follow the status at once
    assert not api.calls


@pytest.mark.parametrize("reuses_workers", [True, False])
def test_each_action_is_one_gpu_call(space, api, load_page, get_gallery_path, reuses_workers):
    lab, image, api.reuses_workers = space.lab, get_gallery_path("cheetah"), reuses_workers
    page, neuron = open_page(space, load_page, "#image=3"), lab.neurons(image)[0].id
    assert upload_image(page, image) == [lab.caption(image)] * 2
    page.click(f"#image-neurons li[data-id='{neuron}'] .add")
    assert wait_for_captions(page)[1] == lab.caption(image, [Clamp(neuron)])
    expect(page.locator("#heat-note")).to_contain_text(f"reaches {lab.heat(image, neuron).max():.1f}")
    page.select_option("#attribute", "size")
    edits = [Swap("size", "large"), Clamp(neuron)]
    assert wait_for_captions(page)[1] == lab.caption(image, edits)
    page.click("#clamps .sweep")
    expect(page.locator("#swept span")).to_have_text(list(lab.sweep(image, neuron, edits=edits).values()))
    page.locator("#caption-steered .word").nth(1).click()
    expect(page.locator("#without blockquote")).to_have_text(lab.explain(image, 1, edits).caption_without)

    calls = api.get_calls("/schedule")
    assert len(calls) == len(api.get_calls("/release")) == 5
    assert len({call["taskId"] for call in calls}) == 1
    *caption_seconds, sweep_seconds, explain_seconds = (int(call["durationSeconds"]) for call in calls)
    assert max(caption_seconds) <= sweep_seconds <= explain_seconds < 20


def test_evaluation_is_one_gpu_call(space, api):
    lab, indices = space.lab, [1, 4]
    edit = {"neuron": int(lab.bundle.scale.argmax()), "strength": 4}
    response = DashboardClient(space.url).send_request(gallery=3, edits=[edit], evaluate=indices)
    captions = [" ".join(word for word, _ in row["steered"]) for row in response["evaluation"]["rows"]]
    expected = lab.captions([lab.gallery[index] for index in indices], [Clamp(**edit)])
    assert captions == [" ".join(caption.split()) for caption in expected]
    assert len(api.get_calls("/schedule")) == 1


def test_quota_error_shows_its_message(space, api, load_page):
    api.has_quota = False
    page = open_page(space, load_page, "#image=3")
    page.set_extra_http_headers({"X-IP-Token": "a.e30.a"})
    page.press("#prompt", "Enter")
    expect(page.locator("#failure")).to_contain_text("You have exceeded your ZeroGPU quota")
    expect(page.locator("#failure")).to_contain_text("3s left). Try again in 1:00:00")
    api.has_quota = True
    page.press("#prompt", "Enter")
    assert wait_for_captions(page)[0].split() == space.lab.gallery[3].caption.split()


def test_rejected_request_uses_no_quota(space, api, load_page):
    page = open_page(space, load_page, "#image=3")
    type_and_submit(page, "#prompt", "<image>")
    expect(page.locator("#failure")).to_contain_text("<image>")
    client = DashboardClient(space.url)
    message = f"neuron must be from 0 to {len(space.lab.index) - 1}, got -1."
    assert client.send_request(gallery=3, sweep=-1)["error"] == message
    clamp = {"neuron": int(space.lab.bundle.scale.argmax()), "region": [0, 0, 0.001, 0.001]}
    assert "is too small" in client.send_request(gallery=3, edits=[clamp])["error"]
    assert not api.calls


def test_cancelled_request_releases_gpu(space, api):
    client = DashboardClient(space.url)
    with client.stream_messages(
        id="stale", gallery=4, sweep=int(space.lab.bundle.scale.argmax())
    ) as messages:
        wait_for_message(messages, "process_generating")
        client.http.post(f"{space.url}api/drop", json="stale").raise_for_status()
        wait_for_message(messages, "process_completed")
    wait_until(lambda: api.get_calls("/release"), 60)
    assert [call["fail"] for call in api.get_calls("/release")] == ["false"]


def test_exported_link_omits_access_token(space, api, load_page):
    page = open_page(space, load_page, "?__sign=secret&__theme=light#image=3")
    page.press("#prompt", "Enter")
    wait_for_captions(page)
    page.click("#keep")
    expect(page.locator("#export-link")).to_contain_text(f"{space.url}#bundle=")
    assert "secret" not in page.inner_text("#export")
