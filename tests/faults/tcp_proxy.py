"""A loopback TCP proxy that can drop and refuse connections."""

import socket
import threading
from contextlib import suppress


class TcpProxy:
    def __init__(self, upstream_port):
        self.upstream_port = upstream_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = set()
        self.port = self._listener.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self.is_refusing = False
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def drop_connections(self):
        for connection in list(self._sockets):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.drop_connections()

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._proxy_connection, args=[self._listener.accept()[0]], daemon=True).start()

    def _proxy_connection(self, client):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self.upstream_port)) as upstream:
            if not self.is_refusing:
                self._sockets |= {client, upstream}
                threading.Thread(target=_forward_bytes, args=(client, upstream), daemon=True).start()
                _forward_bytes(upstream, client)
                self._sockets -= {client, upstream}


def _forward_bytes(source, destination):
    with suppress(OSError):
        destination.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 18):
            destination.sendall(data)
    with suppress(OSError):
        destination.shutdown(socket.SHUT_RDWR)
