"""A stand-in for a kubelet's port-forward endpoint. The real API server proxies to it."""

import socket
import threading
from contextlib import contextmanager, suppress

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from psmdb_reconciler.psmdb.kinds import Kind
from psmdb_reconciler.sandbox.control_plane import ACCOUNT
from tests.support.http import server_tls

NODE, POD = Kind("Node", "nodes"), Kind("Pod", "pods")
DATA, ERROR = b"\x00", b"\x01"


@contextmanager
def kubelet_stand_in(world, local_ports, directory):
    """Each pod leads to its loopback port. Yields the (pod, port) pairs that were asked for."""
    asked = []

    def forward(websocket):
        path, _, port = websocket.request.path.partition("?port=")
        pod = path.rpartition("/")[2]
        asked.append((pod, int(port)))
        for channel in (DATA, ERROR):
            websocket.send(channel + int(port).to_bytes(2, "little"))
        with socket.create_connection(("127.0.0.1", local_ports[pod])) as target, suppress(ConnectionClosed):

            def answer():
                with suppress(OSError, ConnectionClosed):
                    while chunk := target.recv(65536):
                        websocket.send(DATA + chunk)

            threading.Thread(target=answer, daemon=True).start()
            for message in websocket:
                target.sendall(message[1:])

    with serve(forward, "127.0.0.1", 0, ssl=server_tls(directory), subprotocols=["v4.channel.k8s.io"]) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": server.socket.getsockname()[1]}},
        }
        world.kube.create(NODE, None, {"metadata": {"name": world.name}, "status": status})
        world.kube.create(ACCOUNT, world.name, {"metadata": {"name": "default"}})
        for pod in local_ports:
            world.create(POD, pod, {"nodeName": world.name, "containers": [{"name": "mongod", "image": "mongod"}]})
        yield asked
