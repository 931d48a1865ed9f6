"""Reads the user's text and TOML files, and reports validation errors as one line."""

import re
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from freshrl.contracts.errors import FreshError

MAX_TEXT_BYTES = 1 << 20
UNION_MEMBER_PATTERN = re.compile(r"str|int|float|bool|constrained-\w+|.*\[.*")
"""Pydantic adds the union member that it tried, such as `list[str]`, to an error's location."""


def describe_validation_error(
    error: ValidationError, *, field_names: Collection[str] = (), include_value: bool = True
) -> str:
    """Describe the first error by its dotted field name, its value and the constraint that it violates.

    `field_names` are listed if a top-level key is unknown. Unset `include_value` if the input may hold a secret.
    """
    details = error.errors()[0]
    path = [str(part) for part in details["loc"]]
    name = ".".join(path[:1] + [part for part in path[1:] if not UNION_MEMBER_PATTERN.fullmatch(part)])
    reason = details["msg"].removeprefix("Value error, ")
    if not name:
        return reason
    if details["type"] == "missing":
        return f"{name} is missing"
    if details["type"] == "extra_forbidden":
        is_listed = field_names and len(path) == 1
        return f"{name} is not one of {', '.join(field_names)}" if is_listed else f"{name} is not a known key"
    value = f" {details['input']!r:.60}" if include_value else ""
    return f"bad value{value} for {name}: {reason}"


def validate_model[M: BaseModel](model: type[M], /, **values: object) -> M:
    """Build `model` from `values`, or raise `FreshError`. A value of None selects the field's default."""
    try:
        return model.model_validate({name: value for name, value in values.items() if value is not None})
    except ValidationError as error:
        raise FreshError(describe_validation_error(error, field_names=model.model_fields)) from error


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise FreshError(f"{path} is not TOML: {error}") from error


def read_text(path: Path) -> str:
    if (size := path.stat().st_size) > MAX_TEXT_BYTES:
        raise FreshError(f"{path} is over 1 MiB: it has {size:,} bytes")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise FreshError(f"{path} is not text in UTF-8: {error}") from error
