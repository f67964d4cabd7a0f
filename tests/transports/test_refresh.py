"""Which ExternalSecrets a notification refreshes, and when."""

from datetime import UTC, datetime

import pytest

from psmdb_reconciler.engine import refresh
from psmdb_reconciler.engine.router import handle
from psmdb_reconciler.model.hints import StoreChanged
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET, SECRET_STORE, ExternalSecret
from tests.support.samples import OWN_USERS, external_secret

ARN = "arn:aws:secretsmanager:eu-west-1:111122223333:secret:team-a/users-Qx7Lp2"


def refreshes(proxy):
    return sum("/externalsecrets/" in path for _, path in proxy.writes)


@pytest.mark.parametrize(
    ("store", "provider", "changed", "expected"),
    [
        ("SecretStore", "aws", "team-a/users", 1),
        ("SecretStore", "aws", ARN, 1),
        ("SecretStore", "aws", "team-b/users", 0),
        ("SecretStore", "aws", "users", 0),
        ("ClusterSecretStore", "aws", "team-b/users", 1),
        ("ClusterSecretStore", "aws", "team-a/other", 0),
        ("ClusterSecretStore", "doppler", "team-b/users", 0),
        ("unreadable", "aws", "team-a/users", 1),
    ],
)
def test_a_stores_prefix_comes_before_the_key(world, proxy, store, provider, changed, expected):
    world.create_cluster(OWN_USERS)
    world.create(SECRET_STORE, "store", {"provider": {"aws": {"prefix": "team-a/"}}})
    reference = {"name": "store", "kind": store.replace("unreadable", "SecretStore")}
    world.create(EXTERNAL_SECRET, "supply", external_secret(remote="users") | {"secretStoreRef": reference})
    if store == "unreadable":
        proxy.forbid("/secretstores")
    handle(world.reconciler(kubeconfig=proxy.kubeconfig), StoreChanged(provider, "1", (changed,)))
    assert refreshes(proxy) == expected


@pytest.mark.parametrize(
    ("kind", "schedule", "duration", "expected"),
    [
        ("allow", "0 22 * * 1-5", "8h", True),
        ("allow", "0 22 * * 1-5", "4h", False),
        ("allow", "0 22 * * 0", "8h", False),
        ("allow", "0 3 ? * *", "1m", True),
        ("deny", "@daily", "3h30m", False),
        ("deny", "@daily", "2h", True),
        ("deny", "@every 1h", "1m", False),
        ("deny", "@daily", "soon", False),
    ],
)
def test_sync_windows_are_heeded(kind, schedule, duration, expected):
    windows = {"kind": kind, "windows": [{"schedule": schedule, "duration": duration}]}
    supplier = ExternalSecret({"metadata": {"name": "supply"}, "spec": external_secret(syncWindows=windows)})
    a_tuesday = datetime(2026, 12, 29, 3, 0, tzinfo=UTC)
    assert bool(supplier.refresh_annotations("token", a_tuesday)) == expected


@pytest.mark.parametrize(("seen_at", "expected"), [(1, 1), (2, 2), (None, 3)])
def test_a_request_that_a_cluster_external_secret_erases_is_repeated_until_it_is_seen(
    world, proxy, monkeypatch, seen_at, expected
):
    def stand_in_for_the_controllers(method, path):
        if method == "GET" and "/externalsecrets" in path and refreshes(proxy):
            world.kube.patch(EXTERNAL_SECRET, world.name, "supply", {"metadata": {"annotations": None}})
            if refreshes(proxy) == seen_at:
                world.kube.patch(
                    EXTERNAL_SECRET, world.name, "supply", {"status": {"syncedResourceVersion": "2"}}, "status"
                )

    owner = {"apiVersion": EXTERNAL_SECRET.api_version, "kind": "ClusterExternalSecret", "name": "all", "uid": "1"}
    world.create_cluster(OWN_USERS)
    world.create(EXTERNAL_SECRET, "supply", external_secret(), ownerReferences=[owner])
    monkeypatch.setattr(refresh, "_LOOK_AFTER_SECONDS", (0,))
    proxy.intercept = stand_in_for_the_controllers
    handle(world.reconciler(kubeconfig=proxy.kubeconfig), StoreChanged("aws", "1"))
    assert refreshes(proxy) == expected
