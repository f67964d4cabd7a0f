"""The record of a cluster's password rotations. docs/reference/formats.md describes the fields.

It is an annotation of the Secret that keeps the old and the new values, so that one conditional write changes both.
The cluster has a copy, for whoever reads only clusters.
"""

import hashlib
import json
import operator
from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any, Literal, Self

from pydantic import Field

from ..model.annotations import ROTATION, Annotations
from ..model.migrations import migrate_rotations
from ..model.proofs import CLOCK_SKEW, Record, Time
from ..model.snapshot import Snapshot
from ..psmdb.cluster import Cluster
from ..psmdb.objects import PREFIX, Obj, mapping, text
from ..psmdb.secret import Secret
from . import phases
from .phases import Phase, Step
from .values import values_of

RECORD_KEY = PREFIX + ROTATION
PROOF_PATIENCE = timedelta(minutes=10)
_REMEMBERED_TOKENS = 20

Asker = Literal["command", "annotation", "age", "store", "aws"]


class _Changeable(Record):
    def but(self, **changes: Any) -> Self:
        """Unlike model_copy it validates, which rounds times as they are stored."""
        return type(self)(**dict(self) | changes)

    def dated_no_later_than(self, now: datetime) -> Self:
        """Deadlines count from these times, so one in the future would never come."""
        ahead = [name for name, value in self if isinstance(value, datetime) and value > now + CLOCK_SKEW]
        return self.but(**dict.fromkeys(ahead, now))


class Rotation(_Changeable):
    id: str
    by: Asker
    custom_users: tuple[str, ...] = ()
    version: str | None = None
    """For Secrets Manager's own rotation: the pending version."""
    requested_at: Time
    answers: str | None = None
    """The rotate-passwords value that was last seen beside the old passwords. A later one asks for more."""
    kept_at: Time | None = None
    """Unlike `begun_at` it outlasts a step back. From then on, the store may have the new passwords."""
    begun_at: Time | None = None
    written_at: Time | None = None
    proven_at: Time | None = None
    unverified_at: Time | None = None
    failed_at: Time | None = None
    undone_at: Time | None = None
    resumed_at: Time | None = None
    dropped_at: Time | None = None
    yielded_at: Time | None = None
    """A person let the others go first. It stays requested, and is nobody's canary."""
    detail: str | None = None
    """Why it failed, was undone or was dropped, or what was proven and what was not."""
    run: str | None = None
    """The same for all that one rotate command asked for."""
    unreported: Literal[True] | None = None
    """The rotate command that asked for it has not yet seen its whole run end."""

    application: str = Field(default="", exclude_if=operator.not_)
    """Empty for the system users. The fields from here on are an application's alone."""
    from_user: str | None = None
    to_user: str | None = None
    switched_at: Time | None = None
    quiet_since: Time | None = None
    """Nobody has been seen to hold the old user since. The grace period counts from it."""
    retiring_at: Time | None = None
    unpublished_since: Time | None = None
    """When the idle user got a password that was published nowhere, in this rotation or the one before."""
    old_since: Time | None = None
    """The age of the password that was published, for an undo."""
    earlier_written_at: Time | None = None
    """When the rotation before this one last wrote a password."""
    returning: Literal[True] | None = None
    """It was undone, and the application's Secret is yet to have the old user again."""

    @property
    def phase(self) -> Phase:
        reached = (
            (self.undone_at, Phase.UNDONE),
            (self.halts, Phase.FAILED),
            (self.dropped_at, Phase.DROPPED),
            (self.proven_at, Phase.PROVEN),
            (self.unverified_at, Phase.UNVERIFIED),
            (self.resumed_at, Phase.RESUMED),
            (self.retiring_at, Phase.RETIRING),
            (self.switched_at, Phase.SWITCHED),
            (self.written_at, Phase.WRITTEN),
            (self.begun_at, Phase.BEGUN),
        )
        return next((phase for passed, phase in reached if passed), Phase.REQUESTED)

    @property
    def halts(self) -> bool:
        """A proof that comes late does not end this; only a person does."""
        return self.failed_at is not None and self.resumed_at is None

    @property
    def halts_others(self) -> bool:
        """One that could not even write its passwords says nothing of what a rotation would do to the others."""
        return self.halts and bool(self.written_at or self.undone_at)

    @property
    def completed_at(self) -> datetime | None:
        return self.proven_at or self.unverified_at

    def can_be_resumed(self, now: datetime) -> bool:
        """Once its passwords are written, the others wait until it has had the time for its proof."""
        if self.is_open and self.written_at:
            return not -CLOCK_SKEW < now - self.written_at < PROOF_PATIENCE
        return self.halts or self.is_open

    @property
    def is_open(self) -> bool:
        return self.phase in phases.OPEN

    @property
    def last_written_at(self) -> datetime | None:
        return self.retiring_at or self.written_at

    @property
    def is_unfinished(self) -> bool:
        return self.is_open or self.phase in phases.LAST or bool(self.returning)

    @property
    def generates(self) -> bool:
        return self.by in ("command", "annotation", "age")

    @property
    def user_to_publish(self) -> str | None:
        if self.returning:
            return self.from_user
        return self.to_user if self.phase in (Phase.WRITTEN, Phase.SWITCHED) else None

    def after(self, step: Step, now: datetime, **fields: Any) -> "Rotation":
        """With `new_rotation`, the only way to another phase."""
        return _checked(step, self, self.but(**fields | ({step.stamp: now} if step.stamp else {})))


