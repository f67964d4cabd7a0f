"""Vault's KV version 2."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import hvac
from hvac.exceptions import Forbidden, InvalidPath, VaultDown, VaultError

from ...model.errors import Reread, Unreachable
from ...model.settings import Settings, setting_name
from ...model.stores import NotInStore
from ...psmdb.objects import dig, text
from ..outside import Trust, call_json

_POD_TOKEN = Path("/var/run/secrets/kubernetes.io/serviceaccount/token")
# Any valid token may read this, whatever its policies. The vault command finds a path's mount there too.
_MOUNTS = "sys/internal/ui/mounts"
_MEANINGS = {Forbidden: "access is denied", VaultDown: "Vault is sealed or down"}
_KvOperation = Callable[[Any, str, str], Any]
"""Takes the KV client, the path and the mount."""


class _LimitedAdapter(hvac.adapters.Adapter):  # type: ignore[misc]
    """hvac's own adapter has no deadline or size limit, and follows redirects."""

    def request(self, method: str, url: str, **options: Any) -> Any:
        given = {"X-Vault-Token": self.token, "X-Vault-Namespace": self.namespace, "X-Vault-Request": "true"}
        headers = {name: value for name, value in given.items() if value}
        trust, url = Trust(os.environ.get("VAULT_CACERT", "")), self.urljoin(self.base_uri, url)
        status, answer = call_json(trust, method.upper(), url, headers, options.get("json"))
        if status != 200:
            # Vault's own words are left out.
            raise VaultError.from_status(status, f"Vault answered {status}")
        return answer

    def get_login_token(self, response: Any) -> str:
        return text(response, "auth", "client_token")


class Vault:
    """A client that logs in as the pod where it has a role, and otherwise uses VAULT_TOKEN."""

    def __init__(self, address: str, role: str, auth_mount: str) -> None:
        self._address, self._role, self._auth_mount = address, role, auth_mount
        self._token, self._login_lock = "", threading.Lock()
        self._mounts: dict[str, str] = {}

    def run(self, location: str, operation: _KvOperation) -> Any:
        with _explained():
            if not self._role:
                return self._call(os.environ.get("VAULT_TOKEN", ""), location, operation)
            token = self._token or self._log_in(replacing="")
            try:
                return self._call(token, location, operation)
            except Forbidden:
                # A new token would be refused that path too, and would stay in Vault for weeks.
                if self._is_valid(token):
                    raise
            return self._call(self._log_in(replacing=token), location, operation)

    def _client(self, token: str) -> Any:
        return hvac.Client(self._address, token, namespace=os.environ.get("VAULT_NAMESPACE"), adapter=_LimitedAdapter)

    def _call(self, token: str, location: str, operation: _KvOperation) -> Any:
        client = self._client(token)
        # The mount is remembered only while it works, since a mount can move.
        mount = self._mounts.pop(location, None) or _mount_of(client, location)
        answer = operation(client.secrets.kv.v2, location.removeprefix(mount), mount.rstrip("/"))
        self._mounts[location] = mount
        return answer

    def _is_valid(self, token: str) -> bool:
        try:
            self._client(token).adapter.get(f"/v1/{_MOUNTS}")
        except Forbidden:
            return False
        return True

    def _log_in(self, replacing: str) -> str:
        with self._login_lock:
            if self._token == replacing:
                try:
                    jwt = _POD_TOKEN.read_text()
                except OSError:
                    raise Unreachable("there is no service account token to log in to Vault with") from None
                client = self._client("")
                try:
                    client.auth.kubernetes.login(self._role, jwt, mount_point=self._auth_mount)
                except VaultError as error:
                    raise Unreachable(f"Vault refused the login as role {self._role} ({error.args[0]})") from None
                self._token = client.token
            return self._token


def _mount_of(client: Any, location: str) -> str:
    """The path of the mount that holds `location`, with its final slash."""
    mount = dig(client.adapter.get(f"/v1/{_MOUNTS}/{location}"), "data")
    path = text(mount, "path") or "/"
    if text(mount, "options", "version") != "2" or not location.startswith(path):
        raise Unreachable("it is not a path in a mount of KV version 2")
    return path


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except InvalidPath:
        raise NotInStore("it is absent or deleted") from None
    except VaultError as error:
        raise Unreachable(_MEANINGS.get(type(error), error.args[0])) from None


_vault = cache(Vault)


def _vault_of(settings: Settings) -> Vault:
    if not settings.vault_address:
        raise Unreachable(f"{setting_name('--vault-address')} is not set")
    return _vault(settings.vault_address, settings.vault_role, settings.vault_auth_mount)


def read(location: str, settings: Settings, version: str = "") -> tuple[Any, str]:
    if version:
        raise Unreachable("only its current version is read")
    answer = _vault_of(settings).run(
        location, lambda kv, path, mount: kv.read_secret_version(path, mount_point=mount, raise_on_deleted_version=True)
    )
    return dig(answer, "data", "data"), str(dig(answer, "data", "metadata", "version"))


def write(location: str, settings: Settings, value: Any, replaces: str) -> None:
    try:
        vault, version = _vault_of(settings), int(replaces)
        vault.run(location, lambda kv, path, mount: kv.create_or_update_secret(path, value, version, mount))
    except Unreachable:
        # Vault answers a failed check-and-set like any other bad request.
        if read(location, settings)[1] != replaces:
            raise Reread("the store has changed") from None
        raise
