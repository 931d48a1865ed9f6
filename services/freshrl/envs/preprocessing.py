"""Converts observations to the states that networks receive."""

from collections import deque
from collections.abc import Sequence
from typing import Any, SupportsFloat

import cv2
import gymnasium as gym
import numpy as np

from freshrl.contracts.array_dict import IMAGE, PAST_ACTIONS, VECTOR, ArrayDict, count_rows, index_arrays, stack_arrays
from freshrl.contracts.experience import NO_ACTION
from freshrl.contracts.serialization import Array
from freshrl.contracts.state_spec import StateSpec

cv2.setNumThreads(0)  # frames are too small to benefit from threads

type Action = int | Array


def preprocess_observation(observation: ArrayDict, spec: StateSpec) -> ArrayDict:
    """The frame for `observation`: its image cropped and resized, and its vector as float32."""
    frame = {}
    if IMAGE in observation:
        top, bottom, left, right = spec.crop_area
        image = observation[IMAGE][top:bottom, left:right]
        is_gray = spec.plane_count < image.shape[2]
        planes = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)] if is_gray else cv2.split(image)
        resized = [cv2.resize(plane, (spec.settings.size,) * 2, interpolation=cv2.INTER_AREA) for plane in planes]
        frame[IMAGE] = resized[0] if len(resized) == 1 else np.stack(resized)
    if VECTOR in observation:
        vector, offsets = observation[VECTOR], spec.env.vector_offsets
        frame[VECTOR] = (vector - offsets if offsets else vector).astype(np.float32)
    return frame


def build_states(steps: Array, frames: ArrayDict, actions: Sequence[int], spec: StateSpec) -> ArrayDict:
    """The states at `steps` of a segment, padded as at the start of an episode.

    The last of `actions` belongs to the last of `frames`, and `actions` may start earlier.
    """
    padded_actions = np.array([NO_ACTION] * spec.history_length + list(actions), np.int16)
    history_indices = steps[:, None] + np.arange(spec.history_length) + len(actions) - count_rows(frames)
    stack_indices = np.maximum(steps[:, None] + np.arange(1 - spec.stack_size, 1), 0)
    return index_arrays(frames, stack_indices) | {PAST_ACTIONS: padded_actions[history_indices]}


def unbatch_actions(actions: Array) -> list[Action]:
    """Each action of a batch, in the form that an environment takes."""
    return list(actions) if actions.ndim > 1 else actions.tolist()


class PreprocessingWrapper(gym.Wrapper[ArrayDict, Action, ArrayDict, Any]):
    """Returns states: the last `stack_size` frames and the last `history_length` actions."""

    observation: ArrayDict
    """The latest observation, before preprocessing."""

    def __init__(self, env: gym.Env[ArrayDict, Any], state_spec: StateSpec) -> None:
        super().__init__(env)
        self._state_spec = state_spec
        self._frames: deque[ArrayDict] = deque(maxlen=state_spec.stack_size)
        self._actions: deque[Action] = deque(maxlen=state_spec.history_length)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ArrayDict, dict[str, Any]]:
        self.observation, info = self.env.reset(seed=seed, options=options)
        self._frames.extend([preprocess_observation(self.observation, self._state_spec)] * self._state_spec.stack_size)
        self._actions.extend([NO_ACTION] * self._state_spec.history_length)
        return self._build_state(), info

    def step(self, action: Action) -> tuple[ArrayDict, SupportsFloat, bool, bool, dict[str, Any]]:
        self.observation, reward, terminated, truncated, info = self.env.step(action)
        self._frames.append(preprocess_observation(self.observation, self._state_spec))
        self._actions.append(action)
        return self._build_state(), reward, terminated, truncated, info

    @property
    def frame(self) -> ArrayDict:
        """The latest frame."""
        return self._frames[-1]

    def _build_state(self) -> ArrayDict:
        state = stack_arrays(self._frames)
        state[PAST_ACTIONS] = np.array(self._actions, np.int16)
        return state
