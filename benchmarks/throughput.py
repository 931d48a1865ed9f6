"""End-to-end steady-state throughput in steps per second, each measurement with its baseline."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from subprocess import DEVNULL, PIPE
from unittest import mock
from uuid import uuid4

import ale_py
import numpy as np
import psutil

from freshrl.agents.dqn import QNetwork
from freshrl.contracts.artifacts import PolicyHeader
from freshrl.contracts.messages import RolloutCredit, RolloutCreditRequest, RolloutOffer
from freshrl.envs.config_file import load_env_spec
from freshrl.learner.rate_limiter import MAX_LEAD_STEPS
from freshrl.messaging.client import TypedBusClient
from freshrl.messaging.credit_scheduler import CreditScheduler
from freshrl.networks.weights import export_weights
from freshrl.runs.create import create_run
from freshrl.runs.location import RunLocation
from freshrl.runs.overrides import SettingOverrides, collect_overrides
from freshrl.runtime.launch_options import LaunchOptions
from freshrl.storage.artifacts import ArtifactSeries
from run_process import RunProcess, start_cli, start_run, wait_for_success

sys.path.append(str(Path(__file__).parents[1] / "scripts"))
import local_servers

MEASUREMENT_SECONDS = 20
INTERVAL_COUNT, INTERVAL_SECONDS = 7, 3
"""The compared systems alternate in short intervals, because a shared machine's speed drifts."""

LAUNCH_OPTIONS = LaunchOptions(steps=10**9)
# A long run is past its exploration schedule and its warm-up.
STEADY_STATE = {"actor.anneal_steps": 0, "learner.warmup_steps": 2000}
PLAIN_DQN = STEADY_STATE | {
    "learner.algorithm": "dqn",
    "learner.dueling": False,
    "learner.double": False,
    "learner.validation_seconds": 1e9,  # the baseline does not validate
    "shaping.still_below": 0,
    "labeling.strategy": "doubt",
}
WORKLOADS: dict[str, tuple[str | None, SettingOverrides, int]] = {
    "The same work": ("paper", PLAIN_DQN, 0),
    "--preset paper": ("paper", STEADY_STATE | {"labeling.random_episodes": 1, "fnn.first_labels": 100}, 100),
    "Default settings": (None, {}, 100),
}
"""Each workload's preset, its setting overrides, and the number of labels collected before the measurement."""


class BaselineProcess:
    def __init__(self, env_name: str, env_count: int) -> None:
        command = [
            sys.executable,
            Path(__file__).with_name("sb3_baseline.py"),
            load_env_spec(env_name).env_id,
            str(env_count),
        ]
        self.process = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, text=True)
        self.process.stdout.readline()

    def run_interval(self) -> float:
        print(INTERVAL_SECONDS, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())


class MeasuredRun:
    """A run in its steady state, suspended between its intervals."""

    def __init__(self, run: RunProcess) -> None:
        self._run, self._settings = run, run.manifest.settings
        start = run.initial_status
        run.wait_until(
            lambda status: status.updates > start.updates + 50 and status.steps > start.steps + MAX_LEAD_STEPS
        )
        time.sleep(2)
        self._first_status, self._suspended_seconds = run.get_status(), 0.0
        self._suspend()

    def run_interval(self) -> None:
        self._resume()
        time.sleep(INTERVAL_SECONDS)
        self._suspend()

    def stop_and_measure(self) -> float:
        """Returns the steps per second that were both collected and trained on."""
        self._resume()
        time.sleep(1.5)  # wait for a status report from after the suspension
        first, last, learner, actor = (
            self._first_status,
            self._run.get_status(),
            self._settings.learner,
            self._settings.actor,
        )
        trained_steps = (last.updates - first.updates) * learner.batch / learner.samples_per_step
        collected_steps = last.steps - first.steps + actor.envs * actor.chunk_steps  # steps arrive a chunk at a time
        rate = min(trained_steps, collected_steps) / (last.seconds - first.seconds - self._suspended_seconds)
        self._run.process.terminate()
        self._run.process.wait()
        return rate

    def _suspend(self) -> None:
        self._suspend_time = time.monotonic()
        for service in psutil.Process(self._run.process.pid).children(recursive=True):
            service.suspend()

    def _resume(self) -> None:
        for service in psutil.Process(self._run.process.pid).children(recursive=True):
            service.resume()
        self._suspended_seconds += time.monotonic() - self._suspend_time


def start_labeled_run(env_name: str, temporary_directory: Path, workload: str) -> AbstractContextManager[RunProcess]:
    """Resumes the run once it has an FNN, because the steps collected for the labeling queue would idle the actor."""
    preset, overrides, label_count = WORKLOADS[workload]
    run_directory, overrides = temporary_directory / uuid4().hex, collect_overrides(env_name, preset) | overrides
    if label_count:
        options = replace(LAUNCH_OPTIONS, teacher="scripted", max_labels=label_count)
        with start_run(env_name, run_directory, options, overrides) as run:
            run.wait_until(lambda status: status.labels >= label_count and status.fnn_version)
    return start_run(env_name, run_directory, LAUNCH_OPTIONS, overrides)


