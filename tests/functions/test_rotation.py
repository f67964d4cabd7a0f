"""One cluster's rotation by annotation, with probes off and a stand-in for the operator."""

import base64
import itertools
import json
from datetime import UTC, datetime, timedelta

import pytest

from psmdb_reconciler.model.errors import Failure
from psmdb_reconciler.psmdb.kinds import CLUSTER, LEASE, SECRET
from psmdb_reconciler.rotation.record import RECORD_KEY
from psmdb_reconciler.rotation.values import PASSWORD_KEYS
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support.rotation import APP, Fleet, passwords
from tests.support.samples import INTERNAL, PMM2, external_secret, users

ASK = {"rotate-passwords": "first"}
KEPT = "mdb-reconciler-rotation"


@pytest.fixture
def fleet(world, operator):
    return Fleet(world, operator)


def test_each_value_rotates_once_and_each_step_is_an_event(fleet, world, proxy):
    # A state's renewal is a write too, and its time depends on the cluster's random uid.
    fleet.settings["recheck_seconds"] = 86400
    old = fleet.add(asks=ASK)
    world.put_secret("mdb-users", {"OTHER": b"kept"})
    fleet.start()
    new = fleet.users()
    assert len(passwords(new) - passwords(old)) == 5
    assert new["OTHER"] == b"kept"
    assert new["MONGODB_BACKUP_USER"] == old["MONGODB_BACKUP_USER"]
    assert passwords(old) | passwords(new) <= set(world.data(KEPT).values())
    assert world.status("secret-wait") == "Waiting"
    fleet.finish()
    assert world.status("secret-wait") == world.status("restore-guard") == "Ready"
    assert {"RotationRequested", "RotationBegun", "RotationWritten", "RotationUnverified"} <= set(fleet.events())
    told = json.dumps(
        [world.events(), world.cluster().obj, world.secret(KEPT).annotations, list(world.kube.each(LEASE, world.name))]
    )
    assert not [
        value
        for value in passwords(old) | passwords(new)
        if value.decode() in told or base64.b64encode(value).decode() in told
    ]

    fleet.ahead += timedelta(minutes=1)
    fleet.reconcile(kubeconfig=proxy.kubeconfig)
    assert proxy.writes == []
    assert [path for _, path in proxy.requests if "leases" in path] == []
    world.annotate({"rotate-passwords": "second"})
    fleet.start()
    fleet.finish()
    last = fleet.users()
    world.annotate(ASK)
    fleet.start()
    assert new != last == fleet.users()


@pytest.mark.parametrize("lost", ["the annotations", "the Secret"])
def test_either_record_is_enough_not_to_rotate_twice(fleet, world, lost):
    fleet.add(asks=ASK)
    fleet.start()
    fleet.finish()
    rotated = fleet.users()
    if lost == "the Secret":
        world.delete(SECRET, KEPT)
    else:
        world.annotate({key.partition("/")[2]: None for key in world.cluster().annotations} | ASK)
    fleet.start()
    assert fleet.users() == rotated
    assert fleet.record().phase == "unverified"


def test_nothing_is_rotated_or_recorded_unasked(fleet, world):
    old = fleet.add(asks={"mode": "auto"})
    fleet.later(days=400)
    assert fleet.users() == old
    assert world.secret(KEPT) is None
    assert list(world.kube.each(LEASE, world.name)) == []


def in_three_hours():
    """It lasts two, since the hour may turn before the test moves its clock."""
    return f"0 {(datetime.now(UTC).hour + 3) % 24} * * * for 2h"


OBSTACLES = {
    "mdb is ready": (lambda f: f.world.set_state("initializing"), lambda f: f.world.set_state("ready")),
    "Backup/nightly has finished": (lambda f: f.start_backup(), lambda f: f.end_backup()),
    "nightly has finished": (lambda f: f.start_backup("waiting"), lambda f: f.end_backup()),
    "has finished rolling": (lambda f: f.world.roll(updated=2), lambda f: f.world.roll()),
    "the window opens": (
        lambda f: f.world.annotate({"rotation-window": in_three_hours()}),
        lambda f: setattr(f, "ahead", timedelta(hours=3, minutes=30 - datetime.now(UTC).minute)),
    ),
    "rotation-window is corrected": (
        lambda f: f.world.annotate({"rotation-window": "saturdays"}),
        lambda f: f.world.annotate({"rotation-window": None}),
    ),
    "agree": (
        lambda f: f.world.put_secret("mdb-users", {PASSWORD_KEYS[0]: b"by hand"}),
        lambda f: f.operator_rotates(),
    ),
}


