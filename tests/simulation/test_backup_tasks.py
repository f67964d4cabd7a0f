"""The invariants judge BackupOverdue in any run. These runs make sure that it comes, and goes."""

import pytest

from tests.simulation import traces
from tests.simulation.world.clock import DAY
from tests.simulation.world.tasks import DAILY, HOURLY, backups_of_task


def replayed(shape, *steps):
    run = traces.replay({"shape": shape, "steps": steps})
    assert run.violations == []
    return run


def is_overdue(run):
    return "BackupOverdue" in run.tenants["shop"].site.asked("state.restore-guard")


@pytest.mark.parametrize("schedule", [DAILY, HOURLY])
def test_a_task_that_runs_is_never_overdue(schedule):
    run = replayed({"task_schedule": schedule}, {"name": "days_pass", "days": 3}, {"name": "doctor"})

    assert backups_of_task(run.tenants["shop"].site)
    assert not run.reached["restore-guard reported BackupOverdue"]


@pytest.mark.parametrize(("hours", "expected"), [(24, False), (25, True)])
def test_a_stalled_task_is_overdue_after_its_interval_and_an_hour(hours, expected):
    stall = {"name": "stall_backup_task", "hours": hours, "then": 90}

    run = replayed({"task_schedule": DAILY}, {"name": "back_up"}, stall, {"name": "doctor"})

    assert is_overdue(run) == expected


def test_the_printed_command_ends_the_finding():
    run = replayed({"task_schedule": DAILY}, {"name": "stall_backup_task"}, {"name": "follow_advice"})

    assert run.reached["doctor reported BackupOverdue"]
    assert not backups_of_task(run.tenants["shop"].site)
    assert not is_overdue(run)


@pytest.mark.parametrize(
    "step",
    [{"name": "pause"}, {"name": "set_backup_task", "enabled": False}, {"name": "hang", "hours": 0}],
    ids=("a pause", "a disabled task", "a backup under way"),
)
def test_what_else_ends_the_finding(step):
    # The task must have run once, or any edit of the spec would make it count as new.
    run_once, stall = {"name": "time_passes", "seconds": DAY}, {"name": "stall_backup_task"}

    run = replayed({"task_schedule": DAILY}, run_once, stall, step | {"then": 90}, {"name": "doctor"})

    assert run.reached["doctor reported BackupOverdue"]
    assert not is_overdue(run)


def test_a_new_task_of_an_old_cluster_is_not_overdue():
    run = replayed({}, {"name": "days_pass", "days": 3}, {"name": "set_backup_task", "then": 90}, {"name": "doctor"})

    assert not is_overdue(run)
