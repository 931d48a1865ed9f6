"""Labeling latency: of the API with many labelers on two replicas, and of the page in Chromium.

python benchmarks/labeling_load.py [--replicas N] [--equal-priority] [LABELER_COUNT...]

Clips are real Bowling ones, stored again under new ids. The labelers' verdicts are arbitrary. Each labeler watches the
playback at the page's speed, and takes a second for each answer. An FNN trainer trains on the answers meanwhile, at the
lowest scheduling priority, because a deployment gives it other cores.
"""

import argparse
import asyncio
import itertools
import json
import os
import random
import resource
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock
from uuid import uuid4

import httpx
import numpy as np
import psutil
import sqlalchemy as sa
import uvloop
from playwright.sync_api import sync_playwright

from freshrl.actor.rollout_worker import RolloutWorker
from freshrl.contracts import object_keys
from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.labeler_api import Answer
from freshrl.contracts.labels import LabelRevision
from freshrl.contracts.messages import ClipTask, Question, RecordingRequest
from freshrl.contracts.playback import count_steps, get_shown_steps_per_second
from freshrl.contracts.sprite_sheet import encode_sprite_sheet
from freshrl.envs.config_file import load_env_spec
from freshrl.fnn_trainer.clip_extraction import LEAD_SECONDS, extract_clips
from freshrl.labeling.context import LabelingContext
from freshrl.labeling.labelers import OWNER
from freshrl.labeling.tables import answers
from freshrl.runs.create import create_run
from freshrl.runs.location import RunLocation
from run_process import start_cli

sys.path.append(str(Path(__file__).parents[1] / "scripts"))
import local_servers

MEASUREMENT_SECONDS, RAMP_SECONDS = 40, 10
QUESTION_STEPS = 20, 23, 26, 29
"""Four questions per clip. At a crowd's answer rate, the FNN trainer selects more than four."""
ANSWER_SECONDS = 1
SCORE_POLL_SECONDS = 15
GOLD_CLIPS = 50
PAGE_ANSWERS = 40


def create_run_with_clips(
    env_name: str, temporary_directory: Path, clip_count: int, steps: tuple[int, ...]
) -> tuple[RunLocation, LabelingContext]:
    location = RunLocation.from_directory(temporary_directory / uuid4().hex)
    create_run(env_name, location.run_directory)
    context = LabelingContext(*location.open())
    worker = RolloutWorker(context.manifest, np.random.default_rng(0))
    recordings = worker.collect_chunk(RecordingRequest(include_privileged_state=False))[1]
    questions = [Question(step=step, kind="action") for step in steps]
    source_clips = [
        (extracted.task, extracted.clip.to_bytes(), encode_sprite_sheet(extracted.clip.rgb_frames))
        for recording in recordings
        for extracted in extract_clips(recording, questions, context.manifest.state_spec)
    ]

    def store_clip(index: int) -> ClipTask:
        task, data, png = source_clips[index % len(source_clips)]
        task = task.model_copy(update={"id": uuid4().hex})
        context.store.put(object_keys.format_clip_key(task.id), data)
        context.store.put(object_keys.format_sprite_sheet_key(task.id), png)
        return task

    with ThreadPoolExecutor(4) as executor:
        context.task_queue.enqueue_clips(list(executor.map(store_clip, range(clip_count))))
    return location, context


@contextmanager
def start_service(location: RunLocation, service: str, *options: object) -> Iterator[psutil.Process]:
    process = start_cli("serve", service, "--run", location.run_directory, *options, start_new_session=True)
    try:
        yield psutil.Process(process.pid)
    finally:
        process.terminate()
        process.wait()


@contextmanager
def start_replicas(location: RunLocation, count: int) -> Iterator[dict[int, psutil.Process]]:
    """Yields the processes by port."""
    with ExitStack() as stack:
        ports = [local_servers.find_free_port() for _ in range(count)]
        replicas = {port: stack.enter_context(start_service(location, "labeling", "--port", port)) for port in ports}
        for port in ports:
            httpx.Client(transport=httpx.HTTPTransport(retries=8)).get(f"http://127.0.0.1:{port}/healthz", timeout=60)
        yield replicas


def set_lowest_priority(pid: int) -> None:
    """Linux first divides CPU time among sessions (autogroups), and each PostgreSQL backend has its own."""
    os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))  # its threads inherit the policy
    if (autogroup_path := Path(f"/proc/{pid}/autogroup")).exists():
        autogroup_path.write_text("19")


def get_answer_intervals(env: EnvSpec) -> list[float]:
    """For each of `QUESTION_STEPS`: the playback since the previous question, and `ANSWER_SECONDS`."""
    steps = QUESTION_STEPS[0] - count_steps(env, LEAD_SECONDS), *QUESTION_STEPS
    return [
        (end - start) / get_shown_steps_per_second(env) + ANSWER_SECONDS for start, end in itertools.pairwise(steps)
    ]


