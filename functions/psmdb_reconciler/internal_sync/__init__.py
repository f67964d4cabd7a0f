"""Keeps the internal Secret a true record of what MongoDB accepts."""

from psmdb_reconciler.engine.function import Function
from psmdb_reconciler.engine.prober import Probes
from psmdb_reconciler.internal_sync.drift import check_drift
from psmdb_reconciler.internal_sync.logins import check_logins
from psmdb_reconciler.model.decision import Decision
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import Obj


def decide(snapshot: Snapshot, probes: Probes, state: Obj) -> Decision:
    if (internal := snapshot.internal) is None:
        return Decision()
    drift = check_drift(snapshot, internal)
    logins = check_logins(snapshot, internal, probes, state)
    if logins.actions:
        # Both rest on one version of the Secret; the other is decided again after this write.
        drift.actions.clear()
    return drift + logins


FUNCTION = Function("internal-sync", decide)
