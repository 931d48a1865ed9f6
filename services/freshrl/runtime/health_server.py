"""Serves /healthz and /metrics. Their port is separate from the labeling page's, so that it is never published."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import ThreadingHTTPServer

from prometheus_client import MetricsHandler


def start_health_server(listener: socket.socket, is_alive: Callable[[], bool]) -> None:
    class HealthHandler(MetricsHandler):
        def handle(self) -> None:
            with suppress(ConnectionError):  # a probe or a scrape timed out
                super().handle()

        def do_GET(self) -> None:
            if self.path != "/healthz":
                super().do_GET()
            else:
                self.send_response(HTTPStatus.OK if is_alive() else HTTPStatus.SERVICE_UNAVAILABLE)
                self.end_headers()

    server = ThreadingHTTPServer(listener.getsockname()[:2], HealthHandler, bind_and_activate=False)
    server.socket.close()
    server.socket = listener
    threading.Thread(target=server.serve_forever, daemon=True).start()
