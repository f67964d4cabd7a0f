"""The record of a cluster's password rotations. docs/rotation.md describes the fields.

It is an annotation of the Secret that keeps the old and the new values, so that one conditional write changes both.
The cluster has a copy, for whoever reads only clusters.
"""

import hashlib
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, Literal, NamedTuple, Self

from pydantic import ValidationError

from psmdb_reconciler.model.annotations import ROTATION, Annotations
from psmdb_reconciler.model.proofs import Record, Time
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.custom_users import CustomUser, custom_users
from psmdb_reconciler.psmdb.objects import PREFIX, Obj, text
from psmdb_reconciler.psmdb.secret import Data, Secret
from psmdb_reconciler.psmdb.users import SYSTEM_USERS, is_mongodb_key

RECORD_KEY = PREFIX + ROTATION
BACKUP_OF = PREFIX + "recovery-of"
TARGET_PREFIX = "TARGET_"
PASSWORD_KEYS = tuple(user.password_key for user in SYSTEM_USERS)
PROOF_PATIENCE = timedelta(minutes=10)
_REMEMBERED_TOKENS = 20

Asker = Literal["command", "annotation", "age", "store", "aws"]


class Phase(StrEnum):
    REQUESTED = "requested"
    BEGUN = "begun"
    """The values are kept, and the users Secret is yet to get the new ones."""
    WRITTEN = "written"
    PROVEN = "proven"
    FAILED = "failed"
    RESUMED = "resumed"
    """A person let the others go on, though this one was never proven."""
    DROPPED = "dropped"


class _Changeable(Record):
    def but(self, **changes: Any) -> Self:
        """Unlike model_copy it validates, which rounds times as they are stored."""
        return type(self)(**dict(self) | changes)


class Rotation(_Changeable):
    id: str
    by: Asker
    custom_users: tuple[str, ...] = ()
    version: str | None = None
    """For Secrets Manager's own rotation: the pending version."""
    requested_at: Time
    kept_at: Time | None = None
    """Unlike `begun_at` it outlasts a step back. From then on, the store may have the new passwords."""
    begun_at: Time | None = None
    written_at: Time | None = None
    proven_at: Time | None = None
    failed_at: Time | None = None
    resumed_at: Time | None = None
    dropped_at: Time | None = None
    detail: str | None = None
    """Why it failed or was dropped, or what was proven."""
    unreported: Literal[True] | None = None
    """The rotate command that asked for it has not yet seen its whole run end."""

    @property
    def phase(self) -> Phase:
        reached = (
            (self.halts, Phase.FAILED),
            (self.dropped_at, Phase.DROPPED),
            (self.proven_at, Phase.PROVEN),
            (self.resumed_at, Phase.RESUMED),
            (self.written_at, Phase.WRITTEN),
            (self.begun_at, Phase.BEGUN),
        )
        return next((phase for passed, phase in reached if passed), Phase.REQUESTED)

    @property
    def halts(self) -> bool:
        """A proof that comes late does not end this; only a person does."""
        return self.failed_at is not None and self.resumed_at is None

    @property
    def is_open(self) -> bool:
        return self.phase in (Phase.REQUESTED, Phase.BEGUN, Phase.WRITTEN)

    @property
    def generates(self) -> bool:
        return self.by in ("command", "annotation", "age")


class Rotations(_Changeable):
    v: Literal[1] = 1
    uid: str
    current: Rotation | None = None
    answered: tuple[str, ...] = ()
    """The rotate-passwords values that have had their rotation."""
    proven_at: Time | None = None
    changed_at: Time | None = None
    """What rotate-every counts from."""
    changed_before: Time | None = None
    """What it would count from if the kept passwords came back."""
    custom_users: tuple[str, ...] = ()
    """Whose the kept CUSTOM_n values are."""
    turn: Literal[True] | None = None
    """The Lease may still name this cluster."""
    store_behind: Literal[True] | None = None
    """Secrets Manager's current version has the passwords that its pending one replaced."""

    @property
    def phase(self) -> Phase | None:
        return self.current.phase if self.current else None

    @property
    def open(self) -> Rotation | None:
        return self.current if self.current and self.current.is_open else None

    @property
    def halts(self) -> bool:
        return self.phase == Phase.FAILED

    def with_current(self, **changes: Any) -> "Rotations":
        return self.but(current=self.current and self.current.but(**changes))

    def with_request(self, by: Asker, now: datetime, **fields: Any) -> "Rotations":
        name = hashlib.sha256(f"{self.uid} {now.isoformat()}".encode()).hexdigest()[:8]
        return self.but(current=Rotation(id=name, by=by, requested_at=now, **fields))

    def answering(self, token: str) -> "Rotations":
        tokens = dict.fromkeys((*self.answered, *filter(None, [token])))
        return self.but(answered=tuple(tokens)[-_REMEMBERED_TOKENS:])

    def wanted_by(self, asked: Annotations, now: datetime) -> Asker | None:
        if asked.rotate_passwords and asked.rotate_passwords not in self.answered:
            return "annotation"
        return "age" if (due := self.aged_at(asked)) and due <= now else None

    def aged_at(self, asked: Annotations) -> datetime | None:
        return self.changed_at + asked.rotate_every if self.changed_at and asked.rotate_every else None

    def due_at(self, asked: Annotations) -> datetime | None:
        """When the next rotation could first begin, as far as age and window go."""
        waiting = self.open if self.open and not self.open.written_at else None
        moment = waiting.requested_at if waiting else None if self.open else self.aged_at(asked)
        return asked.rotation_window.opens_at(moment) if moment and asked.rotation_window else moment

    def to_text(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_none=True)


