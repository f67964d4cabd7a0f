"""A live Secret's owner is left alone, its errors are passed on, and each next step is one that works."""

import pytest

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.certificates.our_ca import entries
from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.model.stores import NotInStore
from psmdb_reconciler.psmdb.kinds import ISSUER
from psmdb_reconciler.psmdb.objects import MANAGED_BY, OPERATOR, RECONCILER
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.psmdb.users import CORE_KEYS
from psmdb_reconciler.suppliers import OPTIONAL_SUPPLIER_KINDS, marked_owner
from psmdb_reconciler.suppliers.doppler import DOPPLER_SECRET
from psmdb_reconciler.suppliers.infisical import INFISICAL_SECRET
from psmdb_reconciler.suppliers.onepassword import ONEPASSWORD_ITEM
from psmdb_reconciler.suppliers.sealed_secrets import SEALED_SECRET
from psmdb_reconciler.suppliers.sops import CRAFTYPATH_SECRET, SOPS_SECRET
from psmdb_reconciler.suppliers.supplier import ONLY_IF_ABSENT
from psmdb_reconciler.suppliers.vault_config_operator import RED_HAT_VAULT_SECRET
from tests.support.memory import NOW, ago, cluster, codes, decision_of, internal, other, secret, snapshot_of, with_state
from tests.support.samples import PMM2, tls_data, users

COPYING = [cluster(PMM2, {"pmm-secret": "pmm"}), secret("pmm", {"PMM_SERVER_API_KEY": b"key"})]
USERS, GENERATED = secret("users", users()), secret("users", users(), labels={MANAGED_BY: OPERATOR})
ALL_KEYS = dict.fromkeys(CORE_KEYS, "x")


def failing(condition, **more):
    return {"conditions": [{"type": condition, "status": "False", "message": "access denied", **more}]}


def only(decision, code):
    (finding,) = (finding for finding in decision.findings if finding.code.name == code)
    return finding


