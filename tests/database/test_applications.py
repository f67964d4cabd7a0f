"""An application's Secret and its rotation, against a real mongod and real drivers."""

import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from pymongo.errors import OperationFailure

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.engine import driver
from psmdb_reconciler.psmdb.kinds import POD, SECRET
from tests.support.applications import (
    BINDING,
    Drivers,
    await_no_driver,
    mounted,
    pair_of,
    set_custom_users,
    start_pod,
    variable,
)
from tests.support.replica_set import LocalReplicaSet
from tests.support.rotation import Fleet
from tests.support.samples import tls_data
from tests.support.waiting import next_second

LOOPBACK = "127.0.0.1"
PASSWORDS = "mdb-custom-user-secret"


@pytest.fixture(scope="module")
def authority():
    return pki.new_authority("mdb", datetime.now(UTC))


@pytest.fixture(scope="module")
def ssl(authority):
    return tls_data(authority=authority)


@pytest.fixture(scope="module")
def rs0(ssl, tmp_path_factory):
    with LocalReplicaSet(tmp_path_factory.mktemp("mongodb"), "rs0", 1, ssl) as started:
        yield started


@pytest.fixture
def drivers(tmp_path, rs0):
    with Drivers(tmp_path) as made:
        yield made
    await_no_driver(rs0)


class Orders(Fleet):
    """One mongod serves all tests, so each has users of its own."""

    def begin(self, authority):
        self.first, self.second = (f"{self.world.name}_{letter}" for letter in "ab")
        self.world.put_secret("mdb-reconciler-ca", {"ca.crt": authority.certificate_pem, "ca.key": authority.key_pem})
        self.add(asks={"applications": f"orders={self.first}+{self.second}"}, spec=pair_of(self.first, self.second))
        self.settle()
        return self

    def settle(self, **later):
        self.ahead += timedelta(**later)
        set_custom_users(self.world, self._mongod)
        self.reconcile()
        if set_custom_users(self.world, self._mongod):
            self.reconcile()

    def ask(self):
        result = self.command("rotate", "mdb", "--application=orders", "--yes", "--timeout=0s")
        self.settle()
        return result

    def command(self, *arguments):
        return self.world.cli(*arguments, env={"PSMDB_RECONCILER_PROBES": "login"})

    @property
    def binding(self):
        return self.world.data(BINDING)

    @property
    def step(self):
        return self.record().of("orders").phase


@pytest.fixture
def orders(world, operator, rs0, ssl, authority):
    return Orders(world, operator, rs0, ssl).begin(authority)


def test_the_secret_alone_lets_a_driver_in_and_holds_no_members_identity(orders, world, drivers, ssl):
    binding = orders.binding

    assert world.secret(BINDING).raw["type"] == "servicebinding.io/mongodb"
    assert (binding["type"], binding["username"], binding["database"]) == (b"mongodb", orders.first.encode(), b"shop")
    assert drivers.can_log_in(binding)
    assert ssl["tls.key"] not in b"".join(binding.values())
    uri = b"mongodb://" + binding["uri"].partition(b"@")[2].replace(b"authSource=admin", b"authMechanism=MONGODB-X509")
    with pytest.raises(OperationFailure):
        drivers.connect(binding | {"uri": uri}).admin.command("listDatabases")


def test_a_rotation_keeps_the_old_login_until_its_last_holder_has_gone(orders, world, drivers):
    before = orders.binding
    start_pod(world, "api", variable(BINDING, "uri"))
    plan = " ".join(orders.ask().stdout.split())
    after = orders.binding

    assert f"The password of {orders.first} is held by Deployment/api (as a variable)" in plan
    assert (orders.step, after["username"]) == ("switched", orders.second.encode())
    orders.settle(hours=1)
    assert drivers.can_log_in(before)
    assert drivers.can_log_in(after)
    assert "kubectl rollout restart deployment api" in world.doctor("mdb")["ConsumerLagging"]["fix"]
    assert world.status("secret-wait") == "Ready"

    start_pod(world, "api", variable(BINDING, "uri"))
    orders.settle()
    orders.settle(minutes=9)
    assert drivers.can_log_in(before)
    orders.settle(minutes=2)
    assert orders.step == "proven"
    assert not drivers.can_log_in(before)
    assert drivers.can_log_in(after)
    assert orders.binding == after
    assert world.data(PASSWORDS)[orders.first] not in b"".join(after.values())


