"""Settings as a commented TOML file."""

from collections.abc import Collection

import tomlkit
from pydantic import BaseModel
from tomlkit.items import Table

from freshrl.contracts.manifest import RunManifest
from freshrl.contracts.presets import DERIVED_SETTINGS
from freshrl.contracts.settings import Settings


def format_settings_toml() -> str:
    """A setting whose default depends on the environment is commented out, so that the unedited text changes none."""
    document = tomlkit.document()
    _add_section(document, Settings(), "", DERIVED_SETTINGS)
    return tomlkit.dumps(document)


def format_run_settings_toml(manifest: RunManifest) -> str:
    """The run's current settings, after comments on its initial weights and its changes."""
    document = tomlkit.document()
    if manifest.init_from:
        document.add(tomlkit.comment(f"Initialized from {manifest.init_from!r}"))
    for change in manifest.changes:
        document.add(tomlkit.comment(change.format_summary()))
    _add_section(document, manifest.settings, "", ())
    return tomlkit.dumps(document)


def _add_section(
    table: tomlkit.TOMLDocument | Table, section: BaseModel, prefix: str, commented_names: Collection[str]
) -> None:
    for name, value in section:
        if isinstance(value, BaseModel):
            _add_section(subtable := tomlkit.table(), value, f"{prefix}{name}.", commented_names)
            table.add(name, subtable)
            continue
        table.add(tomlkit.comment(str(type(section).model_fields[name].description)))
        if prefix + name in commented_names:
            table.add(tomlkit.comment(tomlkit.dumps({name: value}).strip()))
        else:
            table.add(name, value)
