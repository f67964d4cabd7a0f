"""What a pass reads, holds and records must not grow with what lies around the cluster."""

import tracemalloc

import pytest

from psmdb_reconciler.engine import reconciler as reconciler_module
from psmdb_reconciler.engine.router import handle
from psmdb_reconciler.model.errors import Reread
from psmdb_reconciler.model.hints import WATCHED_KINDS, Sweep
from psmdb_reconciler.psmdb.kinds import SECRET, VOLUME_CLAIM
from psmdb_reconciler.psmdb.objects import PREFIX
from psmdb_reconciler.reads.cache import ObjectCache
from psmdb_reconciler.reads.live import ClusterSource
from tests.support.samples import OWN_USERS, custom_users, users

KEY = "mdb-mongodb-encryption-key"
MEGABYTE = b"x" * 1_000_000


def add_ready(world, operator, name, spec=None):
    world.put_secret(f"{name}-users", users())
    operator.reconcile(world.create_cluster({"secrets": {"users": f"{name}-users"}} | (spec or {}), name=name))
    world.set_state("ready", name)


def test_a_fault_is_confirmed_with_the_same_bytes_among_few_clusters_and_many(new_world, operator, proxy, monkeypatch):
    # Whether the gate is read again would otherwise depend on how long the passes take.
    for age in ("_INSTALLATION_MAX_AGE", "_INSTALLATION_MAX_AGE_IN_DOUBT"):
        monkeypatch.setattr(reconciler_module, age, 3600)

    def received_among(count):
        world = new_world("users")
        for number in range(count):
            add_ready(world, operator, f"mdb{number or ''}")
        world.add_volume_claim()
        reconciler = world.reconciler(kubeconfig=proxy.kubeconfig)
        reconciler.read_through(cache := ObjectCache(reconciler.kube))
        for kind in (*WATCHED_KINDS, VOLUME_CLAIM):
            cache.watching(kind, world.name, up=True)
        handle(reconciler, Sweep())
        # No watch tells this cache of the kept keys, which that sweep made.
        cache.forget(SECRET, world.name)

        def received_for_a_fault(secret, change):
            world.put_secret(secret, change)
            cache.changed(SECRET, world.secret(secret).raw)
            before = proxy.received
            reconciler.reconcile(world.name, "mdb")
            return proxy.received - before

        # The first time also learns that the namespace is too large to list.
        received_for_a_fault("mdb-users", {"MONGODB_BACKUP_PASSWORD": b"line\n"})
        received = received_for_a_fault("mdb-ssl", {"tls.key": b"garbled"})
        assert "CertificateInvalid" in world.found()
        return received

    assert received_among(20) <= 1.2 * received_among(10)


def test_a_function_with_no_cache_decides_again_only_what_changed_since_its_last_sweep(
    new_world, operator, monkeypatch
):
    world, decided, decide = new_world("users"), set(), reconciler_module.decide
    for name in ("mdb", "other"):
        add_ready(world, operator, name)
    world.add_volume_claim()
    reconciler = world.reconciler()

    def noting(function, snapshot):
        decided.add(snapshot.cluster.name)
        return decide(function, snapshot)

    def sweep():
        decided.clear()
        handle(reconciler, Sweep())
        return decided

    monkeypatch.setattr(reconciler_module, "decide", noting)
    sweep()
    sweep()
    assert sweep() == set()
    world.delete(SECRET, KEY)
    assert sweep() == {"mdb"}
    assert "EncryptionKeyLost" in world.found()


@pytest.mark.parametrize("arrived", [True, False])
def test_our_annotations_stay_small_beside_1500_custom_users(world, operator, arrived):
    spec = custom_users(1500)
    add_ready(world, operator, "mdb", spec)
    if arrived:
        for user in spec["users"]:
            secret = {"metadata": {"name": user["name"]}, "stringData": {"password": "a-good-password"}}
            world.kube.create(SECRET, world.name, secret)

    world.reconcile()

    ours = {key: value for key, value in world.cluster().annotations.items() if key.startswith(PREFIX)}
    assert sum(len(f"{key}{value}".encode()) for key, value in ours.items()) < 16 * 1024
    assert ("SecretMissing" in world.found()) != arrived


def test_a_pass_does_not_hold_the_large_values_that_it_has_no_use_for(world, operator):
    spec = custom_users(60)
    add_ready(world, operator, "mdb", spec)
    for user in spec["users"]:
        world.put_secret(user["name"], {"password": b"a-good-password", "archive": MEGABYTE})
    reconciler = world.reconciler()

    tracemalloc.start()
    reconciler.reconcile(world.name, "mdb")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert peak < 45_000_000
    assert world.status("secret-wait") == "Ready"


def test_a_large_value_is_read_when_it_is_needed_and_only_from_the_same_version(world):
    for name in ("steady", "changing"):
        world.put_secret(name, {"archive": MEGABYTE})
    source = ClusterSource(world.kube, world.name)
    steady, changing = source.secret("steady"), source.secret("changing")
    world.put_secret("changing", {"archive": MEGABYTE[1:]})

    assert steady.data["archive"] == MEGABYTE
    with pytest.raises(Reread):
        changing.data["archive"]


def test_without_the_right_to_list_secrets_each_is_read_by_name(world, proxy):
    world.put_secret("users", users())
    world.create_cluster(OWN_USERS)
    proxy.forbid("/secrets?")

    world.reconciler("secret-wait", kubeconfig=proxy.kubeconfig).reconcile(world.name, "mdb")

    assert world.status("secret-wait") == "Ready"
