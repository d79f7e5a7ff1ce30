"""Image directories and datasets, with their captions in various formats."""

import io
import json
import os
import tarfile
import zipfile

import datasets
import pytest
from PIL import Image

from scripts.support.processes import read_files
from steerscope import InputError, Lab
from steerscope.build.sources import open_source


def create_png(variant):
    Image.effect_mandelbrot((40, 30), (-2, -1, variant / 9, 1), 20).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def read_captions(source, limit=None, caption_column=None):
    entries = open_source(str(source), limit, caption_column).iterate_entries("")
    return {entry.name: entry.caption for entry, _ in entries}


def create_dataset(*captions, **columns):
    images = [Image.open(io.BytesIO(create_png(index))) for index in range(len(captions))]
    return datasets.Dataset.from_dict({**columns, "picture": images, "Caption": list(captions)})


def write_tar(path, members):
    with tarfile.open(path, "w") as archive:
        for name, content in members.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))


def create_workbook():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
    return buffer.getvalue()


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "sub").mkdir()
    for index, name in enumerate(["a.png", "sub/é.png", ".hidden.png"]):
        (tmp_path / name).write_bytes(create_png(index))
    return tmp_path


@pytest.fixture
def parquet_directory(tmp_path):
    cells = [{"bytes": b"broken" if index == 2 else create_png(index), "path": None} for index in range(8)]
    rows = {
        "picture": cells,
        "answer": [[f"Number {index}.", "Another."] * (index != 0) for index in range(8)],
    }
    features = datasets.Features(picture=datasets.Image(), answer=datasets.List(datasets.Value("string")))
    datasets.Dataset.from_dict(rows, features).to_parquet(tmp_path / "set" / "part.parquet")
    return tmp_path / "set"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("metadata.csv", 'file_name,text\nsub/é.png,"Red, round"\n'),
        ("captions.csv", "\ufeff File ;Caption\r\n\r\nsub\\é.png ;Red, round\r\n;\r\n"),
        ("sub/metadata.jsonl", json.dumps({"file_name": "é.png", "caption": ["Red, round"]}) + "\n\n"),
        ("captions.csv", "file\tcaption\nsub/e\u0301.png\tRed, round\t\n"),
        ("sub/é.txt", "Red, round\r\n"),
        ("sub/é.png.TXT", "Red, round"),
        ("captions.tsv", "File Name\tPrompt\nSUB/É.PNG\tRed, round"),
        ("metadata.csv", 'Image,,\n,,\n,file,text\n0,"sub/é.png" , "Red, round" \n,file,text\n'),
    ],
)
def test_directory_reads_every_caption_format(directory, name, text):
    (directory / name).write_bytes(text.encode())
    assert read_captions(directory) == {"a.png": None, "sub/é.png": "Red, round"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["café", "“Größe” 10° €5", "é"])
