"""What a pod reads, under which name it is reported, and what restarts it."""

import pytest

from psmdb_reconciler.applications.workloads import restart_of
from psmdb_reconciler.psmdb.readers import EVERY_KEY, Way, client_pods
from tests.support.applications import mounted, pod_manifest, variable
from tests.support.memory import ago, cluster, snapshot_of

SHOP = "Secret/shop"
CHOSEN = [{"key": "password", "path": "db/pass"}, {"key": "note", "path": "dbnote"}]


def volume(source, **mount):
    return {"volumeMounts": [{"name": "it", "mountPath": "/it", **mount}]}, [{"name": "it", **source}]


def read_by(pod):
    return [(reading.source, reading.key, reading.way) for one in client_pods([pod]) for reading in one.readings]


READINGS = {
    "a variable": (variable("shop", "password"), [(SHOP, "password", Way.VARIABLE)]),
    "all keys as variables": (({"envFrom": [{"secretRef": {"name": "shop"}}]}, []), [(SHOP, EVERY_KEY, Way.VARIABLE)]),
    "a volume": (mounted("shop"), [(SHOP, EVERY_KEY, Way.FILE)]),
    "one file of it": (mounted("shop", subPath="password"), [(SHOP, "password", Way.SUB_PATH)]),
    "a file that a variable names": (mounted("shop", subPathExpr="$(KEY)"), [(SHOP, EVERY_KEY, Way.SUB_PATH)]),
    "chosen keys": (
        volume({"secret": {"secretName": "shop", "items": CHOSEN}}),
        [(SHOP, "password", Way.FILE), (SHOP, "note", Way.FILE)],
    ),
    "one directory of those": (
        volume({"secret": {"secretName": "shop", "items": CHOSEN}}, subPath="db"),
        [(SHOP, "password", Way.SUB_PATH)],
    ),
    "a projected volume": (
        volume({"projected": {"sources": [{"secret": {"name": "shop"}}, {"configMap": {"name": "mdb-ca-bundle"}}]}}),
        [(SHOP, EVERY_KEY, Way.FILE), ("ConfigMap/mdb-ca-bundle", EVERY_KEY, Way.FILE)],
    ),
    "another ConfigMap": (volume({"configMap": {"name": "kube-root-ca.crt"}}), []),
    "a volume that no container mounts": (({}, mounted("shop")[1]), []),
}


@pytest.mark.parametrize(("reads", "expected"), READINGS.values(), ids=READINGS)
def test_each_way_to_read_a_secret(reads, expected):
    assert read_by(pod_manifest("api", reads, ago(5))) == expected


ENDED, RUNNING = {"terminated": {"startedAt": ago(5)}}, {"running": {"startedAt": ago(5)}}
CONTAINERS = {
    "an init container that has ended": ("initContainer", {}, ENDED, [Way.INIT]),
    "a native sidecar": ("initContainer", {"restartPolicy": "Always"}, RUNNING, [Way.VARIABLE]),
    "one that has crashed": ("initContainer", {"restartPolicy": "Always"}, ENDED, []),
    "a container that has crashed": ("container", {}, ENDED, []),
    "one that is yet to start": ("container", {}, {"waiting": {}}, []),
}


@pytest.mark.parametrize(("kind", "fields", "state", "expected"), CONTAINERS.values(), ids=CONTAINERS)
def test_only_a_container_that_has_started_holds_anything(kind, fields, state, expected):
    pod = {
        "metadata": {"name": "api"},
        "spec": {f"{kind}s": [{"name": "it", **variable("shop", "password")[0], **fields}]},
        "status": {f"{kind}Statuses": [{"name": "it", "state": state}]},
    }
    assert [way for _, _, way in read_by(pod)] == expected


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_a_finished_pod_holds_nothing(phase):
    pod = pod_manifest("api", variable("shop", "password"), ago(5))
    pod["status"]["phase"] = phase
    assert client_pods([pod]) == []


def test_a_pod_on_the_hosts_network_is_not_known_by_its_address():
    pod = pod_manifest("api", variable("shop", "password"), ago(5), "192.0.2.1")
    pod["spec"]["hostNetwork"] = True
    assert client_pods([pod])[0].address == ""


OWNERS = [
    ("ReplicaSet", "api-5d9", "Deployment/api", "kubectl rollout restart deployment api -n db"),
    ("StatefulSet", "api", "StatefulSet/api", "kubectl rollout restart statefulset api -n db"),
    ("DaemonSet", "api", "DaemonSet/api", "kubectl rollout restart daemonset api -n db"),
    ("ReplicaSet", "by-hand", "ReplicaSet/by-hand", "kubectl delete pod api-5d9-0 -n db"),
    ("Job", "import", "Job/import", ""),
    ("", "", "Pod/api-5d9-0", ""),
    ("StatefulSet", "api; rm -r .", "Pod/api-5d9-0", ""),
]


@pytest.mark.parametrize(("kind", "name", "workload", "command"), OWNERS)
def test_the_workload_and_the_command_that_restarts_it(kind, name, workload, command):
    manifest = pod_manifest("api", variable("shop", "password"), ago(5))
    manifest["metadata"]["ownerReferences"] = [{"kind": kind, "name": name, "controller": True}]
    (pod,) = client_pods([manifest])

    assert (pod.workload, restart_of(snapshot_of(cluster()), pod)[1]) == (workload, command)