def test_a_client_of_no_known_pod_holds_it_even_with_an_empty_pool(orders, world, drivers, rs0):
    before = orders.binding
    client = drivers.connect(before, maxIdleTimeMS=1)
    orders.ask()
    orders.settle(hours=1)
    orders.settle(hours=1)

    assert orders.step == "switched"
    assert f"a client at {LOOPBACK}" in world.found()["ConsumerLagging"]
    client.close()
    await_no_driver(rs0)
    orders.settle()
    orders.settle(minutes=11)
    assert orders.step == "proven"


@pytest.mark.parametrize("options", [{}, {"appname": "own-name"}])
def test_a_pod_with_a_mounted_file_holds_it_until_a_server_shows_the_new_login(orders, world, drivers, options):
    start_pod(world, "worker", mounted(BINDING), LOOPBACK)
    orders.ask()
    orders.settle(hours=1)
    assert "Deployment/worker" in world.found()["ConsumerLagging"]

    next_second()
    drivers.connect(orders.binding, **options)
    orders.settle()
    assert orders.step == "proven"


def test_the_second_rotation_goes_back_to_the_first_user_with_another_password(orders, drivers):
    published = [orders.binding]
    for _ in range(2):
        orders.ask()
        orders.settle(minutes=11)
        assert orders.step == "proven"
        published.append(orders.binding)

    assert [binding["username"].decode() for binding in published] == [orders.first, orders.second, orders.first]
    assert [drivers.can_log_in(binding) for binding in published] == [False, False, True]


def test_the_idle_user_keeps_its_password_while_somebody_uses_it(orders, world, drivers):
    idle = world.data(PASSWORDS)[orders.second]
    drivers.connect(orders.binding, username=orders.second, password=idle.decode(), appname="by-hand")
    orders.ask()

    assert orders.step == "requested"
    assert world.data(PASSWORDS)[orders.second] == idle
    assert f"uses {orders.second}" in world.found()["ConsumerLagging"]


@pytest.mark.parametrize("minutes", [0, 11])
def test_an_undo_publishes_the_old_login_again_and_breaks_neither(orders, world, drivers, minutes, monkeypatch):
    before = orders.binding
    orders.ask()
    orders.settle(minutes=minutes)
    after = orders.binding
    # The operator acts while the command pauses. PyMongo's threads sleep too, so only this clock is replaced.
    clock = SimpleNamespace(monotonic=time.monotonic, sleep=lambda seconds: set_custom_users(world, orders._mongod))
    monkeypatch.setattr(driver, "time", clock)
    result = orders.command("recover", "mdb", "--undo-rotation", "--yes")

    assert result.exit_code == 0, result.output
    assert (orders.binding["username"], orders.binding["password"]) == (before["username"], before["password"])
    assert drivers.can_log_in(before)
    assert drivers.can_log_in(after)
    orders.settle()
    assert "RotationFailed" in world.found()
    assert orders.command("rotate", "mdb", "--resume").exit_code == 0
    orders.settle()
    assert not {"RotationFailed", "RotationReverted"} & world.found().keys()


def test_one_value_of_rotate_passwords_rotates_the_system_users_and_the_application_once(orders, world):
    world.annotate({"rotate-passwords": "audit", "rotate-applications": "orders"})
    orders.start()
    assert (orders.phase(), orders.step) == ("written", "requested")
    orders.finish()
    orders.settle()
    orders.settle(minutes=11)
    proven = orders.record().of("orders")
    orders.settle(days=1)

    assert proven.phase == "proven"
    assert orders.record().of("orders") == proven


def test_a_laggard_holds_no_rotation_of_the_system_users(orders, world):
    start_pod(world, "api", variable(BINDING, "uri"))
    orders.ask()
    world.annotate({"rotate-passwords": "audit"})
    orders.start()
    orders.finish()

    assert orders.step == "switched"


def test_a_deleted_secret_returns_with_the_user_that_was_published_last(orders, world, drivers):
    orders.ask()
    orders.settle(minutes=11)
    world.delete(SECRET, BINDING)
    # The server would refuse a certificate from the future.
    orders.settle(minutes=-11)

    assert orders.binding["username"] == orders.second.encode()
    assert drivers.can_log_in(orders.binding)


def test_a_manifest_that_brings_the_first_passwords_back_is_reported_and_followed(orders, world, drivers):
    first = world.data(PASSWORDS)
    orders.ask()
    orders.settle(minutes=11)
    start_pod(world, "api", variable(BINDING, "uri"))
    world.put_secret(PASSWORDS, first)
    orders.settle()

    assert orders.step == "undone"
    assert {"RotationReverted", "ConsumerStale"} <= world.found().keys()
    assert drivers.can_log_in(orders.binding)


