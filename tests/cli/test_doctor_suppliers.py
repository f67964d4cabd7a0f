"""Each controller that delivers a Secret counts in manifests, and what a tool is yet to fill in is not judged."""

import pytest

from psmdb_reconciler.psmdb.kinds import CERTIFICATE, NAMESPACE
from psmdb_reconciler.psmdb.placeholders import has_placeholder
from psmdb_reconciler.psmdb.users import CORE_KEYS
from psmdb_reconciler.suppliers.csi_driver import PROVIDER_CLASS
from psmdb_reconciler.suppliers.doppler import DOPPLER_SECRET
from psmdb_reconciler.suppliers.external_secrets import CLUSTER_EXTERNAL_SECRET, EXTERNAL_SECRET
from psmdb_reconciler.suppliers.infisical import INFISICAL_SECRET, INFISICAL_STATIC_SECRET
from psmdb_reconciler.suppliers.onepassword import ONEPASSWORD_ITEM
from psmdb_reconciler.suppliers.sealed_secrets import SEALED_SECRET
from psmdb_reconciler.suppliers.sops import CRAFTYPATH_SECRET, SOPS_SECRET
from psmdb_reconciler.suppliers.vault_config_operator import RED_HAT_VAULT_SECRET
from tests.support.judging import COMPLETE, USERS, annotated, assert_judged, cr, manifest
from tests.support.manifests import secret_manifest
from tests.support.samples import PMM3, external_secret, replica_set, users

RACE, ABSENT = "info NamespaceNotGated: races the operator", "error SecretMissing: is not in the input"
REFLECTOR, REPLICATOR = "reflector.v1.k8s.emberstack.com/", "replicator.v1.mittwald.de/"
PATCH = {"sealedsecrets.bitnami.com/patch": "true"}


def everywhere(keys=(), **where):
    return manifest(CLUSTER_EXTERNAL_SECRET, "all", {"externalSecretSpec": external_secret(keys=keys), **where})


def infisical(keys, namespace="db"):
    wanted = {
        "secretName": "users",
        "secretNamespace": namespace,
        "template": {"data": dict.fromkeys(keys, "{{ .A }}")},
    }
    references = [{"secretName": "another", "secretNamespace": "db"}, wanted]
    return manifest(INFISICAL_SECRET, "it", {"managedKubeSecretReferences": references}, namespace="infisical")


def sops(keys, name="users"):
    return manifest(
        SOPS_SECRET, "it", {"secretTemplates": [{"name": name, "stringData": dict.fromkeys(keys, "ENC[a]")}]}
    )


def sealed(name, *keys, annotations=None):
    spec = {"encryptedData": dict.fromkeys(keys, "Ag"), "template": {"metadata": {"annotations": annotations}}}
    return manifest(SEALED_SECRET, name, spec)


DECLARING = {
    "ClusterExternalSecret": lambda keys: everywhere(keys, namespaces=["db"]),
    "Infisical": infisical,
    "Doppler": lambda keys: manifest(
        DOPPLER_SECRET, "it", {"managedSecret": {"name": "users", "namespace": "db"}, "secrets": keys}, namespace="ops"
    ),
    "isindir": sops,
    "craftypath": lambda keys: manifest(CRAFTYPATH_SECRET, "users", {"stringData": dict.fromkeys(keys, "x")}),
    "Red Hat": lambda keys: manifest(
        RED_HAT_VAULT_SECRET, "it", {"output": {"name": "users", "stringData": dict.fromkeys(keys, "{{ .a }}")}}
    ),
    "CSI": lambda keys: manifest(
        PROVIDER_CLASS, "it", {"secretObjects": [{"secretName": "users", "data": [{"key": key} for key in keys]}]}
    ),
}


@pytest.mark.parametrize("controller", DECLARING)
def test_a_supplier_counts_and_a_key_that_it_leaves_out_is_named(controller):
    notes = [RACE, "info SecretMissing: while a pod mounts"] if controller == "CSI" else [RACE]
    assert_judged([cr(), DECLARING[controller](list(CORE_KEYS)), COMPLETE], notes)
    short = f"error SecretKeyMissing: does not declare {CORE_KEYS[0]}."
    assert_judged([cr(), DECLARING[controller](list(CORE_KEYS[1:]))], [*notes, short])


