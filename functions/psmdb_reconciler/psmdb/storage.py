"""Backup storages, and what the operator copies from their Secrets into the backup agents' configuration."""

import dataclasses

from .cluster import Cluster
from .objects import Obj, mapping, text
from .secret import Data
from .versions import Feature, Versions

AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
GCS_KEYS = ("GCS_CLIENT_EMAIL", "GCS_PRIVATE_KEY")
AZURE_KEYS = ("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT_KEY")
OSS_KEYS = ("ALIBABA_ACCESS_KEY_ID", "ALIBABA_ACCESS_KEY_SECRET")
AZURE_CONNECTION_STRING = "AZURE_STORAGE_CONNECTION_STRING"
SSE_CUSTOMER_KEY = "SSE_CUSTOMER_KEY"
KMS_KEY_ID = "KMS_KEY_ID"
_KEY_SETS: dict[str, tuple[tuple[str, ...], ...]] = {
    "s3": (AWS_KEYS,),
    "minio": (AWS_KEYS,),
    "azure": (AZURE_KEYS,),
    "gcs": (GCS_KEYS, AWS_KEYS),
    "oss": (OSS_KEYS, AWS_KEYS),
}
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
        """The storage in a Backup's status or a Restore's backupSource, where `type` is the backup's type."""
        provider = next((name for name in _PROVIDERS if mapping(source, name)), "")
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


def credential_key_sets(provider: str, versions: Versions) -> tuple[tuple[str, ...], ...]:
    if provider == "azure" and versions.has(Feature.AZURE_CONNECTION_STRING):
        return AZURE_KEYS, (AZURE_CONNECTION_STRING,)
    return _KEY_SETS.get(provider, ())


def copied_keys(provider: str, data: Data) -> dict[str, tuple[str, ...]]:
    """Each key that the operator reads, and its path in the agents' configuration. Empty where that is not known."""
    has_aws_keys = AWS_KEYS[0] in data
    if provider == "azure" and AZURE_CONNECTION_STRING not in data:
        return {AZURE_KEYS[0]: ("account",), AZURE_KEYS[1]: ("credentials", "key")}
    if provider in ("s3", "minio"):
        keys, names = AWS_KEYS, ("access-key-id", "secret-access-key")
    elif provider == "gcs" and has_aws_keys:
        keys, names = AWS_KEYS, ("hmacAccessKey", "hmacSecret")
    elif provider == "gcs":
        keys, names = GCS_KEYS, ("clientEmail", "privateKey")
    elif provider == "oss":
        keys, names = AWS_KEYS if has_aws_keys else OSS_KEYS, ("accessKeyId", "accessKeySecret")
    else:
        return {}
    return {key: ("credentials", name) for key, name in zip(keys, names, strict=True)}
