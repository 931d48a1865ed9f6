"""The FNN trainer's message loop."""

import math
import time
from collections import deque
from collections.abc import Callable

import numpy as np
import structlog
from prometheus_client import Gauge, Summary

from freshrl.contracts.artifacts import FnnHeader
from freshrl.contracts.messages import FnnReady, LabelRevisionReady, RevisionResendRequest
from freshrl.feedback.optimization import DivergenceError
from freshrl.feedback.training import FeedbackNetworkTrainer
from freshrl.fnn_trainer.label_sync import LabelSynchronizer
from freshrl.fnn_trainer.query_dispatcher import QueryDispatcher
from freshrl.fnn_trainer.query_sources import create_query_source
from freshrl.messaging.service import ServiceContext
from freshrl.networks.weights import export_weights, load_weights
from freshrl.storage.artifacts import ArtifactSeries

CATCH_UP_SECONDS, RESEND_POLL_SECONDS = 5, 0.5
HELD_OUT_LABELS = 200
CONSOLIDATION_GROWTH = 1.2
"""Consolidation is repeated once the label count has grown by this factor."""

RETRAINING_SECONDS_METRIC = Summary("freshrl_fnn_retraining_seconds", "Time spent retraining the FNN")
LABELS_METRIC = Gauge("freshrl_fnn_labels", "Labels in the newest FNN")

log = structlog.get_logger()


