"""The way that a credential takes, from its supplier to PMM, and where the findings say that it breaks."""

from collections.abc import Sequence
from typing import NamedTuple

from psmdb_reconciler.engine.prober import Probes
from psmdb_reconciler.model.findings import Code, Finding, Severity, Status
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import MANAGED_BY, OPERATOR, text
from psmdb_reconciler.psmdb.pmm import selected_keys
from psmdb_reconciler.psmdb.versions import Feature

_DATABASE_CODES = (Code.LoginRejected, Code.LoginUnverified, Code.RestoreRunning)
_SUPPLIER_CODES = (Code.SecretSyncFailed, Code.StoreNotAllowed, Code.StoreUnavailable, Code.StoreValueInvalid)


class Link(NamedTuple):
    name: str
    mark: str
    """ok, BROKEN, waiting, ? where nothing was seen, or - where the link is not in use."""
    detail: str


def _mark(findings: Sequence[Finding], otherwise: str) -> str:
    if any(finding.severity == Severity.ERROR for finding in findings):
        return "BROKEN"
    statuses = {finding.status for finding in findings}
    return "?" if Status.UNKNOWN in statuses else "waiting" if Status.WAITING in statuses else otherwise


def _secret_link(snapshot: Snapshot, label: str, name: str, findings: Sequence[Finding]) -> Link:
    if (secret := snapshot.secret(name)) is None:
        absence = "absent" if snapshot.source.live else "not in the input"
        return Link(label, _mark(findings, "-" if snapshot.source.live else "?"), f"{name} ({absence})")
    managers = ["the operator" if manager == OPERATOR else manager for manager in secret.data_managers]
    writer = snapshot.owner(name) or ", ".join(managers) or text(secret.labels, MANAGED_BY) or "its manifest"
    return Link(label, _mark(findings, "ok"), f"{name}, by {writer}")


def chain_of(snapshot: Snapshot, probes: Probes, tagged: Sequence[tuple[str, Finding]]) -> list[Link]:
    cluster = snapshot.cluster

    def of(function: str) -> list[Finding]:
        return [finding for name, finding in tagged if name == function]

    def about(secret: str) -> list[Finding]:
        return [f for f in of("secret-wait") if f.object == f"Secret/{secret}" and f.code not in _SUPPLIER_CODES]

    found = snapshot.supplier(cluster.users_secret)
    supplier = snapshot.owner(cluster.users_secret) or snapshot.asked.users_source
    supply = [
        finding
        for finding in of("secret-wait")
        if finding.code in _SUPPLIER_CODES
        and (finding.code != Code.SecretSyncFailed or (found and finding.object == found.ref))
    ]
    drift = [finding for finding in of("internal-sync") if finding.code not in _DATABASE_CODES]
    links = [
        Link("supplier", _mark(supply, "ok" if supplier else "-"), supplier or "none"),
        _secret_link(snapshot, "users Secret", cluster.users_secret, about(cluster.users_secret)),
        _secret_link(snapshot, "internal Secret", cluster.internal_secret, drift),
        _database_link(snapshot, probes, [f for f in of("internal-sync") if f.code in _DATABASE_CODES]),
        _pmm_link(snapshot, of("pmm-enable")),
    ]
    if cluster.tls_enabled:
        links.append(_secret_link(snapshot, "TLS", cluster.ssl_secret, of("tls") + about(cluster.ssl_secret)))
    key = cluster.encryption_key_secret
    return [*links, _secret_link(snapshot, "encryption key", key, about(key))]


def _database_link(snapshot: Snapshot, probes: Probes, findings: Sequence[Finding]) -> Link:
    if findings:
        return Link("MongoDB", _mark(findings, "?"), ", ".join(sorted({finding.code.name for finding in findings})))
    if not probes.enabled("login"):
        return Link("MongoDB", "?", "logins were not tried" + (" (add --login)" if snapshot.source.live else ""))
    if not snapshot.data_evidence:
        return Link("MongoDB", "-", "no database exists yet")
    if snapshot.cluster.paused or snapshot.internal is None:
        reason = "the cluster is paused" if snapshot.cluster.paused else "there is no internal Secret"
        return Link("MongoDB", "?", f"logins were not tried: {reason}")
    return Link("MongoDB", "ok", "all five logins work on every replica set")


def _pmm_link(snapshot: Snapshot, findings: Sequence[Finding]) -> Link:
    if not snapshot.cluster.enabled("pmm"):
        return Link("PMM", "-", "not enabled")
    data = snapshot.users.data if snapshot.users else {}
    keys = selected_keys(data, pmm3_supported=snapshot.versions.has(Feature.PMM3))
    return Link("PMM", _mark(findings, "ok" if keys else "?"), ", ".join(keys) or "no credential in the users Secret")
