"""A fixed-window limit on HTTP requests, per client and per replica."""

from collections import Counter
from collections.abc import Callable
from typing import Literal

from fastapi import HTTPException

type ClientKind = Literal["person", "teacher", "signup_link", "unauthenticated"]

WINDOW_SECONDS = 10
MAX_REQUESTS_PER_WINDOW: dict[ClientKind, int] = {
    "person": 300,
    "teacher": 30_000,
    "signup_link": 3000,
    "unauthenticated": 100,
}


class RequestRateLimiter:
    """Not thread-safe: call it from the event loop. The `limits` library takes five times as long per request."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._window_index = clock, 0
        self._request_counts: Counter[tuple[ClientKind, str]] = Counter()

    def count_request(self, kind: ClientKind, client_id: str) -> None:
        """Like `enforce_limit`, and count the request if it is admitted."""
        self.enforce_limit(kind, client_id)
        self._request_counts[kind, client_id] += 1

    def enforce_limit(self, kind: ClientKind, client_id: str) -> None:
        """Raise HTTP 429 if the client has reached its limit in the current window."""
        if (window_index := int(self._clock() / WINDOW_SECONDS)) != self._window_index:
            self._window_index, self._request_counts = window_index, Counter()
        if self._request_counts[kind, client_id] >= (limit := MAX_REQUESTS_PER_WINDOW[kind]):
            detail = f"over {limit} requests in {WINDOW_SECONDS} s"
            raise HTTPException(429, detail, {"Retry-After": str(WINDOW_SECONDS)})
