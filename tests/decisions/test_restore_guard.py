"""Keys, storages, restores and teardowns: the objects, and the findings that they get."""

import pytest

from psmdb_reconciler.model.migrations import KEPT_FOR
from psmdb_reconciler.model.snapshot import Caller
from psmdb_reconciler.psmdb.kinds import BACKUP, RESTORE, VOLUME_CLAIM
from psmdb_reconciler.psmdb.objects import MANAGED_BY, OPERATOR, PREFIX
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support.memory import (
    ago,
    cluster,
    decision_of,
    internal,
    other,
    pod,
    report_of,
    secret,
    snapshot_of,
    with_state,
    written,
)
from tests.support.samples import KEY, KEY_SECRET, OTHER_KEY, S3, S3_KEYS, TO_S3, external_secret, replica_set, users

CLAIM = (VOLUME_CLAIM, {"metadata": {"name": "mongod-data-mdb-rs0-0", "uid": "claim", "creationTimestamp": ago(60)}})
SECRETS = [secret("users", users()), internal(users(), **written(users(), 90)), secret("s3", S3_KEYS)]
SECRETS.append(secret(KEY_SECRET, KEY, **written(KEY, 90)))
LATE_KEY = secret(KEY_SECRET, OTHER_KEY, **written(OTHER_KEY, 30, OPERATOR))
NO_KEY = {"secrets": {"users": "users", "encryptionKey": "absent"}}
TEARDOWN = {"finalizers": ["percona.com/delete-psmdb-pvc"]}
BY_OPERATOR = {"labels": {MANAGED_BY: OPERATOR}}
GENERATED = [secret("users", users(), **BY_OPERATOR), secret(KEY_SECRET, KEY, **BY_OPERATOR)]


def rs0(**spec):
    return {"replsets": [replica_set(size=1) | spec], "unsafeFlags": {"replsetSize": True}}


def to_s3(version="1.22.0", provider="s3", sse=None, **settings):
    storages = {"main": {"type": provider, provider: S3 | settings}}
    spec = {"crVersion": version, "backup": TO_S3["backup"] | {"storages": storages}}
    return cluster(spec | {"secrets": {"users": "users", "sse": sse}}, state="ready")


def backup(minutes=10, kind="logical", name="b", of="mdb", state="ready", storage="main", **s3):
    status = {"state": state, "type": kind, "completed": ago(minutes), "s3": S3 | s3, "destination": f"s3://{name}"}
    return other(BACKUP, {"clusterName": of, "storageName": storage}, status, name, uid=f"uid-{name}")


def restore(**spec):
    return other(RESTORE, {"clusterName": "mdb", "backupName": "b"} | spec)


def kept(data):
    """As release 0.1.0 kept it."""
    parts = ["passwords", *(key for key in data if not key.startswith("MONGODB_"))]
    annotations = {PREFIX + "backup-destination": "s3://b", PREFIX + "holds": ",".join(parts)}
    return secret("b-kept", data, labels={KEPT_FOR: "mdb"}, annotations=annotations)


def supplier(target):
    return other(EXTERNAL_SECRET, external_secret(target))


