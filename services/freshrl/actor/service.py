"""The actor's message loop."""

import time
from collections import deque
from collections.abc import Callable
from uuid import uuid4

import numpy as np
from prometheus_client import Counter

from freshrl.actor.rollout_worker import RolloutWorker
from freshrl.agents.advice import split_policy_weights
from freshrl.contracts import object_keys
from freshrl.contracts.artifacts import FnnHeader, PolicyHeader
from freshrl.contracts.messages import (
    ActorHeartbeat,
    ChunkCost,
    ChunkReady,
    FnnReady,
    PolicyReady,
    RecordingCredit,
    RecordingCreditRequest,
    RecordingOffer,
    RecordingReady,
    RecordingRequest,
    RolloutCredit,
    RolloutCreditRequest,
    RolloutOffer,
)
from freshrl.evaluation.evaluator import Evaluator
from freshrl.messaging.credit_account import CreditAccount
from freshrl.messaging.service import ServiceContext
from freshrl.messaging.subscriber import ArtifactSubscriber

MAX_CHUNKS_WITHOUT_LEARNER = 8
"""While no `RolloutOffer` arrives, only this many of the chunks collected for recordings are stored."""
MIN_EVALUATOR_SECONDS = 0.2
HEARTBEAT_SECONDS = 3

STEPS_METRIC = Counter("freshrl_actor_steps", "Environment steps collected for training")
ROLLOUT_SECONDS_METRIC = Counter("freshrl_actor_playing_seconds", "Time spent collecting them")


class ActorService:
    def __init__(
        self,
        context: ServiceContext,
        rng: np.random.Generator,
        is_stopping: Callable[[], bool] = lambda: False,
        evaluator: Evaluator | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._context, self._is_stopping, self._evaluator = context, is_stopping, evaluator
        self._clock = clock
        self._worker = RolloutWorker(context.manifest, rng)
        self.behavior_policy = self._worker.behavior_policy
        self._policy = ArtifactSubscriber(context, PolicyReady, "policy", PolicyHeader)
        self._fnn = ArtifactSubscriber(context, FnnReady, "fnn", FnnHeader)
        self.actor_id, bus_client = uuid4().hex, context.bus_client
        self._rollouts = CreditAccount(bus_client, self.actor_id, RolloutOffer, RolloutCreditRequest, RolloutCredit)
        self._recordings = CreditAccount(
            bus_client, self.actor_id, RecordingOffer, RecordingCreditRequest, RecordingCredit
        )
        self._recording_request: RecordingRequest | None = None
        self._recording_end_time = 0.0
        self._chunks_since_offer = 0
        self._outbox: deque[tuple[ChunkReady | RecordingReady, bytes]] = deque()

    def step(self) -> bool:
        """Collect at most one chunk, then give the evaluator a time slice. Weights are fetched only for these."""
        start_time = self._clock()
        if not self._evaluator or self._evaluator.is_leader:  # every labeling replica receives each heartbeat
            self._context.bus_client.broadcast(ActorHeartbeat(), HEARTBEAT_SECONDS)
        self._exchange_messages()
        if has_worked := bool(self._rollouts.unused_credit or self._recordings.unused_credit):
            self._load_new_weights()
            self._collect_chunk(self._get_recording_request())
            self._exchange_messages()
        if self._evaluator and self._evaluator.has_work and not self._is_stopping():
            self._load_new_weights()
            has_worked |= self._step_evaluator(self._evaluator, self._clock() - start_time)
        return has_worked

    def _step_evaluator(self, evaluator: Evaluator, collection_seconds: float) -> bool:
        if not self._policy.current:
            return False
        end_time = self._clock() + max(MIN_EVALUATOR_SECONDS, collection_seconds / 2)
        fnn = self.behavior_policy.fnn if self._fnn.current else None
        evaluator.can_search = not self._worker.is_env_slow  # the learner makes better use of scarce steps
        return evaluator.step(self._policy.current, fnn, lambda: self._clock() >= end_time or self._is_stopping())

    def _load_new_weights(self) -> None:
        if fnn := self._fnn.poll():
            self.behavior_policy.load_fnn_weights(fnn.arrays)
        if policy := self._policy.poll():
            self.behavior_policy.load_policy_weights(policy.arrays)
            # Unless a newer FNN exists, the policy's copy takes precedence, because search may have improved it.
            if (
                fnn_weights := split_policy_weights(policy.arrays)[1]
            ) and policy.header.fnn_version >= self._fnn.version:
                self.behavior_policy.load_fnn_weights(fnn_weights)

    def _exchange_messages(self) -> None:
        self._flush_outbox()  # a chunk precedes the credit request that reports it
        if offer := self._rollouts.exchange_messages():
            self.behavior_policy.anneal_exploration(offer.trained_steps)
            self._chunks_since_offer = 0
        self._recordings.exchange_messages()
        if request := self._context.bus_client.poll_broadcast(RecordingRequest):
            self._recording_request, self._recording_end_time = request, self._clock() + request.record_seconds

    def _get_recording_request(self) -> RecordingRequest | None:
        if credit := self._recordings.unused_credit:
            return credit.request
        return self._recording_request if self._clock() < self._recording_end_time else None

    def _collect_chunk(self, recording_request: RecordingRequest | None) -> None:
        start_time = self._clock()
        chunk, recordings = self._worker.collect_chunk(
            recording_request,
            policy_version=self._policy.version,
            fnn_version=self._fnn.version,
            label_count=self._fnn.current.header.label_count if self._fnn.current else 0,
            is_stopping=self._is_stopping,
        )
        cost = ChunkCost(steps=int(chunk.is_transition.sum()), seconds=self._clock() - start_time)
        STEPS_METRIC.inc(cost.steps)
        ROLLOUT_SECONDS_METRIC.inc(cost.seconds)
        self._chunks_since_offer += 1
        if self._rollouts.unused_credit or self._chunks_since_offer <= MAX_CHUNKS_WITHOUT_LEARNER:
            self._outbox.append((ChunkReady(key=object_keys.generate_key("chunks")), chunk.to_bytes()))
        for recording in recordings:
            self._outbox.append((RecordingReady(key=object_keys.generate_key("footage")), recording.to_bytes()))
        self._rollouts.use_credit(cost)
        self._recordings.use_credit(cost)

    def _flush_outbox(self) -> None:
        while self._outbox:
            message, data = self._outbox[0]
            self._context.store.put(message.key, data)
            self._context.bus_client.send(message)
            self._outbox.popleft()
