"""Two namespaces of one installation. Whatever goes on in the first, the second gets its rotation."""

import json
from datetime import timedelta

import pytest

from psmdb_reconciler.psmdb.kinds import NAMESPACE
from psmdb_reconciler.rotation.record import RECORD_KEY
from tests.support.chart import install_roles
from tests.support.rotation import Fleet, InVault

ASK = {"rotate-passwords": "first"}
CANARY = ASK | {"rotation-priority": "1"}
KEPT = "mdb-reconciler-rotation"


@pytest.fixture
def tenants(new_world, operator):
    fleets = [Fleet(new_world(), operator) for _ in range(2)]
    for fleet in fleets:
        fleet.settings["namespaces"] = tuple(fleet.world.name for fleet in fleets)
    return fleets


def pass_time(tenants, **time):
    for fleet in tenants:
        fleet.later(**time)


STUCK = {
    "paused": (lambda world: (world.patch_spec({"pause": True}), world.set_state("paused"))),
    "refused": (lambda world: world.annotate({"rotate-custom-users": "ghost"})),
    "an invalid window": (lambda world: world.annotate({"rotation-window": "saturdays"})),
}


@pytest.mark.parametrize("fault", STUCK)
def test_a_canary_that_cannot_begin_holds_no_other_namespace(tenants, fault):
    theirs, ours = tenants
    theirs.add(asks=CANARY)
    STUCK[fault](theirs.world)
    theirs.start()
    ours.add(asks=ASK)
    ours.start()
    assert ours.phase() == "written"


@pytest.mark.parametrize("ended_by", ["time", "a person"])
def test_the_wait_for_any_other_canary_ends(tenants, ended_by):
    theirs, ours = tenants
    theirs.add(asks=CANARY | {"rotation-window": "0 0 29 2 * for 1m"})
    ours.add(asks=ASK)
    for fleet in tenants:
        fleet.start()
    assert f"{theirs.world.name}/mdb" in ours.world.found()["RotationQueued"]
    if ended_by == "a person":
        theirs.world.cli("rotate", "mdb", "--resume")
    ours.later(hours=13 if ended_by == "time" else 0, seconds=1)
    assert ours.phase() == "written"


@pytest.mark.parametrize("secret", [KEPT, "mdb-users"])
def test_a_holder_whose_write_keeps_failing_lets_the_others_go(tenants, proxy, secret):
    theirs, ours = tenants
    for fleet in tenants:
        fleet.add(asks=ASK)
        fleet.reconcile()
    proxy.forbid(f"secrets/{secret}", "PATCH")
    theirs.settings["kubeconfig"] = proxy.kubeconfig
    pass_time(tenants, seconds=16)
    assert ours.phase() == "requested"
    pass_time(tenants, minutes=11)
    assert ours.phase() == "written"


def test_a_record_dated_2099_holds_the_turn_no_longer_than_any_other(tenants):
    theirs, ours = tenants
    for fleet in tenants:
        fleet.add(asks=ASK)
        fleet.start()
    record = json.loads(theirs.world.secret(KEPT).annotations[RECORD_KEY])
    record["current"]["writtenAt"] = "2099-01-01T00:00:00Z"
    theirs.world.put_secret(KEPT, {}, annotations={RECORD_KEY: json.dumps(record)})
    ours.later(minutes=31)
    assert ours.phase() == "written"
    theirs.reconcile()
    theirs.later(minutes=11)
    assert theirs.phase() == "failed"


@pytest.mark.parametrize("ended_by", ["time", "the printed command"])
def test_a_holder_that_nothing_judges_is_named_and_loses_its_turn(tenants, ended_by):
    theirs, ours = tenants
    for fleet in tenants:
        fleet.ahead = timedelta(minutes=-40)
        fleet.add(asks=ASK)
        fleet.start()
    ours.later(minutes=40)
    assert f"{theirs.world.name}/mdb" in ours.world.found()["RotationQueued"]
    if ended_by == "time":
        ours.later(minutes=16)
    else:
        ours.world.shell(ours.world.doctor()["RotationQueued"]["fix"].splitlines()[-1], check=True)
        ours.reconcile()
    assert ours.phase() == "written"


def test_naming_another_tenants_store_path_blocks_nothing(tenants, vault):
    theirs, ours = tenants
    store = InVault(ours, vault)
    store.add(asks=ASK)
    theirs.add(asks={"users-source": store.url("mdb")})
    ours.start()
    assert ours.phase() == "written"
    plan = ours.world.cli("rotate", "-l", "!absent", "-n", theirs.world.name, "--dry-run", *store.flags)
    assert f"{ours.world.name}/mdb is not rotated" not in plan.output


@pytest.mark.parametrize(("our_team", "expected"), [("a", "requested"), ("b", "written")])
def test_only_a_failure_in_its_own_group_halts_a_cluster(tenants, our_team, expected):
    theirs, ours = tenants
    for fleet, team in zip(tenants, ("a", our_team), strict=True):
        fleet.world.kube.patch(NAMESPACE, None, fleet.world.name, {"metadata": {"labels": {"team": team}}})
        fleet.settings["rotation_group_label"] = "team"
    theirs.add(asks=CANARY)
    theirs.start()
    theirs.later(minutes=11)
    ours.add(asks=ASK)
    ours.start()
    assert ours.phase() == expected


def test_the_charts_role_may_read_the_group(world, operator):
    install_roles(world, transport="knative")
    kubeconfig = world.plane.account_kubeconfig(world.name, "psmdb-reconciler-secret-wait")
    fleet = Fleet(world, operator, rotation_group_label="team", kubeconfig=kubeconfig)
    fleet.add(asks=ASK)
    for seconds in (0, 16):
        fleet.ahead = timedelta(seconds=seconds)
        fleet.reconciler("secret-wait").reconcile(world.name, "mdb")
    assert fleet.phase() == "written"


def test_disabling_a_cluster_whose_rotation_was_undone_does_not_let_the_others_go_on(tenants):
    theirs, ours = tenants
    theirs.add(asks=ASK)
    theirs.start()
    theirs.finish()
    assert theirs.world.cli("recover", "mdb", "--yes", "--undo-rotation").exit_code == 0
    theirs.world.annotate({"mode": "disabled"})
    ours.add(asks=ASK)
    ours.start()
    assert ours.phase() == "requested"
    assert "mode disabled" in ours.world.found()["RotationsHalted"]
