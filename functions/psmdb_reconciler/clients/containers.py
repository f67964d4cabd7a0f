"""Ways into a pod through the API server: two commands that are run in a sidecar, and a port-forward."""

import json
import select
import socket
import socketserver
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlencode

from kubernetes.client.exceptions import ApiException
from kubernetes.stream import ws_client
from websocket import ABNF, WebSocketBadStatusException, WebSocketException

from ..model.errors import Unreachable
from ..psmdb.kinds import POD
from ..psmdb.pods import Container
from .kube import Kube

_SECONDS = 10
_MAX_BYTES = 65536
_OUTPUT, _STATUS = b"\x01", b"\x03"


def _run(kube: Kube, namespace: str, container: Container, script: str) -> tuple[bytes, bool]:
    """The output, and whether the script succeeded."""
    query = {"container": container.name, "stdout": "true", "command": ("/bin/sh", "-c", script)}
    host = kube.configuration.host.replace("http", "ws", 1)
    url = f"{host}{kube.path(POD, namespace, container.pod)}/exec?{urlencode(query, doseq=True)}"
    channels: dict[bytes, bytes] = defaultdict(bytes)
    deadline = time.monotonic() + _SECONDS
    try:
        connection = ws_client.create_websocket(kube.configuration, url, kube.authorization())  # type: ignore[no-untyped-call]
        with closing(connection):
            connection.settimeout(_SECONDS)
            while not channels[_STATUS]:
                opcode, frame = connection.recv_data()
                if opcode == ABNF.OPCODE_CLOSE:
                    break
                channels[frame[:1]] += frame[1:]
                if time.monotonic() > deadline or sum(map(len, channels.values())) > _MAX_BYTES:
                    raise Unreachable(f"{container.ref} did not finish a command")
        return channels[_OUTPUT], json.loads(channels[_STATUS])["status"] == "Success"
    except WebSocketBadStatusException as error:
        raise Unreachable(f"the API server answered {error.status_code} to an exec in {container.ref}") from None
    except (WebSocketException, OSError, ValueError, KeyError):
        raise Unreachable(f"an exec in {container.ref} was cut off") from None


def read_variables(kube: Kube, namespace: str, container: Container, names: Sequence[str]) -> list[bytes]:
    output, succeeded = _run(kube, namespace, container, r"printf '%s\0' " + " ".join(f'"${name}"' for name in names))
    if not succeeded or output.count(b"\0") != len(names):
        raise Unreachable(f"{container.ref} did not show its variables")
    return output.split(b"\0")[:-1]


def restart(kube: Kube, namespace: str, container: Container) -> None:
    """The operator's own way. The shell may end with the container, so only the pod's status tells the result."""
    _run(kube, namespace, container, "kill 1")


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
                headers = {"sec-websocket-protocol": "v4.channel.k8s.io", **kube.authorization()}
                forward = ws_client.portforward_call(  # type: ignore[no-untyped-call]
                    kube.configuration, "GET", url, query_params=[("ports", str(port))], headers=headers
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
