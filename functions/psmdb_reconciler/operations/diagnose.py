"""Runs the functions' own decisions over clusters, and writes nothing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from psmdb_reconciler.clients.kube import ApiError, Kube
from psmdb_reconciler.engine.catalog import load_functions
from psmdb_reconciler.engine.function import evaluate
from psmdb_reconciler.engine.installation import Installation
from psmdb_reconciler.engine.prober import Probes
from psmdb_reconciler.engine.source import LiveSource
from psmdb_reconciler.engine.state import finding_from_memo, read_state
from psmdb_reconciler.inputs.manifests import Manifests, ManifestSource
from psmdb_reconciler.model.findings import Code, Finding, Status, unknown, worst
from psmdb_reconciler.model.settings import Settings
from psmdb_reconciler.model.snapshot import NamespaceView, Snapshot
from psmdb_reconciler.operations.chain import Link, chain_of
from psmdb_reconciler.psmdb.objects import CLUSTER, NAMESPACE, items, name_of, text


@dataclass
class Report:
    context: str | None
    namespace: str
    name: str
    """Empty for a namespace, or a whole context, that could not be read."""
    findings: list[tuple[str, Finding]]
    chain: list[Link] = field(default_factory=list)

    @property
    def status(self) -> Status:
        return worst(finding.status for _, finding in self.findings)


def unreadable(context: str | None, namespace: str, name: str, error: Exception) -> Report:
    fix = "Grant that access; see docs/security.md." if getattr(error, "status", 0) == 403 else "Check the connection."
    subject = f"Namespace/{namespace}" if namespace else f"context {context or '(current)'}"
    return Report(context, namespace, name, [("secret-wait", unknown(Code.ReadFailed, subject, f"{error}.", fix))])


def diagnose(snapshot: Snapshot, probes: Probes) -> Report:
    cluster, context = snapshot.cluster, snapshot.view.context
    try:
        findings = [
            (function.name, finding)
            for function in load_functions()
            for finding in evaluate(function, snapshot, probes, {}).findings
        ]
    except ApiError as error:
        return unreadable(context, cluster.namespace, cluster.name, error)
    findings += [("secret-wait", finding) for finding in _recorded_store_findings(snapshot)]
    try:
        chain = chain_of(snapshot, probes, findings)
    except ApiError:
        chain = []
    return Report(context, cluster.namespace, cluster.name, findings, chain)


def _recorded_store_findings(snapshot: Snapshot) -> Iterator[Finding]:
    """Only the installed function may read the store, so its last word is passed on."""
    if not (snapshot.source.live and snapshot.asked.users_source):
        return
    for entry in items(read_state(snapshot.cluster, "secret-wait"), "findings"):
        if text(entry, "code").startswith("Store"):
            status = Status.BLOCKED if entry.get("severity") == "error" else Status.UNKNOWN
            with suppress(KeyError, ValueError):
                recorded = finding_from_memo(entry | {"status": status})
                fix = "secret-wait recorded this; read its log."
                yield replace(recorded, fix=fix)


def _reports(view: NamespaceView, wanted: str | None, probes: Callable[[], Probes]) -> Iterator[Report]:
    for name, cluster in sorted(view.clusters.items()):
        if wanted in (None, name):
            with probes() as own_probes:
                yield diagnose(Snapshot(view, cluster), own_probes)


def diagnose_manifests(manifests: Manifests, wanted: str | None, settings: Settings, *, complete: bool) -> list[Report]:
    reports: list[Report] = []
    for namespace in sorted(manifests.by_kind[CLUSTER]):
        source = ManifestSource(manifests, namespace, complete=complete)
        reports += _reports(
            NamespaceView(source, manifests, settings, datetime.now(UTC)), wanted, lambda: Probes(settings)
        )
    return reports


@dataclass
class LiveContext:
    kube: Kube
    name: str | None
    settings: Settings
    hosts: dict[str, list[str]]
    tunnel: bool

    def __post_init__(self) -> None:
        self._installation = Installation(self.kube)

    def view(self, source: LiveSource) -> NamespaceView:
        return NamespaceView(source, self._installation, self.settings, datetime.now(UTC), self.name)

    def probes(self) -> Probes:
        return Probes(self.settings, force=True, hosts=self.hosts, tunnel_through=self.kube if self.tunnel else None)

    def all_namespaces(self) -> Sequence[str]:
        try:
            return sorted(
                {text(obj, "metadata", "namespace") for obj in self.kube.each(CLUSTER, None, metadata_only=True)}
            )
        except ApiError as error:
            if error.status != 403:
                raise
        # Someone who may not list clusters everywhere may still list them somewhere.
        return sorted(name_of(obj) for obj in self.kube.each(NAMESPACE, None, metadata_only=True))

    def diagnose(self, namespace: str, wanted: str | None) -> list[Report]:
        try:
            return list(_reports(self.view(LiveSource(self.kube, namespace)), wanted, self.probes))
        except ApiError as error:
            return [unreadable(self.name, namespace, wanted or "", error)]
