"""The labeling service's message loop and HTTP server."""

import gc
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn
from prometheus_client import Gauge

from freshrl.contracts.live_api import MAX_REQUEST_BYTES
from freshrl.contracts.messages import (
    ActorHeartbeat,
    InteractiveActorOffer,
    LabelRequest,
    QueueRefillRequest,
    RevisionResendRequest,
)
from freshrl.labeling.api.app import create_app
from freshrl.labeling.context import LabelingContext
from freshrl.labeling.outbox import Outbox
from freshrl.labeling.quality.weights import LabelerWeightUpdater
from freshrl.labeling.queue_sizing import QueueSizer, get_min_target
from freshrl.messaging.service import ServiceContext, run_service
from freshrl.storage.database import Database

POLL_SECONDS = 0.2
GC_THRESHOLD_OBJECTS = 50_000
"""The default of 2,000 is exceeded by the objects of concurrent requests, which reference counting frees anyway."""
GIL_SWITCH_SECONDS = 0.0005
"""A transaction waits this long for the GIL after each round trip to the database, while it holds row locks."""

QUEUED_QUESTIONS = Gauge("freshrl_labeling_queued_questions", "Questions waiting for a labeler, in the whole run")
CURRENT_ANSWERS = Gauge("freshrl_labeling_answers", "Answers that are not withdrawn, in the whole run")


class LabelingService:
    def __init__(
        self, context: ServiceContext, database: Database, clock: Callable[[], float] = time.monotonic
    ) -> None:
        labeling_context = LabelingContext(context.manifest, context.store, database)
        self._bus_client = context.bus_client
        self._labeler_repository = labeling_context.labeler_repository
        self._task_queue = labeling_context.task_queue
        self._run_monitor = labeling_context.run_monitor
        self._interactive_actors = labeling_context.interactive_actors
        self._outbox = Outbox(database, context, clock)
        self._weight_updater = LabelerWeightUpdater(database, context.manifest.run)
        self._queue_sizer = QueueSizer(get_min_target(context.manifest.settings.labeling), clock)
        self.app = create_app(labeling_context, clock)

    def step(self) -> bool:
        """Handle the bus. Answers arrive over HTTP instead, so they are accepted while the bus is down."""
        self._bus_client.drain(LabelRequest, lambda request: self._task_queue.enqueue_clips(request.clips))
        if self._outbox.is_flush_due:  # the queue of a crowd lasts several times as long as the outbox waits
            refill_request = self._build_refill_request()
            self._outbox.flush()  # before the refill request, so that the next questions come from an updated FNN
            self._bus_client.broadcast(refill_request)
        if self._bus_client.poll_broadcast(ActorHeartbeat):
            self._run_monitor.record_actor_heartbeat()
        if offer := self._bus_client.poll_broadcast(InteractiveActorOffer):
            self._interactive_actors.record_offer(offer)
        if resend_request := self._bus_client.poll_broadcast(RevisionResendRequest):
            self._outbox.restore_revision(resend_request.revision)
        self._weight_updater.update_weights_if_due()
        self._run_monitor.record_labeling_step()
        return False  # always sleep, so that the answers that arrive in the meantime share a revision

    def serve(self, listener: socket.socket, stop_event: threading.Event) -> None:
        """Run the HTTP server and the message loop until `stop_event` is set."""
        gc.freeze()  # a full collection would otherwise traverse every imported module, while requests wait
        gc.set_threshold(GC_THRESHOLD_OBJECTS)
        sys.setswitchinterval(GIL_SWITCH_SECONDS)
        with self.serve_http(listener, stop_event):
            run_service(stop_event, self, POLL_SECONDS)
        self._outbox.flush()

    @contextmanager
    def serve_http(self, listener: socket.socket, stop_event: threading.Event) -> Iterator[None]:
        """Run the HTTP server in a thread, which sets `stop_event` when it ends."""
        # No access log, because a page's URL contains a token.
        config = uvicorn.Config(
            self.app,
            log_level="warning",
            access_log=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=3,
            ws_max_size=MAX_REQUEST_BYTES,
            ws_per_message_deflate=False,  # frames are already compressed
        )
        server = uvicorn.Server(config)

        def run_http_server() -> None:
            try:
                server.run([listener])
            finally:
                stop_event.set()

        http_thread = threading.Thread(target=run_http_server)
        http_thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            http_thread.join()

    def _build_refill_request(self) -> QueueRefillRequest:
        """It requests questions once the queue is half empty. Also updates the gauges."""
        has_teacher, counts = self._labeler_repository.has_teacher(), self._labeler_repository.get_answer_counts()
        has_only_teachers = has_teacher and not self._labeler_repository.has_labels_from_people()
        size = self._queue_sizer.update_size(counts, has_only_teachers=has_only_teachers)
        question_count, last_clip_number = self._task_queue.get_queue_depth(for_teacher=has_teacher)
        CURRENT_ANSWERS.set(counts.labels + counts.unsure)
        QUEUED_QUESTIONS.set(question_count)
        return QueueRefillRequest(
            question_count=size.target - question_count if question_count <= size.target // 2 else 0,
            last_clip_number=last_clip_number,
            needs_privileged_state=has_teacher,
            can_wait=question_count > size.reserve,
        )
