"""Builds an `EnvSpec` by creating an environment and inspecting its spaces and output."""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, cast

import gymnasium as gym
import numpy as np
from pydantic import ValidationError

from freshrl.contracts.array_dict import VECTOR, ArrayDict
from freshrl.contracts.config_files import describe_validation_error
from freshrl.contracts.env_spec import DEFAULT_TIMEOUT_SECONDS, AtariOptions, EnvSpec, ObservationKeys, WrapperSpec
from freshrl.contracts.errors import FreshError
from freshrl.envs.action_names import find_action_names
from freshrl.envs.actions import adapt_actions, inspect_action_space
from freshrl.envs.adapter import EnvAdapter, EnvError, call_env, close_env
from freshrl.envs.atari import find_atari_step_rate, supports_atari_wrapper
from freshrl.envs.factory import find_time_limit, is_atari, make_env
from freshrl.envs.families import EnvFamily, find_family
from freshrl.envs.observation_adapter import ObservationAdapter
from freshrl.envs.observation_converter import get_entry, is_categorical, select_entries
from freshrl.envs.raw_env import Env, find_env_function, make_raw_env
from freshrl.envs.space_conversion import to_space_spec

FRAME_SKIP_ATTRIBUTES = {"MaxAndSkipObservation": "_skip", "MaxAndSkipEnv": "_skip", "RepeatAction": "num_repeats"}
"""By wrapper class: the attribute that holds how often it repeats an action, where that is not `frame_skip`."""
MAX_PROBE_ATTEMPTS = 10
RENDER_PROBE_STEPS = 200
REWARD_PROBE_STEPS, SHORT_TIME_LIMIT = 8, 200
"""From `SHORT_TIME_LIMIT` steps, `EnvSpec.rewards_survival` changes no default."""
LARGE_FEATURE_THRESHOLD = 4096
"""From this magnitude, float32 cannot resolve a change of 0.0005."""


def inspect_env(
    env_id: str,
    arguments: Mapping[str, Any] | None = None,
    observation: ObservationKeys = None,
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
    wrappers: Sequence[WrapperSpec] = (),
) -> EnvSpec:
    """Raises `FreshError` if the environment is not supported, or fails `MAX_PROBE_ATTEMPTS` times."""
    partial_spec = EnvSpec(
        name=env_id,
        env_id=env_id,
        arguments=dict(arguments or {}),
        wrappers=list(wrappers),
        observation=observation,
        actions=[],
        timeout_seconds=timeout_seconds,
    )
    if wrappers and is_atari(env_id.rpartition(":")[2]):
        _reject_atari_wrappers(env_id)
    for seed in range(MAX_PROBE_ATTEMPTS):
        try:
            spec = _probe_env(partial_spec, seed)
            break
        except EnvError:
            if seed == MAX_PROBE_ATTEMPTS - 1:
                raise
    if arguments and is_atari(spec.env_id):
        make_env(spec).close()  # raises for arguments that `AtariWrapper` does not support
    return spec


def _parse_atari_options(arguments: Mapping[str, Any]) -> AtariOptions:
    try:
        return AtariOptions.model_validate(arguments)
    except ValidationError as error:
        raise FreshError(f"invalid arguments: {describe_validation_error(error)}") from error


def _probe_env(spec: EnvSpec, seed: int) -> EnvSpec:
    env = make_raw_env(spec)
    try:
        registered_id = env.unwrapped.spec.id if env.unwrapped.spec else ""
        family = find_family(registered_id)
        spec = spec.model_copy(update=inspect_action_space(env.action_space, spec.name))
        if is_atari(registered_id) and not find_env_function(spec.env_id):
            spec = _apply_atari_protocol(spec, registered_id)
        spec = spec.model_copy(
            update={
                "actions": find_action_names(env, spec, family),
                "instructions": family.instructions or spec.instructions,
                "observation_space": to_space_spec(env.observation_space),
                "categories": _find_categories(env, spec, family, seed),
                "tiled": family.tiled,
                "time_limit": _find_declared_time_limit(env, spec, family),
                "steps_per_second": _find_step_rate(env, spec),
            }
        )
        adapter = ObservationAdapter(adapt_actions(env, spec), spec, np.float64)
        converter_fields = "image_size", "image_channels", "is_grayscale", "vector_size"
        spec = spec.model_copy(update={name: getattr(adapter.converter, name) for name in converter_fields})
        guarded_env = EnvAdapter(adapter, spec)
        offsets = _find_vector_offsets(guarded_env.reset(seed=seed)[0])
        _validate_rendering(guarded_env, spec.name, family)
        return spec.model_copy(
            update={
                "vector_offsets": offsets,
                "object_rows": _has_object_rows(env, spec, family),
                "rewards_survival": _probe_survival_reward(guarded_env, spec.time_limit, seed),
            }
        )
    finally:
        close_env(env, spec.timeout_seconds)


