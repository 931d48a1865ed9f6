"""Comparisons, ranges and continuous actions through the answer API, and the labels of live play."""

import pytest

from crowd_participants import QUESTIONS, answer_questions, create_signup_link, get_exit_message, join_study
from freshrl.contracts.owner_api import SignupConfig
from freshrl.contracts.settings import LabelingSettings
from freshrl.labeling.errors import ForbiddenError, QuotaExceededError, RequestError
from freshrl.labeling.labeler_rows import update_labeler
from freshrl.labeling.play_labels import PlayLabel
from freshrl.labeling.queue_sizing import get_min_target
from labeled_clips import (
    CONTINUOUS_ENV,
    DISCRETE_ENV,
    SEGMENTS,
    add_labels_of_all_types,
    lease_new_clip,
    open_api_client,
    register_play,
    store_clip,
)

INVALID_ANSWERS = [
    (
        DISCRETE_ENV,
        (),
        [
            ("0/comparison", {"verdict": "first"}, "does not have two segments"),
            ("1/action", {"verdict": "equal"}, "expected good or bad or unsure"),
            ("3/state", {"verdict": "good", "last_step": 2}, "expected a step in [3, 12)"),
            ("3/state", {"verdict": "good", "last_step": 12}, "expected a step in [3, 12)"),
            ("1/action", {"verdict": "bad", "better_vector": [0]}, "the actions are discrete"),
            ("1/demonstration", {"verdict": "good"}, "'kind'"),
        ],
    ),
    (
        DISCRETE_ENV,
        SEGMENTS,
        [
            ("0/comparison", {"verdict": "good"}, "expected first or second or equal or unsure"),
            ("1/comparison", {"verdict": "first"}, "requires step=0"),
            ("0/comparison", {"verdict": "first", "last_step": 2}, "no last_step"),
            ("4/state", {"verdict": "good"}, "the clip is a comparison"),
        ],
    ),
    (
        CONTINUOUS_ENV,
        (),
        [
            ("1/action", {"verdict": "bad", "better": 1}, "use better_vector"),
            ("1/action", {"verdict": "bad", "better_vector": [0, 0]}, "has 2 values, expected 1"),
            ("1/action", {"verdict": "bad", "better_vector": [30.1]}, "expected [-10, 30]"),
            ("1/action", {"verdict": "bad", "better_vector": ["NaN"]}, "finite"),
            ("1/action", {"verdict": "good", "better_vector": [0]}, "requires verdict='bad'"),
            ("1/state", {"verdict": "bad", "better_vector": [0]}, "requires kind='action'"),
        ],
    ),
]


@pytest.mark.parametrize(("env_id", "segments", "cases"), INVALID_ANSWERS)
def test_invalid_answers_are_rejected_with_their_cause(make_run, env_id, segments, cases):
    run = make_run(env_id)
    clip_id = lease_new_clip(run, run.create_labeler("ann"), segments)
    with open_api_client(run, "ann") as client:
        for path, body, expected_text in cases:
            response = client.put(f"/api/clips/{clip_id}/steps/{path}", json=body)
            assert response.status_code == 422 and expected_text in response.json()["detail"], (path, body)
    assert run.get_published_labels() == []


def test_client_gets_feedback_types_segments_continuous_actions_and_its_answers(make_run):
    run = make_run(CONTINUOUS_ENV, labeling__feedback=["comparison", "binary"])
    labeler = run.create_labeler("ann")
    pair_id = lease_new_clip(run, labeler, SEGMENTS)
    run.task_queue.finish_task(labeler, pair_id)
    clip_id = lease_new_clip(run, labeler)
    answer = {"verdict": "bad", "better": None, "better_vector": [30.0], "last_step": 3, "comment": None}
    with open_api_client(run, "ann") as client:
        assert client.get("/api/session").json()["feedback"] == ["comparison", "binary"]
        details = client.get(f"/api/clips/{pair_id}/details").json()
        assert (details["segments"], details["continuous_actions"][:2]) == ([[0, 3], [6, 12]], [[0], [1]])
        assert client.put(f"/api/clips/{clip_id}/steps/1/action", json=answer).json()["labels"] == 1
        assert client.get(f"/api/clips/{clip_id}/answers").json() == {"1/action": answer}


