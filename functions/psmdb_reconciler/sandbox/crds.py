"""The custom kinds that a sandbox serves: small open ones of our own, or the real ones from a directory."""

from pathlib import Path

import yaml

from psmdb_reconciler.psmdb.kinds import BACKUP, CERTIFICATE, CLUSTER, ISSUER, RESTORE, Kind
from psmdb_reconciler.psmdb.objects import Obj, conditions_of, name_of
from psmdb_reconciler.suppliers import SUPPLIER_KINDS
from psmdb_reconciler.suppliers.external_secrets import SECRET_STORE

CRD = Kind("CustomResourceDefinition", "customresourcedefinitions", "apiextensions.k8s.io")


def open_crd(kind: Kind) -> Obj:
    version = {
        "name": kind.versions[0],
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
    }
    names = {"kind": kind.name, "plural": kind.plural, "shortNames": ["psmdb"] if kind == CLUSTER else []}
    return {
        "metadata": {"name": f"{kind.plural}.{kind.group}"},
        "spec": {"group": kind.group, "scope": "Namespaced", "names": names, "versions": [version]},
    }


def is_established(crd: Obj) -> bool:
    return any(condition["status"] == "True" for condition in conditions_of(crd, "Established"))


def crds_in(*files: Path) -> list[Obj]:
    documents = (document for file in files for document in yaml.load_all(file.read_bytes(), yaml.CSafeLoader))
    crds = [document for document in documents if document and document.get("kind") == CRD.name]
    for crd in crds:
        crd["spec"].pop("conversion", None)  # Conversion needs a webhook, which does not run here.
    return crds


def definitions(upstream: Path | None) -> list[Obj]:
    """Of two CRDs with one name, the later file's stands."""
    own = [open_crd(kind) for kind in (CLUSTER, BACKUP, RESTORE, CERTIFICATE, ISSUER, SECRET_STORE, *SUPPLIER_KINDS)]
    real = crds_in(*sorted(upstream.glob("crds/*.yaml"))) if upstream else []
    return list({name_of(crd): crd for crd in own + real}.values())
