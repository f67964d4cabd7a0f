"""Whether a backup's passwords and keys are the ones that the cluster has now."""

from datetime import datetime
from typing import NamedTuple

from ..backups.storage import sse_secret
from ..keys.standing import KeyState, standing_of
from ..model.findings import Grade, blocked, warning
from ..model.snapshot import Snapshot
from ..passwords.entries import login_keys
from ..passwords.history import History
from ..psmdb import kinds
from ..psmdb.backups import Backup, Restore, is_physical
from ..psmdb.keys import ENCRYPTION_KEY, encrypted_replica_sets, key_bytes, uses_vault
from ..psmdb.objects import text, timestamp
from ..psmdb.secret import Secret
from ..psmdb.storage import SSE_CUSTOMER_KEY
from ..psmdb.users import BACKUP, CORE_KEYS
from .keeping import kept_for


class Misfit(NamedTuple):
    message: str
    has_evidence: bool = True
    """Otherwise nothing is known of the backup."""
    found_in: str = ""
    """A Secret that holds what the backup needs."""
    advice: str = ""

    @property
    def grade(self) -> Grade:
        return blocked if self.has_evidence else warning


class Subject(NamedTuple):
    """A backup as a restore would use it."""

    ref: str
    backup: Backup | None
    """None where no Backup in this namespace describes it."""
    physical: bool
    restore: Restore | None = None

    @classmethod
    def of_backup(cls, backup: Backup) -> "Subject":
        return cls(backup.ref, backup, backup.physical)

    @classmethod
    def of_restore(cls, snapshot: Snapshot, restore: Restore) -> "Subject":
        backup = next(filter(restore.restores, map(Backup, snapshot.source.objects(kinds.BACKUP))), None)
        physical = backup.physical if backup else is_physical(text(restore.source, "type"))
        return cls(restore.ref, backup, physical, restore=restore)

    @property
    def destination(self) -> str:
        return text(self.restore.source, "destination") if self.restore else ""

    @property
    def title(self) -> str:
        return f"backup {self.backup.name}" if self.backup else "the backup"


def passwords_misfit(snapshot: Snapshot, subject: Subject) -> Misfit | None:
    # A logical restore leaves the backup user as it is.
    keys = [key for key in login_keys(snapshot) if subject.physical or key not in BACKUP.keys]
    backup, holders = subject.backup, _holders(snapshot, subject, CORE_KEYS[0])
    origin = _origin_of(snapshot, backup)
    if not holders and backup and origin and origin.internal:
        history = History(origin)
        if changed := history.perhaps_changed_at(keys):
            if changed > backup.taken_at:
                return _changed_since(backup, changed, history.surely_changed_at(keys))
            holders = [origin.internal]
    if not holders or (current := snapshot.internal or snapshot.users) is None:
        message = f"The passwords in {subject.title} are not known here, and must be the cluster's."
        return Misfit(message, has_evidence=False)
    if holder := _first_differing(holders, current, keys):
        message = f"The passwords in {subject.title}, which Secret {holder.name} holds, are not the cluster's."
        return Misfit(message, found_in=holder.name)
    return None


def _changed_since(backup: Backup, perhaps: datetime, surely: datetime | None) -> Misfit:
    what = "changed" if surely and surely > backup.taken_at else "were last written"
    when = f"at {timestamp(perhaps)}, after backup {backup.name} was taken"
    return Misfit(f"The passwords of {backup.cluster} {what} {when}.")


def _first_differing(holders: list[Secret], current: Secret, keys: list[str]) -> Secret | None:
    for holder in holders:
        if any(key in holder.data and holder.data[key] != current.data.get(key) for key in keys):
            return holder
    return None


