"""One environment and its current episode."""

import math
from typing import Any, cast
from uuid import uuid4

import structlog

from freshrl.contracts.array_dict import ArrayDict
from freshrl.contracts.serialization import Array
from freshrl.contracts.state_spec import StateSpec
from freshrl.envs.adapter import EnvError
from freshrl.envs.atari import NOOP_FRAMES
from freshrl.envs.factory import find_time_limit, make_env
from freshrl.envs.preprocessing import Action, PreprocessingWrapper
from freshrl.envs.seeds import derive_retry_seed
from freshrl.envs.stall import TruncateOnStall

MAX_ATTEMPTS = 10

log = structlog.get_logger()


class EpisodeRunner:
    """`stall_steps` applies only to an environment with `truncate_on_stall`. `sticky` overrides the run's."""

    state: ArrayDict
    info: dict[str, Any]

    def __init__(
        self,
        spec: StateSpec,
        seed: int,
        *,
        sticky: float | None = None,
        stall_steps: int = 0,
        noop_frames: range = NOOP_FRAMES,
    ) -> None:
        self.spec, self._sticky, self._noop_frames = spec, sticky, noop_frames
        self._stall_steps = stall_steps if spec.env.truncate_on_stall else 0
        self._is_open, self._last_seed = False, seed
        self.reset(seed)

    def reset(self, seed: int | None = None) -> None:
        """Start an episode. An environment that fails to reset is replaced, up to `MAX_ATTEMPTS` times."""
        for attempt in range(MAX_ATTEMPTS):
            if seed is None and not self._is_open:
                seed = self._last_seed + 1  # a replacement must not repeat the episodes that led to the failure
            try:
                if not self._is_open:
                    self._open_env()
                attempt_seed = None if seed is None else derive_retry_seed(seed, attempt)
                self.state, self.info = self._outer_env.reset(seed=attempt_seed)
                break
            except EnvError as error:
                if attempt == MAX_ATTEMPTS - 1:
                    raise
                self.discard_env(error)
        self._last_seed = self._last_seed if seed is None else seed
        self.episode_id, self.score, self.step_count = uuid4().hex, 0.0, 0
        self.terminated = self.truncated = self.has_positive_reward = self.has_negative_reward = False

    def step(self, action: Action) -> float:
        """Return the environment's reward. After an `EnvError`, call `discard_env` and `reset`."""
        self.state, reward, self.terminated, self.truncated, self.info = self._outer_env.step(action)
        reward = float(reward)
        self.score += reward
        self.step_count += 1
        self.has_positive_reward |= reward > 0
        self.has_negative_reward |= reward < 0
        return reward

    @property
    def text(self) -> str:
        """The text entries of the current observation, such as a mission. Empty if it has none."""
        return cast(str, self.env.get_wrapper_attr("text"))

    @property
    def is_stalled(self) -> bool:
        return bool(self.stall_detector and self.stall_detector.is_stalled)

    @property
    def has_valid_score(self) -> bool:
        """False if the episode was truncated on a stall while it accrued costs, which ending it early hides."""
        return not (self.stall_detector and self.is_stalled) or self.stall_detector.has_zero_reward

    @property
    def is_done(self) -> bool:
        return self.terminated or self.truncated

    def render(self) -> Array:
        return cast(Array, self.env.render())

    def discard_env(self, error: EnvError) -> None:
        """Close the environment, so that `reset` replaces it."""
        log.error("episode dropped and environment replaced", reason=str(error))
        self.close()

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self.env.close()

    def _open_env(self) -> None:
        env = make_env(self.spec.env, self._sticky, self._noop_frames)
        self.env = PreprocessingWrapper(env, self.spec)
        self.declared_max_steps = find_time_limit(env, self.spec.env) or math.inf
        """The environment's own limit on the steps of an episode."""
        self.stall_detector = TruncateOnStall(self.env, self.spec, self._stall_steps) if self._stall_steps else None
        self._outer_env, self._is_open = self.stall_detector or self.env, True
