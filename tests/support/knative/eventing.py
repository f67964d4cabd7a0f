"""Knative Eventing's own programs, which carry the events, and a stand-in for the controllers that set them up."""

import json
import os
import uuid
from contextlib import ExitStack
from pathlib import Path

import urllib3
import yaml

from psmdb_reconciler.psmdb.kinds import NAMESPACE, Kind
from psmdb_reconciler.psmdb.objects import name_of
from psmdb_reconciler.sandbox.control_plane import crds_in
from psmdb_reconciler.sandbox.processes import free_port, listens, running
from tests.support.knative.enclosure import PROGRAMS, SOURCE

SYSTEM = "knative-eventing"
BROKER = Kind("Broker", "brokers", "eventing.knative.dev")
TRIGGER = Kind("Trigger", "triggers", "eventing.knative.dev")
CHANNEL = Kind("InMemoryChannel", "inmemorychannels", "messaging.knative.dev")
_CONFIG_MAP = Kind("ConfigMap", "configmaps")
_DISPATCHER_PORT = 8080


def _configure(plane):
    config = Path(SOURCE) / "config"
    plane.install_crds(crds_in(*config.glob("core/resources/*.yaml"), *config.glob("channels/*/resources/*.yaml")))
    plane.apply(NAMESPACE, None, {"metadata": {"name": SYSTEM}})
    for file in config.glob("core/configmaps/*.yaml"):
        for manifest in filter(None, yaml.safe_load_all(file.read_bytes())):
            plane.apply(_CONFIG_MAP, SYSTEM, manifest)


class Eventing:
    """The broker's ingress and filter, and the in-memory channel's dispatcher."""

    def __init__(self, plane, directory):
        self.plane, self._directory, self._stack = plane, directory, ExitStack()
        self._ingress, self._filter = free_port(), free_port()
        self._channels = 0

    def __enter__(self):
        _configure(self.plane)
        self._serve("channel_dispatcher", _DISPATCHER_PORT, MAX_IDLE_CONNS=100, MAX_IDLE_CONNS_PER_HOST=100)
        self._serve("ingress", self._ingress, INGRESS_PORT=self._ingress, INGRESS_PORT_HTTPS=free_port())
        self._serve("filter", self._filter, FILTER_PORT=self._filter, FILTER_PORT_HTTPS=free_port(), NAMESPACE=SYSTEM)
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _running(self, program, **env):
        common = {"KUBECONFIG": self.plane.kubeconfig, "SYSTEM_NAMESPACE": SYSTEM, "PROFILING_PORT": free_port()}
        whole = {"PATH": os.environ["PATH"], "POD_NAME": program, "CONTAINER_NAME": program, **common, **env}
        log = self._directory / f"{program}-{uuid.uuid4().hex[:4]}.log"
        return running([str(Path(PROGRAMS) / program)], log, {name: str(value) for name, value in whole.items()})

    def _serve(self, program, port, **env):
        self._stack.enter_context(self._running(program, **env)).wait_until(lambda: listens(port))

    def url_of(self, namespace, broker):
        return f"http://127.0.0.1:{self._ingress}/{namespace}/{broker}"

    def set_up(self, namespace, broker, triggers, url_of_service):
        """Stands in for the controllers: a Broker is a channel, and each Trigger subscribes through the filter."""
        delivery = broker["spec"]["delivery"]
        delivery = delivery | {"deadLetterSink": {"uri": url_of_service(delivery["deadLetterSink"]["ref"]["name"])}}
        subscribers = []
        for trigger in triggers:
            subscriber = url_of_service(trigger["spec"]["subscriber"]["ref"]["name"])
            uid = self._apply(TRIGGER, namespace, trigger, {"subscriberUri": subscriber})["metadata"]["uid"]
            through_filter = f"http://127.0.0.1:{self._filter}/triggers/{namespace}/{name_of(trigger)}/{uid}"
            subscribers.append({"uid": uid, "generation": 1, "subscriberUri": through_filter, "delivery": delivery})
        # The dispatcher tells channels apart by their host.
        self._channels += 1
        address = f"http://127.0.1.{self._channels}:{_DISPATCHER_PORT}"
        handed_down = {key: value for key, value in broker["metadata"]["annotations"].items() if CHANNEL.group in key}
        channel = {"metadata": {"name": "channel", "annotations": handed_down}, "spec": {"subscribers": subscribers}}
        ready = {"observedGeneration": 1, "conditions": [{"type": "Ready", "status": "True"}]}
        self._apply(CHANNEL, namespace, channel, ready | {"address": {"url": address}})
        self._apply(BROKER, namespace, broker, {"annotations": {"knative.dev/channelAddress": address}})

    def _apply(self, kind, namespace, manifest, status):
        self.plane.apply(kind, namespace, manifest)
        return self.plane.kube.patch(kind, namespace, name_of(manifest), {"status": status}, "status")

    def adapter(self, namespace, source):
        """An ApiServerSource's own program, under its account, with what the controller would make of its spec."""
        spec, resources = source["spec"], []
        for resource in spec["resources"]:
            group, _, version = resource["apiVersion"].rpartition("/")
            resources.append({"gvr": {"Group": group, "Version": version, "Resource": resource["kind"].lower() + "s"}})
        (selector,) = spec["namespaceSelector"]["matchExpressions"]
        return self._running(
            "apiserver_receive_adapter",
            KUBECONFIG=self.plane.account_kubeconfig(namespace, spec["serviceAccountName"]),
            K_SINK=self.url_of(namespace, spec["sink"]["ref"]["name"]),
            K_SOURCE_CONFIG=json.dumps(
                {"namespaces": selector["values"], "mode": spec["mode"], "resources": resources}
            ),
            NAME=name_of(source),
            NAMESPACE=namespace,
        )

    def send(self, namespace, broker, event_type):
        """An event with no data, as a PingSource sends. Returns whether the Broker took it."""
        headers = {"ce-specversion": "1.0", "ce-id": uuid.uuid4().hex, "ce-source": "test", "ce-type": event_type}
        return urllib3.request("POST", self.url_of(namespace, broker), headers=headers, timeout=60).status == 202
