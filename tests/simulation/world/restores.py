"""The operator's restore controller, and the agents, which go on with a logical restore whatever the operator sees."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from tests.simulation.world.api import RESTORES, annotations_of, dig, name_of
from tests.simulation.world.backups import JOB_SECONDS, has_taken_its_time, operator_reaches_agents, report
from tests.simulation.world.bucket import BackupContents, replayed
from tests.simulation.world.names import BACKUP, INTERNAL, OPERATOR, RESYNCING, login_in


class Course(NamedTuple):
    """How a restore will go."""

    lasts: int = 0
    """The seconds that a logical one goes on for after it has replaced the users. The oplog comes halfway."""
    fails: bool = False


@dataclass
class RestoreRun:
    restore: str
    backup: BackupContents
    changes: list
    course: Course
    is_damaged: bool
    changed_at: int
    stage: str = "data"
    """Then "oplog" and "indexes", and at last "done" or "error"."""

    @property
    def status(self):
        """As admin.pbmRestores has it."""
        return self.stage if self.stage in ("done", "error") else "running"


def is_stranded(restore):
    """The operator has begun it and then lost its login. It begins it again as soon as it has that back."""
    return dig(restore, "status", "state") == "waiting"


def under_way(site):
    """The run of each Restore that has begun and not ended."""
    return [site.restore_runs[job["status"]["pbmName"]] for job in site.unfinished(RESTORES) if "status" in job]


def is_restoring_files(site):
    return any(run.backup.key for run in under_way(site))


def second_of(date):
    return int(datetime.fromisoformat(date).replace(tzinfo=UTC).timestamp())


def source_of(site, restore):
    """The backup that it names, or None, and the second that it goes on to, or None."""
    spec = restore["spec"]
    in_bucket = (dig(spec, "backupSource", "destination") or "").rpartition("/")[2]
    named = (it for name, it in site.backups.items() if name == spec.get("backupName") or it.name == in_bucket)
    if date := dig(spec, "pitr", "date"):
        return next(named, None), second_of(date)
    return next(named, None), (site.bucket.latest or 1) if "pitr" in spec else None


def with_backups_users(site, backup):
    """A logical restore leaves the agents' own user alone."""
    agent = None if backup.key else login_in(site.data(INTERNAL) or {}, BACKUP)[0]
    return {
        replica_set: users | {name: word for name, word in site.users.get(replica_set, {}).items() if name == agent}
        for replica_set, users in backup.users.items()
    }


def follow_restores(world, site):
    for restore in site.unfinished(RESTORES):
        report(world, site, RESTORES, restore, _follow(world, site, restore))


def _follow(world, site, restore):
    if "status" not in restore:
        if RESYNCING in annotations_of(site.cluster):
            return {}
        if site.state == "ready" and operator_reaches_agents(site) and (begun := _begin(world, site, restore)):
            return begun
        return {"state": "error", "error": "it could not begin"} if has_taken_its_time(world, restore) else {}
    run = site.restore_runs[restore["status"]["pbmName"]]
    if run.backup.key:
        _advance(world, site, run)
    elif not site.is_up(site.home):
        return {}
    elif not operator_reaches_agents(site):
        return {} if is_stranded(restore) else {"state": "waiting"}
    elif is_stranded(restore):
        run.stage = "error" if run.status == "running" else run.stage
        return _begin(world, site, restore) or {"state": "error", "error": "it could not begin again"}
    endings = {"done": {"state": "ready", "completed": world.clock.stamp}, "error": {"state": "error", "error": "EOF"}}
    return endings.get(run.status)


def _begin(world, site, restore):
    (backup, until), bucket = source_of(site, restore), site.bucket
    if backup is None or backup.key not in (None, site.key):
        return None
    if (chunks := bucket.chunks_between(backup, until) if until else []) is None:
        return None
    name, changes = name_of(restore), bucket.changes_between(backup, until)
    course, is_damaged = site.courses.get(name, Course()), bool(bucket.damage(backup, *chunks))
    site.restore_runs[world.clock.stamp] = RestoreRun(name, backup, changes, course, is_damaged, world.clock.seconds)
    site.oplog.end()
    return {"state": "running", "pbmName": world.clock.stamp}


def run_logical_restores(world, site):
    for run in site.restore_runs.values():
        if run.status == "running" and not run.backup.key:
            _advance(world, site, run)


def _advance(world, site, run):
    """Through each stage whose time is up."""
    while run.status == "running" and run.restore not in site.hanging:
        takes = JOB_SECONDS if run.stage == "data" else 0 if run.backup.key else run.course.lasts // 2
        if world.clock.since(run.changed_at) < takes:
            return
        run.stage, run.changed_at = _finish_stage(world, site, run), world.clock.seconds
        world.changes += 1


def _finish_stage(world, site, run):
    """Returns the next."""
    if run.is_damaged or site.users.keys() != run.backup.users.keys():
        return "error"
    if run.stage == "data":
        site.users |= with_backups_users(site, run.backup)
        if run.backup.key:
            _replace_files(world, site, run.backup.key)
        return "oplog"
    if run.stage == "oplog":
        site.users |= replayed(site.users, run.changes)
        return "indexes"
    return "error" if run.course.fails else "done"


def _replace_files(world, site, key):
    site.volume_keys = dict.fromkeys(site.volume_keys, key)
    for stateful_set in site.list("statefulsets"):
        world.api.delete("statefulsets", site.namespace, name_of(stateful_set), OPERATOR)
    world.api.collect_garbage()
