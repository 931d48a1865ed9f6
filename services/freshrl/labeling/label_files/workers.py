"""Resolves the `worker` of each imported row to a labeler's name and role."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from freshrl.contracts.labeler_api import Role
from freshrl.labeling.errors import RequestError
from freshrl.labeling.label_files.coercion import SCIENTIFIC_PATTERN, is_coerced, is_coercible
from freshrl.labeling.label_files.history import AnswerHistory, is_same_time
from freshrl.labeling.label_files.reader import LabelFileReader
from freshrl.labeling.label_files.schema import LabelRecord
from freshrl.labeling.labelers import OWNER
from freshrl.labeling.tables import answers, labelers

PANDAS_HINT = "In pandas, read CSV with dtype=str, keep_default_na=False, and JSON with dtype=False"


class LabelerKey(NamedTuple):
    name: str
    role: Role


class WorkerResolver:
    def __init__(
        self, connection: sa.Connection, run: str, reader: LabelFileReader, clip_ids: Mapping[str, str]
    ) -> None:
        """`clip_ids` maps the file's clip ids to the run's."""
        known_labelers = connection.execute(
            sa.select(*labelers.c["name", "role", "pseudonym"]).filter_by(run=run)
        ).all()
        self._roles: dict[str, Role] = {labeler.name: labeler.role for labeler in known_labelers}
        self._name_by_spelling = {_normalize_name(labeler.name): labeler.name for labeler in known_labelers}
        self._name_by_spelling |= {labeler.pseudonym: labeler.name for labeler in known_labelers}
        self._clip_ids, self._time_resolution = clip_ids, reader.time_resolution
        self._workers = {row.worker for _, row in reader.rows}
        self._coercible_names = list(filter(is_coercible, self._roles))
        self._answer_times: dict[tuple[str, str, int, str], list[float]] = defaultdict(list)
        query = (
            sa.select(labelers.c.name, *answers.c["clip", "step", "kind", "answered_at", "history"])
            .select_from(answers.join(labelers))
            .where(labelers.c.run == run, labelers.c.name.in_([OWNER, *self._coercible_names]))
        )
        for name, clip_id, step, kind, answered_at, history in connection.execute(query):
            earlier_times = [version.answered_at for version in AnswerHistory.model_validate(history or {}).versions]
            self._answer_times[name, clip_id, step, kind] += [answered_at, *filter(None, earlier_times)]

    def resolve_labelers(self, rows: Sequence[tuple[str, LabelRecord]]) -> list[LabelerKey]:
        rows_by_worker = defaultdict(list)
        for source_line, row in rows:
            rows_by_worker[row.worker].append((source_line, row))
        names: dict[str, str] = {}
        for worker, worker_rows in rows_by_worker.items():
            names |= self._resolve_names(worker, worker_rows)
        labeler_keys = []
        for source_line, row in rows:
            name = names[source_line]
            if name == OWNER:
                self._validate_owner_row(source_line, row)
            role: Role = "teacher" if row.source == "simulated" else "person"
            labeler_keys.append(LabelerKey(name, role if row.source else self._roles.get(name, role)))
        return labeler_keys

    def _resolve_names(self, worker: str, rows: Sequence[tuple[str, LabelRecord]]) -> dict[str, str]:
        """A labeler's name for each source line. Where type inference may have changed it, stored answers decide."""
        # A name that appears verbatim in the file has not been converted.
        absent_names = (
            [name for name in self._coercible_names if name not in self._workers] if is_coercible(worker) else []
        )
        originals = [name for name in absent_names if is_coerced(worker, name)]
        if not worker or len(originals) + (worker in self._roles) > 1:
            return self._resolve_each_row(worker, originals, rows)
        if worker in self._roles:
            name = worker
        elif originals:
            name = originals[0]
            if name.casefold() != worker.casefold() and not any(self._has_answered(name, row) for _, row in rows):
                raise _build_ambiguity_error(rows[0][0], worker, originals)
        elif SCIENTIFIC_PATTERN.fullmatch(worker) and "." in worker:
            raise RequestError(f"{rows[0][0]}: worker {worker!r} is a rounded number: write the full id. {PANDAS_HINT}")
        else:
            # An earlier import may have stored this worker under the converted name.
            converted_names = (
                name
                for name in absent_names
                if is_coerced(name, worker)
                and any(row.answered_at and self._has_answered(name, row) for _, row in rows)
            )
            new_name = OWNER if worker.casefold() == OWNER else worker
            name = next(converted_names, None) or self._name_by_spelling.get(_normalize_name(worker), new_name)
        return {source_line: name for source_line, _ in rows}

    def _resolve_each_row(
        self, worker: str, originals: list[str], rows: Sequence[tuple[str, LabelRecord]]
    ) -> dict[str, str]:
        is_known = worker in self._roles
        candidates = [worker, *originals] if is_known else originals
        matches = {line: [name for name in candidates if self._has_answered(name, row)] for line, row in rows}
        has_duplicates = max(Counter(row.question for _, row in rows).values()) > 1
        if is_known and not has_duplicates and all(worker in names or not names for names in matches.values()):
            return dict.fromkeys(matches, worker)
        for source_line, names in matches.items():
            if len(names) != 1:
                raise _build_ambiguity_error(source_line, worker, names or candidates)
        return {source_line: names[0] for source_line, names in matches.items()}

    def _get_answer_times(self, name: str, row: LabelRecord) -> list[float]:
        clip_id, step, kind = row.question
        return self._answer_times.get((name, self._clip_ids[clip_id], step, kind), [])

    def _has_answered(self, name: str, row: LabelRecord) -> bool:
        """True if `name` has answered the row's task, at the row's `answered_at` if it has one."""
        return any(
            not row.answered_at or is_same_time(row.answered_at.timestamp(), answered_at, self._time_resolution)
            for answered_at in self._get_answer_times(name, row)
        )

    def _validate_owner_row(self, source_line: str, row: LabelRecord) -> None:
        """The owner's answers are trusted and cannot be banned, so the name alone does not add one."""
        is_owner_role = row.source in (None, "simulated" if self._roles.get(OWNER) == "teacher" else "person")
        is_correction = row.worker == OWNER and is_owner_role and self._get_answer_times(OWNER, row)
        if row.standing != "owner" and not is_correction:
            raise RequestError(
                f"{source_line}: worker {row.worker!r} names the run's owner, whose answers are trusted. "
                "Set the column standing to owner if that is intended, or else rename the worker"
            )


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip().casefold())


def _build_ambiguity_error(source_line: str, worker: str, candidates: Sequence[str]) -> RequestError:
    if not candidates:
        return RequestError(f"{source_line}: there is no worker: write the labeler's name. {PANDAS_HINT}")
    return RequestError(
        f"{source_line}: worker {worker!r} may be a conversion of {' or '.join(map(repr, candidates))}: "
        f"write the labeler's exact name, or a distinct name for a new labeler. {PANDAS_HINT}"
    )
