"""The node: it takes every pod, reports each one's status, and removes those that are deleted."""

import logging
import shutil
import threading
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from psmdb_reconciler.psmdb.kinds import Kind
from psmdb_reconciler.psmdb.objects import name_of
from tests.support.node.container import in_thread
from tests.support.node.endpoint import serving_streams
from tests.support.node.network import NODE_ADDRESS
from tests.support.node.pod import Pod
from tests.support.node.resolver import serving_names

NODE, POD = Kind("Node", "nodes"), Kind("Pod", "pods")
_NAME = "stand-in"


class Timing(NamedTuple):
    """In seconds. These decide the operator's races, such as a sidecar that restarts before its Secret changes."""

    first_restart: float = 5
    back_off: float = 10
    volume_refresh: float = 10
    probe_timeout_factor: float = 3


class Node:
    def __init__(self, plane, images, directory, timing):
        self.kube, self.images, self.timing = plane.kube, images, timing
        self.directory, self.logs = directory / "node", directory / "logs"
        self.logs.mkdir(exist_ok=True)
        self.variables = {
            "KUBERNETES_SERVICE_HOST": NODE_ADDRESS,
            "KUBERNETES_SERVICE_PORT": str(plane.port),
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self._pods, self._reported, self._stopping = {}, {}, threading.Event()

    def pods(self, namespace):
        return [pod for pod in list(self._pods.values()) if pod.namespace == namespace and pod.network]

    def follow(self):
        while not self._stopping.wait(0.5):
            listed = {obj["metadata"]["uid"]: obj for obj in self.kube.each(POD, None)}
            for obj in listed.values():
                try:
                    self._sync(obj)
                except Exception:  # As a rule it changed or went meanwhile, which the next round sees.
                    logging.exception("pod %s was not synced", name_of(obj))
            for uid in self._pods.keys() - listed.keys():
                self._pods[uid].end(grace=0)
                self._pods.pop(uid).thread.join()

    def _sync(self, obj):
        metadata = obj["metadata"]
        uid, path = metadata["uid"], self.kube.path(POD, metadata["namespace"], metadata["name"])
        pod = self._pods.get(uid)
        if "deletionTimestamp" in metadata:
            if pod is None or not pod.thread.is_alive():
                self.kube.request("DELETE", path, {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}})
                return
            pod.end(metadata["deletionGracePeriodSeconds"])
        elif pod is None:
            if "nodeName" not in obj["spec"]:
                binding = {"metadata": {"name": metadata["name"], "uid": uid}, "target": {"name": _NAME}}
                self.kube.request("POST", f"{path}/binding", binding)
            pod = self._pods[uid] = Pod(self, obj)
        pod.labels = metadata.get("labels", {})
        if (status := pod.status()) != self._reported.get(uid):
            self.kube.patch(POD, pod.namespace, pod.name, {"metadata": {"uid": uid}, "status": status}, "status")
            self._reported[uid] = status

    def stop(self, follower):
        self._stopping.set()
        follower.join()
        for pod in self._pods.values():
            pod.end(grace=0)
        for pod in self._pods.values():
            pod.thread.join()
        shutil.rmtree(self.directory, ignore_errors=True)


@contextmanager
def node_stand_in(plane, images, directory, timing):
    node = Node(plane, images, directory, timing)
    with ExitStack() as stack:
        stack.enter_context(serving_names(node))
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": stack.enter_context(serving_streams(node, directory))}},
        }
        plane.kube.create(NODE, None, {"metadata": {"name": _NAME}, "status": status})
        stack.callback(node.stop, in_thread(node.follow))
        yield node
