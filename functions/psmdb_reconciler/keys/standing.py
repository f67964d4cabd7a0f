"""Whether the key Secret holds the key that the volumes were written with, and our own copies and record of keys.

The entries of our Secret are not called encryption-key, since protect-keys would then stop Kubernetes from deleting
it along with the volumes that own it.
"""

import hmac
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from typing import Literal

from pydantic import ValidationError

from ..model.proofs import Record, Time
from ..model.snapshot import Snapshot, encrypted_volumes
from ..model.state import Note
from ..psmdb.keys import ENCRYPTION_KEY, encrypted_replica_sets, key_bytes
from ..psmdb.objects import PREFIX, RECONCILER, Obj, created_at, name_of, text
from ..psmdb.pods import has_failing_mongod, has_read, mounts, running_mongod
from ..psmdb.secret import KeyWrite, Secret

_CLAIM_PREFIX = "mongod-data-"
RECORD_KEY = PREFIX + "keys"


class KeyRecord(Record):
    """Format 1. docs/reference/formats.md describes the fields."""

    v: Literal[1] = 1
    salt: str
    """The uid that the cluster had at first. The fingerprints outlast a cluster that is deleted and made again."""
    volumes: dict[str, str]
    """The fingerprint of each volume's key, by the start of the volume's uid."""
    unproven: str | None = None
    """The fingerprint of the last key that was seen beside volumes whose key is not known."""
    accepted: str | None = None
    """The fingerprint of a key that a person took as the right one. It proves nothing of any volume."""
    since: Time | None = None
    """When the volumes' key was first in the cluster's key Secret."""


def fingerprint(salt: str, value: bytes) -> str:
    """Empty for anything but a valid key, since a shorter value could be guessed from it."""
    key = key_bytes(value)
    label = f"{RECONCILER} {salt}".encode(errors="replace")
    return hmac.digest(key, label, "sha256").hex()[:32] if key else ""


@dataclass(frozen=True)
class KeptKeys:
    secret: Secret | None
    record: KeyRecord
    copies: dict[str, bytes] = field(repr=False)
    """By the name of the Secret's entry."""

    @classmethod
    def of(cls, snapshot: Snapshot) -> "KeptKeys":
        secret = snapshot.secret(snapshot.cluster.kept_keys_secret)
        empty = KeyRecord(salt=snapshot.cluster.uid, volumes={})
        if secret is None:
            return cls(None, empty, {})
        copies = {entry: value for entry, value in secret.readable.items() if key_bytes(value)}
        try:
            return cls(secret, KeyRecord.model_validate_json(text(secret.annotations, RECORD_KEY)), copies)
        except ValidationError:
            return cls(secret, empty, copies)

    def fingerprint(self, value: bytes) -> str:
        return fingerprint(self.record.salt, value)

    def holds(self, value: bytes) -> bool:
        return key_bytes(value) in map(key_bytes, self.copies.values())

    @property
    def free_entry(self) -> str:
        number = 1
        while self.secret and self.secret.data.get(f"{ENCRYPTION_KEY}-{number}"):
            number += 1
        return f"{ENCRYPTION_KEY}-{number}"


class KnownKey(Record):
    """The encryption key that these volumes were seen with."""

    fingerprint: str
    since: Time
    volumes: tuple[str, ...]
    """The start of each one's uid."""
    proven: bool
    """Whether the key was there before them, or every mongod has started with it."""


KNOWN_KEY = Note("encryptionKey", KnownKey)


class Fit(Enum):
    """How the present key fits one volume."""

    OPENS = auto()
    """The key is on record for that volume, or the volume's mongod has started with it."""
    OLDER = auto()
    """The key is older than the claim, and no mongod was seen to start. The claim may be for a disk with older data."""
    ACCEPTED = auto()
    UNKNOWN = auto()
    WRONG = auto()
    UNUSED = auto()
    """The volume needs another key, and its member has left the spec."""


class KeyState(Enum):
    UNNEEDED = auto()
    """No volume is encrypted yet, or the input does not show the key."""
    PROVEN = auto()
    UNTRIED = auto()
    """Nothing speaks against the key, and the members have yet to start."""
    ACCEPTED = auto()
    """A person says that the key is right, and some mongod has yet to start with it."""
    UNPROVEN = auto()
    REPLACED = auto()
    LOST = auto()


def volume_id(volume: Obj) -> str:
    return text(volume, "metadata", "uid")[:8]


