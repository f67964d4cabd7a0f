"""The cluster's backup task, and the scheduler in the operator's process that creates its Backups."""

from tests.simulation.world.api import BACKUPS, labels_of
from tests.simulation.world.clock import DAY, HOUR
from tests.simulation.world.names import CLUSTER, OPERATOR, STORAGE

DAILY, HOURLY = "0 0 * * *", "0 * * * *"
_INTERVALS = {DAILY: DAY, HOURLY: HOUR}
_NAME = "scheduled"
_TASK_LABEL = "percona.com/backup-ancestor"


def task_spec(schedule, *, enabled=True):
    return {"name": _NAME, "enabled": enabled, "schedule": schedule, "storageName": STORAGE}


def interval_of_task(site):
    """The seconds from one run to the next, or None where no task is enabled."""
    for task in site.spec("backup", "tasks") or ():
        if task["enabled"]:
            return _INTERVALS[task["schedule"]]
    return None


def backups_of_task(site):
    return [backup for backup in site.list(BACKUPS) if _TASK_LABEL in labels_of(backup)]


def last_run_by(site, moment):
    """The last second, up to that one, at which the task is to run. None where no task is enabled."""
    interval = interval_of_task(site)
    return interval and moment - moment % interval


def run_task(world, site):
    """The scheduler does not make up for a run that it has missed, and does not ask whether the cluster is ready."""
    now = world.clock.seconds
    last_look, last_run = site.task_looked_at, last_run_by(site, now)
    site.task_looked_at = now if last_run else None
    if last_run is None or last_look is None or last_run <= last_look:
        return
    site.task_has_been_due = True
    if world.operator_runs and not site.task_is_stalled:
        metadata = {"name": f"cron-{CLUSTER}-{now}", "labels": {_TASK_LABEL: _NAME}}
        backup = {"metadata": metadata, "spec": {"clusterName": CLUSTER, "storageName": STORAGE}}
        world.api.create(BACKUPS, site.namespace, backup, OPERATOR)
