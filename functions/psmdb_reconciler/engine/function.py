"""The shape of a function, and the one way to call it."""

import logging
from collections.abc import Callable
from typing import NamedTuple

from psmdb_reconciler.clients.kube import ApiError
from psmdb_reconciler.engine.logs import crash_site, log
from psmdb_reconciler.engine.prober import ProbeNeeded, Probes
from psmdb_reconciler.model.decision import Decision, report
from psmdb_reconciler.model.findings import Code, unknown
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import Obj


class Function(NamedTuple):
    name: str
    decide: Callable[[Snapshot, Probes, Obj], Decision]
    """From a snapshot, the probes and the function's own last state. It writes nothing."""


def evaluate(function: Function, snapshot: Snapshot, probes: Probes, state: Obj) -> Decision:
    """One function's failure is its own finding. A passing API fault is raised, so that the caller retries."""
    cluster = snapshot.cluster
    try:
        return function.decide(snapshot, probes, state)
    except ProbeNeeded:
        raise
    except ApiError as error:
        if error.transient:
            raise
        return report(unknown(Code.ReadFailed, cluster.ref, f"{error}.", "Grant that access; see docs/security.md."))
    except Exception as error:
        log("a function crashed", logging.ERROR, error, function=function.name, cluster=cluster.name)
        kind, *frames = crash_site(error)
        return report(unknown(Code.InternalError, cluster.ref, f"{kind} at {frames[-1]}.", "Please report this."))
