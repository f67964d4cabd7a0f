"""A stand-in for a node: it runs no container, and leads a port-forward to a pod on to a loopback port."""

import socket
import ssl
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import ServerConnection, serve
from websockets.typing import Subprotocol

from ..certificates import pki
from ..clients.kube import NotFound
from ..psmdb.kinds import POD, VOLUME_CLAIM, Kind
from ..psmdb.objects import Obj, timestamp
from .control_plane import ACCOUNT, ControlPlane
from .tenant import volume_claim

_NODE = Kind("Node", "nodes")
_PROTOCOL = Subprotocol("v4.channel.k8s.io")
_DATA, _ERROR = b"\x00", b"\x01"


class NodeStandIn:
    def __init__(self, plane: ControlPlane, name: str) -> None:
        self._plane, self._name = plane, name
        self._local_ports: dict[tuple[str, str], int] = {}
        self.forwarded: set[tuple[str, int]] = set()
        """Each pod and port to which a port-forward was asked."""

    def add_pod(
        self, namespace: str, name: str, local_port: int, labels: Obj | None = None, secrets: Sequence[str] = ()
    ) -> None:
        """Shows the mongod that listens on that port as a running pod, which has those Secrets as volumes."""
        self._local_ports[namespace, name] = local_port
        # The API server admits no pod without its account, and no controller runs here to make that.
        self._plane.apply(ACCOUNT, namespace, {"metadata": {"name": "default"}})
        container = {"name": "mongod", "image": "mongod"}
        volumes = [{"name": f"secret-{index}", "secret": {"secretName": one}} for index, one in enumerate(secrets)]
        spec = {
            "nodeName": self._name,
            "containers": [container],
            "volumes": volumes,
            "terminationGracePeriodSeconds": 0,
        }
        self._plane.apply(POD, namespace, {"metadata": {"name": name, "labels": labels or {}}, "spec": spec})
        state = {"running": {"startedAt": timestamp(datetime.now(UTC))}}
        status = {"phase": "Running", "containerStatuses": [container | {"ready": True, "state": state}]}
        self._plane.kube.patch(POD, namespace, name, {"status": status}, "status")

    def remove_pod(self, namespace: str, name: str) -> None:
        del self._local_ports[namespace, name]
        if self._plane.kube.get(POD, namespace, name):
            self._plane.kube.delete(POD, namespace, name)

    def add_claim(self, namespace: str, name: str) -> None:
        """Nothing is mounted. The claim only shows that the cluster has data."""
        if self._plane.kube.get(VOLUME_CLAIM, namespace, name) is None:
            self._plane.kube.create(VOLUME_CLAIM, namespace, volume_claim(name))

    def remove_claim(self, namespace: str, name: str) -> None:
        with suppress(NotFound):
            # No controller runs here to take away the finalizer that protects a claim.
            self._plane.kube.patch(VOLUME_CLAIM, namespace, name, {"metadata": {"finalizers": None}})
            self._plane.kube.delete(VOLUME_CLAIM, namespace, name)

    def forward(self, websocket: ServerConnection) -> None:
        """Answers the API server, which asks for /portForward/NAMESPACE/POD?port=PORT."""
        path, _, port = (websocket.request.path if websocket.request else "").partition("?port=")
        namespace, _, pod = path.removeprefix("/portForward/").partition("/")
        if (local_port := self._local_ports.get((namespace, pod))) is None:
            return
        self.forwarded.add((pod, int(port)))
        with suppress(OSError, ConnectionClosed), socket.create_connection(("127.0.0.1", local_port)) as target:
            for channel in (_DATA, _ERROR):
                websocket.send(channel + int(port).to_bytes(2, "little"))
            threading.Thread(target=_pass_answers, args=(target, websocket), daemon=True).start()
            try:
                while True:
                    target.sendall(websocket.recv(decode=False)[1:])
            finally:
                # Closing alone would leave the connection open for as long as the other thread reads from it.
                target.shutdown(socket.SHUT_RDWR)


def _pass_answers(target: socket.socket, websocket: ServerConnection) -> None:
    with suppress(OSError, ConnectionClosed):
        while chunk := target.recv(65536):
            websocket.send(_DATA + chunk)


def _server_tls(file: Path) -> ssl.SSLContext:
    now = datetime.now(UTC)
    leaf = pki.new_leaf(pki.new_authority("node", now), "node", ["127.0.0.1"], now, timedelta(days=365))
    file.write_bytes(leaf.certificate_pem + leaf.key_pem)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    return context


@contextmanager
def node_stand_in(plane: ControlPlane, name: str) -> Iterator[NodeStandIn]:
    node, tls = NodeStandIn(plane, name), _server_tls(plane.directory / f"node-{name}.pem")
    with serve(node.forward, "127.0.0.1", 0, ssl=tls, subprotocols=[_PROTOCOL]) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": server.socket.getsockname()[1]}},
        }
        plane.kube.create(_NODE, None, {"metadata": {"name": name}, "status": status})
        yield node
