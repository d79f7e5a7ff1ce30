"""An aligned basis in the tiny bundle."""

import shutil

import numpy as np
import pytest
import torch

from scripts.support.processes import read_files
from steerscope import InputError, Lab, Swap
from steerscope.bundle.bundle import Bundle
from steerscope.paths import DEFAULT_BUNDLE_DIRECTORY
from steerscope.steering.alignment import AlignmentTrainer
from steerscope.steering.config import AlignmentConfig
from steerscope.study import sweep
from steerscope.study.inputs import StudyInputs, open_output_store

pytest_plugins = ["tests.study.fixtures"]


def test_config_json_matches_default_bundle():
    stored = Bundle.open(DEFAULT_BUNDLE_DIRECTORY).attributes["size"].report["aligned"]["lesson"]
    config = AlignmentConfig(stored["rank"], stored["steps"], stored["images"], stored["seed"])
    assert list(config.to_json().items()) == list(stored.items())


@pytest.mark.slow
def test_align_requires_replace_for_other_settings(
    run_custom_command, aligned_bundle, words_path, tmp_path, monkeypatch
):
    bundle = shutil.copytree(aligned_bundle, tmp_path / "bundle")
    options = ["align", "--attribute", "scale", "--words", words_path, "--bundle", bundle]
    with monkeypatch.context() as patch:
        patch.setattr(AlignmentTrainer, "train_basis", lambda *_: pytest.fail("the basis was trained again"))
        with pytest.raises(SystemExit, match=r"discard the aligned basis of 'scale' \(rank 3\).*--replace"):
            run_custom_command(*options, "--rank", 2, "--steps", 1)
        run_custom_command(*options, "--rank", 3, "--steps", 60)
    arrays = "attributes/scale/arrays.safetensors"
    assert read_files(bundle)[arrays] == read_files(aligned_bundle)[arrays]
    run_custom_command(*options, "--rank", 2, "--steps", 1, "--replace")
    assert Bundle.open(bundle).attributes["scale"].aligned.rank == 2
    with pytest.raises(SystemExit, match="needs a stored aligned basis of 'scale' with rank 3"):
        run_custom_command(*options, "--rank", 3, "--refine", "--replace")
    run_custom_command(*options, "--rank", 2, "--steps", 2, "--refine", "--replace")
    assert Bundle.open(bundle).attributes["scale"].report["aligned"]["refined_from"]["lesson"]["steps"] == 1


def test_aligned_basis_is_orthonormal_and_scores_match_lab(aligned_bundle, custom_arguments):
    lab = Lab.load(aligned_bundle)
    attribute = lab.attributes["scale"]
    directions = attribute.aligned.directions
    np.testing.assert_allclose(directions @ directions.T, np.eye(3), atol=1e-5)

    test_dataset = StudyInputs.from_arguments("scale", **custom_arguments).test_dataset
    question = attribute.prompts[0].to_question()

    def compute_log_odds(class_name, edits):
        probabilities = [
            list(lab.preference(path, edits, f"answer en {question.prompt}", question.words).values())
            for path in test_dataset.sample_class(class_name, 48).images
        ]
        return np.diff(np.log(probabilities)).mean()

    rows = attribute.report["aligned"]["rows"]
    assert [row["method"] for row in rows] == 2 * ["aligned", "difference of means", "pca", "random"]
    low, high = compute_log_odds("low", []), compute_log_odds("high", [])
    for row, basis in [(rows[0], "aligned"), (rows[2], "pca")]:
        for field, target in [("words", "high"), ("own_class", "low")]:
            shift = compute_log_odds("low", [Swap("scale", target, basis=basis)]) - low
            assert row[field]["value"] == pytest.approx(shift / (high - low), abs=0.01)
    with pytest.raises(InputError, match="rank must be from 0 to 3"):
        lab.probe(lab.gallery[0], [Swap("scale", "high", 4, "aligned")])
    with pytest.raises(InputError, match="steerscope align"):
        lab.probe(lab.gallery[0], [Swap("size", "large", basis="aligned")])


def test_sweep_alignment_is_gradient_fraction_in_subspace(aligned_bundle, custom_arguments):
    result = sweep(None, "scale", bundle=aligned_bundle, ranks=[1, 4, 8], **custom_arguments)
    bundle = Bundle.open(aligned_bundle)
    store, attribute = open_output_store(bundle.manifest.checkpoint), bundle.attributes["scale"]
    projector = attribute.aligned.directions.T @ attribute.aligned.directions

    def compute_log_odds(hidden):
        questions = [attribute.prompts[0].to_question()]
        return store.create_runner(2).score_questions(hidden[None], questions)[1].diff().sum()

    fractions = []
    for path in (
        StudyInputs.from_arguments("scale", **custom_arguments).test_dataset.sample_class("low", 48).images
    ):
        gradient = torch.autograd.functional.jacobian(
            compute_log_odds, store.get_activations(path, 2)
        ).numpy()
        fractions.append(np.square(gradient @ projector).sum() / np.square(gradient).sum())
    (point,) = (point for point in result.points if point.method == "aligned")
    assert point.alignment == pytest.approx(np.mean(fractions), rel=1e-3)
    assert result.prediction.points == len(result.points) - 1
