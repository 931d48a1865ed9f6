"""The boundary to a user's environment: every call is bounded in time, and every value is validated and copied."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, SupportsFloat

import cv2
import gymnasium as gym
import numpy as np

from freshrl.contracts.array_dict import FLOAT32_MAX, IMAGE, VECTOR, ArrayDict
from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.errors import FreshError
from freshrl.contracts.serialization import Array
from freshrl.envs.observation_adapter import ObservationAdapter
from freshrl.envs.watchdog import CallTimeout, watchdog


class EnvError(FreshError):
    """The environment raised an exception, timed out or returned an invalid value. Its episode cannot continue."""


def call_env[R](method: str, timeout_seconds: float, function: Callable[[], R]) -> R:
    try:
        return watchdog.call(method, timeout_seconds, function)
    except CallTimeout as error:
        raise EnvError(f"the environment timed out: {method}() {error}") from None
    except FreshError:
        raise
    except (Exception, SystemExit) as error:
        raise EnvError(f"the environment raised {error!r} in {method}()") from error


def close_env(env: gym.Env[Any, Any], timeout_seconds: float) -> None:
    """Ignores errors: an environment is often closed because it has failed."""
    with suppress(FreshError):
        call_env("close", timeout_seconds, env.close)


def parse_reward(reward: Any) -> float:
    value = _parse_scalar("reward", reward)
    if not abs(value) <= FLOAT32_MAX:
        raise EnvError(f"the environment returned reward={value}; expected a finite float32 value")
    return value


def parse_rgb_frame(rgb_frame: Any) -> Array:
    if not isinstance(rgb_frame, np.ndarray):
        found = type(rgb_frame).__name__
    elif rgb_frame.shape[2:] != (3,) or rgb_frame.dtype != np.uint8 or not rgb_frame.size:
        found = f"{rgb_frame.dtype} of shape {rgb_frame.shape}"
    else:
        return rgb_frame.copy()
    raise EnvError(f"the environment's render() returned {found}; expected `rgb_array` as uint8 RGB")


def _parse_scalar(name: str, value: Any) -> float:
    """Accepts whatever holds exactly one number, such as an array or a tensor of shape (1,)."""
    try:
        return float(value if isinstance(value, int | float | np.generic) else np.asarray(value).item())
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise EnvError(f"the environment returned {name}={value!r:.80}; expected a single number") from error


class EnvAdapter(gym.Wrapper[ArrayDict, Any, Any, Any]):
    """Raises `EnvError` for any failure of `env`."""

    def __init__(self, env: ObservationAdapter, spec: EnvSpec) -> None:
        super().__init__(env.env)  # beneath the conversion, so that an observation's errors are told from a step's
        self._convert_observation, self.observation_space = env.observation, env.observation_space
        self._observation_adapter = env
        self._timeout_seconds, self._shapes = spec.timeout_seconds, spec.observation_shapes
        self._render_shape: tuple[int, ...] | None = None
        # An observed image may come from `render`, and a read-only `render_mode` cannot be unset.
        self._can_unset_render_mode = not spec.image_size and "render_mode" in vars(self.unwrapped)
        self._was_rendered = False

    @property
    def text(self) -> str:
        return self._observation_adapter.text

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ArrayDict, dict[str, Any]]:
        observation, info = self._call_method(
            "reset", partial(self.env.reset, seed=seed, options=options), value_count=2
        )
        self._observation = self._parse_observation(observation)
        return self._observation, _copy_info(info)

    def step(self, action: Any) -> tuple[ArrayDict, SupportsFloat, bool, bool, dict[str, Any]]:
        if isinstance(space := self.action_space, gym.spaces.Box):
            # A copy in the environment's dtype. Rounding to float32 can move a bound outside the space.
            action = np.clip(np.asarray(action, space.dtype), space.low, space.high)
        result = self._call_method("step", partial(self._step_env, action), value_count=5)
        observation, reward, terminated, truncated, info = result
        terminated = bool(_parse_scalar("terminated", terminated))
        truncated = bool(_parse_scalar("truncated", truncated))
        try:
            self._observation = self._parse_observation(observation)
        except EnvError:
            if not terminated:  # a terminal observation is never bootstrapped from, but its reward matters
                raise
        return self._observation, parse_reward(reward), terminated, truncated, _copy_info(info)

    def render(self) -> Any:
        """Every RGB frame has the size of the first, because clips and videos have one size."""
        self._was_rendered = True
        rgb_frame = parse_rgb_frame(call_env("render", self._timeout_seconds, self.env.render))
        self._render_shape = self._render_shape or rgb_frame.shape
        return rgb_frame if rgb_frame.shape == self._render_shape else _letterbox(rgb_frame, self._render_shape)

    def close(self) -> None:
        close_env(self.env, self._timeout_seconds)

    def _step_env(self, action: Any) -> Any:
        """Unsets `render_mode` unless the previous step was rendered.

        Some environments simulate visual effects in `step` and free them in `render`, and so would keep slowing down.
        """
        was_rendered, self._was_rendered = self._was_rendered, False
        if was_rendered or not self._can_unset_render_mode:
            return self.env.step(action)
        env, render_mode = self.unwrapped, self.unwrapped.render_mode
        env.render_mode = None
        try:
            return self.env.step(action)
        finally:
            env.render_mode = render_mode

    def _call_method(self, method: str, function: Callable[[], Any], value_count: int) -> Sequence[Any]:
        result = call_env(method, self._timeout_seconds, function)
        if not isinstance(result, tuple | list) or len(result) != value_count:
            raise EnvError(f"the environment's {method}() returned {result!r:.80}; expected {value_count} values")
        return result

    def _parse_observation(self, observation: Any) -> ArrayDict:
        try:
            arrays, copies = self._convert_observation(observation), {}
        except Exception as error:
            raise EnvError(
                f"the environment returned an observation outside its observation_space: {error!r}"
            ) from error
        for name, array in arrays.items():
            if array.shape != self._shapes[name] or array.dtype.kind not in "biuf":
                raise EnvError(
                    f"the environment returned an observation of {array.dtype} and shape {array.shape}; "
                    f"expected numbers of shape {self._shapes[name]}"
                )
            copies[name] = _to_uint8(array.copy()) if name == IMAGE else array.copy()
        if VECTOR in copies and not (is_valid := np.abs(copies[VECTOR]) <= FLOAT32_MAX).all():
            index = is_valid.argmin()
            raise EnvError(
                f"the environment returned an observation with {copies[VECTOR][index]} at index {index}; "
                "expected finite float32 values"
            )
        return copies


def _to_uint8(image: Array) -> Array:
    if image.dtype == np.uint8:
        return image
    if not (is_valid := (image >= 0) & (image <= 255) & (image == image.round())).all():
        raise EnvError(
            f"the environment returned an observation with the pixel value {image[~is_valid][0]}; "
            "expected integers from 0 to 255, as its observation_space declares"
        )
    return image.astype(np.uint8)


def _copy_info(info: Any) -> dict[str, Any]:
    if not isinstance(info, Mapping):
        return {}
    return {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in info.items()}


def _letterbox(rgb_frame: Array, shape: tuple[int, ...]) -> Array:
    """Shrink `rgb_frame` if it exceeds `shape`, keeping its aspect ratio, and pad it with black."""
    height, width, _ = rgb_frame.shape
    if (scale := min(shape[0] / height, shape[1] / width)) < 1:
        height, width = max(1, int(height * scale)), max(1, int(width * scale))
        rgb_frame = cv2.resize(rgb_frame, (width, height), interpolation=cv2.INTER_AREA)
    return np.pad(rgb_frame, [(0, shape[0] - height), (0, shape[1] - width), (0, 0)])
