"""The observation space that users see, in `Policy.wrap` and in datasets."""

from typing import Any

import gymnasium as gym
import numpy as np

from freshrl.contracts.array_dict import PAST_ACTIONS, ArrayDict
from freshrl.contracts.experience import NO_ACTION
from freshrl.contracts.state_spec import StateSpec


def get_public_keys(spec: StateSpec) -> dict[str, str]:
    """By a state's keys. The first entry is `frames`, and a vector beside an image is `features`."""
    return dict(zip(spec.frame_specs, ("frames", "features"), strict=False)) | {PAST_ACTIONS: PAST_ACTIONS}


def build_observation_space(spec: StateSpec) -> gym.spaces.Dict:
    spaces: dict[str, gym.Space[Any]] = {
        PAST_ACTIONS: gym.spaces.Box(NO_ACTION, spec.action_count - 1, (spec.history_length,), np.int16)
    }
    for name, (shape, dtype) in spec.frame_specs.items():
        low, high = (0, 255) if dtype == "uint8" else (-np.inf, np.inf)
        spaces[name] = gym.spaces.Box(low, high, (spec.stack_size, *shape), np.dtype(dtype).type)
    return gym.spaces.Dict({public_key: spaces[key] for key, public_key in get_public_keys(spec).items()})


def to_public_state(state: ArrayDict, spec: StateSpec) -> ArrayDict:
    """A copy of one state or of a batch, with the public keys."""
    return {public_key: state[key].copy() for key, public_key in get_public_keys(spec).items()}
