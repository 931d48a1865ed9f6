"""Finds a free interactive actor. Any replica of the labeling service can connect to any of them."""

import secrets
import threading
from http import HTTPStatus

from websockets import InvalidStatus, WebSocketException
from websockets.asyncio.client import ClientConnection, connect

from freshrl.contracts.labeler_api import Role
from freshrl.contracts.live_api import ACTOR_TOKEN_HEADER, MAX_FRAME_BYTES
from freshrl.contracts.messages import InteractiveActorOffer

MAX_OFFERS = 16
CONNECT_TIMEOUT_SECONDS = 2


class InteractiveActorDirectory:
    """Only free actors repeat their offers, so the newest offers are tried first."""

    def __init__(self) -> None:
        self._offers: list[InteractiveActorOffer] = []
        self._lock = threading.Lock()
        self.fnn_version = 0

    def record_offer(self, offer: InteractiveActorOffer) -> None:
        with self._lock:
            self._offers = [offer, *(other for other in self._offers if other.url != offer.url)][:MAX_OFFERS]
            self.fnn_version = max(self.fnn_version, offer.fnn_version)

    async def connect(self, role: Role) -> ClientConnection | None:
        """None if no actor is free."""
        for offer in self._offers:
            try:
                connection = await connect(
                    f"{offer.url}/{role}",
                    additional_headers={"Authorization": f"Bearer {offer.labeling_token}"},
                    proxy=None,
                    compression=None,
                    open_timeout=CONNECT_TIMEOUT_SECONDS,
                    close_timeout=CONNECT_TIMEOUT_SECONDS,
                    max_size=MAX_FRAME_BYTES,
                    max_queue=4,
                )
            except (OSError, WebSocketException) as error:
                if not (isinstance(error, InvalidStatus) and error.response.status_code == HTTPStatus.CONFLICT):
                    self._discard_offer(offer)
                continue
            token = "".join(connection.response.headers.get_all(ACTOR_TOKEN_HEADER)) if connection.response else ""
            if secrets.compare_digest(token.encode(errors="replace"), offer.actor_token.encode()):
                return connection
            self._discard_offer(offer)
            await connection.close()
        return None

    def _discard_offer(self, offer: InteractiveActorOffer) -> None:
        with self._lock:
            self._offers = [other for other in self._offers if other is not offer]
