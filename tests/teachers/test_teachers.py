import random
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from freshrl import Opinion
from freshrl.actor.segment_builder import capture_snapshot
from freshrl.contracts.errors import FreshError
from freshrl.contracts.experience import StepSnapshot
from freshrl.envs.episode_runner import EpisodeRunner
from freshrl.teachers.base import resolve_good_actions
from freshrl.teachers.client import TeacherClient
from freshrl.teachers.registry import find_teacher
from freshrl.teachers.scripted.lunar_lander import IDLE, LEFT_ENGINE, MAIN_ENGINE, RIGHT_ENGINE
from in_process_run import make_manifest


@pytest.mark.parametrize(
    ("env_name", "teacher_name", "min_score", "max_score"),
    [
        ("bowling", "mediocre", 140, 175),
        ("skiing", "mediocre", -4800, -4300),
        ("bowling", "scripted", 215, 300),
        ("skiing", "scripted", -3550, 0),
    ],
)
def test_teacher_score_is_in_expected_range(env_name, teacher_name, min_score, max_score):
    manifest, judge = make_manifest(env_name), find_teacher(teacher_name, env_name).judge
    runners = [EpisodeRunner(manifest.state_spec, seed, stall_steps=200) for seed in range(3)]
    for runner in runners:
        while not runner.is_done:
            runner.step(
                manifest.env.actions.index(judge(capture_snapshot(runner, is_privileged=True)).best_action or "NOOP")
            )
        assert runner.terminated
    assert min_score <= sum(runner.score for runner in runners) / 3 <= max_score


def play_episode(env_name, judge, rng, seed, max_steps):
    """Take a random action among those that `judge` calls good, or among all if it has no opinion. Return the score."""
    manifest = make_manifest(env_name)
    runner, action_names = EpisodeRunner(manifest.state_spec, seed), manifest.env.actions
    while not runner.is_done and runner.step_count < max_steps:
        good_actions = resolve_good_actions(judge(capture_snapshot(runner, is_privileged=True)), action_names)
        runner.step(int(rng.choice(sorted(good_actions or range(len(action_names))))))
    return runner.score


@pytest.mark.parametrize(("teacher_name", "min_score", "max_score"), [("scripted", 500, 500), ("mediocre", 25, 70)])
def test_cart_pole_teacher_score_is_in_expected_range(rng, teacher_name, min_score, max_score):
    judge = find_teacher(teacher_name, "CartPole-v1").judge
    assert min_score <= np.mean([play_episode("CartPole-v1", judge, rng, seed, 500) for seed in range(2)]) <= max_score


@pytest.mark.parametrize("env_name", ["ALE/Breakout-v5", "ALE/Freeway-v5"])
def test_atari_teacher_scores_higher_than_random_actions(rng, env_name):
    teacher_score, random_score = (
        play_episode(env_name, judge, rng, seed=0, max_steps=600)
        for judge in (find_teacher("scripted", env_name).judge, lambda _: Opinion())
    )
    assert teacher_score > random_score + 3


@pytest.mark.parametrize(
    ("teacher_name", "values", "expected"),
    [
        ("scripted", {"y": 1}, Opinion(IDLE, True)),
        ("scripted", {"y": 0.3, "y_velocity": -0.5}, Opinion(MAIN_ENGINE, True)),
        ("mediocre", {"y": 0.3, "y_velocity": -0.5}, Opinion(IDLE, True)),
        ("scripted", {"y": 1, "x": 0.5}, Opinion(LEFT_ENGINE, False)),
        ("scripted", {"y": 1, "x": -0.5}, Opinion(RIGHT_ENGINE, False)),
        ("scripted", {"y": 1, "angle": 0.3}, Opinion(RIGHT_ENGINE, False)),
        ("scripted", {"y": 1, "angular_velocity": -0.08}, Opinion(LEFT_ENGINE, True)),
        ("scripted", {"y": 1, "x_velocity": 2, "angle": 0.4}, Opinion(IDLE, False)),
        ("scripted", {"x": 0.5, "angle": -0.3, "left_contact": 1}, Opinion(IDLE, False)),
    ],
)
def test_lunar_lander_teacher_brakes_steers_to_the_pad_and_idles_after_landing(teacher_name, values, expected):
    names = "x", "y", "x_velocity", "y_velocity", "angle", "angular_velocity", "left_contact", "right_contact"
    snapshot = SimpleNamespace(observation=np.float32([values.get(name, 0) for name in names]))
    assert find_teacher(teacher_name, "LunarLander-v3").judge(snapshot)[:2] == expected[:2]


def test_montezuma_teacher_reaches_key_with_random_actions_when_unsure(rng):
    manifest = make_manifest(env_name := "ALE/MontezumaRevenge-v5")
    runner, action_names = EpisodeRunner(manifest.state_spec, 0), manifest.env.actions
    judge = find_teacher("scripted", env_name).judge
    for seed in range(4):
        runner.reset(seed)
        while not runner.score and runner.step_count < 200:
            best_action = judge(capture_snapshot(runner, is_privileged=True)).best_action
            runner.step(action_names.index(best_action or rng.choice(action_names)))
        assert runner.score == 100


