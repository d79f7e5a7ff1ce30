"""`Lab.evaluate` and its command, against the single-image calls."""

import csv
import json
import shutil
from io import StringIO

import datasets
import numpy as np
import psutil
import pytest
from scipy import stats

from steerscope import Clamp, InputError, Swap
from steerscope.bootstrap import estimate_independent_mean, estimate_rate, estimate_rate_change
from steerscope.cli import main
from steerscope.images import read_image
from steerscope.text import contains_phrase

EDITS = [Swap("size", "large", 4), Clamp(3, 4.0)]
WORDS = ["small", "red"]


@pytest.fixture(scope="module")
def directory(paths, tmp_path_factory):
    directory = tmp_path_factory.mktemp("evaluated")
    for path in paths[:17]:
        shutil.copy(path, directory)
    shutil.copy(paths[17], directory / "=1+1.webp")
    (directory / "broken.png").write_bytes(b"text")
    return directory


@pytest.fixture(scope="module")
def evaluation(random_lab, directory):
    return random_lab.evaluate(directory, EDITS, words=WORDS, max_new_tokens=6)


def test_rows_match_single_image_calls(random_lab, evaluation, directory):
    assert [row.image for row in evaluation] == sorted(path.name for path in directory.iterdir())
    assert [row.image for row in evaluation if row.error] == ["broken.png"]
    for row in [row for row in evaluation if not row.error][::3]:
        for outcome, edits in (row.before, []), (row.after, EDITS):
            path = directory / row.image
            assert outcome.caption == random_lab.caption(path, edits, max_new_tokens=6)
            assert outcome.mentions == {word: contains_phrase(outcome.caption, word) for word in WORDS}
            expected = random_lab.preference(path, edits, random_lab.prompt, WORDS)
            assert outcome.probabilities == pytest.approx(expected, rel=1e-3)
            expected = random_lab.probe(path, edits)["size"]
            assert outcome.probe["size"] == pytest.approx(expected, abs=1e-3, nan_ok=True)


def test_summary_matches_dataframe(evaluation):
    frame, measure = evaluation.to_dataframe(), evaluation.summary["probability_red"]
    assert len(frame) == 19 and measure.change["n"] == 18
    for estimate, other in (measure.change, "before"), (measure.change_over_random, "random"):
        expected = (frame["probability_red_after"] - frame[f"probability_red_{other}"]).mean()
        assert estimate["low"] < estimate["value"] == pytest.approx(expected)
    changed = (frame.caption_after != frame.caption_before)[frame.error.isna()]
    assert 0 < evaluation.summary["caption_changed"].after["value"] == changed.mean()


def test_control_is_independent_of_order(random_lab, evaluation, directory):
    row = evaluation[-1]
    (alone,) = random_lab.evaluate([directory / row.image], EDITS, words=WORDS, max_new_tokens=6)
    assert alone.random.probabilities == pytest.approx(row.random.probabilities, rel=1e-3)
    assert row.before.probabilities != row.random.probabilities != row.after.probabilities


def test_control_of_empty_edit_changes_nothing(random_lab, paths):
    result = random_lab.evaluate(paths[:2], [], max_new_tokens=4)
    assert [row.random.caption for row in result] == [row.before.caption for row in result]


def test_dataset_and_arrays_match_paths(random_lab, paths):
    def evaluate_images(images, **options):
        return [row.after.caption for row in random_lab.evaluate(images, EDITS, control=False, **options)]

    dataset = datasets.Dataset.from_dict({"image": list(map(str, paths[:3]))}).cast_column(
        "image", datasets.Image()
    )
    expected = evaluate_images(paths[:3])
    assert evaluate_images(dataset) == expected
    assert evaluate_images((np.asarray(read_image(path)) for path in paths), limit=3) == expected


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        ([], {}, "images is empty"),
        (np.zeros((8, 8, 3), np.uint8), {}, "put it in a list"),
        ("/missing", {}, "no image directory"),
        ([b""], {"words": "red"}, "words must be a list"),
        ([b""], {"limit": 0}, "limit must"),
    ],
)
def test_invalid_arguments_are_rejected(random_lab, images, options, message):
    with pytest.raises(InputError, match=message):
        random_lab.evaluate(images, EDITS, **options)


def test_only_unreadable_images_give_empty_summary(random_lab):
    result = random_lab.evaluate([b"text"], EDITS)
    assert result.summary == {} and "is not a JPEG" in result.to_csv()


def test_command_prints_csv_and_json(random_lab, evaluation, directory, capsys):
    command = ["evaluate", str(directory), "--bundle", str(random_lab.bundle.directory), "--max-new-tokens=6"]
    command += ["--swap=size=large", "--rank=4", "--clamp=3=4", "--word=small", "--word=red"]
    with pytest.raises(SystemExit, match="1"):
        main([*command, "--csv"])
    output = capsys.readouterr()
    assert output.out == evaluation.to_csv() and "broken.png" in output.err and "random edit" in output.err
    assert next(csv.DictReader(StringIO(output.out)))["image"] == "'=1+1.webp"
    main([*command, "--json", "--limit=1"])
    result = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert result["rows"][0]["after"]["caption"] == evaluation[0].after.caption


@pytest.mark.parametrize(("successes", "count"), [(0, 5), (3, 10), (40, 40)])
def test_estimate_rate_matches_scipy(successes, count):
    expected = stats.binomtest(successes, count).proportion_ci(method="wilson")
    actual = estimate_rate(np.arange(count) < successes)
    assert (actual["low"], actual["high"]) == pytest.approx(tuple(expected))


def test_intervals_cover_true_value():
    rng = np.random.default_rng(0)
    changes = [estimate_rate_change(rng.choice([-1, 0, 1], 20, p=[0.05, 0.7, 0.25])) for _ in range(300)]
    means = [estimate_independent_mean(rng.normal(0.2, 1, 60)) for _ in range(300)]
    for estimates in changes, means:
        assert 0.9 < np.mean([it["low"] <= 0.2 <= it["high"] for it in estimates]) < 0.99


@pytest.mark.slow
def test_memory_is_level_over_2000_images(random_lab, paths):
    megabytes = []

    def iterate_images():
        for index in range(2000):
            if index in (200, 1999):
                megabytes.append(psutil.Process().memory_info().rss / 2**20)
            yield np.roll(read_image(paths[index % len(paths)]), index, 0)

    assert len(random_lab.evaluate(iterate_images(), EDITS, words=WORDS, max_new_tokens=4)) == 2000
    print("Resident MB at images 200 and 2,000:", megabytes)
    assert megabytes[1] - megabytes[0] < 50
