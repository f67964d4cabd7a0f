"""keep-credentials: a copy of what each backup needs, which the Backup owns; and what is lost without one."""

import hashlib
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from ..backups.last_backup import oldest_first
from ..backups.storage import proven_at, sse_secret
from ..gate.policy import ALLOW_REMOVAL
from ..keys.standing import KeyState, standing_of
from ..model.actions import WriteSecret
from ..model.checks import CallAt, Outcomes
from ..model.findings import Code, Finding, annotation_patch, info, pending, warning
from ..model.snapshot import Snapshot
from ..passwords.entries import login_keys
from ..passwords.history import History
from ..psmdb.backups import Backup, is_physical
from ..psmdb.keys import ENCRYPTION_KEY, encrypted_replica_sets
from ..psmdb.kinds import BACKUP, SECRET
from ..psmdb.objects import MANAGED_BY, OPERATOR, PREFIX, RECONCILER, Obj, created_at, items, name_of, text
from ..psmdb.references import Use
from ..psmdb.secret import Data
from ..psmdb.storage import SSE_CUSTOMER_KEY
from ..psmdb.versions import Feature

# A label, whose value is the cluster's name.
KEPT_FOR = PREFIX + "kept-for"
DESTINATION = PREFIX + "backup-destination"
# A Secret's parts, so that a pass need not read each Secret: PASSWORDS, and the names of its keys.
HOLDS = PREFIX + "holds"
PASSWORDS = "passwords"
# A cluster with hundreds of backups must not hold a worker while it catches up.
_BURST, _PAUSE = 15, timedelta(seconds=20)
_FINALIZER_DELETES = "The delete-psmdb-pvc finalizer deletes Secret"


def all_kept(snapshot: Snapshot) -> list[Obj]:
    """The metadata of each such Secret, newest first."""
    kept = snapshot.source.labelled(SECRET, KEPT_FOR)
    return sorted(kept, key=lambda obj: (text(obj, "metadata", "creationTimestamp"), name_of(obj)), reverse=True)


def kept_for(snapshot: Snapshot, backup: Backup | None, destination: str) -> list[str]:
    return [name_of(obj) for obj in _of(all_kept(snapshot), backup, destination)]


def parts_kept(kept: list[Obj], backup: Backup) -> dict[str, datetime | None]:
    """When each part of this backup's credentials was last kept."""
    held = ((text(obj, "metadata", "annotations", HOLDS), created_at(obj)) for obj in reversed(_of(kept, backup, "")))
    return {part: kept_at for parts, kept_at in held for part in parts.split(",")}


def _of(kept: list[Obj], backup: Backup | None, destination: str) -> list[Obj]:
    """The destination finds a Secret that was brought from another Kubernetes cluster."""
    uid, destination = (backup.uid, backup.destination) if backup else ("", destination)
    return [
        obj
        for obj in kept
        if (uid and any(owner.get("uid") == uid for owner in items(obj, "metadata", "ownerReferences")))
        or (destination and text(obj, "metadata", "annotations", DESTINATION) == destination)
    ]


class _Part(NamedTuple):
    """What the cluster has now, and since when. No data where that is not known to be in use."""

    data: Data
    since: datetime | None


_UNKNOWN = _Part({}, None)


class _CurrentParts:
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
        return _Part(logins, History(snapshot).perhaps_changed_at(logins))

    @cached_property
    def _encryption_key(self) -> _Part:
        """mongod goes on with the key that it started with, whatever the Secret holds."""
        standing = standing_of(self._snapshot)
        if not standing.value or standing.state not in (KeyState.PROVEN, KeyState.UNTRIED, KeyState.UNNEEDED):
            return _UNKNOWN
        return _Part({ENCRYPTION_KEY: standing.value}, standing.since)

    def _customer_key(self, backup: Backup) -> _Part:
        """The agents, too, may go on with an older key than the Secret holds."""
        snapshot, cluster = self._snapshot, self._snapshot.cluster
        if (sse := sse_secret(snapshot)) is None or SSE_CUSTOMER_KEY not in sse.data:
            return _UNKNOWN
        written = sse.write_of(SSE_CUSTOMER_KEY)
        if snapshot.versions.has(Feature.STANDING_BACKUP_CONFIG) and written.is_after(cluster.created_at):
            proven = proven_at(snapshot)
            if proven is None or (backup.state != "running" and proven > backup.taken_at):
                return _UNKNOWN
        return _Part({SSE_CUSTOMER_KEY: sse.data[SSE_CUSTOMER_KEY]}, written.at)


