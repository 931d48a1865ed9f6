"""Converts batches of an environment's own observations and actions to those of a run's networks."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from freshrl.contracts.array_dict import IMAGE, ArrayDict, stack_arrays
from freshrl.contracts.errors import FreshError
from freshrl.contracts.serialization import Array
from freshrl.contracts.state_spec import StateSpec
from freshrl.envs.actions import to_network_action
from freshrl.envs.observation_converter import EntryPath, ObservationConverter, format_path, get_entry, select_entries
from freshrl.envs.preprocessing import preprocess_observation
from freshrl.envs.space_conversion import Space, is_text_space


class SpaceCodec:
    def __init__(self, spec: StateSpec, observation_space: Space | None = None) -> None:
        """`observation_space` is by default the one that the run stores."""
        self.spec, self.converter = spec, ObservationConverter(spec.env, observation_space)
        self.entry_spaces = select_entries(self.converter.space, spec.env.observation)

    def split_observation(self, observation: Any) -> tuple[list[Any], bool]:
        """The single observations in `observation`, and whether it is a batch. Validates the shape of each entry."""
        entries = {path: self._get_entry(observation, path) for path in self.entry_spaces}
        batch_shapes = {
            self._get_batch_shape(path, entry)
            for path, entry in entries.items()
            if (space := self.entry_spaces[path]).shape is not None or is_text_space(space)
        }
        if len(batch_shapes) > 1 or (0,) in batch_shapes:
            raise FreshError(f"observation has the batch shapes {sorted(batch_shapes)}; expected one nonzero size")
        if not (batch_shape := next(iter(batch_shapes), ())):
            return [observation], False
        indices = range(batch_shape[0])
        return [nest_entries({path: entry[i] for path, entry in entries.items()}) for i in indices], True

    def encode_observations(self, observations: Sequence[Any]) -> ArrayDict:
        """The frame of each observation."""
        return stack_arrays([preprocess_observation(self._convert(item), self.spec) for item in observations])

    def encode_actions(self, actions: Iterable[Any]) -> Array:
        """Each action's index among the run's actions, or its flattened vector."""
        return np.array([to_network_action(self.spec.env, action) for action in actions])

    def _convert(self, observation: Any) -> ArrayDict:
        try:
            arrays = self.converter.convert(observation)
            if IMAGE in arrays and arrays[IMAGE].dtype != np.uint8:
                arrays[IMAGE] = arrays[IMAGE].astype(np.uint8, casting="same_value")
            return {name: arrays[name].reshape(shape) for name, shape in self.spec.env.observation_shapes.items()}
        except (LookupError, TypeError, ValueError) as error:
            raise FreshError(f"observation is not a member of {self.converter.space}: {error}") from error

    def _get_entry(self, observation: Any, path: EntryPath) -> Any:
        try:
            return get_entry(observation, path)
        except (LookupError, TypeError) as error:
            raise FreshError(f"observation, a {type(observation).__name__}, has no {format_path(path)!r}") from error

    def _get_batch_shape(self, path: EntryPath, entry: Any) -> tuple[int, ...]:
        expected_shape = self.entry_spaces[path].shape or ()
        try:
            shape: tuple[int, ...] = np.shape(entry)
        except ValueError:  # such as the tuple that `reset` returns
            found = f"is a {type(entry).__name__} of unequal items"
        else:
            if shape == expected_shape or shape[1:] == expected_shape:
                return shape[: len(shape) - len(expected_shape)]
            found = f"has shape {shape}"
        name = format_path(("observation", *path))
        raise FreshError(f"{name} {found}; expected shape {expected_shape}, or a batch of that shape")


def nest_entries(entries: dict[EntryPath, Any]) -> Any:
    """The inverse of `get_entry`. A Tuple becomes a dictionary by index."""
    if () in entries:
        return entries[()]
    keys = dict.fromkeys(path[0] for path in entries)
    return {key: nest_entries({path[1:]: entry for path, entry in entries.items() if path[0] == key}) for key in keys}
