"""When a password may be changed in MongoDB."""

from collections.abc import Iterator

from psmdb_reconciler.model.actions import SetLogin, SetPassword
from psmdb_reconciler.model.findings import Code, Finding, pending
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.passwords.guards import obstacles_to_setting_logins
from psmdb_reconciler.passwords.saved import targets_in


def refusals(snapshot: Snapshot, change: SetPassword) -> Iterator[Finding]:
    reasons = list(obstacles_to_setting_logins(snapshot))
    if not (snapshot.caller.repairs or snapshot.asked.after_restore):
        reasons.append("nobody asked for it")
    if isinstance(change, SetLogin):
        kept = snapshot.secret(change.kept_in)
        if kept is None or change.user.login(targets_in(kept)) != change.target:
            reasons.append(f"Secret {change.kept_in} does not hold the new login of {change.user.prefix}")
    elif (secret := snapshot.secret(change.user.secret)) is None or change.user.login(secret) != change.target:
        reasons.append(f"Secret {change.user.secret} does not hold the new password of {change.user.name}")
    for reason in reasons:
        yield pending(Code.WriteDeferred, snapshot.cluster.ref, f"No login was set: {reason}.")
