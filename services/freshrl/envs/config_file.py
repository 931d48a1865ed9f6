"""Builds an `EnvSpec` from a built-in name, a Gymnasium id or an environment file."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, JsonValue, NonNegativeInt, PositiveFloat

from freshrl.contracts.config_files import read_toml, validate_model
from freshrl.contracts.env_spec import (
    DEFAULT_TIMEOUT_SECONDS,
    EnvSpec,
    InstructionExample,
    ObservationKeys,
    WrapperSpec,
)
from freshrl.contracts.errors import FreshError
from freshrl.contracts.labeler_api import Name
from freshrl.envs.action_names import expand_button_names
from freshrl.envs.factory import is_atari
from freshrl.envs.inspection import count_observation_rows, inspect_env
from freshrl.envs.raw_env import UnknownEnvError

BUILTIN_FILES = {path.stem: path for path in sorted(Path(__file__).with_name("builtin").glob("*.toml"))}


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Crop(_Table):
    """In pixels of the observed image. `bottom` and `right` are exclusive."""

    top: NonNegativeInt
    bottom: NonNegativeInt
    left: NonNegativeInt
    right: NonNegativeInt


class Shift(_Table):
    rows: NonNegativeInt = 0
    columns: NonNegativeInt = 0


class EnvConfigFile(_Table):
    id: Name
    arguments: dict[str, JsonValue] = {}
    wrappers: list[WrapperSpec] = []
    observation: ObservationKeys = None
    actions: list[Name] | None = None
    instructions: str | None = None
    examples: list[InstructionExample] = []
    crop: Crop | None = None
    shown_crop: Crop | None = None
    shift: Shift | None = None
    mirror: list[tuple[Name, Name]] | None = None
    """The pairs of actions that a horizontal flip swaps."""
    tiled: bool | None = None
    object_rows: bool | None = None
    keep_moving: bool | None = None
    truncate_on_stall: bool | None = None
    timeout_seconds: PositiveFloat = DEFAULT_TIMEOUT_SECONDS


def load_env_spec(source: str) -> EnvSpec:
    """A file whose `id` is a built-in name extends that built-in's file."""
    values = _read_values(Path(source)) if source.lower().endswith(".toml") else {"id": source}
    name = validate_model(EnvConfigFile, **values).id
    if builtin_path := BUILTIN_FILES.get(name.lower()):
        name, values = name.lower(), _extend_builtin(_read_values(builtin_path), values)
    config = validate_model(EnvConfigFile, **values)
    try:
        env = inspect_env(config.id, config.arguments, config.observation, config.timeout_seconds, config.wrappers)
    except UnknownEnvError as error:
        raise FreshError(
            f"unknown environment {name!r}: expected {', '.join(BUILTIN_FILES)}, a Gymnasium id, a .toml file "
            f"or a function as module:attribute. {error}"
        ) from error
    try:
        return _apply_config(env.model_copy(update={"name": name}), config)
    except ValueError as error:
        raise FreshError(f"{source}: {error}") from error


def _read_values(path: Path) -> dict[str, Any]:
    return {key.lower(): value for key, value in read_toml(path).items()}


def _extend_builtin(builtin: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    if values.get("actions", builtin.get("actions")) != builtin.get("actions"):
        builtin = {key: value for key, value in builtin.items() if key not in ("mirror", "examples")}
    return builtin | values | {"id": builtin["id"]}


def _apply_config(env: EnvSpec, config: EnvConfigFile) -> EnvSpec:
    """Raises `ValueError` for a value of `config` that does not fit `env`."""
    actions = _resolve_action_names(env, config)
    changes: dict[str, Any] = config.model_dump(
        include={"tiled", "object_rows", "keep_moving", "truncate_on_stall"}, exclude_none=True
    )
    changes |= {
        "actions": actions,
        "instructions": config.instructions or env.instructions,
        "examples": config.examples,
    }
    if config.object_rows and count_observation_rows(env) < 2:
        raise ValueError(
            f"object_rows requires a 2-D Box with at least 2 rows that is not an image, but {config.id} observes none"
        )
    example_actions = [name for example in config.examples for name in (example.action, *dict(example.after))]
    _validate_action_references(env, actions, "examples", example_actions)
    if config.crop or config.shown_crop or config.shift or config.mirror is not None:
        changes |= _resolve_image_options(env, config, actions)
    return env.model_copy(update=changes)


def _resolve_action_names(env: EnvSpec, config: EnvConfigFile) -> list[str]:
    """For an Atari game `actions` selects a subset. For any other environment it renames all actions."""
    names = expand_button_names(config.actions or env.actions, env)
    if len({name.lower() for name in names}) < len(names):
        raise ValueError(f"actions={names} has duplicates; expected case-insensitively unique values")
    if is_atari(env.env_id):
        if not set(names) <= set(env.actions):
            raise ValueError(f"actions={names} is invalid; expected values from {', '.join(env.actions)}")
    elif len(names) != len(env.actions):
        raise ValueError(f"actions has {len(names)} values; expected {len(env.actions)} for {config.id}")
    return names


def _resolve_image_options(env: EnvSpec, config: EnvConfigFile, actions: list[str]) -> dict[str, Any]:
    if not env.image_size:
        raise ValueError(f"crop, shift and mirror require an image, but the observation of {config.id} has none")
    height, width = env.image_size
    crop, shift = config.crop or Crop(top=0, bottom=height, left=0, right=width), config.shift or Shift()
    for key, region in ("crop", crop), ("shown_crop", config.shown_crop or crop):
        if not (region.top < region.bottom <= height and region.left < region.right <= width):
            raise ValueError(f"{key} has {region}; expected top < bottom <= {height} and left < right <= {width}")
    crop_height, crop_width = crop.bottom - crop.top, crop.right - crop.left
    if shift.rows >= crop_height or shift.columns >= crop_width:
        raise ValueError(f"shift has {shift}; expected rows < {crop_height} and columns < {crop_width}")
    changes: dict[str, Any] = {"shift": (shift.rows, shift.columns)}
    if config.crop:
        changes["playfield"] = crop.top, crop.bottom, crop.left, crop.right
    if shown := config.shown_crop:
        changes["shown_region"] = shown.top, shown.bottom, shown.left, shown.right
    if config.mirror is not None:
        if env.bounds or env.vector_size:
            raise ValueError("mirror requires discrete actions and an observation that is only an image")
        names = [name for pair in config.mirror for name in pair]
        _validate_action_references(env, actions, "mirror", names)
        if len(set(names)) < len(names):
            raise ValueError(f"mirror={config.mirror} has duplicates; expected each action at most once")
        counterparts = dict(config.mirror) | {right: left for left, right in config.mirror}
        changes["mirror"] = [actions.index(counterparts.get(name, name)) for name in actions]
    return changes


def _validate_action_references(env: EnvSpec, actions: list[str], key: str, names: Iterable[str]) -> None:
    for name in names:
        if env.bounds:
            raise ValueError(f"{key} requires discrete actions")
        if name not in actions:
            raise ValueError(f"{key} has the unknown action {name!r}; expected one of {', '.join(actions)}")
