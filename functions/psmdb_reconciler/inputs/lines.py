"""The line that a person would edit to answer a finding."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..model.findings import Code, Finding, Link
from ..psmdb.kinds import CLUSTER, RESTORE, SECRET
from ..suppliers import SUPPLIER_KINDS, parse_suppliers
from .documents import Document, Place
from .environments import Environment

# The cluster's own section for a link, where nothing more exact is named.
_SECTIONS = {
    Link.USERS: ("secrets",), Link.PMM: ("pmm",), Link.TLS: ("tls",), Link.CUSTOM_USERS: ("users",),
    Link.BACKUPS: ("backup",), Link.KEY: ("secrets",),
}  # fmt: skip
# The object of such a finding is right as it is, and the cluster is what needs the edit.
_MENDED_IN_THE_CLUSTER = (Code.SecretDeletedWithCluster, Code.UnusedUsersSecret, Code.PmmCredentialInOtherSecret)


class Lines:
    def __init__(self, environment: Environment) -> None:
        self._by_ref: dict[tuple[str, str], Document] = {}
        self._restores: dict[str, list[Document]] = defaultdict(list)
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

    def of(self, finding: Finding, namespace: str, cluster_name: str) -> Place | None:
        cluster = document = self.cluster(namespace, cluster_name)
        if finding.code not in _MENDED_IN_THE_CLUSTER:
            document = self._by_ref.get((namespace, finding.object), cluster)
        if document is None:
            return None
        restores = self._restores[namespace] if finding.link == Link.RESTORE else []
        places = [*document.places, *(place for restore in restores for place in restore.places)]
        for patterns in _clues(finding, cluster is not None and document.places == cluster.places):
            for place in places:
                if found := _search(place, patterns):
                    return found
        return document.place


def _key(name: str) -> str:
    """A pattern for the name as a mapping's key, or as a step in a JSON patch's path."""
    return rf"^[ \t-]*[\"']?{re.escape(name)}[\"']?\s*[:=]|/{re.escape(name)}(?=[/\"',}}]|$)"


def _clues(finding: Finding, in_the_cluster: bool) -> Iterator[Sequence[str]]:
    """From the most exact: each is a run of patterns, to be found one below the other."""
    kind, _, name = finding.object.partition("/")
    if finding.code == Code.SecretDeletedWithCluster:
        yield [r"^[^#\n]*delete-psmdb-pvc"]
    if finding.code == Code.UnusedUsersSecret:
        yield from ([_key("secrets"), _key("users")], [_key("secrets")])
    if in_the_cluster and kind == SECRET.name:
        yield [rf"^[^#\n]*:\s*[\"']?{re.escape(name)}[\"',]*\s*(#.*)?$"]
    for path in finding.fields:
        yield [_key(part) for part in path]
    if in_the_cluster and finding.link in _SECTIONS:
        yield [_key(part) for part in _SECTIONS[finding.link]]


def _search(place: Place, patterns: Sequence[str]) -> Place | None:
    position = 0
    for pattern in patterns:
        if (match := re.compile(pattern, re.MULTILINE).search(place.text, position)) is None:
            return None
        position = match.end()
    return Place(place.file, place.line + place.text.count("\n", 0, len(place.text[:position].rstrip())))
