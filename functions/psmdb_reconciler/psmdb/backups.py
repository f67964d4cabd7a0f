"""Backup and Restore objects."""

from contextlib import suppress
from datetime import UTC, datetime

from .kinds import BACKUP, RESTORE
from .objects import Obj, created_at, dig, latest_time, mapping, name_of, text
from .storage import Storage

_LONG_AGO = datetime.fromtimestamp(0, UTC)


def _first_time(obj: Obj, *fields: str) -> datetime:
    times = (latest_time([mapping(obj, "status")], field) for field in fields)
    return next(filter(None, times), created_at(obj) or _LONG_AGO)


def is_physical(backup_type: str) -> bool:
    """Physical, incremental and snapshot backups hold the data files, as encrypted, with every user."""
    return backup_type not in ("", "logical")


class Backup:
    def __init__(self, obj: Obj) -> None:
        self.obj, self.name = obj, name_of(obj)
        self.ref = f"{BACKUP.name}/{self.name}"
        self.uid = text(obj, "metadata", "uid")
        self.terminating = bool(dig(obj, "metadata", "deletionTimestamp"))
        self.cluster = text(obj, "spec", "clusterName")
        self.storage_name = text(obj, "spec", "storageName")
        self.state = text(obj, "status", "state")
        self.error = text(obj, "status", "error")
        self.destination = text(obj, "status", "destination")
        self.physical = is_physical(text(obj, "status", "type") or text(obj, "spec", "type"))
        self.storage = Storage.inline("status", mapping(obj, "status"))

    @property
    def taken_at(self) -> datetime:
        """The moment whose data the backup holds."""
        return _first_time(self.obj, "lastWriteAt", "completed", "start")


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
        self.ended = self.state in ("ready", "error", "rejected")
        selection = mapping(obj, "spec", "selective")
        self.replaces_users = not selection.get("namespaces") or selection.get("withUsersAndRoles") is True

    @property
    def target_time(self) -> datetime | None:
        with suppress(ValueError):
            return datetime.fromisoformat(str(dig(self.obj, "spec", "pitr", "date"))).replace(tzinfo=UTC)
        return None

    @property
    def has_run(self) -> bool:
        """A restore that failed after the agents had begun may have replaced the users too."""
        return self.state == "ready" or (self.state == "error" and bool(text(self.obj, "status", "pbmName")))

    @property
    def ended_at(self) -> datetime:
        return _first_time(self.obj, "completed", "lastTransition")

    def restores(self, backup: Backup) -> bool:
        destination = text(self.source, "destination")
        return backup.destination == destination if destination else backup.name == self.backup_name
