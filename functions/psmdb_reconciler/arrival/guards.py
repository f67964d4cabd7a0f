"""Never a random password or key beside existing data, which it would not open."""

from collections.abc import Iterator

from psmdb_reconciler.model.actions import WriteSecret
from psmdb_reconciler.model.findings import Code, Finding, blocked
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.claims import Use


def refusals(snapshot: Snapshot, write: WriteSecret) -> Iterator[Finding]:
    if write.recipe is None:
        return

    def refused(reason: str, advice: str) -> Finding:
        return blocked(Code.GenerationRefused, write.ref, f"Secret {write.name} was not generated: {reason}.", advice)

    for each in snapshot.with_others_using(write.name, write.use):
        if evidence := each.data_evidence:
            yield refused(evidence, "Put the original Secret back.")
        if write.use == Use.USERS and each.asked.users_source:
            yield refused(f"{each.cluster.name} fills it from a store", "Remove psmdb-reconciler/generate.")
    if write.use == Use.KEY and write.base is None and (clusters := snapshot.view.using(write.name, Use.USERS)):
        # The operator would fill it with random passwords.
        yield refused(f"it is also the users Secret of {clusters[0].name}", "Give the key a Secret of its own.")
