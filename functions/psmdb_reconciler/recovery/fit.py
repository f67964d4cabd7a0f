"""Whether a backup's passwords and keys are the cluster's, by what was kept and by when the Secrets were written."""

from datetime import datetime
from typing import NamedTuple

from ..backups.storage import sse_secret
from ..kept.generations import Part, generations_in, generations_of
from ..keys.standing import KeyState, standing_of
from ..model.buckets import Moment
from ..model.findings import Grade, blocked, listed, warning
from ..model.migrations import CopiesByBackup
from ..model.snapshot import Snapshot
from ..passwords.entries import login_keys
from ..passwords.history import History
from ..psmdb import kinds
from ..psmdb.backups import Backup, Restore, is_physical
from ..psmdb.cluster import Cluster
from ..psmdb.custom_users import custom_users
from ..psmdb.keys import ENCRYPTION_KEY, encrypted_replica_sets, key_bytes, uses_vault
from ..psmdb.objects import text, timestamp
from ..psmdb.secret import Data
from ..psmdb.storage import SSE_CUSTOMER_KEY
from ..psmdb.users import BACKUP


class Misfit(NamedTuple):
    message: str
    has_evidence: bool = True
    """Otherwise nothing is known of the backup."""
    found_in: str = ""
    """What holds the key that the backup needs."""
    advice: str = ""
    locks_out: bool = True
    """Otherwise only custom users differ."""
    has_way_in: bool = False
    """Whether a recovery will find a login."""
    strands: bool = False
    """Whether the operator will lose its own login before the restore has ended."""
    may_begin_again: bool = False
    """Whether it will get that login back by itself, and may then begin the restore a second time."""

    @property
    def grade(self) -> Grade:
        return blocked if self.has_evidence else warning


class Holder(NamedTuple):
    source: str
    """Such as "Secret users"."""
    data: Data


class Subject(NamedTuple):
    """A backup as a restore would use it."""

    ref: str
    backup: Backup | None
    """None where no Backup in this namespace describes it."""
    physical: bool
    restore: Restore | None = None
    until: Moment | None = None

    @classmethod
    def of_backup(cls, backup: Backup, until: Moment | None = None) -> "Subject":
        return cls(backup.ref, backup, backup.physical, until=until)

    @classmethod
    def of_restore(cls, snapshot: Snapshot, restore: Restore) -> "Subject":
        backup = next(filter(restore.restores, map(Backup, snapshot.source.objects(kinds.BACKUP))), None)
        physical = backup.physical if backup else is_physical(text(restore.source, "type"))
        until: Moment | None = (restore.target_time or "latest") if restore.to_a_point_in_time else None
        return cls(restore.ref, backup, physical, restore=restore, until=until)

    @property
    def destination(self) -> str:
        return text(self.restore.source, "destination") if self.restore else ""

    @property
    def title(self) -> str:
        return f"backup {self.backup.name}" if self.backup else "the backup"


def passwords_misfit(snapshot: Snapshot, subject: Subject) -> Misfit | None:
    misfit = _system_misfit(snapshot, subject)
    if subject.until:
        misfit = _replay_misfit(snapshot, subject, subject.until, misfit)
    return misfit or _custom_misfit(snapshot, subject)


def _system_misfit(snapshot: Snapshot, subject: Subject) -> Misfit | None:
    # A logical restore leaves the backup user as it is, who may set the others.
    keys = [key for key in login_keys(snapshot) if subject.physical or key not in BACKUP.keys]
    backup, holders = subject.backup, holders_of(snapshot, subject, Part.PASSWORDS)
    origin = _origin_of(snapshot, backup)
    if not holders and backup and origin and origin.internal:
        history = History(origin)
        if changed := history.perhaps_changed_at(keys):
            if changed > backup.taken_at:
                misfit = _changed_since(backup, changed, history.surely_changed_at(keys))
                return misfit._replace(has_way_in=not subject.physical)
            holders = [Holder(f"Secret {origin.internal.name}", origin.internal.data)]
    if not holders or (current := snapshot.internal or snapshot.users) is None:
        message = f"The passwords in {subject.title} are not known here, and must be the cluster's."
        return Misfit(message, has_evidence=False, has_way_in=not subject.physical)
    if holder := _first_differing(holders, current.data, keys):
        message = f"The passwords in {subject.title}, which {holder.source} holds, are not the cluster's."
        return Misfit(message, has_way_in=True)
    return None


