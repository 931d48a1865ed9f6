"""Reads the data that a report shows from stored runs."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from freshrl.contracts.errors import FreshError
from freshrl.contracts.manifest import RunManifest
from freshrl.labeling.moderation import LabelerModeration
from freshrl.runs.evaluate import evaluate_run
from freshrl.runs.layout import EVALUATION_FILE, VIDEO_FILE
from freshrl.runs.location import RunLocation
from freshrl.runs.overrides import flatten_settings
from freshrl.storage.artifacts import read_validations
from freshrl.storage.database import Database
from freshrl.storage.evaluation_scores import find_agent_key, find_evaluation_score
from freshrl.storage.object_store import ObjectStore
from freshrl.storage.run_stats import RunStatsRepository
from freshrl.storage.run_status import read_status
from freshrl.studies.report import RunSummary

PASS_RATES_KEY = "kept"


def summarize_run(run_directory: Path, group: str) -> RunSummary:
    location = RunLocation.from_directory(run_directory)
    return _read_summary(location, *location.open(), group)


def summarize_and_group_runs(
    run_directories: Sequence[Path], on_message: Callable[[str], object] = lambda _: None
) -> list[RunSummary]:
    """A group's name is its source of labels, and the settings that vary among the runs.

    An agent that has no stored evaluation score is evaluated first.
    """
    runs = [(location, *location.open()) for location in map(RunLocation.from_directory, run_directories)]
    conditions = [_read_condition(manifest, database) for _, manifest, _, database in runs]
    keys = [
        key for key in conditions[0] if key == "labels" or len({str(condition[key]) for condition in conditions}) > 1
    ]
    groups = [", ".join(f"{key}: {condition[key]}" for key in keys) for condition in conditions]
    summaries = [_read_summary(*run, group) for run, group in zip(runs, groups, strict=True)]
    return [
        summary._replace(evaluation=_get_evaluation_score(location, summary.evaluation, on_message))
        for (location, *_), summary in zip(runs, summaries, strict=True)
    ]


def _get_evaluation_score(
    location: RunLocation, study_score: float | None, on_message: Callable[[str], object]
) -> float | None:
    """`study_score` may be that of an earlier agent, so it is used only if the current one cannot be evaluated."""
    store = location.open_store()
    if not (agent_key := find_agent_key(store)):
        return study_score
    if (score := find_evaluation_score(store, agent_key)) is not None:
        return score
    on_message(f"Evaluating {location.run_directory}")
    try:
        return evaluate_run(location.run_directory).mean
    except FreshError as error:
        on_message(f"Cannot evaluate {location.run_directory}: {error}")
        return study_score


def _read_summary(
    location: RunLocation, manifest: RunManifest, store: ObjectStore, database: Database, group: str
) -> RunSummary:
    status = read_status(manifest, database)
    evaluation_path, video_path = location.run_directory / EVALUATION_FILE, location.run_directory / VIDEO_FILE
    headers = read_validations(store, store.list_keys("validations"))
    validations = [(header, header.score) for header in headers if header.score is not None]
    evaluation = json.loads(evaluation_path.read_text()) if evaluation_path.exists() else {}
    return RunSummary(
        name=location.run_directory.name,
        env_name=manifest.env.name,
        group=group,
        seed=manifest.settings.seed,
        steps=status.steps,
        labels=status.labels,
        seconds=status.seconds,
        validation_by_steps=[(header.steps, score) for header, score in validations],
        validation_by_labels=[(header.labels, score) for header, score in validations],
        training_by_steps=RunStatsRepository(database, manifest.run).get_training_curve(),
        evaluation=evaluation.get("mean"),
        pass_rates=evaluation.get(PASS_RATES_KEY),
        video_path=video_path if video_path.exists() else None,
    )


def _read_condition(manifest: RunManifest, database: Database) -> dict[str, object]:
    """The experimental condition: everything that distinguishes two runs of an environment, except the seed."""
    labelers = [
        labeler for labeler in LabelerModeration(database, manifest.run).get_report().labelers if labeler.labels
    ]
    teachers = [labeler.name for labeler in labelers if labeler.role == "teacher"]
    sources = ["people"] if len(teachers) < len(labelers) else []
    if teachers:
        sources.append(f"simulated ({teachers[0] if len(teachers) == 1 else 'a crowd'})")
    settings = flatten_settings(manifest.settings.model_dump(exclude={"seed"}))
    return {
        "labels": " and ".join(sources) or "none",
        "arguments": manifest.env.arguments,
        "pretrained": bool(manifest.init_from),
        "changed": sorted({change.name for change in manifest.changes if change.steps and change.name in settings}),
        **settings,
    }
