"""The line that a person would edit to answer a finding."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from psmdb_reconciler.inputs.documents import Document, Place
from psmdb_reconciler.inputs.environments import Environment
from psmdb_reconciler.model.findings import Code, Finding, Link
from psmdb_reconciler.psmdb.kinds import CLUSTER, RESTORE, SECRET
from psmdb_reconciler.suppliers import SUPPLIER_KINDS, parse_suppliers

# The cluster's own section for a link, where nothing more exact is named.
_SECTIONS = {
    Link.USERS: ("secrets",), Link.PMM: ("pmm",), Link.TLS: ("tls",), Link.CUSTOM_USERS: ("users",),
    Link.BACKUPS: ("backup",), Link.KEY: ("secrets",),
}  # fmt: skip


class Lines:
    def __init__(self, environment: Environment) -> None:
        self._by_ref = {
            (space, f"{kind.name}/{name}"): each for (kind, space, name), each in environment.documents.items()
        }
        self._restores: dict[str, list[Document]] = defaultdict(list)
        for (kind, space, _), each in environment.documents.items():
            if kind in SUPPLIER_KINDS:
                for supplier in parse_suppliers(kind, each.obj):
                    self._by_ref.setdefault((space, f"{SECRET.name}/{supplier.target}"), each)
            elif kind == RESTORE:
                self._restores[space].append(each)
                self._by_ref.setdefault((space, f"{CLUSTER.name}/{each.spec.get('clusterName')}"), each)

    def cluster(self, namespace: str, name: str) -> Document | None:
        return self._by_ref.get((namespace, f"{CLUSTER.name}/{name}"))

    def renamed(self, finding: Finding, namespace: str, cluster_name: str) -> Document | None:
        """The Secret that was written under the name in this finding, and built under another."""
        cluster = self.cluster(namespace, cluster_name)
        built = (each for (space, _), each in self._by_ref.items() if space == namespace and each.is_a(SECRET.name))
        named = (each for each in built if f"{SECRET.name}/{each.written_name}" == finding.object)
        return next((each for each in named if cluster and each.via == cluster.via), None)

    def of(self, finding: Finding, namespace: str, cluster_name: str) -> Place | None:
        cluster = self.cluster(namespace, cluster_name)
        # The object of such a finding is right as it is.
        elsewhere = finding.code in (
            Code.SecretDeletedWithCluster,
            Code.UnusedUsersSecret,
            Code.PmmCredentialInOtherSecret,
        )
        if (document := cluster if elsewhere else self._by_ref.get((namespace, finding.object), cluster)) is None:
            return None
        restores = self._restores[namespace] if finding.link == Link.RESTORE else []
        places = [*document.places, *(place for each in restores for place in each.places)]
        for patterns in _clues(finding, cluster is not None and document.places == cluster.places):
            for place in places:
                if found := _search(place, patterns):
                    return found
        return document.place


def _key(name: str) -> str:
    """As a mapping has it, or as a step in a JSON patch's path."""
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
