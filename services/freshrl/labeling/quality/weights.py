"""Periodically sets each labeler's training weight from their Dawid-Skene reliability."""

import time
from collections.abc import Callable, Iterable
from itertools import batched
from typing import Any

import numpy as np
import sqlalchemy as sa

from freshrl.contracts.labels import ABSTENTIONS, OPPOSITE_VERDICTS
from freshrl.labeling.labeler_rows import lock_labeler, lock_labelers, update_labeler
from freshrl.labeling.quality.dawid_skene import Votes, compute_agreement, compute_weight, fit_dawid_skene
from freshrl.labeling.quality.weight_limits import MAX_WEIGHT, read_max_weight, set_weight
from freshrl.labeling.tables import answers, labelers, outboxes
from freshrl.storage.bulk_statements import update_rows
from freshrl.storage.database import Database

UPDATE_INTERVAL_SECONDS = 15
MAX_VOTES = 50_000
LABELERS_PER_TRANSACTION = 32
"""Their requests wait while their estimates are written."""
MIN_WEIGHT_CHANGE = 0.25
"""A smaller change does not justify retraining the FNN on all of a labeler's labels."""


class LabelerWeightUpdater:
    def __init__(self, database: Database, run: str, clock: Callable[[], float] = time.time) -> None:
        """`clock` returns Unix time, because replicas compare the update times that they store."""
        self._database, self._run, self._clock = database, run, clock
        self._next_update_at = 0.0
        self._counts_at_last_update = 0, 0

    def update_weights_if_due(self) -> None:
        """Update on one replica per interval, and only if the number of labelers or labels has changed."""
        if (now := self._clock()) < self._next_update_at:
            return
        self._next_update_at = now + UPDATE_INTERVAL_SECONDS
        label_sum = sa.func.sum(labelers.c.labels).filter(labelers.c.standing != "banned")
        counts_query = sa.select(sa.func.count(), label_sum).filter_by(run=self._run).where(labelers.c.labels > 0)
        claim = outboxes.update().filter_by(run=self._run).where(outboxes.c.weighed_at <= now - UPDATE_INTERVAL_SECONDS)
        with self._database.write() as connection:
            labeler_count, label_count = connection.execute(counts_query).one()
            if labeler_count < 2 or (labeler_count, label_count) == self._counts_at_last_update:
                return
            if not connection.execute(claim.values(weighed_at=now)).rowcount:
                return
        self.update_weights()
        self._counts_at_last_update = labeler_count, label_count

    def update_weights(self) -> None:
        rows = self._read_overlapping_votes()
        self._clear_stale_estimates({row.labeler for row in rows})
        if not rows:
            return
        labeler_ids, labeler_indices = np.unique([row.labeler for row in rows], return_inverse=True)
        question_indices: dict[tuple[object, ...], int] = {}
        votes = Votes(
            np.array([question_indices.setdefault(row[:3], len(question_indices)) for row in rows]),
            labeler_indices,
            np.array([row.verdict == OPPOSITE_VERDICTS[row.kind][0] for row in rows]),
        )
        estimate = fit_dawid_skene(votes, is_trusted=np.array([row.is_trusted for row in rows], bool))
        reliabilities, agreements = estimate.accuracy.mean(1).tolist(), compute_agreement(votes).tolist()
        with self._database.read() as connection:
            query = sa.select(*labelers.c["id", "weight"], MAX_WEIGHT).where(labelers.c.run == self._run)
            old_rows = {row.id: row for row in connection.execute(query)}
        self._save_estimates(zip(labeler_ids.tolist(), reliabilities, agreements, strict=True))
        for labeler_id, reliability in zip(labeler_ids.tolist(), reliabilities, strict=True):
            old_row, estimated_weight = old_rows.get(labeler_id), compute_weight(reliability)
            if not old_row or abs(min(estimated_weight, old_row.max_weight) - old_row.weight) < MIN_WEIGHT_CHANGE:
                continue
            with self._database.write() as connection:
                labeler = lock_labeler(connection, labeler_id)
                weight = min(estimated_weight, read_max_weight(connection, labeler_id))
                if labeler.status not in ("owner", "banned") and abs(weight - labeler.weight) >= MIN_WEIGHT_CHANGE:
                    set_weight(connection, labeler, round(weight, 2))

    def _save_estimates(self, estimates: Iterable[tuple[int, float, float]]) -> None:
        """Each estimate is a labeler's id, reliability and agreement."""
        for batch in batched(estimates, LABELERS_PER_TRANSACTION, strict=False):
            rows = [dict(zip(("id", "reliability", "agreement"), estimate, strict=True)) for estimate in batch]
            with self._database.write() as connection:
                lock_labelers(connection, [labeler_id for labeler_id, *_ in batch])
                update_rows(connection, labelers, rows)

    def _clear_stale_estimates(self, voter_ids: set[int]) -> None:
        """Reset a weight to its maximum if its votes are banned or withdrawn, but not if `MAX_VOTES` excludes them."""
        with self._database.read() as connection:
            rows = connection.execute(sa.select(labelers, MAX_WEIGHT).where(labelers.c.run == self._run)).all()
        if sum(row.labels for row in rows) > MAX_VOTES:
            return
        for row in rows:
            has_estimate = row.reliability is not None or row.weight != row.max_weight
            if row.id not in voter_ids and has_estimate and row.standing != "banned":
                with self._database.write() as connection:
                    labeler = lock_labeler(connection, row.id)
                    update_labeler(connection, labeler.id, reliability=None, agreement=None)
                    if labeler.weight != (max_weight := read_max_weight(connection, labeler.id)):
                        set_weight(connection, labeler, max_weight)

    def _read_overlapping_votes(self) -> list[sa.Row[*tuple[Any, ...]]]:
        """Of the owner's votes and the latest others, those on questions that have more than one.

        An answer that the owner edited counts as its labeler gave it, so that a correction does not raise the weight.
        """
        is_trusted = (labelers.c.standing == "owner").label("is_trusted")
        is_corrected = answers.c.original_verdict.is_not(None) & (labelers.c.standing != "owner")
        verdict = sa.case((is_corrected, answers.c.original_verdict), else_=answers.c.verdict)
        votes = (
            sa.select(*answers.c["clip", "step", "kind", "labeler"], verdict.label("verdict"), is_trusted)
            .join(labelers)
            .where(answers.c.run == self._run, ~answers.c.withdrawn | is_corrected)
            .where(answers.c.kind.in_(OPPOSITE_VERDICTS), verdict.not_in(ABSTENTIONS))
            .where(labelers.c.standing != "banned")
            .order_by(is_trusted.desc(), answers.c.id.desc())
            .limit(MAX_VOTES)
            .subquery()
        )
        vote_count = sa.func.count().over(partition_by=[votes.c.clip, votes.c.step, votes.c.kind])
        counted_votes = sa.select(votes, vote_count.label("vote_count")).subquery()
        with self._database.read() as connection:
            return list(connection.execute(sa.select(counted_votes).where(counted_votes.c.vote_count > 1)))
