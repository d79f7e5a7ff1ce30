"""The endpoints' validation of requests that the page would never send."""

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from scripts.support.processes import ROOT
from steerscope.dashboard.api.routes import create_routes
from steerscope.dashboard.api.steering import SteeringHandler
from steerscope.dashboard.evaluation import MAX_IMAGES, sample_gallery_indices

GALLERY_PATH = str(ROOT / "assets/gallery/cat.webp")


@pytest.fixture(scope="module")
def client(lab):
    return TestClient(FastAPI(routes=create_routes(lab, SteeringHandler(lab))))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (None, "The request body must be an object, got None."),
        ({"gallery": -1, "edits": []}, "gallery index must be from 0 to 499, got -1."),
        ({"upload": GALLERY_PATH, "edits": []}, "no longer on the server"),
        ({"gallery": 0, "edits": [{"neuron": 1, "strength": "inf"}]}, "strength must be a number"),
        ({"gallery": 0, "edits": [{"neuron": 1, "region": [0, 0, 2, 2]}]}, "region must be a box"),
        ({"gallery": 0, "evaluate": [500]}, "gallery index must be from 0 to 499, got 500."),
        ({"gallery": 0, "evaluate": []}, "evaluate must have at least 1 item, got []."),
        ({"gallery": 0, "edits": [], "prompt": " "}, "prompt must be a question or an instruction, got ' '."),
        (
            {"gallery": 0, "explain": {"side": "left", "word": 0}},
            "explain.side must be 'unedited' or 'steered'",
        ),
    ],
)
def test_steering_rejects_invalid_request(lab, body, message):
    (response,) = SteeringHandler(lab).stream_responses(body)
    assert message in response["error"]


def test_evaluation_samples_large_set_reproducibly(lab):
    assert sample_gallery_indices(lab, [7, 3, 7]) == (3, 7)
    sample = sample_gallery_indices(lab, range(100, 400))
    assert len(set(sample)) == MAX_IMAGES and min(sample) >= 100 and 300 < max(sample) < 400
    assert sample_gallery_indices(lab, range(399, 99, -1)) == sample


def test_steering_error_keeps_request_id(lab):
    (response,) = SteeringHandler(lab).stream_responses({"id": "a", "gallery": "0"})
    assert response == {"id": "a", "error": "gallery must be an integer, got '0'.", "done": True}


@pytest.mark.parametrize(
    ("endpoint", "body", "message"),
    [
        ("restore", {"gallery": 1.5}, "gallery must be an integer, got 1.5."),
        ("restore", {"gallery": 0, "edits": 3}, "edits must be a valid list, got 3."),
        ("search", {"start": -1}, "start must be greater than or equal to 0, got -1."),
        ("search", {"images": [0, True]}, "images.1 must be an integer, got True."),
        ("search", {"swap": 3}, "swap must be an object, got 3."),
        ("columns", {"neurons": [0] * 61}, "neurons must have at most 60 items, got [0, 0,"),
        ("neuron", "7", "The request body must be an integer, got '7'."),
        ("heat", {"gallery": 0}, "neuron is required, got {'gallery': 0}."),
        ("patches", {"gallery": 0}, "has no cached activations"),
        ("preview", GALLERY_PATH, "upload 'cat.webp' is no longer on the server"),
        ("preview", "a\0b", "no longer on the server"),
        ("preview", 3, "The request body must be a path, got 3."),
        ("renders", ["dinov2", "weight", "study"], "The study has no result for"),
    ],
)
def test_endpoint_rejects_invalid_body(client, endpoint, body, message):
    assert message in client.post(f"/api/{endpoint}", json=body).json()["error"]