def _replay_misfit(snapshot: Snapshot, subject: Subject, until: Moment, in_backup: Misfit | None) -> Misfit | None:
    """The oplog changes passwords as they were changed at the time, the backup user's too."""
    backup, keys = subject.backup, login_keys(snapshot)
    changed = History(snapshot).perhaps_changed_at(keys)
    if backup is None or backup.cluster != snapshot.cluster.name or changed is None:
        message = f"The passwords at that time after {subject.title} are not known here, and must be the cluster's."
        return Misfit(message, has_evidence=bool(in_backup and in_backup.has_evidence))
    if changed <= backup.taken_at:
        return in_backup
    kept = generations_of(snapshot)
    if until == "latest" or until < changed:
        # The last chunk of the oplog may be older than the last change.
        moment = changed if until == "latest" else until
        then, current = kept.at(Part.PASSWORDS, moment), snapshot.internal
        is_kept = bool(then and kept.held_by(backup, Part.PASSWORDS))
        is_as_now = bool(then and current and then.values.items() <= current.data.items())
        message = f"The passwords were written at {timestamp(changed)}, and the restore may end before that."
        return Misfit(message, has_evidence=until != "latest" and not is_as_now, has_way_in=is_kept, strands=True)
    message = f"Until the oplog reaches {timestamp(changed)}, the passwords may be those of {subject.title}."
    return Misfit(
        message, has_evidence=False, has_way_in=not subject.physical or bool(in_backup and in_backup.has_way_in)
    )


def _custom_misfit(snapshot: Snapshot, subject: Subject) -> Misfit | None:
    backup = subject.backup
    holders = holders_of(snapshot, subject, Part.CUSTOM_USERS) if not subject.until else []
    differing, newer = [], []
    for user in custom_users(snapshot.cluster):
        if (secret := snapshot.secret(user.secret)) is None or user.key not in secret.readable:
            continue
        held = {holder.data[user.name] for holder in holders if user.name in holder.data}
        written = secret.write_of(user.key).at
        if held - {secret.data[user.key]}:
            differing.append(user.name)
        elif backup is None or not _holds_password(snapshot, backup, written, is_kept=bool(held)):
            newer.append(user.name)
    if differing:
        message = f"In {subject.title}, custom user {listed(differing)} has another password than its Secret."
        return Misfit(message, locks_out=False, has_way_in=True)
    if newer and snapshot.source.live:
        message = f"The password of custom user {listed(newer)} is not known to be the one in {subject.title}."
        return Misfit(message, has_evidence=False, locks_out=False, has_way_in=True)
    return None


def _holds_password(snapshot: Snapshot, backup: Backup, written: datetime | None, *, is_kept: bool) -> bool:
    """Whether a custom password that was written then is known to be in the backup."""
    if backup.cluster != snapshot.cluster.name or written is None:
        return is_kept
    undone_at = older_passwords_restored_at(snapshot, written)
    if undone_at and undone_at <= backup.taken_at:
        return False
    return is_kept or written <= backup.taken_at


def older_passwords_restored_at(snapshot: Snapshot, written: datetime) -> datetime | None:
    """When a restore may first have undone a custom password that was written then. The operator does not notice."""
    later = [one for one in snapshot.restores if one.has_run and one.replaces_users and one.ended_at >= written]
    for restore in sorted(later, key=lambda restore: restore.ended_at):
        backup = next(filter(restore.restores, snapshot.backups), None)
        if backup is None or backup.started_at < written:
            return restore.ended_at
    return None


def _changed_since(backup: Backup, perhaps: datetime, surely: datetime | None) -> Misfit:
    what = "changed" if surely and surely > backup.taken_at else "were last written"
    when = f"at {timestamp(perhaps)}, after backup {backup.name} was taken"
    return Misfit(f"The passwords of {backup.cluster} {what} {when}.")


def _first_differing(holders: list[Holder], current: Data, keys: list[str]) -> Holder | None:
    for holder in holders:
        if any(key in holder.data and holder.data[key] != current.get(key) for key in keys):
            return holder
    return None


