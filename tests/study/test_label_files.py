"""Label files in the formats that spreadsheets save, and the errors for invalid ones."""

import json
import re
import shutil

import numpy as np
import pytest

from steerscope import InputError
from steerscope.study.label_files import read_dataset, read_prompts

FORMATS = {
    "Excel, CSV UTF-8": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "Excel, CSV": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "Excel, German": lambda text: re.sub(r"(?<=\d)\.(?=\d)", ",", text.replace(",", ";")).encode("cp1252"),
    "Excel, Unicode text": lambda text: text.replace(",", "\t").encode("utf-16"),
    "a sep line": lambda text: ("sep=;\n" + text.replace(",", ";")).encode(),
    "old Mac line ends": lambda text: text.replace("\n", "\r").encode(),
    "empty rows and columns": lambda text: (text.replace("\n", ",,\n") + ",,,,,,\n\n").encode(),
    "typed, with spaces": lambda text: text.replace(",", " , ").replace("file", "File").encode(),
    "quoted": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text).encode(),
    "sorted": lambda text: "\n".join([text.splitlines()[0], *sorted(text.splitlines()[1:])[::-1]]).encode(),
    "degree signs and capitals": lambda text: (
        re.sub(r",(red|blue)\n", r"°,\1\n", text).replace("red\n", "Red\n", 1).encode()
    ),
    "decomposed accents": lambda text: text.replace("é", "e\u0301").encode(),
    "a title": lambda text: ("Measurements, 2024,,,\n,,,,\n" + text).encode(),
    "upper-case file names": lambda text: text.replace(".png", ".PNG").encode(),
    "a row twice": lambda text: (text + text.splitlines()[1]).encode(),
}


@pytest.fixture
def write_labels(labelled_directory, tmp_path):
    def write_file(transform):
        content = transform((labelled_directory / "labels.csv").read_text(encoding="utf-8"))
        (tmp_path / "labels.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "labels.csv"

    return write_file


@pytest.mark.parametrize("format_name", FORMATS)
def test_read_dataset_accepts_spreadsheet_formats(labelled_directory, write_labels, format_name):
    for case in [("scale", None), ("turn", "circular"), ("paint", None)]:
        expected, actual = (
            read_dataset(labelled_directory, path, *case)
            for path in (labelled_directory / "labels.csv", write_labels(FORMATS[format_name]))
        )
        assert (actual.images, actual.labels.classes) == (expected.images, expected.labels.classes)
        assert np.array_equal(actual.labels.columns, expected.labels.columns)
        assert np.array_equal(actual.held_out, expected.held_out)


def test_read_dataset_infers_kind_and_holds_out_objects(labelled_directory):
    datasets = [
        read_dataset(labelled_directory, labelled_directory / "labels.csv", *case)
        for case in [("scale",), ("paint",)]
    ]
    assert [dataset.labels.kind for dataset in datasets] == ["continuous", "categorical"]
    assert [dataset.labels.classes for dataset in datasets] == [("low", "high"), ("blue", "red")]
    objects, held_out = datasets[0].objects, datasets[0].held_out
    assert len(set(objects[held_out])) == 2 and not set(objects[held_out]) & set(objects[~held_out])


def replace_scale(value, count=0):
    return lambda text: re.sub(r"(?m)(\.png,[^,]+,)[^,]+", rf"\g<1>{value}", text, count=count)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda text: text.replace("côté 7.png", "gone.png"), "missing image.*gone.png"),
        (replace_scale("0.5"), "'scale' is constant"),
        (lambda text: "\n".join(text.splitlines()[:9]), "too few images: 8"),
        (replace_scale("", 1), "'côté 0.png' has no scale"),
        (replace_scale("#N/A", 1), "'côté 0.png' has no scale"),
        (replace_scale("big", 1), "'côté 0.png' is 'big', not a number"),
        (replace_scale('"1,250"', 1), "'1,250' in 'scale' is ambiguous"),
        (replace_scale("0,3", 1), "more cells than the header"),
        (lambda text: text.replace("scale", "size"), "no column 'scale': it has file, object, size"),
        (lambda text: text.split("\n", 1)[1], "needs a header"),
        (lambda text: text + "côté 0.png,other,0.9,0,red\n", "twice, with different labels"),
        (lambda text: re.sub(r"\.png,[^,]+", ".png,one", text), "too few objects"),
        (lambda text: b"", "has no rows"),
    ],
)
def test_read_dataset_rejects_invalid_file(labelled_directory, write_labels, transform, message):
    with pytest.raises(InputError, match=message):
        read_dataset(labelled_directory, write_labels(transform), "scale")


