"""Credit-based flow control, on an actor's side. `credit_scheduler` describes the protocol."""

from freshrl.contracts.messages import ChunkCost, Credit, CreditOffer, CreditRequest
from freshrl.messaging.client import TypedBusClient


class CreditAccount[O: CreditOffer, C: Credit]:
    """One actor's credits from one scheduler."""

    def __init__(
        self,
        bus_client: TypedBusClient,
        actor_id: str,
        offer_type: type[O],
        request_type: type[CreditRequest],
        credit_type: type[C],
    ) -> None:
        self._bus_client, self._actor_id = bus_client, actor_id
        self._offer_type, self._request_type, self._credit_type = offer_type, request_type, credit_type
        self._offer_id, self._used_count = "", 0
        self._last_request = self._offer_id, self._used_count
        self._unreported_cost: ChunkCost | None = None
        self._credit: C | None = None

    @property
    def unused_credit(self) -> C | None:
        return self._credit if self._credit and self._used_count < self._credit.limit else None

    def exchange_messages(self) -> O | None:
        """Receive credits, and send a request after a new offer or a used credit. Returns the offer, if one arrived."""
        # Polling subscribes, so it precedes the request that the first credit answers.
        self._credit = self._bus_client.poll_broadcast(self._credit_type, self._actor_id) or self._credit
        if offer := self._bus_client.poll_broadcast(self._offer_type):
            self._offer_id = offer.offer_id
        if self._last_request != (self._offer_id, self._used_count):
            self._bus_client.send(
                self._request_type(
                    actor_id=self._actor_id,
                    offer_id=self._offer_id,
                    used_count=self._used_count,
                    cost=self._unreported_cost,
                )
            )
            self._last_request, self._unreported_cost = (self._offer_id, self._used_count), None
        return offer

    def use_credit(self, cost: ChunkCost) -> None:
        """Does nothing if there is no unused credit."""
        if self.unused_credit:
            self._used_count, self._unreported_cost = self._used_count + 1, cost
