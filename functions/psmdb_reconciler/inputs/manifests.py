"""Manifests in place of a live cluster."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property

from psmdb_reconciler.gate.policy import NAME, Gate, denies
from psmdb_reconciler.inputs.copies import copy_sources, pushed_copies, selects
from psmdb_reconciler.model.hints import WATCHED_KINDS
from psmdb_reconciler.model.installation import GateState, Operator, operator_among, parse_operator
from psmdb_reconciler.model.source import Source
from psmdb_reconciler.psmdb.kinds import (
    CLUSTER_ISSUER,
    DEPLOYMENT,
    ISSUER,
    NAMESPACE,
    POD,
    POLICY,
    POLICY_BINDING,
    SECRET,
    VOLUME_CLAIM,
    Kind,
)
from psmdb_reconciler.psmdb.objects import Obj, mapping, name_of, text
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.suppliers import OPTIONAL_SUPPLIER_KINDS
from psmdb_reconciler.suppliers.external_secrets import CLUSTER_EXTERNAL_SECRET
from psmdb_reconciler.suppliers.mirrors import MIRROR, filler_of, mirror

CLUSTER_SCOPED = (NAMESPACE, POLICY, POLICY_BINDING, CLUSTER_ISSUER, CLUSTER_EXTERNAL_SECRET)
KINDS = (*WATCHED_KINDS, *OPTIONAL_SUPPLIER_KINDS, *CLUSTER_SCOPED, DEPLOYMENT, ISSUER, POD, VOLUME_CLAIM)
# These act on namespaces other than their own.
_FROM_ANYWHERE = (DEPLOYMENT, *OPTIONAL_SUPPLIER_KINDS)


class Manifests:
    def __init__(self, objects: Iterable[tuple[Kind, Obj]], default_namespace: str) -> None:
        self.by_kind: dict[Kind, dict[str, dict[str, Obj]]] = defaultdict(lambda: defaultdict(dict))
        for kind, obj in objects:
            namespace = "" if kind in CLUSTER_SCOPED else text(obj, "metadata", "namespace") or default_namespace
            self.by_kind[kind][namespace][name_of(obj)] = obj | {
                "metadata": mapping(obj, "metadata") | {"namespace": namespace}
            }

    @cached_property
    def copy_sources(self) -> list[tuple[str, Obj]]:
        return list(copy_sources(self.by_kind))

    def gate(self) -> GateState:
        # A dump may leave the binding out.
        if (binding := self.by_kind[POLICY_BINDING][""].get(NAME)) and not denies(binding):
            return GateState(None)
        with suppress(KeyError, ValueError):
            return GateState(Gate.from_policy(self.by_kind[POLICY][""][NAME]))
        return GateState(None)

    def operator(self, namespace: str) -> Operator | None:
        deployments = [obj for named in self.by_kind[DEPLOYMENT].values() for obj in named.values()]
        return operator_among([*filter(None, map(parse_operator, deployments))], namespace)


class ManifestSource(Source):
    live = False

    def __init__(self, manifests: Manifests, namespace: str, *, complete: bool, more_kinds: Collection[Kind]) -> None:
        self.namespace = namespace
        self.complete = complete
        self._manifests = manifests
        self._loaded = {*KINDS, *more_kinds}

    def secret(self, name: str) -> Secret | None:
        obj = self.get(SECRET, name)
        secret = Secret.from_manifest(obj) if obj else None
        return None if secret and _stub_filler(secret) else secret

    def objects(self, kind: Kind) -> list[Obj]:
        if kind == MIRROR:
            fillers = ((name_of(obj), _stub_filler(Secret.from_manifest(obj))) for obj in self.objects(SECRET))
            stubs = [mirror(name, controller, stub=True) for name, controller in fillers if controller]
            pushed = pushed_copies(self._manifests.copy_sources, self.namespace)
            return [each for each in pushed if not self.get(SECRET, name_of(each))] + stubs
        if kind == CLUSTER_EXTERNAL_SECRET:
            manifest = self.get(NAMESPACE, self.namespace)
            return [obj for obj in self._of(kind)[""].values() if selects(obj, self.namespace, manifest)]
        if kind in _FROM_ANYWHERE:
            return [obj for named in self._of(kind).values() for obj in named.values()]
        return list(self._of(kind)[self.namespace].values())

    def get(self, kind: Kind, name: str) -> Obj | None:
        return self._of(kind)["" if kind in CLUSTER_SCOPED else self.namespace].get(name)

    def _of(self, kind: Kind) -> dict[str, dict[str, Obj]]:
        if kind not in self._loaded:
            raise TypeError(f"{kind.name} is not loaded from manifests until a check names it in also_reads")
        return self._manifests.by_kind[kind]


def _stub_filler(secret: Secret) -> str:
    """A stub stands for a supplier, and not for the Secret. In a dump, it is one that was never filled."""
    return "" if secret.uid else filler_of(secret)
