"""The learner's message loop."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np
from prometheus_client import Counter, Gauge

from freshrl.agents.advice import split_policy_weights
from freshrl.agents.registry import create_agent
from freshrl.agents.trainer import OffPolicyTrainer
from freshrl.contracts import object_keys
from freshrl.contracts.artifacts import FnnHeader, PolicyHeader
from freshrl.contracts.messages import (
    ChunkReady,
    FnnReady,
    PolicyReady,
    RolloutCredit,
    RolloutCreditRequest,
    RolloutOffer,
)
from freshrl.feedback.network import build_fnn
from freshrl.learner.checkpointer import Checkpointer
from freshrl.learner.rate_limiter import RateLimiter
from freshrl.learner.replay_loader import ReplayLoader
from freshrl.messaging.credit_scheduler import CreditScheduler
from freshrl.messaging.service import ServiceContext
from freshrl.messaging.subscriber import ArtifactSubscriber
from freshrl.storage.artifacts import ArtifactSeries
from freshrl.storage.run_stats import RunStatsRepository

SLICE_SECONDS = 0.1
"""The longest that one `step` trains, or restores replay."""
INITIAL_RESTORE_SECONDS = 1
COUNTERS_SECONDS, CHECKPOINT_SECONDS = 1, 15
PUBLISH_SECONDS, MAX_PUBLISH_FRACTION = 1, 0.015
"""A policy is published this often, or less often if publishing would exceed this fraction of the time."""

UPDATES_METRIC = Counter("freshrl_learner_updates", "Gradient steps of the agent")
STARVED_SECONDS_METRIC = Counter("freshrl_learner_starved_seconds", "Time that the learner waited for steps")
REPLAY_STEPS_METRIC = Gauge("freshrl_learner_replay_steps", "Transitions in the replay buffer")


class LearnerService:
    def __init__(
        self,
        context: ServiceContext,
        run_stats: RunStatsRepository,
        lease_epoch: int,
        rng: np.random.Generator,
        prefetcher: Executor | None = None,
        clock: Callable[[], float] = time.monotonic,
        cpu_clock: Callable[[], float] = time.thread_time,
    ) -> None:
        self._context, self._run_stats, self._lease_epoch, self._clock = context, run_stats, lease_epoch, clock
        manifest, counters = context.manifest, run_stats.get_counters()
        self._settings, self._cpu_clock = manifest.settings.learner, cpu_clock
        self.trainer = OffPolicyTrainer(create_agent(manifest.state_spec, manifest.settings), rng, prefetcher)
        self._rate_limiter = RateLimiter(self._settings)
        self._scheduler = CreditScheduler(context.bus_client, RolloutCreditRequest, clock, max_credits_per_actor=2)
        self._replay_loader = ReplayLoader(context, run_stats, self.trainer, rng, clock)
        self._checkpointer = Checkpointer(context.store, self.trainer, self._create_header)
        self._fnn = ArtifactSubscriber(context, FnnReady, "fnn", FnnHeader)
        self._best_policies, self._best_key = ArtifactSeries(context.store, "best", PolicyHeader), ""
        self._policies = ArtifactSeries(context.store, "policy", PolicyHeader)

        self._version, self._step_count = self._policies.get_last_version(), counters.steps
        self._policy_key, self._published_versions = "", (-1, -1)
        self._starved_since: float | None = None
        self._loss: float | None = None
        self._checkpointer.restore(counters.updates, is_pretrained=bool(manifest.init_from))
        self._replay_loader.restore_chunks(INITIAL_RESTORE_SECONDS)
        self._last_counters_time = self._last_checkpoint_time = self._next_publish_time = clock()
        self._run_start_time = clock() - counters.seconds
        self._load_new_fnn()  # an advised policy includes it
        self._adopt_searched_fnn()
        self._publish_policy()
        self._update_counters()

    def step(self) -> bool:
        self._load_new_fnn()
        self._scheduler.receive_requests()
        has_worked = self._load_chunks()
        is_ready = self.trainer.replay.transition_count >= self._settings.warmup_steps and not self._is_waiting_for_fnn
        now = self._clock()
        if now >= self._next_publish_time:
            self._publish_policy()
        self._grant_credits()

        if self._starved_since is not None:
            STARVED_SECONDS_METRIC.inc(now - self._starved_since)
        has_worked |= is_ready and self._train()
        is_starved = not self._is_waiting_for_fnn and not (is_ready and self._rate_limiter.can_update)
        self._starved_since = self._clock() if is_starved else None

        if now >= self._last_counters_time + COUNTERS_SECONDS:
            self._update_counters()
        if now >= self._last_checkpoint_time + CHECKPOINT_SECONDS:
            self._adopt_searched_fnn()
            self._checkpointer.save()
            self._last_checkpoint_time = self._clock()
        return has_worked

    def close(self) -> None:
        self._checkpointer.save_and_wait()
        self._publish_policy()
        self._update_counters()

    @property
    def _is_waiting_for_fnn(self) -> bool:
        return self._settings.wait_for_fnn and not self._fnn.current

    def _grant_credits(self) -> None:
        cost, actor_settings = self._scheduler.mean_cost, self._context.manifest.settings.actor
        chunk_steps = max(1, cost.steps) if cost else actor_settings.envs * actor_settings.chunk_steps
        self._rate_limiter.chunk_seconds = cost.seconds if cost else 0
        missing_warmup_steps = self._settings.warmup_steps - self.trainer.replay.transition_count
        step_demand = 0 if self._is_waiting_for_fnn else max(self._rate_limiter.step_demand, missing_warmup_steps)
        self._scheduler.grant_credits(math.ceil(step_demand / chunk_steps))
        self._scheduler.send_messages(
            lambda offer_id: RolloutOffer(offer_id=offer_id, trained_steps=self.trainer.trained_steps),
            lambda limit: RolloutCredit(limit=limit),
        )

    def _load_new_fnn(self) -> None:
        if artifact := self._fnn.poll():
            manifest = self._context.manifest
            fnn = build_fnn(manifest.state_spec, manifest.settings.fnn, artifact.arrays)
            self.trainer.set_feedback_network(fnn, artifact.header.label_count)

    def _adopt_searched_fnn(self) -> None:
        """Take advice from the best policy's FNN, if parameter search derived it from the current one."""
        if not (best := self._best_policies.read_latest(after=self._best_key)):
            return
        self._best_key, fnn_weights, manifest = best.key, split_policy_weights(best.arrays)[1], self._context.manifest
        if fnn_weights and best.header.fnn_version == self._fnn.version:
            fnn = build_fnn(manifest.state_spec, manifest.settings.fnn, fnn_weights)
            self.trainer.set_feedback_network(fnn, best.header.labels)

    def _load_chunks(self) -> bool:
        self._replay_loader.restore_chunks(SLICE_SECONDS)
        message_count = self._context.bus_client.drain(ChunkReady, self._handle_chunk)
        self._replay_loader.delete_evicted_chunks()
        REPLAY_STEPS_METRIC.set(self.trainer.replay.transition_count)
        return message_count > 0 or self._replay_loader.is_restoring

    def _handle_chunk(self, message: ChunkReady) -> None:
        step_count = self._replay_loader.load_new_chunk(message.key)
        self._step_count += step_count
        self._rate_limiter.record_steps(step_count)

    def _train(self) -> bool:
        """Returns False if the rate limiter allowed no update."""
        end_time, has_updated = self._clock() + SLICE_SECONDS, False
        while self._rate_limiter.can_update and (start_time := self._clock()) < end_time:
            self.trainer.update()
            self._rate_limiter.record_update(self._clock() - start_time)
            UPDATES_METRIC.inc()
            has_updated = True
        return has_updated

    def _create_header(self) -> PolicyHeader:
        """Every call increments the version, so that no key is written twice."""
        self._version += 1
        if (loss := self.trainer.pop_mean_loss()) is not None:
            self._loss = loss
        return PolicyHeader(
            epoch=self._lease_epoch,
            version=self._version,
            steps=self._step_count,
            updates=self.trainer.update_count,
            labels=self._fnn.current.header.label_count if self._fnn.current else 0,
            fnn_version=self._fnn.version,
            trust=self.trainer.trust,
            loss=self._loss,
            seconds=self._clock() - self._run_start_time,
        )

    def _publish_policy(self) -> None:
        start_time, start_cpu_time = self._clock(), self._cpu_clock()
        if (self.trainer.update_count, self._fnn.version) != self._published_versions and not self._is_waiting_for_fnn:
            header, weights = self._create_header(), self.trainer.export_policy()
            self._policy_key = self._policies.put(self._lease_epoch, header.version, header, weights)
            self._published_versions = header.updates, header.fnn_version
        if self._policy_key:
            self._context.bus_client.broadcast(PolicyReady(key=self._policy_key))
        self._next_publish_time = start_time + max(
            PUBLISH_SECONDS, (self._cpu_clock() - start_cpu_time) / MAX_PUBLISH_FRACTION
        )

    def _update_counters(self) -> None:
        now = self._clock()
        self._run_stats.update_counters(
            updates=self.trainer.update_count,
            policy_version=object_keys.parse_version(self._policy_key) if self._policy_key else 0,
            fnn_version=self._fnn.version,
            elapsed_seconds=now - self._last_counters_time,
        )
        self._last_counters_time = now
