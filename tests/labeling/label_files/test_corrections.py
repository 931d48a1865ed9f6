"""Imports of edited rows, in any order."""

import pytest

from labeling.label_files.file_operations import (
    LABELER_NAMES,
    export_file,
    import_file,
    run_labels_command,
    write_correction,
)


def test_edited_row_replaces_only_an_older_answer(run_location, labeled_run, tmp_path):
    task = f"{labeled_run.get_published_labels()[0].clip}:0:action"
    row = f"task,worker,label,answered_at\n{task},{LABELER_NAMES[0].upper()} ,bad,"
    assert import_file(labeled_run, tmp_path / "old.csv", row + "2001-01-01") == (0, 0, 1)
    assert import_file(labeled_run, tmp_path / "edited.csv", row) == (0, 1, 0)
    assert labeled_run.get_published_labels()[0].verdict == "bad"


@pytest.mark.parametrize("order", ["EA", "AEA", "ABAE", "AEBEAB"])
def test_latest_correction_survives_repeated_imports(run_location, labeled_run, tmp_path, order):
    files = {"E": export_file(labeled_run, tmp_path / "export.csv")}
    files["A"] = write_correction(files["E"], tmp_path / "a.csv", label="bad")
    files["B"] = write_correction(files["E"], tmp_path / "b.csv", label="unsure")
    change_counts = [import_file(labeled_run, files[name]).changed for name in order]
    assert change_counts == [name != "E" and name not in order[:index] for index, name in enumerate(order)]
    assert labeled_run.get_published_labels()[0].verdict == ("unsure" if "B" in order else "bad")


def test_correction_in_a_new_export_restores_the_original_value(labeled_run, tmp_path):
    first = write_correction(export_file(labeled_run, tmp_path / "1.csv"), tmp_path / "first.csv", label="bad")
    import_file(labeled_run, first)
    second = write_correction(export_file(labeled_run, tmp_path / "2.csv"), tmp_path / "second.csv", label="good")
    assert import_file(labeled_run, second) == (0, 1, 5)
    assert [import_file(labeled_run, path) for path in (first, tmp_path / "2.csv")] == [(0, 0, 6)] * 2
    assert labeled_run.get_published_labels()[0].verdict == "good"


def test_file_without_timestamps_is_applied_once(labeled_run, tmp_path):
    header = f"task,worker,label\n{labeled_run.get_published_labels()[0].clip}:2:state,new,"
    results = [import_file(labeled_run, tmp_path / "a.csv", header + label) for label in ("good", "bad", "good")]
    assert results == [(1, 0, 0), (0, 1, 0), (0, 0, 1)]


def test_import_reports_outdated_rows(labeled_run, run_directory, tmp_path):
    export = export_file(labeled_run, tmp_path / "export.csv")
    import_file(labeled_run, write_correction(export, tmp_path / "a.csv", label="bad"))
    assert (
        "1 rows that are older than the run's answers (line 2)"
        in run_labels_command("import", run_directory, export).stderr
    )
