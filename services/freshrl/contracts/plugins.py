"""Resolves a setting that names a built-in implementation, or the user's own as `module:attribute`."""

import pkgutil
from collections.abc import Collection
from typing import Any

from freshrl.contracts.errors import FreshError


def import_plugin(setting: str, import_path: str, builtin_names: Collection[str] = ()) -> Any:
    """`setting` and `builtin_names` are for the error message."""
    if ":" not in import_path:
        raise FreshError(
            f"{setting}={import_path!r} is unknown; expected {', '.join(builtin_names)} or module:attribute"
        )
    try:
        return pkgutil.resolve_name(import_path)
    except (ImportError, AttributeError, ValueError) as error:
        raise FreshError(f"cannot import {setting}={import_path!r}: {error}") from error
