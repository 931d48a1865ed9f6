"""Credit-based flow control, on the side of a service that consumes the actors' output.

1. The scheduler broadcasts a `CreditOffer`. An actor answers each new `offer_id` with one `CreditRequest`.
2. The scheduler sends a `Credit` to as many of those actors as its demand requires, each on the actor's own topic.
3. An actor collects one chunk for each credit, and then sends another `CreditRequest`.

Counts are cumulative, so a duplicated or reordered message has no effect. An idle actor sends nothing.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from uuid import uuid4

from freshrl.contracts.messages import ChunkCost, Credit, CreditOffer, CreditRequest
from freshrl.messaging.client import TypedBusClient

OFFER_REPEAT_SECONDS, CREDIT_REPEAT_SECONDS = 0.5, 1
MIN_TIMEOUT_SECONDS, TIMEOUT_FACTOR = 10, 3
"""An actor's credits expire once it has been silent for this multiple of the longest recent chunk's duration."""
COST_SAMPLE_COUNT = 16
MAX_REQUESTS_PER_STEP = 64


@dataclass
class _Grant:
    used_count: int
    limit: int
    last_activity_time: float
    next_send_time: float = -math.inf


class CreditScheduler:
    """It stores nothing: after a restart, a new offer finds the actors again."""

    _next_offer_time: float

    def __init__(
        self,
        bus_client: TypedBusClient,
        request_type: type[CreditRequest],
        clock: Callable[[], float],
        *,
        max_credits_per_actor: int,
    ) -> None:
        self._bus_client, self._request_type, self._clock = bus_client, request_type, clock
        self._max_credits_per_actor = max_credits_per_actor
        self._grants: dict[str, _Grant] = {}
        """By actor id, for the actors that have unused credits."""
        self._idle_actors: dict[str, int] = {}
        """The `used_count` by actor id, for the others. The actor that was active last is last."""
        self._costs = deque[ChunkCost](maxlen=COST_SAMPLE_COUNT)
        self._last_drain_time = -math.inf
        """Every request from before this time has been handled, so a slow consumer does not cause timeouts."""
        self._renew_offer()

    @property
    def mean_cost(self) -> ChunkCost | None:
        """Of the recent chunks."""
        if not self._costs:
            return None
        return ChunkCost(
            steps=fmean(cost.steps for cost in self._costs), seconds=fmean(cost.seconds for cost in self._costs)
        )

    def receive_requests(self) -> None:
        """Call before reading the actors' output, which precedes the requests: none is then left out of the demand."""
        start_time = self._clock()
        request_count = self._bus_client.drain(self._request_type, self._handle_request, MAX_REQUESTS_PER_STEP)
        if request_count < MAX_REQUESTS_PER_STEP:
            self._last_drain_time = start_time

    def grant_credits(self, chunk_count: int) -> int:
        """Raise the number of unused credits to `chunk_count`, as far as there are actors. Returns the increase.

        The most recently active actor comes first, so that few actors fetch weights and their episodes end. An actor
        gets a further credit, which hides the round trip between two chunks, only if no actor is idle.
        """
        now, granted_count = self._clock(), 0
        self._expire_grants(has_unmet_demand=len(self._grants) + len(self._idle_actors) < chunk_count)
        while self._idle_actors and len(self._grants) < chunk_count:
            actor_id, used_count = self._idle_actors.popitem()
            self._grants[actor_id] = _Grant(used_count, used_count + 1, now)
            granted_count += 1
        unused_count = sum(grant.limit - grant.used_count for grant in self._grants.values())
        for grant in self._grants.values():
            if unused_count < chunk_count and grant.limit - grant.used_count < self._max_credits_per_actor:
                grant.limit, grant.next_send_time = grant.limit + 1, -math.inf
                unused_count, granted_count = unused_count + 1, granted_count + 1
        return granted_count

    def send_messages(self, create_offer: Callable[[str], CreditOffer], create_credit: Callable[[int], Credit]) -> None:
        """Send the offer and the credits that are new, or due to be repeated. The arguments take their key field."""
        now = self._clock()
        if now >= self._next_offer_time:
            self._bus_client.broadcast(create_offer(self._offer_id), repeat_seconds=0)
            self._next_offer_time = now + OFFER_REPEAT_SECONDS
        for actor_id, grant in self._grants.items():
            if now >= grant.next_send_time:
                self._bus_client.unicast(create_credit(grant.limit), actor_id)
                grant.next_send_time = now + CREDIT_REPEAT_SECONDS

    def _handle_request(self, request: CreditRequest) -> None:
        if request.cost:
            self._costs.append(request.cost)
        actor_id, grant = request.actor_id, self._grants.get(request.actor_id)
        if grant and request.used_count < grant.limit:
            grant.used_count, grant.last_activity_time = max(grant.used_count, request.used_count), self._clock()
        elif grant or request.offer_id == self._offer_id:  # the sender of an older request may have exited
            self._grants.pop(actor_id, None)
            self._idle_actors[actor_id] = max(request.used_count, self._idle_actors.pop(actor_id, 0))

    def _expire_grants(self, *, has_unmet_demand: bool) -> None:
        """After a timeout, idle actors may have exited too. With unmet demand, a request may have been lost."""
        timeout_seconds = max([MIN_TIMEOUT_SECONDS, *(TIMEOUT_FACTOR * cost.seconds for cost in self._costs)])
        cutoff_time = self._last_drain_time - timeout_seconds
        expired_ids = [key for key, grant in self._grants.items() if grant.last_activity_time < cutoff_time]
        for actor_id in expired_ids:
            del self._grants[actor_id]
        if expired_ids:
            self._idle_actors.clear()
        if expired_ids or (has_unmet_demand and self._offer_start_time < cutoff_time):
            self._renew_offer()

    def _renew_offer(self) -> None:
        self._offer_id, self._offer_start_time, self._next_offer_time = uuid4().hex, self._clock(), -math.inf