class TestAChangeInPlace:
    @pytest.fixture
    def shop(self, world, operator, rs0, ssl):
        fleet, user = Fleet(world, operator, rs0, ssl), f"{world.name}_shop"
        reference = {"name": "shop", "key": "password"}
        world.put_secret("shop", {"password": b"the-first-password", "note": b"one"})
        fleet.add(spec={"users": [pair_of(user, "")["users"][0] | {"passwordSecretRef": reference}]})
        set_custom_users(world, rs0)
        fleet.user = user
        return fleet

    def change(self, world, rs0):
        next_second()
        world.put_secret("shop", {"password": b"the-second-password"})
        set_custom_users(world, rs0)

    def report(self, world):
        return world.report("--login")

    def test_a_variable_is_stale_until_its_workload_restarts(self, shop, world, rs0):
        start_pod(world, "api", variable("shop", "password"))
        shop.reconcile()
        world.put_secret("shop", {"note": b"two"})
        shop.reconcile()
        assert self.report(world).marks["applications"] == "ok"

        self.change(world, rs0)
        shop.reconcile()
        report = self.report(world)
        assert (report.status, report.marks["applications"]) == ("Blocked", "BROKEN")
        assert "kubectl rollout restart deployment api" in report.found["ConsumerStale"]["fix"]
        assert world.status("internal-sync") == "Blocked"

        start_pod(world, "api", variable("shop", "password"))
        shop.reconcile()
        assert (world.status("internal-sync"), self.report(world).marks["applications"]) == ("Ready", "ok")

    def test_a_file_is_in_doubt_until_its_pod_logs_in_and_an_error_while_it_fails(self, shop, world, rs0):
        start_pod(world, "worker", mounted("shop"), LOOPBACK)
        shop.reconcile()
        self.change(world, rs0)
        assert self.report(world).found["ConsumerStale"]["severity"] == "warning"

        next_second()
        with rs0.client(0, username=shop.user, password="the-first-password") as client:
            with pytest.raises(OperationFailure):
                client.admin.command("ping")
            assert self.report(world).found["ConsumerStale"]["severity"] == "error"
        next_second()
        with rs0.client(0, username=shop.user, password="the-second-password") as client:
            client.admin.command("ping")
        shop.reconcile()
        assert "ConsumerStale" not in self.report(world).found
        assert "ConsumerStale" not in world.report().found

    @pytest.mark.parametrize(
        ("name", "is_shown"), [("billing-api", True), ("the-second-password", False), ("Ab3\nFAKE $(x)", False)]
    )
    def test_a_client_from_elsewhere_is_named_by_its_address(self, shop, world, rs0, name, is_shown):
        with rs0.client(0, username=shop.user, password="the-first-password", appname=name) as client:
            client.admin.command("ping")
            plan = world.cli("rotate", "mdb", f"--custom-user={shop.user}", "--dry-run", "--probes=login").stdout
            self.change(world, rs0)
            world.delete(SECRET, "shop")
            world.put_secret("shop", {"password": b"the-third-password"})
            next_second()
            self.change(world, rs0)
            shop.reconcile()
            message = self.report(world).found["ConsumerStale"]["message"]

        assert f"a client at {LOOPBACK}" in " ".join(plan.split())
        assert f"A client at {LOOPBACK}" in message
        assert (name in message) == is_shown
        assert name not in str(world.cluster().annotations) + str(world.events())

    def test_an_annotation_names_the_holder_before_the_password_is_written(self, shop, world):
        start_pod(world, "api", variable("shop", "password"))
        start_pod(world, "report", variable("mdb-users", "MONGODB_DATABASE_ADMIN_PASSWORD"))
        before = shop.users()
        world.annotate({"rotate-passwords": "first", "rotate-custom-users": shop.user})
        shop.reconcile()

        assert shop.users() == before
        assert all(name in world.found()["RotationBreaksConsumer"] for name in ("Deployment/api", "Deployment/report"))
        shop.later()
        (event,) = (event for event in world.events() if event["reason"] == "RotationBreaksConsumer")
        assert "Deployment/api, Deployment/report" in event["message"]
        world.delete(POD, "api-5d9-0")
        assert "Deployment/report" in world.found()["ConsumerStale"]
