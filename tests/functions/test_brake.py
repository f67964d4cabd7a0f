"""Something that we do not know undoes each write of ours."""

from contextlib import suppress
from datetime import timedelta

import pytest

from psmdb_reconciler.model.errors import Failure
from psmdb_reconciler.psmdb.objects import CLUSTER
from tests.support.samples import OWN_USERS, PMM2, users

KEY = "PMM_SERVER_API_KEY"


@pytest.fixture
def fought(world):
    world.put_secret("users", users())
    world.put_secret("pmm", {KEY: b"ours"})
    world.create_cluster(OWN_USERS | PMM2, {"pmm-secret": "pmm"})
    return world


def writes_again(world, act):
    world.put_secret("users", {KEY: b"theirs"})
    with suppress(Failure):
        act()
    return world.data("users")[KEY] != b"theirs"


@pytest.fixture
def stopped(fought):
    # Each pass is a new process, as on Lambda.
    assert [writes_again(fought, fought.reconcile) for _ in range(5)] == [True, True, True, False, False]
    return fought


def test_it_stops_with_a_finding_and_stays_stopped(stopped, proxy):
    assert stopped.status("pmm-enable") == "Blocked"
    assert "3 times in a row" in stopped.doctor()["WriteNotConverging"]["message"]
    stopped.reconcile(later=timedelta(days=1), poll=True, kubeconfig=proxy.kubeconfig)
    assert proxy.writes == []


@pytest.mark.parametrize(
    "release",
    [
        lambda world: world.cli("fix", "mdb", "--yes"),
        lambda world: world.cli("forget", "mdb"),
        lambda world: world.put_secret("pmm", {KEY: b"new"}),
        lambda world: world.annotate({"mode": "auto"}),
    ],
    ids=["fix", "forget", "a new value", "a new request"],
)
def test_a_person_releases_it(stopped, release):
    release(stopped)
    stopped.reconcile()
    assert stopped.data("users")[KEY] == stopped.data("pmm")[KEY]
    assert "WriteNotConverging" not in stopped.found()


def test_a_repair_that_is_needed_now_and_then_is_no_fight(fought):
    for hours in range(5):
        assert writes_again(fought, lambda hours=hours: fought.reconcile(later=timedelta(hours=hours)))


def test_it_also_stops_a_process_that_cannot_write_its_state(fought, proxy):
    proxy.forbid(CLUSTER.plural, "PATCH")
    reconciler = fought.reconciler(kubeconfig=proxy.kubeconfig)
    wrote = [writes_again(fought, lambda: reconciler.reconcile(fought.name, "mdb")) for _ in range(5)]
    assert wrote == [True, True, True, False, False]
