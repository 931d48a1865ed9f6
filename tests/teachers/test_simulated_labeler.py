"""Answers derived from a teacher's opinions, exactly and with the realistic labeler's errors."""

from collections import Counter
from random import Random
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

from freshrl import FreshError, Opinion
from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.labeler_api import Answer, PublicEnvSpec
from freshrl.contracts.messages import Question
from freshrl.teachers.base import TeacherSpec
from freshrl.teachers.labeler_models import LABELER_MODELS
from freshrl.teachers.noise_models import invert_label, keep_label
from freshrl.teachers.registry import find_teacher
from freshrl.teachers.simulated_labeler import ClipView, SimulatedLabeler
from freshrl.teachers.time_budget import TimeBudget

SAMPLE_COUNT = 3000
CONTINUOUS = {"actions": ["a", "b"], "bounds": [(-1, 1), (0, 100)], "action_space": {"kind": "Box", "shape": [2]}}


def create_labeler(model="exact", noise_model=keep_label, **env_fields):
    """Its teacher returns each snapshot as the opinion."""
    env = EnvSpec(**{"name": "", "env_id": "", "actions": ["UP", "DOWN", "FIRE"]} | env_fields)
    teacher = TeacherSpec(lambda opinion: opinion, noise_model=noise_model)
    return SimulatedLabeler(teacher, LABELER_MODELS[model], PublicEnvSpec.model_validate(env))


def create_clip(opinions, actions=(), segments=()):
    return ClipView(range(len(opinions)), opinions.__getitem__, actions, segments)


def answer_single_step(opinion, action, kind="action", **env_fields):
    clip, question = create_clip([opinion], [action]), Question(step=0, kind=kind)
    return create_labeler(**env_fields).answer_step(clip, question, Random(0))


def measure_rates(sample_answer):
    rng = Random(0)
    counts = Counter(sample_answer(rng).verdict for _ in range(SAMPLE_COUNT))
    return pytest.approx({verdict: count / SAMPLE_COUNT for verdict, count in counts.items()}, abs=0.02)


@pytest.mark.parametrize(
    ("opinion", "expected_verdicts"),
    [
        (Opinion("UP", good_state=False), "good bad bad bad"),
        (Opinion(0, True), "good bad bad good"),
        (Opinion(), "unsure unsure unsure unsure"),
        (Opinion({"UP", 2}), "good bad good unsure"),
        (Opinion(frozenset([1])), "bad good bad unsure"),
        (Opinion(set()), "bad bad bad unsure"),
    ],
)
def test_verdicts_on_each_discrete_action_and_on_the_state(opinion, expected_verdicts):
    answers = [*(answer_single_step(opinion, action) for action in range(3)), answer_single_step(opinion, 0, "state")]
    assert answers == [Answer(verdict=verdict) for verdict in expected_verdicts.split()]


@pytest.mark.parametrize(
    "opinion", [Opinion("up"), Opinion(3), "UP", *(Opinion({"UP", action}) for action in ("up", 3, -1, None))]
)
def test_invalid_discrete_opinion_is_rejected(opinion):
    with pytest.raises(FreshError, match=r"must return .* or a set of those"):
        answer_single_step(opinion, 0)


@pytest.mark.parametrize(
    ("best_action", "action", "expected"),
    [
        (np.float32([0, 50]), [0.5, 25], Answer(verdict="good")),
        ((0, 50), [0.51, 50], Answer(verdict="bad", better_vector=[0, 50])),
        ((0, 50), [0, 76], Answer(verdict="bad", better_vector=[0, 50])),
        ((9, 50), [0.6, 50], Answer(verdict="good")),
        ((9, 50), [0, 50], Answer(verdict="bad", better_vector=[1, 50])),
        ({(-1, 0), (1, 100)}, [1, 90], Answer(verdict="good")),
        (set(), [1, 90], Answer(verdict="bad")),
        (None, [0, 0], Answer(verdict="unsure")),
    ],
)
def test_continuous_action_is_good_within_a_quarter_of_each_range(best_action, action, expected):
    assert answer_single_step(Opinion(best_action), action, **CONTINUOUS) == expected


@pytest.mark.parametrize("best_action", [(0, np.nan), (0, 1, 2), ("a", "b"), "a"])
def test_invalid_continuous_opinion_is_rejected(best_action):
    with pytest.raises(FreshError, match="best_action"):
        answer_single_step(Opinion(best_action), [0, 0], **CONTINUOUS)


def test_realistic_labeler_slips_on_7_percent_of_answers():
    labeler, clip = create_labeler("realistic"), create_clip([Opinion("UP")] * 3, [0] * 3)
    rates = measure_rates(lambda rng: labeler.answer_step(clip, Question(step=1, kind="action"), rng))
    assert rates == {"good": 0.93, "bad": 0.07}


