"""`SpaceCodec.encode_observations` in torch operators, which ONNX can express. B is the batch size."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from freshrl.contracts.array_dict import IMAGE, VECTOR
from freshrl.contracts.serialization import Array
from freshrl.contracts.state_spec import ArraySpec
from freshrl.envs.images import ImageLayout
from freshrl.envs.observation_converter import EntryPath
from freshrl.envs.space_conversion import to_space_spec
from freshrl.inference.codec import SpaceCodec

GRAY_WEIGHTS = 9798 / 2**15, 19235 / 2**15, 3735 / 2**15
"""OpenCV's fixed-point weights of red, green and blue."""


class FrameEncoder(nn.Module):
    """A resized pixel can differ from OpenCV's by 1, because of rounding."""

    def __init__(self, codec: SpaceCodec) -> None:
        super().__init__()
        self._spec, self._converter, self._spaces = codec.spec, codec.converter, codec.entry_spaces
        self.input_specs = {path: self._get_input_spec(path) for path in self._spaces}
        """Of one observation's entries."""
        self.has_text = any(entry.encoding == "text" for entry in self._converter.features.values())
        if self._spec.env.image_size:
            top, bottom, left, right = self._spec.crop_area
            weights = _compute_area_weights(bottom - top, right - left, self._spec.settings.size)
            self._row_weights, self._column_weights = map(torch.from_numpy, weights)

    def forward(self, entries: Mapping[EntryPath, Tensor]) -> dict[str, Tensor]:
        """-> float32 frames [B, ...]"""
        frames, env = {}, self._spec.env
        if env.image_size:
            images = [
                _convert_image(entries[path], layout, env.image_size) for path, layout in self._converter.images.items()
            ]
            frames[IMAGE] = self._resize_image(torch.cat(images, 1))
        if env.vector_size:
            parts = [self._encode_features(path, entries[path]) for path in self._converter.features]
            if env.vector_offsets:
                offsets = torch.tensor(env.vector_offsets, dtype=torch.float64)
                parts = [torch.cat([part.double() for part in parts], 1) - offsets]
            frames[VECTOR] = torch.cat([part.float() for part in parts], 1)
        return frames

    def _get_input_spec(self, path: EntryPath) -> ArraySpec:
        space = self._spaces[path]
        if space.shape is None or space.dtype is None or space.dtype.kind not in "biuf":
            return ArraySpec((self._converter.features[path].size,), "float32")  # the caller encodes it
        return ArraySpec(space.shape, space.dtype.name)

    def _resize_image(self, image: Tensor) -> Tensor:
        top, bottom, left, right = self._spec.crop_area
        image = image[..., top:bottom, left:right]
        if image.shape[1] > self._spec.plane_count:
            image = ((image * torch.tensor(GRAY_WEIGHTS)[:, None, None]).sum(1, keepdim=True) + 0.5).floor()
        resized = (self._row_weights @ image @ self._column_weights.T).round()
        return resized.reshape(-1, *self._spec.frame_specs[IMAGE].shape)

    def _encode_features(self, path: EntryPath, entry: Tensor) -> Tensor:
        space = to_space_spec(self._spaces[path])
        if self._converter.features[path].encoding == "one-hot":
            ranges = [(0, count) for count in self._spec.env.categories or []]
            return _encode_one_hot(entry, ranges).flatten(1)
        flat_entry = entry.reshape(-1, math.prod(self.input_specs[path].shape))
        return _encode_one_hot(flat_entry, space.ranges) if space.kind in ("Discrete", "MultiDiscrete") else flat_entry


def _encode_one_hot(entry: Tensor, ranges: Sequence[tuple[int, int]]) -> Tensor:
    """[..., len(ranges)] -> [..., the total length of the ranges]"""
    indices, codes = zip(
        *((index, code) for index, bounds in enumerate(ranges) for code in range(*bounds)), strict=True
    )
    return entry.long().index_select(-1, torch.tensor(indices)) == torch.tensor(codes)


def _convert_image(entry: Tensor, layout: ImageLayout, size: tuple[int, int]) -> Tensor:
    """`convert_image`, and the enlargement of `merge_images`. -> [B, channels, *size]"""
    image = entry.float()
    if layout.value_range:
        low, high = layout.value_range
        fractions = (image - low) / (high - low) if math.isfinite(high) else 1 - 1 / (1 + (image - low).clamp(min=0))
        image = (255 * fractions.clamp(0, 1)).round()
    image = image.movedim((layout.row_axis + 1, layout.row_axis + 2), (-2, -1))
    image = image.reshape(-1, layout.channel_count, *layout.size)
    for axis, length, new_length in zip((2, 3), layout.size, size, strict=True):
        if length != new_length:
            indices = cv2.resize(
                np.arange(length, dtype=np.float32)[None], (new_length, 1), interpolation=cv2.INTER_NEAREST
            )
            image = image.index_select(axis, torch.from_numpy(indices.ravel().astype(np.int64)))
    return image


def _compute_area_weights(height: int, width: int, size: int) -> tuple[Array, Array]:
    """The matrices [size, height] and [size, width] of `INTER_AREA`, from its response to each row and column.

    Each probe has the image's shape, because OpenCV selects its method from the scales of both axes.
    """
    resize = partial(cv2.resize, dsize=(size, size), interpolation=cv2.INTER_AREA)
    rows = [resize(one_hot[:, None].repeat(width, 1))[:, 0] for one_hot in np.eye(height, dtype=np.float32)]
    columns = [resize(one_hot[None].repeat(height, 0))[0] for one_hot in np.eye(width, dtype=np.float32)]
    return np.stack(rows, 1), np.stack(columns, 1)
