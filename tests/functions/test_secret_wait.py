import pytest

from psmdb_reconciler.psmdb.kinds import SECRET
from psmdb_reconciler.psmdb.objects import MANAGED_BY
from psmdb_reconciler.psmdb.users import CORE_KEYS, SYSTEM_USERS, unusable_because
from psmdb_reconciler.psmdb.versions import Versions
from psmdb_reconciler.sandbox.tenant import VOLUME
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from psmdb_reconciler.suppliers.sealed_secrets import SEALED_SECRET
from psmdb_reconciler.suppliers.vault_secrets_operator import VAULT_SECRET
from tests.support.samples import DEFAULT_USERS, INTERNAL, OWN_USERS, external_secret, tls_data, users

EIGHT_KEYS = [key for key in CORE_KEYS if "BACKUP" not in key]


def failed(type_, message):
    condition = {"type": type_, "status": "False", "reason": "SecretSyncedError", "message": message}
    return {"conditions": [condition]}


def test_the_state_turns_ready_as_soon_as_the_secret_is_complete(new_world, operator):
    world = new_world("users")
    world.create(EXTERNAL_SECRET, "supply", external_secret())
    operator.reconcile(world.create_cluster(OWN_USERS))
    world.reconcile()
    assert world.status("secret-wait") == "Waiting"
    assert "ExternalSecret/supply will supply it. The gate holds" in world.found()["SecretMissing"]

    world.put_secret("users", {key: users()[key] for key in EIGHT_KEYS})
    world.reconcile()
    assert world.status("secret-wait") == "Waiting"

    world.put_secret("users", users())
    world.reconcile()
    assert world.status("secret-wait") == "Ready"
    assert world.found() == {}
    assert [event["reason"] for event in sorted(world.events(), key=lambda e: e["type"] + e["reason"])] == [
        "Ready",
        "SecretMissing",
    ]


@pytest.mark.parametrize(
    ("kind", "spec", "condition"),
    [
        (EXTERNAL_SECRET, external_secret(), "Ready"),
        (SEALED_SECRET, {"encryptedData": dict.fromkeys(CORE_KEYS, "AgB")}, "Synced"),
        (VAULT_SECRET, {"destination": {"name": "users", "create": True}}, "SecretSynced"),
    ],
)
def test_a_suppliers_own_error_is_passed_on(world, kind, spec, condition):
    world.create(kind, "users", spec, failed(condition, "access denied <for> & more\u2028ü"))
    world.create_cluster(OWN_USERS)
    world.reconcile()
    assert world.status("secret-wait") == "Blocked"
    assert f"{kind.name}/users cannot deliver" in world.found()["SecretSyncFailed"]
    assert "SecretSyncedError: access denied [withheld]" in world.found()["SecretSyncFailed"]
    world.put_secret("users", users())
    world.reconcile()
    assert world.status("secret-wait") == "Ready"


def test_a_supplier_of_eight_keys_is_not_filled_and_gets_a_patch(new_world, operator):
    world = new_world("users")
    world.create(EXTERNAL_SECRET, "supply", external_secret(keys=EIGHT_KEYS))
    world.put_secret("users", partial := {key: users()[key] for key in EIGHT_KEYS})
    operator.reconcile(world.create_cluster(OWN_USERS, {"mode": "auto"}))
    world.reconcile()
    assert world.secrets() == {"users": partial}
    finding = world.doctor()["SecretKeyMissing"]
    assert "MONGODB_BACKUP_USER, MONGODB_BACKUP_PASSWORD" in finding["message"]
    assert "secretKey: MONGODB_BACKUP_PASSWORD" in finding["patch"]
    assert "key: db/users" in finding["patch"]


def test_a_sealed_secret_that_came_too_late_is_told_how_to_take_over(world, operator):
    operator.reconcile(world.create_cluster(OWN_USERS))
    world.create(SEALED_SECRET, "users", {"encryptedData": dict.fromkeys(CORE_KEYS, "AgB")})
    finding = world.doctor()["GeneratedByOperator"]
    assert finding["severity"] == "error"
    assert "sealedsecrets.bitnami.com/managed=true" in finding["fix"]


