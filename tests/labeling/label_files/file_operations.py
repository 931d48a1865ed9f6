"""Exports, edits and imports label files."""

import csv
import json

import pandas as pd
from typer.testing import CliRunner

from freshrl.cli.app import app
from freshrl.labeling.label_files.exporter import export_labels
from freshrl.labeling.label_files.importer import import_labels

LABELER_NAMES = "=cmd|calc", "'@quoted", 'Zoë, "Z"; 007'


PANDAS_READERS = {
    ".csv": pd.read_csv,
    ".jsonl": lambda path: pd.read_json(path, lines=True),
    ".parquet": pd.read_parquet,
}


def export_file(run, path, **options):
    export_labels(*run.location.open(), path, **options)
    return path


def import_file(run, path, text=None):
    if text is not None:
        path.write_bytes(text.encode())
    return import_labels(*run.location.open(), path)


def read_csv_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def export_rows(run, tmp_path, **options):
    return list(map(json.loads, export_file(run, tmp_path / "rows.jsonl", **options).read_text().splitlines()))


def write_correction(source, target, **cells):
    """Copy a CSV file with `cells` changed in its first row."""
    first, *others = read_csv_rows(source)
    with target.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, first)
        writer.writeheader()
        writer.writerows([first | cells, *others])
    return target


def run_labels_command(*arguments):
    result = CliRunner().invoke(app, ["labels", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result