def read_cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def get_true_verdict(clip: str, step: int) -> str:
    return random.Random(f"{clip} {step}").choice(["good", "bad"])


def create_gold_labels(context: LabelingContext) -> None:
    owner = context.labeler_repository.authenticate_token(context.labeler_repository.invite_labeler(OWNER, "person"))
    for _ in range(GOLD_CLIPS):
        task = context.task_queue.lease_task(owner)
        for question in task.questions:
            answer = Answer(verdict=get_true_verdict(task.clip, question.step))
            context.answer_repository.set_answer(owner, task.clip, question.step, "action", answer)
        context.task_queue.finish_task(owner, task.clip)
    context.moderation.make_gold(GOLD_CLIPS * len(QUESTION_STEPS))


class LoadGenerator:
    """Writes raw HTTP, because a client library would compete with the replicas for CPU time."""

    def __init__(self, ports: list[int], answer_intervals: list[float]) -> None:
        self._answer_intervals = answer_intervals
        self._ports, self._start_time = ports, time.monotonic()
        self.latencies: list[float] = []
        self.acknowledged: dict[tuple[int, str, int], str] = {}
        self.leases: dict[str, list[tuple[float, float, int]]] = defaultdict(list)
        self.measured_answer_count = self.request_count = self.stopped_labeler_count = 0

    async def run_labeler(self, labeler_index: int, token: str) -> None:
        rng = random.Random(labeler_index)
        next_answer_time = self._start_time + rng.random() * sum(self._answer_intervals)
        await asyncio.sleep(next_answer_time - time.monotonic())
        next_poll_time = self._start_time + rng.random() * SCORE_POLL_SECONDS
        connections = [await asyncio.open_connection("127.0.0.1", port) for port in self._ports]

        async def send_request(method: str, path: str, body: str = "") -> bytes:
            (reader, writer), send_time = rng.choice(connections), time.monotonic()
            headers = f"Host: x\r\nAuthorization: Bearer {token}\r\nContent-Type: application/json"
            writer.write(
                f"{method} /api/{path} HTTP/1.1\r\n{headers}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
            )
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            reply = await reader.readexactly(int(head.partition(b"content-length:")[2].split(b"\r")[0] or 0))
            if not head.startswith(b"http/1.1 2"):
                raise RuntimeError(f"{method} {path}: {head[:12]} {reply}")
            self.request_count += 1
            if send_time > self._start_time + RAMP_SECONDS:
                self.latencies.append(time.monotonic() - send_time)
                self.measured_answer_count += method == "PUT"
            return reply

        while time.monotonic() < self._start_time + RAMP_SECONDS + MEASUREMENT_SECONDS:
            if not (task := json.loads(await send_request("POST", "tasks?details=true"))):
                self.stopped_labeler_count += 1  # it failed the gold checks, or the queue is empty
                return
            clip, lease_time = task["clip"], time.monotonic()
            await send_request("GET", f"clips/{clip}/pictures?rendered_only=true")
            for question, interval in zip(task["questions"], self._answer_intervals, strict=True):
                step, next_answer_time = question["step"], next_answer_time + interval
                await asyncio.sleep(next_answer_time - time.monotonic())
                verdict = get_true_verdict(clip, step) if rng.random() > 0.2 else rng.choice(["good", "bad"])
                await send_request("PUT", f"clips/{clip}/steps/{step}/action", json.dumps({"verdict": verdict}))
                self.acknowledged[labeler_index, clip, step] = verdict
                if time.monotonic() > next_poll_time:
                    next_poll_time += SCORE_POLL_SECONDS
                    await send_request("GET", "scores")
                if time.monotonic() > self._start_time + RAMP_SECONDS + MEASUREMENT_SECONDS:
                    break
            self.leases[clip].append((lease_time, time.monotonic(), labeler_index))
            await send_request("POST", f"clips/{clip}/finish")


def check_consistency(context: LabelingContext, load_generator: LoadGenerator, labeler_ids: list[int]) -> str:
    """Compares the acknowledged answers with the database and the published revisions."""
    with context.database.read() as connection:
        rows = connection.execute(sa.select(answers).where(answers.c.labeler.in_(labeler_ids))).all()
    stored = Counter((row.labeler, row.clip, row.step, row.verdict) for row in rows)
    acknowledged = Counter(
        (labeler_ids[labeler_index], *question, verdict)
        for (labeler_index, *question), verdict in load_generator.acknowledged.items()
    )
    revisions = (LabelRevision.model_validate_json(context.store.get(key)) for key in context.store.list_keys("labels"))
    unpublished = {row.id for row in rows if not row.checking} - {label.id for r in revisions for label in r.labels}
    gold, duplicate_lease_count = {row.clip for row in rows if row.checking}, 0
    for clip, leases in load_generator.leases.items():
        duplicate_lease_count += len(leases) - len({labeler_index for *_, labeler_index in leases})
        duplicate_lease_count += clip not in gold and any(
            later[0] < earlier[1] for earlier, later in itertools.pairwise(sorted(leases))
        )
    lost_count = (acknowledged - stored).total() + len(unpublished)
    return (
        f"of {len(acknowledged):,} answers {lost_count} lost and {(stored - acknowledged).total()} duplicated; "
        f"{duplicate_lease_count} slots leased twice"
    )


