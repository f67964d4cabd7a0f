"""The writes that only a rotation makes. Its record and values stay true, and a store is written only in its turn."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from ..model import ownership
from ..model.actions import Action, Effect
from ..model.findings import Code, Finding, blocked, one_line
from ..model.probes import StoredValue
from ..model.settings import setting_name
from ..model.snapshot import Snapshot
from ..model.stores import is_allowed
from ..model.writes import Announce, IfPossible, Put, PutInStore, Write, annotate_as_read
from ..passwords.entries import BACKUP_OF
from ..psmdb.cluster import Cluster
from ..psmdb.kinds import SECRET
from ..psmdb.objects import MANAGED_BY, RECONCILER, Obj
from ..psmdb.references import Use
from ..psmdb.secret import Data, Secret, data_of, encode, revision
from ..psmdb.users import logins_in, random_password
from . import phases, rules
from .guards import is_undo, loses_track_until, out_of_turn_until, untrue_until
from .phases import Step
from .record import RECORD_KEY, Rotation, Rotations, rotations_of, stored_in
from .values import PAIR_PREFIX, RotationValues, values_of


class RotationWrite(Action):
    logged_as = "rotation"

    def waits_until(self, snapshot: Snapshot) -> str:
        return ""

    def refusals(self, snapshot: Snapshot) -> Iterable[Finding]:
        if wait := self.waits_until(snapshot):
            yield self.held_back(f"Not done until {wait}: {self.describe()}.")


@dataclass(frozen=True)
class KeepRotations(RotationWrite):
    """Writes the record to the exact version of its Secret that was read, and then shows it on the cluster."""

    name: str
    base: Secret | None
    record: Rotations
    step: Step | None = None
    """It gives the Event, where there is to be one."""
    values: RotationValues | None = field(default=None, repr=False)
    """In place of those that are kept."""
    random: tuple[str, ...] = ()
    """The keys whose new value is yet to be made."""
    about: Rotation | None = None
    """An application's rotation, where the step is not the system users'."""
    pair_entries: Data = field(default_factory=dict, repr=False)
    """An empty value removes its entry."""
    pair_random: tuple[str, ...] = ()
    warning: str = ""
    """For an Event that names the holders whom this rotation will leave behind."""

    @property
    def ref(self) -> str:
        return f"Secret/{self.name}"

    def describe(self) -> str:
        return f"record the rotation in {self.ref}"

    def refusals(self, snapshot: Snapshot) -> Iterable[Finding]:
        yield from ownership.refusals(snapshot, self.name, Use.UNCLAIMED, ["nothing"])
        if self.base and stored_in(self.base.annotations) is None:
            message = f"Secret {self.name} holds no record of a rotation that can be read, so it was left alone."
            yield blocked(Code.SecretOwnedElsewhere, self.ref, message, "Save what it holds, and delete it.")
        yield from super().refusals(snapshot)

    def waits_until(self, snapshot: Snapshot) -> str:
        return loses_track_until(snapshot, self.record, self.values) or untrue_until(snapshot, self.record)

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        annotations = {RECORD_KEY: self.record.to_text(), BACKUP_OF: snapshot.cluster.name}
        body: Obj = {"metadata": {"labels": {MANAGED_BY: RECONCILER}, "annotations": annotations}}
        if values := self.values:
            made = values._replace(new=values.new | {key: random_password() for key in self.random})
            body["data"] = {key: None for key in data_of(self.base) if not key.startswith(PAIR_PREFIX)}
            body["data"] |= encode(made.data)
        elif self.pair_entries:
            entries = encode({**self.pair_entries, **{key: random_password() for key in self.pair_random}})
            body["data"] = {key: value or None for key, value in entries.items() if value or self.base}
        yield Put(SECRET, self.name, self.base.raw if self.base else None, body)
        if self.step and (rotation := self.about or self.record.current):
            event_type = "Warning" if self.step in phases.WARNINGS else "Normal"
            yield Announce(self.step.event, f"rotation {rotation.id}: {self.reason}", event_type)
        if self.warning:
            yield Announce(Code.RotationBreaksConsumer.name, self.warning, "Warning")
        yield IfPossible(annotate_as_read(snapshot.cluster, {RECORD_KEY: self.record.to_text()}))


def keep(snapshot: Snapshot, record: Rotations, reason: str, values: RotationValues | None = None) -> KeepRotations:
    """For a change to the record that is no step."""
    name = snapshot.cluster.rotation_secret
    base = snapshot.secret(name)
    if values is not None:
        kept = values_of(snapshot)
        if snapshot.tries_logins and logins_in(values.old) != logins_in(kept.old):
            # The guard lets another rotation's values in only once every present login is proven.
            kept = kept._replace(overwritten=())
        values = kept.replaced_by(values, new_served=rotations_of(snapshot).kept_were_given)
    return KeepRotations(name, base, record, values=values, reason=one_line(reason), source_version=revision(base))


def take(
    snapshot: Snapshot, record: Rotations, step: Step, reason: str, values: RotationValues | None = None, **fields: Any
) -> KeepRotations:
    """`fields` are the current rotation's."""
    return replace(keep(snapshot, record.after(step, snapshot.now, **fields), reason, values), step=step)


