"""Steps a run's services in a fixed order in this process, so that one seed gives one result.

Every source of variation is replaced: time by a clock that counts work, entropy by the run's seed, and parallel
arithmetic by one CPU thread. The keys of chunks and recordings stay random, because nothing depends on their values.
"""

import hashlib
import math
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

import numpy as np

from freshrl.actor.service import ActorService
from freshrl.contracts.experience import Clip
from freshrl.contracts.manifest import RunManifest
from freshrl.evaluation.evaluator import Evaluator
from freshrl.evaluation.final_evaluation import run_final_evaluation
from freshrl.evaluation.model_selection import ModelSelector
from freshrl.fnn_trainer.service import FnnTrainerService
from freshrl.labeling.service import LabelingService
from freshrl.learner.service import LearnerService
from freshrl.messaging.client import TypedBusClient
from freshrl.messaging.service import ServiceContext
from freshrl.networks.device import initialize_process
from freshrl.runs.layout import VIDEO_FILE
from freshrl.runs.overrides import apply_overrides
from freshrl.runtime.launch import Launch
from freshrl.storage.leader_lease import ROLES, LeaderLease, find_min_epoch
from freshrl.storage.run_stats import RunStatsRepository
from freshrl.teachers.client import TeacherClient

SECONDS_PER_STEP = 0.001
SECONDS_PER_TICK = 0.002
IDLE_SECONDS = 0.05
"""Simulated time of an iteration that collects no steps."""
IDLE_SLEEP_SECONDS = 0.01


class SimulatedClock:
    def __init__(self) -> None:
        self._seconds = 0.0

    def get_time(self) -> float:
        return self._seconds

    def advance(self, seconds: float = SECONDS_PER_TICK) -> float:
        """Also the actor's clock function: it is read after each step of a validation, which therefore takes time."""
        self._seconds += seconds
        return self._seconds


class SingleProcessRunner:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch

    def train(self, teacher_link: str | None) -> None:
        launch, max_steps = self._launch, self._launch.options.steps or math.inf
        with _start_services(launch, teacher_link) as step_services, launch.open_progress_report() as report_progress:
            while not launch.received_signals and (status := launch.read_status()).steps < max_steps:
                if launch.callbacks.should_stop(status):
                    break
                report_progress(status)
                step_services()

    def evaluate(self) -> list[str]:
        """It has no deadline, which would make the selected policy depend on the machine's speed."""
        location, signals = self._launch.location, self._launch.received_signals
        video_path = location.run_directory / VIDEO_FILE if self._launch.options.has_final_score else None
        (manifest, store, database), signal_count = location.open(), len(signals)
        with closing(database), closing(ModelSelector(manifest, store, database)) as selector:
            return run_final_evaluation(selector, video_path, math.inf, lambda: len(signals) > signal_count)


@contextmanager
def _start_services(launch: Launch, teacher_link: str | None) -> Iterator[Callable[[], None]]:
    """Yields a function that steps each service once, which collects at most one chunk."""
    location, options = launch.location, launch.options
    manifest, store, database = location.open()
    clock, stop_event, run_stats = SimulatedClock(), threading.Event(), RunStatsRepository(database, manifest.run)
    with closing(database), ExitStack() as stack:

        def is_stopping() -> bool:
            return bool(launch.received_signals)

        def create_context() -> ServiceContext:
            bus = stack.enter_context(closing(location.open_bus(manifest.run)))
            return ServiceContext(manifest, TypedBusClient(bus, clock.get_time), store)

        def create_clip_id(clip: Clip) -> str:
            """The id seeds the bootstrap masks and a teacher's noise. It includes the content, as runs share seeds."""
            return hashlib.blake2b(id_rng.bytes(16) + clip.to_bytes(), digest_size=16).hexdigest()

        leases = (LeaderLease(database, manifest.run, role, min_epoch=find_min_epoch(store, role)) for role in ROLES)
        learner_epoch, fnn_epoch = [stack.enter_context(lease.hold(stop_event)) for lease in leases]
        actor_rng, learner_rng, fnn_rng, id_rng = _seed_process([manifest.settings.seed, learner_epoch]).spawn(4)

        labeling = LabelingService(create_context(), database, clock.get_time)
        stack.enter_context(labeling.serve_http(launch.listener, stop_event))
        teacher = None
        if options.teacher and teacher_link:
            teacher = TeacherClient(
                options.teacher,
                teacher_link,
                stop_event,
                max_labels=options.max_labels,
                answers_per_minute=None,
                labeler_model=options.labeler_model,
                person_minutes=options.person_minutes,
            )
        fnn_context = replace(create_context(), create_clip_id=create_clip_id)
        fnn_trainer = FnnTrainerService(fnn_context, fnn_epoch, fnn_rng, is_stopping, clock.get_time)
        learner = LearnerService(
            create_context(), run_stats, learner_epoch, learner_rng, clock=clock.get_time, cpu_clock=clock.get_time
        )
        selector = stack.enter_context(closing(ModelSelector(manifest, store, database)))
        while not selector.lease.is_holder and not is_stopping():  # the lease of a killed actor has to expire
            time.sleep(IDLE_SLEEP_SECONDS)
        actor_context = replace(create_context(), manifest=_disable_time_budgets(manifest))
        evaluator = Evaluator(selector, actor_rng, clock.get_time)
        actor = ActorService(actor_context, actor_rng, is_stopping, evaluator, clock.advance)

        def step_services() -> None:
            start_step_count = run_stats.get_counters().steps
            labeling.step()
            while teacher and not teacher.is_done and not is_stopping() and teacher.step():
                pass
            labeling.step()
            fnn_trainer.step()
            actor.step()
            learner.step()  # the clock does not advance, so it makes every update that the replay ratio allows
            if step_count := run_stats.get_counters().steps - start_step_count:
                clock.advance(step_count * SECONDS_PER_STEP)
            else:
                clock.advance(IDLE_SECONDS)
                time.sleep(IDLE_SLEEP_SECONDS)

        yield step_services
        learner.close()


def _seed_process(seed: list[int]) -> np.random.Generator:
    """Also seeds the global generators, which an environment or a teacher may use."""
    random.seed(str(seed))
    np.random.seed(seed)
    return initialize_process(threads=1, seed=seed)


def _disable_time_budgets(manifest: RunManifest) -> RunManifest:
    """The budgets select the stepped environments and the recorded steps by measured durations."""
    overrides = {"actor.render_seconds": 0, "actor.chunk_seconds": 0}
    return manifest.model_copy(update={"settings": apply_overrides(overrides, manifest.settings)})
