"""keep-credentials: a copy of what each backup needs, which the Backup owns; and what is lost without one."""

import hashlib
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from psmdb_reconciler.backups.storage import proven_at
from psmdb_reconciler.gate.policy import ALLOW_REMOVAL
from psmdb_reconciler.keys.standing import KeyState, standing_of
from psmdb_reconciler.model.actions import WriteSecret
from psmdb_reconciler.model.checks import CallAt, Outcomes
from psmdb_reconciler.model.findings import Code, info, pending, warning
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.suggestions import annotation_patch
from psmdb_reconciler.passwords.history import perhaps_changed_at
from psmdb_reconciler.psmdb.backups import Backup, is_physical
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.psmdb.keys import ENCRYPTION_KEY, encrypted_replica_sets
from psmdb_reconciler.psmdb.kinds import BACKUP
from psmdb_reconciler.psmdb.objects import MANAGED_BY, OPERATOR, RECONCILER, created_at, items, name_of, text
from psmdb_reconciler.psmdb.secret import Data
from psmdb_reconciler.psmdb.storage import SSE_CUSTOMER_KEY
from psmdb_reconciler.psmdb.versions import Feature
from psmdb_reconciler.recovery.fit import login_keys
from psmdb_reconciler.recovery.kept import DESTINATION, HOLDS, KEPT_FOR, PASSWORDS, all_kept, parts_kept

# A cluster with hundreds of backups must not hold a worker while it catches up.
_BURST, _PAUSE = 15, timedelta(seconds=20)


class _Part(NamedTuple):
    """What the cluster has now, and since when. No data where that is not known to be in use."""

    data: Data
    since: datetime | None


_UNKNOWN = _Part({}, None)


def keep_credentials(snapshot: Snapshot) -> Outcomes:
    cluster, kept = snapshot.cluster, all_kept(snapshot)
    names = set(map(name_of, kept))
    # From its start, since a rotation may follow its end at once.
    backups = [each for each in snapshot.backups if each.state in ("running", "ready") and not each.terminating]
    if not snapshot.source.live or not backups:
        return
    values, too_late = _Values(snapshot), []
    recent = [obj for obj in kept if (created_at(obj) or snapshot.now) > snapshot.now - _PAUSE]
    for backup in sorted(backups, key=lambda each: each.taken_at, reverse=True):
        needed, held = values.needed_by(backup), parts_kept(kept, backup)
        known = {name: part for name, part in needed.items() if _is_the_backups(part, backup)}
        if lacking := [name for name in needed if name not in known and name not in held]:
            too_late.append((backup.name, lacking))
        # A change while the backup runs makes a second Secret, since the backup may hold either value.
        if all((at := held.get(name)) and part.since and at > part.since for name, part in known.items()):
            continue
        write = _write(snapshot, backup, known)
        if write.name in names or snapshot.secret(write.name):
            continue
        if len(recent) >= _BURST and not snapshot.caller.repairs:
            yield pending(Code.CredentialsNotKept, cluster.ref, "Older backups' credentials are being kept.", "Wait.")
            yield CallAt(snapshot.now + _PAUSE)
        else:
            yield write
        return
    for name, lacking in too_late[:1]:
        message = f"Not kept for backup {name}: its {' and '.join(lacking)}, which may have changed."
        message += f" {len(too_late) - 1} older ones lack something too." * bool(too_late[1:])
        command = snapshot.our_command("doctor", "--backup", name)
        yield info(Code.CredentialsNotKept, cluster.ref, message, "See what a restore would take:", command)


def _is_the_backups(part: _Part, backup: Backup) -> bool:
    return bool(part.data) and (backup.state == "running" or bool(part.since and part.since <= backup.taken_at))


class _Values:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def needed_by(self, backup: Backup) -> dict[str, _Part]:
        needed = {PASSWORDS: self._passwords}
        if backup.physical and encrypted_replica_sets(self._snapshot.cluster):
            needed[ENCRYPTION_KEY] = self._encryption_key
        if SSE_CUSTOMER_KEY in backup.storage.sse_keys:
            needed[SSE_CUSTOMER_KEY] = self._customer_key(backup)
        return needed

    @cached_property
    def _passwords(self) -> _Part:
        snapshot, internal = self._snapshot, self._snapshot.internal
        logins = {key: internal.data[key] for key in login_keys(snapshot) if internal and key in internal.data}
        return _Part(logins, perhaps_changed_at(snapshot, logins))

    @cached_property
    def _encryption_key(self) -> _Part:
        """mongod goes on with the key that it started with, whatever the Secret holds."""
        standing = standing_of(self._snapshot)
        if not standing.value or standing.state not in (KeyState.PROVEN, KeyState.UNTRIED, KeyState.UNNEEDED):
            return _UNKNOWN
        return _Part({ENCRYPTION_KEY: standing.value}, standing.since)

    def _customer_key(self, backup: Backup) -> _Part:
        """The agents, too, may go on with an older one."""
        snapshot, cluster = self._snapshot, self._snapshot.cluster
        if (sse := snapshot.secret(text(cluster.spec, "secrets", "sse"))) is None or SSE_CUSTOMER_KEY not in sse.data:
            return _UNKNOWN
        written = sse.write_of(SSE_CUSTOMER_KEY)
        if snapshot.versions.has(Feature.STANDING_BACKUP_CONFIG) and written.is_after(cluster.created_at):
            proven = proven_at(snapshot)
            if proven is None or (backup.state != "running" and proven > backup.taken_at):
                return _UNKNOWN
        return _Part({SSE_CUSTOMER_KEY: sse.data[SSE_CUSTOMER_KEY]}, written.at)


