"""Places, exits, follow-up studies and payments of a crowd study."""

import csv
import json
import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from pydantic import ValidationError

from crowd_participants import (
    QUESTIONS,
    advance_time,
    answer_questions,
    build_parameters,
    create_signup_link,
    get_exit_message,
    join_study,
    read_submissions,
)
from freshrl.contracts.owner_api import InvitationRequest, SignupConfig
from freshrl.labeling.context import LabelingContext
from freshrl.labeling.errors import ForbiddenError, QuotaExceededError, RequestError
from freshrl.labeling.exit_messages import build_exit_message
from freshrl.labeling.label_files.exporter import export_labels
from freshrl.labeling.links import get_link_id
from freshrl.labeling.payments import format_payments_csv, read_payment_report
from freshrl.labeling.run_monitor import HEARTBEAT_TIMEOUT_SECONDS, RunMonitor
from freshrl.labeling.tokens import hash_token
from freshrl.runs.location import RunLocation
from labeling.manual_clock import ManualClock
from labeling.simulated_labelers import get_labeler_report


@pytest.fixture
def run(make_run):
    run = make_run(crowd__overlap=1)
    run.create_gold()
    run.enqueue_placeholder_clips(20, QUESTIONS)
    return run


def preview_reason(run, link, parameters=None):
    exit_message = run.context.signup_links.preview_admission(link, parameters or build_parameters()).exit
    return exit_message and exit_message.reason


def get_payments(run):
    return [(row.state, row.payment, row.code, row.answered) for row in read_submissions(run)]


def test_idle_participant_frees_place_and_can_still_finish(run, monkeypatch):
    link = create_signup_link(run, places=1, quota=2)
    idle_labeler = join_study(run, link, parameters := build_parameters())
    assert preview_reason(run, link) == "full"
    advance_time(monkeypatch, minutes=6)
    answer_questions(run, join_study(run, link), 2)
    advance_time(monkeypatch, minutes=6)
    assert preview_reason(run, link) == "full"
    assert join_study(run, link, parameters) == idle_labeler
    answer_questions(run, idle_labeler, 2)
    assert get_exit_message(run, idle_labeler).code == "DONE"


def test_link_can_be_enlarged_closed_and_reopened(run):
    link, repository = create_signup_link(run, places=1), run.context.signup_links
    link_id, labeler = get_link_id(link.token_hash), join_study(run, link, parameters := build_parameters())
    repository.update_link(link_id, config=link.config.model_copy(update={"places": 2}), is_closed=True)
    assert preview_reason(run, link) == "closed"
    with pytest.raises(ForbiddenError, match="closed"):
        join_study(run, link)
    assert join_study(run, link, parameters) == labeler
    repository.update_link(link_id, is_closed=False)
    join_study(run, link)
    with pytest.raises(RequestError, match="cannot be changed"):
        repository.update_link(link_id, config=SignupConfig(consent="Yes?", id_parameter="id"))


def test_budget_reserved_for_active_participants_admits_nobody_else(run):
    link = create_signup_link(run, places=3, quota=4)
    run.moderation.set_budget(8)
    assert run.context.signup_links.list_links()[0].budget_shortfall == 4
    for _ in range(2):
        join_study(run, link)
    with pytest.raises(QuotaExceededError, match="reserved"):
        join_study(run, link)


def test_exhausted_budget_completes_only_participants_who_see_their_code(run, monkeypatch):
    link = create_signup_link(run, quota=9)
    answer_questions(run, join_study(run, link), 1)
    advance_time(monkeypatch, minutes=6)
    run.moderation.set_budget(4)
    answer_questions(run, labeler := join_study(run, link), 3)
    assert get_exit_message(run, labeler).code == "DONE"
    run.moderation.set_budget(None)
    assert run.task_queue.lease_task(labeler) is None
    assert get_payments(run) == [("abandoned", "none", None, 1), ("completed", "approve", "DONE", 3)]


@pytest.mark.parametrize("limit", ["quota", "budget"])
def test_clip_that_ends_the_work_is_graded(run_location, run, limit):
    labeler = join_study(run, create_signup_link(run, quota=5 if limit == "quota" else 50))
    run.moderation.set_budget(5 if limit == "budget" else None)
    answer_questions(run, labeler, 5, is_correct=False)
    exit_message, report = get_exit_message(run, labeler), get_labeler_report(run, labeler.name)
    assert (exit_message.reason, exit_message.code, report.gold_right, report.gold_asked) == ("failed", None, 0, 5)
    assert "return your submission" in exit_message.text
    assert get_payments(run) == [("failed", "partial", None, 5)]


