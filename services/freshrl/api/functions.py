"""Gives a caller's functions import paths, and pickles those that another process could not import."""

import io
import pkgutil
import sys
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import Any

import cloudpickle

from freshrl import inline
from freshrl.contracts.errors import FreshError


def find_import_path(function: Callable[..., object]) -> str | None:
    """`module:attribute`, if a new process with this `sys.path` can import `function` by it."""
    module_name, name = getattr(function, "__module__", None), getattr(function, "__qualname__", "")
    if module_name and name.isidentifier() and _is_importable(module_name):
        with suppress(ImportError, AttributeError):
            if pkgutil.resolve_name(import_path := f"{module_name}:{name}") is function:
                return import_path
    return None


def create_payload(functions: inline.Functions) -> inline.Payload:
    """Includes Gymnasium's registry, because an id may have been registered in a cell or by one of its imports."""
    payload = inline.Payload()
    for import_path, function in functions.items():
        try:
            payload.functions[import_path] = _pickle_value(function)
        except Exception as error:
            raise FreshError(
                f"cannot pickle the {import_path.partition(':')[2]} function for the run's processes: {error}. "
                "Create such an object inside the function, instead of referring to it as a global or in a closure"
            ) from error
    for env_id, spec in dict(getattr(sys.modules.get("gymnasium"), "registry", {})).items():
        with suppress(Exception):  # the run may not use this id
            payload.registrations[env_id] = _pickle_value(spec)
    return payload


def _pickle_value(value: object) -> bytes:
    """cloudpickle assumes that all of `sys.modules` is importable, but pytest, for one, loads modules by file name."""

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, item: object) -> Any:
            module = sys.modules.get(item.__module__) if isinstance(item, FunctionType | type) else None
            is_source = str(getattr(module, "__file__", "")).endswith(".py")
            if module and is_source and not _is_importable(module.__name__):
                cloudpickle.register_pickle_by_value(module)
            return super().reducer_override(item)

    with io.BytesIO() as file:
        Pickler(file).dump(value)
        return file.getvalue()


def _is_importable(module_name: str) -> bool:
    """Asks the finders, because `importlib.util.find_spec` also accepts a module that is only in `sys.modules`."""
    package_name = module_name.partition(".")[0]
    return package_name != "__main__" and any(finder.find_spec(package_name, None) for finder in sys.meta_path)