@dataclass
class KeyStanding:
    snapshot: Snapshot
    secret: Secret | None
    volumes: list[Obj]
    kept: KeptKeys
    remembered: KnownKey | None
    """From the function's state, for where our Secret is gone, or may not be written."""
    fits: dict[str, Fit] = field(default_factory=dict)
    """By the volume's name. Empty where there is no key to judge."""

    def __post_init__(self) -> None:
        self.name = self.snapshot.cluster.encryption_key_secret
        self.value = self.secret.readable.get(ENCRYPTION_KEY, b"") if self.secret else b""
        self.fingerprint = self.kept.fingerprint(self.value)
        self.key = key_bytes(self.value)
        """None where the value is no valid key."""

    @property
    def state(self) -> KeyState:
        if not self.fits:
            return KeyState.LOST if self.volumes and self._is_absent else KeyState.UNNEEDED
        if Fit.WRONG in self.fits.values():
            return KeyState.REPLACED
        if Fit.UNKNOWN in self.fits.values():
            return KeyState.UNPROVEN
        if Fit.ACCEPTED in self.fits.values():
            return KeyState.ACCEPTED
        # A volume that joins proven ones gets their key.
        return KeyState.PROVEN if Fit.OPENS in self.fits.values() else KeyState.UNTRIED

    @property
    def _is_absent(self) -> bool:
        if self.secret:
            return ENCRYPTION_KEY not in self.secret.data
        return self.snapshot.is_absent(self.name)

    @property
    def contradiction(self) -> str:
        """What shows that a key which is in doubt is not the right one, whoever says that it is. Or ""."""
        written = self.secret.write_of(ENCRYPTION_KEY) if self.secret else None
        if written and written.by_operator and any(written.is_after(created_at(volume)) for volume in self.volumes):
            return "the operator made it at random, after the volumes"
        failing = (name for name, pod in _members(self.snapshot).items() if has_failing_mongod(pod))
        return next((f"mongod does not start in pod {name}" for name in failing), "")

    def volumes_with(self, *fits: Fit) -> list[Obj]:
        return [volume for volume in self.volumes if self.fits.get(name_of(volume)) in fits]

    def on_record(self, volume: Obj, value: bytes) -> bool | None:
        """Whether this is the key that the volume was seen with. None where it was seen with none."""
        verdicts = []
        if recorded := self.kept.record.volumes.get(volume_id(volume)):
            verdicts.append(recorded == self.kept.fingerprint(value))
        if self.remembered and self.remembered.proven and volume_id(volume) in self.remembered.volumes:
            verdicts.append(self.remembered.fingerprint == fingerprint(self.snapshot.cluster.uid, value))
        return any(verdicts) if verdicts else None

    @property
    def since(self) -> datetime | None:
        """Since when the present key has been the cluster's. A key that was put back keeps its first date."""
        if self.kept.record.since and self.fingerprint in self.kept.record.volumes.values():
            return self.kept.record.since
        if self.remembered and self.remembered.fingerprint == fingerprint(self.snapshot.cluster.uid, self.value):
            return self.remembered.since
        return self.secret.write_of(ENCRYPTION_KEY).at if self.secret else None

    @property
    def original_entry(self) -> str | None:
        """The entry of our Secret that opens more volumes than the present key does."""
        others = {entry: value for entry, value in self.kept.copies.items() if key_bytes(value) != self.key}
        opened = {
            entry: sum(bool(self.on_record(volume, others[entry])) for volume in self.volumes) for entry in others
        }
        best = max(opened, key=lambda entry: opened[entry], default=None)
        if best and opened[best] > len(self.volumes_with(Fit.OPENS)):
            return best
        if any(self.on_record(volume, self.value) is not None for volume in self.volumes):
            return None
        if self.volumes_with(Fit.UNKNOWN):
            # A volume of unknown fit may have been encrypted with the present key, so no other key is a safe guess.
            return None
        # No volume's key is known. The one that was there last is better than none, and than a new random one.
        last_seen = self.kept.record.unproven
        return next((entry for entry in opened if self.kept.fingerprint(self.kept.copies[entry]) == last_seen), None)


def to_remember(standing: KeyStanding) -> KnownKey | None:
    snapshot, earlier = standing.snapshot, standing.remembered
    left_over = standing.volumes_with(Fit.UNUSED)
    volumes = tuple(sorted(volume_id(volume) for volume in standing.volumes if volume not in left_over))
    if earlier and set(earlier.volumes).isdisjoint(volumes):
        earlier = None
    current = fingerprint(snapshot.cluster.uid, standing.value)
    if not current or standing.state in (KeyState.UNNEEDED, KeyState.LOST, KeyState.REPLACED):
        return earlier
    proven = standing.state == KeyState.PROVEN
    if earlier and earlier.proven and not proven:
        return earlier
    if proven:
        volumes = tuple(sorted(map(volume_id, standing.volumes_with(Fit.OPENS))))
    return KnownKey(fingerprint=current, since=standing.since or snapshot.now, volumes=volumes, proven=proven)


