"""Export and import of comparisons, ranges, corrected vectors, takeovers and demonstrations."""

import pandas as pd
import pytest

from freshrl.labeling.errors import RequestError
from labeled_clips import CONTINUOUS_ENV, DISCRETE_ENV, add_labels_of_all_types
from labeling.label_files.file_operations import (
    PANDAS_READERS,
    export_file,
    export_rows,
    import_file,
    write_correction,
)

LABEL_FIELDS = {"step", "last_step", "kind", "verdict", "better", "better_vector", "weight"}


@pytest.fixture
def continuous_run(make_run):
    run = make_run(CONTINUOUS_ENV)
    add_labels_of_all_types(run, run.create_labeler("ann"))
    return run


def read_label_values(run):
    return [label.model_dump(include=LABEL_FIELDS) for label in run.get_published_labels()]


@pytest.mark.parametrize("env_id", [DISCRETE_ENV, CONTINUOUS_ENV])
def test_bundle_carries_all_types_to_another_run(make_run, make_other_run, tmp_path, env_id):
    run, other_run = make_run(env_id), make_other_run(env_id)
    add_labels_of_all_types(run, run.create_labeler("ann"))
    bundle = export_file(run, tmp_path / "labels.zip")
    assert [import_file(other_run, bundle) for _ in range(2)] == [(5, 0, 0), (0, 0, 5)]
    assert read_label_values(other_run) == read_label_values(run)
    assert export_rows(other_run, tmp_path) == export_rows(run, tmp_path)
    assert other_run.labeler_repository.get_answer_counts().labels == 5


@pytest.mark.parametrize("suffix", PANDAS_READERS)
def test_all_types_survive_each_format_and_pandas(continuous_run, tmp_path, suffix):
    expected = read_label_values(continuous_run)
    path = export_file(continuous_run, tmp_path / f"labels{suffix}")
    assert import_file(continuous_run, path) == (0, 0, 5)
    frame = PANDAS_READERS[suffix](path).assign(worker="bob")
    frame.to_csv(tmp_path / "saved.csv", sep=";", decimal=",")
    assert import_file(continuous_run, tmp_path / "saved.csv") == (5, 0, 0)
    assert read_label_values(continuous_run) == expected * 2


def test_file_without_the_new_columns_keeps_ranges_and_vectors(continuous_run, tmp_path):
    path = export_file(continuous_run, tmp_path / "labels.csv")
    pd.read_csv(path)[["task", "worker", "label"]].to_csv(path)
    assert import_file(continuous_run, path) == (0, 0, 5)


@pytest.mark.parametrize(
    ("cell", "expected"), [("[-0.33333333]", [-1 / 3]), ("[ 2. ]", [2]), ("-4", [-4]), ("[1e1]", [10])]
)
def test_vector_cell_corrects_the_vector_unless_it_is_a_rounded_copy(continuous_run, tmp_path, cell, expected):
    path = export_file(continuous_run, tmp_path / "labels.csv")
    import_file(continuous_run, write_correction(path, tmp_path / "edited.csv", better_vector=cell))
    assert continuous_run.get_published_labels()[0].better_vector == expected


def test_invalid_cells_are_named_by_line(continuous_run, tmp_path):
    path = export_file(continuous_run, tmp_path / "labels.csv")
    for cells, message in [
        ({"better_vector": "[1, 2]"}, "has 2 values, expected 1"),
        ({"better_vector": "[0,5]"}, "decimal point"),
        ({"better_vector": "[inf]"}, "finite"),
        ({"last_step": "12"}, "last_step=12"),
        ({"last_step": "1.000"}, "last_step"),
        ({"label": "first"}, "invalid for kind='action'"),
    ]:
        with pytest.raises(RequestError, match=f"line 2: .*{message}"):
            import_file(continuous_run, write_correction(path, tmp_path / "edited.csv", **cells))
