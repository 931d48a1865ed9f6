"""Measures the score of a simulated teacher that plays the environment itself."""

from contextlib import closing
from statistics import fmean

import numpy as np

from freshrl.actor.segment_builder import capture_snapshot
from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.experience import StepSnapshot, StepSnapshotHeader
from freshrl.contracts.labeler_api import PublicEnvSpec
from freshrl.contracts.settings import ObservationSettings
from freshrl.contracts.state_spec import StateSpec
from freshrl.envs.config_file import load_env_spec
from freshrl.envs.episode_runner import EpisodeRunner
from freshrl.envs.info import to_json_value
from freshrl.teachers.base import TeacherFunction, find_best_actions
from freshrl.teachers.registry import find_teacher
from suite_cases import Case
from suite_measurement import get_episode_count


def capture_teacher_snapshot(runner: EpisodeRunner) -> StepSnapshot:
    """The built-in teachers of vector environments do not read the picture, so those are not rendered."""
    if runner.spec.env.image_size:
        return capture_snapshot(runner, is_privileged=True)
    empty = np.empty(0, np.uint8)
    return StepSnapshot(
        StepSnapshotHeader(info=to_json_value(runner.info)), runner.env.observation, empty, empty, empty
    )


def run_teacher_episode(env_spec: EnvSpec, judge: TeacherFunction, seed: int) -> float:
    """Takes the good action with the lowest value, or action 0 if the teacher is not sure."""
    public_spec = PublicEnvSpec.model_validate(env_spec)
    with closing(EpisodeRunner(StateSpec(env_spec, ObservationSettings()), seed)) as runner:
        while not runner.is_done:
            action, *_ = find_best_actions(judge(capture_teacher_snapshot(runner)), public_spec) or [0]
            runner.step(np.float32(action) if env_spec.bounds else action)
        return runner.score


def measure_teacher_score(case: Case) -> float | None:
    """Without label noise. None without a teacher that has an opinion on actions."""
    teacher_name = "scripted" if case.crowd else case.teacher
    if not teacher_name:
        return None
    env_spec = load_env_spec(case.resolve_env())
    if "takeover" not in (teacher := find_teacher(teacher_name, env_spec.name)).feedback_types:
        return None
    judge = teacher.judge
    return round(fmean(run_teacher_episode(env_spec, judge, seed) for seed in range(get_episode_count(env_spec))), 3)