@pytest.mark.parametrize(
    ("key", "value", "version", "invalid"),
    [
        ("MONGODB_CLUSTER_ADMIN_PASSWORD", b"pw\n", "1.19.1", True),
        ("MONGODB_CLUSTER_ADMIN_PASSWORD", b"", "1.19.1", True),
        ("MONGODB_CLUSTER_ADMIN_PASSWORD", b"\xff", "1.19.1", True),
        ("MONGODB_USER_ADMIN_PASSWORD", b'p"w', "1.19.1", True),
        ("MONGODB_USER_ADMIN_PASSWORD", b"p\\w", "1.19.1", True),
        ("MONGODB_CLUSTER_ADMIN_PASSWORD", b'p"\\w', "1.19.1", False),
        ("MONGODB_BACKUP_PASSWORD", b"a@b/c", "1.18.0", True),
        ("MONGODB_BACKUP_PASSWORD", b"a@b/c", "1.19.0", False),
    ],
)
def test_a_value_that_would_break_the_operator_is_named_and_never_changed(world, key, value, version, invalid):
    world.put_secret("users", data := users(**{key: value}))
    world.create_cluster(OWN_USERS | {"crVersion": version}, {"mode": "auto"})
    world.reconcile()
    assert world.found().get("SecretValueInvalid", "").startswith(key) == invalid
    assert world.data("users") == data


def test_five_equal_usernames(world):
    world.put_secret("users", dict.fromkeys(CORE_KEYS, b"admin"))
    world.create_cluster(OWN_USERS)
    assert world.doctor()["DuplicateUsername"]["message"].count("_USER,") == 4


def test_an_immutable_users_secret(world):
    world.put_secret("users", users(), {"immutable": True})
    world.create_cluster(OWN_USERS)
    assert "ImmutableUsersSecret" in world.doctor()


@pytest.mark.parametrize(("parts", "severity"), [((), "warning"), (("users",), "info")])
def test_a_helm_secret_under_the_pvc_finalizer(new_world, operator, parts, severity):
    world = new_world(*parts)
    world.put_secret("users", users(), labels={MANAGED_BY: "Helm"})
    cluster = world.create_cluster(OWN_USERS, finalizers=["percona.com/delete-psmdb-pvc"])
    assert world.doctor()["SecretDeletedWithCluster"]["severity"] == severity
    world.delete(SECRET, "users")
    operator.reconcile(cluster)
    assert (world.secret("users") is None) == bool(parts)


def test_a_gated_cluster_that_lost_its_users_secret_is_told_what_that_costs(new_world, operator):
    world = new_world("users")
    world.put_secret("users", users())
    operator.reconcile(world.create_cluster(OWN_USERS))
    world.delete(SECRET, "users")
    finding = world.doctor()["SecretMissing"]
    assert "skip the ordered shutdown" in finding["message"]
    assert INTERNAL in finding["fix"]


def test_a_supplied_certificate_that_vanishes_is_held(new_world, operator):
    world = new_world("users", "tls")
    world.put_secret("users", users())
    world.put_secret("mdb-ssl", tls_data())
    operator.reconcile(world.create_cluster(OWN_USERS, {"mode": "auto"}))
    world.delete(SECRET, "mdb-ssl")
    operator.reconcile(world.cluster())
    world.reconcile()
    assert world.secret("mdb-ssl") is None
    assert "The gate holds" in world.found()["SecretMissing"]