def _checked(step: Step, before: Rotation | None, after: Rotation) -> Rotation:
    source = before.phase if before else None
    if source not in step.sources or after.phase not in step.targets:
        raise ValueError(f"{step.event} does not lead from {source} to {after.phase}")
    return after


def new_rotation(uid: str, last: Rotation | None, now: datetime, **fields: Any) -> Rotation:
    name = hashlib.sha256(f"{uid} {now.isoformat()}{fields.get('application', '')}".encode()).hexdigest()[:8]
    return _checked(phases.REQUEST, last, Rotation(id=name, requested_at=now, **fields))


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
    """The previous `changed_at`. An undo restores it, so that old passwords do not look new."""
    custom_users: tuple[str, ...] = ()
    """Whose the kept CUSTOM_n values are."""
    turn: Literal[True] | None = None
    """The Lease may still name this cluster."""
    store_behind: Literal[True] | None = None
    """Secrets Manager's current version has the passwords that its pending one replaced."""
    earlier_completed: Literal[True] | None = None
    """The kept values are still those of a completed rotation before the current one."""
    earlier_given: Literal[True] | None = None
    """The kept values are from an earlier written or undone rotation."""
    reverted_at: Time | None = None
    """Something put old passwords back. It would do so again, so rotate-every waits for a person."""
    reverts: int | None = None
    """How often that has happened to the same new values."""
    applications: tuple[Rotation, ...] = Field(default=(), exclude_if=operator.not_)
    """The last rotation of each application. `current` is that of the system users."""
    applications_asked: tuple[str, ...] = Field(default=(), exclude_if=operator.not_)
    """Those that rotate-passwords asked for, and that are yet to be requested."""

    @property
    def all(self) -> tuple[Rotation, ...]:
        return (self.current, *self.applications) if self.current else self.applications

    def of(self, application: str) -> Rotation | None:
        """With no name, the system users'."""
        return next((rotation for rotation in self.all if rotation.application == application), None)

    def with_application(self, rotation: Rotation) -> "Rotations":
        by_name = {one.application: one for one in (*self.applications, rotation)}
        return self.but(applications=tuple(by_name.values()))

    @property
    def phase(self) -> Phase | None:
        return self.current.phase if self.current else None

    @property
    def open(self) -> Rotation | None:
        return self.current if self.current and self.current.is_open else None

    @property
    def halts(self) -> bool:
        return any(rotation.halts for rotation in self.all)

    @property
    def halts_others(self) -> bool:
        return any(rotation.halts_others for rotation in self.all)

    @property
    def kept_were_completed(self) -> bool:
        return bool(self.earlier_completed or (self.current and self.current.completed_at))

    @property
    def kept_have_served(self) -> bool:
        return bool(self.kept_were_completed or self.reverted_at)

    @property
    def kept_were_given(self) -> bool:
        written = self.current and (self.current.written_at or self.current.undone_at)
        return bool(written or self.earlier_given or self.kept_have_served)

    def dated_no_later_than(self, now: datetime) -> Self:
        current = self.current and self.current.dated_no_later_than(now)
        applications = tuple(rotation.dated_no_later_than(now) for rotation in self.applications)
        return super().dated_no_later_than(now).but(current=current, applications=applications)

    def with_current(self, **changes: Any) -> "Rotations":
        return self.but(current=self.current and self.current.but(**changes))

    def after(self, step: Step, now: datetime, **fields: Any) -> "Rotations":
        """For the system users' rotation, whose `fields` these are."""
        if step is phases.REQUEST:
            completed, given = self.kept_were_completed or None, self.kept_were_given or None
            current = new_rotation(self.uid, self.current, now, **fields)
            return self.but(current=current, earlier_completed=completed, earlier_given=given)
        if self.current is None:
            raise ValueError(f"{step.event} needs a rotation")
        return self.but(current=self.current.after(step, now, **fields))

    def reverted(self, now: datetime, detail: str) -> "Rotations":
        """A later request that has written nothing stays as it is."""
        record = self
        if self.current and self.current.written_at:
            record = self.after(phases.REVERT, now, detail=detail, proven_at=None, unverified_at=None)
        return record.but(proven_at=None, earlier_completed=None, reverted_at=now, reverts=(self.reverts or 0) + 1)

    def answering(self, token: str) -> "Rotations":
        tokens = dict.fromkeys((*self.answered, *filter(None, [token])))
        return self.but(answered=tuple(tokens)[-_REMEMBERED_TOKENS:])

    def wanted_by(self, asked: Annotations, now: datetime) -> Asker | None:
        if asked.rotate_passwords and asked.rotate_passwords not in self.answered:
            return "annotation"
        due = self.aged_at(asked)
        return "age" if due and due <= now and not self.reverted_at else None

    def aged_at(self, asked: Annotations) -> datetime | None:
        return self.changed_at + asked.rotate_every if self.changed_at and asked.rotate_every else None

    def due_at(self, asked: Annotations) -> datetime | None:
        """When the next rotation could first begin, as far as age and window go."""
        if self.open and self.open.written_at:
            return None
        moment = self.open.requested_at if self.open else self.aged_at(asked)
        return asked.rotation_window.opens_at(moment) if moment and asked.rotation_window else moment


