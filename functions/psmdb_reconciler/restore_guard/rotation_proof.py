"""Ends a rotation: as proven, or as failed."""

from datetime import datetime, timedelta
from typing import NamedTuple

from psmdb_reconciler.model import rotation_rules
from psmdb_reconciler.model.actions import RestartSidecars
from psmdb_reconciler.model.decision import CallAt, Outcomes
from psmdb_reconciler.model.errors import Forbidden, Unreachable
from psmdb_reconciler.model.findings import Code, pending
from psmdb_reconciler.model.probes import TryLogin
from psmdb_reconciler.model.rotation import PROOF_PATIENCE, Kept, Rotations, drives, rotations_of
from psmdb_reconciler.model.rotation_actions import keep
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.custom_users import home_of_custom_users, is_applied
from psmdb_reconciler.psmdb.pods import BACKUP_AGENT
from psmdb_reconciler.psmdb.users import Login
from psmdb_reconciler.restore_guard import sidecars

# Pods are not watched.
_LOOK_AGAIN = timedelta(seconds=5)
# The operator ends the agents itself, and their restart takes a moment to show.
_AGENTS_RESTART_WITHIN = timedelta(seconds=20)


class Lack(NamedTuple):
    what: str
    final: bool = False
    restart: RestartSidecars | None = None
    since: datetime | None = None
    """When the wait began, if not with the write of the users Secret."""


def rotation_unproven(snapshot: Snapshot) -> Outcomes:
    record = rotations_of(snapshot)
    rotation, kept = record.current, Kept.of(snapshot)
    if not (rotation and rotation.written_at and drives(snapshot)) or rotation.proven_at or rotation.resumed_at:
        return
    lack = _in_secrets(snapshot, record, kept) or _in_mongodb(snapshot, record, kept) or _in_sidecars(snapshot, kept)
    if lack is None:
        proof = "the new logins work on every replica set, the old ones do not, and no sidecar holds an old one"
        proof = proof if "login" in snapshot.settings.probes else "the Secrets agree; logins were not tried"
        proven = record.with_current(proven_at=snapshot.now, detail=rotation.detail if rotation.halts else proof)
        yield keep(snapshot, proven.but(proven_at=snapshot.now), "RotationProven", proof)
        return
    yield from filter(None, [lack.restart])
    if rotation.halts:
        return
    if lack.final or snapshot.now >= (lack.since or rotation.written_at) + PROOF_PATIENCE:
        cause = lack.what if lack.final else f"after ten minutes, {lack.what}"
        yield keep(snapshot, record.with_current(failed_at=snapshot.now, detail=cause), "RotationFailed", cause)
    else:
        yield pending(Code.RotationInProgress, snapshot.cluster.ref, f"Not yet proven: {lack.what}.", "Wait.")
        yield CallAt(snapshot.now + _LOOK_AGAIN)


def _in_secrets(snapshot: Snapshot, record: Rotations, kept: Kept) -> Lack | None:
    cluster = snapshot.cluster
    if not kept.changes:
        return Lack(f"Secret {cluster.rotation_secret} no longer holds the values", final=True)
    if not kept.have_landed(snapshot):
        return Lack(f"Secret {cluster.users_secret} no longer holds the new passwords")
    if not cluster.ready:
        return Lack("the cluster is not ready")
    if rotation_rules.unsettled_until(snapshot):
        return Lack("the operator has not rotated")
    for user, old, new in kept.custom_changes(cluster, record):
        if (secret := snapshot.secret(user.secret)) is None or secret.data.get(user.key) not in (old, new):
            return Lack(f"Secret {user.secret} does not hold the new password of {user.name}")
        if secret.data[user.key] == old:
            # That write is ours, and says so itself if it fails.
            return Lack(f"the new password of {user.name} is yet to be written", since=snapshot.now)
        if not is_applied(cluster, user, secret):
            return Lack(f"the operator has not set the new password of {user.name}", since=secret.write_of(user.key).at)
    return None


def _in_mongodb(snapshot: Snapshot, record: Rotations, kept: Kept) -> Lack | None:
    if "login" not in snapshot.settings.probes:
        return None
    cluster = snapshot.cluster
    pairs = [
        (replica_set.name, user.prefix, user.login(kept.old), user.login(kept.new))
        for replica_set in cluster.replica_sets
        for user in snapshot.system_users
    ]
    for user, *passwords in kept.custom_changes(cluster, record):
        if (home := home_of_custom_users(cluster)) and not user.restricted:
            before, after = (Login(user.name.encode(errors="replace"), each, user.database) for each in passwords)
            pairs.append((home.name, user.name, before, after))
    for name, who, old, new in pairs:
        for login, expected in ((new, True), (old if old != new else None, False)):
            answer = snapshot.answers.need(TryLogin(name, login)) if login else expected
            if isinstance(answer, Unreachable):
                return Lack(f"logins on replica set {name} cannot be tried ({answer})")
            if answer != expected:
                # The operator has finished, so waiting would change nothing.
                verb = "rejects the new" if expected else "still accepts the old"
                return Lack(f"replica set {name} {verb} login of {who}", final=True)
    return None


def _in_sidecars(snapshot: Snapshot, kept: Kept) -> Lack | None:
    cluster, settings = snapshot.cluster, snapshot.settings
    may_restart, probes = snapshot.repair or settings.restart_sidecars, "login" in settings.probes
    if not (cluster.enabled("backup") or cluster.enabled("pmm")) or not (probes or may_restart):
        return None
    try:
        stale, unknown = sidecars.with_old_passwords(snapshot, kept.changes)
    except Forbidden as error:
        return Lack(f"the sidecars cannot be seen ({error})") if probes else None
    if stale:
        written = (snapshot.internal and snapshot.internal.written_at) or snapshot.now
        waited = snapshot.now - written >= _AGENTS_RESTART_WITHIN
        due = [each for each in stale if may_restart and (waited or each.container.name != BACKUP_AGENT)]
        what = f"these hold an old password: {sidecars.names_of(stale)}"
        return Lack(what, restart=sidecars.restart_of(snapshot, due) if due else None)
    return Lack(f"these may hold an old password: {sidecars.names_of(unknown)}") if unknown and probes else None