@pytest.mark.parametrize("until", OBSTACLES)
def test_it_waits_until(fleet, world, until):
    fleet.add(asks=ASK)
    arise, end = OBSTACLES[until]
    arise(fleet)
    before = fleet.users()
    fleet.start()
    assert fleet.users() == before
    assert fleet.phase() == "requested"
    assert until in world.found()["RotationDeferred"]
    assert until in world.doctor()["RotationDeferred"]["message"]
    end(fleet)
    fleet.reconcile()
    assert fleet.phase() == "written"


def test_fix_and_a_read_only_installation_rotate_nothing(fleet, world):
    old = fleet.add(asks=ASK)
    fleet.reconcile(read_only=True)
    assert world.secret(KEPT) is None
    fleet.reconcile()
    world.cli("fix", "mdb", "--yes")
    assert fleet.users() == old
    assert fleet.phase() == "requested"


def test_a_request_that_is_taken_back_changes_nothing(fleet, world):
    old = fleet.add(asks=ASK)
    fleet.reconcile()
    world.annotate({"rotate-passwords": None})
    fleet.later()
    assert fleet.users() == old
    assert fleet.phase() == "dropped"


def test_by_age_and_passwords_that_someone_changed_are_new_too(fleet, world):
    old = fleet.add(asks={"rotate-every": "90d"})
    fleet.reconcile()
    fleet.later(days=89)
    fleet.later()
    assert fleet.users() == old
    fleet.later(days=1)
    fleet.later()
    fleet.finish()
    rotated = fleet.users()
    fleet.later(days=89)
    assert fleet.users() == rotated
    assert fleet.phase() == "unverified"

    counted_from = fleet.record().changed_at
    world.put_secret("mdb-users", {PASSWORD_KEYS[0]: b"only one"})
    fleet.operator_rotates()
    fleet.reconcile()
    assert fleet.record().changed_at == counted_from
    world.put_secret("mdb-users", {key: b"by hand " + key.encode() for key in PASSWORD_KEYS})
    fleet.operator_rotates()
    fleet.ahead = timedelta(0)
    fleet.reconcile()
    assert fleet.record().changed_at == world.secret(INTERNAL).write_of(PASSWORD_KEYS[1]).at


