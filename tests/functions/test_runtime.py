import json

import pytest

from psmdb_reconciler.engine.executor import Executor
from psmdb_reconciler.engine.prober import WayToMongoDb
from psmdb_reconciler.model.actions import WakeOperator
from psmdb_reconciler.model.errors import Failure, GiveUp
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.kinds import CLUSTER, SECRET
from psmdb_reconciler.psmdb.objects import PREFIX
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support.samples import OWN_USERS, PMM2, external_secret, users

EAGER = {"mode": "auto", "generate": "users", "tls-issuer": "builtin"}


def test_the_stored_state_has_the_documented_shape(world):
    cluster = world.create_cluster(OWN_USERS)
    world.reconcile()
    state = json.loads(world.cluster().annotations[PREFIX + "state.secret-wait"])
    assert state["v"] == 1
    assert state["status"] == "Waiting"
    assert state["uid"] == cluster.uid
    assert state["since"].endswith("Z")
    assert state["findings"][0]["code"] == "SecretMissing"
    assert world.cluster().spec == cluster.spec
    assert "finalizers" not in world.cluster().obj["metadata"]


@pytest.mark.parametrize("why", ["read-only", "disabled", "terminating"])
def test_no_pass_writes(world, proxy, why):
    world.create_cluster(asks=EAGER | ({"mode": why} if why == "disabled" else {}), finalizers=["example.test/hold"])
    if why == "terminating":
        world.delete(CLUSTER, "mdb")
    world.reconcile(kubeconfig=proxy.kubeconfig, read_only=why == "read-only")
    assert proxy.requests
    assert proxy.writes == []


@pytest.mark.parametrize(
    "edit",
    [
        "",
        "{not json",
        "[]",
        "[" * 5000,
        '{"v":1,"status":"Ready","since":"2020-01-01T00:00:00Z","uid":"of a backed-up cluster","findings":[]}',
        '{"v":1,"status":7,"since":"2020-01-01T00:00:00Z","uid":"UID","findings":"<ü&\u2028>","probed":{"findings":[{}]}}',
        '{"v":1,"status":["Ready"],"since":"0001-01-01T00:00:00+23:00","uid":"UID"}',
    ],
)
def test_a_hand_edited_state_is_rebuilt(world, edit):
    cluster = world.create_cluster(OWN_USERS)
    world.annotate({"state.secret-wait": edit.replace("UID", cluster.uid)})
    world.reconcile()
    assert world.status("secret-wait") == "Waiting"
    assert not world.state("secret-wait")["since"].startswith("2020")


def test_state_lands_though_the_status_changes_before_every_write(world, proxy):
    world.create_cluster(OWN_USERS)

    def write_status(method, path):
        if method == "PATCH":
            world.set_state("error", message=str(len(proxy.requests)))

    proxy.intercept = write_status
    world.reconcile(kubeconfig=proxy.kubeconfig)
    assert [method for method, _ in proxy.writes] == ["PATCH", "POST"]


def test_a_slow_old_pass_does_not_have_the_last_word(world, proxy):
    world.create_cluster(OWN_USERS)

    def overtake(method, path):
        if method == "PATCH":
            proxy.heal()
            world.put_secret("users", users())
            world.reconcile()

    proxy.intercept = overtake
    world.reconcile(kubeconfig=proxy.kubeconfig)
    assert world.status("secret-wait") == "Ready"


@pytest.mark.parametrize("recreated", [False, True])
def test_a_secret_that_changes_under_a_write_is_read_again(world, proxy, recreated):
    world.put_secret("users", users())
    world.put_secret("pmm", {"PMM_SERVER_API_KEY": b"key"})
    world.create_cluster(OWN_USERS | PMM2, {"pmm-secret": "pmm"})

    def take_over(method, path):
        if method == "PATCH":
            proxy.heal()
            if recreated:
                world.delete(SECRET, "users")
            world.put_secret("users", users(), labels={"reconcile.external-secrets.io/managed": "true"})

    proxy.intercept = take_over
    world.reconcile(kubeconfig=proxy.kubeconfig)
    assert world.data("users") == users()


