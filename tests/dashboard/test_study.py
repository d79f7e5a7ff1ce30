"""The study view's endpoints."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from steerscope import InputError, Lab
from steerscope.dashboard.api.study import get_study, render_sweep_images
from steerscope.steering.attributes.synthetic import BUILTIN_ATTRIBUTES
from steerscope.steering.render import Scene, create_series


@pytest.fixture(scope="module")
def default_lab():
    return Lab.load()


@pytest.mark.parametrize("sweep_key", [None, 3, ["dinov2"], ["dinov2", "weight", "study"], [[], {}, 1]])
def test_render_sweep_images_rejects_unknown_sweep(sweep_key):
    with pytest.raises(InputError, match="The study has no result for"):
        render_sweep_images(sweep_key)


@pytest.mark.parametrize("attribute", BUILTIN_ATTRIBUTES)
def test_class_images_have_their_class(default_lab, attribute):
    images = get_study(default_lab)["bundle"]["attributes"][attribute]["images"]
    scenes = [eval(default_lab.gallery[index].credit.source, {"Scene": Scene}) for index in images.values()]
    labels = BUILTIN_ATTRIBUTES[attribute]([*scenes, *create_series(attribute, 1)])
    assert tuple(images) == labels.classes
    assert labels.members.diagonal().all()


@pytest.mark.parametrize(
    ("changes", "expected"), [({}, "smolvlm"), ({"layer": 5}, "bundle"), ({"revision": "0" * 40}, "bundle")]
)
def test_bundle_matches_encoder_by_revision_and_layer(default_lab, changes, expected):
    bundle = SimpleNamespace(manifest=replace(default_lab.bundle.manifest, **changes))
    study = get_study(SimpleNamespace(bundle=bundle, gallery=[], attributes=default_lab.attributes))
    assert study["bundle"]["encoder"] == expected
    assert ("bundle" in study["encoders"]) == (expected == "bundle")
