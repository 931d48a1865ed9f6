"""Builds one service of a run, and runs it in this process.

Each service is imported where it is built, so that the labeling service runs without torch.
"""

import socket
import threading
import time
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import joblib

from freshrl.contracts.errors import FreshError
from freshrl.messaging.client import TypedBusClient
from freshrl.messaging.service import ServiceContext, run_service
from freshrl.runs.location import RunLocation
from freshrl.runtime import MAX_LEARNER_THREADS
from freshrl.runtime.health_server import start_health_server
from freshrl.runtime.shutdown import ShutdownEvent
from freshrl.runtime.supervisor_pipe import notify_supervisor
from freshrl.storage.database import Database
from freshrl.storage.leader_lease import LeaderLease, find_min_epoch
from freshrl.storage.run_stats import RunStatsRepository


@dataclass(frozen=True, kw_only=True)
class ServeOptions:
    host: str
    port: int
    listener_descriptor: int | None
    """A listening socket inherited from the supervisor. The labeling service uses it in place of `port`."""
    thread_count: int | None
    wait_for_backends: bool
    health_port: int | None
    liveness_timeout_seconds: float


def serve(service: str, location: RunLocation, options: ServeOptions, shutdown_event: ShutdownEvent) -> None:
    if options.health_port:
        start_health_server(
            create_listener(options.host, options.health_port),
            lambda: time.monotonic() < shutdown_event.last_poll_time + options.liveness_timeout_seconds,
        )
    if service == "interactive-actor":
        start_service = partial(_serve_interactive_actor, location, options.host, shutdown_event)
    elif service != "labeling":
        start_service = partial(_serve_worker, service, location, options.thread_count, shutdown_event)
    elif options.listener_descriptor is None:
        start_service = partial(_serve_labeling, location, create_listener(options.host, options.port), shutdown_event)
    else:
        listener = socket.socket(fileno=options.listener_descriptor)
        start_service = partial(_serve_labeling, location, listener, shutdown_event)
    if options.wait_for_backends:
        from freshrl.runtime.retry import retry_until_available

        retry_until_available(start_service, shutdown_event)
    else:
        start_service()


def serve_final_evaluation(
    location: RunLocation, video_path: Path | None, deadline: float, shutdown_event: threading.Event
) -> None:
    from freshrl.envs.watchdog import watchdog
    from freshrl.evaluation.final_evaluation import run_final_evaluation
    from freshrl.evaluation.model_selection import ModelSelector
    from freshrl.networks.device import initialize_process

    initialize_process(threads=1, seed=None)
    watchdog.cancel_calls_when(shutdown_event.is_set)
    with closing(ModelSelector(*location.open())) as selector:
        for line in run_final_evaluation(selector, video_path, deadline, shutdown_event.is_set):
            notify_supervisor(line)


def create_listener(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise FreshError(f"cannot listen on port {port} of {host}: {error.strerror}. Choose another --port") from error


def _serve_labeling(location: RunLocation, listener: socket.socket, shutdown_event: threading.Event) -> None:
    from freshrl.labeling.service import LabelingService

    manifest = location.read_manifest()
    database = location.open_run_database(manifest)
    with closing(location.open_bus(manifest.run)) as bus:
        context = ServiceContext(manifest, TypedBusClient(bus), location.open_store())
        LabelingService(context, database).serve(listener, shutdown_event)


def _serve_worker(
    service: str, location: RunLocation, thread_count: int | None, shutdown_event: threading.Event
) -> None:
    thread_count = thread_count or (min(MAX_LEARNER_THREADS, joblib.cpu_count()) if service == "learner" else 1)
    manifest = location.read_manifest()
    with closing(location.open_bus(manifest.run)) as bus:
        context = ServiceContext(manifest, TypedBusClient(bus), location.open_store())
        database = location.open_run_database(manifest)
        if service == "actor":
            _serve_actor(context, database, thread_count, shutdown_event)
        else:
            _serve_trainer(service, context, database, thread_count, shutdown_event)


def _serve_actor(
    context: ServiceContext, database: Database, thread_count: int, shutdown_event: threading.Event
) -> None:
    from freshrl.actor.service import ActorService
    from freshrl.envs.watchdog import watchdog
    from freshrl.evaluation.evaluator import Evaluator
    from freshrl.evaluation.model_selection import ModelSelector
    from freshrl.networks.device import initialize_process

    # Actors have no ids, so each is seeded from the operating system: two must never collect the same episodes.
    rng = initialize_process(thread_count, seed=None)
    watchdog.cancel_calls_when(shutdown_event.is_set)
    watchdog.exit_if_uninterruptible(context.manifest.env.timeout_seconds)
    with closing(ModelSelector(context.manifest, context.store, database)) as selector:
        run_service(shutdown_event, ActorService(context, rng, shutdown_event.is_set, Evaluator(selector, rng)))


def _serve_interactive_actor(location: RunLocation, host: str, shutdown_event: threading.Event) -> None:
    from freshrl.actor.interactive_service import InteractiveActorService
    from freshrl.envs.watchdog import watchdog
    from freshrl.networks.device import initialize_process

    manifest, rng = location.read_manifest(), initialize_process(threads=1, seed=None)
    watchdog.cancel_calls_when(shutdown_event.is_set)
    watchdog.exit_if_uninterruptible(manifest.env.timeout_seconds)
    with closing(location.open_bus(manifest.run)) as bus, create_listener(host, 0) as listener:
        context = ServiceContext(manifest, TypedBusClient(bus), location.open_store())
        with closing(InteractiveActorService(context, listener, rng)) as service:
            run_service(shutdown_event, service)


def _serve_trainer(
    service: str, context: ServiceContext, database: Database, thread_count: int, shutdown_event: threading.Event
) -> None:
    """Run the learner or the FNN trainer under its leader lease."""
    from freshrl.fnn_trainer.service import FnnTrainerService
    from freshrl.learner.service import LearnerService
    from freshrl.networks.device import create_worker_thread, initialize_process

    manifest = context.manifest
    # A batch is too small to parallelize well, so the learner uses half of its threads to prefetch the next batches.
    prefetch_thread_count = thread_count // 2 if service == "learner" else 0
    lease = LeaderLease(database, manifest.run, service, min_epoch=find_min_epoch(context.store, service))
    with lease.hold(shutdown_event) as lease_epoch:
        seed = [manifest.settings.seed, lease_epoch, *service.encode()]
        rng = initialize_process(prefetch_thread_count or thread_count, seed=seed, gpu=True)
        if service == "fnn-trainer":
            run_service(shutdown_event, FnnTrainerService(context, lease_epoch, rng, shutdown_event.is_set))
        else:
            prefetcher = create_worker_thread(prefetch_thread_count) if prefetch_thread_count else None
            learner = LearnerService(context, RunStatsRepository(database, manifest.run), lease_epoch, rng, prefetcher)
            run_service(shutdown_event, learner)
            learner.close()
