"""Worker names that pandas or a spreadsheet has converted."""

import json

import pandas as pd
import pytest

from freshrl.labeling.errors import RequestError
from labeling.label_files.file_operations import PANDAS_READERS, export_file, export_rows, import_file

PANDAS_WRITERS = {
    "indexed.csv": lambda table, path: table.to_csv(path),
    "plain.csv": lambda table, path: table.to_csv(path, index=False),
    "plain.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "nan.jsonl": lambda table, path: path.write_text(
        "\n".join(json.dumps(row, default=str) for row in table.reset_index().to_dict("records"))
    ),
    "indexed.parquet": lambda table, path: table.to_parquet(path, index=True),
}


def add_answers(run, names, verdict="good", **fields):
    """Create a labeler for each name, who answers the first step of a separate clip."""
    for name, _ in zip(names, run.enqueue_placeholder_clips(len(names)), strict=True):
        labeler = run.create_labeler(name)
        run.submit_answer(labeler, run.task_queue.lease_task(labeler).clip, 0, "action", verdict, **fields)


@pytest.mark.filterwarnings("ignore:The default formatting of datetime")
@pytest.mark.parametrize(
    "names",
    [
        ["007", "08"],
        ["007", "7", "1e3", "1.0", "1"],
        ["NA", "null", "ann"],
        ["TRUE", "false"],
        ["123456789012345678", "123456789012345679", "nan"],
        ["1234567890123456789012345", "0.12345678901234"],
        ["=1", "'@a", "a;-b"],
    ],
    ids=" ".join,
)
def test_pandas_round_trip_imports_unchanged(make_run, tmp_path, names):
    run = make_run(crowd__overlap=1)
    add_answers(run, names, "bad", better=2, comment="007")
    add_answers(run, names, "good")
    expected = export_rows(run, tmp_path)
    for suffix, read_table in PANDAS_READERS.items():
        table = read_table(export_file(run, tmp_path / f"export{suffix}"))
        for file_name, write_table in PANDAS_WRITERS.items():
            write_table(table, tmp_path / file_name)
            assert import_file(run, tmp_path / file_name) == (0, 0, len(expected)), (suffix, file_name)
    assert export_rows(run, tmp_path) == expected


def test_pandas_correction_is_applied_to_its_worker(make_run, tmp_path):
    run = make_run(crowd__overlap=1)
    add_answers(run, ["007", "7"])
    table = pd.read_csv(export_file(run, tmp_path / "labels.csv"))
    table.loc[0, ["label", "better"]] = "bad", 2
    table.to_csv(tmp_path / "labels.csv")
    assert import_file(run, tmp_path / "labels.csv") == (0, 1, 1)
    rows = export_rows(run, tmp_path)
    assert [(row["worker"], row["better"]) for row in rows] == [("007", "2"), ("7", None)]


def test_decomposed_accent_does_not_duplicate_a_worker(labeled_run, tmp_path):
    path = export_file(labeled_run, tmp_path / "labels.csv")
    text = path.read_text(encoding="utf-8").replace("ë", "e\N{COMBINING DIAERESIS}")
    assert import_file(labeled_run, path, text) == (0, 0, 6)


def test_original_name_matches_a_worker_imported_under_its_coerced_name(labeled_run, tmp_path):
    clip_id = labeled_run.get_published_labels()[0].clip
    text = f"task,worker,label,answered_at\n{clip_id}:2:state,{{}},good,2026-01-01T10:00:05Z"
    assert [import_file(labeled_run, tmp_path / "a.csv", text.format(name)) for name in ("7", "007")] == [
        (1, 0, 0),
        (0, 0, 1),
    ]


@pytest.mark.parametrize(
    ("worker", "message"),
    [
        ("7", "worker '7' may be a conversion of '007': write"),
        ("", "worker '' may be a conversion of 'NA': write"),
        ("1.2345678901234568e+17", "worker '1.2345678901234568e.17' is a rounded number: write"),
    ],
)
def test_ambiguous_worker_is_rejected(make_run, tmp_path, worker, message):
    run = make_run(crowd__overlap=1)
    add_answers(run, ["007", "NA"])
    with pytest.raises(RequestError, match=f"line 2: {message}"):
        import_file(
            run, tmp_path / "a.csv", f"task,worker,label\n{run.get_published_labels()[0].clip}:2:state,{worker},good"
        )
