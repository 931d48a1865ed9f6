"""Convolves each unique patch of a batch once.

Game frames are mostly background, so at most positions most images of a batch have the same pixels. Giving equal
patches one row, layer by layer, leaves the outputs and the gradients unchanged and saves most of the arithmetic.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor
from torch.nn import functional as F

from freshrl.contracts.serialization import Array
from freshrl.networks.device import get_device
from freshrl.networks.encoders import CONV_LAYERS, ImageEncoder
from freshrl.networks.inputs import NetworkInputs

KERNEL, STRIDE = CONV_LAYERS[0]
HASH_MULTIPLIERS = np.random.default_rng(0).integers(2**63, size=1024, dtype=np.uint64) * 2 + 1
MIN_BATCH_SIZE = 24
MAX_DIFFERING_FRACTION = {torch.float32: 0.11, torch.bfloat16: 0.08}
"""By precision, the `estimate_differing_fraction` up to which deduplication is faster."""


class UniquePatches(NamedTuple):
    pixels: Tensor
    """[unique, kernel · kernel · channels]: the first layer's input."""
    positions: Tensor
    """[unique]: the position of each of those in the image."""
    gather_indices: list[Tensor]
    """For each later layer, the rows of the previous layer's output that form its unique patches."""
    output_indices: Tensor
    """[B, positions]: the rows of the last layer's output that form each sample."""


def find_patches_if_faster(x: NetworkInputs, dtype: torch.dtype) -> UniquePatches | None:
    images = x.images
    if get_device().type != "cpu" or len(images) < MIN_BATCH_SIZE or images.shape[-1] % STRIDE:
        return None
    is_faster = estimate_differing_fraction(images) < MAX_DIFFERING_FRACTION[dtype]
    return find_patches(x.channels_last_image) if is_faster else None


def estimate_differing_fraction(images: Array) -> float:
    """The fraction of 4-pixel blocks that differ between two of `images` [B, channels, H, W], from a few of them."""
    blocks = images[:: max(1, len(images) // 8), -1, ::2].view(np.uint32)
    return float((blocks[1:] != blocks[:-1]).mean())


def find_patches(images: Array) -> UniquePatches:
    """`images` is [B, side, side, channels], with `side` a multiple of `STRIDE`. Compares 64-bit hashes."""
    batch_size, side, _, channel_count = images.shape
    rows = images.reshape(batch_size, side, -1)
    words = rows.view(np.uint32 if channel_count % 2 else np.uint64).reshape(
        batch_size, side // STRIDE, STRIDE, side // STRIDE, -1
    )
    blocks = _hash_arrays([words[:, :, row, :, word] for row in range(STRIDE) for word in range(words.shape[-1])])
    quadrants = [blocks[:, :-1, :-1], blocks[:, 1:, :-1], blocks[:, :-1, 1:], blocks[:, 1:, 1:]]
    side = side // STRIDE - 1
    position_grid = np.arange(side * side, dtype=np.uint64).reshape(side, side)
    patch_ids, samples, positions = _number_unique_hashes(_hash_arrays([*quadrants, position_grid]))
    windows = sliding_window_view(rows, (KERNEL, KERNEL * channel_count), axis=(1, 2))[
        :, ::STRIDE, :: STRIDE * channel_count
    ]
    pixels, pixel_positions = windows[samples, positions // side, positions % side].reshape(len(samples), -1), positions
    gather_indices = []
    for kernel, stride in CONV_LAYERS[1:]:
        input_ids = patch_ids[:, _get_window_indices(side, kernel, stride)]
        hashes = np.einsum("bpk,k->bp", input_ids.view(np.uint64), HASH_MULTIPLIERS[: kernel**2])
        patch_ids, samples, positions = _number_unique_hashes(hashes)
        gather_indices.append(torch.from_numpy(input_ids[samples, positions].ravel()))
        side = (side - kernel) // stride + 1
    return UniquePatches(
        torch.from_numpy(pixels), torch.from_numpy(pixel_positions), gather_indices, torch.from_numpy(patch_ids)
    )


def convolve_patches(patches: UniquePatches, encoder: ImageEncoder, dtype: torch.dtype) -> Tensor:
    """Equals the output of `encoder` on the images that `patches` were found in. -> [B, H · W · channels]"""

    def extract_patches(image: Tensor) -> Tensor:
        windows = image[0].unfold(1, KERNEL, STRIDE).unfold(2, KERNEL, STRIDE).permute(1, 2, 3, 4, 0)
        return windows.reshape(-1, patches.pixels.shape[1]).index_select(0, patches.positions)

    rows = patches.pixels.float().sub_(extract_patches(encoder.mean)).mul_(extract_patches(encoder.scale)).to(dtype)
    for layer, indices in zip(encoder.layers, [*patches.gather_indices, patches.output_indices.flatten()], strict=True):
        weight = layer.get_parameter("weight").permute(0, 2, 3, 1).flatten(1).to(dtype)
        rows = F.linear(rows.view(-1, weight.shape[1]), weight, layer.get_parameter("bias").to(dtype)).relu_()
        rows = _GatherRows.apply(rows, indices)
    return rows.view(len(patches.output_indices), -1)


def pad_to_bucket(items: Array) -> Array:
    """Repeat a few items, so that lengths recur: oneDNN compiles a kernel for each shape."""
    bucket_size = max(16, 1 << len(items).bit_length() >> 4)
    return np.resize(items, -(-len(items) // bucket_size) * bucket_size)


class _GatherRows(torch.autograd.Function):
    """`rows[indices]`. A row may be gathered hundreds of times, so its gradient is accumulated in float32."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, indices: Tensor) -> Tensor:
        ctx.shape, ctx.indices = rows.shape, indices
        return rows.index_select(0, indices)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        [gradient] = gradients
        return torch.zeros(ctx.shape).index_add_(0, ctx.indices, gradient.float()).to(gradient.dtype), None


@cache
def _get_window_indices(side: int, kernel: int, stride: int) -> Array:
    """For each output position of a convolution, the input positions that it reads."""
    grid = np.arange(side * side).reshape(side, side)
    return sliding_window_view(grid, (kernel, kernel))[::stride, ::stride].reshape(-1, kernel * kernel)


def _hash_arrays(arrays: Sequence[Array]) -> Array:
    """Combines the arrays element by element."""
    state = np.zeros(arrays[0].shape, np.uint64)
    for array in arrays:
        state += array
        state *= HASH_MULTIPLIERS[0]
        state ^= state >> 29
    return state


def _number_unique_hashes(hashes: Array) -> tuple[Array, Array, Array]:
    """Assigns an id to each value of `hashes` [B, ...]. Returns ids [B, positions], and a sample and position of each.

    One pass through a hash table replaces a sort, except for the few values that collide in it.
    """
    values, indices = hashes.ravel(), np.arange(hashes.size)
    table_bits = hashes.size.bit_length() + 1
    slots = (values * HASH_MULTIPLIERS[-1] >> 64 - table_bits).view(np.int64)
    table = np.empty(1 << table_bits, np.int32)
    table[slots] = indices
    representatives = table[slots].astype(np.int64)
    collided = np.flatnonzero(values[representatives] != values)
    _, first_indices, inverse = np.unique(values[collided], return_index=True, return_inverse=True)
    representatives[collided] = collided[first_indices[inverse]]
    unique_indices = np.flatnonzero(representatives == indices)
    ids = np.empty_like(indices)
    ids[unique_indices] = np.arange(len(unique_indices))
    samples, positions = np.divmod(pad_to_bucket(unique_indices), hashes[0].size)
    return ids[representatives].reshape(len(hashes), -1), samples, positions
