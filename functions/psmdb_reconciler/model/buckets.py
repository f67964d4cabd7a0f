"""The questions that may be asked of a bucket, and their answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from typing import Literal, NamedTuple, Protocol

from ..psmdb.buckets import Bucket
from ..psmdb.users import Login
from ..psmdb.versions import Version
from .probes import Request

Moment = datetime | Literal["latest"]
UserId = tuple[str, bytes]
"""A user's database and name."""
KITS_FOLDER = "recovery-kits"


class Effort(Enum):
    PROBE = auto()
    """Within the probes' limits of time and size."""
    ASKED = auto()
    """A person asks about this one backup, and waits for the answer."""
    ALL = auto()
    """Every object is read."""


class Verifier(Protocol):
    """What MongoDB keeps of a password. It is a secret value itself."""

    def accepts(self, login: Login) -> bool: ...


@dataclass(frozen=True)
class Accounts:
    """The users of one replica set."""

    verifiers: Mapping[UserId, Verifier | None] = field(repr=False)
    """None for a user whose password cannot be tested."""

    def has(self, login: Login) -> bool:
        return (login.database, login.username) in self.verifiers

    def accepts(self, login: Login) -> bool:
        verifier = self.verifiers.get((login.database, login.username))
        return verifier is not None and verifier.accepts(login)


@dataclass(frozen=True)
class Replay:
    """The oplog from a backup to a point in time."""

    until: datetime
    accounts: Mapping[str, Accounts] | None = None
    """At that time. None where the oplog was not read."""
    changes: Mapping[UserId, Sequence[datetime]] = field(default_factory=dict, repr=False)
    """When the replay changes each user's password, on the replica set where it does so most often."""


@dataclass(frozen=True)
class Contents:
    """What a backup's objects have shown. Each remark is a clause that names its object."""

    damage: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()
    objects: int = 0
    kind: str = "logical"
    replica_sets: tuple[str, ...] = ()
    last_write: datetime | None = None
    accounts: Mapping[str, Accounts] | None = None
    """By replica set. None for a backup whose users cannot be read, or that has none."""
    has_users: bool = True
    """A backup of chosen collections may have none."""
    is_selective: bool = False
    changed_meanwhile: frozenset[UserId] = field(default=frozenset(), repr=False)
    """The users whose passwords the backup's own oplog changes."""
    mongodb_version: Version | None = None
    replay: Replay | None = None
    replay_fault: str = ""
    """Why the oplog does not lead from this backup to the time that was asked for."""
    reaches: datetime | None = None
    """The latest time to which the oplog leads from this backup with no gap, where a time was asked for."""
    has_later_oplog: bool = False

    @property
    def physical(self) -> bool:
        return self.kind != "logical"


@dataclass(frozen=True)
class BucketRequest:
    bucket: Bucket
    effort: Effort = field(default=Effort.PROBE, kw_only=True)


@dataclass(frozen=True)
class ReadBackup(BucketRequest, Request[Contents]):
    name: str
    until: Moment | None = None
    oplog_bucket: Bucket | None = None
    """Where the oplog after the backup is, if that is elsewhere."""


class Inventory(NamedTuple):
    backups: tuple[str, ...]
    """Oldest first, since the operator names each for the time at which it began."""
    oplog_days: tuple[str, ...]
    """Each day on which a point-in-time chunk begins, as YYYYMMDD, in order."""


@dataclass(frozen=True)
class ListBackups(BucketRequest, Request[Inventory]):
    pass


@dataclass(frozen=True)
class ReadHosts(BucketRequest, Request[tuple[str, ...]]):
    """The members that took this backup."""

    name: str


@dataclass(frozen=True)
class ListKits(BucketRequest, Request[tuple[str, ...]]):
    """The paths of the kits beside this backup, oldest first."""

    name: str
