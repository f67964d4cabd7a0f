"""From the paths on a command line to environments that can be judged, and an account of what was left out."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from psmdb_reconciler.inputs.deployments import Deployments, Unchecked
from psmdb_reconciler.inputs.documents import Document, Place
from psmdb_reconciler.inputs.environments import Environment, environments
from psmdb_reconciler.inputs.files import KUSTOMIZATIONS, File, Files, Scan, label_of
from psmdb_reconciler.inputs.installers import deployments_of
from psmdb_reconciler.inputs.mentions import mentions_a_cluster, without_owners
from psmdb_reconciler.inputs.rendering import NotRendered, Workshop
from psmdb_reconciler.inputs.repository import named_path
from psmdb_reconciler.inputs.shapes import SECRET_KINDS, VARIABLE, check_shape, kind_of
from psmdb_reconciler.model.errors import BadInput
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.kinds import CLUSTER, RESTORE, Kind
from psmdb_reconciler.psmdb.objects import dig, is_name, text
from psmdb_reconciler.psmdb.references import watched_secrets

_OUR_KIND = re.compile(rf"^\W*kind\W*:\W*({'|'.join(kind.name for kind in SECRET_KINDS)})\b", re.MULTILINE)


@dataclass
class Reading:
    environments: list[Environment] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)
    """What may deploy a cluster, and could not be rendered."""
    broken: list[tuple[Place, str]] = field(default_factory=list)
    passed_over: dict[str, str] = field(default_factory=dict)
    """The reason for each file."""
    notes: list[str] = field(default_factory=list)


def read(paths: Sequence[str], namespace: str, scan: Scan, chart: Path | None) -> Reading:
    """Raises BadInput for a broken file that is named in `paths`."""
    chart = chart and named_path(chart).resolve()
    files = Files(paths, scan, chart)
    with TemporaryDirectory(prefix="psmdb-reconciler-") as directory:
        shop = Workshop(files, Path(directory), chart, namespace)
        deployments = Deployments(shop)
        deployments.follow()
        if generators := [file for file in files.all_read() if _generates(file, frozenset(shop.missed))]:
            # Values may come from what another kustomization generates, so that is built first.
            deployments.follow(generators.__contains__)
            deployments.forget_renderings()
            shop.notes.clear()
            deployments.follow()
        # Only now is it known which Secrets matter, and so what else is worth rendering.
        secrets = _secret_names(deployments.documents)
        deployments.follow(lambda file: _supplies(file, secrets))
    reading = Reading(unchecked=deployments.unchecked, passed_over=dict(deployments.skipped), notes=list(shop.notes))
    documents = [*deployments.documents, *(each for by in deployments.documents for each in deployments_of(by))]
    objects = _Sorter(reading, files, secrets, scan.more_kinds).ours(documents)
    objects = _deployed(
        objects, reading, {label_of(path) for path in shop.left_out - shop.used if not _is_named(files, path)}
    )
    taken = {place.file for _, each in objects for place in each.places} | {
        each.place.file for each in reading.unchecked
    }
    taken |= {place.file for place, _ in reading.broken} | deployments.followed
    for path, file in files.found.items():
        if file.fault and not file.template and path not in shop.used and _matters(file, secrets):
            line = re.match(r"\d+", file.fault.removeprefix(f"{file.label}:"))
            reading.broken.append((Place(file.label, int(line[0]) if line else 1), file.fault))
        elif path not in shop.used and (file.strays or file.label not in taken):
            reading.passed_over.setdefault(file.label, _reason(file))
    reading.environments = environments(objects, namespace)
    return reading


def _is_named(files: Files, path: Path) -> bool:
    return path in files.found and files.found[path].named


def _deployed(
    objects: list[tuple[Kind, Document]], reading: Reading, left_out: set[str]
) -> list[tuple[Kind, Document]]:
    """Without a Secret that the kustomization beside it forgot, unless a cluster there is applied by hand too."""
    loose = [(kind, each) for kind, each in objects if each.via == (each.place.file,) and each.via[0] in left_out]
    by_hand = {each.directory for kind, each in loose if kind == CLUSTER}
    forgotten = {e for kind, e in loose if kind in SECRET_KINDS and kind != RESTORE and e.directory not in by_hand}
    reading.passed_over |= {each.place.file: "what deploys its directory leaves it out" for each in forgotten}
    return [(kind, each) for kind, each in objects if each not in forgotten]


def _generates(file: File, names: frozenset[str]) -> bool:
    return file.path.name in KUSTOMIZATIONS and "Generator" in file.text and _names_any(file.text, names)


def _secret_names(documents: Sequence[Document]) -> frozenset[str]:
    clusters = (Cluster(each.obj) for each in documents if each.is_a(CLUSTER.name, CLUSTER.group))
    return frozenset(name for cluster in clusters for name in watched_secrets(cluster))


def _names_any(content: str, secrets: frozenset[str]) -> bool:
    return not secrets.isdisjoint(re.findall(r"[-.\w]+", content))


def _supplies(file: File, secrets: frozenset[str]) -> bool:
    may = "secretGenerator" in file.text if file.path.name in KUSTOMIZATIONS else _OUR_KIND.search(file.text)
    return bool(may) and _names_any(file.text, secrets)


def _matters(file: File, secrets: frozenset[str]) -> bool:
    """Of a file that could not be parsed. Another tool's template of some other Secret does not."""
    if mentions_a_cluster(file.text):
        return True
    return bool(_OUR_KIND.search(without_owners(file.text))) and (
        not VARIABLE.search(file.text) or _names_any(file.text, secrets)
    )


