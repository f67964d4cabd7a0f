"""BackupOverdue is reported when a task's backup is overdue, and only then. advice.py holds that its command cures."""

from datetime import datetime

from tests.simulation.invariants import unknowable
from tests.simulation.invariants.groups import AFTER_PASS, AFTER_STEP, ON_COMMAND
from tests.simulation.invariants.reports import ask_doctor
from tests.simulation.world.api import BACKUPS
from tests.simulation.world.clock import HOUR
from tests.simulation.world.names import CLUSTER
from tests.simulation.world.tasks import interval_of_task

_CODE = "BackupOverdue"
_GRACE = HOUR


def _longest_gap(site):
    return interval_of_task(site) + _GRACE


def _why_not_overdue(world, site):
    """By the rules of docs/reference/backups.md. None where a backup is overdue."""
    if interval_of_task(site) is None:
        return "no task is enabled"
    if site.spec("pause"):
        return "the cluster is paused"
    if site.unfinished(BACKUPS):
        return "a backup is under way"
    if not site.task_has_been_due:
        return "the task has never been due"
    created_at = datetime.fromisoformat(site.cluster["metadata"]["creationTimestamp"]).timestamp()
    if world.clock.since(created_at) < _longest_gap(site):
        return "the cluster is new"
    if site.newest_backup and world.clock.since(site.newest_backup.started_at) < _longest_gap(site):
        return "the last backup is recent"
    return None


def _judge(simulation, tenant, who, *, is_reported):
    reason = _why_not_overdue(simulation.world, tenant.site)
    if is_reported and reason:
        yield reason, f"{who} reports {_CODE}, but {reason}"
    elif is_reported:
        simulation.reached[f"{who} reported {_CODE}"] += 1
    elif not reason and not unknowable.task_may_be_new(simulation, tenant, _longest_gap(tenant.site)):
        yield "silent", f"a backup is overdue, and {who} does not report {_CODE}"


@ON_COMMAND
def doctor_is_right_about_overdue_backups(simulation, tenant, ran):
    # A doctor that was disturbed may not have been allowed to read the Backups.
    if ran.command != "doctor" or "json" not in ran.arguments or ran.outcome.disturbed:
        return
    for report in ran.outcome.clusters(tenant.site.namespace):
        if report["name"] != CLUSTER:
            continue
        is_reported = any(finding["code"] == _CODE for finding in report["findings"])
        yield from _judge(simulation, tenant, "doctor", is_reported=is_reported)
        if is_reported and report["status"] == "Ready":
            yield "Ready", f"doctor says Ready beside {_CODE}"


@AFTER_PASS
def the_state_is_right_about_overdue_backups(simulation, tenant):
    state = tenant.site.asked("state.restore-guard")
    if not state or tenant.site.asked("mode") == "disabled":
        return
    if _CODE in state or not unknowable.state_has_no_room(simulation, tenant):
        yield from _judge(simulation, tenant, "restore-guard", is_reported=_CODE in state)


@AFTER_STEP
def doctor_is_asked_once_a_backup_is_overdue(simulation, tenant):
    is_overdue = _why_not_overdue(simulation.world, tenant.site) is None
    if is_overdue and not tenant.was_overdue:
        ask_doctor(simulation, tenant, CLUSTER)
    tenant.was_overdue = is_overdue
