"""One learner and many actors of a slow environment, as threads of this process, on the embedded backends.

python benchmarks/many_actors.py [--seconds S] [ACTOR_COUNT...]

An actor takes 50 steps/s. A pause after each update limits the learner to what about 8 actors supply, which leaves
processor time for the actors' threads. A simulated teacher keeps the FNN trainer asking for recordings.
"""

import argparse
import resource
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from prometheus_client import REGISTRY

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from counting_store import CountingStore
from freshrl.actor.service import ActorService
from freshrl.fnn_trainer.service import FnnTrainerService
from freshrl.learner.service import LearnerService
from freshrl.messaging.service import run_service
from freshrl.networks.device import initialize_process
from freshrl.runs.location import RunLocation
from freshrl.runtime.logging import configure_logging
from freshrl.teachers.client import TeacherClient
from in_process_run import InProcessRun

SETTINGS = {"learner.samples_per_step": 0.5, "learner.replay_steps": 200_000, "learner.warmup_steps": 1000}
LEARNER_STEPS_PER_SECOND = 400
ANSWERS_PER_MINUTE = 60
WARMUP_STEPS = 4000
MAX_POLLS_PER_SECOND = 200
"""Of all idle actors together, because they share one interpreter."""


def measure_actors(run: InProcessRun, actor_count: int, seconds: float) -> str:
    stop_event, settings = threading.Event(), run.manifest.settings.learner
    shared_store, *actor_stores = stores = [CountingStore(run.store) for _ in range(actor_count + 1)]
    learner_context, trainer_context, *actor_contexts = (
        replace(run.create_service_context(), store=store) for store in (shared_store, *stores)
    )
    learner = LearnerService(learner_context, run.run_stats, 1, run.rng.spawn(1)[0])
    trainer = FnnTrainerService(trainer_context, 1, run.rng.spawn(1)[0])
    actors = [ActorService(context, run.rng.spawn(1)[0], stop_event.is_set) for context in actor_contexts]
    update_agent = learner.trainer.update

    def update_and_pause() -> None:
        update_agent()
        time.sleep(settings.batch / settings.samples_per_step / LEARNER_STEPS_PER_SECOND)

    def read_totals() -> Counter[str]:
        steps = Counter(
            played=REGISTRY.get_sample_value("freshrl_actor_steps_total"),
            skipped=REGISTRY.get_sample_value("freshrl_learner_skipped_steps_total"),
            used=learner.trainer.trained_steps,
        )
        return sum((store.get_totals() for store in stores), steps)

    learner.trainer.update = update_and_pause
    with run.serve_labeling() as base_url, ThreadPoolExecutor(actor_count + 3) as executor:
        link = run.create_link(base_url, "teacher", "teacher")
        teacher = TeacherClient(
            "toy_envs:image_teacher", link, stop_event, max_labels=None, answers_per_minute=ANSWERS_PER_MINUTE
        )
        idle_seconds = max(0.06, actor_count / MAX_POLLS_PER_SECOND)
        futures = [executor.submit(run_service, stop_event, service) for service in (learner, trainer)]
        futures.append(executor.submit(teacher.run))
        futures += [executor.submit(run_service, stop_event, actor, idle_seconds) for actor in actors]
        try:
            while learner.trainer.trained_steps < WARMUP_STEPS and not any(future.done() for future in futures[:2]):
                time.sleep(0.5)
            initial_totals = read_totals()
            time.sleep(seconds)
            totals = read_totals() - initial_totals
        finally:
            stop_event.set()
    for future in futures:
        future.result()
    played_count, active_count = totals["played"], sum(bool(store.get_totals()) for store in actor_stores)
    return (
        f"{actor_count} actors, {active_count} ever active: {played_count / seconds:.0f} steps/s, "
        f"{totals['used'] / played_count:.0%} used and {totals['skipped'] / played_count:.0%} skipped; for each step "
        f"{totals['bytes'] / played_count:,.0f} bytes and {totals['requests'] / played_count:.3f} store requests"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("actor_counts", nargs="*", type=int, default=[10, 100], metavar="ACTOR_COUNT")
    parser.add_argument("--seconds", type=float, default=40, help="of each measurement")
    arguments = parser.parse_args()
    _, max_open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_open_files, max_open_files))
    configure_logging("warning")
    sys.setswitchinterval(0.0005)  # the learner releases the GIL often, and would wait 5 ms each time to regain it
    for count in arguments.actor_counts:
        with tempfile.TemporaryDirectory() as directory:
            location, rng = RunLocation.from_directory(directory), initialize_process(threads=1, seed=[0])
            with closing(InProcessRun(location, "toy_envs:SlowImage-v0", SETTINGS, rng)) as run:
                print(measure_actors(run, count, arguments.seconds), flush=True)
