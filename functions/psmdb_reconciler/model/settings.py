"""An installation's settings. Each is a flag and a PSMDB_RECONCILER_* variable; see entrypoints/options.py."""

from dataclasses import dataclass

from psmdb_reconciler.psmdb.versions import Version

MODES = ("manual", "auto", "disabled")
PROBES = ("login", "pmm", "store")


@dataclass(frozen=True)
class Settings:
    namespaces: tuple[str, ...] = ()
    """Empty means every namespace."""
    default_mode: str = "manual"
    read_only: bool = False
    probes: tuple[str, ...] = PROBES
    operator_version: Version | None = None
    allowed_store_paths: tuple[str, ...] = ()
    vault_address: str = ""
    vault_role: str = ""
    vault_auth_mount: str = "kubernetes"
    pmm_ca_file: str = ""
    pmm_insecure_tls: bool = False
    mongodb_insecure_tls: bool = False

    def covers(self, namespace: str) -> bool:
        return not self.namespaces or namespace in self.namespaces
