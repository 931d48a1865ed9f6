"""Converts the arguments of the Python API to the names and values that the command line uses."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from freshrl import inline
from freshrl.api.functions import find_import_path
from freshrl.contracts.errors import FreshError
from freshrl.contracts.manifest import RunManifest

type EnvSource = str | os.PathLike[str] | Callable[[], Any]
type Implementation = str | Callable[..., Any]
"""A built-in name, `module:attribute` or a function."""

ENCODER_SETTING = "view.encoder"
PARAMETERS_BY_OPTION = {
    "--actors": "actors",
    "--dir": "run_directory",
    "--feedback": "feedback",
    "--init-from": "init_from",
    "--labeler-model": "labeler_model",
    "--labels": "labels",
    "--minutes": "minutes",
    "--other-env": "allow_other_env",
    "--person-minutes": "person_minutes",
    "--port": "port",
    "--single-process": "single_process",
    "--start-from": "start_from",
    "--steps": "steps",
    "--teacher": "teacher",
}
OPTION_PATTERN = re.compile(r"`[^`]*`|(?<!\S)--[a-z-]+")
"""The first alternative consumes a quoted command, whose options stay as they are."""


@contextmanager
def translate_option_names() -> Iterator[None]:
    """In the message of a `FreshError`, replace the options of `freshrl run` with the parameters of `freshrl.train`."""

    def translate(match: re.Match[str]) -> str:
        return f"`{PARAMETERS_BY_OPTION[match[0]]}`" if match[0] in PARAMETERS_BY_OPTION else match[0]

    try:
        yield
    except FreshError as error:
        error.args = (OPTION_PATTERN.sub(translate, str(error)),)
        raise


@dataclass
class NameResolver:
    """Collects in `functions` those that need a `freshrl.inline` import path."""

    manifest: RunManifest | None
    """None for a new run."""
    functions: dict[str, Any] = field(default_factory=dict)

    def resolve_env(self, env: EnvSource) -> str:
        if isinstance(env, str | os.PathLike):
            return os.fspath(env)
        if not callable(env):
            raise FreshError(
                f"env has type {type(env).__name__}; expected an id, a .toml file or a function that returns an "
                "environment, such as `lambda: MyEnv()`, because each process creates its own environments"
            )
        return self._resolve_function(env, inline.ENV, self.manifest.env.env_id if self.manifest else None)

    def resolve_teacher(self, teacher: Implementation | None) -> str | None:
        if teacher is None or isinstance(teacher, str):
            return teacher
        if not callable(teacher):
            raise FreshError(f"teacher has type {type(teacher).__name__}; expected a name or a function")
        return self._resolve_function(teacher, inline.TEACHER, None)

    def resolve_settings(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """`overrides` has dotted names."""
        return {name: self._resolve_setting(name, value) for name, value in overrides.items()}

    def _resolve_setting(self, name: str, value: Any) -> Any:
        if not callable(value):
            return value
        if name == ENCODER_SETTING:
            stored_path = self.manifest.settings.view.encoder if self.manifest else None
            return self._resolve_function(value, inline.ENCODER, stored_path)
        if import_path := find_import_path(value):
            return import_path
        raise FreshError(f"the setting {name}={value!r} must be defined at the top level of an importable module")

    def _resolve_function(self, function: Callable[..., Any], inline_path: str, stored_path: str | None) -> str:
        """Prefers the function's own import path, with which the command line can open the run too."""
        if stored_path != inline_path and (import_path := find_import_path(function)):
            return import_path
        self.functions[inline_path] = function
        return inline_path
