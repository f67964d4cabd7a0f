"""The operator's own test manifests, each with one field changed."""

import copy
import re
from random import Random
from typing import Any, NamedTuple

import yaml

from psmdb_reconciler.psmdb.kinds import CLUSTER

ABSENT = object()
_ADDRESS = re.compile(r"\d+\.\d+\.\d+\.\d+")
# Inside these, only the API server's schema and Kubernetes' own validation apply, which doctor does not repeat.
KUBERNETES_TYPES = {
    *("advanced", "sidecars", "sidecarVolumes", "sidecarPVCs", "tolerations", "topologySpreadConstraints", "env"),
    *("envFrom", "podSecurityContext", "containerSecurityContext", "initContainerSecurityContext", "hostAliases"),
    *("volumeMounts", "livenessProbe", "readinessProbe"),
}
_S3 = {"type": "s3", "s3": {"bucket": "dumps", "region": "eu-west-1"}}
_BOTH_CIPHERS = {"sseAlgorithm": "aws:kms", "kmsKeyID": "a", "sseCustomerAlgorithm": "AES256", "sseCustomerKey": "YQ=="}
_NODE = {"host": "far.example.test", "priority": 0, "votes": 0}
_EMPTY_DIR = {"emptyDir": {}}
_CONFIGURATIONS = [
    *(
        "",
        "a: [",
        "just words",
        "- a",
        "security:",
        "security: off",
        "net: {tls: yes}",
        "net: {tls: {mode: requireTLS}}",
    ),
    *('security: {enableEncryption: "false"}', "security: {enableEncryption: false}", "net: {port: 27018}"),
]
_OF_PODS = {
    "terminationGracePeriodSeconds": [0, 29, 30],
    "podDisruptionBudget": [{"minAvailable": 1}, {"minAvailable": 1, "maxUnavailable": 1}],
    "affinity": [{"antiAffinityTopologyKey": "rack"}],
    "resources": [
        {"limits": {"memory": "1GB"}},
        {"limits": {"cpu": 0.5}},
        {"limits": {"cpu": 1}, "requests": {"cpu": "1500m"}},
    ],
    "configuration": _CONFIGURATIONS,
    "labels": [{"tier": 1}, {"tier": "one"}],
    "size": [0, 1, 2, 3, 4, 5],
}
_EXPOSURES = [{"type": "Headless"}, {"type": "NodePort"}, {"externalDNS": {"domain": "Not_A.Domain"}}]
_OF_A_REPLICA_SET = _OF_PODS | {
    "name": ["cfg", "", "r" * 40],
    "arbiter": [{"enabled": True, "size": 1}, {"enabled": True, "size": 2}, {"enabled": False}],
    "nonvoting": [{"enabled": True, "size": 1}, {"enabled": True, "size": 1, "volumeSpec": {}}],
    "hidden": [
        {"enabled": True, "size": 1, "volumeSpec": _EMPTY_DIR, "configuration": "a: ["},
        {"enabled": True, "size": 2},
    ],
    "storage": [{"engine": "mmapv1"}, {"engine": "inMemory"}],
    "externalNodes": [
        [_NODE],
        [_NODE | {"votes": 2}],
        [_NODE | {"priority": 1}],
        [_NODE | {"votes": 1, "priority": 1001}],
    ],
    "volumeSpec": [{}, _EMPTY_DIR, {"persistentVolumeClaim": {"storageClassName": "fast"}}, {"hostPath": {}}],
    "expose": [exposure | {"enabled": True} for exposure in _EXPOSURES],
}
_SCHEDULES = [
    "",
    "0 1 * * 7",
    "0 1 * * sun",
    "0 0 1 * * *",
    "@daily",
    "@every 90m",
    "@every 1d",
    "5-1 * * * *",
    "*/0 * * * *",
]
# By the key of the mapping, or of the list, that each field goes into.
_VALUES = {
    "spec": {
        "crVersion": ["1.15.0", "1.19.1", "latest"],
        "unmanaged": [True],
        "pause": [True],
        "allowUnsafeConfigurations": [True],
        "unsafeFlags": [{"replsetSize": True}],
        "updateStrategy": ["OnDelete", "Smart"],
        "imagePullPolicy": ["always", "Never"],
        "tls": [{"mode": "disabled"}, {"mode": "requireTLS"}, {"certValidityDuration": "48h"}],
        "replsets": [[]],
        "sharding": [{"enabled": True}, {"enabled": False}],
        "multiCluster": [{"enabled": True}, {"enabled": False}],
        "logcollector": [{"enabled": True}, {"enabled": True, "image": "collector"}],
        "vault": [{"endpointURL": "vault"}, {"endpointURL": "https://127.0.0.1:1"}],
        "storageScaling": [
            {"autoscaling": {"enabled": True}},
            {"enableVolumeScaling": True, "autoscaling": {"enabled": True, "maxSize": "500Mi"}},
            {"enableVolumeScaling": True, "autoscaling": {"enabled": True, "triggerThresholdPercent": 99}},
            {"enableVolumeScaling": True, "autoscaling": {"enabled": True, "maxSize": "10Gi"}},
        ],
    },
    "replsets": _OF_A_REPLICA_SET,
    "configsvrReplSet": _OF_A_REPLICA_SET,
    "mongos": _OF_PODS | {"expose": _EXPOSURES},
    "storages": {"more": [_S3, _S3 | {"main": True}]},
    "s3": {"serverSideEncryption": [_BOTH_CIPHERS]},
    "tasks": {"schedule": _SCHEDULES, "storageName": ["nowhere"], "type": ["external", "full"], "name": [""]},
    "upgradeOptions": {"schedule": ["0 25 * * *"]},
}


