"""A random run seldom loses a site that unseal can bring back. These runs do."""

import pytest

from tests.simulation import traces
from tests.simulation.product import commands
from tests.simulation.shape import Shape
from tests.simulation.simulation import Simulation
from tests.simulation.world.api import RESTORES
from tests.simulation.world.tasks import DAILY, interval_of_task

FULL = {"seals": True, "point_in_time": True, "custom_user": True, "task_schedule": DAILY}
RUNS = {
    "to the latest time, across two rotations": (FULL, {"changes": 2}, {"hours_empty": 25}),
    "to an earlier time, beside the functions": (
        FULL | {"sharded": True},
        {"changes": 2},
        {"time": "before the last change", "has_functions": True},
    ),
    "a physical backup": (FULL, {"kind": "physical"}, {}),
    "from a file": ({}, {}, {"source": "file"}),
    "a physical backup whose passwords are lost": ({"read_only": True}, {"kind": "physical"}, {"source": "file"}),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_lost_cluster_comes_back(name):
    shape, backup, loss = RUNS[name]
    steps = [{"name": "back_up_and_go_on", **backup}, {"name": "lose_the_site", **loss}]

    run = traces.replay({"shape": shape, "steps": steps})

    assert run.violations == []
    assert run.reached["cluster brought back"] == 1


def test_the_printed_patch_gives_the_task_and_the_oplog_back():
    run = traces.replay({"shape": FULL, "steps": [{"name": "back_up_and_go_on"}, {"name": "lose_the_site"}]})

    site = run.tenants["shop"].site
    assert run.reached["cluster brought back"] == 1
    assert interval_of_task(site)
    assert site.spec("backup", "pitr", "enabled")


def test_recover_sets_a_password_that_the_kit_lacks():
    steps = [
        {"name": "back_up", "then": 90},
        {"name": "change_passwords", "whose": "monitor", "then": 90},
        {"name": "lose_the_site", "source": "file"},
    ]

    run = traces.replay({"shape": {"read_only": True}, "steps": steps})

    assert run.violations == []
    assert run.reached["cluster brought back"] == 1


def test_recover_says_why_a_restore_does_not_begin_and_the_advice_lets_it():
    with Simulation(Shape()) as simulation:
        site = simulation.tenants["shop"].site
        simulation.take("back_up", then=90)
        simulation.take("restore_after_a_missed_resync")
        said = commands.run(simulation, site, "recover", "mdb", "--yes", "--wait", "1m").stdout
        simulation.take("follow_advice", then=300)

    assert said.count("percona.com/resync-in-progress-") == 1
    assert [restore["status"]["state"] for restore in site.list(RESTORES)] == ["ready"]
    assert simulation.violations == []
