"""The line that a person would edit to answer a finding."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

from ..model.findings import Code, Finding, Link
from ..psmdb.kinds import CLUSTER, RESTORE, SECRET
from ..psmdb.objects import Obj, dig, text
from ..suppliers import SUPPLIER_KINDS, parse_suppliers
from .documents import Document, Place
from .environments import Environment
from .outline import Entry, Path, outline

# The cluster's own section for a link, where nothing more exact is named.
_SECTIONS = {
    Link.USERS: "secrets", Link.PMM: "pmm", Link.TLS: "tls", Link.CUSTOM_USERS: "users", Link.BACKUPS: "backup",
    Link.KEY: "secrets",
}  # fmt: skip
# The object of such a finding is right as it is, and the cluster is what needs the edit.
_MENDED_IN_THE_CLUSTER = (Code.SecretDeletedWithCluster, Code.UnusedUsersSecret, Code.PmmCredentialInOtherSecret)
# psmdb-db's values have another name for this.
_IN_THE_CHART = {"configsvrReplSet": "configrs"}

_Clue = Callable[[Entry], bool]


class Lines:
    def __init__(self, environment: Environment) -> None:
        self._by_ref: dict[tuple[str, str], Document] = {}
        self._restores: dict[str, list[Document]] = defaultdict(list)
        self._outline = cache(outline)
        for (kind, namespace, name), document in environment.documents.items():
            self._by_ref[namespace, f"{kind.name}/{name}"] = document
        for (kind, namespace, _), document in environment.documents.items():
            if kind in SUPPLIER_KINDS:
                for supplier in parse_suppliers(kind, document.obj):
                    self._by_ref.setdefault((namespace, f"{SECRET.name}/{supplier.target}"), document)
            elif kind == RESTORE:
                self._restores[namespace].append(document)
                self._by_ref.setdefault((namespace, f"{CLUSTER.name}/{document.spec.get('clusterName')}"), document)

    def cluster(self, namespace: str, name: str) -> Document | None:
        return self._by_ref.get((namespace, f"{CLUSTER.name}/{name}"))

    def renamed(self, finding: Finding, namespace: str, cluster_name: str) -> Document | None:
        """The Secret that was written under the name in this finding, and built under another."""
        cluster = self.cluster(namespace, cluster_name)
        if cluster is None:
            return None
        for (space, _), document in self._by_ref.items():
            is_secret_of_build = space == namespace and document.via == cluster.via and document.is_a(SECRET.name)
            if is_secret_of_build and f"{SECRET.name}/{document.written_name}" == finding.object:
                return document
        return None

    def parted_by_a_default(self, finding: Finding, namespace: str, cluster_name: str) -> Document | None:
        """The Secret in this finding, or its supplier, where only one of it and the cluster names a namespace."""
        cluster = self.cluster(namespace, cluster_name)
        if cluster is None:
            return None
        served = {space for (space, _), document in self._by_ref.items() if document.kind == CLUSTER.name}
        parted = []
        for (space, ref), document in self._by_ref.items():
            if ref != finding.object or space in served or bool(document.namespace) == bool(cluster.namespace):
                continue
            # Any other namespace came from -n, and so is no guess.
            if (space if cluster.namespace else namespace) == "default":
                parted.append(document)
        return max(parted, key=cluster.nearness, default=None)

    def of(self, finding: Finding, namespace: str, cluster_name: str) -> Place | None:
        cluster = document = self.cluster(namespace, cluster_name)
        if finding.code not in _MENDED_IN_THE_CLUSTER:
            document = self._by_ref.get((namespace, finding.object), cluster)
        if document is None:
            return None
        restores = self._restores[namespace] if finding.link == Link.RESTORE else []
        places = [*document.places, *(place for restore in restores for place in restore.places)]
        in_the_cluster = cluster is not None and document.places == cluster.places
        for clue in _clues(finding, document.spec if document is cluster else {}, in_the_cluster=in_the_cluster):
            for place in places:
                if entry := next(filter(clue, self._outline(place.text)), None):
                    return Place(place.file, place.line + entry.line)
        return self._written_place(document)

    def _written_place(self, document: Document) -> Place:
        """For an object from a chart of the repository, its template says more than its release."""
        is_its_kind = partial(_sets, document.kind, lambda entry: entry.path == ("kind",))
        with_its_kind = [place for place in document.places if any(map(is_its_kind, self._outline(place.text)))]
        return with_its_kind[-1] if with_its_kind and document.kind != CLUSTER.name else document.place


def _clues(finding: Finding, spec: Obj, *, in_the_cluster: bool) -> Iterator[_Clue]:
    """From the most exact. A field that is absent is mended in the nearest one above it."""
    kind, _, name = finding.object.partition("/")
    paths = list(finding.fields)
    if finding.code == Code.SecretDeletedWithCluster:
        yield lambda entry: (entry.value or "").endswith("delete-psmdb-pvc")
    if finding.code == Code.UnusedUsersSecret:
        yield from (partial(_is_at, path, spec) for path in (("secrets", "users"), ("secrets",)))
    if in_the_cluster and kind == SECRET.name:
        yield lambda entry: entry.value == name
    for path in finding.fields:
        if isinstance(value := _value_at(spec, path), str):
            yield partial(_sets, value, partial(_is_at, path, spec))
            # A chart of one's own may take the value from a key of the same name anywhere in its values.
            yield partial(_sets, value, partial(_ends_in, path[-1]))
        yield partial(_overrides, partial(_is_at, path, spec))
    paths += [path[:length] for path in finding.fields for length in range(len(path) - 1, 0, -1)]
    if in_the_cluster and finding.link in _SECTIONS:
        paths.append((_SECTIONS[finding.link],))
    yield from (partial(_is_at, path, spec) for path in paths)


def _value_at(value: Any, path: Path) -> Any:
    for step in path:
        is_an_index = isinstance(value, list) and step.isdigit() and int(step) < len(value)
        value = value[int(step)] if is_an_index else dig(value, step)
    return value


def _sets(value: str, is_in_place: _Clue, entry: Entry) -> bool:
    """Of several entries for one field, the one that won has the value that the cluster ended with."""
    return entry.value == value and is_in_place(entry)


def _overrides(is_in_place: _Clue, entry: Entry) -> bool:
    return entry.overrides and is_in_place(entry)


def _ends_in(key: str, entry: Entry) -> bool:
    return entry.path[-1:] == (key,)


def _is_at(wanted: Path, spec: Obj, entry: Entry) -> bool:
    """The path may follow what carries a spec, such as spec.values, and nothing that is part of one."""
    for start, step in enumerate(entry.path):
        if step == wanted[0] and _spells(entry.path[start:], wanted, spec):
            return True
        if step in spec:
            break
    return False


def _spells(written: Path, wanted: Path, value: Any) -> bool:
    """In a chart's values, a list's item may stand under its name. A path without an index fits any item."""
    if not wanted or not written:
        return not wanted and not written
    step = wanted[0]
    if step.isdigit():
        item = value[int(step)] if isinstance(value, list) and int(step) < len(value) else None
        return written[0] in (step, text(item, "name")) and _spells(written[1:], wanted[1:], item)
    if written[0].isdigit():
        return _spells(written[1:], wanted, None)
    child = value.get(step) if isinstance(value, dict) else None
    return written[0] in (step, _IN_THE_CHART.get(step)) and _spells(written[1:], wanted[1:], child)
