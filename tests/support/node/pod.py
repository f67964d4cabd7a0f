"""A pod's life on the node: network, volumes, init containers, containers, and the status that results."""

import shutil
import threading

from tests.support.node.container import Container, in_thread, now
from tests.support.node.network import pod_network
from tests.support.node.references import NotYet
from tests.support.node.volumes import Volumes


class Pod:
    def __init__(self, node, obj):
        self.node, self.obj = node, obj
        metadata, spec = obj["metadata"], obj["spec"]
        self.name, self.namespace, self.uid = metadata["name"], metadata["namespace"], metadata["uid"]
        self.hostname = self.full_name = spec.get("hostname", self.name)
        if "subdomain" in spec:
            self.full_name += f".{spec['subdomain']}.{self.namespace}.svc.cluster.local"
        self.labels, self.directory = metadata.get("labels", {}), node.directory / "pods" / self.uid
        self.volumes = Volumes(node.kube, obj, self.directory / "volumes", node.directory / "claims")
        self.grace, self.ending = spec["terminationGracePeriodSeconds"], threading.Event()
        self.network, self._waits_for, self._started = None, None, now()
        self._init = [Container(self, container) for container in spec.get("initContainers", ())]
        self.containers = {container["name"]: Container(self, container) for container in spec["containers"]}
        self.thread = in_thread(self._run)

    @property
    def ready(self):
        return all(container.ready for container in self.containers.values()) and not self.ending.is_set()

    def end(self, grace):
        self.grace = grace
        self.ending.set()

    def _refresh_volumes(self):
        try:
            self.volumes.refresh()
            self._waits_for = None
        except NotYet as absent:
            self._waits_for = str(absent)
        return not self._waits_for

    def _run(self):
        self.directory.mkdir(parents=True)
        with pod_network() as self.network:
            self.obj["status"]["podIP"] = self.network.address
            while not self._refresh_volumes() and not self.ending.wait(1):
                pass
            for container in self._init:
                container.run(until_success=True)
            threads = [in_thread(container.run) for container in self.containers.values()]
            while not self.ending.wait(self.node.timing.volume_refresh):
                self._refresh_volumes()
            for thread in threads:
                thread.join()
        shutil.rmtree(self.directory)

    def status(self):
        holds = {
            "Initialized": all(container.ready for container in self._init),
            "ContainersReady": self.ready,
            "Ready": self.ready,
        }
        return {
            "phase": "Running" if all(container.process for container in self.containers.values()) else "Pending",
            "message": self._waits_for,
            "startTime": self._started,
            "podIP": self.network and self.network.address,
            "conditions": [{"type": type_, "status": str(held)} for type_, held in holds.items()],
            "initContainerStatuses": [container.status() for container in self._init],
            "containerStatuses": [container.status() for container in self.containers.values()],
        }
