import json
import shutil

import numpy as np
import pytest
from scipy import stats

from steerscope import Clamp, InputError
from steerscope.cli import main
from steerscope.inference.contrast import compute_contrast


@pytest.mark.parametrize("seed", range(3))
def test_effect_sizes_match_t_statistic(seed):
    rng = np.random.default_rng(seed)
    images, baseline = rng.normal(size=(9, 200)), rng.normal(size=(14, 200))
    images[:, 7] += 4
    contrast = compute_contrast(images, baseline, np.zeros(200))
    expected = stats.ttest_ind(images, baseline).statistic * np.sqrt(1 / 9 + 1 / 14) * (1 - 3 / (4 * 23 - 9))
    np.testing.assert_allclose(contrast.effect_sizes, expected)
    assert contrast.p_values.argmin() == 7 and contrast.p_values[7] == pytest.approx(0.001)


def test_p_values_control_false_discoveries():
    sets = np.random.default_rng(0).exponential(size=(60, 2, 6, 100))
    assert np.mean([compute_contrast(*pair, np.zeros(100)).p_values.min() < 0.1 for pair in sets]) < 0.2


def test_activations_match_neurons(random_lab, paths):
    activations = random_lab.activations(paths[0].parent)
    assert activations.shape == (len(paths), len(random_lab.index))
    for neuron in random_lab.neurons(paths[20], 5):
        assert activations[20, neuron.id] == pytest.approx(neuron.activation)
    with pytest.raises(InputError, match="no file"):
        random_lab.activations([paths[0], "missing.png"])


def test_decoder_row_is_direction_of_clamp(random_lab, paths):
    encoded = random_lab.runner.encode_image(paths[0])
    delta = (random_lab.runner.uncached.apply_edits(encoded, [Clamp(3, 5)]) - encoded.activations).sum(0)
    assert stats.pearsonr(delta, random_lab.decoder_row(3)).statistic == pytest.approx(1)


def test_contrast_neurons_matches_activations(random_lab, paths, tmp_path, capsys):
    for index, path in enumerate(paths[:12]):
        (directory := tmp_path / str(index // 5 > 0)).mkdir(exist_ok=True)
        shutil.copy(path, directory)
    (tmp_path / "True" / "broken.png").write_bytes(b"text")
    main(
        [
            "contrast",
            *(str(tmp_path / it) for it in ("False", "True")),
            "--json",
            f"--bundle={random_lab.bundle.directory}",
        ]
    )
    output = capsys.readouterr()
    neurons = random_lab.contrast_neurons(paths[:5], paths[5:12])
    assert [row["id"] for row in json.loads(output.out)] == [
        it.id for it in neurons
    ] and "broken" in output.err
    values = random_lab.activations(paths[:12])[:, neurons[0].id]
    assert neurons[0].activation == pytest.approx(values[:5].mean())
    assert neurons[0].auroc == pytest.approx(stats.mannwhitneyu(values[:5], values[5:]).statistic / 35)
    with pytest.raises(InputError, match="baseline_images must have at least 2"):
        random_lab.contrast_neurons(paths[:2], paths[:1])