def test_directory_detects_table_encoding(directory, encoding, text):
    (directory / "metadata.csv").write_bytes(f"file,text\na.png,{text}\n".encode(encoding))
    assert text in read_captions(directory).values()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a.png,x\n", "needs a header"),
        (b'file,text\n\na.png,"x\nb.png,y\n', "Line 3 .* not closed"),
        (b'file,text\na.png,"x\nb.png,y\nc.png,5"\n', "Line 2 .* not closed"),
        (b'text,file\n"x,a.png\ny,b.png\n5",c.png\n', "Line 2 .* not closed"),
        (b"file,text,,\na.png,Red, round,\n", "Line 2 .* more cells than the header"),
        (b"file,text\nb.png,x\n", "None of the files"),
        (b"file,text\na.png,Red, round\n", "more cells than the header"),
        pytest.param(create_workbook(), "not text that can be read", id="workbook"),
    ],
)
def test_directory_rejects_ambiguous_table(directory, content, message):
    (directory / "metadata.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_captions(directory)


def test_directory_follows_symlinks_once(directory, tmp_path_factory):
    other = tmp_path_factory.mktemp("other")
    (other / "far.png").write_bytes(create_png(5))
    (directory / "link").symlink_to(other)
    (directory / "sub" / "loop").symlink_to(directory)
    assert list(read_captions(directory)) == ["a.png", "link/far.png", "sub/é.png"]


def test_dataset_reports_skipped_rows_and_limit(parquet_directory, capsys):
    assert read_captions(parquet_directory / "part.parquet", limit=4) == {
        "row 0": None,
        "row 1": "Number 1.",
        "row 3": "Number 3.",
    }
    stderr = capsys.readouterr().err
    assert "Skipped row 2" in stderr and "Took the first 4" in stderr


def test_build_keeps_dataset_captions(parquet_directory, build_tiny_bundle, tiny_bundle, tmp_path):
    gallery = Lab.load(
        build_tiny_bundle(tmp_path / "out", "--sae", tiny_bundle, images=parquet_directory)
    ).gallery
    assert [image.caption_by for image in gallery] == ["model"] + 6 * ["source"]
    assert gallery[0].caption and gallery[-1].caption == "Number 7."


def test_open_source_rejects_source_without_images(tmp_path):
    with pytest.raises(InputError, match="contains no images"):
        open_source(str(tmp_path))
    with pytest.raises(InputError, match="no image directory"):
        open_source(str(tmp_path / "missing"))
    datasets.Dataset.from_dict({"words": ["a"]}).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(InputError, match="no column of images: its columns are words"):
        open_source(str(tmp_path))


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("猫", "猫"),
        ("cafe\u0301", "café"),
        ('"Big" dog', '"Big" dog'),
        ('"Big" or "small"', '"Big" or "small"'),
        ('a 5" disk', 'a 5" disk'),
        ('"""Big"" dog"', '"Big" dog'),
        ("a\u2028b\x85c\fd", "a\u2028b\x85c\fd"),
        ('"two\r\nlines"', "two\nlines"),
    ],
)
def test_directory_keeps_csv_caption_as_written(directory, cell, expected):
    text = f'file,text,author\na.png,{cell},"Doe, J"\nsub/é.png,next\n'
    (directory / "metadata.csv").write_bytes(text.encode())
    entries = [entry for entry, _ in open_source(str(directory)).iterate_entries("")]
    assert [(entry.caption, entry.credit.author) for entry in entries] == [(expected, "Doe, J"), ("next", "")]


@pytest.mark.parametrize(
    ("value", "expected"), [('"a\u2028b"', "a\u2028b"), ("0", "0"), ("null", None), (r'"a \ud83d"', "a ?")]
)
def test_directory_keeps_json_caption(directory, value, expected):
    (directory / "metadata.jsonl").write_bytes(f'{{"file": "a.png", "text": {value}}}\n'.encode())
    assert read_captions(directory)["a.png"] == expected


def test_directory_names_invalid_json_line(directory):
    (directory / "metadata.jsonl").write_text('{"file": "a.png"}\n\n{"file": \n')
    with pytest.raises(InputError, match=r"Line 3 of .*metadata\.jsonl"):
        read_captions(directory)


def test_directory_reads_parquet_metadata_and_reports_column(directory):
    rows = {"file_name": ["a.png"], "Prompt": ["first"], "title": ["second"]}
    datasets.Dataset.from_dict(rows).to_parquet(directory / "metadata.parquet")
    source = open_source(str(directory))
    assert [entry.caption for entry, _ in source.iterate_entries("")] == ["first", None]
    assert source.describe_captions().endswith("1 from the column 'prompt'.")
    assert read_captions(directory, caption_column="Title")["a.png"] == "second"
    with pytest.raises(InputError, match=r"'titel' is not in .* which has prompt, title"):
        read_captions(directory, caption_column="titel")


def test_directory_decodes_latin1_file_name(tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9.png")).write_bytes(create_png(0))
    (tmp_path / "captions.csv").write_bytes("file,caption\ncafé.png,A cup\n".encode())
    assert read_captions(tmp_path) == {"café.png": "A cup"}


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"question": "Is it red?", "answer": "yes"}, None),
        ({"prompt": "Is it red?", "answer": "yes"}, None),
        ({"question": "What does the caption say?", "answer": "stop"}, None),
        ({"question": "Come up with a caption for the image.", "answer": ["A cat.", "A pet."]}, "A cat."),
        ({"sentences": {"raw": "A cat.", "id": 3}}, "A cat."),
    ],
)
def test_dataset_takes_only_descriptions_as_captions(columns, expected, tmp_path):
    create_dataset(None, **{name: [value] for name, value in columns.items()}).to_parquet(
        tmp_path / "a.parquet"
    )
    assert read_captions(tmp_path) == {"row 0": expected}


