"""PMM2 and PMM3: checking a credential, and minting a PMM3 token."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ..model.errors import Unreachable
from ..model.probes import PmmAnswer
from ..psmdb.objects import dig, text
from ..psmdb.pmm import API_KEY, PASSWORD, TOKEN, USER
from ..psmdb.secret import Data
from .outside import Trust, call_json

_ACCOUNTS = "/graph/api/serviceaccounts"
_INTERNAL_FAILURE = 13


def _basic(username: bytes, password: bytes) -> str:
    return "Basic " + base64.b64encode(username + b":" + password).decode()


class PmmServer:
    def __init__(self, host: str, ca_file: str, insecure: bool) -> None:
        self._host = host
        self._trust = Trust(ca_file, insecure)

    def _call(self, method: str, path: str, authorization: str = "", body: Any = None) -> tuple[int, Any]:
        headers = {"Authorization": authorization} if authorization else {}
        return call_json(self._trust, method, f"https://{self._host}{path}", headers, body)

    def major(self) -> int:
        for major, path in ((3, "/v1/server/readyz"), (2, "/v1/readyz")):
            if self._call("GET", path)[0] == 200:
                return major
        raise Unreachable("it is not ready, or not a PMM server")

    def check(self, credential: Data) -> PmmAnswer:
        major = self.major()
        bearer = credential.get(TOKEN) or credential.get(API_KEY)
        authorization = f"Bearer {bearer.decode()}" if bearer else _basic(credential[USER], credential[PASSWORD])
        # Two requests, because PMM2 answers 401 for a bad login and for a low role alike.
        version, admin_only = {
            3: (("GET", "/v1/server/version"), ("GET", "/v1/inventory/services")),
            2: (("GET", "/v1/version"), ("POST", "/v1/inventory/Services/List")),
        }[major]
        for (method, path), refusal in ((version, "it is not valid"), (admin_only, "it lacks the Admin role")):
            status, answer = self._call(method, path, authorization, {} if method == "POST" else None)
            if status in (401, 403) and dig(answer, "code") != _INTERNAL_FAILURE:
                return PmmAnswer(major, refusal)
            if status != 200:
                raise Unreachable(f"it answered {status} for a fault of its own")
        return PmmAnswer(major)

    @contextmanager
    def minted_token(self, name: str, admin: str, password: str) -> Iterator[bytes]:
        """A new Admin token. Its service account is removed again unless the block succeeds."""
        if self.major() != 3:
            raise Unreachable("it runs PMM2, which has no service tokens")
        login = _basic(admin.encode(), password.encode())
        status, account = self._call("POST", _ACCOUNTS, login, {"name": name, "role": "Admin", "isDisabled": False})
        if status != 201 or not isinstance(dig(account, "id"), int):
            raise Unreachable("it refused the admin login" if status in (401, 403) else f"it answered {status}")
        path = f"{_ACCOUNTS}/{account['id']}"
        try:
            status, token = self._call("POST", f"{path}/tokens", login, {"name": name})
            if status != 200 or not text(token, "key"):
                raise Unreachable(f"it answered {status}")
            yield token["key"].encode()
        except BaseException:
            with suppress(Unreachable):
                self._call("DELETE", path, login)
            raise
