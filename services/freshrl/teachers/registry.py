"""Looks up a teacher by environment and name.

To add a built-in teacher, write a function from `StepSnapshot` to `Opinion` in `scripted/`, and add a `TeacherSpec`
for it to `TEACHERS`. A user's own teacher needs no entry: it is imported from its `module:attribute` name.
"""

import pkgutil
from collections.abc import Collection
from functools import partial
from typing import get_args

from freshrl.contracts.errors import FreshError
from freshrl.contracts.settings import FeedbackType
from freshrl.teachers import noise_models
from freshrl.teachers.base import TeacherFunction, TeacherSpec
from freshrl.teachers.scripted import (
    acrobot,
    bowling,
    breakout,
    cart_pole,
    freeway,
    highway,
    hopper,
    lunar_lander,
    minigrid,
    montezuma,
    mountain_car,
    pendulum,
    pong,
    qbert,
    skiing,
)

REQUIRED_OPINION_FIELDS: dict[FeedbackType, str] = {
    "binary": "best_action or good_state",
    "comparison": "utility",
    "takeover": "best_action",
}
NOISE_MODELS = {
    "noisy": noise_models.flip_label_randomly,
    "stricter": noise_models.drift_label_to_bad,
    "guessing": noise_models.sample_uniform_label,
    "always-bad": noise_models.force_bad_label,
    "contrary": noise_models.invert_label,
}

_create_full_spec = partial(TeacherSpec, feedback_types=get_args(FeedbackType))


def _create_noisy_variants(judge: TeacherFunction, default_label_budget: int) -> dict[str, TeacherSpec]:
    return {name: _create_full_spec(judge, default_label_budget, model) for name, model in NOISE_MODELS.items()}


TEACHERS: dict[str, dict[str, TeacherSpec]] = {
    "bowling": {
        "scripted": _create_full_spec(bowling.judge_step, default_label_budget=1500),
        "mediocre": _create_full_spec(bowling.judge_step_suboptimally, default_label_budget=1500),
        **_create_noisy_variants(bowling.judge_step, default_label_budget=3000),
    },
    "skiing": {
        "scripted": _create_full_spec(skiing.judge_step, default_label_budget=5000),
        "mediocre": _create_full_spec(skiing.judge_step_suboptimally, default_label_budget=5000),
        **_create_noisy_variants(skiing.judge_step, default_label_budget=10_000),
    },
    "CartPole-v1": {
        "scripted": _create_full_spec(cart_pole.judge_step, default_label_budget=300),
        "mediocre": TeacherSpec(cart_pole.judge_step_suboptimally, default_label_budget=300),
        **_create_noisy_variants(cart_pole.judge_step, default_label_budget=300),
    },
    "LunarLander-v3": {
        "scripted": _create_full_spec(lunar_lander.judge_step, default_label_budget=500),
        "mediocre": _create_full_spec(lunar_lander.judge_step_suboptimally, default_label_budget=500),
        **_create_noisy_variants(lunar_lander.judge_step, default_label_budget=500),
    },
    "LunarLanderContinuous-v3": {"scripted": _create_full_spec(lunar_lander.judge_continuous_step)},
    "Pendulum-v1": {"scripted": _create_full_spec(pendulum.judge_step)},
    "Hopper-v5": {"scripted": TeacherSpec(hopper.judge_step, feedback_types=["binary", "comparison"])},
    "Acrobot-v1": {"scripted": TeacherSpec(acrobot.judge_step, default_label_budget=300)},
    **{
        f"MiniGrid-{name}-v0": {"scripted": TeacherSpec(minigrid.judge_step, default_label_budget=2000)}
        for name in ("MultiRoom-N4-S5", "DoorKey-8x8")
    },
    "MiniGrid-Fetch-5x5-N2-v0": {"scripted": TeacherSpec(minigrid.judge_fetch_step, default_label_budget=2000)},
    "highway-fast-v0": {"scripted": TeacherSpec(highway.judge_step, default_label_budget=2000)},
    "MountainCar-v0": {"scripted": TeacherSpec(mountain_car.judge_step)},
    "MountainCarContinuous-v0": {"scripted": TeacherSpec(mountain_car.judge_state, feedback_types=["binary"])},
    "ALE/MontezumaRevenge-v5": {"scripted": TeacherSpec(montezuma.judge_step)},
    "ALE/Breakout-v5": {"scripted": TeacherSpec(breakout.judge_step)},
    "ALE/Freeway-v5": {"scripted": TeacherSpec(freeway.judge_step, default_label_budget=200)},
    "ALE/Qbert-v5": {"scripted": TeacherSpec(qbert.judge_step)},
    "ALE/Pong-v5": {"scripted": TeacherSpec(pong.judge_step)},
}
"""Environment name -> teacher name -> spec."""


def find_teacher(teacher_name: str, env_name: str, feedback_types: Collection[FeedbackType] = ()) -> TeacherSpec:
    """Raises if a built-in teacher cannot give one of `feedback_types`."""
    if ":" in teacher_name:
        return _create_full_spec(_import_teacher(teacher_name))
    env_teachers = TEACHERS.get(env_name, {})
    if teacher_name not in env_teachers:
        builtin_choices = f"{', '.join(env_teachers)} or " if env_teachers else ""
        raise FreshError(
            f"there is no teacher {teacher_name!r} for {env_name}: "
            f"expected {builtin_choices}your own, as module:attribute"
        )
    teacher = env_teachers[teacher_name]
    for feedback_type in feedback_types:
        if feedback_type not in teacher.feedback_types:
            raise FreshError(
                f"the teacher {teacher_name!r} for {env_name} cannot give {feedback_type} feedback, because its "
                f"opinions have no {REQUIRED_OPINION_FIELDS[feedback_type]}: expected --feedback among "
                f"{', '.join(teacher.feedback_types)}, or your own teacher, as module:attribute"
            )
    return teacher


def _import_teacher(import_path: str) -> TeacherFunction:
    try:
        judge: TeacherFunction = pkgutil.resolve_name(import_path)
    except (ImportError, AttributeError, ValueError) as error:
        raise FreshError(f"cannot load the teacher {import_path!r}: {error}") from error
    if not callable(judge):
        raise FreshError(f"the teacher {import_path!r} is not a function: its type is {type(judge).__name__}")
    return judge
