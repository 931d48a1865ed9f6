"""Accepts one connection at a time from the labeling service, and passes it to the main thread."""

import queue
import secrets
import socket
import threading
from http import HTTPStatus

from websockets import Request, Response
from websockets.sync.server import ServerConnection, serve

from freshrl.contracts.live_api import ACTOR_TOKEN_HEADER, MAX_REQUEST_BYTES, LiveEnd
from freshrl.contracts.messages import InteractiveActorOffer

CLOSE_TIMEOUT_SECONDS = 2


class LiveServer:
    """Both sides authenticate with random tokens that only the run's bus carries."""

    def __init__(self, listener: socket.socket) -> None:
        host, port = listener.getsockname()[:2]
        if host in ("0.0.0.0", "::"):
            host = socket.getaddrinfo(socket.gethostname(), None, listener.family)[0][4][0]
        self.offer = InteractiveActorOffer(
            url=f"ws://[{host}]:{port}" if ":" in host else f"ws://{host}:{port}",
            labeling_token=secrets.token_urlsafe(),
            actor_token=secrets.token_urlsafe(),
        )
        self._session_lock, self._is_closing = threading.Lock(), False
        self._released = threading.Semaphore(0)
        self._connections: queue.Queue[ServerConnection] = queue.Queue(1)
        self._server = serve(
            self._hold_connection,
            sock=listener,
            process_request=self._check_request,
            process_response=self._add_actor_token,
            compression=None,
            max_size=MAX_REQUEST_BYTES,
            close_timeout=CLOSE_TIMEOUT_SECONDS,
        )
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def accept(self, timeout_seconds: float) -> ServerConnection | None:
        """The connection stays open until `release`."""
        try:
            return self._connections.get(timeout=timeout_seconds)
        except queue.Empty:
            return None

    def release(self) -> None:
        self._released.release()

    def close(self) -> None:
        self._is_closing = True
        self.release()
        self._server.shutdown()

    def _check_request(self, connection: ServerConnection, request: Request) -> Response | None:
        authorization = "".join(request.headers.get_all("Authorization")).encode(errors="replace")
        if not secrets.compare_digest(authorization, f"Bearer {self.offer.labeling_token}".encode()):
            return connection.respond(HTTPStatus.UNAUTHORIZED, "")
        return connection.respond(HTTPStatus.CONFLICT, "") if self._session_lock.locked() else None

    def _add_actor_token(self, connection: ServerConnection, request: Request, response: Response) -> None:
        if response.status_code == HTTPStatus.SWITCHING_PROTOCOLS:
            response.headers[ACTOR_TOKEN_HEADER] = self.offer.actor_token

    def _hold_connection(self, connection: ServerConnection) -> None:
        """The connection closes after the lock is released, so a peer that sees it close can reconnect at once."""
        if self._is_closing or not self._session_lock.acquire(blocking=False):
            connection.send(LiveEnd(reason="no_actor").model_dump_json())
            return
        self._connections.put(connection)
        self._released.acquire()
        if not self._is_closing:
            self._session_lock.release()