def test_all_types_are_published_and_a_ban_withdraws_them(run_location, make_run):
    run = make_run(CONTINUOUS_ENV)
    labeler = run.create_labeler("ann")
    add_labels_of_all_types(run, labeler)
    fields = {"kind", "verdict", "last_step", "better_vector", "weight"}
    assert [label.model_dump(include=fields, exclude_none=True) for label in run.get_published_labels()] == [
        {"kind": "action", "verdict": "bad", "better_vector": [-1 / 3], "weight": 1},
        {"kind": "state", "verdict": "good", "last_step": 7, "weight": 1},
        {"kind": "comparison", "verdict": "second", "weight": 1},
        {"kind": "takeover", "verdict": "bad", "weight": 1},
        {"kind": "demonstration", "verdict": "good", "last_step": 8, "weight": 1},
    ]
    assert run.labeler_repository.get_answer_counts().labels == 5
    run.moderation.ban_labeler(labeler.id)
    assert {(label.weight, label.banned) for label in run.get_published_labels()} == {(0, True)}


def test_played_clip_counts_once_and_is_never_leased(run_location, make_run):
    run = make_run()
    labeler, task = run.create_labeler("ann"), store_clip(run)
    progress = register_play(run, labeler, task)
    assert progress.model_dump() == {"labels": 2, "unsure": 0, "answered": 1, "person_seconds": 5}
    assert register_play(run, labeler, task) == progress
    assert register_play(run, labeler, labels=()) == progress.model_copy(update={"person_seconds": 10})
    assert run.task_queue.lease_task(run.create_labeler("bob")) is None


def test_play_respects_pauses_bans_quotas_and_the_budget(make_run):
    run = make_run()
    labeler, task = run.create_labeler("ann"), store_clip(run)
    with pytest.raises(RequestError, match="last_step=12"):
        register_play(run, labeler, task, [PlayLabel("takeover", 0), PlayLabel("demonstration", 1, 12)])
    progress = register_play(run, labeler, task)
    run.moderation.pause_labeler(labeler.id)
    assert register_play(run, labeler, task) == progress  # a retry of a clip that was accepted
    for action, message in ("pause", "paused"), ("ban", None):
        run.moderation.apply_action(labeler.id, action)
        with pytest.raises(ForbiddenError, match=message):
            register_play(run, labeler)

    repository = run.labeler_repository
    limited = repository.authenticate_token(repository.invite_labeler("bob", "person", quota=1))
    run.moderation.set_budget(3)
    for other in limited, run.create_labeler("cat"):
        register_play(run, other)
        with pytest.raises(QuotaExceededError):
            register_play(run, other)
    assert repository.get_answer_counts().labels == 6


def test_unqualified_participant_cannot_fill_a_quota_by_play(make_run):
    run = make_run()
    run.create_gold()
    link = run.context.signup_links.find_link(run.insert_legacy_crowd_link(SignupConfig(consent="Yes?")))
    labeler = run.create_labeler("participant")
    with run.database.write() as connection:
        update_labeler(connection, labeler.id, signup_link_hash=link.token_hash, quota=1)
    assert [register_play(run, labeler).answered for _ in range(2)] == [0, 0]
    assert {label.weight for label in run.get_published_labels() if label.kind == "demonstration"} == {0.25}


def test_qualified_participant_completes_a_quota_only_by_answers(make_run):
    run = make_run()
    run.create_gold()
    labeler = join_study(run, create_signup_link(run, quota=10))
    answer_questions(run, labeler, 9)
    assert run.moderation.get_report().labelers[-1].standing == "active"
    assert [register_play(run, labeler).answered for _ in range(2)] == [9, 9]
    assert get_exit_message(run, labeler) is None
    run.enqueue_placeholder_clips(1, QUESTIONS)
    answer_questions(run, labeler, 2)
    assert get_exit_message(run, labeler).code == "DONE"


@pytest.mark.parametrize(
    ("feedback", "expected"), [(["binary", "comparison"], 32), (["comparison"], 8), (["takeover"], 0)]
)
def test_queue_of_comparisons_is_shorter(feedback, expected):
    assert get_min_target(LabelingSettings(feedback=feedback, queue_questions=32)) == expected