@pytest.mark.parametrize(
    ("verb", "status", "code"), [("GET", "Unknown", "ReadFailed"), ("POST", "Blocked", "WriteFailed")]
)
def test_what_is_forbidden_is_reported(world, proxy, verb, status, code):
    world.create_cluster(asks=EAGER)
    proxy.intercept = lambda method, path: (403, {}) if method == verb and "/secrets" in path else None
    world.reconcile(kubeconfig=proxy.kubeconfig)
    assert world.status("secret-wait") == status
    assert world.status("tls") == status
    assert "403" in world.found()[code]


def test_a_state_that_another_pass_wrote_meanwhile_is_not_replaced_unread(world, proxy):
    world.create_cluster(OWN_USERS)
    world.reconcile()
    world.put_secret("users", users(MONGODB_BACKUP_PASSWORD=b""))

    def overtake(method, path):
        if method == "PATCH":
            proxy.heal()
            world.put_secret("users", users())
            world.reconcile()
            # The older pass dies after this write, so only the write's own condition can protect the newer state.
            proxy.intercept = lambda method, path: (500, {})

    proxy.intercept = overtake
    with pytest.raises(Failure):
        world.reconcile(kubeconfig=proxy.kubeconfig)
    assert world.status("secret-wait") == "Ready"


@pytest.mark.parametrize("meanwhile", ["annotated", "recreated", "deleted"])
def test_a_first_state_lands_only_on_the_cluster_as_it_was_read(world, proxy, meanwhile):
    world.create_cluster(OWN_USERS, finalizers=["example.test/hold"] if meanwhile == "deleted" else [])

    def change(method, path):
        if method == "PATCH":
            if meanwhile == "annotated":
                world.annotate({"mode": "disabled"})
            else:
                world.delete(CLUSTER, "mdb")
            if meanwhile == "recreated":
                world.create_cluster(OWN_USERS)
            proxy.intercept = lambda method, path: (500, {})

    proxy.intercept = change
    with pytest.raises(Failure):
        world.reconcile(kubeconfig=proxy.kubeconfig)
    assert world.cluster().annotations == ({PREFIX + "mode": "disabled"} if meanwhile == "annotated" else {})


@pytest.mark.parametrize("meanwhile", ["disabled", "deleted", "no longer asked", "a supplier appears"])
def test_a_write_rests_on_the_objects_as_they_are_and_not_as_they_were_decided_on(world, proxy, meanwhile):
    world.create_cluster(OWN_USERS, {"generate": "users"}, finalizers=["example.test/hold"])
    change = {
        "disabled": lambda: world.annotate({"mode": "disabled"}),
        "deleted": lambda: world.delete(CLUSTER, "mdb"),
        "no longer asked": lambda: world.annotate({"generate": None}),
        "a supplier appears": lambda: world.create(EXTERNAL_SECRET, "supply", external_secret()),
    }[meanwhile]

    def after_the_decision(method, path):
        if CLUSTER.plural in path and any(CLUSTER.plural in earlier for _, earlier in proxy.requests):
            proxy.heal()
            change()

    proxy.intercept = after_the_decision
    world.reconcile(kubeconfig=proxy.kubeconfig)
    assert world.secrets() == {}


@pytest.mark.parametrize(("settings", "asks"), [({"read_only": True}, {}), ({}, {"mode": "disabled"})])
def test_the_executor_itself_refuses_when_read_only_or_disabled(world, proxy, settings, asks):
    cluster = world.create_cluster(asks=asks)
    reconciler = world.reconciler(kubeconfig=proxy.kubeconfig, **settings)
    with pytest.raises(GiveUp):
        Executor(reconciler.kube, WayToMongoDb()).apply(
            Snapshot(reconciler.view(world.name), cluster), WakeOperator(cluster)
        )
    assert proxy.writes == []


def test_doctor_passes_on_a_write_that_the_function_could_not_make(world, proxy):
    world.put_secret("users", users())
    world.create_cluster(OWN_USERS, {"tls-issuer": "builtin"})
    proxy.forbid("/secrets", "POST")
    world.reconcile(kubeconfig=proxy.kubeconfig)
    assert "Recorded by tls" in world.doctor()["WriteFailed"]["message"]
