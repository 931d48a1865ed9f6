"""Converts an environment's `info`, which may hold anything, to JSON values for a simulated teacher."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic_core import to_jsonable_python

MAX_DEPTH = 16


def to_json_value(value: Any, ancestor_ids: tuple[int, ...] = ()) -> Any:
    """Never raises. Text that is not UTF-8 is escaped, and a value with no JSON form becomes its `repr`."""
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if id(value) in ancestor_ids or len(ancestor_ids) == MAX_DEPTH or isinstance(value, Iterator):
        return object.__repr__(value)
    path = (*ancestor_ids, id(value))
    if isinstance(value, Mapping):
        return {str(to_json_value(key, path)): to_json_value(item, path) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [to_json_value(item, path) for item in value]
    try:
        if not hasattr(value, "tolist"):
            return to_json_value(to_jsonable_python(value, fallback=_convert_unknown_type), path)
        is_numeric_array = getattr(value.dtype, "kind", "O") in "biuf" and value.dtype.itemsize <= 8
        return value.tolist() if is_numeric_array else to_json_value(value.tolist(), path)
    except Exception:
        return object.__repr__(value)


def _convert_unknown_type(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)