def measure_api_latency(
    env_name: str, temporary_directory: Path, count: int, replica_count: int = 2, has_equal_priority: bool = False
) -> Iterator[str]:
    intervals = get_answer_intervals(load_env_spec(env_name))
    with local_servers.run_servers() as (environment, _), mock.patch.dict(os.environ, environment):
        clip_count = int(count * (MEASUREMENT_SECONDS + RAMP_SECONDS) / sum(intervals)) + GOLD_CLIPS
        location, context = create_run_with_clips(env_name, temporary_directory, clip_count, QUESTION_STEPS)
        create_gold_labels(context)
        context.moderation.set_budget(10**6)
        tokens = [
            context.labeler_repository.invite_labeler(f"labeler {labeler_index}", "person")
            for labeler_index in range(count)
        ]
        with start_replicas(location, replica_count) as replicas, start_service(location, "fnn-trainer") as trainer:
            if not has_equal_priority:
                set_lowest_priority(trainer.pid)
            while not context.run_monitor.get_fnn_header():  # the first one, from the gold labels
                time.sleep(0.5)
            process_groups = list(replicas.values()), [trainer]
            initial_seconds = list(map(read_cpu_seconds, process_groups))
            load_generator = LoadGenerator(list(replicas), intervals)

            async def run_labelers() -> None:
                await asyncio.gather(*itertools.starmap(load_generator.run_labeler, enumerate(tokens)))

            uvloop.run(run_labelers())
            labeling_seconds, trainer_seconds = np.subtract(
                list(map(read_cpu_seconds, process_groups)), initial_seconds
            )
            time.sleep(2)
        median, p95 = np.percentile(load_generator.latencies, [50, 95]) * 1e3
        rate = load_generator.measured_answer_count / MEASUREMENT_SECONDS
        yield (
            f"{count} labelers, {rate:.0f} of {count / np.mean(intervals):.0f} answers/s: "
            f"median {median:.0f} ms, 95% within {p95:.0f} ms; {load_generator.stopped_labeler_count} got no task"
        )
        yield (
            f"  CPU time: {labeling_seconds / load_generator.request_count * 1e3:.2f} ms of labeling for each request, "
            f"and {trainer_seconds:.0f} s of the trainer"
        )
        labeler_ids = [context.labeler_repository.authenticate_token(token).id for token in tokens]
        yield f"  {check_consistency(context, load_generator, labeler_ids)}"


MEASURE_NEXT_CLIP_SCRIPT = """async () => {
  const canvas = document.getElementById("canvas");
  const resized = new Promise((resolve) => new MutationObserver(resolve).observe(canvas, { attributes: true }));
  const pressed = performance.now();
  dispatchEvent(new KeyboardEvent("keydown", { key: "g" }));
  await resized;
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return performance.now() - pressed;
}"""


def measure_page_latency(env_name: str, temporary_directory: Path) -> Iterator[str]:
    """Latency from the key press until the next clip is painted. Each clip's one question is answered immediately."""
    location, context = create_run_with_clips(env_name, temporary_directory, PAGE_ANSWERS + 2, QUESTION_STEPS[:1])
    with start_replicas(location, 1) as [port], sync_playwright() as playwright:
        page, latencies = (
            playwright.chromium.launch(executable_path=local_servers.find_system_chromium()).new_page(),
            [],
        )
        page.goto(f"http://127.0.0.1:{port}/label/{context.labeler_repository.invite_labeler(OWNER, 'person')}/")
        page.click("#start")
        page.select_option("#speed", "2")
        for _ in range(PAGE_ANSWERS):
            page.wait_for_selector("[data-state=asking]")
            latencies.append(page.evaluate(MEASURE_NEXT_CLIP_SCRIPT))
    yield f"From an answer to the next clip: median {np.median(latencies):.0f} ms, slowest {max(latencies):.0f} ms"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labeler_counts", nargs="*", type=int, default=[500], metavar="LABELER_COUNT")
    parser.add_argument("--replicas", type=int, default=2)
    parser.add_argument("--equal-priority", action="store_true", help="default: the trainer gets only idle CPU time")
    arguments = parser.parse_args()
    _, max_open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_open_files, max_open_files))
    for labeler_count in arguments.labeler_counts:
        with tempfile.TemporaryDirectory() as directory:
            for line in measure_api_latency(
                "bowling", Path(directory), labeler_count, arguments.replicas, arguments.equal_priority
            ):
                print(line, flush=True)
