"""Backup storages, and what the operator copies from their Secrets into the backup agents' configuration."""

import dataclasses

from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.objects import Obj, mapping, text
from psmdb_reconciler.psmdb.secret import Data

AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
GCS_KEYS = ("GCS_CLIENT_EMAIL", "GCS_PRIVATE_KEY")
AZURE_KEYS = ("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT_KEY")
OSS_KEYS = ("ALIBABA_ACCESS_KEY_ID", "ALIBABA_ACCESS_KEY_SECRET")
AZURE_CONNECTION_STRING = "AZURE_STORAGE_CONNECTION_STRING"
SSE_CUSTOMER_KEY = "SSE_CUSTOMER_KEY"
KMS_KEY_ID = "KMS_KEY_ID"
RESYNC = "percona.com/resync-pbm"
RESYNCING = "percona.com/resync-in-progress"
_PROVIDERS = ("s3", "minio", "gcs", "azure", "oss", "oci", "filesystem")


@dataclasses.dataclass(frozen=True)
class Storage:
    name: str
    field: str
    provider: str
    settings: Obj = dataclasses.field(repr=False)
    main: bool = False

    @classmethod
    def inline(cls, where: str, source: Obj) -> "Storage":
        """As a Backup's status or a Restore's backupSource has it, where `type` is the backup's."""
        provider = next((each for each in _PROVIDERS if mapping(source, each)), "")
        return cls("", where, provider, mapping(source, provider))

    @property
    def secret(self) -> str:
        return text(self.settings, "credentialsSecret")

    @property
    def place(self) -> tuple[str, str]:
        return place_of(self.settings)

    @property
    def encryption(self) -> Obj:
        return mapping(self.settings, "serverSideEncryption") if self.provider == "s3" else {}

    @property
    def sse_keys(self) -> tuple[str, ...]:
        """What the operator reads from secrets.sse. A value in the spec wins."""
        reads = ((SSE_CUSTOMER_KEY, "sseCustomerAlgorithm", "sseCustomerKey"), (KMS_KEY_ID, "sseAlgorithm", "kmsKeyID"))
        used = self.encryption if self.secret else {}
        return tuple(key for key, algorithm, inline in reads if text(used, algorithm) and not text(used, inline))


def place_of(settings: Obj) -> tuple[str, str]:
    return text(settings, "bucket") or text(settings, "container"), text(settings, "prefix")


def storages(cluster: Cluster) -> list[Storage]:
    declared, found = mapping(cluster.spec, "backup", "storages"), []
    for name in declared:
        spec, where = mapping(declared, name), f"backup.storages.{name}"
        provider = text(spec, "type") or Storage.inline(where, spec).provider
        main = len(declared) == 1 or spec.get("main") is True
        found.append(Storage(name, where, provider, mapping(spec, provider), main))
    return found


def copied_keys(provider: str, data: Data) -> dict[str, tuple[str, ...]]:
    """Each key that the operator reads, and its path in the agents' configuration. Empty where that is not known."""
    has_aws_keys = AWS_KEYS[0] in data
    if provider == "azure":
        paths = (("account",), ("credentials", "key"))
        return {} if AZURE_CONNECTION_STRING in data else dict(zip(AZURE_KEYS, paths, strict=True))
    keys, names = {
        "s3": (AWS_KEYS, ("access-key-id", "secret-access-key")),
        "minio": (AWS_KEYS, ("access-key-id", "secret-access-key")),
        "gcs": (AWS_KEYS, ("hmacAccessKey", "hmacSecret"))
        if has_aws_keys
        else (GCS_KEYS, ("clientEmail", "privateKey")),
        "oss": (AWS_KEYS if has_aws_keys else OSS_KEYS, ("accessKeyId", "accessKeySecret")),
    }.get(provider, ((), ()))
    return {key: ("credentials", name) for key, name in zip(keys, names, strict=True)}