CUSTOMER_KEY = {"serverSideEncryption": {"sseCustomerAlgorithm": "AES256"}}
SSE = {"SSE_CUSTOMER_KEY": b"current"}
UNPROVEN_KEY = secret(KEY_SECRET, OTHER_KEY, **written(OTHER_KEY, 30))
PEER = [cluster(rs0(configuration="security: {vault: {port: 1}}") | {"secrets": {"users": "b"}}, name="peer")]
PEER.append(internal(users(), "internal-peer-users", **written(users(), 90)))
STARTED = pod("mdb-rs0-0", {"mongod": 20}, created=20, mounts=KEY_SECRET)
SECOND_CLAIM = other(VOLUME_CLAIM, {}, name="mongod-data-mdb-rs0-1", uid="second", creationTimestamp=ago(60))
WITH_HIDDEN = rs0(hidden={"enabled": True, "size": 1})
HIDDEN_CLAIM = other(VOLUME_CLAIM, {}, name="mongod-data-mdb-rs0-hidden-0", uid="hidden", creationTimestamp=ago(60))
HIDDEN_STARTED = pod("mdb-rs0-hidden-0", {"mongod-hidden": 20}, created=20, mounts=KEY_SECRET)
STARTED_BEFORE = pod("mdb-rs0-1", {"mongod": 55}, created=55, mounts=KEY_SECRET)
CASES = {
    "a key that is yet to be made": ([cluster(NO_KEY)], []),
    "a lost key": ([cluster(NO_KEY), CLAIM], ["error EncryptionKeyLost"]),
    "an emptied key": ([CLAIM, secret(KEY_SECRET, {})], ["error EncryptionKeyLost", "error SecretKeyMissing"]),
    "another cluster's volume": ([cluster(NO_KEY), other(VOLUME_CLAIM, {}, name="mongod-data-mdb-2-rs0-0")], []),
    "encryption is off": ([cluster(NO_KEY | rs0(configuration="security: {enableEncryption: false}")), CLAIM], []),
    "Vault has the key": ([cluster(NO_KEY | rs0(configuration="security: {vault: {port: 1}}")), CLAIM], []),
    "data in memory": ([cluster(NO_KEY | rs0(storage={"engine": "inMemory"})), CLAIM], []),
    "the operator's key is newer": ([CLAIM, LATE_KEY], ["error EncryptionKeyReplaced"]),
    "but every mongod started with it": ([cluster(rs0()), CLAIM, LATE_KEY, STARTED], []),
    "or only one did": (
        [cluster(rs0(size=2)), CLAIM, SECOND_CLAIM, LATE_KEY, STARTED, STARTED_BEFORE],
        ["error EncryptionKeyReplaced"],
    ),
    "or the other has yet to try": (
        [cluster(rs0(size=2)), CLAIM, SECOND_CLAIM, LATE_KEY, STARTED],
        ["warning EncryptionKeyUnproven"],
    ),
    "a hidden member's container has another name": (
        [cluster(WITH_HIDDEN), HIDDEN_CLAIM, LATE_KEY, HIDDEN_STARTED],
        [],
    ),
    "someone's key is newer": ([CLAIM, UNPROVEN_KEY], ["warning EncryptionKeyUnproven"]),
    "32 letters and digits": ([secret(KEY_SECRET, {"encryption-key": b"abcdefghijklmnopqrstuvwxyz012345"})], []),
    "32 bytes, one of them a space": (
        [secret(KEY_SECRET, {"encryption-key": b"abcdefghijklmnop rstuvwxyz012345"})],
        ["error SecretValueInvalid"],
    ),
    "or it started before": (
        [cluster(rs0()), CLAIM, LATE_KEY, pod("mdb-rs0-0", {"mongod": 31}, created=60, mounts=KEY_SECRET)],
        ["error EncryptionKeyReplaced"],
    ),
    "or just after, with either key": (
        [cluster(rs0()), CLAIM, LATE_KEY, pod("mdb-rs0-0", {"mongod": 29}, created=60, mounts=KEY_SECRET)],
        ["warning EncryptionKeyUnproven"],
    ),
    "or with another Secret": (
        [cluster(rs0()), CLAIM, LATE_KEY, pod("mdb-rs0-0", {"mongod": 20}, created=20, mounts="former")],
        ["error EncryptionKeyReplaced"],
    ),
    "a key of 16 bytes": ([secret(KEY_SECRET, {"encryption-key": b"A" * 22 + b"=="})], ["error SecretValueInvalid"]),
    "a key that a supplier is late with": (
        [cluster(NO_KEY), supplier("absent")],
        ["error SecretMissing", "warning NamespaceNotGated"],
    ),
    "and has lost the race for": ([*GENERATED[1:], supplier(KEY_SECRET)], ["warning GeneratedByOperator"]),
    "a named certificate that nothing supplies": (
        [cluster({"secrets": {"users": "users", "ssl": "company"}})],
        ["warning SecretMissing"],
    ),
    "a teardown of the user's two Secrets": ([cluster(**TEARDOWN)], ["warning SecretDeletedWithCluster"] * 2),
    "of the operator's": ([cluster(**TEARDOWN), *GENERATED], []),
    "of the operator's, with a logical backup": (
        [cluster(**TEARDOWN), *GENERATED, backup()],
        ["warning SecretDeletedWithCluster"],
    ),
    "with a physical one": (
        [cluster(**TEARDOWN), *GENERATED, backup(kind="physical")],
        ["warning SecretDeletedWithCluster"] * 2,
    ),
    "whose values are kept": ([cluster(**TEARDOWN), *GENERATED, backup(kind="physical"), kept(users() | KEY)], []),
    "whose key is not": (
        [cluster(**TEARDOWN), *GENERATED, backup(kind="physical"), kept(users())],
        ["warning SecretDeletedWithCluster"],
    ),
    "of a key that a neighbour uses": (
        [
            cluster(**TEARDOWN),
            *GENERATED,
            cluster({"secrets": {"users": "b", "encryptionKey": KEY_SECRET}}, name="peer"),
        ],
        ["warning SecretDeletedWithCluster"],
    ),
    "an absent storage Secret stops 1.20": ([to_s3("1.20.0", credentialsSecret="absent")], ["error SecretMissing"]),
    "but not 1.19": ([to_s3("1.19.1", credentialsSecret="absent")], ["warning SecretMissing"]),
    "an absent CA bundle": ([to_s3(provider="minio", caBundle={"name": "absent"})], ["error SecretMissing"]),
    "minio needs its keys": ([to_s3(provider="minio"), secret("s3", {})], ["error SecretKeyMissing"]),
    "S3 may have a role": ([to_s3(), secret("s3", {})], ["warning SecretKeyMissing"]),
    "a newline and an empty value": (
        [to_s3(), secret("s3", dict(zip(S3_KEYS, (b"id\n", b""), strict=True)))],
        ["error SecretValueInvalid"] * 2,
    ),
    "a PEM may end in a newline": (
        [to_s3(provider="gcs"), secret("s3", {"GCS_CLIENT_EMAIL": b"a@b", "GCS_PRIVATE_KEY": b"-\n-\n"})],
        [],
    ),
    "a session token": (
        [to_s3(), secret("s3", S3_KEYS | {"AWS_SESSION_TOKEN": b"t"})],
        ["warning StorageSettingIgnored"],
    ),
    "the wrong SSE key name": (
        [to_s3(sse="sse", **CUSTOMER_KEY), secret("sse", {"KMS_KEY_ID": b"id"})],
        ["error SecretKeyMissing"],
    ),
    "SSE with no Secret named": ([to_s3(**CUSTOMER_KEY)], ["error SecretMissing"]),
    "SSE with no credentials": ([to_s3(credentialsSecret="", **CUSTOMER_KEY)], ["warning StorageSettingIgnored"]),
    "a failure on one storage, after a success": (
        [to_s3(), backup(20), backup(name="c", state="error")],
        ["warning BackupFailed"],
    ),
    "a restore that fits": ([to_s3(), backup(kind="physical"), restore()], []),
    "of an older backup": (
        [to_s3(), backup(120), backup(name="c"), restore()],
        ["error BackupPredatesPasswords"],
    ),
    "of some collections only": (
        [to_s3(), backup(120), backup(name="c"), restore(selective={"namespaces": ["a.*"]})],
        [],
    ),
    "whose kept passwords are the same": ([to_s3(), backup(120), kept(users()), restore()], []),
    "or differ for the backup user alone": (
        [to_s3(), backup(), kept(users(MONGODB_BACKUP_PASSWORD=b"old")), restore()],
        [],
    ),
    "which a physical restore brings back": (
        [to_s3(), backup(kind="physical"), backup(5, name="c"), kept(users(MONGODB_BACKUP_PASSWORD=b"old")), restore()],
        ["error BackupPredatesPasswords"],
    ),
    "with another key": (
        [to_s3(), backup(kind="physical"), kept(users() | OTHER_KEY), restore()],
        ["error BackupNeedsAnotherKey"],
    ),
    "with another SSE key": (
        [to_s3(), backup(**CUSTOMER_KEY), kept(users() | {"SSE_CUSTOMER_KEY": b"old"}), restore()],
        ["error BackupNeedsAnotherKey"],
    ),
    "which the backup's own storage did not take": (
        [to_s3(), backup(), kept(users() | {"SSE_CUSTOMER_KEY": b"old"}), restore()],
        [],
    ),
    "with an SSE key that is older than the backup": (
        [to_s3(sse="sse", **CUSTOMER_KEY), secret("sse", SSE, **written(SSE, 20)), backup(**CUSTOMER_KEY), restore()],
        [],
    ),
    "or newer": (
        [to_s3(sse="sse", **CUSTOMER_KEY), secret("sse", SSE, **written(SSE, 5)), backup(**CUSTOMER_KEY), restore()],
        ["warning BackupNeedsAnotherKey"],
    ),
    "with a key that no mongod has started with": (
        [to_s3(), CLAIM, UNPROVEN_KEY, backup(kind="physical"), restore()],
        ["warning BackupNeedsAnotherKey", "warning EncryptionKeyUnproven"],
    ),
    "with a storage key that is newer": (
        [to_s3(), secret("s3", S3_KEYS, **written(S3_KEYS, 5)), backup(), restore()],
        ["warning StorageCredentialStale"],
    ),
    "of files that Vault's key opens": (
        [to_s3(), *PEER, backup(kind="physical", of="peer"), restore()],
        ["warning BackupNeedsAnotherKey"],
    ),
    "of some collections of a physical backup": (
        [to_s3(), backup(kind="physical"), restore(selective={"namespaces": ["a.*"]})],
        ["error BackupNotRestorable"],
    ),
    "to a time after the rotation": (
        [
            to_s3(),
            backup(120),
            backup(name="c"),
            restore(pitr={"type": "date", "date": ago(80)[:-1].replace("T", " ")}),
        ],
        ["warning BackupPredatesPasswords"],
    ),
    "to a time before it": (
        [
            to_s3(),
            backup(120),
            backup(name="c"),
            restore(pitr={"type": "date", "date": ago(99)[:-1].replace("T", " ")}),
        ],
        ["error BackupPredatesPasswords"],
    ),
    "of a neighbour's backup": (
        [
            to_s3(),
            cluster({"secrets": {"users": "b"}}, name="peer"),
            internal(users("b"), "internal-peer-users", **written(users(), 90)),
            backup(of="peer"),
            restore(),
        ],
        ["error BackupPredatesPasswords"],
    ),
    "of a deleted cluster's": (
        [to_s3(), backup(kind="physical", of="gone"), restore()],
        ["warning BackupNeedsAnotherKey", "warning BackupPredatesPasswords"],
    ),
    "of no backup": ([to_s3(), restore()], ["error BackupNotRestorable"]),
    "of one that runs": ([to_s3(), backup(state="running"), restore()], ["error BackupNotRestorable"]),
    "from a storage that is gone": ([to_s3(), backup(storage="former"), restore()], ["error BackupNotRestorable"]),
    "from another bucket": ([to_s3(), backup(bucket="former"), restore()], ["error BackupNotRestorable"]),
}


