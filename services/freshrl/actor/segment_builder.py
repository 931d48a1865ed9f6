"""Accumulates consecutive steps of one episode, and assembles segments into chunks and recordings."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from freshrl.actor.behavior_policy import ActionSelection
from freshrl.contracts.array_dict import PAST_ACTIONS, get_frames, index_arrays, stack_arrays
from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.experience import (
    Chunk,
    ChunkHeader,
    Recording,
    RecordingHeader,
    SegmentOrigin,
    StepSnapshot,
    StepSnapshotHeader,
)
from freshrl.contracts.playback import downscale_frame
from freshrl.contracts.serialization import Array, join_blobs
from freshrl.envs.adapter import EnvError
from freshrl.envs.atari import get_emulator_state
from freshrl.envs.episode_runner import EpisodeRunner
from freshrl.envs.info import to_json_value


def get_step_dtype(env: EnvSpec) -> np.dtype[np.void]:
    """The order of the fields is that of the tuples in `SegmentBuilder.steps`."""
    return np.dtype(
        [
            ("is_transition", bool),
            ("action", env.action_dtype),
            ("greedy", env.action_dtype),
            ("epsilon", np.float32),
            ("guided", bool),
            ("reward", np.float32),
            ("terminated", bool),
            ("truncated", bool),
        ]
    )


class RecordingOptions(NamedTuple):
    is_privileged: bool
    render_frame: Callable[[EpisodeRunner], Array]
    frame_interval: int
    frame_offset: int
    """Below `frame_interval`. It is random, so that any step of an episode can be queried."""


class SegmentBuilder:
    """With `recording_options`, it also captures a snapshot before each step."""

    def __init__(self, runner: EpisodeRunner, recording_options: RecordingOptions | None) -> None:
        self._runner, self._options = runner, recording_options
        self.origin = SegmentOrigin(episode=runner.episode_id, first_step=runner.step_count)
        self.frames = [index_arrays(get_frames(runner.state), index) for index in range(runner.spec.stack_size)]
        self.past_actions = [runner.state[PAST_ACTIONS]] * len(self.frames)
        self.earlier_frame_count = len(self.frames) - 1
        self.steps: list[tuple[Any, ...]] = []
        self.lost_life_rows: list[int] = []
        self._snapshots: list[bytes] = []
        self._rendered_steps: list[int] = []

    @property
    def is_recorded(self) -> bool:
        return self._options is not None

    def step(self, selection: ActionSelection) -> None:
        """Step the environment. If that raises `EnvError`, the segment is unchanged."""
        runner, options = self._runner, self._options
        snapshot = self._capture_snapshot(options, is_rendered=self._is_frame_due(options)) if options else None
        reward = runner.step(selection.action)
        if snapshot is not None:
            self._append_snapshot(snapshot)
        self.steps.append((True, *selection, reward, runner.terminated, runner.truncated))
        self.frames.append(runner.env.frame)
        self.past_actions.append(runner.state[PAST_ACTIONS])
        self._score, self._ends_episode, self._is_terminated = runner.score, runner.is_done, runner.terminated
        if options and runner.is_done and self._needs_last_frame(options):
            with suppress(EnvError):  # the episode is complete, even if its final state cannot be rendered
                self._append_snapshot(self._capture_snapshot(options, is_rendered=True))

    def mark_lost_life(self) -> None:
        """In the last step."""
        self.lost_life_rows.append(self.earlier_frame_count + len(self.steps) - 1)

    def build_recording(self, chunk_fraction: float) -> Recording:
        header = RecordingHeader(
            episode=self.origin.episode,
            score=self._score,
            starts_episode=self.origin.first_step == 0,
            ends_episode=self._ends_episode,
            is_terminated=self._is_terminated,
            has_privileged_state=bool(self._options and self._options.is_privileged),
            rendered_steps=self._rendered_steps,
            chunk_fraction=chunk_fraction,
        )
        actions = np.array(self.steps, get_step_dtype(self._runner.spec.env))["action"]
        return Recording(
            header, stack_arrays(self.frames[self.earlier_frame_count : -1]), actions, *join_blobs(self._snapshots)
        )

    def _is_frame_due(self, options: RecordingOptions) -> bool:
        """A step whose state depends on an earlier segment is never shown."""
        first_shown_step = self._runner.spec.settings.context_steps if self.origin.first_step else 0
        return len(self.steps) >= first_shown_step and len(self.steps) % options.frame_interval == options.frame_offset

    def _needs_last_frame(self, options: RecordingOptions) -> bool:
        """No question is about the last frame, so a teacher's recording omits it where rendering is slow."""
        return bool(self._rendered_steps) and not (options.is_privileged and options.frame_interval > 1)

    def _capture_snapshot(self, options: RecordingOptions, *, is_rendered: bool) -> StepSnapshot:
        picture = options.render_frame(self._runner) if is_rendered else np.empty(0, np.uint8)
        if is_rendered and not options.is_privileged:  # a teacher may depend on pixel coordinates
            picture = downscale_frame(picture)
        return capture_snapshot(self._runner, is_privileged=options.is_privileged, picture=picture)

    def _append_snapshot(self, snapshot: StepSnapshot) -> None:
        if snapshot.picture.size:
            self._rendered_steps.append(len(self._snapshots))
        self._snapshots.append(snapshot.to_bytes())


def capture_snapshot(runner: EpisodeRunner, *, is_privileged: bool, picture: Array | None = None) -> StepSnapshot:
    """With `is_privileged`, it includes `info` and the emulator's state, which only simulated teachers may see.

    Without `picture`, it renders one.
    """
    header = StepSnapshotHeader(info=to_json_value(runner.info) if is_privileged else None, text=runner.text)
    ram, emulator = get_emulator_state(runner.env) if is_privileged else [np.empty(0, np.uint8)] * 2
    return StepSnapshot(header, runner.env.observation, runner.render() if picture is None else picture, ram, emulator)


def find_lost_life_rows(segments: Sequence[SegmentBuilder]) -> list[int]:
    """In the chunk that concatenates `segments`."""
    first_rows = accumulate((len(segment.frames) for segment in segments), initial=0)
    return [first + row for segment, first in zip(segments, first_rows, strict=False) for row in segment.lost_life_rows]


def build_chunk(header: ChunkHeader, segments: Sequence[SegmentBuilder], env: EnvSpec) -> Chunk:
    padding = np.zeros((), step_dtype := get_step_dtype(env)).item()
    steps = [row for segment in segments for row in (*[padding] * segment.earlier_frame_count, *segment.steps, padding)]
    table = np.array(steps, step_dtype)
    return Chunk(
        header,
        frames=stack_arrays([frame for segment in segments for frame in segment.frames]),
        past_actions=np.stack([history for segment in segments for history in segment.past_actions]),
        **{name: table[name] for name in step_dtype.names or ()},
    )
