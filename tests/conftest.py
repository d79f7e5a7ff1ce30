import os
import shutil
from dataclasses import replace

import pytest
from filelock import FileLock

from scripts.support.processes import read_files
from scripts.support.random_checkpoints import save_encoder, save_paligemma
from steerscope import Lab
from steerscope.cli import main
from steerscope.paths import DEFAULT_BUNDLE_DIRECTORY, get_cache_directory
from steerscope.steering.render import create_series, render_scene
from tests.support.fake_hub import FakeHub


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STEERSCOPE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def lab():
    """The shipped bundle, on the real model."""
    return Lab.load()


@pytest.fixture(scope="session")
def get_gallery_path():
    return lambda name: DEFAULT_BUNDLE_DIRECTORY / "gallery" / f"{name}.webp"


@pytest.fixture(scope="session")
def get_shared_directory(tmp_path_factory):
    """The directory `name`, which the first xdist worker to ask fills with `write`. No test may change it."""
    base = tmp_path_factory.getbasetemp()
    root, snapshots = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared", {}
    root.mkdir(exist_ok=True)

    def get_directory(name, write):
        directory, marker = root / name, root / f"{name}.done"
        with FileLock(root / f"{name}.lock"):
            if not marker.exists():
                directory.mkdir(exist_ok=True)
                write(directory)
                marker.touch()
        snapshots[directory] = read_files(directory)
        return directory

    yield get_directory
    assert not [directory for directory, files in snapshots.items() if read_files(directory) != files]


@pytest.fixture(scope="session")
def image_directory(get_shared_directory):
    paths = sorted((DEFAULT_BUNDLE_DIRECTORY / "gallery").glob("*.webp"))[::20]
    return get_shared_directory("photos", lambda directory: [shutil.copy(path, directory) for path in paths])


@pytest.fixture(scope="session")
def tiny_model(get_shared_directory):
    return get_shared_directory("paligemma", save_paligemma)


@pytest.fixture(scope="session")
def tiny_clip(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("clip"), "clip")


@pytest.fixture(scope="session")
def labelled_directory(tmp_path_factory):
    """A user's own images: eight objects at five sizes, with `labels.csv`."""
    directory, rows = tmp_path_factory.mktemp("labelled"), ["file,object,scale,turn,paint"]
    for index, scene in enumerate(create_series("size", 1)[:40]):
        scene = replace(scene, yaw=index * 55.0 % 360, color=("red", "blue")[index % 2])
        render_scene(scene, 64).save(directory / f"côté {index}.png")
        rows.append(f"côté {index}.png,{scene.object},{scene.size},{scene.yaw},{scene.color}")
    (directory / "labels.csv").write_text("\n".join(rows) + "\n", encoding="utf-8")
    return directory


@pytest.fixture(scope="session")
def create_build_command(tiny_model, image_directory):
    """The arguments that build a bundle for the tiny model."""

    def create_arguments(output_directory, *options, images=image_directory):
        training = [] if "--sae" in options else ["--train-images", image_directory, "--k", 4, "--epochs", 20]
        tiny = ["--model", tiny_model, "--layer", 2, "--series", 1, *training]
        return list(map(str, ["build", "--images", images, "--out", output_directory, *tiny, *options]))

    return create_arguments


@pytest.fixture(scope="session")
def build_tiny_bundle(create_build_command):
    def build_bundle(output_directory, *options, **sources):
        main(create_build_command(output_directory, *options, **sources))
        return output_directory

    return build_bundle


@pytest.fixture(scope="session")
def tiny_bundle(build_tiny_bundle, get_shared_directory):
    def build_bundle(directory):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("STEERSCOPE_CACHE", str(directory / "cache"))
            build_tiny_bundle(directory / "tiny")

    directory = get_shared_directory("bundles", build_bundle)
    # Each worker's later builds reuse the renders' activations and the SAE.
    shutil.copytree(directory / "cache", get_cache_directory(), dirs_exist_ok=True)
    return directory / "tiny"


@pytest.fixture
def hub(tmp_path):
    """A fake Hub. A process started with `hub.env` contacts no other."""
    with FakeHub() as server:
        server.env = {
            "HF_ENDPOINT": server.url,
            "HF_HOME": tmp_path / "hf",
            "HF_HUB_CACHE": tmp_path / "hf" / "hub",
            "HF_TOKEN": "stand-in",
            "HF_HUB_DISABLE_XET": 1,
            "HF_HUB_OFFLINE": 0,
        }
        yield server
        server.unblocked.set()
        server.shutdown()
