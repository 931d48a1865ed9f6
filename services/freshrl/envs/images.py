"""Detects the entries of an observation that are images, and converts them to one uint8 [H, W, channels] array."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from gymnasium import spaces

from freshrl.contracts.serialization import Array
from freshrl.envs.space_conversion import Space

MIN_UINT8_IMAGE_SIZE = 16
MIN_SCALED_IMAGE_SIZE = 32
"""A smaller array that is not uint8 is more likely a table of features, which rounding to 8 bits would damage."""
MAX_CHANNELS = 64


class ImageLayout(NamedTuple):
    shape: tuple[int, ...]
    """As the environment returns it."""
    row_axis: int
    """The columns are the next axis. All other axes become channels, in their order."""
    value_range: tuple[float, float] | None
    """The values that become 0 and 255. None for uint8."""

    @property
    def size(self) -> tuple[int, int]:
        return self.shape[self.row_axis], self.shape[self.row_axis + 1]

    @property
    def channel_count(self) -> int:
        return math.prod(self.shape) // math.prod(self.size)


def find_image_layout(space: Space) -> ImageLayout | None:
    """An image has the shape [H, W], [H, W, C] or [C, H, W]. The last two may have a leading stack axis."""
    if not isinstance(space, spaces.Box) or not 2 <= len(space.shape) <= 4 or not space.low.size:
        return None
    shape, is_uint8 = space.shape, space.dtype == np.uint8
    is_channels_last = len(shape) > 2 and (shape[-1] <= max(4, shape[-3]) or shape[-3] == shape[-2])
    low, high = float(space.low.min()), float(space.high.max())
    layout = ImageLayout(shape, len(shape) - 2 - is_channels_last, None if is_uint8 else (low, high))
    min_size = MIN_UINT8_IMAGE_SIZE if is_uint8 else MIN_SCALED_IMAGE_SIZE
    is_image = min(layout.size) >= min_size and layout.channel_count <= MAX_CHANNELS and -math.inf < low < high
    return layout if is_image else None


def convert_image(image: Array, layout: ImageLayout) -> Array:
    """-> [H, W, channels]. A uint8 image is neither copied nor validated, if its layout is already that."""
    if layout.value_range:
        image = _scale_to_uint8(image, *layout.value_range)
    if layout.row_axis:
        image = np.moveaxis(image, (layout.row_axis, layout.row_axis + 1), (0, 1))
        return image.reshape(*image.shape[:2], -1)
    return np.atleast_3d(image)


def merge_images(images: Sequence[Array], size: tuple[int, int]) -> Array:
    """Concatenate the channels of `images`, enlarged to `size`. A single channel is repeated, to make it RGB."""
    if len(images) == 1:
        return images[0].repeat(3, 2) if images[0].shape[2:] == (1,) else images[0]
    resized = [
        image if image.shape[:2] == size else cv2.resize(image, size[::-1], interpolation=cv2.INTER_NEAREST)
        for image in images
    ]
    return np.dstack(resized)


def _scale_to_uint8(image: Array, low: float, high: float) -> Array:
    if np.isnan(offsets := image.astype(np.float32) - low).any():
        raise ValueError("an image has the pixel value nan")
    fractions = offsets / (high - low) if math.isfinite(high) else 1 - 1 / (1 + offsets.clip(0))
    scaled: Array = (255 * fractions.clip(0, 1)).round().astype(np.uint8)
    return scaled
