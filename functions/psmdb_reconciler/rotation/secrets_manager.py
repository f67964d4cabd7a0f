"""What Secrets Manager's own rotation needs decided. The functions make the rotation itself, in its turn."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ..model.errors import GiveUp, Retry
from ..model.probes import ReadStore, StoredValue
from ..model.snapshot import Snapshot
from ..model.stores import NotInStore
from ..model.writes import MakeCurrent, PutInStore, PutPending, UnlabelPending, Write
from ..passwords.soundness import unsettled_until
from ..psmdb.objects import Obj, text
from ..psmdb.secret import data_of
from ..psmdb.users import random_password
from . import phases, rules
from .actions import KeepRotations, StoreAction, drop, take
from .record import Rotation, rotations_of
from .values import PASSWORD_KEYS, values_of


@dataclass(frozen=True)
class _PendingAction(StoreAction):
    version: str
    reason: str = field(default="Secrets Manager rotates the secret", kw_only=True)


@dataclass(frozen=True)
class StorePending(_PendingAction):
    """Gives the pending version this value, with five new passwords."""

    value: Obj = field(repr=False)
    rotation_token: str = field(repr=False)

    def describe(self) -> str:
        return f"store new passwords as the pending version of {self.url}"

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        value = self.value | {key: random_password().decode() for key in PASSWORD_KEYS}
        return PutPending(self.url, self.version, value, self.rotation_token), self.announced()


@dataclass(frozen=True)
class PromotePending(_PendingAction):
    """In one conditional step, replaces the current version that was read."""

    current: StoredValue
    pending: Obj = field(repr=False)
    merged: Obj = field(repr=False)
    """The pending passwords, with whatever was edited in the current version meanwhile."""

    def describe(self) -> str:
        return f"make the pending passwords of {self.url} the current ones"

    def waits_until(self, snapshot: Snapshot) -> str:
        return "" if _runs_with(snapshot, self.pending) else "the cluster runs with them"

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        if self.merged == self.pending:
            yield MakeCurrent(self.url, self.version, self.current.version)
        else:
            # A version cannot be changed. The pending one must never be current, since it lacks the edits.
            yield PutInStore(self.url, self.merged, self.current.version)
        yield self.announced()


class EndPending(_PendingAction):
    def describe(self) -> str:
        return f"take the pending label off a version of {self.url}"

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        return UnlabelPending(self.url, self.version), self.announced()


@dataclass(frozen=True)
class PendingVersion:
    version: str
    rotation_token: str

    def value(self, snapshot: Snapshot) -> Obj | None:
        """Secrets Manager labels the version before it has a value."""
        try:
            return _read(snapshot, self.version).value
        except NotInStore:
            return None

    def rotation(self, snapshot: Snapshot) -> Rotation | None:
        rotation = rotations_of(snapshot).current
        return rotation if rotation and rotation.version == self.version else None

    def was_promoted(self, snapshot: Snapshot) -> bool:
        """As by a finishSecret that was cut off before its last write. A person may have copied only some."""
        pending, current = self.value(snapshot), _read(snapshot).value
        copied = {key for key in PASSWORD_KEYS if pending and pending.get(key) == current.get(key)}
        return bool(copied) and copied.issuperset(_outdated_keys(snapshot, current))

    def is_in_use(self, snapshot: Snapshot) -> bool:
        return _runs_with(snapshot, self.value(snapshot) or _read(snapshot).value)

    def needs_rotation(self, snapshot: Snapshot) -> bool:
        self._required_value(snapshot)
        if self.was_promoted(snapshot):
            return False
        return self.rotation(snapshot) is not None or not self.is_in_use(snapshot)

    def store(self, snapshot: Snapshot) -> StorePending | None:
        check_may_rotate(snapshot)
        if self.value(snapshot) is not None:
            return None
        return StorePending(snapshot.asked.users_source, self.version, _read(snapshot).value, self.rotation_token)

    def request(self, snapshot: Snapshot) -> KeepRotations | None:
        record, own = rotations_of(snapshot), self.rotation(snapshot)
        if own and (own.is_open or own.halts or own.completed_at):
            return None
        if record.open or record.halts:
            other = next(rotation for rotation in record.all if rotation is record.open or rotation.halts)
            raise Retry(f"{_title(snapshot)} has another rotation, which is {other.phase}")
        check_may_rotate(snapshot)
        reason = "Secrets Manager has a pending version"
        return take(snapshot, record, phases.REQUEST, reason, by="aws", version=self.version)

    def withdraw(self, snapshot: Snapshot) -> KeepRotations | None:
        if (own := self.rotation(snapshot)) is None or own.phase not in phases.UNWRITTEN:
            return None
        return drop(snapshot, rotations_of(snapshot), "Secrets Manager could wait no longer")

    def promote(self, snapshot: Snapshot) -> PromotePending | None:
        """A password that someone has edited meanwhile stays, and is then delivered like any other edit."""
        pending, current = self._required_value(snapshot), _read(snapshot)
        merged = current.value | {key: pending[key] for key in _outdated_keys(snapshot, current.value)}
        if self.was_promoted(snapshot) or merged == current.value:
            return None
        return PromotePending(snapshot.asked.users_source, self.version, current, pending, merged)

    def end(self, snapshot: Snapshot) -> EndPending:
        return EndPending(snapshot.asked.users_source, self.version)

    def _required_value(self, snapshot: Snapshot) -> Obj:
        if (value := self.value(snapshot)) is None:
            raise GiveUp("the pending version has no value")
        return value


def check_may_rotate(snapshot: Snapshot) -> None:
    if reason := rules.why_refused(snapshot, Rotation(id="", by="aws", requested_at=snapshot.now)):
        raise GiveUp(f"{_title(snapshot)} is not rotated: {reason}")


def _title(snapshot: Snapshot) -> str:
    return f"{snapshot.cluster.namespace}/{snapshot.cluster.name}"


def _read(snapshot: Snapshot, version: str = "") -> StoredValue:
    return snapshot.answers.require(ReadStore(snapshot.asked.users_source, version))


def _outdated_keys(snapshot: Snapshot, stored: Obj) -> list[str]:
    """The passwords that a rotation has replaced. With none kept, no edit can be told from them."""
    kept = values_of(snapshot)
    held = {key: text(stored, key).encode(errors="replace") for key in PASSWORD_KEYS}
    return [key for key, value in held.items() if not (value and key in kept.old) or kept.was_replaced(key, value)]


def _runs_with(snapshot: Snapshot, stored: Obj) -> bool:
    held = data_of(snapshot.users)
    same = all(text(stored, key).encode(errors="replace") == held.get(key) for key in PASSWORD_KEYS)
    return same and not unsettled_until(snapshot)