def standing_of(snapshot: Snapshot) -> KeyStanding:
    secret = snapshot.secret(snapshot.cluster.encryption_key_secret)
    remembered = snapshot.recall(KNOWN_KEY)
    volumes = encrypted_volumes(snapshot)
    standing = KeyStanding(snapshot, secret, volumes, kept=KeptKeys.of(snapshot), remembered=remembered)
    if secret and volumes and ENCRYPTION_KEY in secret.readable:
        standing.fits.update(_fits(standing, secret.write_of(ENCRYPTION_KEY)))
    return standing


def _fits(standing: KeyStanding, written: KeyWrite) -> dict[str, Fit]:
    if all(standing.on_record(volume, standing.value) for volume in standing.volumes):
        return {name_of(volume): Fit.OPENS for volume in standing.volumes}
    members = _members(standing.snapshot)
    fits = {name_of(volume): _fit(standing, volume, written, members=members) for volume in standing.volumes}
    # Every member of a ready cluster has started, and so with a key that is older than all the volumes.
    have_started = standing.snapshot.cluster.ready or not standing.snapshot.source.live
    if have_started and set(fits.values()) == {Fit.OLDER}:
        return dict.fromkeys(fits, Fit.OPENS)
    # Where the pods cannot be seen, nothing else tells that a member which joined has started.
    if have_started and not standing.snapshot.visible_pods and set(fits.values()) == {Fit.OPENS, Fit.OLDER}:
        return dict.fromkeys(fits, Fit.OPENS)
    return fits


def _members(snapshot: Snapshot) -> dict[str, Obj]:
    """The pod of each member that holds encrypted data. An absent pod is {}."""
    cluster, pods = snapshot.cluster, {name_of(pod): pod for pod in snapshot.visible_pods}
    encrypted = encrypted_replica_sets(cluster)
    return {name: pods.get(name, {}) for replica_set in encrypted for name in cluster.pods(replica_set, arbiter=False)}


def _fit(standing: KeyStanding, volume: Obj, written: KeyWrite, *, members: dict[str, Obj]) -> Fit:
    member = name_of(volume).removeprefix(_CLAIM_PREFIX)
    # All the members speak for a host's disk, and for the claim of a member that was removed.
    pods = [members[member]] if member in members else list(members.values())
    recorded = standing.on_record(volume, standing.value)
    if pods and all(_has_started_with(pod, standing.name, written) for pod in pods):
        is_left_over = member != name_of(volume) and member not in members
        return Fit.UNUSED if is_left_over and recorded is False else Fit.OPENS
    if recorded:
        return Fit.OPENS
    if standing.kept.record.accepted == standing.fingerprint and not standing.contradiction:
        return Fit.ACCEPTED
    if recorded is False:
        return Fit.WRONG
    if not written.is_after(created_at(volume)):
        return _fit_of_older_key(standing.name, written, pods)
    if not any(running_mongod(pod) is not None or has_failing_mongod(pod) for pod in pods):
        # This volume's member shows nothing, so the other members tell whether the cluster is only now starting.
        pods = list(members.values())
    return _fit_of_newer_key(standing.name, written, pods)


def _fit_of_older_key(secret_name: str, written: KeyWrite, pods: list[Obj]) -> Fit:
    runs_without_it = any(running_mongod(pod) and not mounts(pod, secret_name) for pod in pods)
    return Fit.UNKNOWN if written.at is None or runs_without_it else Fit.OLDER


def _fit_of_newer_key(secret_name: str, written: KeyWrite, pods: list[Obj]) -> Fit:
    """The operator's keys are random, so one that it made later fits only a volume that was still empty."""
    may_be_its_first = any(_may_have_started_with(pod, secret_name, written) for pod in pods)
    return Fit.WRONG if written.by_operator and not may_be_its_first else Fit.UNKNOWN


def _may_have_started_with(pod: Obj, secret_name: str, written: KeyWrite) -> bool:
    mongod = running_mongod(pod)
    if not (written.at and mongod and mounts(pod, secret_name)) or has_failing_mongod(pod):
        return False
    return mongod.started_at >= written.at


def _has_started_with(pod: Obj, secret_name: str, written: KeyWrite) -> bool:
    """mongod does not start with a key that cannot open its data."""
    mongod = running_mongod(pod)
    if not (written.at and mongod and mongod.ready and mounts(pod, secret_name)):
        return False
    return has_read(pod, mongod, written.at)