def key_misfit(snapshot: Snapshot, subject: Subject) -> Misfit | None:
    """For a physical backup."""
    backup, holders = subject.backup, _holders(snapshot, subject, ENCRYPTION_KEY)
    origin = _origin_of(snapshot, backup)
    if holders:
        return _another_key(snapshot, subject, holders[0])
    if not encrypted_replica_sets((origin or snapshot).cluster):
        return _encryption_unknown(snapshot, subject, origin)
    if backup and origin and (key := origin.secret(origin.cluster.encryption_key_secret)):
        standing = standing_of(origin)
        if standing.state in (KeyState.LOST, KeyState.REPLACED):
            message = f"Backup {backup.name} needs the key of {backup.cluster}'s volumes, which is not in {key.ref}."
            return Misfit(message, advice="Restore the original key first; see docs/keys.md.")
        if standing.state in (KeyState.UNPROVEN, KeyState.ACCEPTED):
            message = f"The key in Secret {key.name} is not known to be the one that {backup.cluster} runs with."
            advice = "Compare it with your own copy of the original; see docs/keys.md."
            return Misfit(message, has_evidence=False, advice=advice)
        if standing.since and standing.since > backup.taken_at:
            message = f"The key in Secret {key.name} was written after backup {backup.name} was taken."
            return Misfit(message, has_evidence=key.write_of(ENCRYPTION_KEY).by_operator)
        if standing.since and ENCRYPTION_KEY in key.readable:
            return _another_key(snapshot, subject, key)
    message = f"Only the encryption key of its source cluster opens {subject.title}, which is physical."
    return Misfit(message, has_evidence=False)


def _encryption_unknown(snapshot: Snapshot, subject: Subject, origin: Snapshot | None) -> Misfit | None:
    """Where no key in a Secret is known to have encrypted the backup. Vault may have, or this cluster may encrypt."""
    replica_sets = [*snapshot.cluster.replica_sets, *(origin.cluster.replica_sets if origin else ())]
    if origin is snapshot or not (any(map(uses_vault, replica_sets)) or encrypted_replica_sets(snapshot.cluster)):
        return None
    message = f"The files in {subject.title} are encrypted as its source's were, or not at all."
    advice = "Restore into a cluster with the source's security settings and, with Vault, a copy of its master key."
    return Misfit(message, has_evidence=False, advice=advice)


def _another_key(snapshot: Snapshot, subject: Subject, holder: Secret) -> Misfit | None:
    name = snapshot.cluster.encryption_key_secret
    current = key_bytes(own.data.get(ENCRYPTION_KEY, b"")) if (own := snapshot.secret(name)) else None
    if current and current == key_bytes(holder.data[ENCRYPTION_KEY]):
        return None
    message = f"Only the key in Secret {holder.name} opens {subject.title}, and Secret {name} does not hold it."
    return Misfit(message, found_in=holder.name)


def customer_key_misfit(snapshot: Snapshot, subject: Subject) -> Misfit | None:
    backup, sse = subject.backup, sse_secret(snapshot)
    if holders := _holders(snapshot, subject, SSE_CUSTOMER_KEY):
        holder = holders[0]
        if sse is None or sse.data.get(SSE_CUSTOMER_KEY) != holder.data[SSE_CUSTOMER_KEY]:
            message = f"Only the {SSE_CUSTOMER_KEY} in Secret {holder.name} opens {subject.title}."
            advice = f"Restore into a cluster whose secrets.sse is a copy of Secret {holder.name}."
            return Misfit(f"{message} secrets.sse does not hold it.", advice=advice)
    elif backup and SSE_CUSTOMER_KEY in backup.storage.sse_keys:
        written = sse and sse.write_of(SSE_CUSTOMER_KEY).at
        if not (written and written <= backup.taken_at and backup.cluster == snapshot.cluster.name):
            message = f"The {SSE_CUSTOMER_KEY} in secrets.sse is not known to be that of backup {backup.name}."
            return Misfit(message, has_evidence=False, advice="Compare it with the one that was in use then.")
    return None


def _holders(snapshot: Snapshot, subject: Subject, key: str) -> list[Secret]:
    secrets = map(snapshot.secret, kept_for(snapshot, subject.backup, subject.destination))
    return [secret for secret in secrets if secret and key in secret.data]


def _origin_of(snapshot: Snapshot, backup: Backup | None) -> Snapshot | None:
    """The cluster that the backup was taken from, if it is in this namespace."""
    if backup is None or (cluster := snapshot.source.cluster(backup.cluster)) is None:
        return None
    return snapshot if backup.cluster == snapshot.cluster.name else Snapshot(snapshot.view, cluster)
