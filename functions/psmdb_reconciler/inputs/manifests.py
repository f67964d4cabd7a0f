"""Manifests in place of a live cluster."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from psmdb_reconciler.gate.policy import NAME, Gate
from psmdb_reconciler.inputs.bad_input import BadInput
from psmdb_reconciler.model.hints import WATCHED_KINDS
from psmdb_reconciler.model.installation import GateState, Operator, operator_among, parse_operator
from psmdb_reconciler.psmdb.objects import (
    CLUSTER,
    DEPLOYMENT,
    ISSUER,
    NAMESPACE,
    POD,
    POLICY,
    SECRET,
    VOLUME_CLAIM,
    Kind,
    Obj,
    dig,
    is_name,
    mapping,
    name_of,
    text,
)
from psmdb_reconciler.psmdb.secret import Secret

_KINDS = {
    (kind.group, kind.name): kind for kind in (*WATCHED_KINDS, DEPLOYMENT, ISSUER, NAMESPACE, POD, POLICY, VOLUME_CLAIM)
}
_MAPPINGS = {
    SECRET: ("data", "stringData"),
    CLUSTER: ("spec", "spec.secrets", "spec.pmm", "spec.tls", "metadata.annotations"),
}


class Manifests:
    def __init__(self, objects: Iterable[tuple[str, Obj]], default_namespace: str) -> None:
        self.by_kind: dict[Kind, dict[str, dict[str, Obj]]] = defaultdict(lambda: defaultdict(dict))
        for place, obj in objects:
            if (kind := _kind_of(place, obj)) is None:
                continue
            _check_shape(place, kind, obj)
            namespace = "" if kind in (NAMESPACE, POLICY) else text(obj, "metadata", "namespace") or default_namespace
            # As with kubectl apply, the last of two with one name stands.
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


def _kind_of(place: str, obj: Obj) -> Kind | None:
    api_version, name = text(obj, "apiVersion"), text(obj, "kind")
    kind = _KINDS.get((api_version.rpartition("/")[0], name))
    if name in (CLUSTER.name, SECRET.name) and (not api_version or (kind is None and name == CLUSTER.name)):
        raise BadInput(f"{place}: the {name} has a missing or wrong apiVersion")
    # Other kinds are passed over, so a slip in one of ours would hide the object.
    letters = re.sub(r"[^a-z]", "", unicodedata.normalize("NFKC", name).lower())
    for known in _KINDS.values():
        if kind is None and (api_version.rpartition("/")[0], letters) == (known.group, known.name.lower()):
            raise BadInput(f"{place}: the kind must be spelled {known.name}")
    return kind


def _check_shape(place: str, kind: Kind, obj: Obj) -> None:
    if kind not in _MAPPINGS:
        return
    if not is_name(name_of(obj)) and not (kind == SECRET and dig(obj, "metadata", "generateName")):
        raise BadInput(f"{place}: the {kind.name} has no valid metadata.name")
    if (namespace := dig(obj, "metadata", "namespace")) and not is_name(namespace):
        raise BadInput(f"{place}: the {kind.name} has an invalid metadata.namespace")
    for path in _MAPPINGS[kind]:
        if not isinstance(dig(obj, *path.split(".")), dict | None):
            raise BadInput(f"{place}: {path} of {kind.name} {name_of(obj)} is not a mapping")
    if kind == SECRET and not all(_is_secret_key(key) for path in _MAPPINGS[kind] for key in mapping(obj, path)):
        # It is not named: a missing space after a colon makes a value part of its key.
        raise BadInput(f"{place}: Secret {name_of(obj)} has a key with a character other than A-Z a-z 0-9 - _ .")


def _is_secret_key(key: str) -> bool:
    return re.fullmatch(r"[-.\w]{1,253}", key, re.ASCII) is not None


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
