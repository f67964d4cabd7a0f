"""Vault's KV version 2."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import urllib3

from psmdb_reconciler.clients.outside import call_json
from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.model.settings import Settings
from psmdb_reconciler.psmdb.objects import Obj, dig, text

_POD_TOKEN = Path("/var/run/secrets/kubernetes.io/serviceaccount/token")
_vault_tokens: dict["Vault", str] = {}


@dataclass(frozen=True)
class Vault:
    """With a role it logs in as the pod; without one it uses VAULT_TOKEN."""

    address: str
    role: str
    auth_mount: str

    def _call(self, method: str, path: str, token: str = "", body: Obj | None = None) -> tuple[int, Any]:
        headers = {"X-Vault-Token": token, "X-Vault-Namespace": os.environ.get("VAULT_NAMESPACE", "")}
        pool = urllib3.PoolManager(ca_certs=os.environ.get("VAULT_CACERT") or None)
        url = f"{self.address.rstrip('/')}/v1/{quote(path)}"
        return call_json(pool, method, url, {name: value for name, value in headers.items() if value}, body)

    def _log_in(self) -> str:
        try:
            jwt = _POD_TOKEN.read_text()
        except OSError:
            raise Unreachable("there is no service account token to log in to Vault with") from None
        status, answer = self._call("POST", f"auth/{self.auth_mount}/login", body={"role": self.role, "jwt": jwt})
        if not (token := text(answer, "auth", "client_token")):
            raise Unreachable(f"Vault refused the login as role {self.role} ({status})")
        _vault_tokens[self] = token
        return token

    def read(self, location: str) -> Any:
        if not self.address:
            raise Unreachable("--vault-address is not set")
        mount, _, path = location.partition("/")
        token = (_vault_tokens.get(self) or self._log_in()) if self.role else os.environ.get("VAULT_TOKEN", "")
        status, answer = self._call("GET", f"{mount}/data/{path}", token)
        if status == 403 and self.role:
            status, answer = self._call("GET", f"{mount}/data/{path}", self._log_in())
        if status != 200:
            meaning = {
                403: "access is denied",
                404: "it is absent or deleted",
                503: "Vault is sealed or down",
            }
            raise Unreachable(meaning.get(status, f"Vault answered {status}"))
        return dig(answer, "data")


def read(location: str, settings: Settings) -> tuple[Any, str]:
    answer = Vault(settings.vault_address, settings.vault_role, settings.vault_auth_mount).read(location)
    return dig(answer, "data"), str(dig(answer, "metadata", "version"))