def test_realistic_labeler_judges_each_neighboring_step_and_its_action_15_percent_of_the_time():
    labeler, clip = create_labeler("realistic"), create_clip([Opinion(), Opinion("UP"), Opinion("UP")], [0, 0, 1])
    rates = measure_rates(lambda rng: labeler.answer_step(clip, Question(step=1, kind="action"), rng))
    assert rates == {"unsure": 0.15, "good": 0.7 * 0.93 + 0.15 * 0.07, "bad": 0.7 * 0.07 + 0.15 * 0.93}


@pytest.mark.parametrize(
    ("model", "noise_model", "utility_gap", "expected_rates"),
    [
        ("exact", keep_label, 0.01, {"first": 1}),
        ("exact", keep_label, 0, {"equal": 1}),
        ("exact", invert_label, -3, {"first": 1}),
        ("realistic", keep_label, None, {"unsure": 1}),
        ("realistic", keep_label, -0.4, {"unsure": 1}),
        ("realistic", keep_label, np.log(3), {"first": 0.75 * 0.93 + 0.25 * 0.07, "second": 0.25 * 0.93 + 0.75 * 0.07}),
        ("realistic", keep_label, -1e6, {"first": 0.07, "second": 0.93}),
    ],
)
def test_comparison_rates(model, noise_model, utility_gap, expected_rates):
    labeler = create_labeler(model, noise_model)
    assert measure_rates(lambda rng: labeler.answer_comparison(utility_gap, rng)) == expected_rates


def test_utility_gap_sums_each_segment_and_omits_the_steps_between():
    def compute_gap(*utilities):
        opinions = [Opinion(utility=utility) for utility in utilities]
        return create_labeler().compute_utility_gap(create_clip(opinions, segments=[(0, 2), (3, 5)]))

    assert compute_gap(1, np.float32(2), 100, None, 0.5) == 2.5
    assert compute_gap(1, 2, 100, None, None) is None
    for invalid_utility in np.nan, "1":
        with pytest.raises(FreshError, match="finite number"):
            compute_gap(1, 2, 3, 4, invalid_utility)


def test_time_budget_releases_a_tenth_at_once_and_the_rest_evenly():
    clock = SimpleNamespace(seconds=0)
    budget = TimeBudget(person_minutes=11, spent_seconds=60, spread_minutes=1, clock=lambda: clock.seconds)
    assert [budget.is_ahead_of_schedule(seconds) for seconds in (119, 121)] == [False, True]
    clock.seconds = 30
    assert [budget.is_ahead_of_schedule(seconds) for seconds in (389, 391)] == [False, True]
    budget.record_answer(5)
    assert [budget.is_exhausted(seconds) for seconds in (654, 655)] == [False, True]


def test_pendulum_teacher_swings_up_and_has_the_most_utility_upright():
    judge, env, scores = find_teacher("scripted", "Pendulum-v1").judge, gym.make("Pendulum-v1"), np.zeros(5)
    for seed in range(len(scores)):
        observation, _ = env.reset(seed=seed)
        for _ in range(200):
            opinion = judge(SimpleNamespace(observation=observation))
            observation, reward, *_ = env.step(np.float32(opinion.best_action))
            scores[seed] += reward
        assert opinion.good_state and opinion.utility == pytest.approx(0, abs=0.01)
    assert scores.mean() > -200


def judge_vector(env_name, size, values_by_index):
    observation = np.float32([values_by_index.get(index, 0) for index in range(size)])
    return find_teacher("scripted", env_name).judge(SimpleNamespace(observation=observation))


def test_hopper_teacher_prefers_hopping_to_standing_and_standing_to_falling():
    states = {0: 1.3, 5: 1}, {0: 1.3}, {0: 1.3, 1: 0.19, 5: 1}, {0: 0.7, 5: 1}
    opinions = [judge_vector("Hopper-v5", 11, state) for state in states]
    assert [opinion.good_state for opinion in opinions] == [True, False, False, False]
    assert list(np.argsort([-opinion.utility for opinion in opinions])) == [0, 1, 2, 3]


def test_continuous_lander_teacher_brakes_steers_and_prefers_the_pad():
    falling, right_of_pad, landed = (
        judge_vector("LunarLanderContinuous-v3", 8, state)
        for state in ({1: 0.2, 3: -0.5}, {0: 0.5, 1: 1}, {6: 1, 7: 1})
    )
    assert [opinion.best_action for opinion in (falling, right_of_pad, landed)] == [(1, 0), (-1, -1), (-1, 0)]
    assert landed.utility > falling.utility > right_of_pad.utility
