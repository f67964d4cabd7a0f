"""Names the real reason why PMM does not start, and brings its credential to where the operator looks."""

from psmdb_reconciler.engine.function import Function
from psmdb_reconciler.engine.prober import Probes
from psmdb_reconciler.model.decision import Decision
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.pmm_enable.delivery import deliver
from psmdb_reconciler.pmm_enable.in_use import check_in_use
from psmdb_reconciler.psmdb.objects import Obj


def decide(snapshot: Snapshot, probes: Probes, state: Obj) -> Decision:
    if not snapshot.cluster.enabled("pmm"):
        return Decision()
    delivery = deliver(snapshot)
    return delivery if delivery.findings else check_in_use(snapshot, probes, state)


FUNCTION = Function("pmm-enable", decide)
