"""Logins and mounts, on a real Vault."""

import json
from types import SimpleNamespace

import pytest

from psmdb_reconciler.clients import stores
from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.model.settings import Settings
from tests.support.services import call
from tests.support.waiting import eventually


def token_of(kubeconfig):
    return json.loads(kubeconfig.read_text())["users"][0]["user"]["token"]


@pytest.fixture
def as_pod(world, plane, vault, monkeypatch, tmp_path):
    """A role that may read one folder of a nested mount, and has not even the default policy."""

    def admin(path, method="POST", **body):
        return call(vault, method, f"/v1/{path}", json=body or None, headers={"X-Vault-Token": "root"})

    auth, mount = f"k8s-{world.name}", f"teams-{world.name}/kv"
    admin(f"sys/auth/{auth}", type="kubernetes")
    admin(
        f"auth/{auth}/config",
        kubernetes_host=plane.kube.configuration.host,
        kubernetes_ca_cert=(plane.directory / "apiserver.crt").read_text(),
        token_reviewer_jwt=token_of(plane.kubeconfig),
        disable_local_ca_jwt=True,
    )
    admin(f"sys/mounts/{mount}", type="kv", options={"version": "2"})
    admin(f"sys/policies/acl/{auth}", policy=f'path "{mount}/data/db/*" {{ capabilities = ["read"] }}')
    bound = {"bound_service_account_names": "reconciler", "bound_service_account_namespaces": world.name}
    admin(f"auth/{auth}/role/reconciler", token_policies=auth, token_no_default_policy=True, **bound)
    eventually(lambda: admin(f"{mount}/data/db/users", data={"a": "b"}).status == 200)
    (tmp_path / "token").write_text(token_of(plane.account_kubeconfig(world.name, "reconciler")))
    monkeypatch.setattr("psmdb_reconciler.clients.stores.vault._POD_TOKEN", tmp_path / "token")
    monkeypatch.delenv("VAULT_TOKEN")

    def read(path, role="reconciler"):
        settings = Settings(vault_address=vault.url, vault_role=role, vault_auth_mount=auth)
        return stores.read(f"vault://{path.replace('MOUNT', mount)}", settings)

    return SimpleNamespace(
        read=read,
        tokens=lambda: len(admin(f"sys/leases/lookup/auth/{auth}/login", "LIST").json()["data"]["keys"]),
        revoke=lambda: admin(f"sys/leases/revoke-prefix/auth/{auth}/login", sync=True),
    )


def test_a_nested_mount_is_read_and_a_refusal_makes_no_new_token(as_pod):
    assert as_pod.read("MOUNT/db/users") == ({"a": "b"}, "1")
    for path, cause in (("MOUNT/other/users", "denied"), ("secret/db/users", "denied"), ("MOUNT/db/none", "absent")):
        with pytest.raises(Unreachable, match=cause):
            as_pod.read(path)
    assert as_pod.tokens() == 1


def test_a_revoked_token_is_replaced(as_pod):
    as_pod.read("MOUNT/db/users")
    assert as_pod.revoke().status == 204
    assert as_pod.read("MOUNT/db/users")[0] == {"a": "b"}
    assert as_pod.tokens() == 1


def test_a_refused_login_names_the_role(as_pod):
    with pytest.raises(Unreachable, match=r"refused the login as role absent \(Vault answered 400\)"):
        as_pod.read("MOUNT/db/users", role="absent")


def test_a_mount_of_another_kind_is_named(vault):
    with pytest.raises(Unreachable, match="KV version 2"):
        stores.read("vault://cubbyhole/users", Settings(vault_address=vault.url))