TEAM = {"namespaceSelectors": [{"matchLabels": {"team": "data"}}]}
NOT_DB = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["db"]}
AUTO = {REFLECTOR + "reflection-allowed": "true", REFLECTOR + "reflection-auto-enabled": "true"}
STUB = annotated(secret_manifest("users", {}), {REFLECTOR + "reflects": "vault/users"})
EMPTY_TLS = secret_manifest("mdb-ssl", {"tls.crt": b"", "tls.key": b""})
MERGE = external_secret(keys=["PMM_SERVER_TOKEN"], target="users") | {
    "target": {"name": "users", "creationPolicy": "Merge"}
}

SUPPLIED = {
    "1Password": ([manifest(ONEPASSWORD_ITEM, "users", {"itemPath": "vaults/a/items/b"})], [RACE]),
    "1Password in another namespace": ([manifest(ONEPASSWORD_ITEM, "users", {}, namespace="web")], [ABSENT]),
    "Infisical's newer kind": (
        [
            manifest(
                INFISICAL_STATIC_SECRET, "it", {"targets": [{"kind": "Secret", "name": "users", "namespace": "db"}]}
            )
        ],
        [RACE],
    ),
    "Infisical for another namespace": ([infisical(CORE_KEYS, "web")], [ABSENT]),
    "a selector, with no Namespace in the input": ([everywhere(**TEAM)], [RACE]),
    "a selector that matches": ([everywhere(**TEAM), manifest(NAMESPACE, "db", labels={"team": "data"})], [RACE]),
    "a selector that does not": ([everywhere(**TEAM), manifest(NAMESPACE, "db")], [ABSENT]),
    "a selector against our name": ([everywhere(namespaceSelector={"matchExpressions": [NOT_DB]})], [ABSENT]),
    "a list of other namespaces": ([everywhere(namespaces=["web"])], [ABSENT]),
    "an encrypted name": ([sops(CORE_KEYS, "ENC[AES256_GCM,data:a]")], ["info SecretNotInspected: SopsSecret/it may"]),
    "an encrypted name with other keys": ([sops(["API_KEY"], "ENC[AES256_GCM,data:a]")], [ABSENT]),
    "a target with a variable": (
        [manifest(EXTERNAL_SECRET, "it", external_secret("${A}s"))],
        ["info SecretNotInspected"],
    ),
    "one that cannot become ours": ([manifest(EXTERNAL_SECRET, "it", external_secret("${A}-web"))], [ABSENT]),
    "reflector's stub": ([STUB], ["info SecretNotInspected: reflector fills", "warning NamespaceNotGated: a stub"]),
    "replicator's stub for a certificate": (
        [USERS, annotated(EMPTY_TLS, {REPLICATOR + "replicate-from": "certs/mdb"})],
        ["info SecretNotInspected: replicator fills"],
    ),
    "pushed by reflector": ([annotated(USERS, AUTO, namespace="vault")], [RACE]),
    "pushed elsewhere": (
        [annotated(USERS, AUTO | {REFLECTOR + "reflection-auto-namespaces": "web,d"}, namespace="vault")],
        [ABSENT],
    ),
    "pushed by replicator": ([annotated(USERS, {REPLICATOR + "replicate-to": "a, d.*"}, namespace="vault")], [RACE]),
}


@pytest.mark.parametrize("case", SUPPLIED)
def test_who_supplies_the_secret(case):
    objects, expected = SUPPLIED[case]
    assert_judged([cr(), *objects, COMPLETE], expected)


ADDED = {
    "a patch for a generated Secret": (
        [sealed("users", "PMM_SERVER_TOKEN", annotations=PATCH)],
        ["info GeneratedByOperator: annotate secret users sealedsecrets.bitnami.com/patch=true"],
    ),
    "a patch for a Secret of the input": ([annotated(USERS, PATCH), sealed("users", "PMM_SERVER_TOKEN")], []),
    "no patch": ([sealed("users", "PMM_SERVER_TOKEN")], [RACE, "error SecretKeyMissing: would remove"]),
    "a merge": ([USERS, manifest(EXTERNAL_SECRET, "it", MERGE)], []),
    "declared for the other PMM": (
        [sealed("users", *CORE_KEYS, "PMM_SERVER_API_KEY")],
        [RACE, "error PmmVersionMismatch: holds a PMM2 credential"],
    ),
    "not declared": ([sealed("users", *CORE_KEYS)], [RACE, "error PmmCredentialMissing: SealedSecret/users"]),
    "sealed where the operator does not look": (
        [sealed("monitoring", "PMM_SERVER_TOKEN")],
        ["info SecretMissing", "warning PmmCredentialMissing: psmdb-reconciler/pmm-secret: monitoring"],
    ),
    "nowhere": ([COMPLETE], [ABSENT, "error PmmCredentialMissing: if the operator generates"]),
}


