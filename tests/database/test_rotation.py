"""Rotations against a real mongod. A stand-in for the operator sets the passwords there."""

import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from psmdb_reconciler.model.errors import Failure
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.kinds import CLUSTER, SECRET
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.psmdb.users import BACKUP, DATABASE_ADMIN, SYSTEM_USERS
from psmdb_reconciler.rotation.record import RECORD_KEY, record_in, shown_on
from tests.support.mongodb import all_work, working
from tests.support.proxy import ApiProxy
from tests.support.rotation import Fleet, InVault, passwords

ASK = {"rotate-passwords": "first"}


@pytest.fixture
def fleet(world, operator, rs0, ssl):
    return Fleet(world, operator, rs0, ssl)


def test_it_waits_for_logins_that_work_now_whatever_was_proven_before(fleet, world, rs0):
    old = fleet.add(asks=ASK)
    fleet.reconcile()
    fleet.set_in_mongodb("mdb", BACKUP, b"known to nobody")
    fleet.later()
    assert fleet.users() == old
    assert "MONGODB_BACKUP" in world.found()["RotationDeferred"]
    fleet.set_in_mongodb("mdb", BACKUP, old[BACKUP.password_key])
    fleet.reconcile()
    fleet.finish()
    assert all_work(rs0, fleet.users()) is True
    assert working(rs0, old) == []
    assert "the old ones do not" in fleet.record().current.detail


def test_a_delivery_from_a_store_waits_for_logins_that_work(fleet, world, vault):
    store = InVault(fleet, vault)
    old = store.add()
    fleet.set_in_mongodb("mdb", BACKUP, b"known to nobody")
    store.edit({DATABASE_ADMIN.password_key: "by hand"})
    fleet.start()
    assert fleet.users() == old
    fleet.set_in_mongodb("mdb", BACKUP, old[BACKUP.password_key])
    fleet.reconcile()
    fleet.finish()
    world.put_secret("mdb-users", old)
    fleet.reconcile()
    assert fleet.record().proven_at is None


@pytest.mark.parametrize("taken_back", ["in the Secret", "in the store"])
def test_a_store_that_offers_used_passwords_does_not_answer_a_request_for_new_ones(fleet, world, vault, taken_back):
    store = InVault(fleet, vault)
    first = store.add(asks=ASK)
    fleet.start()
    fleet.finish()
    second = fleet.users()
    fleet.later()
    fleet.start_backup()
    world.annotate({"rotate-passwords": "second"})
    fleet.later()
    assert fleet.phase() == "requested"
    if taken_back == "in the store":
        store.edit({key: value.decode() for key, value in first.items()})
    else:
        world.put_secret("mdb-users", first)
        fleet.operator_rotates()
    fleet.end_backup()
    fleet.start()
    fleet.finish()
    assert passwords(fleet.users()).isdisjoint(passwords(first) | passwords(second))
    assert store.get() == {key: value.decode() for key, value in fleet.users().items()}


def test_recover_finds_its_way_in_by_a_password_that_was_overwritten_in_the_store(fleet, world, rs0, vault):
    fleet.settings["probes"] = ()
    store = InVault(fleet, vault)
    first = store.add(asks=ASK)
    store.roll_back_beside_a_request(first)
    # As after a restore, which no probe has noticed.
    for user in SYSTEM_USERS:
        fleet.set_in_mongodb("mdb", user, first[user.password_key])
    fleet.start()
    assert passwords(fleet.users()).isdisjoint(passwords(first))
    world.set_state("error")
    result = world.cli("recover", "mdb", "--yes")
    assert result.exit_code == 0, result.output
    assert all_work(rs0, fleet.users()) is True


def test_an_overwritten_password_goes_when_later_logins_are_proven_and_rotated_in_turn(fleet, world, vault):
    store = InVault(fleet, vault)
    store.roll_back_beside_a_request(store.add(asks=ASK))
    for is_kept in (True, False):
        fleet.start()
        fleet.finish()
        assert any(key.startswith("OVERWRITTEN_") for key in world.data("mdb-reconciler-rotation")) is is_kept
        fleet.later()
        fleet.request_again()


