"""An installation's settings. Each is a flag and a PSMDB_RECONCILER_* variable; see entrypoints/options.py."""

from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

from ..psmdb.versions import Version

Mode = Literal["manual", "auto", "disabled"]
ProbeKind = Literal["login", "pmm", "store", "bucket"]
MODES: tuple[Mode, ...] = get_args(Mode)
PROBES: tuple[ProbeKind, ...] = get_args(ProbeKind)
RECHECK_SECONDS = 900
LONGEST_RECHECK_SECONDS = 30 * 86400
MOST_ROTATIONS = 50
FUNCTION_NAMES = ("secret-wait", "internal-sync", "pmm-enable", "tls", "restore-guard")


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    namespaces: tuple[str, ...] = ()
    """Empty means every namespace."""
    namespace_selector: str = ""
    """In place of `namespaces`: those with these labels."""
    default_mode: Mode = "manual"
    read_only: bool = False
    probes: tuple[ProbeKind, ...] = PROBES
    recheck_seconds: int = Field(default=RECHECK_SECONDS, ge=1, le=LONGEST_RECHECK_SECONDS)
    operator_version: Version | None = None
    allowed_store_paths: tuple[str, ...] = ()
    allowed_store_writes: tuple[str, ...] = ()
    max_rotations: int | None = Field(default=None, ge=1, le=MOST_ROTATIONS)
    """In each group. Unset it counts as 1."""
    rotation_namespace: str = ""
    rotation_group_label: str = ""
    """Namespaces with different values of this label neither wait for nor halt each other."""
    vault_address: str = ""
    vault_role: str = ""
    vault_auth_mount: str = "kubernetes"
    pmm_ca_file: str = ""
    pmm_insecure_tls: bool = False
    mongodb_insecure_tls: bool = False
    delete_recovery_secrets: bool = False
    refresh_storage_credentials: bool = False
    restart_sidecars: bool = False
    allowed_cloud_identity: tuple[str, ...] = ()
    """The buckets and prefixes that are reached with our own identity, where their storage has no key."""
    bucket_endpoint: str = ""
    """A person's own way to the storage, in place of its endpointUrl."""
    seal_to: tuple[str, ...] = ()

    @property
    def lease_namespace(self) -> str:
        return self.rotation_namespace or min(self.namespaces, default="default")

    def covers(self, namespace: str) -> bool:
        return not self.namespaces or namespace in self.namespaces


_CHART_VALUES = {
    "--allow-cloud-identity": "allowedCloudIdentity",
    "--allow-store-path": "allowedStorePaths",
    "--allow-store-write": "allowedStoreWrites",
    "--pmm-ca-file": "pmm.caConfigMap",
    "--pmm-insecure-tls": "pmm.insecureTls",
    "--probes": "probes",
    "--restart-sidecars": "restoreGuard.restartSidecars",
    "--vault-address": "vault.address",
}


def setting_name(flag: str) -> str:
    """For advice, whose reader may have installed the functions by the chart or by flags."""
    return f"{flag} (chart value {_CHART_VALUES[flag]})"
