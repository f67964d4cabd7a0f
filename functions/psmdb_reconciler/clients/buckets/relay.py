"""Holds the storage library to one host, a time and a size.

A tenant chooses the server. The library follows redirects, and holds a listing or an error in memory however long it
is, so a probe's requests pass through this proxy on loopback.
"""

import selectors
import socket
import socketserver
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

_CONNECT_SECONDS = 4
_PIECE = 1 << 16


@dataclass
class Allowance:
    """What is left to all the requests of one probe."""

    deadline: float
    size: int

    @property
    def seconds(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def is_spent(self) -> bool:
        return self.size <= 0 or self.seconds <= 0


class _Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target: tuple[str, int], allowance: Allowance) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self._target, self._allowance = target, allowance

    def finish_request(self, request: "socket.socket | tuple[bytes, socket.socket]", client_address: object) -> None:
        assert isinstance(request, socket.socket)
        with suppress(OSError, UnicodeError):
            request.settimeout(_CONNECT_SECONDS)
            first = request.recv(_PIECE)
            if not first or self._allowance.is_spent:
                return
            # Whichever host the library asks for, it gets the storage's own.
            with socket.create_connection(self._target, _CONNECT_SECONDS) as server:
                if first.startswith(b"CONNECT "):
                    request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                else:
                    server.sendall(first)
                self._pass_on(request, server)

    def _pass_on(self, library: socket.socket, server: socket.socket) -> None:
        with selectors.DefaultSelector() as selector:
            for source, sink in ((library, server), (server, library)):
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                selector.register(source, selectors.EVENT_READ, (source, sink))
            while not self._allowance.is_spent:
                for key, _ in selector.select(self._allowance.seconds):
                    source, sink = key.data
                    if not (piece := source.recv(_PIECE)):
                        return
                    self._allowance.size -= len(piece)
                    sink.sendall(piece)


@contextmanager
def relay_to(server_url: str, allowance: Allowance) -> Iterator[str]:
    """Yields the proxy's URL."""
    parts = urlsplit(server_url)
    target = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    with _Relay(target, allowance) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{relay.server_address[1]}"
        finally:
            relay.shutdown()
