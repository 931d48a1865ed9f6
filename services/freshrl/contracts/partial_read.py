"""Reads the start of a stored `ArrayRecord`, without decompressing its images."""

import json
from typing import NamedTuple

import safetensors.numpy
import zstandard
from safetensors import SafetensorError

from freshrl.contracts.errors import InvalidDataError
from freshrl.contracts.experience import RecordHeader
from freshrl.contracts.serialization import Array
from freshrl.contracts.upgrades.experience import RENAMED_ARRAYS

LENGTH_BYTES = 8
MAX_READ_BYTES = 100 << 20


class PartialRecord[H: RecordHeader](NamedTuple):
    header: H
    shapes: dict[str, list[int]]
    """Of all arrays, by name."""
    array: Array


def read_partially[H: RecordHeader](header_type: type[H], data: bytes, array_name: str) -> PartialRecord[H]:
    """safetensors stores wider dtypes first, so an array that is not of bytes precedes the images.

    The checksum covers the whole object, so it is not verified.
    """
    try:
        with zstandard.ZstdDecompressor().stream_reader(data) as stream:

            def read_bytes(count: int) -> bytes:
                if not 0 <= count <= MAX_READ_BYTES:
                    raise ValueError(f"a section has {count} bytes, expected at most {MAX_READ_BYTES}")
                return stream.read(count)

            entries = json.loads(read_bytes(int.from_bytes(read_bytes(LENGTH_BYTES), "little")))
            header = header_type.model_validate_json(entries.pop("__metadata__")["freshrl"])
            start, end = entries[array_name]["data_offsets"]
            content = read_bytes(end)[start:]
        index = json.dumps({array_name: entries[array_name] | {"data_offsets": [0, end - start]}}).encode()
        array = safetensors.numpy.load(len(index).to_bytes(LENGTH_BYTES, "little") + index + content)[array_name]
        new_names = RENAMED_ARRAYS if header.format == 1 else {}
        shapes = {new_names.get(name, name): entry["shape"] for name, entry in entries.items()}
        return PartialRecord(header, shapes, array)
    except (ValueError, KeyError, SafetensorError, zstandard.ZstdError) as error:
        raise InvalidDataError(
            f"cannot deserialize a stored object with header type {header_type.__name__}: {error}"
        ) from error
