"""How to ask the backup agents what they keep in MongoDB."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from ..psmdb.custom_users import home_of_custom_users
from ..psmdb.objects import Obj, text
from ..psmdb.secret import data_of
from ..psmdb.users import BACKUP, Login
from .probes import Request
from .snapshot import Snapshot


class Agent(NamedTuple):
    host: str
    storage_error: str
    heard_at: datetime


@dataclass(frozen=True)
class AgentRecords:
    """What the backup agents keep in MongoDB."""

    now: datetime
    configured_at: datetime | None
    storages: dict[str, Obj] = field(repr=False)
    """By name. The main storage has none."""
    backup_stores: list[Obj] = field(repr=False)
    """Each backup has its own copy of its storage. These are the ones that differ."""
    agents: list[Agent] = field(repr=False)
    """Those that have reported lately."""


@dataclass(frozen=True)
class ReadAgents(Request[AgentRecords]):
    replica_set: str
    login: Login


class RestoreRecord(NamedTuple):
    status: str
    """Empty where the agents know of no such restore."""
    changed_at: datetime | None = None


@dataclass(frozen=True)
class ReadRestore(Request[RestoreRecord]):
    replica_set: str
    login: Login | None
    name: str


def agents_request(snapshot: Snapshot) -> ReadAgents | None:
    """None where there is nobody to ask. The agents keep their records where the custom users are."""
    cluster, internal = snapshot.cluster, snapshot.internal
    home, login = home_of_custom_users(cluster), BACKUP.login(data_of(internal))
    begun = text(cluster.obj, "status", "backupVersion") or text(cluster.obj, "status", "backupConfigHash")
    # fix asks without --login, and so only where the operator says that agents run.
    if not (home and login and (begun or snapshot.tries_logins)) or cluster.paused:
        return None
    return ReadAgents(home.name, login) if snapshot.data_evidence and not snapshot.running_restore else None
