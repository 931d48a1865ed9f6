"""Maps between a user's action space and a network's actions: an index, or a flat array in the user's units."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.errors import FreshError
from freshrl.envs.preprocessing import Action
from freshrl.envs.space_conversion import Space, build_space, to_space_spec

MAX_ACTION_COMBINATIONS = 4096


def inspect_action_space(space: Space, env_name: str) -> dict[str, Any]:
    """The fields of `EnvSpec` that describe `space`. Each action is named after its value."""
    spec = to_space_spec(space)
    if spec.ranges:
        if spec.shape and (count := math.prod(stop - start for start, stop in spec.ranges)) > MAX_ACTION_COMBINATIONS:
            raise FreshError(
                f"{env_name} has the action space {space}, with {count:,} combinations; expected at most "
                f"{MAX_ACTION_COMBINATIONS:,}. Select the useful ones with an ActionWrapper in `wrappers`"
            )
        return {"action_space": spec, "actions": spec.member_names}
    if (
        isinstance(space, spaces.Box)
        and space.low.dtype.kind == "f"
        and space.is_bounded()
        and (space.low < space.high).all()
    ):
        bounds = [(float(low), float(high)) for low, high in zip(space.low.flat, space.high.flat, strict=True)]
        return {"action_space": spec, "actions": [str(index) for index in range(len(bounds))], "bounds": bounds}
    raise FreshError(
        f"{env_name} has the action space {space}; "
        "expected Discrete, MultiDiscrete, MultiBinary or a bounded Box of floats"
    )


def build_user_action_space(spec: EnvSpec) -> Space:
    """The action space of the run's environment. For an Atari game, that of the subset in `spec.actions`."""
    space = spec.user_action_space
    if not spec.bounds:
        return build_space(space)
    low, high = np.array(spec.bounds, space.dtype).T.reshape(2, *space.shape)
    return spaces.Box(np.asarray(low), np.asarray(high), dtype=np.dtype(space.dtype).type)


def to_user_action(spec: EnvSpec, action: Action) -> Any:
    """The member of `build_user_action_space(spec)` that a network's `action` stands for."""
    space = spec.user_action_space
    if spec.bounds:
        # Rounding to float32 can move a bound outside the space.
        return np.clip(np.asarray(action, space.dtype), *np.array(spec.bounds, space.dtype).T).reshape(space.shape)
    member = space.members[int(action)]
    return member[0] if space.kind == "Discrete" else np.array(member, space.dtype).reshape(space.shape)


def to_network_action(spec: EnvSpec, user_action: Any) -> Action:
    """The inverse of `to_user_action`."""
    if spec.bounds:
        return np.asarray(user_action, np.float32).ravel()
    if (index := spec.user_action_space.find_member_index(user_action)) is None:
        raise FreshError(f"action={user_action!r} is invalid; expected a member of {build_user_action_space(spec)}")
    return index


class ActionAdapter(gym.ActionWrapper[Any, Action, Any]):
    """Takes a network's actions."""

    def __init__(self, env: gym.Env[Any, Any], spec: EnvSpec) -> None:
        super().__init__(env)
        self._env_spec, space = spec, env.action_space
        if isinstance(space, spaces.Box):
            self.action_space = spaces.Box(space.low.ravel(), space.high.ravel(), dtype=space.low.dtype.type)
        else:
            self.action_space = spaces.Discrete(len(spec.actions))  # type: ignore[assignment]

    def action(self, action: Action) -> Any:
        return to_user_action(self._env_spec, action)


def adapt_actions(env: gym.Env[Any, Any], spec: EnvSpec) -> gym.Env[Any, Any]:
    """`env` itself, if it already takes a network's actions."""
    space = spec.user_action_space
    is_unchanged = len(space.shape) == 1 if spec.bounds else space.kind == "Discrete" and space.ranges[0][0] == 0
    return env if is_unchanged else ActionAdapter(env, spec)
