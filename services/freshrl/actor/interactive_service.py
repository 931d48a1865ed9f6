"""The interactive actor plays the newest policy live, for one labeler at a time.

Consumes: `PolicyReady`, and a labeler's `LiveRequest`s, which the labeling service relays.
Produces: `InteractiveActorOffer`, `ChunkReady`, frames, and the clips of demonstrations.
"""

import math
import socket
import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from websockets import ConnectionClosed

from freshrl.actor.demonstration_recorder import DemonstrationRecorder
from freshrl.actor.live_rollout import LiveRollout
from freshrl.actor.live_server import LiveServer
from freshrl.actor.live_session import LiveSession
from freshrl.contracts import object_keys
from freshrl.contracts.artifacts import PolicyHeader
from freshrl.contracts.errors import BackendUnavailableError, FreshError
from freshrl.contracts.live_api import LiveEnd
from freshrl.contracts.messages import ChunkReady, PolicyReady
from freshrl.messaging.service import ServiceContext
from freshrl.messaging.subscriber import ArtifactSubscriber

ACCEPT_TIMEOUT_SECONDS = 0.2
BUS_POLL_SECONDS = 2
"""Loading a policy delays one frame, so it is not done for every version."""
LEARNER_TIMEOUT_SECONDS = 120
"""Chunks are dropped once no new policy has arrived for this long, because nothing would delete them."""


class InteractiveActorService:
    def __init__(
        self,
        context: ServiceContext,
        listener: socket.socket,
        rng: np.random.Generator,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        if "takeover" not in (feedback := context.manifest.settings.labeling.feedback):
            raise FreshError(f"an interactive actor needs 'takeover' in labeling.feedback, but this run has {feedback}")
        self._context, self._clock = context, clock
        self._rollout = LiveRollout(context.manifest, rng)
        self._recorder = DemonstrationRecorder(context.manifest.state_spec)
        self._policy = ArtifactSubscriber(context, PolicyReady, "policy", PolicyHeader)
        self._last_poll_time, self._last_policy_time = -math.inf, clock()
        self._session: LiveSession | None = None
        self._server = LiveServer(listener)

    def step(self) -> bool:
        """Wait briefly for a connection, or for the current one's next request."""
        try:
            self._poll_bus()
            if not self._session:
                self._accept_session()
            elif end := self._session.step():
                self._end_session(end)
            self._send_chunks()
        except ConnectionClosed, BackendUnavailableError:
            if not self._session:
                raise
            self._end_session(LiveEnd(reason="unavailable"))
        return True

    def close(self) -> None:
        self._end_session(LiveEnd(reason="unavailable"))
        self._server.close()
        self._rollout.runner.close()

    def _poll_bus(self) -> None:
        if self._clock() >= self._last_poll_time + BUS_POLL_SECONDS:
            if policy := self._policy.poll():
                self._rollout.load_policy(policy)
                self._last_policy_time = self._clock()
            self._last_poll_time = self._clock()

    def _accept_session(self) -> None:
        offer = self._server.offer.model_copy(update={"fnn_version": self._rollout.fnn_version})
        self._context.bus_client.broadcast(offer)
        if connection := self._server.accept(ACCEPT_TIMEOUT_SECONDS):
            self._session = LiveSession(connection, self._rollout, self._recorder, self._context.store, self._clock)

    def _end_session(self, end: LiveEnd) -> None:
        """The episode continues in the next session. Clips that cannot be reported were never acknowledged."""
        if self._session:
            with suppress(ConnectionClosed, BackendUnavailableError):
                self._session.finish(end)
            self._session = None
            self._recorder.demonstrations.clear()
            self._rollout.end_chunk()
            self._server.release()

    def _send_chunks(self) -> None:
        while self._rollout.chunks:
            chunk = self._rollout.chunks.pop(0)
            if self._clock() < self._last_policy_time + LEARNER_TIMEOUT_SECONDS:
                message = ChunkReady(key=object_keys.generate_key("chunks"))
                self._context.store.put(message.key, chunk.to_bytes())
                self._context.bus_client.send(message)
