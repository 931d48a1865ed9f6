"""A batch of states as the tensors that networks read."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Self

import cv2
import numpy as np
from torch import Tensor

from freshrl.contracts.array_dict import IMAGE, PAST_ACTIONS, ArrayDict, compare_rows, get_frames, index_arrays
from freshrl.contracts.serialization import Array
from freshrl.networks.device import get_device, to_tensor

IS_UNCHANGED = "is_unchanged"
"""Key of a tensor [B]: the first and the last frame of the stack are equal. Present only with past actions."""

type TensorDict = Mapping[str, Tensor]


class NetworkInputs(Mapping[str, Tensor]):
    """Has the keys of `states`, and `IS_UNCHANGED`. Each tensor is created on first use, and shared by networks."""

    def __init__(self, states: ArrayDict) -> None:
        self.states = states
        self.cache: dict[str, Any] = {}
        """The tensors, and whatever an acceleration derives from this batch."""
        self._keys = [*get_frames(states), *([PAST_ACTIONS, IS_UNCHANGED] if states[PAST_ACTIONS].size else [])]

    def extend(self, arrays: ArrayDict) -> Self:
        """Add inputs that are not part of the state."""
        self.cache |= {key: to_tensor(array) for key, array in arrays.items()}
        self._keys += arrays
        return self

    def __getitem__(self, key: str) -> Tensor:
        if key not in self.cache:
            self.cache[key] = self._create_tensor(key)
        tensor: Tensor = self.cache[key]
        return tensor

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    @property
    def images(self) -> Array:
        """[B, channels, H, W], where the channels are the planes of each frame of the stack."""
        stacks = self.states[IMAGE]
        return stacks.reshape(len(stacks), -1, *stacks.shape[-2:])

    @cached_property
    def channels_last_image(self) -> Array:
        """[B, H, W, channels], which CPU convolutions prefer. OpenCV interleaves bytes ten times faster than torch."""
        batch_size, channel_count, height, width = self.images.shape
        channels = list(self.images.reshape(batch_size, channel_count, -1).swapaxes(0, 1))
        return cv2.merge(channels).reshape(batch_size, height, width, channel_count)

    def _create_tensor(self, key: str) -> Tensor:
        if key == IS_UNCHANGED:
            frames = get_frames(self.states)
            return to_tensor(compare_rows(index_arrays(frames, np.s_[:, 0]), index_arrays(frames, np.s_[:, -1])))
        if key == IMAGE:
            is_cpu = get_device().type == "cpu"
            return to_tensor(self.channels_last_image).permute(0, 3, 1, 2) if is_cpu else to_tensor(self.images)
        return to_tensor(self.states[key].astype(np.int64) if key == PAST_ACTIONS else self.states[key])
