"""Nothing is generated beside existing data, and no member restarts while a Secret that it mounts is absent."""

from collections.abc import Iterator

from ..model.actions import Action, WriteSecret
from ..model.findings import Code, Finding, blocked
from ..model.snapshot import Snapshot
from ..psmdb.references import Use, references
from .supply import whole_secret


def against_generating(snapshot: Snapshot, write: WriteSecret) -> Iterator[Finding]:
    if write.recipe is None:
        return

    def refused(reason: str, advice: str) -> Finding:
        return blocked(Code.GenerationRefused, write.ref, f"Secret {write.name} was not generated: {reason}.", advice)

    for sharing in snapshot.with_others_using(write.name, write.use):
        if evidence := sharing.data_evidence:
            yield refused(evidence, "Put the original Secret back.")
        if write.use == Use.USERS and sharing.asked.users_source:
            yield refused(f"{sharing.cluster.name} fills it from a store", "Remove psmdb-reconciler/generate.")
    if write.use == Use.KEY and write.base is None and (clusters := snapshot.view.using(write.name, Use.USERS)):
        # The operator would fill it with random passwords.
        yield refused(f"it is also the users Secret of {clusters[0].name}", "Give the key a Secret of its own.")


def against_restarting_members(snapshot: Snapshot, action: Action) -> Iterator[Finding]:
    if not snapshot.workloads_with_pods:
        return
    for reference in references(snapshot.cluster, snapshot.versions):
        if reference.needed_to_start and not whole_secret(snapshot, reference):
            yield action.risks_a_member(f"Secret {reference.name} is absent or incomplete")
