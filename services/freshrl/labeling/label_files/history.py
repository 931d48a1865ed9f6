"""Decides whether an imported row replaces a stored answer.

A row that is corrected in a spreadsheet keeps its `answered_at`, so time alone cannot order it against the export that
it came from. Each answer therefore records the versions that imports have seen, and none of them is applied again.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import sqlalchemy as sa
from pydantic import BaseModel

from freshrl.contracts.labels import Verdict
from freshrl.labeling.label_files.coercion import is_coerced
from freshrl.labeling.label_files.redaction import is_redacted

VECTOR_TOLERANCE = 1e-7
"""NumPy prints 8 decimal places."""


class AnswerValue(NamedTuple):
    """The fields are named after columns of `answers`."""

    verdict: Verdict
    better: int | None
    comment: str | None
    better_vector: list[float] | None = None
    last_step: int | None = None

    @classmethod
    def from_row(cls, row: object) -> AnswerValue:
        return cls._make(getattr(row, name) for name in cls._fields)

    def apply_to(self, stored: AnswerValue) -> AnswerValue:
        """An empty field keeps the stored one, as does a lossy copy of it, or a comment from before its redaction."""
        is_bad = self.verdict == "bad"
        comment, stored_comment = self.comment, stored.comment or ""
        keeps_comment = not comment or _is_lossy_copy(comment, stored_comment) or is_redacted(stored_comment, comment)
        keeps_vector = self.better_vector is None or _is_rounded_copy(self.better_vector, stored.better_vector or [])
        return AnswerValue(
            self.verdict,
            stored.better if is_bad and self.better is None else self.better,
            stored.comment if keeps_comment else self.comment,
            stored.better_vector if is_bad and keeps_vector else self.better_vector,
            stored.last_step if self.last_step is None else self.last_step,
        )


class AnswerVersion(NamedTuple):
    value: AnswerValue
    answered_at: float | None
    file_digest: str | None = None
    """Identifies a row that has no `answered_at`."""

    def is_duplicate_of(self, other: AnswerVersion, time_resolution: int) -> bool:
        if self.answered_at is None or other.answered_at is None:
            has_same_origin = self.file_digest == other.file_digest
        else:
            has_same_origin = is_same_time(self.answered_at, other.answered_at, time_resolution)
        return has_same_origin and self.value.apply_to(other.value) == other.value


class OwnerEdit(NamedTuple):
    """A change in the label browser."""

    edited_at: float
    old_value: AnswerValue
    was_withdrawn: bool


class AnswerHistory(BaseModel):
    """The content of `answers.history`."""

    versions: list[AnswerVersion] = []
    corrected_at: float | None = None
    """The `answered_at` that the latest imported correction assigned."""
    labeled_at: float = 0
    """The `answered_at` before any correction. Valid while the answer's `answered_at` equals `corrected_at`."""
    edits: list[OwnerEdit] = []

    def map_comments(self, convert: Callable[[str | None], str | None]) -> AnswerHistory:
        def convert_value(value: AnswerValue) -> AnswerValue:
            return value._replace(comment=convert(value.comment))

        versions = [version._replace(value=convert_value(version.value)) for version in self.versions]
        edits = [edit._replace(old_value=convert_value(edit.old_value)) for edit in self.edits]
        return self.model_copy(update={"versions": versions, "edits": edits})


class StoredAnswer(NamedTuple):
    value: AnswerValue
    is_withdrawn: bool
    answered_at: float
    history: AnswerHistory

    @classmethod
    def from_row(cls, row: sa.Row[*tuple[Any, ...]]) -> StoredAnswer:
        history = AnswerHistory.model_validate(row.history or {})
        return cls(AnswerValue.from_row(row), row.withdrawn, row.answered_at, history)

    def to_columns(self) -> dict[str, Any]:
        return self.value._asdict() | {
            "withdrawn": self.is_withdrawn,
            "answered_at": self.answered_at,
            "history": self.history.model_dump(mode="json"),
        }

    def differs_from(self, row: AnswerVersion) -> bool:
        return self.is_withdrawn or row.value.apply_to(self.value) != self.value


def is_same_time(first: float, second: float, time_resolution: int) -> bool:
    return first // time_resolution == second // time_resolution


def merge_row(stored: StoredAnswer, row: AnswerVersion, time_resolution: int, now: float) -> StoredAnswer:
    """The answer after importing `row`, whose time was rounded down to a multiple of `time_resolution` seconds."""
    history, current = stored.history, AnswerVersion(stored.value, stored.answered_at)
    labeled_at = history.labeled_at if history.corrected_at == stored.answered_at else stored.answered_at
    if row.answered_at is not None and row.answered_at <= labeled_at - time_resolution:
        return stored
    if row.answered_at is None and history.edits:
        return stored  # the row may predate the owner's edit
    if any(row.is_duplicate_of(version, time_resolution) for version in (current, *history.versions)):
        return stored
    if not stored.differs_from(row):
        return stored._replace(history=history.model_copy(update={"versions": [*history.versions, row]}))

    value, versions = row.value.apply_to(stored.value), [*history.versions, current, row]
    next_second = math.floor(stored.answered_at) + 1
    if row.answered_at is not None and row.answered_at >= next_second:
        return StoredAnswer(value, False, row.answered_at, AnswerHistory(versions=versions, edits=history.edits))
    # The new time distinguishes later exports from earlier ones, so that a row of a later one can restore an old value.
    corrected_at = max(now, next_second)
    history = AnswerHistory(versions=versions, corrected_at=corrected_at, labeled_at=labeled_at, edits=history.edits)
    return StoredAnswer(value, False, corrected_at, history)


def apply_edit(stored: StoredAnswer, value: AnswerValue, now: float, *, is_withdrawn: bool) -> StoredAnswer:
    """The answer after the owner's edit. Its time is in a later second, so that no earlier export can replace it."""
    history = AnswerHistory(
        versions=[*stored.history.versions, AnswerVersion(stored.value, stored.answered_at)],
        edits=[*stored.history.edits, OwnerEdit(now, stored.value, stored.is_withdrawn)],
    )
    return StoredAnswer(value, is_withdrawn, max(now, math.floor(stored.answered_at) + 1), history)


def _is_rounded_copy(vector: list[float], original: list[float]) -> bool:
    return len(vector) == len(original) and math.dist(vector, original) <= VECTOR_TOLERANCE * len(vector)


def _is_lossy_copy(cell: str, original: str) -> bool:
    return cell.split() == original.split() or is_coerced(cell.strip(), original) or is_redacted(cell, original)
