"""The file formats, as this package and spreadsheets write them."""

import csv
import os

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from freshrl.labeling.label_files import formats
from freshrl.labeling.label_files.schema import COLUMNS
from labeling.label_files.file_operations import LABELER_NAMES, PANDAS_READERS, export_file, import_file


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_export_has_one_row_per_answer_and_reimports_unchanged(labeled_run, tmp_path, suffix):
    path, before = export_file(labeled_run, tmp_path / f"labels{suffix}"), labeled_run.get_published_labels()
    table = PANDAS_READERS[suffix](path)
    assert table["label"].tolist() == ["good", "good", "bad", "good", "unsure", "good"]
    assert (table["worker"][4], table["task"][0]) == (LABELER_NAMES[2], f"{before[0].clip}:0:action")
    revisions = labeled_run.store.list_keys("labels")
    assert import_file(labeled_run, path) == (0, 0, 6)
    assert labeled_run.get_published_labels() == before and labeled_run.store.list_keys("labels") == revisions


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffMy labels\r\n\r\nWorker;Label;Task;Answered at\r\n;;;\r\nnew; Not sure ;{TASK};31.01.2027 14:30\r\n",
        '"task"\t"worker"\t"label"\t"answered_at"\t"notes"\r{task}\tnew\tUNSURE\tJan 31, 2027 2:30 PM\t"a\nb"\r',
    ],
)
def test_import_accepts_spreadsheet_dialects(labeled_run, tmp_path, text):
    task = f"{labeled_run.get_published_labels()[0].clip}:2:state"
    assert import_file(labeled_run, tmp_path / "LABELS.CSV", text.format(task=task, TASK=task.upper())) == (1, 0, 0)
    last = pd.read_csv(export_file(labeled_run, tmp_path / "out.csv")).iloc[-1]
    assert list(last[["task", "worker", "label", "answered_at"]]) == [task, "new", "unsure", "2027-01-31T14:30:00Z"]


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet", ".zip"])
def test_export_respects_the_umask(make_run, tmp_path, suffix):
    run, previous_umask = make_run(), os.umask(0o077)
    try:
        assert export_file(run, tmp_path / f"labels{suffix}").stat().st_mode & 0o777 == 0o600
    finally:
        os.umask(previous_umask)


def test_exported_cells_are_not_formulas(labeled_run, tmp_path):
    with export_file(labeled_run, tmp_path / "labels.csv").open(encoding="utf-8") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert {"'=cmd|calc", "'-1+1"} <= cells and not [cell for cell in cells if cell.startswith(tuple("=+-@"))]


@given(text=st.text(",;|\t \"'\N{MODIFIER LETTER APOSTROPHE}=+-@a", max_size=8).filter(str.strip))
@example(text="ok;=1+1")
@example(text="' =")
@example(text='ok|"=1+1"')
def test_csv_escaping_is_reversible_and_safe_under_any_separator(tmp_path_factory, text):
    record, path = dict.fromkeys(COLUMNS, text) | {"task": "task"}, tmp_path_factory.mktemp("csv") / "labels.csv"
    formats.write_records([record], ".csv", path)
    for separator in formats.CSV_SEPARATORS:
        cells = [cell for row in csv.reader(path.read_text().splitlines(), delimiter=separator) for cell in row]
        assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]
    assert list(formats.read_records(path.read_bytes(), ".csv")) == [("line 2", record)]


@pytest.mark.parametrize(("cell", "expected"), [("ok;'=1", "ok;'=1"), ("'=a;'=b", "=a;'=b"), ("ok;=1", "ok;=1")])
def test_csv_cells_of_version_0_5_keep_their_meaning(cell, expected):
    [(_, record)] = formats.read_records(f"task,worker,label,comment\nt,w,good,{cell}".encode(), ".csv")
    assert record["comment"] == expected