@pytest.mark.parametrize("since", ["nothing", "another rotation", "a new cluster resource"])
def test_passwords_that_were_undone_do_not_answer_a_request_for_new_ones(fleet, world, operator, vault, since):
    store = InVault(fleet, vault)
    store.add(asks=ASK)
    fleet.start()
    fleet.finish()
    undone = fleet.users()
    assert world.cli("recover", "mdb", "--undo-rotation", "--yes", *store.flags).exit_code == 0
    fleet.operator_rotates()
    assert world.cli("rotate", "mdb", "--resume").exit_code == 0
    fleet.later()
    if since == "a new cluster resource":
        spec = world.cluster().spec
        world.delete(CLUSTER, "mdb")
        operator.reconcile(world.create_cluster(spec, {"users-source": store.url("mdb")}))
        world.set_state("ready")
        fleet.later()
    elif since == "another rotation":
        fleet.request_again()
        fleet.start()
        fleet.finish()
        fleet.later()
    fleet.request_again()
    store.edit({key: value.decode() for key, value in undone.items()})
    fleet.start()
    assert fleet.phase() == "written"
    assert passwords(fleet.users()).isdisjoint(passwords(undone))


def test_a_rollback_of_the_store_is_delivered_where_nobody_asks_for_new_passwords(fleet, vault):
    store = InVault(fleet, vault)
    first = store.add(asks=ASK)
    fleet.start()
    fleet.finish()
    fleet.later()
    store.edit({key: value.decode() for key, value in first.items()})
    fleet.start()
    assert fleet.users() == first


def test_a_user_name_is_taken_from_the_store_though_it_was_once_a_password(fleet, world, vault):
    store = InVault(fleet, vault)
    name = store.add()[BACKUP.password_key]
    # The first passwords are retired only by the second rotation.
    for request in ("first", "second"):
        world.annotate({"rotate-passwords": request})
        fleet.start()
        fleet.finish()
        fleet.later()
    fleet.start_backup()
    world.annotate({"rotate-passwords": "third"})
    fleet.later()
    store.edit({BACKUP.user_key: name.decode()})
    fleet.end_backup()
    fleet.start()
    assert fleet.record().current.by == "annotation"
    assert fleet.users()[BACKUP.user_key] == name


def test_a_password_that_never_served_is_not_retired(fleet, world, vault, monkeypatch):
    store, key = InVault(fleet, vault), DATABASE_ADMIN.password_key
    store.add(asks=ASK)
    fleet.reconcile()
    store.edit({key: "first thought"})
    store.edit_before_writes(monkeypatch, {key: "second thought"}, {key: "first thought"})
    fleet.start()
    assert fleet.record().current.by == "annotation"
    assert fleet.users()[key] == b"first thought"


def test_secrets_that_agree_are_no_proof(fleet, world):
    old = fleet.add(asks=ASK)
    fleet.start()
    fleet.operator_rotates()
    fleet.set_in_mongodb("mdb", DATABASE_ADMIN, old[DATABASE_ADMIN.password_key])
    fleet.reconcile()
    assert "rejects the new login of MONGODB_DATABASE_ADMIN" in world.found()["RotationFailed"]


def test_a_renamed_user_whose_old_login_still_works_is_no_proof(fleet, world, rs0, vault):
    store = InVault(fleet, vault)
    store.add()
    store.edit({BACKUP.user_key: f"renamed-{world.name}"})
    fleet.start()
    with rs0.as_member() as client:
        login = BACKUP.login(fleet.users())
        client.admin.command("createUser", login.username.decode(), pwd=login.password.decode(), roles=[])
    fleet.operator_rotates()
    fleet.reconcile()
    assert "still accepts the old login of MONGODB_BACKUP" in world.found()["RotationFailed"]


@pytest.mark.parametrize("undo", [False, True], ids=["finish", "undo"])
def test_recover_mends_one_that_stopped_halfway(fleet, world, rs0, undo):
    old = fleet.add(asks=ASK)
    fleet.start()
    new = fleet.users()
    fleet.operator_rotates(only=3)
    result = world.cli("recover", "mdb", "--yes", *["--undo-rotation"] * undo)
    assert result.exit_code == 0, result.output
    world.set_state("ready")
    fleet.later()
    goal = old if undo else new
    assert all_work(rs0, goal) is True
    assert fleet.users() == goal
    assert fleet.phase() == ("undone" if undo else "proven")


