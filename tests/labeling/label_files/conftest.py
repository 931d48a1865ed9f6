"""Runs to export from and to import into."""

import pytest

from freshrl.runs.location import RunLocation
from in_process_run import InProcessRun
from labeling.label_files.file_operations import LABELER_NAMES


@pytest.fixture
def labeled_run(make_run):
    """A run with three labelers, each with two current answers and a withdrawn label."""
    run = make_run(crowd__overlap=1)
    run.fill_queue()
    for name, verdict in zip(LABELER_NAMES, ("good", "bad", "unsure"), strict=True):
        labeler = run.create_labeler(name)
        task = run.task_queue.lease_task(labeler)
        better = (task.actions[0] + 1) % 3 if verdict == "bad" else None
        run.submit_answer(labeler, task.clip, 0, "action", verdict, better=better, comment="-1+1")
        run.submit_answer(labeler, task.clip, 1, "state", "good")
        run.submit_answer(labeler, task.clip, 1, "action", "good")
        run.submit_answer(labeler, task.clip, 1, "action", None)
    return run


@pytest.fixture
def make_other_run(run_directory, rng):
    """Creates additional runs. With the deployed backends, they share the first run's database."""
    runs = []

    def create_run(env_id="toy_envs:ContextualBandit-v0"):
        runs.append(InProcessRun(RunLocation.from_directory(f"{run_directory}-{len(runs)}"), env_id, {}, rng))
        return runs[-1]

    yield create_run
    for run in runs:
        run.close()