@pytest.mark.parametrize("interruption", ["ban", "budget"])
def test_refused_gold_question_is_not_a_miss(run, interruption):
    labeler = run.create_labeler("ann")
    task = run.task_queue.lease_task(labeler)
    run.submit_answer(labeler, task.clip, 1, "action", "good")
    if interruption == "ban":
        run.moderation.ban_labeler(labeler.id)
    else:
        run.moderation.set_budget(1)
    run.task_queue.finish_task(labeler, task.clip)
    report = get_labeler_report(run, "ann")
    assert (report.gold_right, report.gold_asked) == (1, 1)


def test_issued_code_survives_ban_and_resume(run):
    link = create_signup_link(run, quota=8, failure_code="FAILED")
    for is_correct, answer_count, expected_code in (True, 8, "DONE"), (False, 7, "FAILED"):
        answer_questions(run, labeler := join_study(run, link), answer_count, is_correct=is_correct)
        assert get_exit_message(run, labeler).code == expected_code
        run.moderation.ban_labeler(labeler.id)
        exit_message = get_exit_message(run, labeler)
        assert (exit_message.code, exit_message.are_answers_used) == (expected_code, False)
        run.moderation.resume_labeler(labeler.id)
    assert get_payments(run) == [("completed", "approve", "DONE", 8), ("failed", "approve", "FAILED", 6)]


def test_paused_and_banned_invitees_get_distinct_messages(run):
    labeler, exits = run.create_labeler("ann"), []
    for action in "pause", "ban", "resume":
        run.moderation.apply_action(labeler.id, action)
        exits.append(get_exit_message(run, labeler))
    assert [(row.reason, row.are_answers_used) for row in exits[:2]] == [("paused", True), ("banned", False)]
    assert all("Ask whoever invited you" in row.text for row in exits[:2]) and exits[2] is None


@pytest.mark.parametrize("uses_new_link", [False, True])
def test_past_participant_joins_follow_up_study(run, tmp_path, uses_new_link):
    link = create_signup_link(run, quota=2)
    follow_up_link = create_signup_link(run, quota=2) if uses_new_link else link
    first_parameters, second_parameters = (build_parameters("p1", study_id) for study_id in ("first", "second"))
    labeler = join_study(run, link, first_parameters)
    assert preview_reason(run, follow_up_link, second_parameters) == "busy"
    answer_questions(run, labeler, 2, comment=first_parameters["SESSION_ID"])
    assert preview_reason(run, link, build_parameters("p1", "first")) == "ineligible"
    assert join_study(run, follow_up_link, second_parameters) == labeler and get_exit_message(run, labeler) is None
    answer_questions(run, labeler, 2)
    assert get_exit_message(run, labeler).code == "DONE" and preview_reason(run, link, first_parameters) == "completed"
    report = read_payment_report(run.database, run.manifest.run)
    assert [(row.study, row.participant_ids) for row in report.approvals] == [("first", ["p1"]), ("second", ["p1"])]
    assert [row.answered for row in report.submissions] == [2, 2]
    export_labels(run.manifest, run.store, run.database, tmp_path / "labels.csv")
    assert first_parameters["SESSION_ID"] not in (tmp_path / "labels.csv").read_text()
    run.moderation.ban_labeler(labeler.id)
    assert preview_reason(run, follow_up_link, build_parameters("p1", "third")) == "ineligible"


@pytest.mark.parametrize(
    ("completion_url", "expected_url"),
    [
        ("https://example.org/complete?cc=DONE", "https://example.org/complete?cc=A%26B"),
        ("https://example.org/?study=1&code=DONE", "https://example.org/?study=1&code=A%26B"),
        ("https://example.org/DONE", None),
    ],
)
def test_other_exits_never_reveal_the_completion_code(completion_url, expected_url):
    config = SignupConfig(consent="Yes?", completion_url=completion_url, completion_code="DONE", full_code="A&B")
    assert build_exit_message("full", config).url == expected_url
    assert "DONE" not in build_exit_message("declined", config).model_dump_json()


@pytest.mark.parametrize(
    ("model", "fields", "expected_message"),
    [
        (SignupConfig, {"completion_url": "ftp://x"}, "starts with https://"),
        (SignupConfig, {"id_parameter": "{{x}}"}, "letters, digits"),
        (SignupConfig, {"completion_code": "a\tb"}, "one line"),
        (SignupConfig, {"completion_url": "https://x/?cc=A", "decline_code": "A"}, "another exit"),
        (SignupConfig, {"failure_code": "A", "full_code": "A"}, "another exit"),
        (InvitationRequest, {"name": "a\tb"}, "one line"),
    ],
)
def test_validation_errors_describe_the_expected_format(model, fields, expected_message):
    with pytest.raises(ValidationError) as error:
        model(**fields, **({"consent": "Yes?"} if model is SignupConfig else {}))
    assert expected_message in error.value.errors()[0]["msg"]


