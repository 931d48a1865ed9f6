"""Turns a query strategy's recording requests into credits for as few actors as satisfy them."""

import math
from collections.abc import Callable

from freshrl.contracts.messages import RecordingCredit, RecordingCreditRequest, RecordingOffer, RecordingRequest
from freshrl.messaging.client import TypedBusClient
from freshrl.messaging.credit_scheduler import CreditScheduler

MIN_GRANT_INTERVAL_SECONDS = 1
"""Rendering slows an actor down. It does not apply to continuous recording."""
MIN_SCALE_UP_SECONDS = 2


class RecordingScheduler:
    """One actor records. If the request outlasts its chunk, each doubling of the request's age adds another."""

    def __init__(self, bus_client: TypedBusClient, clock: Callable[[], float]) -> None:
        self._bus_client, self._clock = bus_client, clock
        self._scheduler = CreditScheduler(bus_client, RecordingCreditRequest, clock, max_credits_per_actor=1)
        self._last_request = RecordingRequest(include_privileged_state=False)
        self._demand_start_time: float | None = None
        self._next_grant_time = -math.inf

    def receive_requests(self) -> None:
        """Call before reading recordings, so that an actor counts as idle only once its recordings are known."""
        self._scheduler.receive_requests()

    def grant_credits(self, request: RecordingRequest | None) -> None:
        now = self._clock()
        if request and request.record_seconds:
            self._bus_client.broadcast(request)
        if request and request.collect_now:
            self._last_request = request
            if self._demand_start_time is None:
                self._demand_start_time = now
            actor_count = self._compute_actor_count(now - self._demand_start_time)
            if now >= self._next_grant_time and self._scheduler.grant_credits(actor_count):
                self._next_grant_time = now + (0 if request.record_seconds else MIN_GRANT_INTERVAL_SECONDS)
        else:
            self._demand_start_time = None
            self._scheduler.grant_credits(0)  # expires the credits of actors that have exited
        self._scheduler.send_messages(
            lambda offer_id: RecordingOffer(offer_id=offer_id),
            lambda limit: RecordingCredit(limit=limit, request=self._last_request),
        )

    def _compute_actor_count(self, demand_seconds: float) -> int:
        cost = self._scheduler.mean_cost
        scale_up_seconds = max(MIN_SCALE_UP_SECONDS, 2 * cost.seconds if cost else 0)
        return 1 + int(math.log2(1 + demand_seconds / scale_up_seconds))
