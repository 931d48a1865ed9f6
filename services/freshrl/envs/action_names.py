"""Finds the names of an environment's actions."""

from collections.abc import Mapping, Sequence
from enum import EnumType
from operator import attrgetter
from typing import Any

import gymnasium as gym

from freshrl.contracts.env_spec import EnvSpec
from freshrl.envs.families import EnvFamily
from freshrl.envs.raw_env import Env


def find_action_names(env: Env, spec: EnvSpec, family: EnvFamily) -> list[str]:
    """From the outermost layer that names its actions, or else from `family`, or else those of `spec`.

    Names beneath a wrapper that changes discrete actions do not apply.
    """
    while not hasattr(env, "get_action_meanings") and isinstance(env, gym.Wrapper):
        if not spec.bounds and isinstance(env, gym.ActionWrapper):
            return spec.actions
        env = env.env
    candidates = [
        [str(name) for name in getattr(env, "get_action_meanings", list)()],
        _read_names_attribute(env, family.action_names_attribute),
        family.continuous_actions if spec.bounds else family.actions,
    ]
    for names in candidates:
        names = expand_button_names(names, spec)
        if len(names) == len(spec.actions) == len({name.lower() for name in names}):
            return names
    return spec.actions


def expand_button_names(names: Sequence[str], spec: EnvSpec) -> list[str]:
    """If `names` has one name for each element of a MultiBinary action: the names of all combinations."""
    space = spec.user_action_space
    if space.kind != "MultiBinary" or len(names) != len(space.ranges):
        return list(names)
    return ["+".join(name for name, bit in zip(names, bits, strict=True) if bit) or "NOOP" for bits in space.members]


def _read_names_attribute(env: Env, attribute: str) -> list[str]:
    """Accepts an enumeration, a mapping from actions to names, or a list of names."""
    try:
        value: Any = attrgetter(attribute)(env)
        if isinstance(value, EnumType):
            value = {member.value: name for name, member in value.__members__.items()}  # type: ignore[var-annotated]
        names = [value[action] for action in sorted(value)] if isinstance(value, Mapping) else value
    except AttributeError, TypeError:
        return []
    return list(names) if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names) else []
