"""An array whose rows are compressed separately. An Atari frame takes a twentieth of its size."""

import numpy as np
import zstandard
from numpy.typing import DTypeLike

from freshrl.contracts.serialization import Array


class CompressedArray:
    """Indexed like an array [capacity, *row_shape]."""

    def __init__(self, capacity: int, row_shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self._row_shape, self._dtype, self.blobs = row_shape, dtype, np.empty(capacity, object)
        self._compress, self._decompressor = zstandard.ZstdCompressor(level=-1).compress, zstandard.ZstdDecompressor()

    def __setitem__(self, rows: slice, values: Array) -> None:
        # The copy frees the excess capacity of the compressor's output buffer.
        self.blobs[rows] = [
            memoryview(self._compress(row)).tobytes() for row in np.ascontiguousarray(values, self._dtype)
        ]

    def __getitem__(self, rows: Array) -> Array:
        """Decompresses all `rows` in one call that releases the GIL, which `compression.zstd` cannot do."""
        values = np.empty((*rows.shape, *self._row_shape), self._dtype)
        compressed = b"".join(self.blobs[rows.ravel()])
        self._decompressor.stream_reader(compressed, read_across_frames=True).readinto(values.data)
        return values
