"""Stores one answer per labeler and question, and counts it against the labeler's quota and the run's budget."""

import random
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import bindparam

from freshrl.contracts import object_keys
from freshrl.contracts.experience import Clip
from freshrl.contracts.labeler_api import Answer, LabelerProgress
from freshrl.contracts.manifest import RunManifest
from freshrl.contracts.messages import LabelKind, QuestionKind
from freshrl.contracts.settings import FnnSettings
from freshrl.labeling.accounting import record_work, validate_not_done
from freshrl.labeling.answer_validation import has_comparison, validate_answer
from freshrl.labeling.errors import ForbiddenError, NotFoundError, QuotaExceededError, RequestError
from freshrl.labeling.labeler_rows import LabelerRow
from freshrl.labeling.labeler_status import SUSPENDED_STATUSES, validate_not_banned
from freshrl.labeling.labeler_transactions import begin_transaction
from freshrl.labeling.person_time import measure_answer_seconds, model_answer_seconds, model_comparison_seconds
from freshrl.labeling.quality.gold import grade_interrupted_tasks
from freshrl.labeling.republishing import lock_outbox
from freshrl.labeling.signup_links import validate_gold_retained
from freshrl.labeling.tables import answers, clips, viewings
from freshrl.labeling.tokens import AuthenticatedLabeler
from freshrl.storage.bulk_statements import KeyColumns, insert_rows, look_up_rows
from freshrl.storage.database import Database
from freshrl.storage.direct_execution import execute_directly
from freshrl.storage.object_store import ObjectStore

MAX_UNASKED_ANSWERS = 4
"""Per clip, for labelers with a quota. Gold tasks cannot verify such answers, so the quota does not count them."""

type _QuestionRow = sa.Row[*tuple[Any, ...]]
"""A row of `_select_question`. The answer's columns are NULL if the labeler has never answered the question."""

_SELECT_CURRENT_ANSWERS = sa.select(*answers.c["step", "kind", *Answer.model_fields]).filter_by(
    clip=bindparam("clip"), labeler=bindparam("labeler"), withdrawn=False
)
_RENEW_LEASE = clips.update().filter_by(id=bindparam("clip_id"), holder=bindparam("labeler_id"))
_SELECT_RANGES = sa.select(*answers.c["step", "last_step"]).filter_by(
    clip=bindparam("clip"), labeler=bindparam("labeler")
)


class AnswerKey(NamedTuple):
    """The unique key of `answers`. The names and the order of the fields are part of the bootstrap mask's seed."""

    clip: str
    labeler: int
    step: int
    kind: LabelKind


class AnswerRequest(NamedTuple):
    caller: AuthenticatedLabeler
    clip_id: str
    step: int
    kind: QuestionKind
    answer: Answer | None
    """None withdraws the stored answer."""

    @property
    def key(self) -> AnswerKey:
        return AnswerKey(self.clip_id, self.caller.id, self.step, self.kind)


class _AnswerChange(NamedTuple):
    """A request that is valid, and differs from the stored answer."""

    request: AnswerRequest
    stored: _QuestionRow
    labeler: LabelerRow
    progress: LabelerProgress
    """After the change."""


def sample_mask(kind: LabelKind, settings: FnnSettings, rng: random.Random) -> list[float]:
    """m ~ M (FRESH, algorithm 1): the bootstrap mask, which is a label's weight in each head."""
    head_counts = {"state": settings.state_heads, "comparison": max(settings.action_heads, settings.state_heads)}
    heads = range(head_counts.get(kind, settings.action_heads))
    if settings.mask == "exponential":
        return [round(rng.expovariate(1), 4) for _ in heads]
    return [float(rng.random() < settings.mask_share) for _ in heads]


def build_initial_columns(manifest: RunManifest, key: AnswerKey, *, is_gold_task: bool) -> dict[str, Any]:
    """The columns of a new answer that do not depend on its verdict."""
    key_columns = key._asdict()
    mask = sample_mask(key.kind, manifest.settings.fnn, random.Random(f"{manifest.settings.seed} {key_columns}"))
    revision = get_pending_revision(is_gold_task=is_gold_task)
    return {"run": manifest.run, **key_columns, "mask": mask, "checking": is_gold_task, "revision": revision}


def get_pending_revision(*, is_gold_task: bool) -> int | None:
    """`answers.revision` after a change. An answer to a gold task is marked as published, so that it never is."""
    return 0 if is_gold_task else None


