"""Set-ups that work give no alarm, and those that will fail are named before the apply."""

import pytest

from psmdb_reconciler.psmdb.kinds import CERTIFICATE, CLUSTER_ISSUER, DEPLOYMENT, ISSUER, RESTORE, VOLUME_CLAIM
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support.judging import COMPLETE, USERS, annotated, assert_judged, cr, manifest
from tests.support.manifests import secret_manifest
from tests.support.samples import BACKUPS, KEY, PMM3, S3, S3_KEYS, TO_S3, external_secret, replica_set, tls_data, users

RACE = "info NamespaceNotGated: races the operator"
VAULT = {"vault": {"endpointURL": "http://vault:8200"}}
STRICT = {"tls": {"allowInvalidCertificates": False}}
ONE_PASSWORD = secret_manifest("users", {"MONGODB_BACKUP_PASSWORD": b"chosen"})
WITH_TOKEN = secret_manifest("users", users(PMM_SERVER_TOKEN=b"glsa_a"))
APP = secret_manifest("app", {"password": b"chosen"})
FINALIZER = {"finalizers": ["percona.com/delete-psmdb-pvc"]}


def delivered(name, *keys):
    return manifest(EXTERNAL_SECRET, name, external_secret(name, keys))


def user(name="shop", secret="app", **more):
    reference = {"passwordSecretRef": {"name": secret}} if secret else {}
    return {"name": name, "db": "admin", "roles": [{"name": "read", "db": "shop"}], **reference, **more}


def with_users(*entries, version="1.22.0"):
    return [cr({"users": list(entries), "crVersion": version}), USERS, APP]


def configured(configuration):
    return {"replsets": [replica_set(configuration=configuration)]}


def certificate(name="mdb-ssl", **changes):
    spec = {"secretName": name, "dnsNames": ["*.mdb-rs0.db.svc.cluster.local"], "subject": {"organizations": ["Shop"]}}
    return manifest(CERTIFICATE, name, spec | {"issuerRef": {"name": "ca", "kind": "ClusterIssuer"}} | changes)


def cert_manager(flag):
    pod = {"containers": [{"name": "cert-manager-controller", "args": ["--v=2", flag]}]}
    return manifest(DEPLOYMENT, "cert-manager", {"template": {"spec": pod}}, namespace="cert-manager")


OWNING, OLD = cert_manager("--enable-certificate-owner-ref"), {"crVersion": "1.21.2"}
SHA_256_ONLY = configured("setParameter: {authenticationMechanisms: 'SCRAM-SHA-256,PLAIN'}")
PHYSICAL = {
    "storages": {"main": {"type": "s3", "s3": {"bucket": "b"}}},
    "tasks": [{"name": "nightly", "enabled": True, "type": "physical", "schedule": "@daily", "storageName": "main"}],
}
BUNDLE = {"type": "minio", "minio": S3 | {"caBundle": {"name": "mdb-ssl", "key": "ca.crt"}}}

