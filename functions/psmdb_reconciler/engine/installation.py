"""What is installed around the clusters: the gate and the operator."""

import time
from dataclasses import dataclass

from psmdb_reconciler.clients.kube import ApiError, Kube
from psmdb_reconciler.engine.source import Memo
from psmdb_reconciler.gate.policy import NAME, Gate
from psmdb_reconciler.psmdb.objects import (
    DEPLOYMENT,
    OPERATOR,
    POLICY,
    POLICY_BINDING,
    Obj,
    dig,
    items,
    name_of,
    text,
)
from psmdb_reconciler.psmdb.versions import Version, image_tag, parse_version

_OPERATOR_NAMES = (OPERATOR, "psmdb-operator")


@dataclass(frozen=True)
class Operator:
    namespace: str
    account: str
    version: Version | None
    watches: tuple[str, ...]
    """Empty means every namespace."""


@dataclass(frozen=True)
class GateState:
    gate: Gate | None
    supported: bool = True


def parse_operator(deployment: Obj) -> Operator | None:
    namespace = text(deployment, "metadata", "namespace")
    pod = dig(deployment, "spec", "template", "spec")
    for container in items(pod, "containers"):
        image = text(container, "image")
        if not any(name in image or name == container.get("name") for name in _OPERATOR_NAMES):
            continue
        watch = next((entry for entry in items(container, "env") if entry.get("name") == "WATCH_NAMESPACE"), {})
        watched = namespace if watch.get("valueFrom") else text(watch, "value")
        account = text(pod, "serviceAccountName") or "default"
        return Operator(namespace, account, parse_version(image_tag(image)), tuple(filter(None, watched.split(","))))
    return None


def operator_among(operators: list[Operator], namespace: str) -> Operator | None:
    serving = [operator for operator in operators if not operator.watches or namespace in operator.watches]
    return min(serving, key=lambda operator: operator.namespace != namespace, default=None)


class Installation:
    """Read once and shared by many passes, since it changes rarely and lies outside their namespace."""

    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._memo = Memo()
        self._born = time.monotonic()

    def newer_than(self, seconds: float) -> "Installation":
        failed = any(isinstance(result, ApiError) and result.transient for result in [*self._memo.results.values()])
        return self if time.monotonic() - self._born < seconds and not failed else Installation(self._kube)

    def gate(self) -> GateState:
        state: GateState = self._memo.once(POLICY, self._read_gate)
        return state

    def _read_gate(self) -> GateState:
        policy = self._kube.get(POLICY, None, NAME)
        if policy is None:
            served = items(self._kube.request("GET", f"/apis/{POLICY.api_version}"), "resources")
            return GateState(None, supported=any(resource["name"] == POLICY.plural for resource in served))
        if "Deny" not in (dig(self._kube.get(POLICY_BINDING, None, NAME), "spec", "validationActions") or ()):
            return GateState(None)
        try:
            return GateState(Gate.from_policy(policy))
        except ValueError:
            raise ApiError(422, f"the settings annotation of {POLICY.name} {NAME} is garbled") from None

    def operator(self, namespace: str) -> Operator | None:
        """None where it cannot be seen; crVersion then stands in for its version."""
        for scope in (None, namespace):
            try:
                return operator_among(self._operators(scope), namespace)
            except ApiError as error:
                if error.transient:
                    raise
        return None

    def _operators(self, scope: str | None) -> list[Operator]:
        def read() -> list[Operator]:
            operators = []
            for entry in self._kube.each(DEPLOYMENT, scope, metadata_only=True):
                names = f"{name_of(entry)} {text(entry, 'metadata', 'labels', 'app.kubernetes.io/name')}"
                if any(name in names for name in _OPERATOR_NAMES):
                    deployment = self._kube.get(DEPLOYMENT, text(entry, "metadata", "namespace"), name_of(entry))
                    operators.append(parse_operator(deployment or {}))
            return [operator for operator in operators if operator]

        found: list[Operator] = self._memo.once((DEPLOYMENT, scope), read)
        return found
