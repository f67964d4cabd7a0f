"""Manifests in place of a live cluster."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from ..gate.policy import NAME, Gate, denies
from ..model.hints import WATCHED_KINDS
from ..model.installation import GateState, Operator, operator_among, parse_operator
from ..model.source import Source
from ..psmdb import kinds
from ..psmdb.kinds import DEPLOYMENT, ISSUER, NAMESPACE, POD, POLICY, POLICY_BINDING, SECRET, VOLUME_CLAIM, Kind
from ..psmdb.objects import Obj, items, mapping, name_of, selects
from ..psmdb.placeholders import may_become
from ..psmdb.secret import Secret
from ..suppliers import OPTIONAL_SUPPLIER_KINDS, SUPPLIER_KINDS, parse_supplier
from ..suppliers.external_secrets import CLUSTER_EXTERNAL_SECRET, EXTERNAL_SECRET
from ..suppliers.mirrors import MIRROR, filler_of, mirror, pusher_to
from ..suppliers.sealed_secrets import SEALED_SECRET
from .documents import Document

CLUSTER_SCOPED = (NAMESPACE, POLICY, POLICY_BINDING, kinds.CLUSTER_ISSUER, CLUSTER_EXTERNAL_SECRET)
KINDS = (*WATCHED_KINDS, *OPTIONAL_SUPPLIER_KINDS, *CLUSTER_SCOPED, DEPLOYMENT, ISSUER, POD, VOLUME_CLAIM)
_AROUND = (DEPLOYMENT, ISSUER, NAMESPACE, POD, POLICY, POLICY_BINDING, kinds.STATEFUL_SET, VOLUME_CLAIM)
# Secrets, what supplies them, and the operator's own kinds.
SECRET_KINDS = tuple(kind for kind in KINDS if kind not in _AROUND)
SUPPLIERS_BY_NAME = {kind.name: kind for kind in (*SUPPLIER_KINDS, *OPTIONAL_SUPPLIER_KINDS)}
# These act on namespaces other than their own.
_FROM_ANYWHERE = (DEPLOYMENT, *OPTIONAL_SUPPLIER_KINDS)
_NAME_LABEL = "kubernetes.io/metadata.name"
# Where each kind keeps the annotations that its Secret will have.
_SECRET_METADATA = {
    SECRET: ("metadata",),
    kinds.CERTIFICATE: ("spec", "secretTemplate"),
    EXTERNAL_SECRET: ("spec", "target", "template", "metadata"),
    SEALED_SECRET: ("spec", "template", "metadata"),
}

Key = tuple[Kind, str, str]  # Kind, namespace, name.


class Manifests:
    def __init__(self, documents: dict[Key, Document]) -> None:
        self.by_kind: dict[Kind, dict[str, dict[str, Obj]]] = defaultdict(lambda: defaultdict(dict))
        self._operators: list[Operator] = []
        for (kind, namespace, name), document in documents.items():
            self.by_kind[kind][namespace][name] = obj = document.in_namespace(namespace).obj
            if kind == DEPLOYMENT and (operator := parse_operator(obj)):
                self._operators.append(replace(operator, written_in=str(document.place)))

    @cached_property
    def copy_sources(self) -> list[tuple[str, Obj]]:
        """The name and annotations of each Secret that speaks to reflector or replicator."""
        sources = []
        for kind, path in _SECRET_METADATA.items():
            for obj in _in_all_namespaces(self.by_kind[kind]):
                annotations = mapping(obj, *path, "annotations")
                if any(str(key).startswith(("reflector.", "replicator.")) for key in annotations):
                    name = name_of(obj) if kind == SECRET else parse_supplier(kind, obj).target
                    sources.append((name, annotations))
        return sources

    def gate(self) -> GateState:
        # A dump may leave the binding out.
        if (binding := self.by_kind[POLICY_BINDING][""].get(NAME)) and not denies(binding):
            return GateState(None)
        with suppress(KeyError, ValueError):
            return GateState(Gate.from_policy(self.by_kind[POLICY][""][NAME]))
        return GateState(None)

    def operator(self, namespace: str) -> Operator | None:
        return operator_among(self._operators, namespace)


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
            return list(self._mirrors())
        if kind == CLUSTER_EXTERNAL_SECRET:
            manifest = self.get(NAMESPACE, self.namespace)
            return [obj for obj in self._of(kind)[""].values() if _selects(obj, self.namespace, manifest)]
        if kind in _FROM_ANYWHERE:
            return _in_all_namespaces(self._of(kind))
        return list(self._of(kind)[self.namespace].values())

    def get(self, kind: Kind, name: str) -> Obj | None:
        return self._of(kind)["" if kind in CLUSTER_SCOPED else self.namespace].get(name)

    def _of(self, kind: Kind) -> dict[str, dict[str, Obj]]:
        if kind not in self._loaded:
            raise TypeError(f"{kind.name} is not loaded from manifests until a check names it in also_reads")
        return self._manifests.by_kind[kind]

    def _mirrors(self) -> Iterator[Obj]:
        for name, annotations in self._manifests.copy_sources:
            if (controller := pusher_to(annotations, self.namespace)) and not self.get(SECRET, name):
                yield mirror(name, controller, stub=False)
        for obj in self.objects(SECRET):
            if controller := _stub_filler(Secret.from_manifest(obj)):
                yield mirror(name_of(obj), controller, stub=True)


def _in_all_namespaces(by_namespace: dict[str, dict[str, Obj]]) -> list[Obj]:
    return [obj for by_name in by_namespace.values() for obj in by_name.values()]


def _stub_filler(secret: Secret) -> str:
    """A stub stands for a supplier, and not for the Secret. In a dump, a stub is a Secret that was never filled."""
    return "" if secret.uid else filler_of(secret)


def _selects(cluster_external_secret: Obj, namespace: str, manifest: Obj | None) -> bool:
    """Without the Namespace's manifest, any label but its name may be there."""
    spec = mapping(cluster_external_secret, "spec")
    names = spec.get("namespaces")
    if isinstance(names, list) and any(name == namespace or may_become(str(name), namespace) for name in names):
        return True
    labels = mapping(manifest, "metadata", "labels") | {_NAME_LABEL: namespace}
    selectors = (*items(spec, "namespaceSelectors"), spec.get("namespaceSelector"))
    return any(selects(one, labels, may_have_more=manifest is None) for one in selectors if isinstance(one, dict))