WORKS = {
    "keys that the operator fills": ([cr(), ONE_PASSWORD], ["info SecretKeyMissing: The operator adds them"]),
    "keys that Vault fills": ([cr(VAULT | PMM3), ONE_PASSWORD], ["info SecretKeyMissing: Vault's values"]),
    "a users Secret from Vault": ([cr(VAULT | PMM3), COMPLETE], []),
    "a users Secret from a store": ([cr(PMM3, asks={"users-source": "vault://kv/db/mdb"}), COMPLETE], []),
    "the operator's own users Secret": ([cr({"secrets": {}}), COMPLETE], ["info SecretMissing"]),
    "the chart's name for it": ([cr(secrets={"users": "mdb-secrets"}), COMPLETE], ["info SecretMissing"]),
    "the operator's Secret for custom users": ([*with_users(user(secret="mdb-custom-user-secret")), COMPLETE], []),
    "an external user": ([*with_users(user("CN=a,O=b", "unread", db="$external")), COMPLETE], []),
    "a CA bundle that the operator makes": (
        [cr({"backup": BACKUPS["backup"] | {"storages": {"a": BUNDLE}}}), USERS, secret_manifest("s3", S3_KEYS)],
        [],
    ),
    "an application's ExternalSecret of a similar name": ([cr(), USERS, delivered("mdb-secrets")], []),
    "an application's copy of one login": (
        [cr(), USERS, secret_manifest("mdb-secrets", {"MONGODB_DATABASE_ADMIN_PASSWORD": b"copy"})],
        [],
    ),
    "default names, spelled out": (
        [
            cr(secrets={"encryptionKey": "mdb-mongodb-encryption-key", "keyFile": "mdb-mongodb-keyfile"}),
            USERS,
            COMPLETE,
        ],
        [],
    ),
    "a named key that we generate": ([cr(None, {"encryptionKey": "k"}, {"generate": "keys"}), USERS, COMPLETE], []),
    "a named key with no encryption": (
        [cr(configured("security: {enableEncryption: false}"), {"encryptionKey": "k"}), USERS, COMPLETE],
        [],
    ),
    "a sound Certificate": ([cr(STRICT), USERS, certificate()], [RACE]),
    "a Certificate with variables": ([cr(STRICT), USERS, certificate(dnsNames=["*.mdb-rs0.${NS}.${ZONE}"])], [RACE]),
    "a subject from an outside issuer": (
        [cr(), USERS, certificate(subject=None, issuerRef={"name": "a", "group": "awspca.cert-manager.io"})],
        [RACE],
    ),
    "no subject beside a keyfile": ([cr({"tls": {"mode": "allowTLS"}}), USERS, certificate(subject=None)], [RACE]),
    "owner references on 1.22": ([cr(), USERS, OWNING], []),
    "owner references switched off": ([cr(OLD), USERS, cert_manager("--enable-certificate-owner-ref=false")], []),
    "owner references beside a Certificate": ([cr(OLD), USERS, OWNING, certificate()], [RACE]),
    "owner references beside our CA": ([cr(OLD, asks={"tls-issuer": "builtin"}), USERS, OWNING], []),
    "a Certificate on 1.16.1": ([cr({"crVersion": "1.16.1"}), USERS, certificate()], [RACE]),
    "TLS off, as allowed": ([cr({"tls": {"mode": "disabled"}, "unsafeFlags": {"tls": True}}), USERS], []),
    "the longest name of a user": (with_users(user("a" * 54)), []),
    "any name from 1.23": (with_users(user("a" * 55), user("jo@shop.test"), version="1.23.0"), []),
    "SCRAM-SHA-256 from 1.23": ([cr(PMM3 | SHA_256_ONLY | {"crVersion": "1.23.0"}), WITH_TOKEN], []),
}

