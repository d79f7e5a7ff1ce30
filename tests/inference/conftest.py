import pytest

from benchmarks.random_bundle import save_random_bundle
from steerscope import Lab
from steerscope.models.checkpoint import Checkpoint


@pytest.fixture(scope="session")
def random_lab(tiny_model, tmp_path_factory):
    """The tiny PaliGemma with a random SAE, which needs no build."""
    directory = tmp_path_factory.mktemp("random") / "bundle"
    save_random_bundle(Checkpoint.resolve(str(tiny_model)), directory, layer=2)
    return Lab.load(directory)


@pytest.fixture(scope="session")
def paths(image_directory):
    return sorted(image_directory.iterdir())