def read_answers(connection: sa.Connection, labeler_id: int, clip_id: str) -> dict[str, Answer]:
    """The labeler's answers on the clip that are not withdrawn, keyed by `STEP/KIND`."""
    rows = execute_directly(connection, _SELECT_CURRENT_ANSWERS, {"clip": clip_id, "labeler": labeler_id})
    return {f"{row.step}/{row.kind}": Answer.model_validate(row, from_attributes=True) for row in rows}


class AnswerRepository:
    def __init__(self, database: Database, manifest: RunManifest, store: ObjectStore) -> None:
        self._database, self._manifest, self._store = database, manifest, store

    def set_answer(
        self, caller: AuthenticatedLabeler, clip_id: str, step: int, kind: QuestionKind, answer: Answer | None
    ) -> LabelerProgress:
        """Insert or replace the caller's answer to a question; `answer=None` withdraws it. Idempotent."""
        return self.set_answers([AnswerRequest(caller, clip_id, step, kind, answer)])[0]

    def set_answers(self, requests: Sequence[AnswerRequest]) -> list[LabelerProgress]:
        """`set_answer` for requests of distinct labelers, in one transaction. If one is invalid, none is stored."""
        # Before the transaction, which must not wait for the store.
        segments = {
            request.clip_id: self._read_segments(request.clip_id)
            for request in requests
            if (request.caller.role, request.kind) == ("teacher", "comparison")
        }
        labeler_ids = [request.caller.id for request in requests]
        with begin_transaction(self._database, labeler_ids) as (connection, labelers):
            rows = look_up_rows(connection, _select_question, answers, [request.key._asdict() for request in requests])
            questions = {row.labeler: row for row in rows}
            changes = [
                change
                for request, id_ in zip(requests, labeler_ids, strict=True)
                if (change := self._build_change(connection, request, labelers[id_], questions.get(id_), segments))
            ]
            self._write_changes(connection, changes)
        progress = {change.labeler.id: change.progress for change in changes}
        return [progress.get(labeler_id) or labelers[labeler_id].progress for labeler_id in labeler_ids]

    def get_answers(self, caller: AuthenticatedLabeler, clip_id: str) -> dict[str, Answer]:
        with self._database.read() as connection:
            return read_answers(connection, caller.id, clip_id)

    def _build_change(
        self,
        connection: sa.Connection,
        request: AnswerRequest,
        labeler: LabelerRow,
        stored: _QuestionRow | None,
        segments_by_clip: dict[str, list[tuple[int, int]]],
    ) -> _AnswerChange | None:
        """Validate `request`, and count it as the labeler's work. None if the stored answer is the same."""
        _, clip_id, step, kind, answer = request
        validate_not_banned(labeler.status)
        if stored is None or step >= len(stored.actions):
            raise NotFoundError(f"you were not given a clip {clip_id} with a step {step}")
        if answer:
            is_comparison = has_comparison(stored.questions)
            validate_answer(self._manifest.env, stored.actions, step, kind, answer, is_comparison=is_comparison)
        old_verdict = None if stored.withdrawn else stored.verdict
        if answer == (old_verdict and Answer.model_validate(stored, from_attributes=True)):
            return None
        if stored.original_verdict and labeler.status != "owner":
            raise RequestError("the run's owner has edited this answer, so it can no longer be changed")

        is_asked = {"step": step, "kind": kind} in stored.questions
        if old_verdict is None:
            _validate_new_answer(connection, labeler, clip_id, stored, is_asked=is_asked)
        elif is_asked:
            _validate_retraction(labeler, old_verdict, answer)
        if labeler.role == "person":
            person_seconds = measure_answer_seconds(labeler, stored.begun_at, time.time())
        elif kind == "comparison":
            segments = [] if stored.id else segments_by_clip[clip_id]
            person_seconds = model_comparison_seconds(self._manifest.env, segments)
        else:
            person_seconds = self._model_answer_seconds(connection, request.key, answer)
        # An imported answer was never counted, so withdrawing it must not make `answered_count` negative.
        quota_change = max(-labeler.answered_count, (answer is not None) - (old_verdict is not None)) * is_asked
        progress = record_work(
            connection,
            labeler,
            added_verdicts=[answer.verdict] if answer else [],
            removed_verdicts=[old_verdict] if old_verdict else [],
            quota_change=quota_change,
            person_seconds=person_seconds,
            comment=answer.comment if answer else None,
        )
        return _AnswerChange(request, stored, labeler, progress)

    def _write_changes(self, connection: sa.Connection, changes: Sequence[_AnswerChange]) -> None:
        now, new_rows = time.time(), []
        if sum(bool(change.stored.id) for change in changes) > 1:
            lock_outbox(connection, self._manifest.run)
        for request, stored, *_ in changes:
            answer = request.answer
            columns = {"withdrawn": answer is None, "answered_at": now} | (answer.model_dump() if answer else {})
            if stored.id:
                revision = get_pending_revision(is_gold_task=stored.checking)
                connection.execute(answers.update().filter_by(id=stored.id), columns | {"revision": revision})
            else:
                new_rows.append(
                    build_initial_columns(self._manifest, request.key, is_gold_task=stored.checking) | columns
                )
        insert_rows(connection, answers, new_rows)
        for request, stored, labeler, progress in changes:
            if stored.gold:
                validate_gold_retained(connection, labeler.run)
            self._renew_lease(connection, request.key, stored, now)
            if stored.checking and progress.answered == labeler.quota:
                grade_interrupted_tasks(connection, labeler.id, self._manifest.settings.crowd)

    def _read_segments(self, clip_id: str) -> list[tuple[int, int]]:
        return Clip.from_bytes(self._store.get(object_keys.format_clip_key(clip_id))).header.segments

    def _model_answer_seconds(self, connection: sa.Connection, key: AnswerKey, answer: Answer | None) -> float:
        earlier_answers = [(row.step, row.last_step) for row in connection.execute(_SELECT_RANGES, key._asdict())]
        return model_answer_seconds(
            self._manifest.env, (key.step, answer.last_step if answer else None), earlier_answers
        )

    def _renew_lease(self, connection: sa.Connection, key: AnswerKey, stored: _QuestionRow, now: float) -> None:
        lease_seconds = self._manifest.settings.labeling.lease_seconds
        if stored.holder == key.labeler and stored.leased_until < now + 0.9 * lease_seconds:
            lease = {"clip_id": key.clip, "labeler_id": key.labeler, "leased_until": now + lease_seconds}
            connection.execute(_RENEW_LEASE, lease)