class FnnTrainerService:
    def __init__(
        self,
        context: ServiceContext,
        lease_epoch: int,
        rng: np.random.Generator,
        is_stopping: Callable[[], bool] = lambda: False,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._context, self._lease_epoch, self._rng = context, lease_epoch, rng
        self._is_stopping, self._clock = is_stopping, clock
        manifest, self._settings = context.manifest, context.manifest.settings.fnn
        self._trainer = self._create_trainer()
        self.labels = LabelSynchronizer(manifest, context.store, is_stopping)
        self._series = ArtifactSeries(context.store, "fnn", FnnHeader)
        self._version, self._fnn_key = self._series.get_last_version(), ""
        self._last_training_time = self._next_catch_up_time = -math.inf
        self._handled_resets: set[int] = set()
        self._diverged_labels: tuple[int, list[int]] | None = None
        """The latest revision and the gaps of the label set on which training last diverged."""
        self._held_out_results = deque[bool](maxlen=HELD_OUT_LABELS)
        self._consolidated_label_count = 0
        self._restore()
        self._tested_row_count = len(self.labels.buffer)
        self._dispatcher = QueryDispatcher(context, create_query_source(context, self.labels.buffer, rng), clock)

    def step(self) -> bool:
        bus_client = self._context.bus_client
        revision_count = bus_client.drain(LabelRevisionReady, lambda message: self.labels.apply_revision(message.key))
        if self._clock() >= self._next_catch_up_time:
            if missing_revision := self.labels.catch_up():
                bus_client.broadcast(RevisionResendRequest(revision=missing_revision))
            self._next_catch_up_time = self._clock() + (RESEND_POLL_SECONDS if missing_revision else CATCH_UP_SECONDS)
        if self._is_retraining_due():
            self._retrain(self._fit_network)
        elif self._is_consolidation_due():
            self._retrain(self._consolidate_network)
        if self._fnn_key:
            bus_client.broadcast(FnnReady(key=self._fnn_key))
        return self._dispatcher.step(self._trainer.fnn) or revision_count > 0

    def _create_trainer(self) -> FeedbackNetworkTrainer:
        return FeedbackNetworkTrainer(self._context.manifest.state_spec, self._settings, self._rng)

    def _restore(self) -> None:
        if not (artifact := self._series.read_latest()):
            self.labels.restore(trained_revision=0)
            return
        load_weights(self._trainer.fnn, artifact.arrays)
        header = artifact.header
        self._trainer.is_pretrained, self._consolidated_label_count = header.is_pretrained, header.consolidated_labels
        self._fnn_key, self._handled_resets = artifact.key, set(header.bans)
        results = np.arange(header.held_out_labels) < header.held_out_right
        self._held_out_results.extend(self._rng.permutation(results).tolist())
        self.labels.restore(header.revision, header.gaps)

    @property
    def _needs_reinitialization(self) -> bool:
        return bool(self._fnn_key and self.labels.reset_revisions - self._handled_resets)

    def _is_retraining_due(self) -> bool:
        """Algorithm 2, lines 7 and 16."""
        settings, labels = self._settings, self.labels
        change_count = labels.buffer.sum_shares(labels.buffer.has_id(labels.changed_ids)) if labels.changed_ids else 0
        if self._diverged_labels and self._diverged_labels == (labels.latest_revision, labels.gaps):
            return False
        if change_count and not self._fnn_key:
            return sum(labels.buffer.count_labels()) >= settings.first_labels
        return (
            self._needs_reinitialization
            or change_count >= settings.retrain_answers
            or (change_count > 0 and self._is_overdue)
        )

    def _is_consolidation_due(self) -> bool:
        """A pretrained network is exempt, because long training on this run's labels would erase what it knows."""
        if not (self._settings.consolidation_updates and self._fnn_key and self._is_overdue):
            return False
        has_grown = sum(self.labels.buffer.count_labels()) > CONSOLIDATION_GROWTH * self._consolidated_label_count
        return has_grown and not (self._diverged_labels or self._trainer.is_pretrained)

    @property
    def _is_overdue(self) -> bool:
        return 0 < self._settings.retrain_seconds <= self._clock() - self._last_training_time

    @RETRAINING_SECONDS_METRIC.time()
    def _retrain(self, train_network: Callable[[], None]) -> None:
        labels, start_time = self.labels, self._clock()
        try:
            train_network()
        except DivergenceError as error:
            log.error("retraining diverged; it is repeated when the labels change", reason=str(error))
            self._diverged_labels, self._trainer = (labels.latest_revision, labels.gaps), self._create_trainer()
            if artifact := self._series.read_latest():
                load_weights(self._trainer.fnn, artifact.arrays)
                self._trainer.is_pretrained = artifact.header.is_pretrained
            return
        self._diverged_labels = None
        self._handled_resets |= labels.reset_revisions
        if self._is_stopping():
            return  # training was interrupted, so the next trainer repeats it
        header = self._publish_fnn()
        labels.save_if_due(self._lease_epoch, self._version)
        self._last_training_time = self._clock()
        seconds = round(self._last_training_time - start_time, 2)
        log.info("retrained", **header.model_dump(exclude={"format", "bans", "gaps"}), seconds=seconds)

    def _fit_network(self) -> None:
        """Continue from the current weights. Reinitialize them after a ban, or if that diverges."""
        labels = self.labels
        if not (self._diverged_labels or self._needs_reinitialization):
            self._test_on_new_labels()
            try:
                self._trainer.fit_changes(labels.buffer, labels.changed_ids, self._is_stopping)
                return
            except DivergenceError as error:
                log.warning("retraining diverged; reinitializing the weights", reason=str(error))
        self._trainer, self._tested_row_count = self._create_trainer(), len(labels.buffer)
        self._consolidated_label_count = 0
        self._trainer.fit_from_scratch(labels.buffer, self._is_stopping)

    def _consolidate_network(self) -> None:
        self._consolidated_label_count = sum(self.labels.buffer.count_labels())
        self._trainer.consolidate(self.labels.buffer, self._is_stopping)

    def _test_on_new_labels(self) -> None:
        """Each label is held out until its first training, so testing costs no labels."""
        buffer = self.labels.buffer
        rows = buffer.get_answered_rows(buffer.head_kinds)
        rows, self._tested_row_count = rows[rows >= self._tested_row_count][-HELD_OUT_LABELS:], len(buffer)
        if self._fnn_key and len(rows):
            self._held_out_results.extend(self._trainer.compute_label_agreement(buffer, rows).tolist())

    def _publish_fnn(self) -> FnnHeader:
        self._version += 1
        buffer = self.labels.buffer
        counts, losses = buffer.count_labels(), buffer["loss"][buffer.get_training_rows()]
        header = FnnHeader(
            version=self._version,
            revision=self.labels.latest_revision,
            gaps=self.labels.gaps,
            action_labels=counts.actions,
            state_labels=counts.states,
            comparison_labels=counts.comparisons,
            bans=sorted(self._handled_resets),
            consolidated_labels=self._consolidated_label_count,
            held_out_labels=len(self._held_out_results),
            held_out_right=sum(self._held_out_results),
            loss=float(losses.mean()) if len(losses) else None,
            is_pretrained=self._trainer.is_pretrained,
        )
        self._fnn_key = self._series.put(self._lease_epoch, self._version, header, export_weights(self._trainer.fnn))
        self.labels.changed_ids.clear()
        LABELS_METRIC.set(header.label_count)
        self._context.bus_client.broadcast(FnnReady(key=self._fnn_key))
        return header
