"""Slips and coincidences around an application's rotation, each played out once."""

import copy
from contextlib import ExitStack

import pytest

from psmdb_reconciler.rotation.record import stored_in
from tests.simulation.product import commands, servers
from tests.simulation.shape import Shape
from tests.simulation.simulation import Simulation
from tests.simulation.world import applications
from tests.simulation.world.api import annotations_of, encoded
from tests.simulation.world.certificates import signer_in
from tests.simulation.world.clock import MINUTE
from tests.simulation.world.names import BINDING, PAIR, PAIRING, USERS
from tests.support.applications import pod_manifest, variable

FAR_WINDOW = "0 2 * * 6 for 3h"
BUNDLE = (
    {"volumeMounts": [{"name": "ca", "mountPath": "/ca"}]},
    [{"name": "ca", "configMap": {"name": "mdb-ca-bundle"}}],
)


class Shop:
    """One simulated cluster, with only the named ones of the simulation's workloads."""

    def __init__(self, simulation, workloads):
        self.simulation, self.world, self.tenant = simulation, simulation.world, simulation.tenants["shop"]
        self.site = self.tenant.site
        self.wait(5)
        for name in self.site.workloads.keys() - set(workloads):
            applications.restart(self.world, self.site, self.site.workloads.pop(name))
        self.site.logins = []

    def wait(self, *minutes):
        for length in minutes:
            self.simulation.functions.sweep_soon()
            self.simulation.pass_time(length * MINUTE)

    def annotate(self, **asks):
        self.world.clock.advance(1)
        for name, value in asks.items():
            self.tenant.annotate(name.replace("_", "-"), value)

    def set_passwords(self, **passwords):
        self.world.clock.advance(1)
        data = {f"{user}-password": password for user, password in passwords.items()}
        self.world.api.patch("secrets", "shop", PAIR, {"data": encoded(data)}, "kubectl-edit")

    def start_api(self, reads=None):
        """A pod that never connects, so only what it reads can show what it holds."""
        self.world.clock.advance(2)
        manifest = pod_manifest("api", reads or variable(BINDING, "uri"), self.world.clock.stamp_in(1), "10.9.0.1")
        status, name = manifest.pop("status"), manifest["metadata"]["name"]
        if self.site.get("pods", name):
            self.world.api.delete("pods", "shop", name, "kubectl")
        self.world.api.create("pods", "shop", manifest, "kube-controller-manager")
        self.world.api.patch("pods", "shop", name, {"status": status}, "kubelet", "status")
        self.wait(1)

    def give_a_role(self, index):
        users = copy.deepcopy(self.site.spec("users"))
        users[index]["roles"].append({"name": "read", "db": "reports"})
        self.tenant.edit_spec({"users": users})
        self.wait(1)

    def add_billing(self, applications=f"{PAIRING},billing=billing_c+billing_d"):
        self.set_passwords(c=self.world.new_password(), d=self.world.new_password())
        references = {letter: {"name": PAIR, "key": f"{letter}-password"} for letter in "cd"}
        roles = [{"name": "read", "db": "billing"}]
        more = [{"name": f"billing_{one}", "roles": roles, "passwordSecretRef": references[one]} for one in "cd"]
        self.tenant.edit_spec({"users": self.site.spec("users") + more})
        self.annotate(applications=applications)
        self.wait(2)

    def run(self, command):
        return commands.run(self.simulation, self.site, *command.split())

    def switch(self, application="orders"):
        self.run(f"rotate mdb --application={application} --yes --timeout=0s")
        self.wait(3)

    def rotate(self):
        self.switch()
        self.wait(12, 2)
        assert self.phase() == "proven"

    def phase(self, application="orders"):
        return stored_in(annotations_of(self.site.cluster)).of(application).phase

    @property
    def login(self):
        data = self.site.data(BINDING)
        return data["username"], data["password"]

    def works(self, login):
        return self.site.accepts(self.site.home, login)

    def doctor(self):
        """The status, and each finding as its code and object."""
        (report,) = self.run("doctor mdb --login -o json").clusters("shop")
        return report["status"], {f"{found['code']} {found['object']}" for found in report["findings"]}


@pytest.fixture
def open_shop():
    with ExitStack() as stack:

        def opened(*workloads, **shape):
            simulation = Simulation(Shape(**{"applications": True, "backups": False} | shape))
            return Shop(stack.enter_context(simulation), workloads)

        yield opened


