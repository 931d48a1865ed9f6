"""Memory use, disk use and latencies, at the typical run size and at ten times that size.

Large runs are made by storing a few real chunks, or a few real labels, repeatedly. Nothing in freshrl shares
memory between chunks or between labels, so copies cost as much as distinct data.
"""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from uuid import uuid4

import gymnasium as gym
import httpx
import numpy as np

import freshrl as library
from freshrl.actor.rollout_worker import RolloutWorker
from freshrl.contracts import object_keys
from freshrl.contracts.artifacts import FeedbackBufferHeader
from freshrl.contracts.labels import LabelRevision
from freshrl.contracts.messages import QueueRefillRequest, RecordingRequest
from freshrl.feedback.training import FeedbackNetworkTrainer
from freshrl.fnn_trainer.label_sync import LabelSynchronizer
from freshrl.fnn_trainer.query_strategies.uncertainty import UncertaintySampling
from freshrl.networks.device import initialize_process
from freshrl.runs.create import create_run
from freshrl.runs.location import RunLocation
from freshrl.runtime.launch_options import LaunchOptions
from freshrl.storage import run_stats
from freshrl.storage.artifacts import ArtifactSeries
from run_process import RunProcess, find_child_process, start_cli, start_run, wait_for_success

DQN_VIEW_OVERRIDES = {"view.size": 84, "view.crop": False, "view.frames": 4}
ANSWERS_PER_REVISION = 10


def measure_seconds(function: Callable[[], object], repeats: int = 1) -> float:
    def measure_once() -> float:
        start_time = time.perf_counter()
        function()
        return time.perf_counter() - start_time

    return median(measure_once() for _ in range(repeats))


def run_cli(*arguments: object) -> None:
    wait_for_success(start_cli(*arguments))


def create_api_client(run: RunProcess) -> httpx.Client:
    base_url, _, token = run.links.label_url.rstrip("/").partition("/label/")
    return httpx.Client(base_url=f"{base_url}/api", headers={"Authorization": f"Bearer {token}"}, timeout=60)


def measure_label_to_reward_seconds(run: RunProcess) -> float:
    """From the answer that triggers retraining until the learner reports that FNN. Verdicts are arbitrary."""
    api, answer_paths, version = create_api_client(run), [], run.get_status().fnn_version
    run.wait_until(lambda _: api.post("tasks").json())
    task = api.post("tasks").json()
    for step in range(len(task["actions"])):
        answer_paths += [f"clips/{task['clip']}/steps/{step}/{kind}" for kind in ("action", "state")]
    for number, path in enumerate(answer_paths[: run.manifest.settings.fnn.retrain_answers + 1]):
        api.put(path, json={"verdict": "good" if number % 3 else "bad"}).raise_for_status()
        if number == 0:  # a run's first answer triggers training immediately
            run.wait_until(lambda status: status.fnn_version > version)
    return measure_seconds(lambda: run.wait_until(lambda status: status.fnn_version > version + 1))


