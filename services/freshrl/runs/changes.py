"""Changes the settings, action names and instructions of a stopped run, and records each change in its manifest."""

from collections.abc import Callable, Collection
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from freshrl.contracts.config_files import read_toml
from freshrl.contracts.env_spec import EnvSpec, InstructionExample
from freshrl.contracts.errors import FreshError
from freshrl.contracts.manifest import MANIFEST_KEY, RunChange, RunManifest
from freshrl.contracts.settings import Settings
from freshrl.contracts.space_comparison import are_same_actions
from freshrl.envs.instruction_images import render_instruction_images
from freshrl.runs.location import RunLocation
from freshrl.runs.overrides import flatten_settings
from freshrl.storage.run_status import read_status

EDITABLE_ENV_FIELDS = "actions", "instructions", "examples"


def find_editable_fields(env: object) -> set[str]:
    """The `EDITABLE_ENV_FIELDS` that `env` sets, if it is an environment file. A default never edits a run."""
    if not str(env).lower().endswith(".toml"):
        return set()
    return {key.lower() for key in read_toml(Path(str(env)))} & set(EDITABLE_ENV_FIELDS)


def edit_env_spec(location: RunLocation, manifest: RunManifest, requested: EnvSpec, fields: Collection[str]) -> EnvSpec:
    """The run's spec, with the `fields` of `requested`. Raises if a stored label would refer to another action."""
    stored = manifest.env
    for names in manifest.list_action_names() if "actions" in fields else [stored.actions]:
        if not are_same_actions(names, requested):
            raise FreshError(
                f"{location.run_directory} was created with actions={names}, not {requested.actions}. Actions can be "
                "renamed, but not reordered or replaced: restore the environment file, or use another --dir"
            )
    values = {name: getattr(requested, name) for name in fields}
    new_names = values.get("actions", stored.actions)
    source = requested if "examples" in fields else stored
    names_by_old_name = dict(zip(source.actions, new_names, strict=True))
    values["examples"] = [_rename_actions(example, names_by_old_name) for example in source.examples]
    return stored.model_copy(update=values)


def apply_changes(
    location: RunLocation,
    manifest: RunManifest,
    env_spec: EnvSpec,
    settings: Settings,
    on_message: Callable[[str], object],
) -> RunManifest:
    """Store `env_spec` and `settings`, if they differ from those of `manifest`. The run must then be stopped."""
    old_values, new_values = _collect_values(manifest.env, manifest.settings), _collect_values(env_spec, settings)
    if not (names := [name for name, value in old_values.items() if value != new_values[name]]):
        return manifest
    images = render_instruction_images(env_spec) if "examples" in names else {}
    with closing(location.open_run_database(manifest)) as database, location.lock_stopped_run(manifest, database):
        if location.read_manifest() != manifest:
            raise FreshError(f"another command has just changed {location.run_directory}")
        status, now = read_status(manifest, database), datetime.now(UTC)
        changes = [
            RunChange(
                name=name,
                old_value=old_values[name],
                new_value=new_values[name],
                changed_at=now,
                steps=status.steps,
            )
            for name in names
        ]
        manifest = manifest.model_copy(
            update={"env": env_spec, "settings": settings, "changes": [*manifest.changes, *changes]}
        )
        store = location.open_store()
        for key, data in (images | {MANIFEST_KEY: manifest.model_dump_json(indent=2).encode()}).items():
            store.put(key, data)
    for change in changes:
        on_message(change.format_summary())
    return manifest


def _collect_values(env_spec: EnvSpec, settings: Settings) -> dict[str, Any]:
    return env_spec.model_dump(mode="json", include=set(EDITABLE_ENV_FIELDS)) | flatten_settings(settings.model_dump())


def _rename_actions(example: InstructionExample, names_by_old_name: dict[str, str]) -> InstructionExample:
    after = [(names_by_old_name[name], repeat_count) for name, repeat_count in example.after]
    return example.model_copy(update={"action": names_by_old_name[example.action], "after": after})
