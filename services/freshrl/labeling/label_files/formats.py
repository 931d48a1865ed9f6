"""Reads and writes records as CSV, JSON Lines and Parquet."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from freshrl.labeling.errors import RequestError
from freshrl.labeling.label_files.formulas import escape_cell, unescape_cell
from freshrl.labeling.label_files.schema import COLUMNS, REQUIRED_COLUMNS

type Record = Mapping[str, Any]

BUNDLE_SUFFIX = ".zip"
BUNDLED_LABELS, BUNDLED_WARNINGS = "labels.csv", "WARNINGS.txt"
SUFFIXES = ".csv", ".jsonl", ".parquet", BUNDLE_SUFFIX
CSV_SEPARATORS = ",;\t|"
MAX_HEADER_SEARCH_LINES = 50


def get_suffix(path: Path) -> str:
    """The lowercase suffix. Raises `RequestError` unless it is one of `SUFFIXES`."""
    if (suffix := path.suffix.lower()) not in SUFFIXES:
        raise RequestError(f"a label file's name must end in one of {', '.join(SUFFIXES)}, got {path}")
    return suffix


def write_records(records: Sequence[Record], suffix: str, path: Path) -> None:
    if suffix == ".parquet":
        arrow = _import_pyarrow()
        arrow.parquet.write_table(arrow.table({name: [row[name] for row in records] for name in COLUMNS}), path)
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        if suffix == ".jsonl":
            file.writelines(json.dumps(record) + "\n" for record in records)
        else:
            csv.writer(file).writerows(
                [COLUMNS, *([_escape_if_text(record[name]) for name in COLUMNS] for record in records)]
            )


def read_records(data: bytes, suffix: str) -> Iterator[tuple[str, Record]]:
    """Yield each row's source line, and its non-empty cells by normalized column name."""
    if suffix == ".parquet":
        rows = _read_parquet_rows(data)
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise RequestError(f"byte {error.start} is not UTF-8: save the file as UTF-8") from error
        if "\0" in text:
            raise RequestError("the file contains a NUL byte, so it is not UTF-8 text: save the file as UTF-8")
        rows = _read_json_rows(text) if suffix == ".jsonl" else _read_csv_rows(text)
    for source_line, row in rows:
        cells = {_normalize_column_name(name): cell for name, cell in row.items() if not _is_empty(cell)}
        if cells:
            yield source_line, cells


def _read_csv_rows(text: str) -> Iterator[tuple[str, Record]]:
    lines = io.StringIO(text, newline="").readlines()
    header_index, separator = _find_header(lines)
    reader = csv.reader(lines[header_index:], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        header = list(map(_normalize_column_name, next(reader)))
        if duplicate_names := [name for name in COLUMNS if header.count(name) > 1]:
            raise RequestError(f"line {header_index + 1} has two columns named {duplicate_names[0]}")
        for cells in reader:
            source_line = f"line {header_index + reader.line_num}"
            if any(cell.strip() for cell in cells[len(header) :]):
                raise RequestError(f"{source_line} has more cells ({len(cells)}) than the header ({len(header)})")
            yield source_line, dict(zip(header, map(unescape_cell, cells), strict=False))
    except csv.Error as error:
        raise RequestError(f"line {header_index + reader.line_num}: {error}") from error


def _find_header(lines: Sequence[str]) -> tuple[int, str]:
    """The index of the header line, and its separator. A spreadsheet may put title lines before it."""
    for index, line in enumerate(lines[:MAX_HEADER_SEARCH_LINES]):
        for separator in CSV_SEPARATORS:
            if set(REQUIRED_COLUMNS) <= {_normalize_column_name(name).strip('"') for name in line.split(separator)}:
                return index, separator
    raise RequestError(
        f"expected a header with the columns {', '.join(REQUIRED_COLUMNS)} in the first {MAX_HEADER_SEARCH_LINES} lines"
    )


def _read_json_rows(text: str) -> Iterator[tuple[str, Record]]:
    for row_number, line in enumerate(io.StringIO(text, newline=None), 1):
        try:
            row = json.loads(line) if line.strip() else {}
        except (ValueError, RecursionError) as error:
            raise RequestError(f"line {row_number} is not valid JSON: {error}") from error
        if not isinstance(row, dict):
            raise RequestError(f"line {row_number} is not a JSON object")
        yield f"line {row_number}", row


def _read_parquet_rows(data: bytes) -> Iterator[tuple[str, Record]]:
    arrow = _import_pyarrow()
    try:
        batches = arrow.parquet.ParquetFile(io.BytesIO(data)).iter_batches()
        for row_number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
            yield f"row {row_number}", row
    except (arrow.ArrowException, OSError) as error:
        raise RequestError(f"the file is not valid Parquet: {error}") from error


def _import_pyarrow() -> ModuleType:
    try:
        import pyarrow.parquet
    except ImportError as error:
        raise RequestError("Parquet requires pyarrow: install freshrl with its `parquet` extra") from error
    module: ModuleType = pyarrow
    return module


def _normalize_column_name(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def _escape_if_text(cell: object) -> object:
    return escape_cell(cell) if isinstance(cell, str) else cell


def _is_empty(cell: object) -> bool:
    return cell is None or (isinstance(cell, float) and math.isnan(cell)) or not str(cell).strip()