SECRETS = {
    "an empty users Secret stays empty": ([cr(), secret_manifest("users", {})], ["error SecretKeyMissing"]),
    "an unmanaged site needs every key": (
        [cr({"unmanaged": True, "updateStrategy": "OnDelete"}), ONE_PASSWORD],
        ["error SecretKeyMissing", "info SecretMissing: main site"],
    ),
    "Helm's Secret is delivered and not used": (
        [cr({"secrets": {}}), delivered("mdb-secrets")],
        ["warning UnusedUsersSecret", "info SecretMissing"],
    ),
    "a named key": ([cr(secrets={"encryptionKey": "k"}), USERS, COMPLETE], ["error SecretMissing: a random one"]),
    "a named keyfile": ([cr(secrets={"keyFile": "k"}), USERS, COMPLETE], ["error SecretMissing: secrets.keyFile"]),
    "a named certificate": (
        [cr({"crVersion": "1.23.0"}, {"ssl": "shop"}), USERS, COMPLETE],
        ["error SecretMissing: userProvidedOnly"],
    ),
    "a key that volumes need": (
        [cr(secrets={"encryptionKey": "k"}), USERS, manifest(VOLUME_CLAIM, "mongod-data-mdb-rs0-1", {}), COMPLETE],
        ["error EncryptionKeyLost"],
    ),
    "three races": (
        [cr(secrets={"encryptionKey": "a", "keyFile": "b", "ssl": "c"}), USERS, *map(delivered, "abc"), COMPLETE],
        [f"{RACE} for Secret {name}" for name in "abc"],
    ),
    "the storage's Secret": ([cr(TO_S3), USERS, COMPLETE], ["error SecretMissing: credentialsSecret"]),
    "a custom user's Secret": (
        [cr({"users": [user()]}), USERS, COMPLETE],
        ["warning SecretMissing: The cluster runs without it"],
    ),
    "the finalizer and a plain Secret": ([cr(**FINALIZER), USERS], ["warning SecretDeletedWithCluster"]),
    "the finalizer and a supplier": (
        [cr(**FINALIZER), delivered("users")],
        [RACE, "warning SecretDeletedWithCluster: ExternalSecret/users"],
    ),
    "what a teardown left": (
        [
            annotated(
                secret_manifest(name, data),
                {},
                labels={"app.kubernetes.io/managed-by": "percona-server-mongodb-operator"},
            )
            for name, data in (("internal-mdb-users", users()), ("mdb-mongodb-encryption-key", KEY))
        ],
        ["warning LeftoverSecrets: internal-mdb-users, mdb-mongodb-encryption-key"],
    ),
    "values for an application, a storage and the members": (
        [
            cr(TO_S3 | {"users": [user()]}, {"keyFile": "members"}),
            USERS,
            secret_manifest("app", {"password": b"chosen\n"}),
            secret_manifest("s3", S3_KEYS | {"AWS_SECRET_ACCESS_KEY": b""}),
            secret_manifest("members", {"mongodb-key": b"not?base64"}),
        ],
        [f"error SecretValueInvalid: Secret/{name}" for name in ("app", "s3", "members")],
    ),
    "values for Vault and LDAP": (
        [
            cr(
                {"vault": VAULT["vault"] | {"syncUsers": {"tokenSecret": "sync"}}},
                {"ldapSecret": "ldap", "vault": "keys"},
            ),
            secret_manifest("sync", {"token": b"hvs.a\n"}),
            secret_manifest("keys", {"token": b"hvs.a\n"}),
            secret_manifest("ldap", {"ca.crt": b"LS0tLS1CRUdJTg=="}),
        ],
        ["error SecretValueInvalid: Secret/sync token ends", "error SecretValueInvalid: ca.crt is not a PEM"],
    ),
    "a session token": (
        [cr(TO_S3), USERS, secret_manifest("s3", S3_KEYS | {"AWS_SESSION_TOKEN": b"brief"})],
        ["warning StorageSettingIgnored"],
    ),
    "another cluster's physical backup": (
        [
            cr(BACKUPS),
            USERS,
            manifest(
                RESTORE,
                "in",
                {"clusterName": "mdb", "backupSource": {"type": "physical", "destination": "s3://a/b", "s3": S3}},
            ),
            COMPLETE,
        ],
        ["error SecretMissing: Secret s3", "warning BackupNeedsAnotherKey", "warning BackupPredatesPasswords"],
    ),
}