class Change(NamedTuple):
    file: str
    path: tuple
    value: Any
    spec: dict

    @property
    def field(self):
        return ".".join(str(step) for step in self.path[1:] if not isinstance(step, int))

    def __str__(self):
        return (
            f"{self.file}: {'.'.join(map(str, self.path))} {'removed' if self.value is ABSENT else f'= {self.value!r}'}"
        )


def manifests_in(source):
    """Each spec by its file. An image that the test's script fills in is given a name."""
    for path in sorted([*source.glob("e2e-tests/*/conf/*.yml"), *source.glob("e2e-tests/conf/*.yml")]):
        try:
            first = next(yaml.load_all(path.read_text(), yaml.CSafeLoader), None)
        except yaml.YAMLError:
            continue
        if isinstance(first, dict) and first.get("kind") == CLUSTER.name and "replsets" in first.get("spec", {}):
            spec = first["spec"]
            for part in (spec, spec.get("backup"), spec.get("pmm"), spec.get("logcollector")):
                if part is not None:
                    part["image"] = part.get("image") or "registry.example.test/image:8.0"
            # Whether a container may be privileged is the API server's policy.
            if "'privileged': True" in str(spec):
                continue
            # These need a server that the comparison does not run, and only a name is sure to lead nowhere.
            if not spec.keys() & {"vault", "multiCluster", "unmanaged"} and not _ADDRESS.search(str(spec)):
                yield str(path.relative_to(source)), spec


def _choices(value, path):
    """Each field's removal, a value of another type, and what `_VALUES` has for it."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _choices(item, (*path, index))
    elif isinstance(value, dict):
        owner = next(step for step in reversed(path) if isinstance(step, str))
        for key, others in _VALUES.get(owner, {}).items():
            yield from (((*path, key), other) for other in others if other != value.get(key))
        for key, child in value.items():
            yield (*path, key), ABSENT
            yield (*path, key), 7 if isinstance(child, str) else "seven"
            if isinstance(child, bool):
                yield (*path, key), not child
            if key not in KUBERNETES_TYPES:
                yield from _choices(child, (*path, key))


def _changed(spec, path, value):
    top = holder = {"spec": copy.deepcopy(spec)}
    for step in path[:-1]:
        holder = holder[step]
    if value is ABSENT:
        del holder[path[-1]]
    else:
        holder[path[-1]] = value
    return top["spec"]


def changes(source, count, seed):
    """No two make the same change to the same field, so that rare fields count as much as common ones."""
    random, by_kind = Random(seed), {}
    for file, spec in manifests_in(source):
        for path, value in _choices(spec, ("spec",)):
            steps = [step for step in path if isinstance(step, str)]
            is_generic = value is ABSENT or value in (7, "seven")
            # Users name their storages, labels and pods as they like.
            steps = [step for above, step in zip(["", *steps], steps, strict=False) if above != "storages"]
            by_kind.setdefault((is_generic, *steps, repr(value) if value is not ABSENT else ""), []).append(
                (file, path, value, spec)
            )
    aimed, generic = ([kind for kind in by_kind if kind[0] is wanted] for wanted in (False, True))
    kinds = random.sample(aimed, min(len(aimed), count * 2 // 3))
    kinds += random.sample(generic, min(len(generic), count - len(kinds)))
    for kind in kinds:
        file, path, value, spec = random.choice(by_kind[kind])
        yield Change(file, path, value, _changed(spec, path, value))
