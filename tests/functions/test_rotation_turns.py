"""Several clusters, and the Lease by which they take turns."""

from datetime import timedelta

import pytest

from psmdb_reconciler.model.errors import Failure
from psmdb_reconciler.psmdb.kinds import CLUSTER, LEASE
from psmdb_reconciler.rotation.turns import LEASE_NAME
from tests.support.chart import install_roles
from tests.support.rotation import Fleet

ASK = {"rotate-passwords": "first"}
CANARY = ASK | {"rotation-priority": "1"}


@pytest.fixture
def fleet(world, operator):
    return Fleet(world, operator)


@pytest.fixture
def pair(fleet):
    """mdb has the turn, and next waits for it."""
    for name in ("mdb", "next"):
        fleet.add(name, ASK)
    fleet.start("mdb", "next")
    assert fleet.phases() == ["written", "requested"]
    return fleet


def cut_off_at(fleet, proxy, phase):
    """mdb's function dies once it has the turn, or has begun."""
    fleet.reconcile()
    fleet.ahead += timedelta(seconds=16)
    proxy.fail_after_writes({"requested": 1, "begun": 2}[phase])
    with pytest.raises(Failure):
        fleet.reconcile(kubeconfig=proxy.kubeconfig)
    assert fleet.phase() == phase


def test_the_next_is_woken_when_the_turn_ends(pair, world):
    assert world.status("secret-wait", "next") == "Ready"
    pair.finish()
    assert world.cluster("next").annotation("woken-at")
    pair.reconcile("next")
    assert pair.phases() == ["unverified", "written"]


def test_as_many_as_the_setting_allows_but_none_beside_one_in_trouble(fleet, world):
    fleet.settings["max_rotations"] = 2
    for name in "abcd":
        fleet.add(name, ASK)
    fleet.start(*"abcd")
    assert fleet.phases() == ["written", "written", "requested", "requested"]
    fleet.operator_rotates("a", only=2)
    fleet.finish("b")
    fleet.reconcile("c")
    assert "rotating and in error" in world.found("c")["RotationQueued"]


def test_a_canary_goes_first_even_where_no_function_has_seen_it_yet(fleet, world):
    fleet.settings["max_rotations"] = 2
    fleet.add("mdb", ASK)
    fleet.reconcile()
    fleet.add("canary", CANARY)
    fleet.later()
    assert "canary, which has a higher priority" in world.found()["RotationQueued"]
    fleet.start("canary", "mdb")
    assert fleet.phases() == ["requested", "written"]
    fleet.finish("canary")
    fleet.reconcile()
    assert fleet.phase() == "written"


def test_a_failure_halts_the_rest_until_a_person_resumes(pair, world):
    pair.settings["max_rotations"] = 2
    pair.operator_rotates(only=2)
    pair.later("mdb", "next", minutes=11)
    assert pair.phases() == ["failed", "requested"]
    assert world.status("secret-wait") == "Blocked"
    assert "RotationsHalted" in world.found("next")

    world.set_state("ready")
    pair.operator_rotates()
    pair.later("mdb", "next", days=2)
    assert pair.phases() == ["failed", "requested"]
    assert "since finished it" in world.found()["RotationFailed"]
    assert world.cli("rotate", "mdb", "--resume").exit_code == 0
    pair.reconcile("mdb", "next")
    assert pair.phases() == ["unverified", "written"]


def test_a_failure_halts_the_rest_also_where_the_lease_is_lost(pair, world):
    pair.later(minutes=11)
    world.delete(LEASE, LEASE_NAME)
    pair.reconcile("next")
    assert pair.phases() == ["failed", "requested"]


def test_a_deleted_holder_frees_its_turn(pair, world):
    world.delete(CLUSTER, "mdb")
    pair.reconcile("next")
    assert pair.phase("next") == "written"


def test_a_holder_that_nothing_drives_frees_it_after_an_hour(pair, world):
    world.annotate({"mode": "disabled"})
    pair.later("next", minutes=50)
    assert pair.phase("next") == "requested"
    pair.later("next", minutes=11)
    assert pair.phase("next") == "written"


def test_after_downtime_a_holder_is_judged_before_another_begins(pair):
    pair.later("next", days=1)
    assert pair.phases() == ["written", "requested"]


@pytest.mark.parametrize(("failed", "then"), [(False, "written"), (True, "requested")])
def test_a_holder_that_cannot_be_read_expires_unless_it_had_failed(new_world, operator, proxy, failed, then):
    one, other = (Fleet(new_world(), operator) for _ in range(2))
    for tenant in (one, other):
        tenant.settings["namespaces"] = (one.world.name, other.world.name)
        tenant.add(asks=ASK)
        tenant.start()
    if failed:
        one.later(minutes=11)
    proxy.intercept = lambda method, path: (403, {}) if one.world.name in path and "leases" not in path else None
    other.settings["kubeconfig"] = proxy.kubeconfig
    other.later(minutes=50)
    assert other.phase() == "requested"
    other.later(minutes=11)
    assert other.phase() == then


def test_a_holder_that_died_before_it_began_loses_its_turn_and_waits_again(fleet, proxy):
    for name in ("mdb", "next"):
        fleet.add(name, ASK)
    fleet.reconcile("next")
    cut_off_at(fleet, proxy, "requested")
    fleet.reconcile("next")
    assert fleet.phases() == ["requested", "requested"]
    fleet.later("next", "mdb", minutes=3)
    assert fleet.phases() == ["requested", "written"]


def test_a_holder_that_meets_a_backup_steps_back(fleet, proxy):
    for name in ("mdb", "next"):
        fleet.add(name, ASK)
    fleet.reconcile("next")
    cut_off_at(fleet, proxy, "begun")
    fleet.start_backup()
    fleet.reconcile("mdb", "next")
    assert fleet.phases() == ["begun", "requested"]
    fleet.later("mdb", "next", minutes=3)
    assert fleet.phases() == ["requested", "written"]
    fleet.end_backup()
    fleet.finish("next")
    fleet.reconcile()
    fleet.finish()


def test_of_two_that_see_a_free_turn_only_one_gets_it(fleet, proxy):
    for name in ("first", "mdb", "next"):
        fleet.add(name, ASK)
    fleet.start("first", "mdb", "next")
    fleet.finish("first")

    def overtake(method, path):
        # Once it has read the Lease and listed the others.
        if any("leases" in earlier for _, earlier in proxy.requests[:-1]):
            proxy.heal()
            fleet.reconcile("next")

    proxy.intercept = overtake
    fleet.reconcile(kubeconfig=proxy.kubeconfig)
    assert fleet.phases() == ["unverified", "requested", "written"]


def test_without_the_right_to_the_lease_nothing_begins(fleet, world, proxy):
    old = fleet.add(asks=ASK)
    proxy.forbid("leases")
    fleet.settings["kubeconfig"] = proxy.kubeconfig
    fleet.start()
    assert fleet.users() == old
    assert world.status("secret-wait") == "Unknown"


def test_the_charts_roles_are_enough_for_each_function(fleet, world):
    install_roles(world, transport="knative")
    fleet.add(asks=ASK)

    def run(function):
        kubeconfig = world.plane.account_kubeconfig(world.name, f"psmdb-reconciler-{function}")
        fleet.reconciler(function, kubeconfig=kubeconfig).reconcile(world.name, "mdb")

    run("secret-wait")
    fleet.ahead += timedelta(seconds=16)
    run("secret-wait")
    assert fleet.operator_rotates()
    run("restore-guard")
    run("secret-wait")
    assert fleet.phase() == "unverified"
    assert fleet.record().turn is None
