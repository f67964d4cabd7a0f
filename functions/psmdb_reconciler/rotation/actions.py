"""The writes that only a rotation makes."""

from dataclasses import dataclass, field

from psmdb_reconciler.model.actions import Effect, RotationWrite
from psmdb_reconciler.model.findings import one_line
from psmdb_reconciler.model.probes import StoredValue
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import Obj
from psmdb_reconciler.psmdb.secret import Data, Secret, revision
from psmdb_reconciler.rotation.record import Rotations, RotationValues
from psmdb_reconciler.rotation.turns import LEASE_NAME, Holder, Peer, Turns


@dataclass(frozen=True)
class KeepRotations(RotationWrite):
    """Writes the record to the exact version of its Secret that was read, and then shows it on the cluster."""

    base: Secret | None
    record: Rotations
    event: str
    """The reason of the Event, or "" for none."""
    values: RotationValues | None = field(default=None, repr=False)
    """In place of those that are kept."""
    random: tuple[str, ...] = ()
    """The keys whose new value is yet to be made."""
    effects = ()

    def describe(self) -> str:
        return f"record the rotation in {self.ref}"


def keep(
    snapshot: Snapshot,
    record: Rotations,
    event: str,
    message: str,
    values: RotationValues | None = None,
    random: tuple[str, ...] = (),
) -> KeepRotations:
    name = snapshot.cluster.rotation_secret
    base = snapshot.secret(name)
    if values is not None:
        values = RotationValues.of(snapshot).replaced_by(values)
    return KeepRotations(f"Secret/{name}", one_line(message), revision(base), base, record, event, values, random)


@dataclass(frozen=True)
class ShowRotations(RotationWrite):
    record: Rotations
    effects = ()

    def describe(self) -> str:
        return "copy the rotation's record to the cluster"


@dataclass(frozen=True)
class WriteTurns(RotationWrite):
    """Replaces the holders in the exact version of the Lease that was read."""

    turns: Turns
    holders: tuple[Holder, ...]
    wake: tuple[Peer, ...] = ()
    effects = ()

    def describe(self) -> str:
        return f"update {self.ref}"


def write_turns(
    snapshot: Snapshot, turns: Turns, own: Holder | None, reason: str, wake: tuple[Peer, ...] = ()
) -> WriteTurns:
    """It also drops the holders that no longer matter, and notes which have overstayed."""
    holders = (*turns.others_to_keep(snapshot), *filter(None, [own]))
    return WriteTurns(f"Lease/{LEASE_NAME}", reason, turns.version, turns, holders, wake)


@dataclass(frozen=True)
class StoreWrite(RotationWrite):
    """`ref` is the store's URL."""


@dataclass(frozen=True)
class WriteStore(StoreWrite):
    """Merges keys into the exact version that was read."""

    base: StoredValue
    data: Data = field(repr=False)
    effects = (Effect.CHANGES_LOGIN,)

    def describe(self) -> str:
        return f"update {self.ref} ({', '.join(sorted(self.data))})"


def write_store(url: str, base: StoredValue, data: Data, reason: str) -> WriteStore:
    return WriteStore(url, reason, base.version, base, data)


@dataclass(frozen=True)
class PendingWrite(StoreWrite):
    """A step of Secrets Manager's own rotation. `source_version` is its pending version."""

    effects = ()


@dataclass(frozen=True)
class StorePending(PendingWrite):
    """Gives the pending version this value, with five new passwords."""

    value: Obj = field(repr=False)
    rotation_token: str = field(repr=False)

    def describe(self) -> str:
        return f"store new passwords as the pending version of {self.ref}"


@dataclass(frozen=True)
class PromotePending(PendingWrite):
    """In one conditional step, replaces the current version that was read."""

    current: StoredValue
    pending: Obj = field(repr=False)
    merged: Obj = field(repr=False)
    """The pending passwords, with whatever was edited in the current version meanwhile."""

    def describe(self) -> str:
        return f"make the pending passwords of {self.ref} the current ones"


@dataclass(frozen=True)
class UnlabelPending(PendingWrite):
    def describe(self) -> str:
        return f"take the pending label off a version of {self.ref}"
