"""Builds states from the arguments of `predict`."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from freshrl.contracts.array_dict import PAST_ACTIONS, ArrayDict, are_finite, count_rows, index_arrays
from freshrl.contracts.errors import FreshError
from freshrl.contracts.serialization import Array
from freshrl.contracts.state_spec import StateSpec
from freshrl.inference.codec import SpaceCodec
from freshrl.inference.history import append_frames, build_initial_states, restart_episodes
from freshrl.inference.spaces import build_observation_space, get_public_keys
from freshrl.inference.user_env import create_run_codec


class ObservationBatch(NamedTuple):
    arrays: ArrayDict
    """States if `has_history`, and otherwise frames. A single observation is a batch of one."""
    has_history: bool
    """The observation is from `Policy.wrap`."""
    is_batched: bool

    def restore_shape(self, results: Array) -> Any:
        return results if self.is_batched else results[0]


class StateBuilder:
    def __init__(self, spec: StateSpec) -> None:
        self._spec, self._public_keys = spec, get_public_keys(spec)

    @cached_property
    def codec(self) -> SpaceCodec:
        return create_run_codec(self._spec)

    def is_wrapped_observation(self, observation: Any) -> bool:
        return isinstance(observation, Mapping) and observation.keys() >= set(self._public_keys.values())

    def parse_observation(self, observation: Any) -> ObservationBatch:
        if self.is_wrapped_observation(observation):
            batch = self._parse_wrapped_observation(observation)
        else:
            observations, is_batched = self.codec.split_observation(observation)
            batch = ObservationBatch(self.codec.encode_observations(observations), False, is_batched)
        if not are_finite(batch.arrays):
            raise FreshError("observation has NaN or infinite values; expected finite float32 values")
        return batch

    def build_states(self, batch: ObservationBatch, state: ArrayDict | None, episode_start: Any) -> ArrayDict:
        """`state` holds the frames and actions up to the previous step."""
        if batch.has_history:
            return batch.arrays
        initial_states, row_count = build_initial_states(batch.arrays, self._spec), count_rows(batch.arrays)
        if np.size(episode_start) not in (1, row_count):
            raise FreshError(f"episode_start has {np.size(episode_start)} values; expected 1 or {row_count}")
        if state is None:
            return initial_states
        if not isinstance(state, dict) or _get_shapes(state) != _get_shapes(initial_states):
            raise FreshError(f"state is invalid; expected None or what predict() returned for {row_count} observations")
        is_first = np.asarray(episode_start, bool)
        return restart_episodes(append_frames(state, batch.arrays), batch.arrays, is_first, self._spec)

    @cached_property
    def _wrapped_spaces(self) -> dict[str, Any]:
        space = build_observation_space(self._spec)
        return {key: space[public_key] for key, public_key in self._public_keys.items()}

    def _parse_wrapped_observation(self, observation: Mapping[str, Any]) -> ObservationBatch:
        spaces = self._wrapped_spaces
        states = {key: np.array(observation[name], spaces[key].dtype) for key, name in self._public_keys.items()}
        if not (is_batched := states[PAST_ACTIONS].ndim > 1):
            states = index_arrays(states, None)
        for key, name in self._public_keys.items():
            if states[key].shape[1:] != spaces[key].shape:
                raise FreshError(
                    f"observation[{name!r}] has shape {np.shape(observation[name])}; expected {spaces[key].shape}"
                )
        return ObservationBatch(states, True, is_batched)


def _get_shapes(arrays: ArrayDict) -> dict[str, tuple[int, ...]]:
    return {name: np.shape(array) for name, array in arrays.items()}
