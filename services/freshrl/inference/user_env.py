"""Checks a user's environment against a run's spaces, and finds those spaces where no environment is given."""

from contextlib import closing, suppress
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.errors import FreshError
from freshrl.contracts.state_spec import StateSpec
from freshrl.envs.actions import build_user_action_space
from freshrl.envs.atari import AtariWrapper, supports_atari_wrapper
from freshrl.envs.factory import is_atari
from freshrl.envs.raw_env import Env, make_raw_env
from freshrl.envs.space_conversion import Space, to_space_spec
from freshrl.inference.codec import SpaceCodec

PROTOCOL_ATTRIBUTE = "applies_run_protocol"
"""Of a wrapper that already skips an Atari game's frames, which a second wrapper must not do again."""


def adapt_env(env: Env, spec: StateSpec) -> tuple[Env, SpaceCodec]:
    """`env` with the run's Atari protocol, if that applies. Raises `FreshError` unless it has the run's spaces."""
    if not isinstance(env, gym.Env):
        raise FreshError(
            f"env is a {type(env).__name__}; expected a gymnasium.Env or a gymnasium.vector.VectorEnv. "
            "For a Stable-Baselines3 VecEnv, wrap each sub-environment, as make_vec_env(wrapper_class=...) does"
        )
    if (is_atari(spec.env.env_id) or supports_atari_wrapper(env)) and not env.has_wrapper_attr(PROTOCOL_ATTRIBUTE):
        env = AtariWrapper(env, spec.env.actions, spec.env.atari.frameskip)
    return env, create_checked_codec(spec, env.observation_space, env.action_space)


def create_vector_codec(env: VectorEnv[Any, Any, Any], spec: StateSpec) -> SpaceCodec:
    if is_atari(spec.env.env_id):
        raise FreshError(
            "an Atari game's frames are skipped in each sub-environment, so wrap those: "
            'gymnasium.make_vec(ID, COUNT, vectorization_mode="sync", frameskip=1, wrappers=[...])'
        )
    return create_checked_codec(spec, env.single_observation_space, env.single_action_space)


def create_run_codec(spec: StateSpec) -> SpaceCodec:
    """A run from format 1 stores no observation space, so its environment is created if that is possible."""
    if not spec.env.observation_space:
        with suppress(FreshError), closing(make_raw_env(spec.env)) as env:
            return SpaceCodec(spec, env.observation_space)
    return SpaceCodec(spec)


def find_emulator_actions(spec: EnvSpec) -> list[int] | None:
    """For an Atari game, the index of each of the run's actions in the action space that `gym.make` gives it."""
    if not is_atari(spec.env_id):
        return None
    with closing(make_raw_env(spec)) as env:
        return list(map(env.get_wrapper_attr("get_action_meanings")().index, spec.actions))


def create_checked_codec(spec: StateSpec, observation_space: Space, action_space: Space) -> SpaceCodec:
    wrapper_ids = [wrapper.id for wrapper in spec.env.wrappers]
    hint = f". Apply the run's wrappers first: {', '.join(wrapper_ids)}" if wrapper_ids else ""
    if not _are_action_spaces_equal(action_space, expected_action_space := build_user_action_space(spec.env)):
        raise FreshError(f"env has the action space {action_space}; expected the run's {expected_action_space}{hint}")
    codec = SpaceCodec(spec, observation_space)
    is_compatible = (codec.converter.image_size, codec.converter.vector_size) == (
        spec.env.image_size,
        spec.env.vector_size,
    )
    expected: object = spec.env.observation_shapes
    if spec.env.observation_space:
        run_codec = SpaceCodec(spec)
        is_compatible &= _list_entry_shapes(codec) == _list_entry_shapes(run_codec)
        expected = run_codec.converter.space
    if not is_compatible:
        raise FreshError(f"env has the observation space {observation_space}; expected the run's {expected}{hint}")
    return codec


def _list_entry_shapes(codec: SpaceCodec) -> list[tuple[Any, ...]]:
    return [(path, space.shape or ()) for path, space in codec.entry_spaces.items()]


def _are_action_spaces_equal(space: Space, expected: Space) -> bool:
    """Ignores dtypes."""
    if isinstance(space, gym.spaces.Box) and isinstance(expected, gym.spaces.Box):
        return space.shape == expected.shape and np.allclose([space.low, space.high], [expected.low, expected.high])
    return (space.shape, to_space_spec(space).ranges) == (expected.shape, to_space_spec(expected).ranges)
