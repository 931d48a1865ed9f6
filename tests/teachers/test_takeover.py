import threading
from random import Random

import numpy as np
import pytest

from freshrl import Opinion
from freshrl.contracts.array_dict import VECTOR
from freshrl.contracts.labeler_api import PublicEnvSpec
from freshrl.teachers import takeover_client
from freshrl.teachers.base import TeacherSpec
from freshrl.teachers.client import TeacherClient
from freshrl.teachers.labeler_models import LABELER_MODELS
from freshrl.teachers.simulated_labeler import SimulatedLabeler
from freshrl.teachers.takeover_controller import TakeoverController
from in_process_run import make_manifest
from live_play import read_play_rows, serve_interactive_actor
from polling import wait_until


def create_controller(model_name):
    """At 10 steps a second, so the reaction takes 3 steps, and control is given back after 20."""
    env = PublicEnvSpec.model_validate(make_manifest().env)
    labeler = SimulatedLabeler(TeacherSpec(lambda _: Opinion()), LABELER_MODELS[model_name], env)
    return TakeoverController(labeler, 0, 10, Random(0))


@pytest.mark.parametrize(("model_name", "takeover_step"), [("exact", 2), ("realistic", 8)])
def test_the_takeover_follows_the_wrong_actions_and_the_reaction_time(model_name, takeover_step):
    controller = create_controller(model_name)
    actions = [controller.select_action(Opinion(1), agent_action) for agent_action in [1, 2, 1, 2, 2, 2, 2, 2, 2, 2]]
    assert actions == [None] * takeover_step + [1] * (10 - takeover_step)


def test_control_is_given_back_once_the_agent_agrees_and_steps_without_an_opinion_do_not_count():
    controller = create_controller("exact")
    controller.select_action(Opinion(1), 2)
    assert [controller.select_action(Opinion(), 2) for _ in range(30)] == [0] * 30
    assert [controller.select_action(Opinion(1), 1) for _ in range(22)] == [1] * 20 + [None] * 2


def test_three_in_ten_realistic_changes_of_key_are_one_step_off():
    controller, best_actions = create_controller("realistic"), np.tile([0, 0, 1, 1], 500)
    actions = np.array([controller.select_action(Opinion(best), 2) for best in best_actions.tolist()])
    is_wrong = (actions != best_actions)[8:].reshape(-1, 2)
    assert is_wrong[:, 0].mean() == pytest.approx(0.3, abs=0.05) and not is_wrong[:, 1].any()


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
def test_a_teacher_demonstrates_within_its_person_minutes(make_run, env_id):
    run = make_run(env_id, labeling__feedback=["takeover"])
    with run.serve_labeling() as base_url, serve_interactive_actor(run):
        link = run.create_link(base_url, "scripted", "teacher")
        client = TeacherClient(
            "scripted", link, threading.Event(), max_labels=None, answers_per_minute=None, person_minutes=0.1
        )
        client.run()
    assert 4.9 < client.progress.person_seconds <= 6
    rows = read_play_rows(run)
    assert client.progress.labels == len(rows) and [row.kind for row in rows[:2]] == ["takeover", "demonstration"]
    if env_id == "CartPole-v1":
        clip = run.read_clip(rows[0].clip)
        is_best = clip.actions == (clip.observations[VECTOR] @ [0.02, 0.1, 1, 0.3] > 0)
        assert not is_best[0] and is_best[1:].all()


def test_the_next_round_waits_for_a_policy_with_a_newer_fnn(make_run, monkeypatch):
    monkeypatch.setattr(takeover_client, "MAX_ROUND_SECONDS", 2)
    monkeypatch.setattr(takeover_client, "FNN_TIMEOUT_SECONDS", 3600)
    run, now = make_run("CartPole-v1", labeling__feedback=["takeover"], fnn__retrain_answers=1), [0]
    with run.serve_labeling() as base_url, serve_interactive_actor(run):
        link = run.create_link(base_url, "scripted", "teacher")
        api = TeacherClient("scripted", link, threading.Event(), max_labels=None, answers_per_minute=None)
        labeler = SimulatedLabeler(TeacherSpec(lambda _: Opinion(0)), LABELER_MODELS["exact"], api.session.game)
        client = takeover_client.TakeoverClient(api, labeler, lambda: now[0])
        wait_until(lambda: client.play_round(100, 100)[0].labels)
        now[0] = 60
        assert not client.is_ready()
        run.step_services(run.trainer, run.learner, until=client.is_ready)