def test_read_dataset_deduplicates_images(labelled_directory, write_labels, tmp_path):
    directory = shutil.copytree(labelled_directory, tmp_path / "images")
    shutil.copy(directory / "côté 0.png", directory / "copy.png")
    labels = write_labels(lambda text: text + text.splitlines()[1].replace("côté 0", "copy"))
    assert len(read_dataset(directory, labels, "scale").images) == 40


@pytest.mark.parametrize(
    ("prompts", "message"),
    [
        ([{"question": "a", "words": {"low": "x", "high": "y"}}], "needs a prompt with"),
        ([{"question": "a", "words": {"low": "x", "huge": "y"}}], "a word for 'huge'"),
        ([{"question": "a", "words": {"low": "x", "high": "X"}}], "different words"),
        (
            [
                {"question": "a", "words": {"low": "x", "high": "y"}, "held_out": flag}
                for flag in (True, False)
            ],
            "both",
        ),
        ({"question": "a"}, "must be a JSON list"),
    ],
)
def test_read_prompts_rejects_invalid_file(tmp_path, prompts, message):
    (tmp_path / "words.json").write_text(json.dumps(prompts))
    with pytest.raises(InputError, match=message):
        read_prompts(tmp_path / "words.json", ["low", "high"])


def read_labels(directory, path, cells, delimiter=","):
    """The labels of a table that repeats `cells` over 24 images."""
    rows = [{"file": f"côté {index}.png", "label": cells[index % len(cells)]} for index in range(24)]
    if path.suffix == ".jsonl":
        lines = [json.dumps(row) for row in rows]
    else:
        lines = [f"file{delimiter}label", *(f'{row["file"]}{delimiter}"{row["label"]}"' for row in rows)]
    path.write_bytes("\n".join(lines).encode())
    dataset = read_dataset(directory, path, "label")
    return dataset.labels.select_rows(
        [dataset.images.index(directory / row["file"]) for row in rows[: len(cells)]]
    )


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("a.csv", ["狗", "猫"], ("狗", "猫")),
        ("a.csv", ["20240101", "20240102"], ("20240101", "20240102")),
        ("a.csv", ["12345678901234567", "12345678901234568"], ("12345678901234567", "12345678901234568")),
        ("a.csv", ["1.1.2024", "2.1.2024"], ("1.1.2024", "2.1.2024")),
        ("a.csv", ["café au lait", "thé", "cafe\u0301\xa0au lait"], ("café au lait", "thé")),
        ("a.jsonl", [0, 1.0], ("0", "1")),
        ("a.jsonl", [False, True], ("false", "true")),
    ],
)
def test_read_dataset_keeps_class_names(labelled_directory, tmp_path, name, cells, expected):
    labels = read_labels(labelled_directory, tmp_path / name, cells)
    assert labels.classes == expected and labels.members[:2].tolist() == [[True, False], [False, True]]


@pytest.mark.parametrize(
    ("delimiter", "cells", "expected"),
    [
        (",", ["41%", "0.42", "43 %"], [0.41, 0.42, 0.43]),
        (",", ["0", "22.125", "180"], [0, 22.125, 180]),
        (",", ["980", "1,020.5", "1,000,000"], [980, 1020.5, 1e6]),
        (";", ["980", "1.020,5", "1,250"], [980, 1020.5, 1.25]),
        (";", ["0.5", "1.020", "2"], [0.5, 1.02, 2]),
        (";", ["980", "1\xa0020", "1'040"], [980, 1020, 1040]),
        ("\t", ["\u22120,5", "1,5E+02", ",25"], [-0.5, 150, 0.25]),
    ],
)
def test_read_dataset_parses_numbers(labelled_directory, tmp_path, delimiter, cells, expected):
    labels = read_labels(labelled_directory, tmp_path / "a.csv", cells, delimiter)
    assert labels.columns[:, 0].tolist() == expected


@pytest.mark.parametrize(
    ("delimiter", "cell", "others"),
    [
        *((delimiter, cell, ["980", "990"]) for delimiter in ",;\t" for cell in ("1.020", "1,020")),
        (";", "1.021", ["980", "990"]),
        (",", "42", ["41%", "43%"]),
        (";", "0,5", ["0.6", "0.7"]),
    ],
)
def test_read_dataset_names_ambiguous_number(labelled_directory, tmp_path, delimiter, cell, others):
    with pytest.raises(InputError, match=f"'{re.escape(cell)}' in 'label' (is|are) ambiguous"):
        read_labels(labelled_directory, tmp_path / "a.csv", [*others, cell], delimiter)