def _write(snapshot: Snapshot, backup: Backup, parts: dict[str, _Part]) -> WriteSecret:
    versions = [(name, str(part.since)) for name, part in parts.items()]
    suffix = hashlib.sha256(ascii((backup.uid, versions)).encode()).hexdigest()
    name = f"{backup.name[:200].rstrip('.-')}-kept-{suffix[:8]}"
    return WriteSecret(
        Use.UNCLAIMED,
        name,
        None,
        {key: value for part in parts.values() for key, value in part.data.items()},
        reason=f"a restore of {backup.name} needs these",
        undo=snapshot.kubectl("delete secret", name),
        labels={MANAGED_BY: RECONCILER, KEPT_FOR: snapshot.cluster.name},
        annotations={DESTINATION: backup.destination, HOLDS: ",".join(parts), ALLOW_REMOVAL: "true"},
        immutable=True,
        owners=({"apiVersion": BACKUP.api_version, "kind": BACKUP.name, "name": backup.name, "uid": backup.uid},),
    )


def secret_deleted(snapshot: Snapshot) -> Outcomes:
    """The finalizer deletes the users Secret, and a key with the default name."""
    cluster, kept = snapshot.cluster, all_kept(snapshot)
    default_key = f"{cluster.name}-mongodb-encryption-key"
    for other in snapshot.view.clusters_naming(default_key):
        if other.name != cluster.name and other.encryption_key_secret == default_key and encrypted_replica_sets(other):
            message = f"The delete-psmdb-pvc finalizer deletes Secret {default_key}, the key of {other.name}'s data."
            advice = f"Have {other.name} name a copy of it, or drop the finalizer."
            yield warning(Code.SecretDeletedWithCluster, f"Secret/{default_key}", message, advice)
    backups = [(each, parts_kept(kept, each)) for each in snapshot.backups if each.state == "ready"]
    to_come = cluster.enabled("backup") and not snapshot.asked.keep_credentials
    scheduled = any(is_physical(text(task, "type")) for task in items(cluster.spec, "backup", "tasks"))
    needed = {cluster.users_secret: to_come or any(PASSWORDS not in parts for _, parts in backups)}
    if encrypted_replica_sets(cluster) and cluster.encryption_key_secret == default_key:
        unkept = any(each.physical and ENCRYPTION_KEY not in parts for each, parts in backups)
        needed[default_key] = unkept or (to_come and scheduled)
    for name, by_backups in needed.items():
        secret, is_users = snapshot.secret(name), name == cluster.users_secret
        owner = snapshot.owner(name)
        if (
            secret
            and not owner
            and (not secret.made_by_operator or secret.labels.get(MANAGED_BY, OPERATOR) != OPERATOR)
        ):
            owner = text(secret.labels, MANAGED_BY) or "someone else"
        if not (owner or by_backups):
            continue
        # secret-wait says so where it can tell the users Secret's owner by its marks.
        if is_users and not by_backups and snapshot.users_secret_manager:
            continue
        message = f"The delete-psmdb-pvc finalizer deletes Secret {name} with the cluster"
        if by_backups:
            what = "A restore of its backups" if is_users else "No physical backup can be restored without it, and each"
            message += f". {what} {'brings back these passwords' if is_users else 'outlives the cluster'}."
            advice = "Keep a copy elsewhere, drop the finalizer, or have a copy kept for each backup:"
            command = snapshot.annotate("keep-credentials", "true")
            patch = annotation_patch(cluster.ref, "keep-credentials", "true")
            yield warning(Code.SecretDeletedWithCluster, f"Secret/{name}", message, advice, command, patch)
        else:
            advice = "Keep the values somewhere else too, or drop the finalizer."
            yield warning(
                Code.SecretDeletedWithCluster, f"Secret/{name}", f"{message}, though {owner} made it.", advice
            )
