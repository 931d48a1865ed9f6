"""Group commit: the writes of concurrent labelers share a transaction, and so its round trips and its disk flush."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, cast

from freshrl.contracts.errors import BackendUnavailableError
from freshrl.labeling.labeler_transactions import begin_transaction
from freshrl.labeling.tokens import AuthenticatedLabeler
from freshrl.storage.database import Database, DeadlockError

WRITER_THREAD_COUNT = 3
"""More threads would only contend for the GIL while holding row locks."""
GROUP_INTERVAL_SECONDS = 0.03
"""The minimum time between the starts of two groups. A labeler who is the only one writing does not wait."""
MAX_GROUP_SIZE = 64

type Handler[T, R] = Callable[[Sequence[T]], Sequence[R]]
"""Returns a result for each request. It writes only through `begin_transaction`, and is retried after a rollback."""
type _Outcomes = dict[int, Any]
"""By labeler id: the handler's result, or the exception that it raised."""


class _Write(NamedTuple):
    labeler_id: int
    handler: Handler[Any, Any]
    request: Any


class _Group(NamedTuple):
    writes: dict[int, _Write]
    """By labeler id: a group has at most one write of each labeler."""
    task: asyncio.Task[_Outcomes]


class GroupCommitter:
    """Not thread-safe: call it from the event loop."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._writer_pool = ThreadPoolExecutor(WRITER_THREAD_COUNT)
        self._idle_writers = asyncio.Semaphore(WRITER_THREAD_COUNT)
        self._open_group: _Group | None = None
        self._previous_labeler_ids: set[int] = set()
        self._previous_start_time = 0.0

    async def commit_write[T, R](self, caller: AuthenticatedLabeler, handler: Handler[T, R], request: T) -> R:
        """Return the result of `request` once it is committed."""
        if caller.role == "teacher":  # any delay lowers its answer rate, and its writes may read the store
            return (await asyncio.get_running_loop().run_in_executor(self._writer_pool, handler, [request]))[0]
        group = self._open_group
        if group is None or caller.id in group.writes or len(group.writes) == MAX_GROUP_SIZE:
            writes: dict[int, _Write] = {}
            group = self._open_group = _Group(writes, asyncio.create_task(self._run_group(writes)))
        group.writes[caller.id] = _Write(caller.id, handler, request)
        if isinstance(outcome := (await asyncio.shield(group.task))[caller.id], Exception):
            raise outcome
        return cast(R, outcome)

    async def _run_group(self, writes: dict[int, _Write]) -> _Outcomes:
        """`writes` grows until a writer thread is idle, so a higher load makes groups larger and cheaper."""
        if writes.keys() != self._previous_labeler_ids:
            await asyncio.sleep(self._previous_start_time + GROUP_INTERVAL_SECONDS - time.monotonic())
        async with self._idle_writers:
            if self._open_group and self._open_group.writes is writes:
                self._open_group = None
            self._previous_labeler_ids, self._previous_start_time = set(writes), time.monotonic()
            return await asyncio.get_running_loop().run_in_executor(self._writer_pool, self._commit, [*writes.values()])

    def _commit(self, writes: Sequence[_Write]) -> _Outcomes:
        """After a rollback each half of `writes` is retried, so that an invalid write fails alone."""
        writes_by_handler = defaultdict(list)
        for write in writes:
            writes_by_handler[write.handler].append(write)
        outcomes: _Outcomes = {}
        try:
            with begin_transaction(self._database, [write.labeler_id for write in writes]):
                for handler, batch in writes_by_handler.items():
                    results = handler([write.request for write in batch])
                    outcomes.update(zip((write.labeler_id for write in batch), results, strict=True))
        except Exception as error:
            is_outage = isinstance(error, BackendUnavailableError) and not isinstance(error, DeadlockError)
            if len(writes) == 1 or is_outage:
                return {write.labeler_id: error for write in writes}
            return self._commit(writes[: len(writes) // 2]) | self._commit(writes[len(writes) // 2 :])
        return outcomes


def call_each[R](functions: Sequence[Callable[[], R]]) -> list[R]:
    """The `Handler` of requests that share only the transaction, and no statement."""
    return [function() for function in functions]
