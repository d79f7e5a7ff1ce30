"""Many clients and their uploads on one server."""

from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from scripts.support.processes import read_memory_usage
from steerscope import Clamp, Lab, Swap
from steerscope.dashboard.api.steering import SteeringHandler
from steerscope.results import result_to_json
from steerscope.steering.edits import edit_to_json
from tests.support.dashboard_client import DashboardClient, start_audited_server, wait_for_message


@pytest.fixture(scope="module")
def app(tiny_bundle, tmp_path_factory):
    with start_audited_server(tiny_bundle, tmp_path_factory.mktemp("app") / "hosts") as server:
        yield server


@pytest.fixture
def reference_lab(tiny_bundle):
    return Lab.load(tiny_bundle)


@pytest.mark.slow
def test_concurrent_clients_get_independent_results(app, reference_lab, image_directory):
    paths, neurons = sorted(image_directory.iterdir())[:20], np.flatnonzero(reference_lab.bundle.scale)
    edit_lists = [
        [Swap("size", "large", 1 + index % 3), Clamp(neurons[index], index - 10)] for index in range(20)
    ]

    def upload_and_steer(path, edits):
        client = DashboardClient(app.url)
        upload_path = client.upload_file(path.read_bytes())
        return client.send_request(upload=upload_path, edits=list(map(edit_to_json, edits)))

    with ThreadPoolExecutor(20) as executor:
        responses = list(executor.map(upload_and_steer, paths, edit_lists))
    for path, edits, response in zip(paths, edit_lists, responses, strict=True):
        *_, expected = reference_lab.compare(path, edits)
        for side, readout in result_to_json(expected).items():
            assert {name: response["result"][side][name] for name in readout} == readout
    assert len({str((response["result"], response["image"])) for response in responses}) == 20


def test_queue_recovers_from_disconnect_and_error(app, reference_lab):
    client, image = DashboardClient(app.url), reference_lab.gallery[3]
    edits = [{"neuron": reference_lab.neurons(image)[0].id, "strength": 50}]
    with client.stream_messages(gallery=3, edits=edits) as messages:
        wait_for_message(messages, "process_generating")
    assert "Remove <image>" in client.send_request(gallery=3, edits=edits, prompt="<image>")["error"]
    assert client.send_request(gallery=3)["result"]["steered"]["caption"] == reference_lab.caption(image)


def test_cancelled_request_stops_and_caches_no_partial_caption(reference_lab, tiny_bundle):
    handler = SteeringHandler(Lab.load(tiny_bundle))
    responses = handler.stream_responses({"id": "a", "gallery": 2})
    next(response for response in responses if "result" in response)
    handler.cancel_request("a")
    (cancelled,) = responses
    *_, repeated = handler.stream_responses({"id": "b", "gallery": 2})
    assert cancelled["done"] and "written" not in cancelled
    assert repeated["result"]["steered"]["caption"] == reference_lab.caption(reference_lab.gallery[2])


@pytest.mark.slow
def test_memory_is_bounded_over_300_uploads(app):
    client, rng, rss_bytes = DashboardClient(app.url), np.random.default_rng(0), []
    for _ in range(300):
        image = Image.fromarray(rng.integers(256, size=(900, 1200, 3), dtype=np.uint8))
        image.save(buffer := BytesIO(), "JPEG")
        assert client.send_request(upload=client.upload_file(buffer.getvalue()))["written"]
        rss_bytes.append(read_memory_usage(app, "VmRSS"))
    print(f"MEASURED after 100 and 300 uploads: {rss_bytes[99] / 1e6:.0f} MB, {rss_bytes[-1] / 1e6:.0f} MB")
    assert rss_bytes[-1] - rss_bytes[99] < 50e6  # caching each image would take 650 MB
