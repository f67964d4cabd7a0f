"""What an application's pod reads from Secrets, in which way, and since when."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import NamedTuple

from .objects import Obj, controller_of, created_at, dig, is_name, items, latest_time, mapping, name_of, text
from .pods import START_TAKES, VOLUME_REFRESH

EVERY_KEY = ""
# Kubernetes has its times in whole seconds, so a pod that was made in the second of a write may have come before it.
_TICK = timedelta(seconds=1)
# Every pod mounts a ConfigMap, and only those that publish-ca writes matter here.
_BUNDLE_SUFFIX = "-ca-bundle"


class Way(Enum):
    VARIABLE = auto()
    SUB_PATH = auto()
    """A file that the kubelet never brings up to date."""
    FILE = auto()
    """The kubelet brings it up to date, and the program may or may not read it again."""
    INIT = auto()
    """An init container read it, and may or may not have passed it on."""


class Reading(NamedTuple):
    source: str
    """Secret/NAME or ConfigMap/NAME."""
    key: str
    way: Way
    started_at: datetime
    read_since: datetime
    """The container started with all that was written until then."""


class ClientPod(NamedTuple):
    """All that is kept of a pod, since a namespace may have thousands."""

    name: str
    uid: str
    workload: str
    """KIND/NAME. A pod with no controller stands for itself."""
    address: str
    """Empty where the pod shares its address with others."""
    created_at: datetime | None
    terminating: bool
    readings: tuple[Reading, ...]
    sidecar: str = ""
    """The container, where this stands for one that the user added to a member's pod."""


def client_pods(pods: Iterable[Obj]) -> list[ClientPod]:
    unfinished = (pod for pod in pods if text(pod, "status", "phase") not in ("Succeeded", "Failed"))
    return [_outline(pod) for pod in unfinished if is_name(name_of(pod))]


def added_sidecar(pod: Obj, name: str) -> ClientPod:
    readings = tuple(_readings(pod, only=name))
    return _outline(pod)._replace(workload=f"Pod/{name_of(pod)}", address="", readings=readings, sidecar=name)


def _outline(pod: Obj) -> ClientPod:
    return ClientPod(
        name_of(pod),
        text(pod, "metadata", "uid"),
        _workload_of(pod),
        "" if dig(pod, "spec", "hostNetwork") else text(pod, "status", "podIP"),
        created_at(pod),
        terminating=bool(dig(pod, "metadata", "deletionTimestamp")),
        readings=tuple(dict.fromkeys(_readings(pod))),
    )


def _workload_of(pod: Obj) -> str:
    owner = controller_of(pod)
    kind, name = text(owner, "kind"), text(owner, "name")
    if not (kind.isalnum() and is_name(name)):
        return f"Pod/{name_of(pod)}"
    # A Deployment names each ReplicaSet after itself and this label, so no ReplicaSet has to be read.
    template_hash = text(pod, "metadata", "labels", "pod-template-hash")
    if kind == "ReplicaSet" and template_hash and name.endswith(f"-{template_hash}"):
        return f"Deployment/{name.removesuffix(f'-{template_hash}')}"
    return f"{kind}/{name}"


def _readings(pod: Obj, only: str = "") -> Iterator[Reading]:
    volumes = {text(volume, "name"): volume for volume in items(pod, "spec", "volumes")}
    for container, started_at, has_ended in _runs(pod):
        if only and text(container, "name") != only:
            continue
        before_the_pod = min(created_at(pod) or started_at, started_at) - _TICK
        for source, key, way in (*_variables(container), *_files(container, volumes)):
            if source.startswith("Secret/") or source.endswith(_BUNDLE_SUFFIX):
                lag = START_TAKES if way is Way.VARIABLE else VOLUME_REFRESH
                read_since = max(started_at - lag, before_the_pod)
                yield Reading(source, key, Way.INIT if has_ended else way, started_at, read_since)


def _runs(pod: Obj) -> Iterator[tuple[Obj, datetime, bool]]:
    """Each container that holds anything, its start, and whether it has ended. One that waits will read afresh."""
    for specs, statuses in (("containers", "containerStatuses"), ("initContainers", "initContainerStatuses")):
        states = {text(status, "name"): mapping(status, "state") for status in items(pod, "status", statuses)}
        for container in items(pod, "spec", specs):
            state = states.get(text(container, "name"), {})
            runs_once = specs == "initContainers" and container.get("restartPolicy") != "Always"
            if started_at := latest_time([mapping(state, "running")], "startedAt"):
                yield container, started_at, False
            elif runs_once and (started_at := latest_time([mapping(state, "terminated")], "startedAt")):
                yield container, started_at, True


def _variables(container: Obj) -> Iterator[tuple[str, str, Way]]:
    for kind, field in (("Secret", "secret"), ("ConfigMap", "configMap")):
        for variable in items(container, "env"):
            if selector := mapping(variable, "valueFrom", f"{field}KeyRef"):
                yield f"{kind}/{text(selector, 'name')}", text(selector, "key"), Way.VARIABLE
        for entry in items(container, "envFrom"):
            if selector := mapping(entry, f"{field}Ref"):
                yield f"{kind}/{text(selector, 'name')}", EVERY_KEY, Way.VARIABLE


def _files(container: Obj, volumes: dict[str, Obj]) -> Iterator[tuple[str, str, Way]]:
    for mount in items(container, "volumeMounts"):
        volume, sub_path = volumes.get(text(mount, "name"), {}), text(mount, "subPath")
        way = Way.SUB_PATH if sub_path or mount.get("subPathExpr") else Way.FILE
        for part in (volume, *items(volume, "projected", "sources")):
            for kind, field in (("Secret", "secret"), ("ConfigMap", "configMap")):
                if selector := mapping(part, field):
                    source = f"{kind}/{text(selector, 'secretName') or text(selector, 'name')}"
                    yield from ((source, key, way) for key in _keys_shown(selector, sub_path))


def _keys_shown(selector: Obj, sub_path: str) -> list[str]:
    if not (chosen := items(selector, "items")):
        return [sub_path or EVERY_KEY]
    return [text(item, "key") for item in chosen if not sub_path or f"{text(item, 'path')}/".startswith(f"{sub_path}/")]
