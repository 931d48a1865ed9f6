"""Rows that an import rejects, or does not trust."""

import pytest

from freshrl.labeling.errors import RequestError
from labeling.label_files.file_operations import import_file


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [
        ("{clip}:2:action,new,great,,", "line 3: label is 'great'"),
        ("{clip}:2:action,,good,,", "line 3: there is no worker"),
        ("{clip}:999:action,new,good,,", "line 3: the clip has no step 999"),
        ("{clip}:2:action,new,bad,JUMP,", "line 3: better must be one of"),
        ("{clip}:2:action,new,good,,01/02/2027", "line 3: answered_at is '01/02/2027': it could be several dates"),
        ("{clip}:2:action,new,good,,31 Jan 2027 14:30 UTC+2", "line 3: answered_at .* could be several dates"),
        ("{clip}:2:action,new,good,,31 Jan 2027 14:30 PST", "line 3: answered_at .* could be several dates"),
        ("{clip}:2:action,new,good,,1800000000000", "line 3: answered_at"),
        ("{clip}:0:state,new,bad,,", "line 3 gives another answer than line 2"),
        ("{clip}:2:action,new,good,,,surplus", "line 3 has more cells"),
        ('{clip}:2:action,"new,good', "line 3: unexpected end of data"),
    ],
)
def test_invalid_row_is_reported_and_aborts_the_import(labeled_run, tmp_path, row, expected_message):
    before = labeled_run.moderation.get_report()
    text = f"task,worker,label,better,answered_at\n{{clip}}:0:state,new,good,,\n{row}\n"
    with pytest.raises(RequestError, match=f"nothing was imported from .*bad.csv: {expected_message}"):
        import_file(labeled_run, tmp_path / "bad.csv", text.format(clip=labeled_run.get_published_labels()[0].clip))
    assert labeled_run.moderation.get_report() == before


@pytest.mark.parametrize("cells", ["owner,,", "Owner,,", "owner,simulated,", "owner,person,active"])
def test_owner_name_alone_adds_no_trusted_answer(labeled_run, tmp_path, cells):
    labeled_run.create_labeler("owner")
    text = f"task,label,worker,source,standing\n{labeled_run.get_published_labels()[0].clip}:2:state,good,{cells}"
    with pytest.raises(RequestError, match=r"line 2: worker '.wner' names the run's owner"):
        import_file(labeled_run, tmp_path / "a.csv", text)


@pytest.mark.parametrize(("worker", "expected_status", "gold_count"), [("ann", "qualifying", 0), ("owner", "owner", 1)])
def test_only_owner_rows_import_as_gold(labeled_run, tmp_path, worker, expected_status, gold_count):
    clip_id = labeled_run.get_published_labels()[0].clip
    text = f"task,label,worker,standing,purpose\n{clip_id}:2:state,good,{worker},owner,gold"
    import_file(labeled_run, tmp_path / "a.csv", text)
    report = labeled_run.moderation.get_report()
    assert (report.labelers[-1].standing, report.gold) == (expected_status, gold_count)
