"""Patches that belong in Git. They hold names and placeholders, never a value."""

from collections.abc import Iterable

import yaml

from psmdb_reconciler.psmdb.objects import EXTERNAL_SECRET, PREFIX, SEALED_SECRET, Obj, items, mapping, text
from psmdb_reconciler.psmdb.suppliers import Supplier


def yaml_patch(target: str, body: Obj) -> str:
    return f"# {target}\n{yaml.safe_dump(body, sort_keys=False)}"


def annotation_patch(cluster_ref: str, key: str, value: str) -> str:
    return yaml_patch(cluster_ref, {"metadata": {"annotations": {PREFIX + key: value}}})


def supplier_patch(supplier: Supplier | None, keys: Iterable[str]) -> str:
    """How to have a supplier deliver these keys too."""
    keys = list(keys)
    if supplier is None or supplier.kind not in (EXTERNAL_SECRET, SEALED_SECRET):
        return ""
    target = f"add to {supplier.ref}"
    if supplier.kind == SEALED_SECRET:
        return yaml_patch(target, {"spec": {"encryptedData": dict.fromkeys(keys, "<output of kubeseal --raw>")}})
    spec = mapping(supplier.obj, "spec")
    known = [text(entry, "remoteRef", "key") for entry in items(spec, "data")]
    known += [text(entry, "extract", "key") for entry in items(spec, "dataFrom")]
    remote = next(filter(None, known), "<key in the store>")
    patch: Obj = {"data": [{"secretKey": key, "remoteRef": {"key": remote, "property": key}} for key in keys]}
    template = mapping(spec, "target", "template")
    if template.get("data") and template.get("mergePolicy") != "Merge":
        patch["target"] = {"template": {"data": {key: f"{{{{ .{key} }}}}" for key in keys}}}
    return yaml_patch(target, {"spec": patch})
