"""Measures the cost of rendering, and decides which environments and steps of a recorded chunk are rendered."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from statistics import median_low
from typing import NamedTuple

import numpy as np

from freshrl.contracts.manifest import RunManifest
from freshrl.contracts.messages import RecordingRequest
from freshrl.contracts.playback import count_steps, get_frame_interval, get_steps_per_second
from freshrl.contracts.serialization import Array
from freshrl.envs.adapter import EnvError
from freshrl.envs.episode_runner import EpisodeRunner

MIN_RECORDING_SECONDS, MIN_FRAMES_PER_SECOND = 2, 10
"""Of a recording for people. The duration also applies to a teacher's comparisons."""
MIN_FRAMES_PER_TEACHER_RECORDING = 8
DURATION_SAMPLE_COUNT = 64


class RecordingPlan(NamedTuple):
    is_privileged: bool
    step_count: int
    """Steps of each environment in the chunk."""
    env_indices: list[int]
    """The environments that are recorded."""
    frame_interval: int
    """Steps per rendered frame."""


class RenderBudget:
    """Keeps a chunk's rendering within budget: it lowers the frame rate, and then the number of environments.

    The budget is `actor.render_seconds`, or the time that the rest of the previous chunk took, if that is longer.
    """

    def __init__(self, manifest: RunManifest, clock: Callable[[], float] = time.perf_counter) -> None:
        self._env, self._settings, self._clock = manifest.env, manifest.settings, clock
        self._durations: deque[float] = deque(maxlen=DURATION_SAMPLE_COUNT)
        self._render_seconds = self._other_seconds = 0.0

    @contextmanager
    def measure_chunk(self) -> Iterator[None]:
        start_time, self._render_seconds = self._clock(), 0
        yield
        self._other_seconds = self._clock() - start_time - self._render_seconds

    def render_frame(self, runner: EpisodeRunner) -> Array:
        start_time = self._clock()
        rgb_frame = runner.render()
        self._durations.append(self._clock() - start_time)
        self._render_seconds += self._durations[-1]
        return rgb_frame

    def plan_recording(self, request: RecordingRequest, runners: Sequence[EpisodeRunner]) -> RecordingPlan:
        """At least one environment is recorded, even if that exceeds the budget."""
        env_count, step_count = len(runners), self._settings.actor.chunk_steps
        if not request.include_privileged_state or "comparison" in self._settings.labeling.feedback:
            max_step_count = self._settings.learner.replay_steps // (env_count * (self._settings.view.frames + 1))
            step_count = max(step_count, min(count_steps(self._env, MIN_RECORDING_SECONDS), max_step_count))
        if request.include_privileged_state:
            min_interval, max_interval = 1, step_count // MIN_FRAMES_PER_TEACHER_RECORDING
        else:
            min_interval = get_frame_interval(self._env)
            max_interval = int(get_steps_per_second(self._env) / MIN_FRAMES_PER_SECOND)
        budget_fraction = self._estimate_budget_fraction(runners[env_count // 2], env_count * step_count)
        interval = max(min_interval, min(math.ceil(1 / budget_fraction), max_interval))
        recorded_count = max(1, min(env_count, int(env_count * interval * budget_fraction)))
        # Exploration rates are ordered by index, so the indices are spaced evenly.
        env_indices = (2 * np.arange(recorded_count) + 1) * env_count // (2 * recorded_count)
        return RecordingPlan(request.include_privileged_state, step_count, env_indices.tolist(), interval)

    def _estimate_budget_fraction(self, runner: EpisodeRunner, frame_count: int) -> float:
        """The fraction of `frame_count` frames that the budget covers."""
        if not self._settings.actor.render_seconds:
            return 1
        budget_seconds = max(self._settings.actor.render_seconds, self._other_seconds)
        with suppress(EnvError):  # the recording's own render reports it
            while len(self._durations) < 2:  # the first call also initializes the renderer
                self.render_frame(runner)
        return budget_seconds / max(budget_seconds, frame_count * median_low(self._durations or [0]))