@pytest.mark.parametrize("env_name", ["bowling", "skiing"])
def test_instruction_examples_agree_with_scripted_teacher(env_name):
    manifest, judge = make_manifest(env_name), find_teacher("scripted", env_name).judge
    runner = EpisodeRunner(manifest.state_spec, 0)
    assert {example.good for example in manifest.env.examples} == {True, False}
    for example in manifest.env.examples:
        runner.reset(0)
        for action in (action_name for action_name, step_count in example.after for _ in range(step_count)):
            runner.step(manifest.env.actions.index(action))
        best_action = judge(capture_snapshot(runner, is_privileged=True)).best_action
        assert (best_action == example.action) == example.good, example.why


@pytest.mark.parametrize("env_name", ["bowling", "skiing"])
def test_teachers_own_play_has_more_utility_than_random_play(rng, env_name):
    manifest, judge = make_manifest(env_name), find_teacher("scripted", env_name).judge
    runner, action_names, utilities = EpisodeRunner(manifest.state_spec, 0), manifest.env.actions, [0, 0]
    for index, is_random in enumerate((False, True)):
        runner.reset(0)
        for _ in range(200):
            opinion = judge(capture_snapshot(runner, is_privileged=True))
            utilities[index] += opinion.utility
            runner.step(action_names.index(rng.choice(action_names) if is_random else opinion.best_action or "NOOP"))
    assert utilities[0] > utilities[1] + 10


@pytest.mark.parametrize(
    ("teacher_name", "true_positive_rate", "false_positive_rate"),
    [("noisy", 0.9, 0.1), ("stricter", 0.72, 0.08), ("guessing", 0.5, 0.5), ("always-bad", 0, 0), ("contrary", 0, 1)],
)
def test_noise_model_label_rates(teacher_name, true_positive_rate, false_positive_rate):
    noise_model, noise_rng = find_teacher(teacher_name, "bowling").noise_model, random.Random(0)
    good_rates = [sum(noise_model(is_good, noise_rng, 1000) for _ in range(4000)) / 4000 for is_good in (True, False)]
    assert good_rates == pytest.approx([true_positive_rate, false_positive_rate], abs=0.025)


def test_label_budget_persists_across_restarts(make_run):
    run = make_run("bowling", actor__chunk_steps=64)
    with run.serve_labeling() as base_url:
        links = [run.create_link(base_url, "scripted", "teacher") for _ in range(3)]
        run.step_services(
            run.trainer, run.actor, until=lambda: run.task_queue.get_queue_depth(for_teacher=True).question_count
        )
        for link, label_budget in zip(links, (3, 5, 5), strict=True):
            TeacherClient("scripted", link, threading.Event(), max_labels=label_budget, answers_per_minute=None).run()
            assert run.labeler_repository.get_answer_counts().labels == label_budget


def test_teacher_rejects_link_with_person_role(make_run):
    run = make_run("bowling")
    with run.serve_labeling() as base_url, pytest.raises(FreshError, match="role='person'"):
        TeacherClient("scripted", run.create_link(base_url), threading.Event(), max_labels=1, answers_per_minute=None)


@pytest.mark.parametrize(
    ("env_name", "expected_shape", "expected_dtype", "expected_ram_size"),
    [
        ("bowling", (210, 160, 3), "uint8", 128),
        ("toy_envs:ContextualBandit-v0", (5,), "float32", 0),
        ("Blackjack-v1", (45,), "float32", 0),
        ("toy_envs:ImageAndVector-v0", (20, 30, 3), "uint8", 0),
    ],
)
def test_snapshot_has_the_documented_attributes(env_name, expected_shape, expected_dtype, expected_ram_size):
    runner = EpisodeRunner(make_manifest(env_name).state_spec, seed=0)
    snapshot = StepSnapshot.from_bytes(capture_snapshot(runner, is_privileged=True).to_bytes())
    assert (snapshot.observation.shape, snapshot.observation.dtype) == (expected_shape, expected_dtype)
    assert (snapshot.parts[0] == snapshot.observation).all() and snapshot.parts[1].dtype == "float32"
    assert snapshot.parts[1].size == (1 if "ImageAndVector" in env_name else 0)
    assert (snapshot.picture == runner.render()).all() and snapshot.ram.size == expected_ram_size
    assert snapshot.info.keys() == runner.info.keys()


@pytest.mark.parametrize(
    ("env_name", "max_steps", "min_score"),
    [
        ("MiniGrid-MultiRoom-N4-S5-v0", 120, 0.6),
        ("MiniGrid-DoorKey-8x8-v0", 100, 0.9),
        ("Acrobot-v1", 500, -200),
        ("ALE/Qbert-v5", 200, 300),
        ("highway-fast-v0", 12, 9),
    ],
)
def test_any_action_that_a_teacher_calls_good_leads_to_a_good_score(rng, env_name, max_steps, min_score):
    assert play_episode(env_name, find_teacher("scripted", env_name).judge, rng, 0, max_steps) >= min_score


def test_fetch_teacher_picks_up_the_missions_object_from_pixels(rng, tmp_path):
    env_name, path = "MiniGrid-Fetch-5x5-N2-v0", tmp_path / "fetch.toml"
    path.write_text(f'id = "{env_name}"\nwrappers = ["minigrid.wrappers:RGBImgPartialObsWrapper"]')
    judge = find_teacher("scripted", env_name).judge
    assert min(play_episode(str(path), judge, rng, seed, 50) for seed in range(4)) > 0.8