REFUSALS = {
    "also serves twin": lambda w: w.create_cluster({"secrets": {"users": "mdb-users"}}, name="twin"),
    "is immutable": lambda w: w.put_secret(INTERNAL, {}, {"immutable": True}),
    "spans sites": lambda w: w.patch_spec({"unmanaged": True}),
    "--restart-sidecars": lambda w: w.patch_spec(PMM2),
    "may not be read": lambda w: w.annotate({"users-source": "vault://secret/other/users"}),
    "users-source is invalid": lambda w: w.annotate({"users-source": "vault:/secret"}),
    "ghost is no user": lambda w: w.annotate({"rotate-custom-users": "ghost"}),
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_it_is_refused_with_the_reason(fleet, world, reason):
    old = fleet.add(asks=ASK)
    REFUSALS[reason](world)
    fleet.start()
    assert fleet.users() == old
    assert world.secret(KEPT) is None
    assert reason in world.found()["RotationRefused"]


def test_a_secret_of_that_name_that_is_not_ours_is_left_alone(fleet, world):
    old = fleet.add(asks=ASK)
    world.put_secret(KEPT, {"mine": b"own"})
    fleet.start()
    assert fleet.users() == old
    assert world.data(KEPT) == {"mine": b"own"}
    assert world.secret(KEPT).annotations == {}
    assert "SecretOwnedElsewhere" in world.found()


@pytest.mark.parametrize("supplier", ["ExternalSecret/supply", "Helm", "Argo CD"])
def test_a_supplier_is_told_what_to_change_and_then_followed(fleet, world, supplier):
    old = fleet.add(asks=ASK)
    if supplier.startswith("External"):
        world.create(EXTERNAL_SECRET, "supply", external_secret("mdb-users"))
    else:
        mark = {"Helm": "meta.helm.sh/release-name", "Argo CD": "argocd.argoproj.io/tracking-id"}[supplier]
        world.put_secret("mdb-users", {}, annotations={mark: "it"})
    fleet.start()
    assert fleet.users() == old
    assert all(word in world.found()["RotationNeedsSupplier"] for word in (supplier, *PASSWORD_KEYS))
    fleet.start_backup()
    fleet.later(days=3)
    assert "RotationNeedsSupplier" not in world.found()
    fleet.end_backup()
    world.put_secret("mdb-users", {key: users("second")[key] for key in PASSWORD_KEYS})
    fleet.reconcile()
    assert fleet.phase() == "written"
    fleet.finish()


def test_custom_users_only_when_asked(fleet, world):
    world.put_secret("app", {"password": b"the application's", "other": b"kept"})
    fleet.add(asks=ASK, spec={"users": [APP]})
    fleet.start()
    fleet.finish()
    assert world.data("app")["password"] == b"the application's"

    world.annotate({"rotate-passwords": "second", "rotate-custom-users": "app"})
    fleet.start()
    assert world.data("app")["password"] == b"the application's"
    fleet.operator_rotates()
    fleet.reconcile()
    assert len(world.data("app")["password"]) == 24
    assert world.data("app")["other"] == b"kept"
    assert {b"the application's", world.data("app")["password"]} <= set(world.data(KEPT).values())
    assert "has not set the new password of app" in world.found()["RotationInProgress"]


def test_a_custom_user_that_is_no_longer_asked_for_is_left_alone(fleet, world):
    world.put_secret("app", {"password": b"the application's"})
    fleet.add(asks=ASK | {"rotate-custom-users": "app"}, spec={"users": [APP]})
    fleet.reconcile()
    world.annotate({"rotate-custom-users": None})
    fleet.later()
    fleet.finish()
    assert world.data("app") == {"password": b"the application's"}


@pytest.mark.parametrize("late", ["the functions", "the operator"])
def test_a_custom_user_gets_its_password_and_its_time_though_others_were_late(fleet, world, late):
    world.put_secret("app", {"password": b"the application's"})
    fleet.add(asks=ASK | {"rotate-custom-users": "app"}, spec={"users": [APP]})
    fleet.ahead = timedelta(minutes=-12)
    fleet.start()
    fleet.ahead = timedelta(0)
    if late == "the operator":
        fleet.reconcile()
    fleet.operator_rotates()
    fleet.reconciler("restore-guard").reconcile(world.name, "mdb")
    fleet.reconcile()
    assert len(world.data("app")["password"]) == 24
    assert fleet.phase() == ("failed" if late == "the operator" else "written")


def test_where_the_supplier_lets_go_meanwhile_we_make_the_passwords(fleet, world):
    fleet.add(asks=ASK)
    world.put_secret("mdb-users", {}, annotations={"meta.helm.sh/release-name": "it"})
    fleet.start()
    world.put_secret("mdb-users", {}, annotations={"meta.helm.sh/release-name": None})
    fleet.reconcile()
    fleet.finish()


def test_a_custom_password_that_another_user_shares_is_refused(fleet, world):
    world.put_secret("app", {"password": b"shared"})
    fleet.add(asks=ASK | {"rotate-custom-users": "app"}, spec={"users": [APP, APP | {"name": "twin"}]})
    fleet.start()
    assert "twin of mdb has its password in the same key" in world.found()["RotationRefused"]


def test_a_kill_after_each_write_rotates_once(fleet, world, proxy):
    old, seen = fleet.add(asks=ASK), set()
    for passes in itertools.count():
        proxy.fail_after_writes(1)
        try:
            fleet.reconcile(kubeconfig=proxy.kubeconfig)
        except Failure:
            pass
        else:
            if fleet.phase() == "unverified":
                break
            fleet.ahead += timedelta(seconds=16)
        # The operator is quick, so that a write which was not noted looks like a cluster at rest.
        fleet.operator_rotates()
        seen |= passwords(fleet.users())
        assert passes < 40
    assert len(seen - passwords(old)) == 5


def test_a_record_that_was_copied_from_another_cluster_starts_nothing(fleet, world):
    fleet.add("source", ASK)
    fleet.reconcile("source")
    old = fleet.add()
    copied = {RECORD_KEY: world.cluster("source").annotations[RECORD_KEY]}
    world.kube.patch(CLUSTER, world.name, "mdb", {"metadata": {"annotations": copied}})
    fleet.later()
    assert fleet.users() == old