@pytest.mark.parametrize("case", CASES)
def test_the_findings(case):
    objects, expected = CASES[case]
    report = report_of(snapshot_of(cluster(), *SECRETS, *objects, caller=Caller.DOCTOR))
    found = [finding for _, finding in report.findings if finding.severity != "info"]
    assert sorted(f"{finding.severity} {finding.code.name}" for finding in found) == expected, found


def test_a_paused_cluster_with_a_lost_key_is_not_to_be_resumed():
    (paused,) = decision_of("restore-guard", snapshot_of(cluster(NO_KEY | {"pause": True}), *SECRETS, CLAIM)).findings
    (running,) = decision_of("restore-guard", snapshot_of(cluster(NO_KEY), *SECRETS, CLAIM)).findings
    assert paused.code.name == "EncryptionKeyLost"
    # The warning exists only in the advice, so this one word of it is pinned.
    assert "resume" in paused.advice
    assert "resume" not in running.advice


def test_a_rotation_between_two_looks_is_not_explained_by_an_earlier_difference():
    token = {"PMM_SERVER_API_KEY": b"token"}
    before = snapshot_of(to_s3(), *SECRETS, secret("users", users() | token))
    seen = with_state("restore-guard", before, decision_of("restore-guard", before))
    now = users("second") | token
    rotated = [secret("users", now, version="2"), internal(now, version="3", **written(now, 5))]
    found = decision_of("restore-guard", snapshot_of(seen, *SECRETS, *rotated, backup())).findings
    assert "BackupPredatesPasswords" in [finding.code.name for finding in found]


