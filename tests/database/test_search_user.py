"""The sixth system user, which operator 1.23 adds for mongot."""

from datetime import timedelta

import pytest

from psmdb_reconciler.psmdb.users import SEARCH
from psmdb_reconciler.sandbox.control_plane import control_plane
from psmdb_reconciler.sandbox.operator import OperatorStandIn
from tests.support.samples import INTERNAL, users

LOGINS = users(MONGODB_SEARCH_USER=b"searcher", MONGODB_SEARCH_PASSWORD=b"the search password")
LATER = {"probes": ("login",), "later": timedelta(minutes=2)}


@pytest.fixture(scope="module")
def plane():
    """With open CRDs, since those of 1.22 would prune spec.search."""
    with control_plane(None) as started:
        yield started


@pytest.fixture(scope="module")
def operator(plane):
    return OperatorStandIn(plane)


@pytest.fixture
def searching(database, rs0):
    def make(password, internal=LOGINS, state="ready"):
        world = database(LOGINS, LOGINS, internal, state)
        world.patch_spec({"crVersion": "1.23.0", "search": {"enabled": True}})
        if password:
            with rs0.as_member() as client:
                client.admin.command("createUser", "searcher", pwd=password, roles=[])
        return world

    return make


def test_its_login_is_proven_with_the_others(searching):
    result = searching("the search password").cli("doctor", "--login")
    assert "all six logins work" in result.output


@pytest.mark.parametrize("password", ["from the backup", None], ids=["another password", "no such user"])
def test_its_rejection_is_named_and_recovered(searching, password):
    world = searching(password)
    world.reconcile(probes=("login",))
    assert world.status("internal-sync") == "Waiting"
    assert "LoginRejected" not in world.found()
    world.reconcile(**LATER)
    assert world.found()["LoginRejected"].endswith("holds for MONGODB_SEARCH.")

    result = world.cli("recover", "mdb", "--yes")
    assert result.exit_code == 0
    assert result.output.count("set the login of") == 1
    assert "all six logins work" in world.cli("doctor", "--login").output


def test_a_rotation_that_stopped_before_the_record_is_recorded(searching):
    world = searching("the search password", LOGINS | {SEARCH.password_key: b"before"}, "error")
    world.reconcile(default_mode="auto", **LATER)
    assert LOGINS.items() <= world.data(INTERNAL).items()


def test_without_search_its_keys_are_not_tried(searching):
    world = searching(None)
    world.patch_spec({"search": None})
    world.reconcile(**LATER)
    assert world.status("internal-sync") == "Ready"
    assert "agree" in world.cli("recover", "mdb", "--yes").output


@pytest.mark.parametrize("recorded", [users(), users("before")], ids=["search was switched on", "passwords changed"])
def test_an_unmanaged_site_records_what_the_main_site_has_set(searching, recorded):
    world = searching("the search password", recorded)
    world.patch_spec({"unmanaged": True})
    assert "fix mdb --login" in world.doctor()["RotationStalled"]["fix"]
    world.cli("fix", "mdb", "--yes")
    assert SEARCH.user_key not in world.data(INTERNAL)
    world.cli("fix", "mdb", "--login", "--yes")
    assert LOGINS.items() <= world.data(INTERNAL).items()
