"""How a finding names the workloads that hold something, and restarts them."""

from collections import defaultdict
from collections.abc import Iterable

from ..model.snapshot import Snapshot
from ..psmdb.readers import ClientPod, Way
from .credentials import Reader

HOW = {
    Way.VARIABLE: "as a variable",
    Way.SUB_PATH: "as a subPath file",
    Way.FILE: "as a file",
    Way.INIT: "in an init container",
}
UNSEEN = "Pods of other namespaces show only while they are connected."
_ROLLED_BY_KUBECTL = ("Deployment", "StatefulSet", "DaemonSet")


def by_workload(readers: Iterable[Reader]) -> dict[str, list[Reader]]:
    found = defaultdict(list)
    for reader in readers:
        found[reader.pod.workload].append(reader)
    return dict(sorted(found.items()))


def what_it_reads(reader: Reader) -> str:
    source = reader.reading.source.replace("/", " ")
    return f"{reader.credential.title} from {source} {HOW[reader.reading.way]}"


def restart_of(snapshot: Snapshot, pod: ClientPod) -> tuple[str, str]:
    """The advice, and the command where there is a safe one."""
    kind, _, name = pod.workload.partition("/")
    if pod.sidecar:
        command = snapshot.kubectl("exec", pod.name, "-c", pod.sidecar)
        return "Restart that container alone:", command and f"{command} -- /bin/sh -c 'kill 1'"
    if kind in _ROLLED_BY_KUBECTL:
        return "Restart it:", snapshot.kubectl(f"rollout restart {kind.lower()}", name)
    if kind == "Pod":
        return "Create that pod again: nothing would replace it if it were only deleted.", ""
    if kind == "Job":
        return "Let that Job finish, or run it again.", ""
    return "Have its controller replace each of its pods, such as:", snapshot.kubectl("delete pod", pod.name)
