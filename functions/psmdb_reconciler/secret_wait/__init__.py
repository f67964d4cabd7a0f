"""Says which Secrets a cluster still waits for, and wakes the operator when they arrive."""

from psmdb_reconciler.engine.function import Function
from psmdb_reconciler.engine.prober import Probes
from psmdb_reconciler.model.decision import Decision
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import Obj
from psmdb_reconciler.secret_wait.arrival import check_arrivals
from psmdb_reconciler.secret_wait.generate import generate
from psmdb_reconciler.secret_wait.setup import check_setup
from psmdb_reconciler.secret_wait.store import fill_from_store
from psmdb_reconciler.secret_wait.users_secret import check_users_secret


def decide(snapshot: Snapshot, probes: Probes, state: Obj) -> Decision:
    checks = Decision([*check_users_secret(snapshot), *check_setup(snapshot)])
    return check_arrivals(snapshot) + checks + generate(snapshot) + fill_from_store(snapshot, probes, state)


FUNCTION = Function("secret-wait", decide)
