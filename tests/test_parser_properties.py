"""Seeded properties of the parsers: valid input round-trips, and any other raises the parser's own error."""

import csv
import json
import random
from contextlib import suppress
from decimal import Decimal

import pytest
from typer import BadParameter

from steerscope import Clamp, InputError, Swap
from steerscope.cli.options import parse_clamp
from steerscope.models.patch_grid import PatchGrid
from steerscope.steering.edits import edit_from_json, edit_to_json
from steerscope.steering.regions import create_region_mask, validate_region
from steerscope.study.label_numbers import is_number, parse_numbers
from steerscope.tables import read_table

CASE_COUNT = 500
SCALARS = [None, True, 0, 1, -1, 0.5, 10**400, float("nan"), float("inf"), "", "size", "0"]
EDIT_FIELDS = ["neuron", "strength", "region", "attribute", "target", "rank", "basis"]


@pytest.fixture
def rng():
    return random.Random(0)


def create_box(rng):
    (left, right), (top, bottom) = (sorted(rng.sample(range(101), 2)) for _ in "xy")
    return left / 100, top / 100, right / 100, bottom / 100


def create_clamp(rng):
    region = [create_box(rng) for _ in range(rng.randrange(4))] or None
    return Clamp(rng.randrange(10**4), rng.choice([None, 0, rng.uniform(-100, 100)]), region)


def create_json_value(rng, depth=2):
    match rng.randrange(3 if depth else 1):
        case 0:
            return rng.choice(SCALARS)
        case 1:
            return [create_json_value(rng, rng.randrange(depth)) for _ in range(rng.randrange(6))]
    return {name: create_json_value(rng, depth - 1) for name in rng.sample(EDIT_FIELDS, rng.randrange(3))}


def create_text(rng, alphabet, max_length=10):
    return "".join(rng.choices(alphabet, k=rng.randint(1, max_length)))


def test_edit_round_trips_through_json(rng):
    for _ in range(CASE_COUNT):
        swap = Swap(create_text(rng, "aé猫 "), create_text(rng, "b=0"), rng.choice([None, 0, 8]))
        for edit in (create_clamp(rng), swap):
            assert edit_from_json(json.loads(json.dumps(edit_to_json(edit)))) == edit


def test_edit_from_json_returns_valid_edit_or_raises_input_error(rng):
    edits = []
    for _ in range(10 * CASE_COUNT):
        fields = {"neuron": 1, rng.choice(EDIT_FIELDS[:3]): create_json_value(rng)}
        with suppress(InputError):
            edits.append(edit_from_json(rng.choice([fields, create_json_value(rng)])))
    assert len(edits) > 100
    for edit in edits:
        assert edit_from_json(json.loads(json.dumps(edit_to_json(edit), allow_nan=False))) == edit


def test_clamp_round_trips_through_command_line(rng):
    for _ in range(CASE_COUNT):
        clamp = create_clamp(rng)
        text = str(clamp.neuron) + ("" if clamp.strength is None else f"={clamp.strength}")
        text += "@" + "+".join(",".join(map(str, box)) for box in clamp.region) if clamp.region else ""
        assert parse_clamp(text) == clamp
        index = rng.randrange(len(text))
        with suppress(BadParameter):
            mutated = parse_clamp(text[:index] + rng.choice([*"=@+,-e ", "nan", ""]) + text[index + 1 :])
            assert abs(mutated.strength or 0) <= 100


def test_region_mask_selects_patches_by_center(rng):
    for _ in range(CASE_COUNT):
        grid = PatchGrid(rng.randint(1, 9), rng.randint(1, 9), rng.randrange(3))
        boxes = [create_box(rng) for _ in range(rng.randint(1, 3))]
        expected = [False] * grid.prefix_token_count + [
            any(
                left <= (column + 0.5) / grid.columns < right and top <= (row + 0.5) / grid.rows < bottom
                for left, top, right, bottom in boxes
            )
            for row in range(grid.rows)
            for column in range(grid.columns)
        ]
        if any(expected):
            assert create_region_mask(validate_region(boxes), grid).tolist() == expected
        else:
            with pytest.raises(InputError, match="too small"):
                create_region_mask(validate_region(boxes), grid)


@pytest.mark.parametrize(
    ("delimiter", "decimal", "thousands"),
    [(",", ".", ""), (",", ".", ","), (";", ",", ""), (";", ",", "."), (";", ",", "\xa0"), (";", ".", "'")]
    + [("\t", *separators) for separators in (".,", ",.")],
)
def test_label_column_is_exact_or_rejected_as_ambiguous(rng, delimiter, decimal, thousands):
    parsed_count = 0
    for _ in range(CASE_COUNT):
        places, bound = rng.randrange(5), 10 ** rng.randint(1, 8)
        numbers = [Decimal(rng.randint(-bound, bound)).scaleb(-places) for _ in range(6)]
        cells = [f"{number:,f}".translate({ord(","): thousands, ord("."): decimal}) for number in numbers]
        assert all(map(is_number, cells))
        try:
            assert parse_numbers(cells, "weight", delimiter) == numbers, cells
            parsed_count += 1
        except InputError as error:
            assert "ambiguous" in str(error)
    assert parsed_count > 0.8 * CASE_COUNT


def test_label_column_of_arbitrary_text_is_finite_or_rejected(rng):
    numbers = []
    for _ in range(10 * CASE_COUNT):
        if is_number(cell := create_text(rng, "0019.,-+e% '°")):
            with suppress(InputError):
                numbers += parse_numbers([cell], "weight", rng.choice(",;\t"))
    assert len(numbers) > 100 and all(abs(number) < 2**1024 for number in numbers)


def test_table_round_trips_through_csv(rng, tmp_path):
    for _ in range(CASE_COUNT // 5):
        rows = [
            {"file": f"{index}.png", "text": f"{create_text(rng, 'a,;|"é \t\n\u2028')}z".strip()}
            for index in range(5)
        ]
        with (tmp_path / "a.csv").open(
            "w", encoding=rng.choice(["utf-8", "utf-8-sig", "utf-16"]), newline=""
        ) as file:
            quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
            writer = csv.DictWriter(file, ["file", "text"], delimiter=rng.choice(",;\t"), quoting=quoting)
            writer.writeheader()
            writer.writerows(rows)
        assert read_table(tmp_path / "a.csv").rows == rows