@pytest.mark.parametrize("case", ADDED)
def test_a_pmm_token_that_is_yet_to_arrive(case):
    objects, expected = ADDED[case]
    assert_judged([cr(PMM3), *objects], expected)


def test_the_supplier_of_pmm_secret_is_judged_by_its_keys():
    cluster, token = cr(PMM3, asks={"pmm-secret": "pmm"}), sealed("pmm", "PMM_SERVER_TOKEN")
    assert_judged([cluster, USERS, token], [])
    assert_judged([cluster, USERS, sealed("pmm", "token")], ["error PmmCredentialMissing: declares no PMM_SERVER_"])
    assert_judged([cluster, sealed("users", *CORE_KEYS), token], [RACE, "error SecretOwnedElsewhere"])


def test_a_certificate_supplies_a_ca_bundle_too():
    cluster = cr(secrets={"ldapSecret": "ldap"})
    assert_judged([cluster, USERS, manifest(CERTIFICATE, "it", {"secretName": "ldap"}), COMPLETE], [])
    assert_judged([cluster, USERS, COMPLETE], ["warning SecretMissing"])


LATER = ["${A}", "${A:=b}", "$(A)", "$A_B", "{{ .Values.a }}", "#{a}#", "__A_B__", "<password>", "op://a/b/c"]


@pytest.mark.parametrize("value", [*LATER, "ref+vault://a/b#/c", "vault:secret/data/a#b"])
@pytest.mark.parametrize("field", ["data", "stringData"])
def test_a_placeholder_is_not_a_value(field, value):
    secret = USERS | {"stringData": None, field: dict.fromkeys(CORE_KEYS, value)}
    assert_judged([cr(), secret], ["info SecretNotInspected"])


@pytest.mark.parametrize("value", ["pa$$word", "$external", "a$B1", "a<b>c", "100%SURE%", "my-vault:1", "{a}", "$(1)"])
def test_a_password_with_such_signs_is_still_inspected(value):
    assert not has_placeholder(value)


def test_a_value_beside_a_placeholder_is_still_judged():
    secret = secret_manifest("users", users(MONGODB_BACKUP_USER=b"${A}", MONGODB_BACKUP_PASSWORD=b""))
    assert_judged([cr(), secret], ["info SecretNotInspected", "error SecretValueInvalid"])


READER = {"name": "shop", "roles": [{"name": "read", "db": "a"}]}
IN_THE_SPEC = {
    "secrets.users": cr(PMM3, {"users": "${APP}-users"}),
    "secrets.ssl": cr({"tls": {"allowInvalidCertificates": False}}, {"ssl": "{{ .tls }}"}),
    "secrets.encryptionKey": cr(secrets={"encryptionKey": "$(KEY)"}),
    "users[0].passwordSecretRef": cr({"users": [READER | {"passwordSecretRef": {"name": "${APP}-pw"}}]}),
    "users[0].name": cr({"users": [READER | {"name": "${APP}"}]}),
    "tls.mode": cr({"tls": {"mode": "${MODE}"}}),
    "unsafeFlags.tls": cr({"tls": {"mode": "disabled"}, "unsafeFlags": {"tls": "${UNSAFE}"}}),
    "replsets[0].name": cr({"replsets": [replica_set(name="${RS}")], "tls": {"allowInvalidCertificates": False}}),
    "psmdb-reconciler/tls-issuer": cr(asks={"tls-issuer": "Issuer/${ISSUER}"}),
}


@pytest.mark.parametrize("field", IN_THE_SPEC)
def test_a_variable_in_the_spec_is_no_alarm(field):
    assert_judged([IN_THE_SPEC[field], USERS, COMPLETE], [f"info SecretNotInspected: {field}"])


def test_in_a_dump_a_variable_was_never_replaced():
    assert_judged([cr(secrets={"users": "${APP}-users"}, uid="1")], ["error NameInvalid"])
