"""Updates the frame and action history of a batch of states. B is the batch size."""

import numpy as np

from freshrl.contracts.array_dict import PAST_ACTIONS, ArrayDict, count_rows
from freshrl.contracts.experience import NO_ACTION
from freshrl.contracts.serialization import Array
from freshrl.contracts.state_spec import StateSpec


def build_initial_states(frames: ArrayDict, spec: StateSpec) -> ArrayDict:
    """The states of episodes whose first frames are `frames` [B, ...]."""
    stacks = {name: array[:, None].repeat(spec.stack_size, 1) for name, array in frames.items()}
    return stacks | {PAST_ACTIONS: np.full((count_rows(frames), spec.history_length), NO_ACTION, np.int16)}


def append_frames(states: ArrayDict, frames: ArrayDict) -> ArrayDict:
    return states | {name: _append_newest(states[name], array) for name, array in frames.items()}


def append_actions(states: ArrayDict, actions: Array) -> ArrayDict:
    history = states[PAST_ACTIONS]
    return states | {PAST_ACTIONS: _append_newest(history, actions)} if history.size else states


def restart_episodes(states: ArrayDict, frames: ArrayDict, is_first: Array, spec: StateSpec) -> ArrayDict:
    """Where `is_first` [B] is true, replace the state with the initial state of `frames`."""
    return {
        name: np.where(is_first.reshape(-1, *[1] * (initial.ndim - 1)), initial, states[name])
        for name, initial in build_initial_states(frames, spec).items()
    }


def _append_newest(history: Array, newest: Array) -> Array:
    return np.concatenate([history[:, 1:], newest[:, None]], 1, dtype=history.dtype)