def _apply_atari_protocol(spec: EnvSpec, registered_id: str) -> EnvSpec:
    """`ale_py:ALE/Pong-v5` and `ALE/Pong` are both stored as `ALE/Pong-v5`."""
    if spec.wrappers:
        _reject_atari_wrappers(registered_id)
    options = _parse_atari_options(spec.arguments)
    return spec.model_copy(
        update={"env_id": registered_id, "atari": options, "action_space": None, "truncate_on_stall": True}
    )


def _reject_atari_wrappers(env_id: str) -> None:
    raise FreshError(
        f"wrappers is not supported for the Atari id {env_id}, because freshrl wraps the emulator itself. "
        "To use your own wrappers, set id to module:attribute of a function that returns the wrapped game"
    )


def _find_categories(env: Env, spec: EnvSpec, family: EnvFamily, seed: int) -> list[int] | None:
    """Those of `family`, if an observation has such codes: a wrapper may have replaced them with pixels."""
    entries = select_entries(env.observation_space, spec.observation)
    if not (paths := [path for path, space in entries.items() if is_categorical(space, family.categories)]):
        return None
    observation = call_env("reset", spec.timeout_seconds, lambda: env.reset(seed=seed)[0])
    return (
        family.categories if all(np.all(get_entry(observation, path) < family.categories) for path in paths) else None
    )


def count_observation_rows(spec: EnvSpec) -> int:
    """0 unless the observation is a 2-D Box that the networks receive unchanged, as a vector."""
    shape = spec.observation_space.shape if spec.observation_space and spec.observation_space.kind == "Box" else ()
    return shape[0] if len(shape) == 2 and math.prod(shape) == spec.vector_size else 0


def _has_object_rows(env: Env, spec: EnvSpec, family: EnvFamily) -> bool:
    names = (family.object_count_attribute or "").split(".")
    object_count = reduce(lambda parent, name: getattr(parent, name, None), names, cast(Any, env.unwrapped))
    is_unwrapped_observation = env.observation_space == env.unwrapped.observation_space
    return is_unwrapped_observation and 1 < count_observation_rows(spec) == object_count


def _find_declared_time_limit(env: Env, spec: EnvSpec, family: EnvFamily) -> int | None:
    limits = [find_time_limit(env, spec)]
    if keys := family.time_limit_config_keys:
        config = getattr(env.unwrapped, "config", {})
        limits.append(math.ceil(math.prod(config.get(key, 0) for key in keys)))
    return min(filter(None, limits), default=None)


def _probe_survival_reward(env: EnvAdapter, time_limit: int | None, seed: int) -> bool:
    """The step that terminates an episode is not counted."""
    if not time_limit or time_limit >= SHORT_TIME_LIMIT:
        return False
    env.reset(seed=seed)
    env.action_space.seed(seed)
    for step_index in range(REWARD_PROBE_STEPS):
        _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
        if terminated:
            return step_index > 0
        if float(reward) <= 0 or truncated:
            return float(reward) > 0
    return True


def _find_step_rate(env: Env, spec: EnvSpec) -> float | None:
    """Agent steps in one second of real time."""
    is_wrapped_by_freshrl = is_atari(spec.env_id) or supports_atari_wrapper(env)
    frame_skip = spec.atari.frameskip if is_wrapped_by_freshrl else None
    rate = find_atari_step_rate(env, frame_skip) or env.metadata.get("render_fps")
    if not isinstance(rate, int | float | np.number) or not 0 < rate < math.inf:
        return None
    while isinstance(env, gym.Wrapper):
        skip = vars(env).get(FRAME_SKIP_ATTRIBUTES.get(type(env).__name__, "frame_skip"))
        rate, env = rate / (skip if isinstance(skip, int) and skip > 0 else 1), env.env
    return float(rate)


def _find_vector_offsets(observation: ArrayDict) -> list[float] | None:
    vector = observation.get(VECTOR)
    if (
        vector is None
        or vector.dtype == np.float32
        or not (is_large := np.abs(vector) >= LARGE_FEATURE_THRESHOLD).any()
    ):
        return None
    offsets: list[float] = (is_large * vector.astype(np.float64).round()).tolist()
    return offsets


def _validate_rendering(env: EnvAdapter, name: str, family: EnvFamily) -> None:
    """Labelers can judge nothing if every RGB frame is the same single color."""
    try:
        color = env.render()[0, 0]
    except EnvError as error:
        if family.render_hint:
            raise FreshError(f"{error}. {family.render_hint}") from error
        raise
    for _ in range(RENDER_PROBE_STEPS):
        if (env.render() != color).any():
            return
        _, _, terminated, truncated, _ = env.step(env.action_space.sample())
        if terminated or truncated:
            env.reset()
    raise FreshError(
        f"{name} renders only the color {tuple(color.tolist())} in {RENDER_PROBE_STEPS} steps, so labelers would see "
        'nothing. Check that render() works with render_mode="rgb_array" and no display'
    )
