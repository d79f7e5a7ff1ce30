"""A pytest plugin: the prompts and aligned basis of a custom attribute, created once for all tests."""

import json

import numpy as np
import pytest

from steerscope import Lab
from steerscope.cli import main
from steerscope.study.inputs import StudyInputs


@pytest.fixture(scope="session")
def custom_arguments(labelled_directory):
    """The keyword arguments that select the custom images."""
    return {"images": labelled_directory, "labels": labelled_directory / "labels.csv"}


@pytest.fixture(scope="session")
def run_custom_command(custom_arguments):
    def run_command(name, *options):
        images, labels = custom_arguments.values()
        main(list(map(str, [name, "--images", images, "--labels", labels, *options])))

    return run_command


@pytest.fixture(scope="session")
def words_path(tiny_bundle, custom_arguments, tmp_path_factory):
    """A file of prompts under which the random model separates the classes of `scale`."""
    dataset, lab = StudyInputs.from_arguments("scale", **custom_arguments).dataset, Lab.load(tiny_bundle)
    vocabulary = ["cat", "dog", "grass", "small", "large", "very", "object"]

    def compute_log_odds(question, class_name):
        images = dataset.sample_class(class_name, 8).images
        log_probs = np.log(
            [list(lab.preference(path, [], f"answer en {question}", vocabulary).values()) for path in images]
        )
        return log_probs[:, None] - log_probs[:, :, None]

    prompts = []
    for question in ["what is it", "is it a cat", "is the object on grass", "is it very large"]:
        low, high = (compute_log_odds(question, name) for name in ("low", "high"))
        separation = (high.mean(0) - low.mean(0)) / (low.std(0) + high.std(0) + 1e-9)
        pair = [vocabulary[index] for index in np.unravel_index(separation.argmax(), separation.shape)]
        prompts.append({"question": question, "words": dict(zip(["low", "high"], pair, strict=True))})
    prompts[0]["held_out"] = True
    path = tmp_path_factory.mktemp("words") / "words.json"
    path.write_text(json.dumps(prompts))
    return path


@pytest.fixture(scope="session")
def aligned_bundle(run_custom_command, tiny_bundle, words_path, tmp_path_factory):
    """The tiny bundle with the attribute `scale` and its aligned basis of rank 3."""
    directory = tmp_path_factory.mktemp("aligned") / "bundle"
    options = ["--words", words_path, "--rank", 3, "--steps", 60, "--bundle", tiny_bundle, "--out", directory]
    run_custom_command("align", "--attribute", "scale", *options)
    return directory
