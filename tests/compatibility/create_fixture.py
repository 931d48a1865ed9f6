"""Stores a tiny Bowling run as this version writes it, for every later version to open.

PYTHONPATH=tests/support python tests/compatibility/create_fixture.py tests/compatibility/format-N.tar.xz

Add a sample when a stored format or the schema changes. Never rewrite one.
"""

import json
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

import freshrl
from freshrl.contracts.array_dict import stack_arrays
from freshrl.contracts.artifacts import PolicyHeader
from freshrl.envs.episode_runner import EpisodeRunner
from freshrl.evaluation.jobs import run_job
from freshrl.evaluation.model_selection import ModelSelector
from freshrl.fnn_trainer import label_sync
from freshrl.networks.device import initialize_process
from freshrl.networks.inputs import NetworkInputs
from freshrl.runs.location import RunLocation
from freshrl.storage.artifacts import ArtifactSeries
from freshrl.storage.run_status import read_status
from in_process_run import InProcessRun


def compute_network_outputs(run_directory):
    """The agent's and the FNN's outputs for one state. They change if the weights are loaded differently."""
    agent, fnn = freshrl.load_policy(run_directory), freshrl.load_policy(run_directory, "fnn")
    runner = EpisodeRunner(agent.manifest.state_spec, seed=0)
    for action in 2, 2, 2, 1, 0:
        runner.step(action)
    inputs = NetworkInputs(stack_arrays([runner.state]))
    return [*agent.network(inputs)[0].tolist(), *fnn.network(inputs).action[0, 0].tolist()]


def write_sample(run_directory):
    label_sync.SAVE_COUNT_BOUNDS = 1, 1
    settings = {"view__size": 44, "actor__validation_episodes": 1, "labeling__queue_questions": 8}
    run = InProcessRun(RunLocation.from_directory(run_directory), "bowling", settings, initialize_process(1, [0]))
    run.fill_queue()
    labeler, verdicts = run.create_labeler(), np.random.default_rng(0)
    while task := run.task_queue.lease_task(labeler):
        for question in task.questions:
            run.submit_answer(labeler, task.clip, question.step, question.kind, str(verdicts.choice(["good", "bad"])))
        run.task_queue.finish_task(labeler, task.clip)
    run.step_services(run.labeling, run.trainer, until=lambda: run.store.list_keys("fnn"))
    run.step_services(run.learner, run.actor, until=lambda: run.learner.trainer.update_count > 30)
    run.learner.close()
    with closing(ModelSelector(run.manifest, run.store, run.database)) as selector:
        run_job(selector.validate(ArtifactSeries(run.store, "policy", PolicyHeader).read_latest()))
    for key in run.store.list_keys("policy")[:-1]:
        run.store.delete(key)
    status = read_status(run.manifest, run.database).model_dump(include={"steps", "updates", "labels"})
    run.close()
    return {"status": status, "outputs": compute_network_outputs(run_directory)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(sys.argv[1], "x:xz") as archive:
        Path(scratch, "expected.json").write_text(json.dumps(write_sample(Path(scratch, "sample"))))
        for name in "sample", "expected.json":
            archive.add(Path(scratch, name), name)