@pytest.mark.parametrize(
    "metadata",
    [
        {"annotations": {"operator.1password.io/item-path": "vaults/a/items/b"}},
        {"annotations": {"secrets.infisical.com/version": "1"}},
        {"annotations": {"secrets.doppler.com/version": "1"}},
        {"annotations": {"reflector.v1.k8s.emberstack.com/reflects": "a/b"}},
        {"annotations": {"replicator.v1.mittwald.de/replicated-from-version": "1"}},
        {"annotations": {"sealedsecrets.bitnami.com/patch": "true"}},
        {"annotations": {"kubed.appscode.com/origin": "{}"}},
        {"labels": {"generate.kyverno.io/policy-name": "copy"}},
        {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": "a", "controller": True}]},
        {"ownerReferences": [{"apiVersion": "keys.example.test/v1", "kind": "Keeper", "name": "a"}]},
    ],
)
def test_a_marked_secret_is_not_written_even_where_no_supplier_can_be_read(metadata):
    snapshot = snapshot_of(*COPYING, secret("users", users(), **metadata), forbidden=OPTIONAL_SUPPLIER_KINDS)
    decision = decision_of("pmm-enable", snapshot)
    assert decision.actions == []
    assert "SecretOwnedElsewhere" in codes(decision)


@pytest.mark.parametrize(
    ("metadata", "owner"),
    [
        ({"annotations": {"sealedsecrets.bitnami.com/managed": "true"}}, "Sealed Secrets"),
        ({"annotations": {"sealedsecrets.bitnami.com/managed": "false"}}, ""),
        ({"labels": {"sealedsecrets.bitnami.com/managed": "true"}}, ""),
        ({"labels": {"generate.kyverno.io/policy-name": "any"}}, "Kyverno"),
        ({"annotations": {"generate.kyverno.io/policy-name": "any"}}, ""),
    ],
)
def test_a_mark_counts_only_where_and_as_its_controller_puts_it(metadata, owner):
    assert marked_owner(Secret.from_api({"metadata": {"name": "users", **metadata}})) == owner


def test_an_unmarked_secret_is_written_under_older_roles_and_not_beside_a_supplier():
    assert decision_of("pmm-enable", snapshot_of(*COPYING, USERS, forbidden=OPTIONAL_SUPPLIER_KINDS)).actions
    assert not decision_of(
        "pmm-enable", snapshot_of(*COPYING, USERS, other(ONEPASSWORD_ITEM, {}, name="users"))
    ).actions


RED_HAT = {"output": {"name": "users", "stringData": ALL_KEYS}}
FAILING = [
    other(ONEPASSWORD_ITEM, {}, failing("Ready"), "users"),
    other(DOPPLER_SECRET, {"managedSecret": {"name": "users"}}, failing("secrets.doppler.com/SecretSyncReady")),
    other(
        INFISICAL_SECRET,
        {"managedSecretReference": {"secretName": "users", "secretNamespace": "db"}},
        failing("secrets.infisical.com/ReadyToSyncSecrets"),
    ),
    other(SOPS_SECRET, {"secretTemplates": [{"name": "users", "data": ALL_KEYS}]}, {"message": "Decryption error"}),
    other(CRAFTYPATH_SECRET, {"stringData": ALL_KEYS}, {"status": "Failure", "reason": "access denied"}, "users"),
    other(RED_HAT_VAULT_SECRET, RED_HAT, failing("ReconcileFailed")),
]


@pytest.mark.parametrize("supplier", FAILING, ids=lambda supplier: supplier[0].group)
def test_a_failure_is_passed_on_and_outlasts_a_lost_right(supplier):
    snapshot = snapshot_of(cluster(), supplier)
    decision = decision_of("secret-wait", snapshot)
    its_words = "Decryption error" if supplier[0] == SOPS_SECRET else "access denied"
    assert its_words in only(decision, "SecretSyncFailed").message
    blind = snapshot_of(with_state("secret-wait", snapshot, decision), supplier, forbidden=[supplier[0]])
    assert {"SecretSyncFailed", "ReadFailed"} <= set(codes(decision_of("secret-wait", blind)))


def test_red_hats_old_failure_ends_with_a_later_delivery():
    status = failing("ReconcileFailed", lastTransitionTime=ago(9)) | {"lastVaultSecretUpdate": ago(1)}
    snapshot = snapshot_of(cluster(), USERS, other(RED_HAT_VAULT_SECRET, RED_HAT, status))
    assert codes(decision_of("secret-wait", snapshot)) == []


@pytest.mark.parametrize(
    ("supplier", "step"),
    [
        (other(SEALED_SECRET, {"encryptedData": {"PMM_SERVER_TOKEN": "Ag"}}, name="users"), "bitnami.com/patch=true"),
        (other(SOPS_SECRET, {"secretTemplates": [{"name": "users", "data": ALL_KEYS}]}), "sopssecret/managed=true"),
        (other(RED_HAT_VAULT_SECRET, RED_HAT), ONLY_IF_ABSENT.advice),
    ],
)
def test_a_supplier_that_came_too_late_gets_its_own_way_in(supplier, step):
    assert (
        step in only(decision_of("secret-wait", snapshot_of(cluster(), GENERATED, supplier)), "GeneratedByOperator").fix
    )


@pytest.mark.parametrize(
    ("writer", "minutes_old", "replaced"), [(OPERATOR, 1, True), (OPERATOR, 60, False), ("velero", 1, False)]
)
def test_a_generated_secret_says_whether_it_replaced_a_deleted_one(writer, minutes_old, replaced):
    written = [{"manager": writer, "fieldsV1": {"f:data": {f"f:{key}": {} for key in users()}}}]
    metadata = {"labels": {MANAGED_BY: OPERATOR}, "managedFields": written, "creationTimestamp": ago(minutes_old)}
    objects = (cluster(), secret("users", users(), **metadata), internal(users(), creationTimestamp=ago(60)))
    finding = only(decision_of("secret-wait", snapshot_of(*objects)), "GeneratedByOperator")
    assert ("took the place of a deleted one" in finding.message) == replaced


def test_behind_the_gate_the_operator_fills_no_key():
    partial = secret("users", {"MONGODB_BACKUP_PASSWORD": b"chosen"})
    assert only(decision_of("secret-wait", snapshot_of(cluster(), partial)), "SecretKeyMissing").severity == "error"


def advice_to_create_it():
    """For a users Secret that nobody else is to make."""
    snapshot = snapshot_of(cluster())
    snapshot.parts_gated = set()
    return only(decision_of("secret-wait", snapshot), "SecretMissing").advice


def test_an_absent_path_in_the_store_is_not_cured_by_creating_the_secret():
    url = "vault://kv/db/mdb"

    def decision_after(answer):
        settings = {"probes": ("store",), "allowed_store_paths": (url,)}
        snapshot = snapshot_of(cluster(asks={"users-source": url}), settings=settings)
        return decision_of("secret-wait", snapshot, lambda request: answer)

    absent, down = decision_after(NotInStore("it is absent or deleted")), decision_after(Unreachable("no answer"))
    assert url in only(absent, "SecretMissing").fix
    assert advice_to_create_it() not in only(absent, "SecretMissing").fix
    assert "MONGODB_" in only(absent, "StoreUnavailable").fix
    assert "MONGODB_" not in only(down, "StoreUnavailable").fix


@pytest.mark.parametrize(
    ("mdb", "name"),
    [
        (cluster({"crVersion": "1.22.0", "vault": {"endpointURL": "http://vault"}}), "Vault"),
        (cluster(asks={"generate": "users"}), "psmdb-reconciler fix mdb"),
    ],
    ids=["the operator makes it from Vault", "we generate it"],
)
def test_a_secret_that_another_is_to_make_is_not_to_be_created_by_hand(mdb, name):
    fix = only(decision_of("secret-wait", snapshot_of(mdb)), "SecretMissing").fix
    assert name in fix
    assert advice_to_create_it() not in fix


AUTHORITY = pki.new_authority("mdb", NOW)
OURS = {"labels": {MANAGED_BY: RECONCILER}}
BY_CERT_MANAGER = {
    f"cert-manager.io/{key}": value
    for key, value in {"certificate-name": "mdb-reconciler-ssl", "issuer-kind": "Issuer", "issuer-name": "a"}.items()
}


@pytest.mark.parametrize(
    ("asked", "metadata", "former"),
    [("Issuer/a", OURS, "builtin"), ("builtin", {"annotations": BY_CERT_MANAGER}, "Issuer/a")],
)
def test_our_certificate_under_another_issuer_is_still_called_ours(asked, metadata, former):
    held = [secret("mdb-reconciler-ca", entries("ca", AUTHORITY), **OURS), other(ISSUER, {}, name="a")]
    ssl = secret("mdb-ssl", tls_data(authority=AUTHORITY), **metadata)
    decision = decision_of("tls", snapshot_of(cluster(asks={"tls-issuer": asked}), ssl, *held))
    finding = only(decision, "CertificateNotIssued")
    assert former in finding.message
    assert f"tls-issuer={former} " in finding.command
    assert decision.actions == []
