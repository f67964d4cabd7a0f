"""Something that we do not know undoes each write of ours."""

from contextlib import suppress
from datetime import timedelta

import pytest

from psmdb_reconciler.model.errors import Failure
from psmdb_reconciler.psmdb.kinds import CLUSTER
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
    assert stopped.status("pmm-enable") == "Blocked"
    # The one write renews the states.
    assert [path.rpartition("/")[2] for _, path in proxy.writes] == ["mdb"]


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
    for hours in range(0, 10, 2):
        assert writes_again(fought, lambda hours=hours: fought.reconcile(later=timedelta(hours=hours)))


def test_it_also_stops_a_process_that_cannot_write_its_state(fought, proxy):
    proxy.forbid(CLUSTER.plural, "PATCH")
    reconciler = fought.reconciler(kubeconfig=proxy.kubeconfig)
    wrote = [writes_again(fought, lambda: reconciler.reconcile(fought.name, "mdb")) for _ in range(5)]
    assert wrote == [True, True, True, False, False]


def test_a_controller_that_undoes_it_every_hour_is_a_fight_too(fought):
    wrote = [writes_again(fought, lambda n=n: fought.reconcile(later=timedelta(hours=n))) for n in range(4)]
    assert wrote == [True, True, True, False]


def test_a_certificate_that_lives_for_an_hour_is_renewed_every_time(world):
    world.create_cluster({"tls": {"certValidityDuration": "1h"}}, {"tls-issuer": "builtin"})
    versions = set()
    for number in range(6):
        world.reconcile(later=timedelta(minutes=45 * number))
        versions.add(world.secret("mdb-ssl").version)
    assert len(versions) == 6


def test_two_installations_that_disagree_stop_replacing_each_others_state(world, proxy):
    world.put_secret("users", users())
    world.create_cluster(OWN_USERS)
    pair = [world.reconciler(kubeconfig=proxy.kubeconfig, operator_version=version) for version in ((1, 22), (1, 30))]
    for _ in range(6):
        proxy.requests.clear()
        for reconciler in pair:
            reconciler.reconcile(world.name, "mdb")
    assert proxy.writes == []
    assert any("WriteNotConverging" in str(reconciler.results.rows()) for reconciler in pair)
    world.put_secret("users", {"MONGODB_BACKUP_PASSWORD": b""})
    pair[0].reconcile(world.name, "mdb")
    assert world.status("secret-wait") == "Blocked"