def record_in(annotations: Obj, uid: str) -> Rotations | None:
    """One that a backup tool copied from another cluster keeps its history, and nothing that was under way."""
    if not (stored := text(annotations, RECORD_KEY)):
        return None
    try:
        record = Rotations.model_validate_json(stored)
    except ValidationError:
        return None
    return record if record.uid == uid else record.but(uid=uid, current=None, turn=None)


def shown_on(cluster: Cluster) -> Rotations:
    return record_in(cluster.annotations, cluster.uid) or Rotations(uid=cluster.uid)


def record_of(cluster: Cluster, secret: Secret | None) -> Rotations:
    """The copy on the cluster counts only where the Secret is gone."""
    return (secret and record_in(secret.annotations, cluster.uid)) or shown_on(cluster)


def rotations_of(snapshot: Snapshot) -> Rotations:
    return record_of(snapshot.cluster, snapshot.secret(snapshot.cluster.rotation_secret))


def has_rotations(snapshot: Snapshot) -> bool:
    """Whether there may be a record. Any other cluster costs no read."""
    return snapshot.source.live and (RECORD_KEY in snapshot.cluster.annotations or _opted_in(snapshot))


def _opted_in(snapshot: Snapshot) -> bool:
    return snapshot.cluster.asks_about_rotation or bool(snapshot.settings.max_rotations and snapshot.asked.users_source)


def goes_by_steps(snapshot: Snapshot) -> bool:
    """Whether new passwords from a store need a rotation's record. Without any setting for that, they do not."""
    # An unmanaged site only follows the main one's rotation, and its operator makes none.
    if snapshot.cluster.unmanaged or not has_rotations(snapshot):
        return False
    record = rotations_of(snapshot)
    return _opted_in(snapshot) or bool(record.open or record.halts)


def drives(snapshot: Snapshot) -> bool:
    """doctor and fix only report a rotation."""
    return snapshot.rotate or not (snapshot.diagnose or snapshot.repair)


def may_be_in_store(snapshot: Snapshot, rotation: Rotation) -> bool:
    """Dropping such a rotation would leave the store with passwords that nothing has delivered."""
    return bool(rotation.generates and rotation.kept_at and snapshot.asked.users_source)


def passwords_written_at(snapshot: Snapshot) -> datetime:
    writes = (snapshot.internal.write_of(key).at for key in PASSWORD_KEYS if snapshot.internal)
    return min(filter(None, writes), default=snapshot.now)


def custom_key(index: int) -> str:
    return f"CUSTOM_{index}"


def logins_in(data: Data) -> dict[str, bytes]:
    return {key: value for key, value in data.items() if is_mongodb_key(key)}


def targets_in(secret: Secret) -> dict[str, bytes]:
    """The values that a recovery or a rotation set out to reach."""
    entries = secret.data.items()
    return {key.removeprefix(TARGET_PREFIX): value for key, value in entries if key.startswith(TARGET_PREFIX)}


class CustomChange(NamedTuple):
    user: CustomUser
    old: bytes
    new: bytes


class Kept(NamedTuple):
    """The values before and after the rotation that began last."""

    old: dict[str, bytes]
    new: dict[str, bytes]

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Kept":
        if (secret := snapshot.secret(snapshot.cluster.rotation_secret)) is None:
            return cls({}, {})
        old = {key: value for key, value in secret.data.items() if not key.startswith(TARGET_PREFIX)}
        return cls(old, targets_in(secret))

    @property
    def data(self) -> dict[str, bytes]:
        return self.old | {TARGET_PREFIX + key: value for key, value in self.new.items()}

    @property
    def changes(self) -> dict[str, bytes]:
        return {key: value for key, value in logins_in(self.new).items() if self.old.get(key) != value}

    def have_landed(self, snapshot: Snapshot) -> bool:
        return bool(self.changes and snapshot.users and self.changes.items() <= snapshot.users.data.items())

    def custom_changes(self, cluster: Cluster, record: Rotations) -> list[CustomChange]:
        """A user that has left the spec since is left out."""
        declared = {user.name: user for user in custom_users(cluster)}
        keys = ((name, custom_key(index)) for index, name in enumerate(record.custom_users))
        return [
            CustomChange(declared[name], self.old[key], self.new[key])
            for name, key in keys
            if name in declared and key in self.old and key in self.new
        ]
