"""Keys, backups and restores in manifests, as users have sent them."""

import pytest
import yaml

from psmdb_reconciler.sandbox.tenant import cluster_spec
from tests.support.samples import BACKUPS, KEY, KEY_SECRET, OWN_USERS, S3, TO_S3, external_secret, users
from tests.support.world import cli


def manifest(kind, name, api_version="psmdb.percona.com/v1", metadata=None, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **fields}


def secret(name, data, **metadata):
    return manifest("Secret", name, "v1", metadata, stringData={key: value.decode() for key, value in data.items()})


def cluster(spec=None, named=None, **metadata):
    base = cluster_spec({"crVersion": "1.22.0", "secrets": OWN_USERS["secrets"] | (named or {})})
    return [
        manifest("PerconaServerMongoDB", "mdb", metadata=metadata, spec=base | (spec or {})),
        secret("users", users()),
    ]


def supplier(target):
    return manifest("ExternalSecret", target, "external-secrets.io/v1", spec=external_secret(target))


CLAIM = manifest("PersistentVolumeClaim", "mongod-data-mdb-rs0-0", "v1", {"creationTimestamp": "2026-01-01T00:00:00Z"})
BY_OPERATOR = {"labels": {"app.kubernetes.io/managed-by": "percona-server-mongodb-operator"}}
SOURCE = {"type": "physical", "destination": "s3://backups/one", "s3": S3 | {"credentialsSecret": "old-site"}}
RESTORE = manifest("PerconaServerMongoDBRestore", "move", spec={"clusterName": "mdb", "backupSource": SOURCE})
NAMED = {"encryptionKey": "key", "keyFile": "keyfile", "ssl": "tls"}
SHOP = {"users": [{"name": "shop", "passwordSecretRef": {"name": "shop"}, "roles": [{"name": "read"}]}]}
NIGHTLY = {"name": "nightly", "enabled": True, "type": "physical", "schedule": "@daily", "storageName": "main"}
PHYSICAL = BACKUPS["backup"] | {"storages": {"main": {"type": "s3", "s3": {"bucket": "b"}}}, "tasks": [NIGHTLY]}
COMPLETE = ["--complete"]
# The manifests, the flags, the exit code, and words that must be said.
CASES = {
    "an absent storage Secret": (cluster(TO_S3), COMPLETE, 1, ["error SecretMissing Secret/s3"]),
    "bad values": (
        [
            *cluster(SHOP, {"keyFile": "keyfile"}),
            secret("shop", {"password": b"a\n"}),
            secret("keyfile", {"mongodb-key": b"a key!"}),
        ],
        [],
        1,
        ["password ends in a newline", "mongodb-key holds a character that is not base64"],
    ),
    "a dump without its key": ([*cluster(), CLAIM], COMPLETE, 1, ["error EncryptionKeyLost"]),
    "a part of a dump": ([*cluster(), CLAIM], [], 0, []),
    "a dump with a late key": (
        [*cluster(), CLAIM, secret(KEY_SECRET, KEY, creationTimestamp="2026-02-01T00:00:00Z", **BY_OPERATOR)],
        [],
        1,
        ["error EncryptionKeyReplaced"],
    ),
    "a dump that does not say when the key was written": (
        [*cluster(), CLAIM, secret(KEY_SECRET, KEY, creationTimestamp="2025-02-01T00:00:00Z")],
        [],
        0,
        ["--show-managed-fields"],
    ),
    "the finalizer": (
        cluster(finalizers=["percona.com/delete-psmdb-pvc"]),
        [],
        0,
        ["warning SecretDeletedWithCluster"],
    ),
    "the finalizer and a supplier": (
        [cluster(finalizers=["percona.com/delete-psmdb-pvc"])[0], supplier("users")],
        [],
        0,
        ["though ExternalSecret/users made it"],
    ),
    "three races": (
        [*cluster(named=NAMED), *map(supplier, NAMED.values())],
        [],
        0,
        [f"races the operator for Secret {name}." for name in NAMED.values()],
    ),
    "a named certificate": (
        cluster({"crVersion": "1.23.0"}, {"ssl": "tls"}),
        COMPLETE,
        1,
        ["new CA", "userProvidedOnly"],
    ),
    "physical backups on 1.20": (
        cluster({"crVersion": "1.20.1", "tls": {"mode": "requireTLS"}, "backup": PHYSICAL}),
        [],
        0,
        ["warning BackupNotRestorable"],
    ),
    "a restore from elsewhere": (
        [*cluster(), RESTORE],
        COMPLETE,
        1,
        ["error SecretMissing Secret/old-site", "BackupNeedsAnotherKey", "BackupPredatesPasswords"],
    ),
    "a restore by itself": ([RESTORE], [], 2, ["Secret old-site", "Cluster mdb is not in the input"]),
    "what a teardown left": (
        [secret("internal-mdb-users", users(), **BY_OPERATOR), secret(KEY_SECRET, KEY, **BY_OPERATOR)],
        [],
        0,
        [f"remain: internal-mdb-users, {KEY_SECRET}"],
    ),
    "a key in Git is no leftover": ([secret(KEY_SECRET, KEY)], [], 2, ["there is no PerconaServerMongoDB"]),
    "--backup without a cluster": (cluster(), ["--backup", "b"], 2, ["--backup needs the CLUSTER"]),
}


@pytest.mark.parametrize("case", CASES)
def test_the_answer(case):
    manifests, flags, code, words = CASES[case]
    result = cli("doctor", "-f", "-", *flags, stdin=yaml.safe_dump_all(manifests))
    said = " ".join(result.output.split())
    assert result.exit_code == code, result.output
    assert [word for word in words if word not in said] == [], result.output
