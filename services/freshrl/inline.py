"""Makes a caller's functions importable as `freshrl.inline:env`, `:teacher` and `:encoder`, also in child processes.

A function of a notebook cell or of `__main__` has no import path. It is pickled by value, and only ever passed from
a parent process to its children. A run stores the three import paths, and never the pickles.
"""

import os
import pickle
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import IO, Any

from freshrl.contracts.errors import FreshError

DESCRIPTOR_VARIABLE = "FRESHRL_INLINE_DESCRIPTOR"
ENV, TEACHER, ENCODER = (f"freshrl.inline:{name}" for name in ("env", "teacher", "encoder"))
USAGE_HINTS = {
    ENV: "pass it again as `env=` to freshrl.train or freshrl.open_run",
    TEACHER: "pass it again as `teacher=` to freshrl.train",
    ENCODER: "pass it again as `encoder=` to freshrl.open_run, or as the setting `view.encoder` to freshrl.train",
}

type Functions = Mapping[str, Any]
"""By import path: `ENV`, `TEACHER` or `ENCODER`."""


@dataclass(frozen=True)
class Payload:
    """Each value is pickled separately, so that a process loads only the functions that it calls."""

    functions: dict[str, bytes] = field(default_factory=dict)
    registrations: dict[str, bytes] = field(default_factory=dict)
    """The parent's Gymnasium registry."""


_installed_payload: Payload | None = None
_loaded_functions: dict[str, Any] = {}
_context_functions = ContextVar[Functions]("functions")


def __getattr__(name: str) -> Any:
    if (import_path := f"{__name__}:{name}") not in USAGE_HINTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if import_path in (functions := _context_functions.get({})):
        return functions[import_path]
    if not _installed_payload or import_path not in _installed_payload.functions:
        raise _create_missing_error(import_path)
    if import_path not in _loaded_functions:
        try:
            _loaded_functions[import_path] = pickle.loads(_installed_payload.functions[import_path])
        except Exception as error:
            raise FreshError(f"cannot unpickle the {name} function in a child process: {error!r}") from error
    return _loaded_functions[import_path]


def require_functions(import_paths: Iterable[str], functions: Functions) -> None:
    """Raises `FreshError` if one of `import_paths` is in this module, but not in `functions`."""
    for import_path in import_paths:
        if import_path in USAGE_HINTS and import_path not in functions:
            raise _create_missing_error(import_path)


def _create_missing_error(import_path: str) -> FreshError:
    name = import_path.partition(":")[2]
    return FreshError(f"the run's {name} is a Python function, which is not stored: {USAGE_HINTS[import_path]}")


@contextmanager
def bind_functions(functions: Functions) -> Iterator[None]:
    """Make `functions` importable in this thread only, so that several runs can be open at once."""
    with _context_functions.set(functions):
        yield


def install_payload(payload: Payload) -> None:
    """Make the functions and the environment ids of `payload` available in this process and in its services."""
    global _installed_payload
    _installed_payload = payload
    if payload.registrations:
        import gymnasium

        warnings.filterwarnings("ignore", ".*Overriding environment")  # a package registers its ids again on import
        for env_id, pickled_spec in payload.registrations.items():
            with suppress(Exception):  # the run may not use this id; if it does, Gymnasium reports it as unknown
                gymnasium.registry[env_id] = pickle.loads(pickled_spec)


@contextmanager
def open_payload_file() -> Iterator[IO[bytes] | None]:
    """The installed payload, in a file without a name, whose descriptor a child inherits in `DESCRIPTOR_VARIABLE`."""
    if not _installed_payload:
        yield None
        return
    with tempfile.TemporaryFile() as file:
        pickle.dump(_installed_payload, file)
        file.seek(0)
        yield file


def install_inherited_payload() -> None:
    """Removes the variable, because the descriptor is not valid in the processes that this one starts."""
    if descriptor := os.environ.pop(DESCRIPTOR_VARIABLE, None):
        with os.fdopen(int(descriptor), "rb") as file:
            install_payload(pickle.load(file))
