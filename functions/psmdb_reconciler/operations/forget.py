"""Removes the functions' state annotations, as after an uninstall."""

from collections.abc import Collection, Sequence

from psmdb_reconciler.engine.next_state import state_keys
from psmdb_reconciler.model.errors import Failure, GiveUp
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.operations.live import LiveContext
from psmdb_reconciler.psmdb.objects import CLUSTER


def with_states(
    live: LiveContext, namespaces: Sequence[str], names: Collection[str]
) -> tuple[list[Snapshot], list[str]]:
    """The named clusters, or else all, that have a state; and why any namespace could not be read."""
    found, faults = [], []
    for view in map(live.view, namespaces):
        try:
            found += [Snapshot(view, cluster) for name, cluster in view.clusters.items() if not names or name in names]
        except Failure as error:
            faults.append(str(error))
    if not faults and (absent := set(names) - {each.cluster.name for each in found}):
        raise GiveUp(f"there is no {CLUSTER.name} {', '.join(sorted(absent))}, so nothing was changed")
    return [each for each in found if state_keys(each.cluster)], faults
