"""Backup and Restore objects."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property

from .kinds import BACKUP, RESTORE
from .objects import Obj, created_at, dig, items, latest_time, mapping, name_of, text
from .storage import Storage

_LONG_AGO = datetime.fromtimestamp(0, UTC)
_TASK_LABELS = ("percona.com/backup-ancestor", "ancestor")


def _first_time(obj: Obj, *fields: str) -> datetime:
    times = (latest_time([mapping(obj, "status")], field) for field in fields)
    return next(filter(None, times), created_at(obj) or _LONG_AGO)


def is_physical(backup_type: str) -> bool:
    """Physical, incremental and snapshot backups hold the data files, as encrypted, with every user."""
    return backup_type not in ("", "logical")


def lease_name(cluster_name: str) -> str:
    """The operator lets a backup start only once it holds this Lease."""
    return f"psmdb-{cluster_name}-backup-lock"


class Backup:
    def __init__(self, obj: Obj) -> None:
        self.obj, self.name = obj, name_of(obj)
        self.ref = f"{BACKUP.name}/{self.name}"
        self.uid = text(obj, "metadata", "uid")
        self.terminating = bool(dig(obj, "metadata", "deletionTimestamp"))
        self.cluster = text(obj, "spec", "clusterName")
        self.storage_name = text(obj, "spec", "storageName")
        self.state = text(obj, "status", "state")
        self.ended = self.state in ("ready", "error", "rejected", "canceled")
        self.occupies_agents = self.state in ("requested", "running", "canceling")
        self.error = text(obj, "status", "error")
        self.destination = text(obj, "status", "destination")
        self.physical = is_physical(text(obj, "status", "type") or text(obj, "spec", "type"))

    @cached_property
    def storage(self) -> Storage:
        return Storage.inline("status", mapping(self.obj, "status"))

    @property
    def name_in_storage(self) -> str:
        return text(self.obj, "status", "pbmName")

    @property
    def task(self) -> str:
        """The name of the scheduled task that made it, or ""."""
        return next(filter(None, (text(self.obj, "metadata", "labels", label) for label in _TASK_LABELS)), "")

    @cached_property
    def taken_at(self) -> datetime:
        """The moment whose data the backup holds."""
        return _first_time(self.obj, "lastWriteAt", "completed", "start")

    @cached_property
    def started_at(self) -> datetime:
        return min(_first_time(self.obj, "start", "lastWriteAt", "completed"), self.taken_at)

    @cached_property
    def ended_at(self) -> datetime:
        return _first_time(self.obj, "completed", "lastTransition")

    @property
    def restorable_until(self) -> datetime | None:
        """Where the oplog ended while this was the newest backup. The operator does not look for a gap before that."""
        return latest_time([mapping(self.obj, "status")], "latestRestorableTime")


class Restore:
    def __init__(self, obj: Obj) -> None:
        self.obj, self.name = obj, name_of(obj)
        self.ref = f"{RESTORE.name}/{self.name}"
        self.uid = text(obj, "metadata", "uid")
        self.cluster = text(obj, "spec", "clusterName")
        self.backup_name = text(obj, "spec", "backupName")
        self.storage_name = text(obj, "spec", "storageName")
        self.source = {} if self.backup_name else mapping(obj, "spec", "backupSource")
        self.to_a_point_in_time = bool(dig(obj, "spec", "pitr"))
        self.selective = bool(dig(obj, "spec", "selective"))
        self.state = text(obj, "status", "state")
        self.error = text(obj, "status", "error")
        self.ended = self.state in ("ready", "error", "rejected")
        self.name_for_agents = text(obj, "status", "pbmName")
        """Empty until the operator has told the agents to begin."""

    @property
    def replaces_users(self) -> bool:
        selection = mapping(self.obj, "spec", "selective")
        if selection.get("nsFrom"):
            return False  # One collection under another name, whatever withUsersAndRoles says.
        return not selection.get("namespaces") or selection.get("withUsersAndRoles") is True

    @property
    def target_time(self) -> datetime | None:
        """None for the latest time that the bucket has, and where no time is asked for."""
        if text(self.obj, "spec", "pitr", "type") == "latest":
            return None
        with suppress(ValueError):
            return datetime.fromisoformat(str(dig(self.obj, "spec", "pitr", "date"))).replace(tzinfo=UTC)
        return None

    @property
    def has_run(self) -> bool:
        """A restore that failed after the agents had begun may have replaced the users too."""
        return self.state == "ready" or (self.state == "error" and bool(self.name_for_agents))

    @property
    def is_stranded(self) -> bool:
        """The operator began it, and then could not log in. Once it can, it begins the restore a second time."""
        return self.state == "waiting" and bool(self.name_for_agents)

    @property
    def ended_at(self) -> datetime:
        return _first_time(self.obj, "completed", "lastTransition")

    def status_written_by(self, manager: str) -> datetime | None:
        entries = items(self.obj, "metadata", "managedFields")
        own = [entry for entry in entries if (entry.get("manager"), entry.get("subresource")) == (manager, "status")]
        return latest_time(own, "time")

    def restores(self, backup: Backup) -> bool:
        destination = text(self.source, "destination")
        return backup.destination == destination if destination else backup.name == self.backup_name
