"""Simulated teachers answer comparisons and continuous actions through the API, within their person-minutes."""

import threading

import numpy as np
import pytest
from typer.testing import CliRunner

import freshrl
from freshrl.cli.app import app
from freshrl.contracts import object_keys
from freshrl.contracts.experience import PrivilegedState
from freshrl.runs.feedback_types import build_feedback_overrides
from freshrl.runtime.launch_options import LaunchOptions
from freshrl.teachers.client import TeacherClient


def judge_without_utility(snapshot):
    return freshrl.Opinion()


def judge_by_picture(snapshot):
    return freshrl.Opinion(good_state=bool(snapshot.picture.max() >= 0), utility=float(snapshot.picture.max()))


def teach(run, teacher_name="scripted", **options):
    """Step the services and a teacher until the teacher is done. Return its progress."""
    with run.serve_labeling() as base_url:
        link = run.create_link(base_url, "teacher", "teacher")
        options = {"max_labels": None, "answers_per_minute": None} | options
        client = TeacherClient(teacher_name, link, threading.Event(), **options)

        def drain_queue():
            while not client.is_done and client.step():
                pass
            return client.is_done

        run.step_services(run.labeling, run.trainer, run.actor, until=drain_queue)
    return client.progress


def test_comparisons_prefer_the_higher_pendulum_and_stop_within_the_person_minutes(make_run):
    run = make_run("Pendulum-v1", labeling__feedback=["comparison"], actor__envs=2, actor__chunk_steps=100)
    progress = teach(run, person_minutes=0.5)
    assert 20 < progress.person_seconds <= 30
    assert run.location.get_status().person_minutes == pytest.approx(progress.person_seconds / 60)
    labels = run.get_published_labels()
    assert len(labels) == progress.labels > 0
    for label in labels:
        clip = run.read_clip(label.clip)
        cosine, sine, velocity = clip.observations["vector"].T
        costs = abs(np.arctan2(sine, cosine)) / 2 + velocity**2 / 100
        first_cost, second_cost = (costs[start:stop].sum() for start, stop in clip.header.segments)
        assert (label.kind, label.verdict) == ("comparison", "first" if first_cost < second_cost else "second")


def test_a_bad_continuous_action_is_corrected(make_run):
    run = make_run("Pendulum-v1")
    teach(run, max_labels=20)
    labels = [label for label in run.get_published_labels() if (label.kind, label.verdict) == ("action", "bad")]
    assert labels
    for label in labels:
        assert abs(run.read_clip(label.clip).actions[label.step] - label.better_vector) > 1


def test_realistic_labeler_has_the_neighboring_steps_and_a_picture_of_each(make_run):
    run = make_run("clip_envs:Fast-v0", labeling__state_share=1)
    teach(run, f"{__name__}:judge_by_picture", labeler_model="realistic", max_labels=20)
    for label in run.get_published_labels():
        state = PrivilegedState.from_bytes(run.store.get(object_keys.format_privileged_state_key(label.clip)))
        clip_steps = range(len(run.read_clip(label.clip).actions))
        assert {label.step - 1, label.step + 1} & set(clip_steps) <= set(state.header.steps)


def test_a_custom_teacher_without_utility_fails_on_comparisons(make_run):
    run = make_run(labeling__feedback=["comparison"])
    with pytest.raises(freshrl.FreshError, match="utility=None in all of 10 comparisons"):
        teach(run, f"{__name__}:judge_without_utility")


def test_feedback_types_are_normalized():
    expected = {"labeling.feedback": ["binary", "takeover"]}
    assert (
        build_feedback_overrides("takeover, binary") == build_feedback_overrides(["binary", "takeover"] * 2) == expected
    )


def test_person_minutes_are_spread_over_half_of_the_launch_unless_a_pace_is_set():
    options = {"teacher": "scripted", "labeler_model": "realistic", "person_minutes": 15, "minutes": 6}
    expected = ["--labeler-model=realistic", "--person-minutes=15"]
    assert LaunchOptions(**options).format_teacher_options() == [*expected, "--spread=3.0"]
    assert LaunchOptions(**options, answers_per_minute=9).format_teacher_options() == ["--pace=9", *expected]


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("run CartPole-v1 --feedback binary,ranking", "expected one or more of binary, comparison, takeover"),
        ("init CartPole-v1 --feedback ,", "expected one or more of binary, comparison, takeover"),
        ("run CartPole-v1 --person-minutes 5", "need --teacher"),
        ("run CartPole-v1 --labeler-model realistic", "need --teacher"),
        ("run Acrobot-v1 --teacher scripted --feedback comparison --port 0", "opinions have no utility"),
        ("run MountainCarContinuous-v0 --teacher scripted --feedback takeover --port 0", "have no best_action"),
        ("teach scripted --url nonsense --spread 1", "paces --person-minutes"),
    ],
)
def test_invalid_option_is_named_and_creates_nothing(tmp_path, monkeypatch, command, expected_message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("freshrl.runtime.logging.configure_logging", lambda *_: None)
    with pytest.raises(freshrl.FreshError, match=expected_message):
        CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"feedback": ["ranking"]}, r"^`feedback` is \['ranking'\]"),
        ({"person_minutes": 5}, "`person_minutes` apply to a simulated teacher"),
        ({"teacher": "scripted", "person_minutes": 0}, "person_minutes"),
        ({"teacher": "scripted", "labeler_model": "human"}, "labeler_model"),
    ],
)
def test_invalid_train_argument_is_named(run_directory, arguments, expected_message):
    with pytest.raises(freshrl.FreshError, match=expected_message):
        freshrl.train("CartPole-v1", run_directory, **arguments)
