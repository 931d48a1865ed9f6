"""Truncates episodes in which the agent is stuck, for environments that opt in with `truncate_on_stall`."""

from typing import Any, SupportsFloat

import gymnasium as gym

from freshrl.contracts.array_dict import ArrayDict, hash_arrays
from freshrl.contracts.state_spec import StateSpec
from freshrl.envs.preprocessing import Action, PreprocessingWrapper

MAX_NOVEL_FRACTION = 1 / 8
"""A window of steps is a stall if at most this fraction of its frames are distinct."""
LOOP_WINDOW_COUNT = 5
"""A background can move in a loop, so after this many windows without reward only unseen frames count as distinct."""


class TruncateOnStall(gym.Wrapper[ArrayDict, Action, ArrayDict, Action]):
    """Checks each window of `stall_steps` steps. A window with a positive reward is never a stall."""

    def __init__(self, env: PreprocessingWrapper, state_spec: StateSpec, stall_steps: int) -> None:
        super().__init__(env)
        self._preprocessor, self._state_spec, self._stall_steps = env, state_spec, stall_steps

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ArrayDict, dict[str, Any]]:
        self.is_stalled = False
        self.grace_steps = 0
        """Steps at the start of this episode that are not checked."""
        self.requires_zero_reward = False
        """Truncate this episode only after `LOOP_WINDOW_COUNT` windows in which the reward was 0."""
        self._step_count = self._last_nonzero_step = self._last_positive_step = 0
        self._window_hashes, self._earlier_hashes = set[int](), set[int]()
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Action) -> tuple[ArrayDict, SupportsFloat, bool, bool, dict[str, Any]]:
        state, reward, terminated, truncated, info = self.env.step(action)
        self._step_count += 1
        if reward:
            self._last_nonzero_step = self._step_count
        if float(reward) > 0:
            self._last_positive_step = self._step_count
        if not (terminated or truncated) and self._step_count > self.grace_steps:
            frame = self._state_spec.crop_to_playfield(self._preprocessor.frame)
            self._window_hashes.add(hash_arrays(frame))
            if self._step_count % self._stall_steps == 0:
                truncated = self.is_stalled = self._check_window()
        return state, reward, terminated, truncated, info

    @property
    def has_zero_reward(self) -> bool:
        """True if the reward was 0 for the last `stall_steps` steps."""
        return self._last_nonzero_step <= max(0, self._step_count - self._stall_steps)

    def _check_window(self) -> bool:
        may_loop = self._step_count - self._last_nonzero_step >= LOOP_WINDOW_COUNT * self._stall_steps
        novel_hashes = self._window_hashes - self._earlier_hashes if may_loop else self._window_hashes
        self._earlier_hashes |= self._window_hashes
        self._window_hashes = set()
        if not self.has_zero_reward:
            self._earlier_hashes.clear()
        is_rewarded = self._last_positive_step > self._step_count - self._stall_steps
        if is_rewarded or (self.requires_zero_reward and not may_loop):
            return False
        return len(novel_hashes) <= self._stall_steps * MAX_NOVEL_FRACTION
