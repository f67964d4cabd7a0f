"""When a password may be changed in MongoDB."""

from collections.abc import Iterator

from psmdb_reconciler.model.actions import SetLogin, SetPassword
from psmdb_reconciler.model.findings import Code, Finding, pending
from psmdb_reconciler.model.rotation import targets_in
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.users import operator_can_rotate


def obstacles(snapshot: Snapshot) -> Iterator[str]:
    cluster, users, internal = snapshot.cluster, snapshot.users, snapshot.internal
    if restore := snapshot.running_restore:
        yield f"{restore} has not finished"
    if cluster.paused or cluster.unmanaged:
        yield f"{cluster.name} is {'paused' if cluster.paused else 'unmanaged: recover it at its main site'}"
    if cluster.ready and users and internal and operator_can_rotate(users.data, internal.data):
        yield (
            "the cluster is ready and the two Secrets differ, so the operator may be rotating right now."
            " It will finish, or else leave the ready state; run recover again then"
        )


def refusals(snapshot: Snapshot, change: SetPassword) -> Iterator[Finding]:
    reasons = list(obstacles(snapshot))
    if not (snapshot.repair or snapshot.asked.after_restore):
        reasons.append("nobody asked for it")
    if isinstance(change, SetLogin):
        kept = snapshot.secret(change.kept_in)
        if kept is None or change.user.login(targets_in(kept)) != change.target:
            reasons.append(f"Secret {change.kept_in} does not hold the new login of {change.user.prefix}")
    elif (secret := snapshot.secret(change.user.secret)) is None or change.user.login(secret) != change.target:
        reasons.append(f"Secret {change.user.secret} does not hold the new password of {change.user.name}")
    for reason in reasons:
        yield pending(Code.WriteDeferred, snapshot.cluster.ref, f"No login was set: {reason}.")