def compare_with_baseline(env_name: str, temporary_directory: Path) -> Iterator[str]:
    # The Stable-Baselines3 documentation uses 1 environment for Atari.
    baselines = {env_count: BaselineProcess(env_name, env_count) for env_count in (1, 16)}
    env_count = max(
        baselines, key=lambda env_count: baselines[env_count].run_interval() + baselines[env_count].run_interval()
    )
    for name in WORKLOADS:
        with start_labeled_run(env_name, temporary_directory, name) as run:
            measured_run, baseline_rates = MeasuredRun(run), []
            for _ in range(INTERVAL_COUNT):
                baseline_rates.append(baselines[env_count].run_interval())
                measured_run.run_interval()
            rate, baseline_rate = measured_run.stop_and_measure(), fmean(baseline_rates)
        ratio = rate / baseline_rate
        yield f"{name}: {rate:,.0f} steps/s, {ratio:.2f}x the baseline's {baseline_rate:,.0f} (with {env_count} envs)"
    for baseline in baselines.values():
        baseline.process.communicate()


def compare_backends(env_name: str, temporary_directory: Path) -> Iterator[str]:
    with local_servers.run_servers() as (environment, _), ExitStack() as stack:
        with mock.patch.dict(os.environ, environment):
            server_run = stack.enter_context(start_labeled_run(env_name, temporary_directory, "Default settings"))
        embedded_run = stack.enter_context(start_labeled_run(env_name, temporary_directory, "Default settings"))
        measured_runs = MeasuredRun(server_run), MeasuredRun(embedded_run)
        for _ in range(INTERVAL_COUNT):
            for measured_run in measured_runs:
                measured_run.run_interval()
        server_rate, embedded_rate = (measured_run.stop_and_measure() for measured_run in measured_runs)
    ratio = server_rate / embedded_rate
    yield f"Over RabbitMQ, MinIO and PostgreSQL: {server_rate:,.0f} steps/s, {ratio:.0%} of {embedded_rate:,.0f}"


def measure_emulator(env_name: str, env_count: int, size: int, frames: int) -> float:
    """ALE's own vector environment on one thread, which preprocesses in C++."""
    env = ale_py.AtariVectorEnv(env_name, env_count, num_threads=1, img_height=size, img_width=size, stack_num=frames)
    env.reset(seed=0)
    action_count = len(load_env_spec(env_name).actions)
    rng, start_time, steps = np.random.default_rng(0), time.monotonic(), 0
    while time.monotonic() < start_time + MEASUREMENT_SECONDS / 4:
        env.step(rng.integers(action_count, size=env_count))
        steps += env_count
    return steps / (time.monotonic() - start_time)


def measure_actor(env_name: str, temporary_directory: Path) -> Iterator[str]:
    """The actor service, acting with a Q-network and storing its chunks, with unlimited rollout credit."""
    for env_count in 16, 64:
        location = RunLocation.from_directory(temporary_directory / uuid4().hex)
        create_run(env_name, location.run_directory, {"actor.envs": env_count, "learner.algorithm": "dqn"})
        manifest, store = location.read_manifest(), location.open_store()
        header = PolicyHeader(epoch=1, version=1, steps=0, updates=0)
        ArtifactSeries(store, "policy", PolicyHeader).put(1, 1, header, export_weights(QNetwork(manifest.state_spec)))
        actor = start_cli("serve", "actor", "--run", location.run_directory)
        bus_client = TypedBusClient(location.open_bus(manifest.run))
        scheduler = CreditScheduler(bus_client, RolloutCreditRequest, time.monotonic, max_credits_per_actor=2)
        arrival_times: list[float] = []
        while len(arrival_times) < 2 or arrival_times[-1] < arrival_times[0] + MEASUREMENT_SECONDS / 3:
            scheduler.receive_requests()
            scheduler.grant_credits(2)
            scheduler.send_messages(
                lambda offer_id: RolloutOffer(offer_id=offer_id, trained_steps=10**9),
                lambda limit: RolloutCredit(limit=limit),
            )
            arrival_times += [time.monotonic()] * (len(store.list_keys("chunks")) - len(arrival_times))
            time.sleep(0.02)
        actor.terminate()
        wait_for_success(actor)
        rate = (
            (len(arrival_times) - 1)
            * env_count
            * manifest.settings.actor.chunk_steps
            / (arrival_times[-1] - arrival_times[0])
        )
        emulator_rate = measure_emulator(
            env_name, env_count, manifest.settings.view.size, manifest.settings.view.frames
        )
        ratio = rate / emulator_rate
        yield f"One actor, {env_count} envs: {rate:,.0f} steps/s, {ratio:.0%} of the emulator's {emulator_rate:,.0f}"
