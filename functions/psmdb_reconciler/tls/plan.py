"""What a certificate of ours should say, and when one may be introduced at all."""

from datetime import timedelta

import durationpy

from psmdb_reconciler.model.annotations import is_host
from psmdb_reconciler.model.findings import Code, Finding, blocked
from psmdb_reconciler.model.guards import owned_elsewhere
from psmdb_reconciler.model.pki import CA_LIFE, uncovered
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import MANAGED_BY, PREFIX, RECONCILER, Obj, mapping, name_of, text
from psmdb_reconciler.psmdb.tls import names_in_use, operator_names

ROLLING_RESTART = "every mongod and mongos pod, one at a time"
_DEFAULT_LIFE = timedelta(days=365)


def our_labels(snapshot: Snapshot) -> Obj:
    return {MANAGED_BY: RECONCILER, PREFIX + "cluster": snapshot.cluster.name[:63]}


def is_ours(obj: Obj) -> bool:
    return mapping(obj, "metadata", "labels").get(MANAGED_BY) == RECONCILER


def needed_names(snapshot: Snapshot) -> list[str]:
    return [*names_in_use(snapshot.cluster), *snapshot.asked.tls_extra_names]


def wanted_names(snapshot: Snapshot) -> list[str]:
    names = list(dict.fromkeys(operator_names(snapshot.cluster, snapshot.versions)))
    return [name for name in names + uncovered(needed_names(snapshot), names) if is_host(name)]


def leaf_life(snapshot: Snapshot) -> timedelta:
    try:
        life: timedelta = durationpy.from_str(text(snapshot.cluster.spec, "tls", "certValidityDuration") or "0")
    except (ValueError, OverflowError):
        return _DEFAULT_LIFE
    return min(max(life, timedelta(hours=1)), CA_LIFE / 3) if life else _DEFAULT_LIFE


def not_issued(snapshot: Snapshot, reason: str, fix: str) -> Finding:
    name = snapshot.cluster.ssl_secret
    return blocked(Code.CertificateNotIssued, f"Secret/{name}", f"Secret {name} was not issued: {reason}.", fix)


def first_issue_obstacle(snapshot: Snapshot, *, trust_is_kept: bool) -> Finding | None:
    """`trust_is_kept` says that the certificate will come from a CA that running pods already trust."""
    cluster = snapshot.cluster
    for name in (cluster.ssl_secret, cluster.ssl_internal_secret):
        if snapshot.secret(name):
            return not_issued(
                snapshot,
                f"Secret {name} exists and is not ours",
                "Remove psmdb-reconciler/tls-issuer to keep it. To change issuer, see docs/runbook.md.",
            )
    if certificate := snapshot.certificate_for(cluster.ssl_secret):
        return not_issued(
            snapshot, f"Certificate {name_of(certificate)} targets it", "Mend or delete that Certificate."
        )
    if finding := owned_elsewhere(snapshot, cluster.ssl_secret, ["the certificate"]):
        return finding
    if trust_is_kept:
        return None
    if any(mapping(obj, "spec").get("replicas") != 0 for obj in snapshot.stateful_sets):
        reason = "pods may be running, and a new CA would cut them off from each other and from clients"
        return not_issued(snapshot, reason, "Put the original Secret back, or pause the cluster first.")
    if not snapshot.asked.tls_issuer and (evidence := snapshot.data_evidence):
        reason = f"{evidence}, and its clients may trust only the old CA"
        return not_issued(snapshot, reason, f"If a new CA is fine:\n{snapshot.annotate('tls-issuer', 'builtin')}")
    return None
