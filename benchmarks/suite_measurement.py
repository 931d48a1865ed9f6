"""Trains one run through the real services, and evaluates it by the method in docs/results.md."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch

from crowd_simulation import simulate_crowd
from freshrl.contracts.env_spec import EnvSpec
from freshrl.envs.factory import is_atari
from freshrl.networks.acceleration.accelerator import Accelerator
from freshrl.runs.evaluate import evaluate_run
from freshrl.runs.feedback_types import build_feedback_overrides
from freshrl.runs.location import RunLocation
from freshrl.runs.overrides import collect_overrides
from freshrl.runtime.launch_options import LaunchOptions
from freshrl.runtime.launch_process import LaunchProcess
from freshrl.runtime.launcher import launch_run
from freshrl.storage.artifacts import read_validations
from run_process import find_child_process
from suite_cases import Case
from suite_records import Record

STICKY_PROBABILITY = 0.25


def get_episode_count(env_spec: EnvSpec) -> int:
    return 30 if is_atari(env_spec.env_id) else 100


def suspend_teacher(launcher_pid: int, stop_event: threading.Event, delay_minutes: float, minutes: float) -> None:
    if not stop_event.wait(60 * delay_minutes):
        teacher = find_child_process(launcher_pid, "teach")
        teacher.suspend()
        stop_event.wait(60 * minutes)
        teacher.resume()


def train_run(case: Case, seed: int, location: RunLocation) -> Record:
    """Returns the crowd's metrics, if `case` has a crowd. Raises `FreshError` if a signal stops the launch."""
    env, stop_event, crowd, suspension = case.resolve_env(), threading.Event(), None, None
    options = LaunchOptions(
        minutes=case.minutes,
        teacher=case.teacher,
        max_labels=case.labels,
        answers_per_minute=case.answers_per_minute,
        labeler_model=case.labeler_model or "exact",
        person_minutes=case.person_minutes,
        raise_on_signal=True,
    )
    overrides = collect_overrides(env, case.preset, assignments=case.assignments, seed=seed)
    overrides |= build_feedback_overrides(case.feedback)
    with (
        ThreadPoolExecutor() as pool,
        LaunchProcess(partial(launch_run, env, location.run_directory, options, overrides)) as launch,
    ):
        try:
            if case.teacher_suspension:
                suspension = pool.submit(suspend_teacher, launch.pid, stop_event, *case.teacher_suspension)
            if case.crowd:
                base_url = launch.wait_for_links().base_url
                crowd = pool.submit(simulate_crowd, location, base_url, stop_event, use_gold=case.crowd == "checked")
            launch.wait_for_result()
        finally:
            stop_event.set()
    if suspension:
        suspension.result()
    return {"crowd": crowd.result()} if crowd else {}


def evaluate_policies(location: RunLocation, *, has_fnn: bool, is_quick: bool) -> dict[str, float]:
    env_spec = location.read_manifest().env
    evaluations: dict[str, dict[str, Any]] = {"score": {}}
    if not is_quick:
        evaluations["last"] = {"policy": "last"}
    if has_fnn and not env_spec.bounds:
        evaluations["fnn"] = {"policy": "fnn"}
    if not is_quick and is_atari(env_spec.env_id):
        evaluations["sticky"] = {"sticky": STICKY_PROBABILITY}
    evaluate = partial(evaluate_run, location.run_directory, episodes=get_episode_count(env_spec))
    return {name: round(evaluate(**options).mean, 3) for name, options in evaluations.items()}


def read_curve(location: RunLocation) -> list[Record]:
    """One point for each validation. Its score is None if an episode stalled."""
    store = location.open_store()
    return [
        {
            "seconds": round(header.seconds),
            "steps": header.steps,
            "labels": header.labels,
            "score": None if header.score is None else round(header.score, 3),
            "trust": header.trust,
        }
        for header in read_validations(store, store.list_keys("validations"))
    ]


def describe_hardware() -> str:
    return "GPU" if torch.cuda.is_available() else str(Accelerator().compute_dtype).removeprefix("torch.")


def measure_run(case: Case, seed: int, run_directory: Path, *, is_quick: bool) -> Record:
    location, start_time = RunLocation.from_directory(run_directory), time.monotonic()
    crowd_metrics = train_run(case, seed, location)
    minutes, status = (time.monotonic() - start_time) / 60, location.get_status()
    if not status.steps:
        raise RuntimeError(f"the run collected no steps in {case.minutes:g} minutes; see {run_directory / 'logs'}")
    has_fnn = bool(status.fnn_version) and case.feedback != ["comparison"]  # comparisons train no action heads
    return {
        "task": location.read_manifest().env.name,
        "hardware": describe_hardware(),
        **evaluate_policies(location, has_fnn=has_fnn, is_quick=is_quick),
        "labels": status.labels,
        "unsure": status.unsure,
        "steps": status.steps,
        "minutes": round(minutes, 2),
        "person_minutes": round(status.person_minutes, 1),
        **crowd_metrics,
        "curve": read_curve(location),
    }