class TestAnUndo:
    def test_takes_back_the_rotation_that_wrote_last_though_it_began_first(self, open_shop):
        shop = open_shop("once")
        old = shop.login
        shop.switch()
        shop.run("rotate mdb --yes")
        system = shop.site.data(USERS)
        applications.restart(shop.world, shop.site, shop.site.workloads["once"])
        shop.wait(3, 12, 2)
        assert not shop.works(old)

        assert shop.run("recover mdb --undo-rotation --yes").code == 0
        assert (shop.login, shop.works(old), shop.site.data(USERS)) == (old, True, system)

    def test_can_be_told_to_take_back_the_system_users(self, open_shop):
        shop = open_shop()
        system = shop.site.data(USERS)
        shop.run("rotate mdb --yes")
        shop.rotate()
        published = shop.login

        assert shop.run("recover mdb --undo-rotation --system-users --yes").code == 0
        assert (shop.site.data(USERS), shop.login) == (system, published)

    def test_does_not_fall_back_on_the_system_users_after_a_cancelled_request(self, open_shop):
        shop = open_shop()
        shop.run("rotate mdb --yes")
        system = shop.site.data(USERS)
        shop.rotate()
        shop.annotate(rotation_window=FAR_WINDOW)
        shop.switch()
        shop.run("rotate mdb --cancel")
        result = shop.run("recover mdb --undo-rotation --yes")

        assert (result.code, shop.site.data(USERS)) == (2, system)
        assert "a later request" in result.stderr

    def test_is_refused_once_the_old_password_is_lost(self, open_shop):
        shop = open_shop()
        shop.rotate()
        shop.world.api.delete("secrets", "shop", "mdb-reconciler-rotation", "kubectl")
        result = shop.run("recover mdb --undo-rotation --yes")

        assert (result.code, shop.works(shop.login)) == (2, True)
        assert "no longer keeps the old password" in result.stderr

    def test_is_refused_once_the_application_has_other_users(self, open_shop):
        shop = open_shop()
        shop.rotate()
        shop.add_billing(applications="orders=billing_c+billing_d")
        result = shop.run("recover mdb --undo-rotation --yes")

        assert (result.code, shop.login[0]) == (2, b"billing_c")
        assert "other users" in result.stderr

    def test_leaves_no_alarm_about_a_pod_that_never_left_the_old_login(self, open_shop):
        shop = open_shop("once")
        shop.start_api()
        shop.switch()
        shop.run("recover mdb --undo-rotation --yes")
        shop.run("rotate mdb --resume")
        shop.wait(5)

        assert shop.doctor()[0] == "Ready"


def test_a_new_password_for_another_application_in_the_same_secret_makes_no_pod_stale(open_shop):
    shop = open_shop()
    shop.add_billing()
    shop.rotate()
    shop.start_api()
    shop.switch()
    shop.switch("billing")

    assert (shop.phase(), shop.phase("billing"), shop.doctor()[0]) == ("switched", "switched", "Ready")


def test_a_pod_that_reads_the_secret_of_an_applications_earlier_name_keeps_its_login(open_shop):
    shop = open_shop()
    shop.rotate()
    shop.start_api()
    held = shop.login
    shop.annotate(applications=PAIRING.replace("orders=", "shop="))
    shop.wait(2)
    shop.switch("shop")
    shop.wait(15)

    assert shop.works(held)
    assert "ConsumerLagging Deployment/api" in shop.doctor()[1]


def test_such_a_pod_is_an_error_once_its_password_is_changed_by_hand(open_shop):
    shop = open_shop()
    shop.annotate(applications=None)
    shop.set_passwords(a=shop.world.new_password())
    shop.wait(2)
    shop.start_api()
    status, found = shop.doctor()

    assert (status, "ConsumerStale Deployment/api" in found) == ("Blocked", True)


def test_a_client_with_a_name_of_its_own_is_cleared_by_its_login_after_a_change_in_place(open_shop):
    shop = open_shop("unmarked")
    shop.set_passwords(a=shop.world.new_password())
    shop.wait(5, 5)

    assert shop.doctor()[0] == "Ready"


def test_a_request_outlasts_a_minute_in_which_the_users_differ(open_shop):
    shop = open_shop()
    shop.annotate(rotation_window=FAR_WINDOW, rotate_applications="orders", rotate_passwords="audit")
    shop.wait(2)
    shop.give_a_role(0)
    shop.give_a_role(1)
    shop.annotate(rotation_window=None)
    shop.wait(5, 12, 2)

    assert shop.phase() == "proven"


def test_a_rotation_is_not_proven_while_one_member_does_not_answer(open_shop, monkeypatch):
    shop = open_shop()
    shop.switch()
    before, connect = shop.site.data(PAIR), servers.MongoClient._connect

    def time_out_after_the_last_write(client):
        if shop.site.data(PAIR) != before and client._member.pod["metadata"]["name"].endswith("-1"):
            raise servers.ServerSelectionTimeoutError("timed out")
        connect(client)

    with monkeypatch.context() as patched:
        patched.setattr(servers.MongoClient, "_connect", time_out_after_the_last_write)
        shop.wait(12, 2)
        assert shop.phase() == "retiring"
    shop.wait(2)
    assert shop.phase() == "proven"


def test_a_restore_is_not_blamed_on_the_workloads(open_shop):
    shop = open_shop("reloaded", backups=True)
    shop.simulation.take("back_up", then=5 * MINUTE)
    shop.rotate()
    shop.simulation.take("restore", then=10 * MINUTE)
    _, found = shop.doctor()

    assert f"LoginRejected Secret/{BINDING}" in found
    assert "ConsumerStale Deployment/reloaded" not in found


def test_a_ca_rotation_waits_for_a_pod_that_started_before_the_bundle_could_be_published(open_shop):
    shop = open_shop(applications=False, certificate="builtin")
    shop.annotate(publish_ca="true")
    shop.wait(1)
    shop.simulation.interference.forbidden = {("shop", "configmaps", "write")}
    shop.annotate(rotate_ca="first")
    shop.wait(10)
    shop.start_api(BUNDLE)
    held = shop.site.get("configmaps", "mdb-ca-bundle")["data"]["ca.crt"].encode()
    shop.simulation.interference.forbidden = set()
    shop.wait(15)
    assert signer_in(held, shop.site.tls.server)

    shop.start_api(BUNDLE)
    shop.wait(15)
    assert not signer_in(held, shop.site.tls.server)