def key_misfit(snapshot: Snapshot, subject: Subject) -> Misfit | None:
    """For a physical backup."""
    backup, holders = subject.backup, holders_of(snapshot, subject, Part.KEY)
    origin = _origin_of(snapshot, backup)
    if holders:
        return _another_key(snapshot, subject, holders[0])
    if not encrypted_replica_sets((origin or snapshot).cluster):
        return _encryption_unknown(snapshot, subject, origin)
    if backup and origin and (key := origin.secret(origin.cluster.encryption_key_secret)):
        standing = standing_of(origin)
        if standing.state in (KeyState.LOST, KeyState.REPLACED):
            message = f"Backup {backup.name} needs the key of {backup.cluster}'s volumes, which is not in {key.ref}."
            return Misfit(message, advice="Restore the original key first; see docs/guides/keys.md.")
        if standing.state in (KeyState.UNPROVEN, KeyState.ACCEPTED):
            message = f"The key in Secret {key.name} is not known to be the one that {backup.cluster} runs with."
            advice = "Compare it with your own copy of the original; see docs/guides/keys.md."
            return Misfit(message, has_evidence=False, advice=advice)
        if standing.since and standing.since > backup.taken_at:
            message = f"The key in Secret {key.name} was written after backup {backup.name} was taken."
            return Misfit(message, has_evidence=key.write_of(ENCRYPTION_KEY).by_operator)
        if standing.since and ENCRYPTION_KEY in key.readable:
            return _another_key(snapshot, subject, Holder(f"Secret {key.name}", key.data))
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


def _another_key(snapshot: Snapshot, subject: Subject, holder: Holder) -> Misfit | None:
    name = snapshot.cluster.encryption_key_secret
    current = key_bytes(own.data.get(ENCRYPTION_KEY, b"")) if (own := snapshot.secret(name)) else None
    if current and current == key_bytes(holder.data[ENCRYPTION_KEY]):
        return None
    message = f"Only the key in {holder.source} opens {subject.title}, and Secret {name} does not hold it."
    return Misfit(message, found_in=holder.source)


def customer_key_misfit(snapshot: Snapshot, subject: Subject) -> Misfit | None:
    backup, sse = subject.backup, sse_secret(snapshot)
    is_plain = backup and backup.storage.provider and SSE_CUSTOMER_KEY not in backup.storage.sse_keys
    # The oplog may lie in another storage, which does take the key.
    if is_plain and not subject.until:
        return None
    if holders := holders_of(snapshot, subject, Part.CUSTOMER_KEY):
        holder = holders[0]
        if sse is None or sse.data.get(SSE_CUSTOMER_KEY) != holder.data[SSE_CUSTOMER_KEY]:
            message = f"Only the {SSE_CUSTOMER_KEY} in {holder.source} opens {subject.title}."
            advice = (
                "Restore into a cluster whose secrets.sse holds that key, as unseal makes one;"
                " see docs/guides/lost-cluster.md."
            )
            return Misfit(f"{message} secrets.sse does not hold it.", advice=advice)
    elif backup and SSE_CUSTOMER_KEY in backup.storage.sse_keys:
        written = sse and sse.write_of(SSE_CUSTOMER_KEY).at
        if not (written and written <= backup.taken_at and backup.cluster == snapshot.cluster.name):
            message = f"The {SSE_CUSTOMER_KEY} in secrets.sse is not known to be that of backup {backup.name}."
            return Misfit(message, has_evidence=False, advice="Compare it with the one that was in use then.")
    return None


def holders_of(snapshot: Snapshot, subject: Subject, part: Part) -> list[Holder]:
    """What is known to hold this part of the backup. Its cluster need no longer exist."""
    backup = subject.backup
    if backup:
        name = Cluster({"metadata": {"name": backup.cluster}}).generations_secret
        if kept := generations_in(snapshot, name).held_by(backup, part):
            return [Holder(f"Secret {name} (generation {one.period.number})", one.values) for one in kept]
    copies = CopiesByBackup(snapshot.source).holding(part, backup, subject.destination)
    return [Holder(f"Secret {copy.name}", copy.data) for copy in copies if part is Part.PASSWORDS or part in copy.data]


def _origin_of(snapshot: Snapshot, backup: Backup | None) -> Snapshot | None:
    """The cluster that the backup was taken from, if it is in this namespace."""
    if backup is None or (cluster := snapshot.source.cluster(backup.cluster)) is None:
        return None
    return snapshot if backup.cluster == snapshot.cluster.name else Snapshot(snapshot.view, cluster)