def stored_in(annotations: Obj) -> Rotations | None:
    """Whichever cluster's it is."""
    if not (stored := text(annotations, RECORD_KEY)):
        return None
    try:
        return Rotations.model_validate(migrate_rotations(mapping(json.loads(stored))))
    except (ValueError, RecursionError):
        return None


def record_in(annotations: Obj, uid: str) -> Rotations | None:
    """One that is another cluster's, such as an earlier one of this name, says nothing of this cluster."""
    record = stored_in(annotations)
    return record if record is None or record.uid == uid else Rotations(uid=uid)


def shown_on(cluster: Cluster) -> Rotations:
    return record_in(cluster.annotations, cluster.uid) or Rotations(uid=cluster.uid)


def record_of(cluster: Cluster, secret: Secret | None) -> Rotations:
    """The copy on the cluster counts only where the Secret is gone."""
    return (secret and record_in(secret.annotations, cluster.uid)) or shown_on(cluster)


def rotations_of(snapshot: Snapshot) -> Rotations:
    cluster, secret = snapshot.cluster, snapshot.secret(snapshot.cluster.rotation_secret)
    stored = stored_in(secret.annotations) if secret else None
    if stored and stored.uid != cluster.uid:
        return _inherited(snapshot, stored)
    return stored or shown_on(cluster)


def _inherited(snapshot: Snapshot, earlier: Rotations) -> Rotations:
    """A recreated or restored cluster has had the earlier one's rotations only if it has their passwords."""
    kept, uid = values_of(snapshot), snapshot.cluster.uid
    if earlier.kept_were_completed and kept.have_landed(snapshot):
        return earlier.but(
            uid=uid, current=None, turn=None, earlier_completed=True, applications=(), applications_asked=()
        )
    age = (earlier.changed_before or earlier.changed_at) if kept.old_keys_in(snapshot.users) else None
    return Rotations(uid=uid, changed_at=age, earlier_given=earlier.kept_were_given or None)


def may_have_rotations(cluster: Cluster) -> bool:
    """Whether there may be a record. Any other cluster costs no read."""
    return RECORD_KEY in cluster.annotations or cluster.asks_about_rotation or bool(cluster.annotation("users-source"))


def has_rotations(snapshot: Snapshot) -> bool:
    return snapshot.source.live and may_have_rotations(snapshot.cluster)


def delivery_needs_rotation(snapshot: Snapshot) -> bool:
    """An unmanaged site only follows the main one's rotation, and its operator makes none."""
    return has_rotations(snapshot) and not snapshot.cluster.unmanaged


def returned_passwords(snapshot: Snapshot) -> dict[str, list[str]]:
    """By the name of each Secret, the keys that hold an old password again."""
    record, kept = rotations_of(snapshot), values_of(snapshot)
    if not (record.kept_have_served or record.phase == Phase.WRITTEN):
        return {}
    returned = defaultdict(list)
    if keys := kept.old_keys_in(snapshot.users):
        returned[snapshot.cluster.users_secret] = keys
    if not record.kept_have_served:
        # A custom user's new password may be yet to be written.
        return returned
    for user, old, new in kept.custom_changes(snapshot.cluster, record.custom_users):
        secret = snapshot.secret(user.secret)
        held = secret.data.get(user.key, new) if secret else new
        if held != new and (held == old or kept.is_retired(held)):
            returned[user.secret].append(user.key)
    return returned
