"""Against a real Vault, and against moto in place of Secrets Manager."""

import json

import pytest

from psmdb_reconciler.clients.stores import aws_secrets_manager
from psmdb_reconciler.psmdb.kinds import Kind
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support.http import serving
from tests.support.samples import INTERNAL, OWN_USERS, PMM2, external_secret, users
from tests.support.services import call

ALLOWED = ("vault://secret/{namespace}/*", "aws-secretsmanager://psmdb/{namespace}/*")


def as_text(data):
    return {key: value.decode() for key, value in data.items()}


class Store:
    def __init__(self, world, url, put, **settings):
        self.put = put
        self._world, self._settings = world, {"probes": ("store",), "allowed_store_paths": ALLOWED, **settings}
        world.create_cluster(OWN_USERS, {"users-source": url})

    def sweep(self, **settings):
        self._world.reconcile(poll=True, **self._settings | settings)


@pytest.fixture
def world(new_world):
    return new_world("users")


@pytest.fixture
def in_vault(world, vault):
    def put(value):
        path = f"/v1/secret/data/{world.name}/users"
        assert call(vault, "POST", path, json={"data": value}, headers={"X-Vault-Token": "root"}).status == 200

    return Store(world, f"vault://secret/{world.name}/users", put, vault_address=vault.url)


@pytest.fixture
def in_aws(world, aws):
    aws_secrets_manager._client.cache_clear()
    client, name = aws.client("secretsmanager"), f"psmdb/{world.name}/users"
    client.create_secret(Name=name)
    return Store(
        world,
        f"aws-secretsmanager://{name}",
        lambda value: client.put_secret_value(SecretId=name, SecretString=json.dumps(value)),
    )


@pytest.fixture(params=["in_vault", "in_aws"])
def store(request):
    return request.getfixturevalue(request.param)


def test_a_gated_cluster_is_filled_from_the_store(world, store, operator):
    operator.reconcile(world.cluster())
    store.sweep()
    assert world.secrets() == {}
    assert world.status("secret-wait") == "Unknown"
    assert "StoreUnavailable" in world.found()

    data = users(MONGODB_BACKUP_PASSWORD="p w@ä€".encode())
    store.put(as_text(data) | {"UNRELATED": "left in the store"})
    store.sweep()
    assert world.data("users") == data
    assert world.status("secret-wait") == "Ready"
    operator.reconcile(world.cluster())
    assert data.items() <= world.data(INTERNAL).items()


@pytest.mark.parametrize(
    "spoil",
    [
        {"MONGODB_BACKUP_PASSWORD": 123456},
        {"MONGODB_BACKUP_PASSWORD": "pw\n"},
        {"MONGODB_BACKUP_USER": "userAdmin"},
        None,
    ],
)
def test_bad_values_change_nothing(world, store, spoil):
    world.put_secret("users", users())
    store.put(as_text(users("new")) | spoil if spoil else {"only": "this"})
    store.sweep()
    assert world.data("users") == users()
    assert "MONGODB_BACKUP" in world.found()["StoreValueInvalid"]
    assert "StoreValueInvalid" in world.doctor()


def test_a_value_that_would_stop_the_backups_is_not_delivered(world, store):
    world.put_secret("users", users())
    world.patch_spec({"backup": {"enabled": True, "image": "backup"}})
    store.put(as_text(users(MONGODB_BACKUP_PASSWORD=b"two words")))
    store.sweep()
    assert world.data("users") == users()
    assert "MONGODB_BACKUP_PASSWORD holds a space" in world.found()["StoreValueInvalid"]


def test_new_passwords_wait_for_ready_and_for_the_rotation_before(world, in_vault, operator):
    def after(tag):
        in_vault.put(as_text(users(tag)))
        in_vault.sweep()
        return world.data("users")

    assert after("first") == users("first")
    operator.reconcile(world.cluster())
    assert after("second") == users("first")
    world.set_state("ready")
    assert after("second") == users("second")
    assert after("third") == users("second")
    assert "RotationInProgress" in world.found()
    operator.reconcile(world.cluster())
    assert after("third") == users("third")


def test_a_store_that_is_down_changes_nothing(world, in_vault):
    world.put_secret("users", users())
    in_vault.sweep(vault_address="http://127.0.0.1:1")
    assert world.data("users") == users()
    assert "did not answer" in world.found()["StoreUnavailable"]


def test_a_secret_with_another_supplier_is_left_to_it(world, in_vault):
    world.create(EXTERNAL_SECRET, "supply", external_secret())
    in_vault.put(as_text(users()))
    in_vault.sweep()
    assert world.secrets() == {}
    assert "SecretOwnedElsewhere" in world.found()


