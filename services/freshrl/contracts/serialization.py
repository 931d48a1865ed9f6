"""The storage format for arrays: safetensors, with a typed header and a checksum. Nothing is pickled."""

import json
import zlib
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import safetensors.numpy
import zstandard  # decompresses faster than the standard library's `compression.zstd`
from numpy.typing import NDArray
from pydantic import BaseModel
from safetensors import SafetensorError

from freshrl.contracts.errors import InvalidDataError

Array = NDArray[Any]

MAX_DECOMPRESSED_BYTES = 4 << 30
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def serialize_arrays(header: BaseModel, arrays: Mapping[str, Array], *, compress: bool = True) -> bytes:
    """With `compress`, zstd provides the checksum. Without it, the result is plain safetensors with a CRC-32 entry."""
    arrays = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    metadata = {"freshrl": header.model_dump_json()}
    if not compress:
        return safetensors.numpy.save(arrays, metadata | {"crc32": _compute_checksum(metadata["freshrl"], arrays)})
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(safetensors.numpy.save(arrays, metadata))


def deserialize_arrays[H: BaseModel](header_type: type[H], data: bytes) -> tuple[H, dict[str, Array]]:
    try:
        is_compressed = data.startswith(ZSTD_MAGIC)
        if is_compressed:
            if (byte_count := zstandard.frame_content_size(data)) > MAX_DECOMPRESSED_BYTES:
                raise ValueError(f"decompressed size is {byte_count} bytes, expected at most {MAX_DECOMPRESSED_BYTES}")
            data = zstandard.decompress(data)
        arrays = safetensors.numpy.load(data)
        metadata = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
        if not is_compressed and (checksum := _compute_checksum(metadata["freshrl"], arrays)) != metadata["crc32"]:
            raise ValueError(f"checksum is {checksum}, expected {metadata['crc32']}")
        return header_type.model_validate_json(metadata["freshrl"]), arrays
    except (ValueError, KeyError, SafetensorError, zstandard.ZstdError) as error:
        raise InvalidDataError(
            f"cannot deserialize a stored object with header type {header_type.__name__}: {error}"
        ) from error


def _compute_checksum(header_json: str, arrays: Mapping[str, Array]) -> str:
    crc = zlib.crc32(header_json.encode())
    for name in sorted(arrays):
        crc = zlib.crc32(arrays[name].data, zlib.crc32(name.encode(), crc))
    return str(crc)


def join_blobs(blobs: Sequence[bytes]) -> tuple[Array, Array]:
    """Return the concatenated bytes of `blobs`, and the end offset of each blob."""
    return np.frombuffer(b"".join(blobs), np.uint8), np.cumsum([len(blob) for blob in blobs], dtype=np.int64)


def split_blobs(data: Array, end_offsets: Array) -> list[bytes]:
    return [data[start:end].tobytes() for start, end in pairwise([0, *end_offsets])]
