"""Expands a study's TOML file into trials, and validates all of them before any starts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt

from freshrl.contracts.config_files import read_toml, validate_model
from freshrl.contracts.errors import FreshError
from freshrl.contracts.settings import Settings
from freshrl.envs.config_file import load_env_spec
from freshrl.runs.location import RunLocation
from freshrl.runs.overrides import (
    SettingOverrides,
    apply_overrides,
    collect_overrides,
    flatten_settings,
    validate_overrides_match,
)
from freshrl.runtime.launch_options import LaunchOptions
from freshrl.teachers.registry import find_teacher

BUILT_IN_STUDIES = {
    Path(file.name).stem: Path(str(file)) for file in resources.files("freshrl.studies").joinpath("configs").iterdir()
}


class StudyConfig(BaseModel):
    """The keys of a study's file. Its paths are relative to the file."""

    model_config = ConfigDict(extra="forbid")

    game: str
    steps: PositiveInt
    seeds: Annotated[list[NonNegativeInt], Field(min_length=1)] = [1, 2, 3]
    teacher: str | None = None
    labels: NonNegativeInt | None = None
    label_once: bool = False
    start_from: str | None = None
    labels_from: str | None = None
    preset: str | None = None
    settings: dict[str, Any] = {}
    cells: Annotated[dict[str, dict[str, Any]], Field(min_length=1)]


class StudyVariants(BaseModel):
    parts: list[dict[str, Any]] = []
    """Each is merged over the file's other keys, to give one `StudyConfig`."""


@dataclass(frozen=True)
class SharedLabelJob:
    """Creates the label set that every cell starts from: a teacher's labels, or a snapshot of another run's."""

    run_directory: Path
    bundle_path: Path
    env: str
    overrides: SettingOverrides
    teacher: str | None
    max_labels: int | None
    source_directory: Path | None = None


@dataclass(frozen=True)
class Trial:
    """One run of a study: one cell with one seed."""

    cell: str
    run_directory: Path
    env: str
    overrides: SettingOverrides
    options: LaunchOptions
    label_job: SharedLabelJob | None


def load_trials(config_path: Path, output_directory: Path) -> list[Trial]:
    shared_values = read_toml(config_path)
    variants = validate_model(StudyVariants, parts=shared_values.pop("parts", [])).parts
    configs = [validate_model(StudyConfig, **shared_values | variant) for variant in variants or [{}]]
    trials = [
        trial
        for config in configs
        for trial in _expand_config(config, config_path.parent, output_directory, include_env_name=bool(variants))
    ]
    cells_by_directory: dict[Path, str] = {}
    for trial in trials:
        if trial.run_directory in cells_by_directory:
            raise FreshError(
                f"cells {cells_by_directory[trial.run_directory]!r} and {trial.cell!r} would share "
                f"{trial.run_directory}: their names must differ in more than letter case or punctuation"
            )
        cells_by_directory[trial.run_directory] = trial.cell
    return trials


def _expand_config(
    config: StudyConfig, config_directory: Path, output_directory: Path, *, include_env_name: bool
) -> Iterator[Trial]:
    env = str(config_directory / config.game) if config.game.lower().endswith(".toml") else config.game
    env_name = load_env_spec(env).name
    if config.teacher:
        find_teacher(config.teacher, env_name)
    preset_overrides = collect_overrides(env_name, config.preset)
    label_job, teacher, max_labels = None, config.teacher, config.labels
    start_from = config_directory / config.start_from if config.start_from else None
    if config.label_once:
        if start_from or not teacher:
            raise FreshError("label_once needs a teacher, and no start_from")
        name_parts = filter(None, (env_name, config.preset, teacher, max_labels, "labels"))
        run_directory = _format_run_directory(output_directory, *name_parts)
        _validate_overrides(preset_overrides, run_directory)
        label_job = SharedLabelJob(
            run_directory, Path(f"{run_directory}.zip"), env, preset_overrides, teacher, max_labels
        )
        teacher, max_labels, start_from = None, None, label_job.bundle_path
    if config.labels_from:
        if start_from:
            raise FreshError("labels_from excludes label_once and start_from")
        source_directory = config_directory / config.labels_from
        run_directory = _format_run_directory(output_directory, env_name, "from", source_directory.name, "labels")
        start_from = Path(f"{run_directory}.zip")
        label_job = SharedLabelJob(run_directory, start_from, env, {}, None, None, source_directory)
    options = LaunchOptions(
        steps=config.steps,
        teacher=teacher,
        max_labels=max_labels,
        start_from=start_from,
        has_final_score=False,
        raise_on_signal=True,
    )
    for cell, cell_settings in config.cells.items():
        cell_overrides = preset_overrides | flatten_settings(config.settings) | flatten_settings(cell_settings)
        directory_prefix = _format_run_directory(output_directory, *([env_name] if include_env_name else []), cell)
        for seed in dict.fromkeys(config.seeds):
            run_directory, overrides = Path(f"{directory_prefix}-{seed}"), cell_overrides | {"seed": seed}
            _validate_overrides(overrides, run_directory)
            yield Trial(cell, run_directory, env, overrides, options, label_job)


def _format_run_directory(output_directory: Path, *name_parts: object) -> Path:
    """The last component is the run's name on servers, so it includes the study's name."""
    name = " ".join(map(str, (output_directory.name, *name_parts)))
    return output_directory / re.sub(r"[^a-z0-9.]+", "-", name.lower())


def _validate_overrides(overrides: SettingOverrides, run_directory: Path) -> None:
    apply_overrides(overrides, Settings())
    if manifest := RunLocation.from_directory(run_directory).find_manifest():
        validate_overrides_match(overrides, manifest.settings)
