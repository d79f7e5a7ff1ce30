"""Bundles that released versions stored. Every later version opens all of their files."""

from pathlib import Path

import pytest

from steerscope import Clamp, Lab, Swap
from steerscope.bundle.bundle import Bundle
from steerscope.bundle.manifest import FORMAT_VERSION
from steerscope.inference.cached_runner import CachedRunner

BUNDLES_DIRECTORY = Path(__file__).parents[1] / "bundles"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_stored_bundle_opens_and_steers(version, lab):
    bundle = Bundle.open(BUNDLES_DIRECTORY / f"format-{version}")
    stored_lab = Lab(bundle)
    stored_lab.runner = CachedRunner(bundle, lab.runner.model)  # avoids loading the model twice
    assert bundle.list_files() >= {path for path in bundle.directory.rglob("*") if path.is_file()}
    assert len(stored_lab.gallery) == 5 and all(
        image.caption and image.credit.license for image in stored_lab.gallery
    )
    assert bundle.examples[0]["edits"] == [{"neuron": 0, "strength": 3.0}]

    neuron = stored_lab.search("windmills")[0]
    example = stored_lab.portrait(neuron.id).examples[0]
    image = stored_lab.gallery[example.image]
    assert (neuron.id, neuron.name, neuron.strength) == (0, "windmill", 3.0)
    assert example.heat == pytest.approx(stored_lab.heat(image, neuron.id), abs=0.1)
    assert stored_lab.place(image) == pytest.approx(bundle.embedding.positions[example.image], abs=1e-3)
    assert "windmill" in stored_lab.caption(image, [Clamp(neuron.id)], max_new_tokens=12)
    for basis in ("pca", "aligned"):
        large, small = (
            stored_lab.probe(image, [Swap("size", target, basis=basis)])["size"]
            for target in ("large", "small")
        )
        assert large["large"] > small["large"]
