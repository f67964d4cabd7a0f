"""A loopback port that leads to a pod's port, through the API server."""

import select
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from kubernetes.client.exceptions import ApiException
from kubernetes.stream import ws_client

from psmdb_reconciler.clients.kube import Kube
from psmdb_reconciler.psmdb.kinds import POD


def _relay(one: socket.socket, other: socket.socket) -> None:
    while True:
        for source in select.select([one, other], [], [])[0]:
            if not (chunk := source.recv(65536)):
                return
            (other if source is one else one).sendall(chunk)


@contextmanager
def port_forward(kube: Kube, namespace: str, pod: str, port: int) -> Iterator[str]:
    url = f"{kube.configuration.host}{kube.path(POD, namespace, pod)}/portforward"

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            # A failure closes the connection, which the driver reports as a member that did not answer.
            with suppress(ApiException, OSError):
                forward = ws_client.portforward_call(  # type: ignore[no-untyped-call]
                    kube.configuration,
                    "GET",
                    url,
                    query_params=[("ports", str(port))],
                    headers={"sec-websocket-protocol": "v4.channel.k8s.io", **kube.authorization()},
                )
                try:
                    _relay(self.request, forward.socket(port))
                finally:
                    forward.close()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
