"""Whoever replaces a password keeps it first, with no restore-guard there. The operator is a stand-in."""

from datetime import UTC, datetime

import pytest

from psmdb_reconciler.engine import driver
from psmdb_reconciler.kept.generations import Generations, Part
from psmdb_reconciler.psmdb.kinds import BACKUP, CLUSTER, SECRET, STATEFUL_SET
from psmdb_reconciler.psmdb.objects import MANAGED_BY, RECONCILER, timestamp
from psmdb_reconciler.psmdb.users import logins_in
from psmdb_reconciler.rotation.values import PASSWORD_KEYS
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.cli.test_rotate import operator_at_work
from tests.support.rotation import Fleet
from tests.support.samples import INTERNAL, OWN_USERS, S3, S3_KEYS, TO_S3, external_secret, users
from tests.support.waiting import next_second

KEPT, ROTATION = "mdb-reconciler-generations", "mdb-reconciler-rotation"


def kept(world):
    data = world.data(KEPT)
    return [generation.values for generation in Generations.in_data(data).of_part(Part.PASSWORDS)] if data else []


def back_up(world, name="nightly"):
    next_second()
    now = timestamp(datetime.now(UTC))
    status = {"state": "ready", "start": now, "lastWriteAt": now, "pbmName": now, "s3": S3}
    world.create(BACKUP, name, {"clusterName": "mdb", "storageName": "main"}, status)
    next_second()


class WithoutRestoreGuard(Fleet):
    def reconciler(self, *functions, **settings):
        return super().reconciler("secret-wait", **settings)


@pytest.fixture
def fleet(world, operator, monkeypatch):
    monkeypatch.setattr(driver, "POLL_SECONDS", 0.05)
    world.put_secret("s3", S3_KEYS)
    return WithoutRestoreGuard(world, operator)


def rotate_by_command(fleet):
    with operator_at_work(fleet):
        result = fleet.world.cli("rotate", "mdb", "--yes", "--timeout=30s")
    assert result.exit_code == 0, result.output


def test_a_rotation_keeps_the_passwords_that_it_replaces(fleet, world):
    first = fleet.add(spec=TO_S3, asks={"rotate-passwords": "now"})
    fleet.start()
    assert fleet.phase() == "written"
    assert kept(world) == [first]


def test_with_keep_credentials_false_it_keeps_nothing_and_goes_on(fleet, world):
    fleet.add(spec=TO_S3, asks={"rotate-passwords": "now", "keep-credentials": "false"})
    fleet.start()
    assert fleet.phase() == "written"
    assert world.secret(KEPT) is None


def _full():
    long_ago, generations = datetime(2020, 1, 1, tzinfo=UTC), Generations()
    values = {f"key-{number}": b"x" * 1000 for number in range(601)}
    return generations.adding(Part.CUSTOMER_KEY, values, since=long_ago, through=long_ago).data


@pytest.mark.parametrize(("data", "cause"), [({"record": b'{"v":2}'}, "cannot be read"), (_full(), "it is full")])
@pytest.mark.parametrize("is_supplied", [False, True])
def test_it_waits_while_they_cannot_be_kept(fleet, world, data, cause, is_supplied):
    world.put_secret(KEPT, data, labels={MANAGED_BY: RECONCILER})
    first = fleet.add(spec=TO_S3, asks={"rotate-passwords": "now"})
    if is_supplied:
        world.create(EXTERNAL_SECRET, "users", external_secret("mdb-users"))
    fleet.start()
    assert (fleet.phase(), fleet.users(), world.data(KEPT)) == ("requested", first, data)
    assert cause in world.found()["RotationDeferred"]

    world.delete(SECRET, KEPT)
    fleet.start()
    assert fleet.phase() == ("begun" if is_supplied else "written")
    assert kept(world) == [first]


def test_it_waits_while_the_write_that_keeps_them_fails(fleet, world, proxy):
    first = fleet.add(spec=TO_S3, asks={"rotate-passwords": "now"})
    world.put_secret(KEPT, Generations().data, labels={MANAGED_BY: RECONCILER})
    proxy.forbid(KEPT, "PATCH")
    fleet.settings["kubeconfig"] = proxy.kubeconfig
    fleet.start()
    assert (fleet.phase(), fleet.users()) == ("requested", first)
    assert KEPT in world.found()["WriteFailed"]


def test_it_keeps_them_once_after_backups_were_switched_off(fleet, world):
    first = fleet.add(spec=TO_S3)
    back_up(world)
    world.patch_spec({"backup": {"enabled": False}})
    for _ in range(2):
        rotate_by_command(fleet)
    assert kept(world) == [first]


def test_it_keeps_those_of_a_secret_with_no_managed_fields(fleet, world):
    first = fleet.add(spec=TO_S3)
    world.kube.patch(SECRET, world.name, INTERNAL, {"metadata": {"managedFields": [{}]}})
    rotate_by_command(fleet)
    assert kept(world) == [first]


def test_it_keeps_those_from_before_a_rotation_that_kept_nothing(fleet, world):
    first = fleet.add(spec=TO_S3, asks={"keep-credentials": "false"})
    rotate_by_command(fleet)
    second = fleet.users()
    world.annotate({"keep-credentials": "true"})
    rotate_by_command(fleet)
    assert kept(world) == [first, second]


