"""Checks a cluster's certificates, and issues and maintains them where the operator cannot."""

from psmdb_reconciler.engine.function import Function
from psmdb_reconciler.engine.prober import Probes
from psmdb_reconciler.model.decision import Decision
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import Obj
from psmdb_reconciler.tls.builtin import issue, maintain
from psmdb_reconciler.tls.cert_manager import keep_certificate
from psmdb_reconciler.tls.checks import check_certificates
from psmdb_reconciler.tls.operator_faults import operator_faults, owner_conflict


def decide(snapshot: Snapshot, probes: Probes, state: Obj) -> Decision:
    if not snapshot.cluster.tls_enabled:
        return Decision()
    conflict = owner_conflict(snapshot)
    decision = Decision([*filter(None, [conflict]), *operator_faults(snapshot)]) + check_certificates(snapshot)
    issuer, ssl = snapshot.asked.tls_issuer, snapshot.secret(snapshot.cluster.ssl_secret)
    if issuer not in ("", "builtin"):
        return decision + keep_certificate(snapshot)
    if not snapshot.source.live:
        return decision
    if ssl and ssl.made_by_us:
        return decision + maintain(snapshot, ssl)
    had_ours = ssl is None and snapshot.repairs_unasked and snapshot.secret(snapshot.cluster.our_ca_secret)
    if issuer or had_ours or (conflict and snapshot.repairs_unasked):
        return decision + issue(snapshot)
    return decision


FUNCTION = Function("tls", decide)
