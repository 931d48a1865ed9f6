"""The environments of `Policy.wrap`, whose observations are the states that a run's networks receive."""

from dataclasses import replace
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec as GymEnvSpec
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space
from pydantic import JsonValue, TypeAdapter

from freshrl.contracts.array_dict import ArrayDict, index_arrays
from freshrl.contracts.env_spec import WrapperSpec
from freshrl.contracts.errors import FreshError
from freshrl.contracts.state_spec import StateSpec
from freshrl.envs.factory import is_atari, make_env
from freshrl.envs.raw_env import make_raw_env
from freshrl.inference.spaces import build_observation_space, to_public_state
from freshrl.inference.tracking import Info, StateTracker, TrackingVectorWrapper, TrackingWrapper
from freshrl.inference.user_env import adapt_env, create_vector_codec

STATE_SPEC_JSON = TypeAdapter(StateSpec)
WRAPPERS_ARGUMENT = "env_wrappers"
"""Of `make_state_env`: the value of an environment file's `wrappers`."""


class StateWrapper(TrackingWrapper, RecordConstructorArgs):
    """`state_spec` may be JSON, which is how `self.spec` records it."""

    def __init__(self, env: gym.Env[Any, Any], state_spec: StateSpec | str) -> None:
        spec = self._state_spec = _parse_state_spec(state_spec)
        RecordConstructorArgs.__init__(self, state_spec=_serialize_state_spec(spec))
        stepped_env, codec = adapt_env(env, spec)
        super().__init__(env, stepped_env, StateTracker(codec))
        self.observation_space = build_observation_space(spec)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[ArrayDict, Info]:
        _, info = super().reset(seed=seed, options=options)
        return self._get_observation(), info

    def step(self, action: Any) -> tuple[ArrayDict, Any, bool, bool, Info]:
        _, reward, terminated, truncated, info = super().step(action)
        return self._get_observation(), reward, terminated, truncated, info

    def _get_observation(self) -> ArrayDict:
        return to_public_state(index_arrays(self._tracker.states, 0), self._state_spec)


class StateVectorWrapper(TrackingVectorWrapper):
    def __init__(self, env: VectorEnv[Any, Any, Any], state_spec: StateSpec) -> None:
        super().__init__(env, StateTracker(create_vector_codec(env, state_spec)))
        self._state_spec, self.single_observation_space = state_spec, build_observation_space(state_spec)
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[ArrayDict, Info]:
        _, info = super().reset(seed=seed, options=options)
        return to_public_state(self._tracker.states, self._state_spec), info

    def step(self, actions: Any) -> tuple[ArrayDict, Any, Any, Any, Info]:
        _, reward, terminated, truncated, info = super().step(actions)
        if "final_obs" in info:
            info = info | {"final_obs": info["final_obs"].copy()}
            for index in (terminated | truncated).nonzero()[0]:
                info["final_obs"][index] = to_public_state(index_arrays(self.final_states, index), self._state_spec)
        return to_public_state(self._tracker.states, self._state_spec), reward, terminated, truncated, info


def build_gym_spec(state_spec: StateSpec) -> GymEnvSpec:
    """A spec with only JSON values, from which `gym.make` creates the run's environment inside a `StateWrapper`.

    It is meant to be shared, so it omits those of the environment's `arguments` that hold text, which may be secret.
    If a wrapper has such an argument, it omits the `wrappers`.
    """
    env = state_spec.env
    arguments = {name: value for name, value in env.arguments.items() if not _has_text(value)}
    omits_wrappers = any(_has_text(wrapper.arguments) for wrapper in env.wrappers)
    public_env = env.model_copy(update={"arguments": arguments, "wrappers": [] if omits_wrappers else env.wrappers})
    kwargs = {
        "state_spec": _serialize_state_spec(replace(state_spec, env=public_env)),
        "omitted_arguments": sorted(env.arguments.keys() - arguments.keys()) + [WRAPPERS_ARGUMENT] * omits_wrappers,
    }
    return GymEnvSpec("freshrl/Run-v0", f"{__name__}:make_state_env", kwargs=kwargs)


def make_state_env(
    state_spec: str, omitted_arguments: list[str], render_mode: str | None = None, **arguments: Any
) -> gym.Env[Any, Any]:
    """Stored datasets name this function. `arguments` replace the run's, and `render_mode` is always `rgb_array`."""
    if missing_names := [name for name in omitted_arguments if name not in arguments]:
        raise FreshError(f"the dataset omits the arguments {missing_names}: pass them to recover_environment()")
    spec = _parse_state_spec(state_spec)
    wrappers = list(map(WrapperSpec.model_validate, arguments.pop(WRAPPERS_ARGUMENT, spec.env.wrappers)))
    env_spec = spec.env.model_copy(update={"arguments": spec.env.arguments | arguments, "wrappers": wrappers})
    env = make_env(env_spec).unwrapped if is_atari(env_spec.env_id) else make_raw_env(env_spec)
    wrapped_env, max_steps = StateWrapper(env, spec), env_spec.atari.max_episode_steps
    return gym.wrappers.TimeLimit(wrapped_env, max_steps) if max_steps else wrapped_env


def _has_text(value: JsonValue) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_text, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str)


def _parse_state_spec(state_spec: StateSpec | str) -> StateSpec:
    return STATE_SPEC_JSON.validate_json(state_spec) if isinstance(state_spec, str) else state_spec


def _serialize_state_spec(state_spec: StateSpec) -> str:
    return STATE_SPEC_JSON.dump_json(state_spec, by_alias=True).decode()