def test_a_backup_that_may_not_be_read_is_not_said_to_fit():
    snapshot = snapshot_of(
        to_s3(), *SECRETS, backup(), forbidden=[BACKUP], caller=Caller.DOCTOR, backup_in_question="b"
    )
    assert report_of(snapshot).status == "Unknown"


@pytest.mark.parametrize(
    ("objects", "parts"),
    [
        ([], "passwords,encryption-key,SSE_CUSTOMER_KEY"),
        ([CLAIM, UNPROVEN_KEY], "passwords,SSE_CUSTOMER_KEY"),
        ([secret("sse", SSE, **written(SSE, 20))], "passwords,encryption-key"),
    ],
    ids=["all", "a key that no mongod has started with", "an SSE key that the agents may not have"],
)
def test_only_what_is_known_to_be_in_use_is_kept(objects, parts):
    kind, obj = to_s3(sse="sse", **CUSTOMER_KEY)
    obj["metadata"]["creationTimestamp"] = ago(60)
    present = [secret("sse", SSE, **written(SSE, 90)), backup(kind="physical", **CUSTOMER_KEY)]
    actions = decision_of("restore-guard", snapshot_of((kind, obj), *SECRETS, *present, *objects)).actions
    (write,) = [action for action in actions if action.ref == "Secret/mdb-reconciler-generations"]
    assert ",".join(generation.part for generation in write.generations.all) == parts


def test_an_old_failure_does_not_quote_a_key_that_has_been_replaced_since():
    kind, failed = backup(state="error")
    failed["status"]["error"] = "access denied for key wJalrXUtnFEMI/K7MDENG"
    snapshot = snapshot_of(to_s3(), *SECRETS, secret("s3", S3_KEYS, **written(S3_KEYS, 5)), (kind, failed))
    (finding,) = decision_of("restore-guard", snapshot).findings
    assert "access denied" in finding.message
    assert "wJalr" not in finding.message
