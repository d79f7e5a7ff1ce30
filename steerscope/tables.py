"""Reading CSV, JSON Lines, Parquet and text files, as programs, spreadsheets and people write them."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from steerscope.encoding import decode_text, normalize_text
from steerscope.errors import InputError, format_cause

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")
FILE_COLUMNS = ("file", "file_name", "filename", "file name", "image", "image_path", "path")
DELIMITERS = ",;\t|"
MAX_HEADER_LINE = 100
IMAGE_SUFFIX_PATTERN = r"\.(jpe?g|png|webp|hei[cf]|avif|tiff?|gif|bmp)"


@dataclass(frozen=True)
class Table:
    columns: list[str]  # after `normalize_column`
    rows: list[dict[str, Any]]  # those that are not blank, without their empty cells
    file_column: str
    delimiter: str = ","


def read_table(path: Path) -> Table:
    """A table whose rows each name a file. Its suffix selects JSON Lines or Parquet, and otherwise CSV."""
    match path.suffix.lower():
        case ".jsonl":
            return _create_table(path, _read_json_lines(path))
        case ".parquet":
            return _create_table(path, _read_parquet(path))
    return _read_csv(path)


def read_text(path: Path) -> str:
    """The text of `path`, with every line break as a line feed."""
    _check_exists(path)
    text = decode_text(path.read_bytes())
    if "\0" in text:
        raise InputError(f"'{path}' is not text that can be read: save it as UTF-8, and a table as CSV.")
    return re.sub("\r\n?", "\n", text)


def normalize_column(name: str) -> str:
    return normalize_text(" ".join(name.split()).lower())


def _check_exists(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"There is no file at '{path}'.")


def _read_lines(path: Path) -> list[str]:
    return [line + "\n" for line in read_text(path).split("\n")]  # `splitlines` also splits at U+2028


def _read_json_lines(path: Path) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(_read_lines(path), 1):
        try:
            record = json.loads(line) if line.strip() else {}
        except json.JSONDecodeError as error:
            raise InputError(f"Line {number} of '{path}' is not valid JSON: {error.msg}.") from None
        if not isinstance(record, dict):
            raise InputError(f"Line {number} of '{path}' must be a JSON object.")
        yield record


def _read_parquet(path: Path) -> list[dict[str, Any]]:
    from pyarrow import ArrowException, parquet  # slow to import

    _check_exists(path)
    try:
        with path.open("rb") as file:
            return parquet.ParquetFile(file).read().to_pylist()
    except (ArrowException, OSError) as error:
        raise InputError(f"'{path}' cannot be read: {format_cause(error)}.") from None


def _create_table(path: Path, records: Iterable[Mapping[str, Any]], delimiter: str = ",") -> Table:
    cells = [
        {normalize_column(name): _normalize_cell(value) for name, value in row.items()} for row in records
    ]
    columns = list({name: None for row in cells for name in row})
    rows = [{name: value for name, value in row.items() if value not in (None, "", [])} for row in cells]
    matches = [name for name in FILE_COLUMNS if name in columns]
    if columns and not matches:
        raise InputError(f"'{path}' needs a 'file' column: it has {', '.join(columns)}.")
    return Table(columns, [row for row in rows if row], (matches or FILE_COLUMNS)[0], delimiter)


def _normalize_cell(value: object) -> object:
    return normalize_text(value) if isinstance(value, str) else value


def _read_csv(path: Path) -> Table:
    lines = _read_lines(path)
    if not any(map(str.strip, lines)):
        return _create_table(path, [])
    header_index, delimiter = _find_header(path, lines)
    (_, header), *body = _parse_records(path, lines, header_index, delimiter)
    columns = list(map(normalize_column, header))
    if duplicates := [name for name in columns if name and columns.count(name) > 1]:
        raise InputError(f"'{path}' has two columns named '{duplicates[0]}'.")
    # A spreadsheet pads the header with unnamed columns. A leading one is a data frame's index.
    column_count = max(index for index, name in enumerate(columns, 1) if name)
    records = [dict.fromkeys(filter(None, columns), "")]
    for number, cells in body:
        if any(cells[column_count:]):
            raise InputError(
                f"Line {number} of '{path}' has more cells than the header: name every column, and quote "
                f"text that contains {delimiter!r}."
            )
        if cells != header:  # concatenated files repeat it
            records.append({name: cell for name, cell in zip(columns, cells, strict=False) if name})
    return _create_table(path, records, delimiter)


def _find_header(path: Path, lines: Sequence[str]) -> tuple[int, str]:
    """The index and the delimiter of the first line that names a file column. A title may precede it."""
    candidates = []
    for index, line in enumerate(lines[:MAX_HEADER_LINE]):
        for delimiter in DELIMITERS:  # spreadsheets choose it by locale
            names = {normalize_column(cell).strip('"') for cell in line.split(delimiter)} - {""}
            if names & set(FILE_COLUMNS):
                candidates.append((len(names) == 1, index, -len(names), delimiter))
    if not candidates:
        raise InputError(f"'{path}' needs a header with a 'file' column.")
    _, index, _, delimiter = min(candidates)
    return index, delimiter


def _parse_records(
    path: Path, lines: Sequence[str], start: int, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    """The line number and the cells of each record from `lines[start]` on."""
    # Two stray quotes form a valid multi-line cell, which only the image names inside it reveal.
    row_pattern = re.compile(rf'{IMAGE_SUFFIX_PATTERN}"? *({re.escape(delimiter)}|$)', re.IGNORECASE)
    while start < len(lines):
        remaining = map(lines.__getitem__, range(start, len(lines)))
        reader = csv.reader(remaining, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            cells, line_count = next(reader), reader.line_num
        except csv.Error:
            cells, line_count = _split_typed_line(lines[start], delimiter), 1
            is_closed = lines[start].count('"') % 2 == 0
        else:
            continuations = (line for cell in cells for line in islice(cell.split("\n"), 1, None))
            is_closed = not any(map(row_pattern.search, continuations))
        if not is_closed:
            raise InputError(
                f"Line {start + 1} of '{path}' has a quote that is not closed: close it, or write the "
                'character as "" inside a quoted cell.'
            )
        yield start + 1, [cell.strip() for cell in cells]
        start += line_count


def _split_typed_line(line: str, delimiter: str) -> list[str]:
    """The cells of a line that is not strict CSV. `csv` would drop the quotes of a cell like `"Big" dog`."""
    cells = map(str.strip, re.split(rf'{re.escape(delimiter)}(?=(?:[^"]*"[^"]*")*[^"]*$)', line))
    return [cell[1:-1].replace('""', '"') if re.fullmatch(r'("[^"]*")+', cell) else cell for cell in cells]