def test_payment_lists_contain_no_formula(run):
    labeler = join_study(run, create_signup_link(run, quota=1, completion_code="=1+1"), build_parameters("@SUM", "+1"))
    answer_questions(run, labeler, 1)
    get_exit_message(run, labeler)
    report = read_payment_report(run.database, run.manifest.run)
    [row] = csv.DictReader(format_payments_csv(report.submissions).splitlines())
    assert (row["participant_id"], row["STUDY_ID"], row["code"]) == ("'@SUM", "'+1", "'=1+1")
    assert report.approvals[0].participant_ids == ["'@SUM"]


def test_training_label_count_excludes_gold_tasks_and_banned_labelers(run):
    for name in "ann", "bob":
        answer_questions(run, labeler := run.create_labeler(name), 20)
    run.moderation.ban_labeler(labeler.id)
    report = run.moderation.get_report()
    assert report.training_labels == sum(label.weight > 0 for label in run.get_published_labels()) < 40
    assert report.spent == 40


def test_stalled_message_loop_is_reported_as_down(run):
    monitor = RunMonitor(run.manifest, run.store, run.database, clock := ManualClock())
    clock.advance(HEARTBEAT_TIMEOUT_SECONDS + 1)
    assert not monitor.get_liveness()["labeling"]
    monitor.record_labeling_step()
    assert monitor.get_liveness()["labeling"]


def test_crowd_link_is_listed_but_neither_the_database_nor_the_store_holds_its_token(run, run_directory):
    signup_links = run.context.signup_links
    token = signup_links.create_link(SignupConfig(consent="Yes?"))
    assert [link.token for link in signup_links.list_links()] == [token]
    paths = [path for path in run_directory.rglob("*") if path.is_file() and "-shm" not in path.name]
    assert not any(token.encode() in path.read_bytes() for path in paths)
    [secret_key] = run.store.list_keys("links")
    run.store.delete(secret_key)
    assert [link.token for link in signup_links.list_links()] == [None] and signup_links.find_link(token)


@contextmanager
def open_schema_2_study(directory, participants, extra_statements=""):
    """A participant is an id, an answer count of a quota of 9, a status and the time of the last answer."""
    shutil.unpack_archive(Path(__file__).parents[1] / "compatibility" / "schema-2.tar.xz", directory)
    terms = {"consent": "Yes?", "quota": 9, "places": 5, "id_parameter": "id", "other_parameters": []}
    terms |= {"completion_url": None, "completion_code": "DONE"}
    with closing(sqlite3.connect(directory / "sample" / "state.sqlite")) as connection, connection:
        connection.execute("INSERT INTO entrances SELECT ?, run, ? FROM labelers", [hash_token("c"), json.dumps(terms)])
        for participant_id, *values in participants:
            connection.execute(
                "INSERT INTO labelers"
                " (run, name, visit, answered, standing, seen_at, role, labels, unsure, quota, entrance, consented_at)"
                " SELECT run, ?, ?, ?, ?, ?, 'person', 0, 0, 9, token_sha256, 1e9 FROM entrances",
                [f"id:{participant_id}", json.dumps({"id": participant_id}), *values],
            )
        connection.executescript(extra_statements)
    context = LabelingContext(*RunLocation.from_directory(directory / "sample").open())
    with closing(context.database):
        yield context


def test_participants_of_an_earlier_release_keep_their_link_and_progress(tmp_path):
    participants = ("p1", 9, "qualifying", 0), ("p2", 4, "qualifying", 0)
    with open_schema_2_study(tmp_path, participants) as context:
        assert get_payments(context) == [("completed", "approve", "DONE", 9), ("abandoned", "none", None, 4)]
        assert context.signup_links.preview_admission(context.signup_links.find_link("c"), {"id": "p2"}).is_returning
        assert [(link.token, link.taken_places) for link in context.signup_links.list_links()] == [(None, 1)]


@pytest.mark.parametrize(
    ("budget", "expected"), [(35, ("completed", "approve", "DONE", 4)), (36, ("abandoned", "none", None, 4))]
)
def test_participants_whom_an_earlier_release_showed_the_code_are_approved(tmp_path, budget, expected):
    participants = [
        ("at-work", 4, "active", 1e9 + 900),
        ("left-early", 4, "active", 1e9 + 600),
        ("used-undo", 9, "active", 1e9 + 1000),
        ("banned-later", 9, "banned", 1e9),
        ("failed", 9, "failed", 1e9),
    ]
    statements = f"""
        INSERT INTO budgets SELECT run, {budget}, 35 FROM entrances;
        UPDATE labelers SET standing = 'owner' WHERE entrance IS NULL;
        UPDATE answers SET withdrawn = 1, labeler = (SELECT id FROM labelers WHERE name = 'id:used-undo')
            WHERE id = (SELECT min(id) FROM answers);
    """
    with open_schema_2_study(tmp_path, participants, statements) as context:
        assert get_payments(context) == [
            expected,
            ("abandoned", "none", None, 4),
            ("completed", "approve", "DONE", 8),
            ("completed", "approve", "DONE", 9),
            ("failed", "partial", None, 9),
        ]
