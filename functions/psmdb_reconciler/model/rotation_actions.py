"""The writes that only a rotation makes."""

from dataclasses import dataclass, field

from psmdb_reconciler.model.actions import Effect, RotationWrite
from psmdb_reconciler.model.findings import one_line
from psmdb_reconciler.model.probes import StoredValue
from psmdb_reconciler.model.rotation import Kept, Rotations
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.turns import LEASE_NAME, Holder, Peer, Turns
from psmdb_reconciler.psmdb.secret import Data, Secret, revision


@dataclass(frozen=True)
class KeepRotations(RotationWrite):
    """Writes the record to the exact version of its Secret that was read, and then shows it on the cluster."""

    base: Secret | None
    record: Rotations
    event: str
    """The reason of the Event, or "" for none."""
    values: Kept | None = field(default=None, repr=False)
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
    values: Kept | None = None,
    random: tuple[str, ...] = (),
) -> KeepRotations:
    name = snapshot.cluster.rotation_secret
    base = snapshot.secret(name)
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
    """It also drops the holders that no longer count."""
    holders = (*(each.holder for each in turns.others(snapshot)), *filter(None, [own]))
    return WriteTurns(f"Lease/{LEASE_NAME}", reason, turns.version, turns, holders, wake)


@dataclass(frozen=True)
class WriteStore(RotationWrite):
    """Merges keys into the exact version that was read. `ref` is the store's URL."""

    base: StoredValue
    data: Data = field(repr=False)
    effects = (Effect.CHANGES_LOGIN,)

    def describe(self) -> str:
        return f"update {self.ref} ({', '.join(sorted(self.data))})"


def write_store(url: str, base: StoredValue, data: Data, reason: str) -> WriteStore:
    return WriteStore(url, reason, base.version, base, data)
