"""The Secrets that manifests in other namespaces, or in none, have a controller write into one namespace."""

from collections.abc import Iterator, Mapping

from psmdb_reconciler.psmdb.kinds import CERTIFICATE, SECRET, Kind
from psmdb_reconciler.psmdb.objects import Obj, items, mapping, name_of, text
from psmdb_reconciler.psmdb.placeholders import may_become
from psmdb_reconciler.suppliers import parse_supplier
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from psmdb_reconciler.suppliers.mirrors import mirror, pusher_to
from psmdb_reconciler.suppliers.sealed_secrets import SEALED_SECRET

_NAME = "kubernetes.io/metadata.name"
# Where each kind keeps the annotations that its Secret will have.
_SECRET_METADATA = {
    SECRET: ("metadata",),
    CERTIFICATE: ("spec", "secretTemplate"),
    EXTERNAL_SECRET: ("spec", "target", "template", "metadata"),
    SEALED_SECRET: ("spec", "template", "metadata"),
}


def copy_sources(by_kind: Mapping[Kind, Mapping[str, Mapping[str, Obj]]]) -> Iterator[tuple[str, Obj]]:
    """The name and annotations of each Secret that speaks to reflector or replicator."""
    for kind, path in _SECRET_METADATA.items():
        for obj in (obj for named in by_kind.get(kind, {}).values() for obj in named.values()):
            annotations = mapping(obj, *path, "annotations")
            if any(str(key).startswith(("reflector.", "replicator.")) for key in annotations):
                yield name_of(obj) if kind == SECRET else parse_supplier(kind, obj).target, annotations


def pushed_copies(sources: list[tuple[str, Obj]], namespace: str) -> list[Obj]:
    pushers = ((name, pusher_to(annotations, namespace)) for name, annotations in sources)
    return [mirror(name, controller, stub=False) for name, controller in pushers if controller]


def selects(cluster_external_secret: Obj, namespace: str, manifest: Obj | None) -> bool:
    """Without the Namespace's manifest, any label but its name may be there."""
    spec = mapping(cluster_external_secret, "spec")
    names = spec.get("namespaces")
    if isinstance(names, list) and any(name == namespace or may_become(str(name), namespace) for name in names):
        return True
    labels = mapping(manifest, "metadata", "labels") | {_NAME: namespace}

    def holds(key: str, operator: str, values: object) -> bool:
        among = key in labels and isinstance(values, list) and labels[key] in values
        verdicts = {"In": among, "NotIn": not among, "Exists": key in labels, "DoesNotExist": key not in labels}
        return (manifest is None and key != _NAME) or verdicts.get(operator, False)

    return any(
        all(holds(key, "In", [value]) for key, value in mapping(selector, "matchLabels").items())
        and all(
            holds(text(term, "key"), text(term, "operator"), term.get("values"))
            for term in items(selector, "matchExpressions")
        )
        for selector in (*items(spec, "namespaceSelectors"), spec.get("namespaceSelector"))
        if isinstance(selector, dict)
    )
