"""Reads a custom attribute: a directory of images, a table of labels and a file of prompts."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np

from steerscope.errors import InputError
from steerscope.file_index import FileIndex
from steerscope.images import hash_content
from steerscope.inference.requests import check_words, validate_prompt
from steerscope.steering.attributes.dataset import AttributeDataset, ObjectIds, RowMask
from steerscope.steering.attributes.labels import (
    Labels,
    create_categorical_labels,
    create_circular_labels,
    create_continuous_labels,
)
from steerscope.steering.attributes.prompts import PromptTemplate
from steerscope.study.label_numbers import is_number, parse_numbers
from steerscope.tables import Table, normalize_column, read_table, read_text

KINDS = ("continuous", "circular", "categorical")
MIN_IMAGES = 20
MIN_OBJECTS = 4
MIN_CLASS_SIZE = 3
MAX_SPLIT_ATTEMPTS = 200

MISSING_VALUES = {"na", "n/a", "nan", "#n/a", "null", "#value!", "#div/0!", "#ref!", "?", "-"}


def read_dataset(images: Path, labels: Path, attribute: str, kind: str | None = None) -> AttributeDataset:
    """Read the column `attribute` of the table `labels`, whose files are in the directory `images`.

    By default `kind` is continuous for numbers, and otherwise categorical.
    """
    if kind not in (None, *KINDS):
        raise InputError(f"kind must be one of {', '.join(KINDS)}, got '{kind}'.")
    if not images.is_dir():
        raise InputError(f"images must be a directory, got '{images}'.")
    table, column = read_table(labels), normalize_column(attribute)
    if not table.rows:
        raise InputError(f"'{labels}' has no rows.")
    if column not in table.columns:
        raise InputError(f"'{labels}' has no column '{attribute}': it has {', '.join(table.columns)}.")
    has_object_names = any("object" in row for row in table.rows)
    rows = _read_unique_rows(images, labels, table, [column, "object"] if has_object_names else [column])
    if len(rows) < MIN_IMAGES:
        raise InputError(f"'{labels}' has too few images: {len(rows)}, where {MIN_IMAGES} are needed.")

    parsed = _parse_labels({path: cells[0] for path, cells in rows.items()}, column, kind, table)
    object_ids = _merge_cases([cells[1] for cells in rows.values()]) if has_object_names else range(len(rows))
    objects = np.array(object_ids).astype(str)
    held_out = _split_objects(parsed, objects)
    return AttributeDataset(column, tuple(rows), parsed, objects, held_out, has_object_names)


def read_prompts(path: Path, classes: Sequence[str]) -> tuple[PromptTemplate, ...]:
    """Read the JSON file `path`, whose prompts may have words for `classes` only."""
    try:
        prompts = tuple(
            PromptTemplate(**{"answer_prefix": "", **fields}) for fields in json.loads(read_text(path))
        )
        for prompt in prompts:
            validate_prompt(prompt.question)
            check_words(list(prompt.words.values()), prompt.answer_prefix.strip())
    except (json.JSONDecodeError, TypeError, AttributeError) as error:
        raise InputError(
            f"'{path}' must be a JSON list of objects with question, answer_prefix, words and held_out: "
            f"{error}."
        ) from None
    for prompt in prompts:
        if unknown := set(prompt.words) - set(classes):
            raise InputError(
                f"'{path}' has a word for '{min(unknown)}', but the classes are {', '.join(classes)}."
            )
        if len({word.strip().lower() for word in prompt.words.values()}) < max(2, len(prompt.words)):
            raise InputError(f"'{prompt.question}' needs different words for at least two classes.")
    held_out_questions = {prompt.question for prompt in prompts if prompt.held_out}
    if not held_out_questions:
        raise InputError(f"'{path}' needs a prompt with \"held_out\": true, since only those are scored.")
    if leaked := held_out_questions & {prompt.question for prompt in prompts if not prompt.held_out}:
        raise InputError(f"'{min(leaked)}' cannot be both fitted on and held out.")
    return prompts


def _read_unique_rows(
    images: Path, labels: Path, table: Table, columns: Sequence[str]
) -> dict[Path, list[str]]:
    """Each image's cells, sorted by path, so that the order of the table's rows has no effect."""
    files = FileIndex(images.rglob("*"))
    entries = []
    for row in table.rows:
        if table.file_column not in row:
            raise InputError(f"A row of '{labels}' names no file: {', '.join(map(str, row.values()))}.")
        path = files.find_file(images, str(row[table.file_column]))
        cells = [_format_cell(row.get(column, "")) for column in columns]
        for column, cell in zip(columns, cells, strict=True):
            if not cell or cell.lower() in MISSING_VALUES:
                raise InputError(f"'{path.name}' has no {column} in '{labels}': give one, or remove its row.")
        entries.append((path, cells))
    if missing := [path for path, _ in entries if not path.is_file()]:
        suffix = f", nor {len(missing) - 1} more" if len(missing) > 1 else ""
        raise InputError(f"'{labels}' names a missing image: there is no '{missing[0]}'{suffix}.")
    # A copy counted twice could be both fitted on and held out.
    by_hash: dict[str, tuple[Path, list[str]]] = {}
    for path, cells in sorted(entries):
        original, original_cells = by_hash.setdefault(hash_content(path), (path, cells))
        if original_cells != cells:
            duplicate = (
                f"'{path.name}'" if path == original else f"'{path.name}', a copy of '{original.name}',"
            )
            raise InputError(f"{duplicate} is in '{labels}' twice, with different labels.")
    return dict(by_hash.values())


def _format_cell(value: object) -> str:
    """Equal text for labels that look equal. A boolean is spelled as in JSON."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return " ".join(text.split())