def test_an_undo_finds_its_way_in_by_the_kept_values_alone(fleet, world, rs0):
    old = fleet.add(asks=ASK)
    fleet.start()
    fleet.operator_rotates(only=5)
    assert world.cli("recover", "mdb", "--undo-rotation", "--yes").exit_code == 0
    assert all_work(rs0, old)


class Watched:
    """Holds the fleet to its rules after every write."""

    def __init__(self, fleet, limit):
        self.fleet, self.limit, self.lock = fleet, limit, threading.Lock()
        self.seen = {name: passwords(data) for name, data in fleet.in_mongodb.items()}
        self.most_at_once = self.kills = 0

    def check(self):
        with self.lock:
            listed = self.fleet.world.kube.each(SECRET, self.fleet.world.name)
            secrets = {secret.name: secret for secret in map(Secret.from_api, listed)}
            stored = {value for secret in secrets.values() for value in secret.data.values()}
            rotating = 0
            for name, accepted in self.fleet.in_mongodb.items():
                assert passwords(accepted) <= stored
                self.seen[name] |= passwords(secrets[f"{name}-users"].data)
                kept = secrets.get(f"{name}-reconciler-rotation")
                current = kept and record_in(kept.annotations, uid_in(kept)).current
                unsettled = passwords(secrets[f"{name}-users"].data) != passwords(accepted)
                rotating += bool(unsettled or (current and current.begun_at and not current.proven_at))
            self.most_at_once = max(self.most_at_once, rotating)
            assert rotating <= self.limit

    def replica(self, plane, seed, choose):
        """Passes that are each killed after one write, by a process that remembers nothing."""
        chance = random.Random(seed)
        with ApiProxy(plane) as proxy:
            while names := choose():
                name, function = chance.choice(names), chance.choice(["secret-wait", "secret-wait", "restore-guard"])
                proxy.fail_after_writes(1)
                try:
                    self.fleet.reconciler(function, kubeconfig=proxy.kubeconfig).reconcile(self.fleet.world.name, name)
                except Failure:
                    self.kills += 1
                    self.check()


def uid_in(kept):
    return kept.annotations[RECORD_KEY].partition('"uid":"')[2].partition('"')[0]


def test_twenty_clusters_two_replicas_and_a_kill_after_each_write(fleet, world, plane, rs0):
    fleet.settings["max_rotations"] = 2
    names = [f"db{index}" for index in range(19)]
    old = {name: fleet.add(name, ASK) for name in names}
    old["canary"] = fleet.add("canary", ASK | {"rotation-priority": "1"})
    watched = Watched(fleet, limit=2)

    def records():
        return {
            cluster.name: shown_on(cluster)
            for cluster in map(Cluster, world.kube.each(CLUSTER, world.name, metadata_only=True))
        }

    def run(choose):
        with ThreadPoolExecutor(2) as pool:
            for replica in [pool.submit(watched.replica, plane, seed, choose) for seed in range(2)]:
                replica.result()

    def rounds(among, count):
        turns = itertools.chain.from_iterable(itertools.repeat([[name] for name in among], count))
        run(lambda: next(turns, None))

    run(lambda: [name for name, record in records().items() if record.phase is None])
    fleet.ahead += timedelta(seconds=16)
    rounds(names, 1)
    run(lambda: records()["canary"].phase != "written" and ["canary"])
    with watched.lock:
        fleet.operator_rotates("canary", only=2)
    fleet.ahead += timedelta(minutes=11)
    run(lambda: records()["canary"].phase != "failed" and ["canary"])
    rounds(names, 2)
    assert all(fleet.users(name) == old[name] for name in names)

    assert world.cli("recover", "canary", "--yes").exit_code == 0
    fleet.in_mongodb["canary"] = fleet.users("canary")
    world.set_state("ready", "canary")
    fleet.reconcile("canary")
    assert world.cli("rotate", "canary", "--resume").exit_code == 0

    def unfinished():
        now = records()
        for name in [name for name, record in now.items() if record.phase == "written"]:
            with watched.lock:
                fleet.operator_rotates(name)
        # Those under way come up more often, as their events would bring them.
        left = [name for name, record in now.items() if record.phase != "proven"]
        return left[:3] + [name for name in left if now[name].phase != "requested"]

    run(unfinished)
    assert watched.most_at_once == 2
    assert watched.kills > 150
    assert {len(seen) for seen in watched.seen.values()} == {10}
    assert all(all_work(rs0, fleet.users(name)) for name in ("canary", names[0], names[-1]))