def _reason(file: File) -> str:
    if file.template:
        return "a template"
    if file.fault:
        return file.fault.removeprefix(f"{file.label}:").lstrip("0123456789: ")
    return f"line {file.strays[0].line} begins no Kubernetes object" if file.strays else "nothing about a cluster"


class _Sorter:
    def __init__(self, reading: Reading, files: Files, secrets: frozenset[str], more_kinds: Collection[Kind]) -> None:
        self._reading, self._secrets, self._more_kinds = reading, secrets, more_kinds
        self._named = {file.label for file in files.found.values() if file.named}

    def ours(self, documents: Sequence[Document]) -> list[tuple[Kind, Document]]:
        objects = [found for each in documents if (found := self._sorted(each))]
        clusters = [each for kind, each in objects if kind == CLUSTER]
        # The API server would refuse a cluster that lacks one of these.
        whole = {(each.name, field) for each in clusters for field in ("replsets", "image") if field in each.spec}
        patches = [
            each
            for each in clusters
            if any((each.name, field) in whole and field not in each.spec for field in ("replsets", "image"))
        ]
        for each in patches:
            advice = "Name the kustomization that applies it with -k, or leave it out with --exclude."
            error = NotRendered("it is a patch, and no kustomization in the input applies it", advice=advice)
            self._reading.unchecked.append(Unchecked(each.place, each.ref, error))
        return [(kind, each) for kind, each in objects if each not in patches]

    def _sorted(self, document: Document) -> tuple[Kind, Document] | None:
        is_cluster = document.obj.get("kind") == CLUSTER.name
        if VARIABLE.search(document.namespace):
            document = document.in_namespace("")
        if not is_name(document.name) and VARIABLE.search(document.name):
            if is_cluster:
                advice = "Substitute it, and pipe the result into doctor -f -."
                error = NotRendered("its name holds a variable whose value is not in the input", advice=advice)
                self._reading.unchecked.append(Unchecked(document.place, document.ref, error))
            else:
                self._reading.passed_over[document.place.file] = f"line {document.place.line}: a variable in a name"
            return None
        try:
            if kind := kind_of(document.place, document.obj, self._more_kinds):
                check_shape(document.place, kind, document.obj)
        except BadInput as error:
            if document.via[0] in self._named:
                raise
            if "percona" in text(document.obj, "kind").lower() or document.name.lower() in self._secrets:
                self._reading.broken.append((document.place, str(error)))
            else:
                self._reading.passed_over[document.place.file] = str(error).removeprefix(f"{document.place.file}:")
            return None
        named = document.name or dig(document.obj, "metadata", "generateName")
        return (kind, document) if kind and named else None