def measure_large_replay(env_name: str, temporary_directory: Path, steps: int) -> Iterator[str]:
    location = RunLocation.from_directory(temporary_directory / uuid4().hex)
    replay_steps = int(steps * 1.08)  # each segment also stores its context frames
    create_run(env_name, location.run_directory, DQN_VIEW_OVERRIDES | {"learner.replay_steps": replay_steps})
    manifest, store, store_directory = location.read_manifest(), location.open_store(), location.run_directory / "store"
    worker = RolloutWorker(manifest, np.random.default_rng(0))
    source = [worker.collect_chunk()[0] for _ in range(8)]
    chunk_keys = [object_keys.generate_key("chunks") for _ in range(-(-steps // int(source[0].is_transition.sum())))]
    for number, name in enumerate(chunk_keys):
        if number < len(source):
            store.put(name, source[number].to_bytes())
        else:
            os.link(store_directory / chunk_keys[number % len(source)], store_directory / name)
    with location.open_database().write() as connection:
        connection.execute(run_stats.chunks.insert(), [{"run": manifest.run, "key": name} for name in chunk_keys])
    with start_run(env_name, location.run_directory) as run:
        resume_seconds = run.wait_until(lambda status: status.updates)
        yield f"{steps:,} stored steps of 84x84: training resumed after {resume_seconds:.1f} s"
        log_path = location.run_directory / "logs" / "learner.log"
        yield f"  replay restored after {run.wait_until(lambda _: 'replay restored' in log_path.read_text()):.1f} s"
        latency_seconds = measure_label_to_reward_seconds(run)
        yield f"  from the label that triggers retraining to rewards shaped by it: {latency_seconds:.1f} s"
        yield f"  the learner's memory: {find_child_process(run.process.pid, 'learner').memory_info().rss / 1e9:.2f} GB"
    disk_bytes = sum(path.stat().st_size for path in location.run_directory.rglob("*") if path.is_file())
    yield f"  disk: {disk_bytes / 1e6:,.0f} MB"
    yield f"  freshrl status: {measure_seconds(lambda: run_cli('status', location.run_directory), 5):.2f} s"


def measure_large_feedback_buffer(location: RunLocation) -> Iterator[str]:
    manifest, store, rng = location.read_manifest(), location.open_store(), initialize_process(1, [0])
    source = LabelSynchronizer(manifest, store)
    source.restore(0)
    recordings = RolloutWorker(manifest, rng).collect_chunk(RecordingRequest(include_privileged_state=False))[1]
    for count in 5000, 50_000:
        rows, source_arrays = np.arange(count) % len(source.buffer), source.buffer.export_state()
        arrays = {name: column[rows] for name, column in source_arrays.items() if not name.endswith("/data")}
        arrays |= {"id": np.arange(count), "duplicate_key": rng.integers(2**48, size=count)}
        for name in manifest.state_spec.frame_specs:
            data = source_arrays[f"{name}/data"]
            arrays[f"{name}/data"] = np.tile(data, count // len(source.buffer) + 1)
            arrays[f"{name}/ends"] = arrays[f"{name}/ends"] + np.arange(count) // len(source.buffer) * len(data)
        last_revision = source.contiguous_revision + count // ANSWERS_PER_REVISION
        for number in range(source.contiguous_revision + 1, last_revision + 1):
            path = location.run_directory / "store" / object_keys.format_revision_key(number)
            path.write_text(LabelRevision(number=number, labels=[]).model_dump_json())
        ArtifactSeries(store, "buffer", FeedbackBufferHeader).put(
            999, count, FeedbackBufferHeader(revision=last_revision), arrays
        )
        yield f"{count:,} labels: {measure_fnn_trainer(location, last_revision, recordings, rng)}"


def measure_import_and_export(location: RunLocation, temporary_directory: Path) -> Iterator[str]:
    """The run's real answers, as if many more workers had given them."""
    run_cli("labels", "export", location.run_directory, file := temporary_directory / "labels.csv")
    tasks = [line.partition(",")[0] for line in file.read_text().splitlines()[1:]]
    for count in 5000, 50_000:
        rows = (f"{tasks[n % len(tasks)]},{count} {n // len(tasks)},good\n" for n in range(count))
        file.write_text("task,worker,label\n" + "".join(rows))
        import_seconds = measure_seconds(lambda: run_cli("labels", "import", location.run_directory, file))
        export_seconds = measure_seconds(lambda: run_cli("labels", "export", location.run_directory, file))
        yield f"{count:,} new answers imported in {import_seconds:.1f} s, and all exported in {export_seconds:.1f} s"


def measure_fnn_trainer(location: RunLocation, revision: int, recordings: list, rng: np.random.Generator) -> str:
    manifest = location.read_manifest()
    labels, trainer = (
        LabelSynchronizer(manifest, location.open_store()),
        FeedbackNetworkTrainer(manifest.state_spec, manifest.settings.fnn, rng),
    )
    resume_seconds = measure_seconds(lambda: labels.restore(revision))
    retrain_seconds = measure_seconds(lambda: trainer.fit(labels.buffer, manifest.settings.fnn.retrain_answers), 3)
    strategy, refill_request = (
        UncertaintySampling(manifest, labels.buffer, rng),
        QueueRefillRequest(question_count=32, last_clip_number=0, needs_privileged_state=False),
    )
    for recording in recordings * 3:
        strategy.add_recording(recording)
    selection_seconds = measure_seconds(lambda: strategy.select_queries(trainer.fnn, refill_request), 3)
    return (
        f"the trainer resumes in {resume_seconds:.2f} s, retrains in {retrain_seconds:.2f} s "
        f"and selects queries in {selection_seconds:.2f} s"
    )


def measure_latencies(env_name: str, temporary_directory: Path) -> Iterator[str]:
    location = RunLocation.from_directory(temporary_directory / uuid4().hex)
    with start_run(env_name, location.run_directory) as run:
        api = create_api_client(run)
        yield f"From launch to the first clip: {run.wait_until(lambda _: api.post('tasks').json()):.1f} s"
    with start_run(env_name, location.run_directory, LaunchOptions(teacher="scripted", max_labels=200)) as run:
        run.wait_until(lambda status: status.labels >= 200)
    yield f"freshrl --help: {measure_seconds(lambda: run_cli('--help'), 5):.2f} s"
    yield f"freshrl status: {measure_seconds(lambda: run_cli('status', location.run_directory), 5):.2f} s"
    yield from measure_large_feedback_buffer(location)
    yield from measure_import_and_export(location, temporary_directory)
    load_seconds = measure_seconds(lambda: library.load_policy(location.run_directory), 5)
    yield f"load_policy, once torch is imported: {load_seconds * 1e3:.0f} ms"
    policy = library.load_policy(location.run_directory)
    env = gym.make(policy.manifest.env.env_id, frameskip=1, repeat_action_probability=0)
    observation, _ = policy.wrap(env).reset(seed=0)
    yield f"One policy call: {measure_seconds(lambda: policy(observation), 500) * 1e3:.2f} ms"
