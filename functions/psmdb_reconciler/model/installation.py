"""What is installed around the clusters: the gate and the operator."""

from dataclasses import dataclass
from typing import Protocol

from ..gate.policy import Gate
from ..psmdb.objects import OPERATOR, Obj, dig, items, mapping, name_of, text
from ..psmdb.versions import Version, image_tag, parse_version

OPERATOR_NAMES = (OPERATOR, "psmdb-operator")


@dataclass(frozen=True)
class Operator:
    namespace: str
    account: str
    version: Version | None
    watches: tuple[str, ...]
    """Empty means every namespace."""
    tag: str = ""
    deployment: str = ""
    scaled_to_zero: bool = False
    has_no_ready_pod: bool = False
    written_in: str = ""
    """The file and line, if it was read from a manifest."""

    @property
    def stopped(self) -> bool:
        return self.scaled_to_zero or self.has_no_ready_pod


@dataclass(frozen=True)
class GateState:
    gate: Gate | None
    supported: bool = True
    protects_keys: bool = False


class Installation(Protocol):
    def gate(self) -> GateState: ...

    def operator(self, namespace: str) -> Operator | None: ...


def parse_operator(deployment: Obj) -> Operator | None:
    namespace = text(deployment, "metadata", "namespace")
    pod = dig(deployment, "spec", "template", "spec")
    for container in items(pod, "containers"):
        image = text(container, "image")
        if not any(name in image or name == container.get("name") for name in OPERATOR_NAMES):
            continue
        watch = next((entry for entry in items(container, "env") if entry.get("name") == "WATCH_NAMESPACE"), {})
        watched = namespace if watch.get("valueFrom") else text(watch, "value")
        account = text(pod, "serviceAccountName") or "default"
        tag = image_tag(image)
        # A manifest has no status, and a status leaves out a count of zero.
        status = mapping(deployment, "status")
        return Operator(
            namespace,
            account,
            parse_version(tag),
            watches=tuple(filter(None, watched.split(","))),
            tag=tag,
            deployment=name_of(deployment),
            scaled_to_zero=dig(deployment, "spec", "replicas") == 0,
            has_no_ready_pod=bool(status) and not (status.get("readyReplicas") or status.get("availableReplicas")),
        )
    return None


def operator_among(operators: list[Operator], namespace: str) -> Operator | None:
    serving = [operator for operator in operators if not operator.watches or namespace in operator.watches]
    return min(serving, key=lambda operator: (operator.stopped, operator.namespace != namespace), default=None)