def test_dataset_takes_class_names_as_captions(tmp_path):
    rows = create_dataset("a", "b", label=[1, -1]).cast_column(
        "label", datasets.ClassLabel(names=["cat", "dog"])
    )
    rows.to_parquet(tmp_path / "a.parquet")
    assert read_captions(tmp_path, caption_column="label") == {"row 0": "dog", "row 1": None}


def test_dataset_ignores_binary_column_without_images(tmp_path):
    create_dataset("a", digest=[b"123"]).to_parquet(tmp_path / "typed.parquet")
    rows = {"digest": [b"123"], "content": [create_png(0)], "text": ["a"]}
    datasets.Dataset.from_dict(rows).to_parquet(tmp_path / "untyped.parquet")
    assert [read_captions(path) for path in tmp_path.iterdir()] == 2 * [{"row 0": "a"}]


def test_dataset_reads_image_lists(tmp_path):
    image, broken = ({"bytes": content, "path": None} for content in (create_png(0), b"broken"))
    features = datasets.Features(images=datasets.List(datasets.Image()), text=datasets.Value("string"))
    rows = {"images": [[image], [], [broken], [image, image]], "text": list("abcd")}
    datasets.Dataset.from_dict(rows, features).to_parquet(tmp_path / "a.parquet")
    assert read_captions(tmp_path) == {"row 0": "a", "row 3, image 0": None, "row 3, image 1": None}


@pytest.mark.parametrize(("suffix", "content"), [("txt", b"A cat.\n"), ("json", b'{"caption": "A cat."}')])
def test_dataset_reads_webdataset(suffix, content, tmp_path):
    write_tar(tmp_path / "000.tar", {"0.png": create_png(0), f"0.{suffix}": content})
    assert read_captions(tmp_path) == read_captions(tmp_path / "000.tar") == {"row 0": "A cat."}


@pytest.mark.parametrize(
    "layout", ["data/{}-00000-of-00001.parquet", "{}/0.parquet", "cats_{}.parquet", "saved"]
)
def test_dataset_reads_one_split(layout, tmp_path, capsys):
    directory = tmp_path / "pq [2024]"
    splits = datasets.DatasetDict({name: create_dataset(name, name) for name in ("test", "train")})
    if layout == "saved":
        splits.save_to_disk(directory)
        assert read_captions(directory / "test") == {"row 0": "test", "row 1": "test"}
    else:
        for name, rows in splits.items():
            (path := directory / layout.format(name)).parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                rows.to_parquet(file)
    (directory / "teaser.png").write_bytes(create_png(0))
    assert read_captions(directory) == {"row 0": "train", "row 1": "train"}
    assert "Reading the split 'train'" in capsys.readouterr().err
    assert read_captions(f"{directory}:test") == {"row 0": "test", "row 1": "test"}
    with pytest.raises(InputError, match="no split 'val': choose from test, train"):
        read_captions(f"{directory}:val")


def test_directory_is_not_hidden_by_table_or_backup(directory):
    write_tar(directory / "backup.tar", {f"{index}.png": create_png(index) for index in range(2)})
    assert list(read_captions(directory)) == ["a.png", "sub/é.png"]
    datasets.Dataset.from_dict({"vector": 9 * [b"123"]}).to_parquet(directory / "embeddings.parquet")
    assert list(read_captions(directory)) == ["a.png", "sub/é.png"]


def test_damaged_dataset_is_not_hidden_by_figure(directory):
    (directory / "train.parquet").write_bytes(b"damaged")
    with pytest.raises(InputError, match="cannot be read as a dataset"):
        read_captions(directory)


def test_build_ignores_its_output_inside_image_directory(build_tiny_bundle, tiny_bundle, tmp_path, capsys):
    for index in range(5):
        (tmp_path / os.fsdecode(b"caf\xe9 %d.png" % index)).write_bytes(create_png(index))
    (tmp_path / "metadata.csv").write_bytes("file,text,title\ncafé 0.png,a,b\n".encode())
    options = ["--sae", tiny_bundle, "--no-captions", "--caption-column", "title"]
    first, second = (read_files(build_tiny_bundle(tmp_path / "out", *options, images=tmp_path)) for _ in "12")
    gallery = Lab.load(tmp_path / "out").gallery
    assert first == second and (len(gallery), gallery[0].name, gallery[0].caption) == (5, "café 0.png", "b")
    assert "1 from the column 'title'" in capsys.readouterr().err