TLS = {
    "a Certificate for the outside only": (
        [cr(STRICT), USERS, certificate(dnsNames=["shop.test"], usages=["server auth"])],
        [RACE, "error CertificateNameMissing: mdb-rs0-2.mdb-rs0.db", "error CertificateInvalid: lacks client auth."],
    ),
    "names that nothing verifies": ([cr(), USERS, certificate(dnsNames=[])], [RACE, "warning CertificateNameMissing"]),
    "no signatures": ([cr(), USERS, certificate(usages=["key encipherment"])], [RACE, "error CertificateInvalid"]),
    "no subject": ([cr(), USERS, certificate(subject=None)], [RACE, "error CertificateInvalid: no O, OU or DC"]),
    "two subjects": (
        [cr(), USERS, certificate(), certificate("mdb-ssl-internal", subject=None, literalSubject="CN=a,O=Other")],
        [RACE, "error CertificateInvalid: differ"],
    ),
    "an ACME issuer": (
        [cr(), USERS, certificate(), manifest(CLUSTER_ISSUER, "ca", {"acme": {}})],
        [RACE, "error CertificateInvalid: no ca.crt"],
    ),
    "owner references before 1.22": ([cr(OLD), USERS, OWNING], ["error CertManagerOwnerConflict: tls-issuer: builtin"]),
    "a Certificate on 1.16.0": (
        [cr({"crVersion": "1.16.0"}), USERS, certificate()],
        [RACE, "warning CertificateReplaced: 1.16.1"],
    ),
    "the old unsafe flag": (
        [cr({"allowUnsafeConfigurations": True, "tls": {"mode": "requireTLS"}}), USERS],
        ["warning SettingIgnored: turns TLS off"],
    ),
    "off without the flag": ([cr({"tls": {"mode": "disabled"}}), USERS], ["error SettingRefused: unsafeFlags"]),
    "no such mode": ([cr({"tls": {"mode": "requireSSL"}}), USERS], ["error SettingRefused: no such mode"]),
    "a life in days": ([cr({"tls": {"certValidityDuration": "90d"}}), USERS], ["error SettingRefused: 2160h"]),
    "a mode for mongod": ([cr(configured("net: {tls: {mode: requireTLS}}")), USERS], ["error SettingRefused: rs0"]),
    "the user's Issuer": (
        [cr({"tls": {"issuerConf": {"name": "shop"}}}), USERS, manifest(ISSUER, "shop", {"vault": {}})],
        ["warning SettingIgnored: overwrites Issuer shop"],
    ),
    "an issuer beside a supplied certificate": (
        [
            cr({"tls": {"issuerConf": {"name": "shop"}}}),
            USERS,
            secret_manifest("mdb-ssl", tls_data(["*.mdb-rs0.db.svc.cluster.local"])),
        ],
        ["info SettingIgnored: does not use tls.issuerConf"],
    ),
    "a physical backup under requireTLS": (
        [cr({"crVersion": "1.20.0", "tls": {"mode": "requireTLS"}, "backup": BACKUPS["backup"] | PHYSICAL}), USERS],
        ["warning BackupNotRestorable: 1.21 can"],
    ),
    "cert-manager's webhook is down": (
        [cr() | {"status": {"state": "error", "message": "Error: check cert-manager: no answer"}}, USERS],
        ["error OperatorError: See that the webhook runs"],
    ),
}

SETTINGS = {
    "a long name and an address": (
        with_users(user("a" * 55), user("jo@shop.test")),
        ["error CustomUserNameInvalid: users[0]", "error CustomUserNameInvalid: at most 54"],
    ),
    "a name that no key can have": (
        with_users(user("jo@shop.test", None), version="1.23.0"),
        ["error CustomUserNameInvalid: passwordSecretRef"],
    ),
    "a system user's name": (with_users(user("clusterAdmin")), ["warning SettingIgnored: a system user's name"]),
    "one name in two databases": (with_users(user(), user(db="shop")), ["warning SettingIgnored: users[1]"]),
    "no role": (with_users(user(roles=[])), ["warning SettingIgnored: no role"]),
    "users before 1.17": (with_users(user(), version="1.16.2"), ["warning SettingIgnored: it came with 1.17"]),
    "Vault before 1.22": ([cr(VAULT | OLD), COMPLETE], ["warning SettingIgnored: spec.vault", "error SecretMissing"]),
    "Vault with no CA": ([cr({"vault": {"endpointURL": "https://vault"}})], ["error SettingRefused: vault.tlsSecret"]),
    "PMM without SCRAM-SHA-1": ([cr(PMM3 | SHA_256_ONLY), WITH_TOKEN], ["warning PmmMechanismDisabled: SCRAM-SHA-1"]),
}
CASES = WORKS | SECRETS | TLS | SETTINGS


@pytest.mark.parametrize("case", CASES)
def test_all_that_doctor_says(case):
    assert_judged(*CASES[case])