def keep_credentials(snapshot: Snapshot) -> Outcomes:
    # A backup counts from its start, since a rotation may follow its end at once.
    kept, backups = all_kept(snapshot), oldest_first(snapshot, "running", "ready")
    if not snapshot.source.live:
        return
    names, current = set(map(name_of, kept)), _CurrentParts(snapshot)
    too_late = []
    for backup in reversed(backups):
        needed, held = current.needed_by(backup), parts_kept(kept, backup)
        known = {name: part for name, part in needed.items() if _is_the_backups(part, backup)}
        if lacking := [name for name in needed if name not in known and name not in held]:
            too_late.append((backup.name, lacking))
        if all(_is_kept(part, held.get(name)) for name, part in known.items()):
            continue
        write = _write(snapshot, backup, known)
        if write.name not in names and snapshot.secret(write.name) is None:
            yield from _paced(snapshot, write, kept)
            return
    if too_late:
        yield _not_kept(snapshot, too_late)


def _is_the_backups(part: _Part, backup: Backup) -> bool:
    return bool(part.data) and (backup.state == "running" or bool(part.since and part.since <= backup.taken_at))


def _is_kept(part: _Part, kept_at: datetime | None) -> bool:
    """A change while the backup runs makes a second Secret, since the backup may hold either value."""
    return bool(kept_at and part.since and kept_at > part.since)


def _paced(snapshot: Snapshot, write: WriteSecret, kept: list[Obj]) -> Outcomes:
    recent = [obj for obj in kept if (created_at(obj) or snapshot.now) > snapshot.now - _PAUSE]
    if len(recent) < _BURST or snapshot.caller.repairs:
        yield write
    else:
        message = "Older backups' credentials are being kept."
        yield pending(Code.CredentialsNotKept, snapshot.cluster.ref, message, "Wait.")
        yield CallAt(snapshot.now + _PAUSE)


def _not_kept(snapshot: Snapshot, too_late: list[tuple[str, list[str]]]) -> Finding:
    (name, lacking), *older = too_late
    message = f"Not kept for backup {name}: its {' and '.join(lacking)}, which may have changed."
    if older:
        message += f" {len(older)} older ones lack something too."
    command = snapshot.our_command("doctor", "--backup", name)
    return info(Code.CredentialsNotKept, snapshot.cluster.ref, message, "See what a restore would take:", command)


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
            message = f"{_FINALIZER_DELETES} {default_key}, the key of {other.name}'s data."
            advice = f"Have {other.name} name a copy of it, or drop the finalizer."
            yield warning(Code.SecretDeletedWithCluster, f"Secret/{default_key}", message, advice)
    for name, by_backups in _needed_by_backups(snapshot, kept, default_key).items():
        yield from _loss_of(snapshot, name, by_backups=by_backups)


def _needed_by_backups(snapshot: Snapshot, kept: list[Obj], default_key: str) -> dict[str, bool]:
    """For each Secret that the finalizer deletes: whether a backup with no copy needs it, or one to come will."""
    cluster = snapshot.cluster
    backups = [(backup, parts_kept(kept, backup)) for backup in snapshot.backups if backup.state == "ready"]
    to_come = cluster.enabled("backup") and not snapshot.asked.keep_credentials
    needed = {cluster.users_secret: to_come or any(PASSWORDS not in parts for _, parts in backups)}
    if encrypted_replica_sets(cluster) and cluster.encryption_key_secret == default_key:
        unkept = any(backup.physical and ENCRYPTION_KEY not in parts for backup, parts in backups)
        # A task that is switched off today may be switched on before the cluster is deleted.
        scheduled = any(is_physical(text(task, "type")) for task in items(cluster.spec, "backup", "tasks"))
        needed[default_key] = unkept or (to_come and scheduled)
    return needed


def _loss_of(snapshot: Snapshot, name: str, *, by_backups: bool) -> Outcomes:
    maker, is_users = _maker(snapshot, name), name == snapshot.cluster.users_secret
    ref, message = f"Secret/{name}", f"{_FINALIZER_DELETES} {name} with the cluster"
    if by_backups:
        if is_users:
            message += ". A restore of its backups brings back these passwords."
        else:
            message += ". No physical backup can be restored without it, and each outlives the cluster."
        advice = "Keep a copy elsewhere, drop the finalizer, or have a copy kept for each backup:"
        command = snapshot.annotate("keep-credentials", "true")
        patch = annotation_patch(snapshot.cluster.ref, "keep-credentials", "true")
        yield warning(Code.SecretDeletedWithCluster, ref, message, advice, command, patch)
    # secret-wait says so where it can tell the users Secret's owner by its marks.
    elif maker and not (is_users and snapshot.users_secret_manager):
        advice = "Keep the values somewhere else too, or drop the finalizer."
        yield warning(Code.SecretDeletedWithCluster, ref, f"{message}, though {maker} made it.", advice)


def _maker(snapshot: Snapshot, name: str) -> str:
    """Who made this Secret, unless the operator did; or ""."""
    secret = snapshot.secret(name)
    if owner := snapshot.owner(name):
        return owner
    if secret is None or (secret.made_by_operator and secret.labels.get(MANAGED_BY, OPERATOR) == OPERATOR):
        return ""
    return text(secret.labels, MANAGED_BY) or "someone else"
