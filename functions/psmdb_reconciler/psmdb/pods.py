"""The running containers of a cluster's pods, and the Secret keys that each read when it started."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from .cluster import Cluster
from .objects import Obj, created_at, dig, is_name, items, latest_time, mapping, name_of, text
from .pmm import PMM_KEYS
from .users import BACKUP, CLUSTER_ADMIN, CLUSTER_MONITOR
from .versions import Versions

BACKUP_AGENT = "backup-agent"
PMM_CLIENT = "pmm-client"
_MONGOD_CONTAINERS = ("mongod", "mongod-hidden", "mongod-nv", "mongod-arbiter")
# How long a kubelet may take to bring a changed Secret into a running pod.
VOLUME_REFRESH = timedelta(minutes=3)
# This container's first process is go-cron or supercronic. Both end on SIGTERM, once a job that runs has finished.
LOGROTATE = "logrotate"
KEYS_READ = {
    BACKUP_AGENT: (*BACKUP.keys, *BACKUP.escaped_keys),
    PMM_CLIENT: (*CLUSTER_MONITOR.keys, *PMM_KEYS),
    LOGROTATE: (*CLUSTER_ADMIN.keys, *CLUSTER_ADMIN.escaped_keys),
}
# The kubelet reads a container's variables first, and then has it created and started.
START_TAKES = timedelta(seconds=5)
_FIRST_WITH_LOGROTATE = (1, 21)


@dataclass(frozen=True)
class Container:
    """One run of a container. A restart makes another."""

    pod: str
    name: str
    pod_uid: str
    started_at: datetime
    ready: bool
    read_since: datetime
    """It has the variables that were written until then."""

    @property
    def ref(self) -> str:
        return f"{self.pod}/{self.name}"


def _named(name: str, entries: list[Obj]) -> Obj:
    return next((entry for entry in entries if entry.get("name") == name), {})


def running(pod: Obj, name: str) -> Container | None:
    status = _named(name, items(pod, "status", "containerStatuses"))
    started_at = latest_time([mapping(status, "state", "running")], "startedAt")
    if started_at is None or dig(pod, "metadata", "deletionTimestamp") or not is_name(name_of(pod)):
        return None
    pod_made_at = min(created_at(pod) or started_at, started_at)
    read_since, is_ready = max(started_at - START_TAKES, pod_made_at), status.get("ready") is True
    return Container(name_of(pod), name, text(pod, "metadata", "uid"), started_at, is_ready, read_since)


def running_mongod(pod: Obj) -> Container | None:
    return next(filter(None, (running(pod, name) for name in _MONGOD_CONTAINERS)), None)


def has_failing_mongod(pod: Obj) -> bool:
    """Whether mongod has ended before, and is not serving now."""
    statuses = items(pod, "status", "containerStatuses")
    return any(_is_failing(status) for status in statuses if status.get("name") in _MONGOD_CONTAINERS)


def _is_failing(status: Obj) -> bool:
    backs_off = text(status, "state", "waiting", "reason") == "CrashLoopBackOff"
    has_ended = any(dig(status, state, "terminated") is not None for state in ("state", "lastState"))
    return status.get("ready") is not True and (backs_off or has_ended)


def has_read(pod: Obj, container: Container, written_at: datetime) -> bool:
    """Whether the container surely started with what was written to a mounted Secret at that time."""
    pod_is_newer = (created_at(pod) or written_at) > written_at
    return pod_is_newer or container.started_at > written_at + VOLUME_REFRESH


def spec_of(pod: Obj, name: str) -> Obj:
    return _named(name, items(pod, "spec", "containers"))


def variables_from(pod: Obj, container: str, secret_name: str) -> dict[str, str]:
    """The Secret's key for each variable that a shell can name."""
    selectors = {
        text(entry, "name"): mapping(entry, "valueFrom", "secretKeyRef")
        for entry in items(spec_of(pod, container), "env")
    }
    keys = {name: text(selector, "key") for name, selector in selectors.items() if selector.get("name") == secret_name}
    return {variable: key for variable, key in keys.items() if re.fullmatch(r"[A-Za-z_]\w*", variable, re.ASCII)}


def mounts(pod: Obj, secret_name: str) -> bool:
    return any(text(volume, "secret", "secretName") == secret_name for volume in items(pod, "spec", "volumes"))


def is_rolling(stateful_set: Obj) -> bool:
    """A StatefulSet that its controller has yet to report on has no pods that could roll."""
    status, wanted = mapping(stateful_set, "status"), dig(stateful_set, "spec", "replicas")
    if "observedGeneration" not in status:
        return False
    # currentRevision is no use: it never moves under OnDelete, which SmartUpdate uses.
    lacks_pods = any(status.get(count, 0) != wanted for count in ("replicas", "updatedReplicas", "readyReplicas"))
    return lacks_pods or status["observedGeneration"] != dig(stateful_set, "metadata", "generation")


def has_logrotate(cluster: Cluster, versions: Versions) -> bool:
    return cluster.enabled("logcollector") and versions.cr >= _FIRST_WITH_LOGROTATE


def has_sidecars(cluster: Cluster, versions: Versions) -> bool:
    return cluster.enabled("backup") or cluster.enabled("pmm") or has_logrotate(cluster, versions)
