"""Values in the storages' Secrets that the operator passes on byte for byte, or drops."""

from collections.abc import Iterator

from psmdb_reconciler.model.checks import Outcomes
from psmdb_reconciler.model.findings import Code, Finding, blocked, warning
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import text
from psmdb_reconciler.psmdb.references import storage_references
from psmdb_reconciler.psmdb.storage import Storage, storages
from psmdb_reconciler.psmdb.users import text_fault

_SESSION_TOKEN = "AWS_SESSION_TOKEN"
_FILES = ("GCS_PRIVATE_KEY", "OCI_PRIVATE_KEY")


def storage_value_invalid(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    for storage in storages(cluster):
        yield from value_faults(snapshot, storage)
        secret = snapshot.secret(storage.secret) if storage.provider in ("s3", "minio") else None
        if secret and secret.data.get(_SESSION_TOKEN):
            message = (
                f"The operator drops {_SESSION_TOKEN}, without which the temporary key in {secret.ref} is refused."
            )
            yield warning(Code.StorageSettingIgnored, secret.ref, message, "Use a lasting key, or the pods' IAM role.")
        if not storage.secret and any(
            text(storage.encryption, key) for key in ("sseAlgorithm", "sseCustomerAlgorithm")
        ):
            message = (
                f"The operator ignores serverSideEncryption in {storage.field}, since it has no credentialsSecret."
            )
            yield warning(Code.StorageSettingIgnored, cluster.ref, message, "Name one, or encrypt the bucket itself.")
        if storage.sse_keys and not text(cluster.spec, "secrets", "sse"):
            message = f"{storage.field} needs {' and '.join(storage.sse_keys)}, but secrets.sse names no Secret."
            yield blocked(Code.SecretMissing, cluster.ref, message, "Name a Secret with that key in secrets.sse.")


def value_faults(snapshot: Snapshot, storage: Storage) -> Iterator[Finding]:
    for reference in storage_references(snapshot.cluster, storage, snapshot.versions):
        if (secret := snapshot.secret(reference.name)) is None:
            continue
        for key in sorted({key for keys in reference.key_sets for key in keys} & secret.readable.keys()):
            value = secret.data[key]
            is_file = key in _FILES or reference.field.endswith("caBundle")
            if fault := text_fault(value) if not (is_file and value) else "":
                advice = "Correct the value at its source; it is never trimmed for you."
                yield blocked(Code.SecretValueInvalid, secret.ref, f"{key} {fault}.", advice)
