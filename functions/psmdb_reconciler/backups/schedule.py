"""Whether backups are taken as often as the spec asks, or at all."""

import json
import re
import shlex
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from ..model.checks import CallAt, Outcomes
from ..model.errors import Forbidden
from ..model.findings import Code, Command, warning
from ..model.proofs import Result, Verdict, untried
from ..model.snapshot import Snapshot
from ..psmdb.backups import Backup
from ..psmdb.kinds import BACKUP
from ..psmdb.objects import Obj, dig, is_name, items, latest_time, text, timestamp
from ..psmdb.storage import storages
from .last_backup import oldest_first

_GRACE = timedelta(hours=1)
_FIRST_BACKUP_WITHIN = timedelta(hours=24)
_MOST_TASKS = 20
_SCHEDULE = re.compile(
    r"(?:(?:CRON_)?TZ=(?P<zone>[\w/+-]{1,60}) )?(?P<cron>@[a-z]+|(?:[\w*,/?-]{1,200} ){4}[\w*,/?-]{1,200})", re.ASCII
)
_EVERY = re.compile(r"@every ((?:\d{1,6}[hms]){1,3})", re.ASCII)


def new_backup_command(snapshot: Snapshot, storage_name: str) -> str:
    metadata = {"generateName": f"{snapshot.cluster.name}-"}
    spec = {"clusterName": snapshot.cluster.name, "storageName": storage_name}
    manifest = {"apiVersion": BACKUP.api_version, "kind": BACKUP.name, "metadata": metadata, "spec": spec}
    create = snapshot.command("kubectl", "create", "-f", "-", "-n", snapshot.cluster.namespace)
    return Command(f"echo {shlex.quote(json.dumps(manifest, separators=(',', ':')))} | {create}")


def _next_two_runs(schedule: str, after: datetime) -> tuple[datetime, datetime] | None:
    """None for a schedule that cannot be read, which the operator reports itself."""
    from zoneinfo import ZoneInfo

    import durationpy
    from croniter import croniter

    schedule = " ".join(schedule.split())
    if every := _EVERY.fullmatch(schedule):
        interval: timedelta = durationpy.from_str(every[1])
        return after + interval, after + 2 * interval
    if (parts := _SCHEDULE.fullmatch(schedule)) is None:
        return None
    try:
        runs = croniter(parts["cron"], after.astimezone(ZoneInfo(parts["zone"]) if parts["zone"] else UTC))
        return runs.get_next(datetime), runs.get_next(datetime)
    except (ValueError, KeyError, OSError, OverflowError):
        return None


def _due_at(schedule: str, last: datetime) -> datetime | None:
    """A whole interval must have passed too, since the operator's clock may be in another time zone than UTC."""
    if (runs := _next_two_runs(schedule, last)) is None:
        return None
    first, second = runs
    return max(first, last + (second - first)) + _GRACE


def _tasks_written_at(snapshot: Snapshot) -> datetime | None:
    """A task that has never run may be as new as that."""
    entries = items(snapshot.cluster.obj, "metadata", "managedFields")
    writers = [entry for entry in entries if dig(entry, "fieldsV1", "f:spec", "f:backup", "f:tasks") is not None]
    return latest_time(writers, "time") or snapshot.cluster.created_at


def _enabled_tasks(snapshot: Snapshot) -> list[Obj]:
    return [task for task in items(snapshot.cluster.spec, "backup", "tasks") if task.get("enabled") is True]


def _can_be_judged(snapshot: Snapshot) -> bool:
    """A dump that has no Backup may only have left them out."""
    cluster = snapshot.cluster
    return not (cluster.paused or cluster.unmanaged) and bool(snapshot.source.live or snapshot.backups)


def backup_overdue(snapshot: Snapshot) -> Outcomes:
    """Any backup to a task's storage counts, so that one which is taken by hand is a cure."""
    if not _can_be_judged(snapshot):
        return
    newest = {backup.storage_name: backup for backup in oldest_first(snapshot, "ready")}
    at_work = {backup.storage_name for backup in snapshot.backups if not backup.ended}
    have_run = {backup.task for backup in snapshot.backups}
    named: set[str] = set()
    tasks = _enabled_tasks(snapshot)
    if len(tasks) > _MOST_TASKS:
        yield untried(f"only {_MOST_TASKS} of {len(tasks)} tasks were judged")
    for task in tasks[:_MOST_TASKS]:
        storage_name = text(task, "storageName")
        last = newest.get(storage_name)
        starts = [last.started_at if last else None, snapshot.cluster.created_at]
        if text(task, "name") not in have_run:
            starts.append(_tasks_written_at(snapshot))
        since = max(filter(None, starts), default=None)
        due = since and _due_at(text(task, "schedule"), since)
        if due and snapshot.now < due:
            yield CallAt(due)
        elif due and storage_name not in at_work | named:
            named.add(storage_name)
            yield from _overdue(snapshot, task, last)


def _overdue(snapshot: Snapshot, task: Obj, last: Backup | None) -> Outcomes:
    name, storage_name = text(task, "name"), text(task, "storageName")
    since = f"since {last.name}, at {timestamp(last.taken_at)}" if last else "yet"
    message = f"Task {name if is_name(name) else 'of backup.tasks'} is overdue: its storage has had no backup {since}."
    if storage_name in (storage.name for storage in storages(snapshot.cluster)):
        advice = "Take one now. If that works, the operator's log says why the task does not:"
        advice, command = _advice_to_back_up(snapshot, storage_name, advice)
    else:
        advice, command = "Its storageName is not one of backup.storages. Correct it.", ""
    yield warning(Code.BackupOverdue, snapshot.cluster.ref, message, advice, command).at("backup.tasks")
    yield Result(Verdict.FAILED)


def never_backed_up(snapshot: Snapshot) -> Outcomes:
    cluster, declared = snapshot.cluster, storages(snapshot.cluster)
    if not (declared and cluster.created_at and _can_be_judged(snapshot)):
        return
    # Another Backup would only queue behind one that has not ended, which BackupStuck names.
    if any(backup.state == "ready" or not backup.ended for backup in snapshot.backups):
        return
    if snapshot.now < (due := cluster.created_at + _FIRST_BACKUP_WITHIN):
        yield CallAt(due)
        return
    main = next((storage for storage in declared if storage.main), declared[0])
    message = f"{cluster.name} has a backup storage, and no Backup of it has succeeded."
    advice = "Add a task to backup.tasks, and take the first backup now:"
    advice, command = _advice_to_back_up(snapshot, main.name, advice)
    yield warning(Code.NeverBackedUp, cluster.ref, message, advice, command)


def _advice_to_back_up(snapshot: Snapshot, storage_name: str, advice: str) -> tuple[str, str]:
    """The advice and its command. There is no command while a restore runs, since no backup can run beside it."""
    with suppress(Forbidden):
        if restore := snapshot.running_restore:
            return f"Take a backup once {restore} has finished.", ""
    return advice, new_backup_command(snapshot, storage_name)
