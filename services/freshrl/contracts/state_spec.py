"""The shape of the states that networks receive, which follows from an environment and the `view` settings."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from freshrl.contracts.array_dict import IMAGE, VECTOR, ArrayDict
from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.settings import ObservationSettings


class ArraySpec(NamedTuple):
    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True)
class StateSpec:
    env: EnvSpec
    settings: ObservationSettings

    @cached_property
    def frame_specs(self) -> dict[str, ArraySpec]:
        """An image is [size, size] if it is gray, and otherwise [planes, size, size]."""
        planes = () if self.plane_count == 1 else (self.plane_count,)
        specs = {
            IMAGE: ArraySpec((*planes, self.settings.size, self.settings.size), "uint8"),
            VECTOR: ArraySpec((self.env.vector_size,), "float32"),
        }
        return {name: specs[name] for name in self.env.observation_shapes}

    @property
    def plane_count(self) -> int:
        """Channels of one frame's image."""
        is_gray = self.env.is_grayscale or (self.env.image_channels == 3 and not self.settings.color)
        return 1 if is_gray else self.env.image_channels

    @property
    def stack_size(self) -> int:
        return self.settings.frames

    @property
    def history_length(self) -> int:
        """Number of past actions in a state. Continuous actions are not included."""
        return 0 if self.env.bounds else self.settings.past_actions

    @property
    def action_count(self) -> int:
        """Number of discrete actions, or of a continuous action's dimensions."""
        return len(self.env.actions)

    @cached_property
    def crop_area(self) -> tuple[int, int, int, int]:
        """Top, bottom, left and right of the part of an observed image that becomes the frame."""
        height, width = self.env.image_size or (0, 0)
        return (self.settings.crop and self.env.playfield) or (0, height, 0, width)

    @cached_property
    def playfield_slices(self) -> tuple[slice, slice]:
        """The rows and columns of a frame's image that lie wholly inside the playfield."""
        if self.settings.crop or not self.env.playfield or not self.env.image_size:
            return slice(None), slice(None)
        height, width = self.env.image_size
        top, bottom, left, right = (self.settings.size * edge for edge in self.env.playfield)
        return slice(math.ceil(top / height), bottom // height), slice(math.ceil(left / width), right // width)

    def crop_to_playfield(self, frames: ArrayDict) -> ArrayDict:
        """Remove a score or clock, which changes even if nothing else does. `frames` may have leading axes."""
        return frames | {IMAGE: frames[IMAGE][..., *self.playfield_slices]} if IMAGE in frames else frames
