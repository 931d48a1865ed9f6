"""Connects a query source to the bus: recordings and refill requests in, clips and recording requests out."""

import math
from collections.abc import Callable

import structlog

from freshrl.contracts import object_keys
from freshrl.contracts.array_dict import are_finite
from freshrl.contracts.errors import ObjectNotFoundError
from freshrl.contracts.experience import Recording
from freshrl.contracts.messages import LabelRequest, QueueRefillRequest, RecordingReady
from freshrl.contracts.sprite_sheet import encode_sprite_sheet
from freshrl.feedback.network import FeedbackNetwork
from freshrl.fnn_trainer.clip_extraction import ExtractedClip
from freshrl.fnn_trainer.query_sources import QuerySource
from freshrl.fnn_trainer.recording_scheduler import RecordingScheduler
from freshrl.messaging.service import ServiceContext

LABEL_REQUEST_TIMEOUT_SECONDS = 10

log = structlog.get_logger()


class QueryDispatcher:
    def __init__(self, context: ServiceContext, source: QuerySource, clock: Callable[[], float]) -> None:
        self._context, self._source, self._clock = context, source, clock
        self._latest_request: QueueRefillRequest | None = None
        self._served_request: QueueRefillRequest | None = None
        self._served_time = -math.inf
        self._recording_scheduler = RecordingScheduler(context.bus_client, clock)

    def step(self, fnn: FeedbackNetwork) -> bool:
        """Returns True if a recording arrived."""
        bus_client = self._context.bus_client
        self._recording_scheduler.receive_requests()
        has_recordings = bus_client.drain(RecordingReady, self._handle_recording) > 0
        if request := bus_client.poll_broadcast(QueueRefillRequest) or self._latest_request:
            self._latest_request = request
            if request.question_count and self._is_current(request):
                self._send_label_request(fnn, request)
        self._recording_scheduler.grant_credits(self._source.get_recording_request(request) if request else None)
        return has_recordings

    def _handle_recording(self, message: RecordingReady) -> None:
        store = self._context.store
        try:
            recording = Recording.from_bytes(store.get(message.key), self._context.manifest.env.vector_size)
        except ObjectNotFoundError:
            return  # a redelivered message: a recording is deleted once it is read
        if are_finite(recording.frames):
            self._source.add_recording(recording)
        else:
            log.warning("recording with a NaN or infinite observation skipped", key=message.key)
        store.delete(message.key)

    def _is_current(self, request: QueueRefillRequest) -> bool:
        """False if `request` may predate the last `LabelRequest`, in which case serving it would overfill the queue."""
        if self._served_request is None or request.last_clip_number != self._served_request.last_clip_number:
            return True
        return request is not self._served_request and self._clock() > self._served_time + LABEL_REQUEST_TIMEOUT_SECONDS

    def _send_label_request(self, fnn: FeedbackNetwork, request: QueueRefillRequest) -> None:
        tasks = []
        for extracted in self._source.select_clips(fnn, request):
            if create_clip_id := self._context.create_clip_id:
                extracted.task.id = create_clip_id(extracted.clip)
            self._store_clip(extracted)
            tasks.append(extracted.task)
        if tasks:
            self._context.bus_client.send(LabelRequest(clips=tasks))
            self._served_request, self._served_time = request, self._clock()

    def _store_clip(self, extracted: ExtractedClip) -> None:
        store, (task, clip, privileged_state) = self._context.store, extracted
        store.put(object_keys.format_clip_key(task.id), clip.to_bytes())
        if privileged_state:
            store.put(object_keys.format_privileged_state_key(task.id), privileged_state.to_bytes())
        elif clip.rendered_steps == list(range(len(clip.actions))):
            # People should not wait for the encoding. A stored sprite sheet has exactly one frame for each step.
            store.put(object_keys.format_sprite_sheet_key(task.id), encode_sprite_sheet(clip.rgb_frames))
