"""Every difference between operator versions that matters to us."""

import re
from dataclasses import dataclass
from enum import Enum

Version = tuple[int, int]

OLDEST: Version = (1, 16)
NEWEST: Version = (1, 24)
# The backup agent in each release's deploy/cr.yaml.
BACKUP_AGENTS: dict[Version, Version] = {
    (1, 16): (2, 4), (1, 17): (2, 5), (1, 18): (2, 7), (1, 19): (2, 8), (1, 20): (2, 9), (1, 21): (2, 11),
    (1, 22): (2, 12),
}  # fmt: skip


class Feature(Enum):
    """What switches the feature on, the first version that has it, and what it is."""

    UNSAFE_FLAGS = ("crVersion", (1, 16), "refuses an unsafe setting without its flag, and no longer corrects it")
    CUSTOM_USERS = ("binary", (1, 17), "makes the users of spec.users")
    CUSTOM_ROLES = ("binary", (1, 18), "makes roles, skips a user with none, and puts the cluster's name in its notes")
    NAMED_KEYFILE = ("binary", (1, 18), "takes secrets.keyFile")
    UNMANAGED_BACKUPS = ("binary", (1, 19), "allows backups on an unmanaged site")
    INCREMENTAL_BACKUPS = ("binary", (1, 20), "takes incremental backups")
    UNIQUE_USERS = ("binary", (1, 20), "skips a second custom user of one name")
    ESCAPED_COPIES = ("crVersion", (1, 19), "adds a URL-escaped copy of each internal key")
    STANDING_BACKUP_CONFIG = ("crVersion", (1, 20), "configures the backup agents in each pass, not for each backup")
    PHYSICAL_RESTORE_WITH_TLS = ("binary", (1, 21), "restores a physical backup under requireTLS")
    GCS_STORAGE = ("binary", (1, 21), "knows the storage type gcs")
    NAMED_TASKS = ("binary", (1, 21), "refuses a backup task with an empty name")
    HIDDEN_MEMBERS = ("binary", (1, 21), "runs hidden members")
    LOG_COLLECTOR = ("binary", (1, 21), "runs the log collector")
    PMM3 = ("binary", (1, 21), "accepts PMM_SERVER_TOKEN")
    HORIZON_NAMES = ("crVersion", (1, 22), "puts split horizons in the certificate")
    CERT_OWNER_FIX = ("binary", (1, 22), "tolerates cert-manager's owner references")
    VAULT_USERS = ("binary", (1, 22), "fills the users Secret from spec.vault")
    MINIO_STORAGE = ("binary", (1, 22), "knows the storage type minio")
    STORAGE_SCALING = ("binary", (1, 22), "takes storageScaling")
    CONTAINER_ENV = ("crVersion", (1, 22), "adds env and envFrom to mongod, mongos and the log collector")
    RESTORE_AWAITS_BACKUP = ("binary", (1, 23), "holds a restore until a running backup has ended")
    OSS_STORAGE = ("binary", (1, 23), "knows the storage types oss and oci")
    GCS_IDENTITY = ("binary", (1, 23), "lets a gcs storage do without a Secret")
    SNAPSHOT_BACKUPS = ("binary", (1, 23), "takes backups of the type external")
    EXTERNAL_DNS = ("binary", (1, 23), "takes expose.externalDNS")
    OWN_ISSUER = ("binary", (1, 23), "leaves alone an Issuer that tls.issuerConf names")
    SEARCH = ("binary", (1, 23), "runs mongot, with a user and names of its own")
    OPTIONAL_ENCRYPTION_KEY = ("crVersion", (1, 23), "makes no encryption key beside secrets.vault")
    OPTIONAL_KEYFILE = ("crVersion", (1, 23), "makes a keyfile only where members use it")
    CONNECTION_STRINGS = ("crVersion", (1, 23), "keeps connection strings in Secrets")
    HASHED_USER_NOTES = ("crVersion", (1, 23), "notes a custom user's password under a hash of its name")
    PMM_MECHANISM = ("crVersion", (1, 23), "lets the PMM sidecar log in with SCRAM-SHA-256")
    KEPT_CA = ("binary", (1, 23), "keeps the CA that it signs with in <cluster>-ca-cert")
    OWN_CERTIFICATES = ("binary", (1, 23), "counts a Secret as its own if the cluster controls its Certificate")
    # 1.23.1 changed only how soon a new Vault token is used, and 1.24 nothing about users or PMM.
    AZURE_CONNECTION_STRING = ("binary", (1, 24), "takes a connection string for Azure's name and key")
    MEMBER_GROUPS = ("binary", (1, 24), "takes replsets[].instances in place of a size")
    PBM_CERTIFICATE = ("crVersion", (1, 24), "gives the backup agent a client certificate of its own")
    CA_ONLY_HASH = ("crVersion", (1, 24), "may reload a leaf in place, and restart pods only for a new ca.crt")


def parse_version(value: str) -> Version | None:
    match = re.match(r"v?(\d{1,4})\.(\d{1,4})", value)
    return (int(match[1]), int(match[2])) if match else None


def image_tag(image: str) -> str:
    return image.partition("@")[0].rpartition("/")[2].partition(":")[2]


def show_version(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


@dataclass(frozen=True)
class Versions:
    declared: Version | None
    seen_binary: Version | None = None
    seen_in: str = ""
    """The file and line of the manifest that gave the binary's version."""

    @property
    def cr(self) -> Version:
        return self.declared or self.seen_binary or NEWEST

    @property
    def binary(self) -> Version:
        # An operator is never older than a crVersion that it runs.
        return self.seen_binary or self.cr

    def has(self, feature: Feature) -> bool:
        switch, first, _ = feature.value
        return bool((self.binary if switch == "binary" else self.cr) >= first)

    def nears(self, feature: Feature) -> bool:
        """Whether the operator has the feature, or will have after its next upgrade."""
        major, minor = feature.value[1]
        return self.binary >= (major, minor - 1)

    def describe_binary(self) -> str:
        evidence = self.seen_in if self.seen_binary else "crVersion"
        if evidence and self.binary < self.cr:
            evidence += f", which is older than crVersion {show_version(self.cr)}"
        return f"operator {show_version(self.binary)}" + (f" (going by {evidence})" if evidence else "")