@pytest.mark.parametrize(
    ("url", "code"),
    [
        ("vault://secret/other/users", "StoreNotAllowed"),
        ("vault://secret/{0}x/users", "StoreNotAllowed"),
        ("aws-secretsmanager://psmdb/other/users", "StoreNotAllowed"),
        ("vault://secret/{0}/../other/users", "AnnotationInvalid"),
        ("vault://secret/{0}/%2e%2e/other", "AnnotationInvalid"),
    ],
)
def test_a_path_outside_the_allowance_is_refused_with_no_read(world, monkeypatch, url, code):
    reads = []
    with serving(lambda handler, body: reads.append(handler.path) or handler.reply(404)) as port:
        address = f"http://127.0.0.1:{port}"
        monkeypatch.setenv("AWS_ENDPOINT_URL", address)
        aws_secrets_manager._client.cache_clear()
        Store(world, url.format(world.name), None, vault_address=address).sweep()
    assert reads == []
    assert world.secrets() == {}
    assert code in world.found()


def test_after_a_conflict_an_older_pass_asks_the_store_again(world, in_vault, operator, proxy):
    in_vault.put(as_text(users("first")))
    in_vault.sweep()
    operator.reconcile(world.cluster())
    world.set_state("ready")
    in_vault.put(as_text(users("second")))

    def overtake(method, path):
        if method == "PATCH" and path.endswith("/users"):
            proxy.heal()
            in_vault.put(as_text(users("third")))
            in_vault.sweep()
            operator.reconcile(world.cluster())

    proxy.intercept = overtake
    in_vault.sweep(kubeconfig=proxy.kubeconfig)
    assert world.data("users") == users("third")


def test_a_store_and_another_clusters_pmm_secret_do_not_fight(world, in_vault, proxy):
    in_vault.put(as_text(users(PMM_SERVER_API_KEY=b"from-the-store")))
    world.put_secret("pmm", {"PMM_SERVER_API_KEY": b"from-the-secret"})
    world.create_cluster(OWN_USERS | PMM2, {"pmm-secret": "pmm"}, "other")
    for _ in range(3):
        proxy.requests.clear()
        in_vault.sweep(kubeconfig=proxy.kubeconfig)
        world.reconcile("other", kubeconfig=proxy.kubeconfig)
    assert proxy.writes == []
    assert world.data("users") == users(PMM_SERVER_API_KEY=b"from-the-secret")
    assert "WriteNotConverging" not in world.found() | world.found("other")


@pytest.mark.parametrize("source", ["users-source", "pmm-secret"])
def test_another_clusters_internal_secret_is_never_written(world, in_vault, operator, source):
    world.put_secret("other-users", users("other"))
    operator.reconcile(world.create_cluster({"secrets": {"users": "other-users"}}, name="other"))
    before = world.data("internal-other-users")
    in_vault.put(as_text(users()))
    world.patch_spec({"secrets": {"users": "internal-other-users"}} | PMM2)
    if source == "pmm-secret":
        world.put_secret("pmm", {"PMM_SERVER_API_KEY": b"key"})
        world.annotate({"users-source": None, "pmm-secret": "pmm"})
    in_vault.sweep()
    assert world.data("internal-other-users") == before
    assert "the internal Secret of other" in world.found()["UsersSecretIsInternal"]


@pytest.mark.parametrize("kind", ["Backup", "Restore"])
def test_new_passwords_wait_for_a_backup_or_a_restore(world, in_vault, operator, kind):
    kind = Kind(f"PerconaServerMongoDB{kind}", f"perconaservermongodb{kind.lower()}s", "psmdb.percona.com")
    world.put_secret("users", users())
    operator.reconcile(world.cluster())
    world.set_state("ready")
    world.create(kind, "it", {"clusterName": "mdb"}, {"state": "running"})
    in_vault.put(as_text(users("new")))
    in_vault.sweep()
    assert world.data("users") == users()
    assert f"{kind.name}/it has finished" in world.doctor()["RotationDeferred"]["message"]
    world.kube.patch(kind, world.name, "it", {"status": {"state": "ready"}}, "status")
    in_vault.sweep()
    assert world.data("users") == users("new")


def test_many_changes_in_the_store_are_not_taken_for_a_fight(world, store):
    for tag in "abcde":
        store.put(as_text(users(tag)))
        store.sweep()
        assert world.data("users") == users(tag)


def test_a_path_that_is_now_allowed_is_no_longer_said_not_to_be(world, in_vault):
    in_vault.sweep(allowed_store_paths=())
    assert "StoreNotAllowed" in world.doctor()
    in_vault.sweep()
    assert {code for code in world.found() if code.startswith("Store")} == {"StoreUnavailable"}