def test_every_kind_of_reference_is_checked(world):
    sidecar = {
        "name": "s",
        "image": "s",
        "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "env", "key": "a"}}}],
    }
    storages = {
        "a": {"type": "s3", "s3": {"bucket": "b", "credentialsSecret": "s3"}},
        "b": {"type": "azure", "azure": {"container": "c", "credentialsSecret": "azure"}},
    }
    spec = {
        "secrets": {"users": "users", "vault": "vault", "ldapSecret": "ldap", "sse": "sse"},
        "users": [{"name": "app", "roles": [], "passwordSecretRef": {"name": "app", "key": "pw"}}],
        "backup": {"enabled": True, "image": "pbm", "storages": storages},
        "imagePullSecrets": [{"name": "pull"}],
        "replsets": [{"name": "rs0", "size": 3, "volumeSpec": VOLUME, "sidecars": [sidecar]}],
    }
    world.put_secret("s3", {"AWS_ACCESS_KEY_ID": b"id"})
    world.create_cluster(spec)
    world.reconcile()
    objects = {
        (f["code"], f["object"]) for f in world.state("secret-wait")["findings"] if f["code"].startswith("Secret")
    }
    absent = ("users", "vault", "ldap", "sse", "app", "azure", "pull", "env")
    assert objects == {("SecretMissing", f"Secret/{name}") for name in absent} | {("SecretKeyMissing", "Secret/s3")}


def test_the_operator_is_woken_once_for_each_secret_uid_though_the_status_stays(world):
    world.create_cluster(OWN_USERS)

    def annotations_after(change):
        change()
        world.reconcile()
        return world.cluster().annotations

    first = annotations_after(lambda: world.put_secret("users", users()))
    assert annotations_after(lambda: world.put_secret("users", users("changed"))) == first
    world.delete(SECRET, "users")
    assert annotations_after(lambda: world.put_secret("users", users())) != first
    assert world.status("secret-wait") == "Ready"


def test_generate_makes_usable_values_and_keeps_those_that_exist(gated):
    gated.put_secret(DEFAULT_USERS, mine := {"MONGODB_BACKUP_PASSWORD": b"mine"})
    gated.create_cluster(asks={"generate": "users,keys"})
    gated.reconcile()
    assert unusable_because(gated.data(DEFAULT_USERS), Versions(None), SYSTEM_USERS) == []
    assert mine.items() <= gated.data(DEFAULT_USERS).items()
    assert len(gated.data("mdb-mongodb-encryption-key")["encryption-key"]) == 44


def test_nothing_is_generated_beside_data(gated):
    gated.add_volume_claim()
    gated.create_cluster(asks={"generate": "both"})
    gated.reconcile()
    assert gated.secrets() == {}
    assert gated.found()["GenerationRefused"].count("mongod-data-mdb-rs0-0") == 2


def test_nothing_is_generated_where_a_supplier_is_due(gated):
    gated.create(EXTERNAL_SECRET, "supply", external_secret())
    gated.create_cluster(OWN_USERS, {"generate": "users"})
    gated.reconcile()
    assert gated.secrets() == {}
    assert "SecretOwnedElsewhere" in gated.found()


@pytest.mark.parametrize(
    "asks",
    [
        {"mode": "disbled"},
        {"pmm-secret": "other/secret"},
        {"generat": "keys"},
        {"tls-issuer": "Issuer/../x"},
        {"users-source": "vault://secret/a/../../b"},
        {"wait-for-users": "true"},
    ],
)
def test_an_invalid_annotation_is_named_and_its_value_is_not(world, asks):
    world.create_cluster(asks=asks)
    world.reconcile(default_mode="auto")
    ((key, value),) = asks.items()
    assert key in world.found()["AnnotationInvalid"]
    assert value not in world.found()["AnnotationInvalid"]


def test_a_newer_operator_is_treated_as_the_newest_known(world):
    world.create_cluster({"crVersion": "1.30.0"})
    assert "treated as 1.24" in world.doctor()["OperatorVersionUntested"]["message"]


def test_a_cluster_that_names_its_own_internal_secret_is_told_that_it_cannot_rotate(world):
    world.put_secret(INTERNAL, users())
    world.create_cluster({"secrets": {"users": INTERNAL}})
    assert "no password can be rotated" in world.doctor()["UsersSecretIsInternal"]["message"]
