"""Erasure of a participant who withdraws."""

import pytest

from crowd_participants import (
    QUESTIONS,
    answer_questions,
    build_parameters,
    create_signup_link,
    get_exit_message,
    join_study,
)
from freshrl.labeling.errors import RequestError
from freshrl.labeling.label_files.exporter import export_labels
from freshrl.labeling.label_files.importer import import_labels
from freshrl.runs import table_copy

COMMENT = "my address is 1 Example Street"


def test_erasure_removes_identifiers_and_comments_and_retrains(run_location, make_run, run_directory, tmp_path):
    run, parameters, export_path = make_run(crowd__overlap=1), build_parameters(), tmp_path / "labels.csv"
    run.create_gold()
    run.enqueue_placeholder_clips(20, QUESTIONS)
    link = create_signup_link(run, places=1)
    answer_questions(run, labeler := join_study(run, link, parameters), 30, comment=COMMENT)
    answer_questions(run, run.create_labeler("ann"), 1, comment=f"I know {parameters['PROLIFIC_PID'].upper()} well")
    export_labels(run.manifest, run.store, run.database, export_path)
    export_path.write_text(export_path.read_text().replace("Street", "Street 2"))
    import_labels(run.manifest, run.store, run.database, export_path)  # the comments enter `answers.history`
    label_count = len(run.get_published_labels())

    pseudonym = run.moderation.erase_labeler(labeler.id)
    assert run.moderation.erase_labeler(labeler.id) == pseudonym and pseudonym in export_path.read_text()
    with pytest.raises(RequestError, match="has been erased"):
        import_labels(run.manifest, run.store, run.database, export_path)
    with pytest.raises(RequestError, match="has been erased"):
        run.moderation.resume_labeler(labeler.id)

    erased_labels = run.get_published_labels()[20:]  # the first 20 are the owner's
    assert len(erased_labels) == label_count - 20 > 0
    assert {(label.weight, label.banned) for label in erased_labels} == {(0, True)}  # `banned` reinitializes the FNN
    with run.database.read() as connection:
        contents = [repr(list(table_copy.read_rows(connection, run.manifest.run).values())).encode()]
    contents += [path.read_bytes() for path in run_directory.rglob("*") if path.is_file() and "-shm" not in path.name]
    contents += [run.store.get(key) for key in run.store.list_keys("labels")]
    for text in parameters["PROLIFIC_PID"], parameters["SESSION_ID"], COMMENT:
        assert not any(text.lower().encode() in content.lower() for content in contents), text
    assert run.moderation.get_report().labelers[-1].comment == "I know [id] well"
    assert get_exit_message(run, labeler).reason == "erased"
    assert join_study(run, link)
    with pytest.raises(RequestError, match="owner"):
        run.moderation.erase_labeler(run.create_labeler().id)


@pytest.mark.parametrize("is_name_reused", [False, True])
def test_earlier_export_does_not_restore_an_erased_invited_labeler(make_run, tmp_path, is_name_reused):
    run, export_path, name = make_run(crowd__overlap=2), tmp_path / "labels.csv", "invited labeler"
    run.enqueue_placeholder_clips(2, QUESTIONS)
    labeler, other_labeler = run.create_labeler(name), run.create_labeler("bob")
    answer_questions(run, labeler, 1, comment=COMMENT)
    answer_questions(run, other_labeler, 3, comment=f"I know {name}")
    answer_questions(run, labeler, 4, comment=COMMENT)  # the second clip is the one that bob has labeled
    export_labels(run.manifest, run.store, run.database, export_path)
    run.moderation.erase_labeler(labeler.id)
    if is_name_reused:
        run.create_labeler(name)
    expected_report = run.moderation.get_report()
    with pytest.raises(RequestError, match=f"line 2: worker '{name}' has been erased"):
        import_labels(run.manifest, run.store, run.database, export_path)
    assert run.moderation.get_report() == expected_report

    export_path.write_text("".join(line for line in export_path.read_text().splitlines(True) if COMMENT not in line))
    assert import_labels(run.manifest, run.store, run.database, export_path) == (0, 0, 2)
    export_labels(run.manifest, run.store, run.database, export_path, include_rejected=True)
    assert name not in export_path.read_text()


def test_erasure_redacts_a_short_id_that_exports_redact(make_run, tmp_path):
    run, export_path = make_run(crowd__overlap=1), tmp_path / "labels.csv"
    run.create_gold()
    run.enqueue_placeholder_clips(2, QUESTIONS)
    labeler = join_study(run, create_signup_link(run), build_parameters("48213"))
    answer_questions(run, run.create_labeler("ann"), 1, comment="48213 scored 1482130")
    run.moderation.erase_labeler(labeler.id)
    export_labels(run.manifest, run.store, run.database, export_path)
    assert "[id] scored 1482130" in export_path.read_text()