def drop(snapshot: Snapshot, record: Rotations, reason: str) -> KeepRotations:
    return take(snapshot, record, phases.DROP, reason, detail=reason)


def fail(snapshot: Snapshot, record: Rotations, cause: str) -> KeepRotations:
    return take(snapshot, record, phases.FAIL, cause, detail=cause)


@dataclass(frozen=True)
class ShowRotations(RotationWrite):
    cluster: Cluster
    record: Rotations

    @property
    def ref(self) -> str:
        return self.cluster.ref

    def describe(self) -> str:
        return "copy the rotation's record to the cluster"

    def waits_until(self, snapshot: Snapshot) -> str:
        return "" if self.record == rotations_of(snapshot) else "the record has been read again"

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        yield annotate_as_read(snapshot.cluster, {RECORD_KEY: self.record.to_text()})


@dataclass(frozen=True)
class StoreAction(RotationWrite):
    url: str

    @property
    def ref(self) -> str:
        return self.url

    def refusals(self, snapshot: Snapshot) -> Iterable[Finding]:
        allowed = is_allowed(self.url, snapshot.settings.allowed_store_writes, snapshot.cluster.namespace)
        if not allowed or self.url != snapshot.asked.users_source:
            message = f"{self.url} may not be written for this cluster."
            advice = f"See {setting_name('--allow-store-write')}."
            yield blocked(Code.StoreNotAllowed, snapshot.cluster.ref, message, advice)
        yield from super().refusals(snapshot)

    def announced(self) -> Announce:
        return Announce("StoreWritten", f"{self.describe()}: {self.reason}")


@dataclass(frozen=True)
class WriteStore(StoreAction):
    """Merges keys into the exact version that was read."""

    base: StoredValue
    data: Data = field(repr=False)

    def describe(self) -> str:
        return f"update {self.url} ({', '.join(sorted(self.data))})"

    def effects(self, snapshot: Snapshot) -> Iterable[Effect]:
        return (Effect.CHANGES_LOGIN,)

    def waits_until(self, snapshot: Snapshot) -> str:
        if is_undo(snapshot, self.data):
            return ""
        return rules.unsafe_until(snapshot) or out_of_turn_until(snapshot, self.data)

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        value = self.base.value | {key: value.decode() for key, value in self.data.items()}
        return PutInStore(self.url, value, self.base.version), self.announced()


def write_store(url: str, base: StoredValue, data: Data, reason: str) -> WriteStore:
    return WriteStore(url, base, data, reason=reason, source_version=base.version)