def _select_question(key: KeyColumns) -> sa.Select[*tuple[Any, ...]]:
    """`key` has the fields of `AnswerKey`."""
    is_stored_answer = sa.and_(*(answers.c[name] == value for name, value in key.items()))
    return (
        sa.select(
            *viewings.c["labeler", "checking", "finished", "begun_at"],
            *clips.c["actions", "questions", "holder", "leased_until"],
            *answers.c["id", "withdrawn", "gold", "original_verdict", *Answer.model_fields],
        )
        .select_from(viewings.join(clips).outerjoin(answers, is_stored_answer))
        .where(viewings.c.clip == key["clip"], viewings.c.labeler == key["labeler"])
    )


def _validate_retraction(labeler: LabelerRow, old_verdict: str, answer: Answer | None) -> None:
    """A completion code cannot be revoked, so the labels that it was issued for cannot be retracted."""
    is_retraction = answer is None or (answer.verdict == "unsure" and old_verdict != "unsure")
    if is_retraction and labeler.signup_link_hash is not None and labeler.is_done:
        raise QuotaExceededError("an answer cannot be withdrawn once the work is complete")


def _validate_new_answer(
    connection: sa.Connection, labeler: LabelerRow, clip_id: str, stored: _QuestionRow, *, is_asked: bool
) -> None:
    """For a question without a current answer. A paused labeler may still complete an unfinished task."""
    validate_not_done(labeler)
    if stored.finished and labeler.status in SUSPENDED_STATUSES:
        raise ForbiddenError("your labeling is paused")
    if not is_asked and labeler.quota is not None:
        query = sa.select(*answers.c["step", "kind"]).filter_by(clip=clip_id, labeler=labeler.id, withdrawn=False)
        answered_questions = connection.execute(query).mappings()
        if sum(dict(question) not in stored.questions for question in answered_questions) >= MAX_UNASKED_ANSWERS:
            raise RequestError(f"a clip accepts at most {MAX_UNASKED_ANSWERS} answers to questions that were not asked")
