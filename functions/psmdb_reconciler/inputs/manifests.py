"""Manifests in place of a live cluster."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from psmdb_reconciler.gate.policy import NAME, Gate
from psmdb_reconciler.model.hints import WATCHED_KINDS
from psmdb_reconciler.model.installation import GateState, Operator, operator_among, parse_operator
from psmdb_reconciler.psmdb.objects import (
    DEPLOYMENT,
    ISSUER,
    NAMESPACE,
    POD,
    POLICY,
    SECRET,
    VOLUME_CLAIM,
    Kind,
    Obj,
    mapping,
    name_of,
    text,
)
from psmdb_reconciler.psmdb.secret import Secret

KINDS = (*WATCHED_KINDS, DEPLOYMENT, ISSUER, NAMESPACE, POD, POLICY, VOLUME_CLAIM)
CLUSTER_SCOPED = (NAMESPACE, POLICY)


class Manifests:
    def __init__(self, objects: Iterable[tuple[Kind, Obj]], default_namespace: str) -> None:
        self.by_kind: dict[Kind, dict[str, dict[str, Obj]]] = defaultdict(lambda: defaultdict(dict))
        for kind, obj in objects:
            namespace = "" if kind in CLUSTER_SCOPED else text(obj, "metadata", "namespace") or default_namespace
            self.by_kind[kind][namespace][name_of(obj)] = obj | {
                "metadata": mapping(obj, "metadata") | {"namespace": namespace}
            }

    def gate(self) -> GateState:
        with suppress(KeyError, ValueError):
            return GateState(Gate.from_policy(self.by_kind[POLICY][""][NAME]))
        return GateState(None)

    def operator(self, namespace: str) -> Operator | None:
        deployments = [obj for named in self.by_kind[DEPLOYMENT].values() for obj in named.values()]
        return operator_among([*filter(None, map(parse_operator, deployments))], namespace)


class ManifestSource:
    live = False

    def __init__(self, manifests: Manifests, namespace: str, *, complete: bool) -> None:
        self.namespace = namespace
        self.complete = complete
        self._by_kind = manifests.by_kind

    def secret(self, name: str) -> Secret | None:
        obj = self.get(SECRET, name)
        return Secret.from_manifest(obj) if obj else None

    def objects(self, kind: Kind) -> list[Obj]:
        return list(self._by_kind[kind][self.namespace].values())

    def get(self, kind: Kind, name: str) -> Obj | None:
        return self._by_kind[kind]["" if kind == NAMESPACE else self.namespace].get(name)
