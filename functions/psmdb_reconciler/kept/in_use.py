"""The passwords and keys that a backup would hold if it were taken now, and since when that has been so."""

from datetime import datetime
from typing import NamedTuple

from ..backups.storage import proven_at, sse_secret
from ..keys.standing import KeyState, standing_of
from ..model.snapshot import Snapshot
from ..passwords.entries import login_keys
from ..passwords.history import History
from ..psmdb.backups import Backup, is_physical
from ..psmdb.custom_users import MOST_CUSTOM_USERS, custom_users, is_applied
from ..psmdb.keys import ENCRYPTION_KEY, encrypted_replica_sets
from ..psmdb.objects import items, text
from ..psmdb.secret import Data
from ..psmdb.storage import SSE_CUSTOMER_KEY, storages
from ..psmdb.versions import Feature
from .generations import Part

# A password or a key is far shorter. Longer values would soon fill the Secret that keeps them.
_LONGEST_VALUE = 1024


class InUse(NamedTuple):
    values: Data
    since: datetime


def parts_needed_by(snapshot: Snapshot, backup: Backup) -> list[Part]:
    """What cannot be done without. A logical restore spares the backup user, who can set every other password."""
    parts = [Part.PASSWORDS] if backup.physical else []
    if backup.physical and encrypted_replica_sets(snapshot.cluster):
        parts.append(Part.KEY)
    if SSE_CUSTOMER_KEY in backup.storage.sse_keys:
        parts.append(Part.CUSTOMER_KEY)
    return parts


def in_use(snapshot: Snapshot, part: Part) -> InUse | None:
    """None where the cluster has no such part, or where the Secret's values are not known to be those in use."""
    values, since = _READERS[part](snapshot)
    short = {key: value for key, value in values.items() if len(value) <= _LONGEST_VALUE}
    return InUse(short, since) if short and since else None


_Found = tuple[Data, datetime | None]
_NOTHING: _Found = {}, None


def _passwords(snapshot: Snapshot) -> _Found:
    internal = snapshot.internal
    logins = {key: internal.data[key] for key in login_keys(snapshot) if internal and key in internal.data}
    # A Secret with no managedFields does not tell when it was written.
    return logins, History(snapshot).perhaps_changed_at(logins) or snapshot.now


def _custom_passwords(snapshot: Snapshot) -> _Found:
    """Only those that the operator has set."""
    values, times = {}, []
    for user in custom_users(snapshot.cluster)[:MOST_CUSTOM_USERS]:
        secret = snapshot.secret(user.secret)
        if secret and user.login(secret) and is_applied(snapshot.cluster, user, secret):
            values[user.name] = secret.data[user.key]
            times.append(secret.write_of(user.key).at or snapshot.now)
    return values, max(times, default=None)


def takes_physical_backups(snapshot: Snapshot) -> bool:
    """A task that is switched off today may be switched on."""
    tasks = items(snapshot.cluster.spec, "backup", "tasks")
    return any(is_physical(text(task, "type")) for task in tasks) or any(backup.physical for backup in snapshot.backups)


def _encryption_key(snapshot: Snapshot) -> _Found:
    """mongod goes on with the key that it started with, whatever the Secret holds."""
    if not (encrypted_replica_sets(snapshot.cluster) and takes_physical_backups(snapshot)):
        return _NOTHING
    standing = standing_of(snapshot)
    if standing.state in (KeyState.REPLACED, KeyState.LOST) and (original := standing.original_entry):
        return {ENCRYPTION_KEY: standing.kept.copies[original]}, standing.kept.record.since
    if standing.key is None or standing.state not in (KeyState.PROVEN, KeyState.UNTRIED, KeyState.UNNEEDED):
        return _NOTHING
    return {ENCRYPTION_KEY: standing.value}, standing.since


def _customer_key(snapshot: Snapshot) -> _Found:
    """The agents, too, may go on with an older key than the Secret holds."""
    cluster = snapshot.cluster
    is_used = any(SSE_CUSTOMER_KEY in storage.sse_keys for storage in storages(cluster))
    if not is_used or (sse := sse_secret(snapshot)) is None or SSE_CUSTOMER_KEY not in sse.data:
        return _NOTHING
    written, values = sse.write_of(SSE_CUSTOMER_KEY), {SSE_CUSTOMER_KEY: sse.data[SSE_CUSTOMER_KEY]}
    if snapshot.versions.has(Feature.STANDING_BACKUP_CONFIG) and written.is_after(cluster.created_at):
        return values, proven_at(snapshot)
    return values, written.at


_READERS = {
    Part.PASSWORDS: _passwords,
    Part.CUSTOM_USERS: _custom_passwords,
    Part.KEY: _encryption_key,
    Part.CUSTOMER_KEY: _customer_key,
}