def _parse_labels(cells: dict[Path, str], column: str, kind: str | None, table: Table) -> Labels:
    non_numeric = [path for path, cell in cells.items() if not is_number(cell)]
    if kind == "categorical" or (kind is None and len(non_numeric) == len(cells)):
        return _create_categories(_merge_cases(list(cells.values())), column)
    if non_numeric:
        path = non_numeric[0]
        advice = "" if kind else ", or set the kind to `categorical`"
        raise InputError(
            f"The {column} of '{path.name}' is '{cells[path]}', not a number: correct it{advice}."
        )
    decimals = parse_numbers(list(cells.values()), column, table.delimiter)
    if kind == "circular":
        decimals = [Decimal(str(float(number) % 360)) for number in decimals]
    if len(set(decimals)) == 1 or (kind is None and len(set(decimals)) == 2):
        # Adding 0 drops the sign of -0.
        return _create_categories([f"{(number + 0).normalize():f}" for number in decimals], column)
    numbers = np.array(decimals, dtype=float)
    if kind == "circular":
        angles = create_circular_labels(numbers.tolist(), ("0", "90", "180", "270"))
        if (is_populated := angles.members.sum(0) >= MIN_CLASS_SIZE).sum() < 2:
            raise InputError(f"The angles in '{column}' fill only one quadrant: are they in degrees?")
        classes = tuple(np.array(angles.classes)[is_populated].tolist())
        members, readout, offset = (
            part[..., is_populated] for part in (angles.members, angles.readout, angles.offset)
        )
        return replace(angles, classes=classes, members=members, readout=readout, offset=offset)
    if np.ptp(np.quantile(numbers, [0.2, 0.8])) == 0:
        raise InputError(f"'{column}' is nearly constant, so its lowest and highest quintiles overlap.")
    return _validate_class_sizes(create_continuous_labels(numbers.tolist(), "low", "high"), column)


def _create_categories(values: Sequence[str], column: str) -> Labels:
    if len(set(values)) == 1:
        raise InputError(f"The label '{column}' is constant: it is '{values[0]}' on every image.")
    return _validate_class_sizes(create_categorical_labels(values, sorted(set(values))), column)


def _validate_class_sizes(labels: Labels, column: str) -> Labels:
    count, name = min(zip(labels.members.sum(0), labels.classes, strict=True))
    if count < MIN_CLASS_SIZE:
        raise InputError(
            f"'{column}' has too few images of '{name}': {count}, where {MIN_CLASS_SIZE} are needed."
        )
    return labels


def _merge_cases(values: Sequence[str]) -> list[str]:
    """`Red` and `red` are one class, under its most frequent spelling."""
    spellings = {value.casefold(): value for value, _ in reversed(Counter(values).most_common())}
    return [spellings[value.casefold()] for value in values]


def _split_objects(labels: Labels, objects: ObjectIds) -> RowMask:
    """Hold out a quarter of the objects: the first seeded sample that has every class in both splits."""
    names, rng = np.unique(objects), np.random.default_rng(0)
    if len(names) < MIN_OBJECTS:
        raise InputError(
            f"There are too few objects to hold some out: {len(names)}, where {MIN_OBJECTS} are needed. "
            "Without an `object` column, images are held out instead."
        )
    for _ in range(MAX_SPLIT_ATTEMPTS):
        held_out = np.isin(objects, rng.choice(names, max(2, len(names) // 4), replace=False))
        if labels.members[held_out].any(0).all() and labels.members[~held_out].any(0).all():
            return held_out
    rarest = min(range(len(labels.classes)), key=lambda index: len(set(objects[labels.members[:, index]])))
    raise InputError(
        f"Too few objects show '{labels.classes[rarest]}' for every class to be both fitted on and held out."
    )
