"""Runs the incomplete trials of a study, and builds its report."""

import json
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import joblib

from freshrl.contracts.errors import FreshError
from freshrl.runs.create import create_run
from freshrl.runs.evaluate import evaluate_run, serialize_evaluation
from freshrl.runs.labels import export_run_labels
from freshrl.runs.layout import EVALUATION_FILE, VIDEO_FILE
from freshrl.runs.location import RunLocation
from freshrl.runtime.launch_options import SILENT, LaunchCallbacks
from freshrl.runtime.launch_process import LaunchFunction, LaunchProcess
from freshrl.runtime.launcher import label_run, launch_run
from freshrl.runtime.logging import configure_logging
from freshrl.studies.cliff import study
from freshrl.studies.confidence_pass_rate import compute_pass_rates
from freshrl.studies.config import BUILT_IN_STUDIES, SharedLabelJob, Trial, load_trials
from freshrl.studies.html import HtmlReport
from freshrl.studies.report import build_report
from freshrl.studies.shared_files import SharedFile
from freshrl.studies.summaries import PASS_RATES_KEY, summarize_run

LABEL_SET_POLL_SECONDS = 2


class _Task(NamedTuple):
    description: str
    function: LaunchFunction[None]


def run_study(
    name: str, output_directory: Path, job_count: int = 1, *, callbacks: LaunchCallbacks = SILENT
) -> HtmlReport:
    """`name` is a built-in study or a .toml file. If `job_count` exceeds 1, trials run in silent worker processes."""
    if name == "cliff":
        return study.run_cliff_study(callbacks.on_message)
    run_shard(name, output_directory, job_count, callbacks=callbacks)
    return report_study(name, output_directory)


def run_shard(
    name: str,
    output_directory: Path,
    job_count: int = 1,
    *,
    shard_index: int = 0,
    shard_count: int = 1,
    callbacks: LaunchCallbacks = SILENT,
) -> None:
    """Run every `shard_count`th trial. The first shard creates the shared label sets, and the others wait for them."""
    if not 0 <= shard_index < shard_count:
        raise FreshError(f"--shard={shard_index} is invalid: expected an index in [0, --shards={shard_count})")
    trials = load_trials(_find_config(name), output_directory)
    pending = {index: trial for index, trial in enumerate(trials) if not _is_complete(trial)}
    if shard_index == 0:
        label_jobs = {job.bundle_path: job for trial in pending.values() if (job := trial.label_job)}
        label_tasks = [
            _Task(
                f"Collecting the labels that every cell starts from, in {job.run_directory}",
                partial(run_label_job, job),
            )
            for job in label_jobs.values()
            if not _get_bundle(job).download()
        ]
        _run_tasks(label_tasks, job_count, callbacks)
    trial_tasks = [
        _Task(f"Run {index + 1} of {len(trials)}: {trial.cell}, in {trial.run_directory}", partial(run_trial, trial))
        for index, trial in pending.items()
        if index % shard_count == shard_index
    ]
    _run_tasks(trial_tasks, job_count, callbacks)


def report_study(name: str, output_directory: Path) -> HtmlReport:
    """Raises `FreshError` if a trial is incomplete."""
    config_path = _find_config(name)
    trials = load_trials(config_path, output_directory)
    if incomplete_names := [trial.run_directory.name for trial in trials if not _is_complete(trial)]:
        raise FreshError(
            f"{len(incomplete_names)} of the study's {len(trials)} runs are incomplete: {', '.join(incomplete_names)}"
        )
    for trial in trials:
        _get_trial_file(trial, VIDEO_FILE).download()
    return build_report(config_path.stem, [summarize_run(trial.run_directory, trial.cell) for trial in trials])


def run_label_job(job: SharedLabelJob, *, callbacks: LaunchCallbacks = SILENT) -> None:
    if job.source_directory and not RunLocation.from_directory(job.source_directory).get_status().labels:
        raise FreshError(f"labels_from={job.source_directory.name!r} is a run without labels")
    create_run(job.env, job.run_directory, job.overrides)
    if job.teacher:
        label_run(job.run_directory, teacher=job.teacher, max_labels=job.max_labels, callbacks=callbacks)
    export_run_labels(job.source_directory or job.run_directory, job.bundle_path, on_warning=callbacks.on_message)
    _get_bundle(job).upload()


def run_trial(trial: Trial, *, callbacks: LaunchCallbacks = SILENT) -> None:
    """Train and evaluate. `EVALUATION_FILE` is written last, and marks the trial as complete."""
    if trial.label_job and not (bundle := _get_bundle(trial.label_job)).download():
        callbacks.on_message(f"Waiting for shard 0 to create the label set in {trial.label_job.run_directory.name}")
        while not bundle.download():
            time.sleep(LABEL_SET_POLL_SECONDS)
    evaluation_file, video_file = _get_trial_file(trial, EVALUATION_FILE), _get_trial_file(trial, VIDEO_FILE)
    evaluation_file.delete()
    video_file.delete()
    launch_run(trial.env, trial.run_directory, trial.options, trial.overrides, callbacks=callbacks)
    with callbacks.open_status_line() as update_status_line:
        evaluation = evaluate_run(
            trial.run_directory,
            video_path=video_file.path,
            on_progress=update_status_line,
            initialize_worker=configure_logging,
        )
    location = RunLocation.from_directory(trial.run_directory)
    pass_rates = compute_pass_rates(location.read_manifest(), location.open_store())
    video_file.upload()
    evaluation_file.path.write_text(json.dumps(serialize_evaluation(evaluation) | {PASS_RATES_KEY: pass_rates}))
    evaluation_file.upload()


def _find_config(name: str) -> Path:
    if name == "cliff":
        raise FreshError("the cliff study runs in one process, so it takes neither --shards nor --report-only")
    if name not in BUILT_IN_STUDIES and not name.lower().endswith(".toml"):
        raise FreshError(f"unknown study {name!r}: use cliff, {', '.join(sorted(BUILT_IN_STUDIES))} or a .toml file")
    return BUILT_IN_STUDIES.get(name, Path(name))


def _get_bundle(job: SharedLabelJob) -> SharedFile:
    return SharedFile(job.run_directory, job.bundle_path)


def _get_trial_file(trial: Trial, name: str) -> SharedFile:
    return SharedFile(trial.run_directory, trial.run_directory / name)


def _is_complete(trial: Trial) -> bool:
    location = RunLocation.from_directory(trial.run_directory)
    return (
        _get_trial_file(trial, EVALUATION_FILE).download()
        and location.find_manifest() is not None
        and location.get_status().steps >= (trial.options.steps or 0)
    )


def _run_tasks(tasks: Sequence[_Task], job_count: int, callbacks: LaunchCallbacks) -> None:
    """No task starts after a failure or Ctrl-C."""
    if job_count == 1:
        for task in tasks:
            callbacks.on_message(task.description)
            task.function(callbacks=callbacks)
        return
    has_failed, cores_per_job = threading.Event(), max(1, joblib.cpu_count() // job_count)

    def run_in_worker(task: _Task) -> None:
        if has_failed.is_set():
            return
        try:
            callbacks.on_message(task.description)
            with LaunchProcess(task.function, max_cores=cores_per_job) as worker:
                worker.wait_for_result()
        except BaseException:
            has_failed.set()
            raise

    with ThreadPoolExecutor(job_count) as executor:
        list(executor.map(run_in_worker, tasks))
