"""Users that are absent or have each other's names, on a real mongod."""

import pytest

from tests.support.failures import killed_after
from tests.support.mongodb import all_work, attach, replica_set_spec
from tests.support.replica_set import LocalReplicaSet
from tests.support.samples import INTERNAL, users

OLD = users("old")


@pytest.fixture(scope="module")
def rs0(ssl, tmp_path_factory):
    flags = ["--setParameter=authenticationMechanisms=SCRAM-SHA-256,MONGODB-X509"]
    with LocalReplicaSet(tmp_path_factory.mktemp("mongodb"), "rs0", 1, ssl, flags) as started:
        yield started


def test_recover_makes_an_absent_user_where_scram_sha_1_is_off(world, rs0, ssl):
    rs0.set_users(OLD)
    with rs0.as_member() as client:
        client.admin.command("dropUser", OLD["MONGODB_CLUSTER_MONITOR_USER"].decode())
    attach(world, {"replsets": [replica_set_spec(rs0)]}, ssl, OLD, OLD)
    assert "LoginRejected" in world.doctor("--login")
    assert world.cli("recover", "mdb", "--yes").exit_code == 0
    assert all_work(rs0, OLD)


@pytest.mark.parametrize("suffixes", [["_USER"], ["_USER", "_PASSWORD"]], ids=["names", "names and passwords"])
@pytest.mark.parametrize("state", ["ready", "error"])
def test_swapped_names_are_a_fault_that_one_recover_mends_with_the_right_roles(database, rs0, state, suffixes):
    swapped = dict(OLD)
    for suffix in suffixes:
        first, second = "MONGODB_CLUSTER_ADMIN" + suffix, "MONGODB_USER_ADMIN" + suffix
        swapped[first], swapped[second] = OLD[second], OLD[first]
    world = database(OLD, swapped, OLD, state)
    report = world.report("--login")
    assert report.status == "Blocked"
    assert "UsernameTaken" in report.found

    assert world.cli("recover", "mdb", "--yes").exit_code == 0
    assert all_work(rs0, swapped)
    assert swapped.items() <= world.data(INTERNAL).items()
    name, password = (swapped[f"MONGODB_USER_ADMIN_{part}"].decode() for part in ("USER", "PASSWORD"))
    with rs0.client(0, username=name, password=password) as client:
        assert len(client.admin.command("usersInfo")["users"]) == 5


@pytest.mark.parametrize("survived", [2, 3], ids=["one user set", "both set"])
def test_a_recover_of_swapped_names_that_was_killed_is_finished_by_the_next(database, rs0, survived):
    first, second = "MONGODB_CLUSTER_ADMIN_USER", "MONGODB_USER_ADMIN_USER"
    swapped = OLD | {first: OLD[second], second: OLD[first]}
    world = database(OLD, swapped, OLD)
    with killed_after(survived):
        assert world.cli("recover", "mdb", "--yes").exit_code != 0

    assert world.cli("recover", "mdb", "--yes").exit_code == 0
    assert all_work(rs0, swapped)