def test_passwords_that_came_and_went_unseen_are_kept_before_the_next_rotation(fleet, world):
    first = fleet.add(spec=TO_S3, asks={"rotate-passwords": "now"})
    fleet.start()
    assert fleet.operator_rotates()
    second = fleet.users()
    world.put_secret("mdb-users", first)
    assert fleet.operator_rotates()

    fleet.reconcile()
    assert world.cli("rotate", "mdb", "--resume").exit_code == 0
    world.annotate({"rotate-passwords": "again"})
    fleet.start()
    assert fleet.phase() == "written"
    assert second["MONGODB_BACKUP_PASSWORD"] not in world.data(ROTATION).values()
    assert second in kept(world)


def test_a_schedule_keeps_the_passwords_that_a_person_has_replaced_before_it_forgets_them(fleet, world):
    first = fleet.add(spec=TO_S3, asks={"rotate-every": "90d"})
    world.put_secret(KEPT, {"record": b'{"v":2}'})
    fleet.reconcile()
    world.put_secret("mdb-users", first | {key: first[key] + b"-new" for key in PASSWORD_KEYS})
    assert fleet.operator_rotates()
    fleet.reconcile()
    assert first.items() <= world.data(ROTATION).items()

    world.delete(SECRET, KEPT)
    fleet.reconcile()
    assert fleet.users().items() <= world.data(ROTATION).items()
    assert kept(world) == [first, fleet.users()]


def test_new_passwords_that_the_operator_never_recorded_are_no_past_generation(fleet, world):
    first = fleet.add(spec=TO_S3, asks={"rotate-passwords": "now"})
    fleet.start()
    world.set_state("error")
    world.cli("recover", "mdb", "--undo-rotation", "--yes")
    assert fleet.users() == first
    assert kept(world) == [first]


def test_an_undo_keeps_the_passwords_that_it_takes_back(fleet, world):
    first = fleet.add(spec=TO_S3, asks={"rotate-passwords": "now"})
    fleet.start()
    assert fleet.operator_rotates()
    second = fleet.users()

    assert world.cli("recover", "mdb", "--undo-rotation", "--yes").exit_code == 0
    assert fleet.users() == first
    assert kept(world) == [first, second]


@pytest.fixture
def recreated(world, operator):
    """The cluster was made again with other passwords, and the internal Secret is the last trace of the first."""
    world.put_secret("s3", S3_KEYS)
    world.put_secret("users", users())
    operator.reconcile(world.create_cluster(OWN_USERS | TO_S3))
    world.delete(CLUSTER, "mdb")
    world.delete(STATEFUL_SET, "mdb-rs0")
    world.put_secret("users", users("new"))
    world.create_cluster(OWN_USERS | TO_S3, {"mode": "auto"})
    return world


def saved(world):
    return [logins_in(data) for name, data in world.secrets().items() if name.startswith("mdb-recovery-")]


def is_repaired(world):
    return users("new").items() <= world.data(INTERNAL).items()


@pytest.mark.parametrize("obstacle", [None, "perconaservermongodbbackups", "externalsecrets", "an unreadable record"])
def test_fix_saves_the_logins_that_it_replaces_and_says_where(recreated, proxy, obstacle):
    if obstacle == "an unreadable record":
        recreated.put_secret(KEPT, {"record": b'{"v":2}'})
    elif obstacle:
        proxy.forbid(obstacle)
    result = recreated.cli("fix", "mdb", "--yes", kubeconfig=proxy.kubeconfig)
    assert is_repaired(recreated)
    assert saved(recreated) == [users()]
    assert "mdb-recovery-" in result.output


def test_fix_stops_where_it_cannot_save_them_until_a_person_does_without(recreated, proxy):
    proxy.forbid("secrets", "POST")
    assert recreated.cli("fix", "mdb", "--yes", kubeconfig=proxy.kubeconfig).exit_code == 2
    assert not is_repaired(recreated)

    recreated.annotate({"keep-credentials": "false"})
    recreated.cli("fix", "mdb", "--yes", kubeconfig=proxy.kubeconfig)
    assert is_repaired(recreated)


@pytest.mark.parametrize("backups", ["none", "one", "unreadable"])
def test_with_no_storage_they_are_saved_only_if_there_may_be_a_backup(recreated, proxy, backups):
    recreated.patch_spec({"backup": None})
    if backups == "one":
        back_up(recreated)
    elif backups == "unreadable":
        proxy.forbid(BACKUP.plural)
    recreated.reconciler("internal-sync", kubeconfig=proxy.kubeconfig).reconcile(recreated.name, "mdb")
    assert is_repaired(recreated)
    assert saved(recreated) == ([] if backups == "none" else [users()])


def test_logins_that_a_generation_has_are_not_saved_again(recreated):
    for function in ("restore-guard", "internal-sync"):
        recreated.reconciler(function).reconcile(recreated.name, "mdb")
    assert is_repaired(recreated)
    assert (kept(recreated), saved(recreated)) == ([users()], [])


@pytest.mark.parametrize("status", [403, 500])
def test_the_function_repairs_where_it_cannot_save_them_and_says_so(recreated, proxy, status):
    proxy.intercept = lambda verb, path: (status, {}) if verb == "POST" and "/secrets" in path else None
    recreated.reconciler("internal-sync", kubeconfig=proxy.kubeconfig).reconcile(recreated.name, "mdb")
    assert is_repaired(recreated)
    assert ("CredentialsNotKept", "Warning") in [(event["reason"], event["type"]) for event in recreated.events()]


def test_a_conflict_while_saving_them_is_decided_again(recreated, proxy):
    conflicts = iter([(409, {})])
    proxy.intercept = lambda verb, path: next(conflicts, None) if verb == "POST" and "/secrets" in path else None
    recreated.reconciler("internal-sync", kubeconfig=proxy.kubeconfig).reconcile(recreated.name, "mdb")
    assert is_repaired(recreated)
    assert saved(recreated) == [users()]
