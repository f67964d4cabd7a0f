"""What `run` keeps in memory must save reads, and never hide a change."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from psmdb_reconciler.engine import reconciler as reconciler_module
from psmdb_reconciler.engine.router import handle
from psmdb_reconciler.entrypoints.embedded import Embedded
from psmdb_reconciler.gate.policy import label_for
from psmdb_reconciler.model.hints import WATCHED_KINDS, ObjectChanged, Sweep
from psmdb_reconciler.psmdb.kinds import CLUSTER, NAMESPACE, SECRET, STATEFUL_SET, VOLUME_CLAIM
from psmdb_reconciler.reads.cache import ObjectCache
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support.samples import OWN_USERS, PMM2, external_secret, users
from tests.support.waiting import eventually

KEY = "mdb-mongodb-encryption-key"


def add_ready(world, operator, name, secret=None):
    world.put_secret(secret := secret or f"{name}-users", users())
    operator.reconcile(world.create_cluster({"secrets": {"users": secret}}, name=name))
    world.set_state("ready", name)


@pytest.fixture
def deaf(request, new_world, operator, proxy, monkeypatch):
    """A reconciler with a warm cache whose watches seem up, and deliver nothing."""
    world, decided, decide = new_world("users"), set(), reconciler_module.decide
    add_ready(world, operator, "mdb", "users")
    add_ready(world, operator, "other")
    world.add_volume_claim()
    reconciler = world.reconciler(kubeconfig=proxy.kubeconfig)
    reconciler.read_through(cache := ObjectCache(reconciler.kube))
    for kind in (*WATCHED_KINDS, VOLUME_CLAIM):
        cache.watching(kind, None if getattr(request, "param", "") == "everywhere" else world.name, up=True)
    monkeypatch.setattr(
        reconciler_module,
        "decide",
        lambda function, snapshot: decided.add(snapshot.cluster.name) or decide(function, snapshot),
    )

    def sweep():
        decided.clear()
        handle(reconciler, Sweep())
        return sorted(decided)

    assert [sweep() for _ in range(3)][-1] == []
    return SimpleNamespace(world=world, reconciler=reconciler, cache=cache, sweep=sweep)


LOST = {
    "a Secret is deleted": (lambda world: world.delete(SECRET, KEY), "EncryptionKeyLost"),
    "a Secret changes": (lambda world: world.put_secret("mdb-ssl", {"tls.key": b"garbled"}), "CertificateInvalid"),
    "a Secret appears": (
        lambda world: world.put_secret("mdb-secrets", users("helm"), labels={"app.kubernetes.io/managed-by": "Helm"}),
        "UnusedUsersSecret",
    ),
    "the cluster changes": (lambda world: world.annotate({"mode": "wrong"}), "AnnotationInvalid"),
    "a cluster that shares a Secret appears": (
        lambda world: world.create_cluster(OWN_USERS, name="new"),
        "SharedUsersSecret",
    ),
    "a supplier fails": (
        lambda world: world.create(
            EXTERNAL_SECRET, "supply", external_secret(), {"conditions": [{"type": "Ready", "status": "False"}]}
        ),
        "SecretSyncFailed",
    ),
    "the namespace loses its label": (
        lambda world: world.kube.patch(
            NAMESPACE, None, world.name, {"metadata": {"labels": {label_for("users"): None}}}
        ),
        "NamespaceNotGated",
    ),
}


@pytest.mark.parametrize("deaf", ["by namespace", "everywhere"], indirect=True)
@pytest.mark.parametrize("case", LOST)
def test_one_sweep_finds_what_no_event_told(deaf, case):
    change, code = LOST[case]
    assert code not in deaf.world.found()
    change(deaf.world)
    deaf.sweep()
    assert code in deaf.world.found()


def test_a_sweep_decides_only_what_changed_and_reads_no_value_that_it_has(deaf, proxy):
    deaf.world.put_secret("unrelated", {"a": b"b"})
    deaf.world.put_secret("users", {"NOTE": b"new"})
    proxy.requests.clear()
    assert deaf.sweep() == ["mdb"]
    assert [path.rpartition("/")[2] for _, path in proxy.requests if "/secrets/" in path][:1] == ["users"]
    assert not any("other" in path for _, path in proxy.requests)


def test_a_decision_is_kept_no_longer_than_a_proof_and_not_beside_a_fault(deaf):
    deaf.reconciler.clock = lambda: datetime.now(UTC) + timedelta(seconds=901)
    # The first sweep renews the states, and the second keeps its decisions about those.
    assert [deaf.sweep() for _ in range(3)] == [["mdb", "other"], ["mdb", "other"], []]
    deaf.world.set_state("initializing")
    assert [deaf.sweep() for _ in range(3)][-1] == ["mdb"]


def test_a_namespace_that_can_be_read_again_is_not_left_unknown(deaf, proxy):
    proxy.forbid()
    deaf.sweep()
    proxy.heal()
    deaf.sweep()
    assert [result.status for *_, result in deaf.reconciler.results.rows()] == ["Unverified", "Unverified"]


def test_a_stale_absence_raises_no_alarm(deaf):
    world, key = deaf.world, deaf.world.secret(KEY)
    world.delete(SECRET, KEY)
    deaf.cache.forget(SECRET, world.name)
    deaf.cache.read_secrets(world.name, [KEY], list)
    world.put_secret(KEY, key.data)
    deaf.reconciler.reconcile(world.name, "mdb")
    assert "EncryptionKeyLost" not in [event["reason"] for event in world.events()]


def test_a_repair_does_not_rest_on_a_stale_secret(deaf, proxy):
    world = deaf.world
    world.put_secret("pmm", {"PMM_SERVER_API_KEY": b"revoked"})
    deaf.cache.read_secrets(world.name, ["pmm"], lambda: [world.secret("pmm").raw])
    world.put_secret("pmm", {"PMM_SERVER_API_KEY": b"current"})
    world.patch_spec(PMM2)
    world.annotate({"pmm-secret": "pmm"})
    deaf.cache.changed(CLUSTER, world.cluster().obj)
    proxy.requests.clear()
    deaf.reconciler.reconcile(world.name, "mdb")
    assert world.data("users")["PMM_SERVER_API_KEY"] == b"current"
    assert sum(path.endswith("/secrets/users") for _, path in proxy.writes) == 1


def test_a_change_during_a_read_is_not_overwritten_by_it(deaf):
    world, old = deaf.world, deaf.world.secret("users").raw

    def overtaken():
        world.put_secret("users", {"NOTE": b"new"})
        deaf.cache.changed(SECRET, world.secret("users").raw)
        return [old]

    deaf.cache.read_secrets(world.name, ["users"], overtaken)
    assert deaf.cache.held_secret(world.name, "users") is None
    older, shelf = world.kube.get(STATEFUL_SET, world.name, "mdb-rs0"), deaf.cache.shelf(STATEFUL_SET, world.name)
    world.roll()
    for obj in (newer := world.kube.get(STATEFUL_SET, world.name, "mdb-rs0"), older):
        deaf.cache.changed(STATEFUL_SET, obj)
    assert shelf.entries["mdb-rs0"].unpacked() == newer


def test_without_its_watch_a_kind_is_read_live(deaf):
    deaf.cache.watching(EXTERNAL_SECRET, deaf.world.name, up=False)
    LOST["a supplier fails"][0](deaf.world)
    deaf.reconciler.reconcile(deaf.world.name, "mdb")
    assert "SecretSyncFailed" in deaf.world.found()


def test_a_change_costs_few_calls_and_one_that_cannot_matter_none(new_world, operator, proxy, request):
    world = new_world("users")
    add_ready(world, operator, "mdb", "users")
    service = Embedded(world.reconciler(kubeconfig=proxy.kubeconfig), 0)
    request.addfinalizer(service.stop)
    # Watches that went on would dial the proxy's port when a later test has it.
    request.addfinalizer(lambda: setattr(service.forwarder, "_scopes", []))
    # A watch that begins late starts a sweep, whose calls would be counted.
    service.forwarder._on_sweep = lambda: None
    service.start()
    proxy.await_watches(len((*WATCHED_KINDS, VOLUME_CLAIM)))
    service.accept(Sweep())

    def calls_for(change):
        eventually(lambda: service.results.swept_at and not len(service.queue))
        proxy.requests.clear()
        change()
        latest = world.cluster().obj["metadata"]["resourceVersion"]
        shelf = service._reconciler.cache.shelf(CLUSTER, world.name)
        eventually(lambda: shelf.entries["mdb"].version >= int(latest) and not len(service.queue))
        return [
            call
            for call in proxy.requests
            if "watch=1" not in call[1] and "limit=1" not in call[1].split("?")[-1].split("&")
        ]

    def break_users():
        world.kube.patch(SECRET, world.name, "users", {"data": {"MONGODB_BACKUP_PASSWORD": None}})
        eventually(lambda: world.status("secret-wait") != "Ready")

    eventually(lambda: world.status("tls"))
    calls_for(lambda: None)
    assert calls_for(lambda: world.kube.patch(CLUSTER, world.name, "mdb", {"status": {"ready": 2}}, "status")) == []
    calls = calls_for(break_users)
    assert len(calls) <= 8
    assert not any(method == "GET" and CLUSTER.plural in path for method, path in calls)


def test_a_stateless_function_reads_whole_only_the_clusters_that_share_the_secret(new_world, operator, proxy):
    world = new_world("users")
    for name in "abcdef":
        world.create_cluster({"secrets": {"users": f"for-{name}"}}, name=name)
    handle(world.reconciler(), Sweep())
    # Its record is now out of date.
    world.kube.patch(CLUSTER, world.name, "b", {"spec": {"secrets": {"users": "for-a"}}})
    function, whole = world.reconciler("secret-wait", kubeconfig=proxy.kubeconfig), set()
    pages = function.kube.pages

    def recorded(kind, namespace, **options):
        # The one listing with a limit only learns that the namespace is not small.
        if kind == CLUSTER and not options.get("metadata_only") and "limit" not in options:
            whole.add(options.get("fieldSelector", "all").removeprefix("metadata.name="))
        return pages(kind, namespace, **options)

    function.kube.pages = recorded
    handle(function, ObjectChanged("v1", "Secret", world.name, "for-a"))
    assert whole == {"a", "b"}
    assert ["SharedUsersSecret" in world.found(name) for name in "abc"] == [True, True, False]


def test_large_objects_are_listed_in_small_pages(world):
    for number in range(12):
        world.put_secret(f"large-{number}", {"value": b"x" * 900_000})
    sizes = [len(page["items"]) for page in world.kube.pages(SECRET, world.name)]
    assert sum(sizes) == 12
    assert max(sizes) == 3
