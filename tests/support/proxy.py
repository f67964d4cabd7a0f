"""A loopback proxy before the real API server. It records requests, and can answer or cut off chosen ones."""

import socket
from contextlib import ExitStack, suppress

import urllib3

from tests.support.http import serving
from tests.support.waiting import eventually


class ApiProxy(ExitStack):
    def __init__(self, plane):
        super().__init__()
        self.requests = []
        self.received = 0
        """Bytes of the server's answers, watches included."""
        self.intercept = lambda method, path: None
        """May return (status, headers) to answer in the server's place."""
        self._watches = set()
        self._target = plane.kube.configuration.host
        self._pool = urllib3.PoolManager(ca_certs=plane.kube.configuration.ssl_ca_cert, retries=False, maxsize=32)
        self.url = f"http://127.0.0.1:{self.enter_context(serving(self._forward))}"
        self.callback(self.cut_watches)
        token = plane.kube.authorization()["authorization"].removeprefix("Bearer ")
        self.kubeconfig = plane.write_kubeconfig(f"proxy-{self.url.rpartition(':')[2]}", token, self.url)

    @property
    def writes(self):
        return [request for request in self.requests if request[0] != "GET"]

    def fail_after_writes(self, allowed):
        """As if the client had been killed right after that many writes."""
        self.requests.clear()
        self.intercept = lambda method, path: (500, {}) if len(self.writes) >= allowed else None

    def forbid(self, part="", method=None):
        """Answers 403 to requests with this in their path."""
        self.intercept = lambda verb, path: (403, {}) if part in path and method in (None, verb) else None

    def heal(self):
        self.intercept = lambda method, path: None

    def await_watches(self, count):
        """A watch that is still on its way would escape a cut."""
        eventually(lambda: len(self._watches) >= count)

    def cut_watches(self):
        for connection in list(self._watches):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _forward(self, handler, body):
        if answer := self.intercept(handler.command, handler.path):
            return handler.reply(answer[0], {"kind": "Status", "code": answer[0]}, answer[1])
        self.requests.append((handler.command, handler.path))
        watching = "watch=1" in handler.path
        response = self._pool.request(
            handler.command,
            self._target + handler.path,
            body,
            headers=dict(handler.headers),
            preload_content=not watching,
        )
        if not watching or response.status != 200:
            self.received += len(response.data)
            return handler.reply(response.status, response.data)
        self._watches.add(handler.connection)
        handler.send_response(200)
        handler.send_header("Transfer-Encoding", "chunked")
        handler.end_headers()
        with response:
            for line in response:
                self.received += len(line)
                handler.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))
        return handler.wfile.write(b"0\r\n\r\n")
