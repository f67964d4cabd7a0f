"""The users in a backup, what its oplog makes of them, and whether a password is theirs (RFC 5802 and RFC 7677)."""

import base64
import hashlib
import hmac
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from bson import Timestamp
from pymongo.saslprep import saslprep

from ...model.buckets import Accounts, UserId
from ...psmdb.objects import Obj, items, mapping, text
from ...psmdb.users import Login

USERS_COLLECTION = "admin.system.users"
_HASHES = {"SCRAM-SHA-256": "sha256", "SCRAM-SHA-1": "sha1"}
_FIELDS = ("iterationCount", "salt", "storedKey")
# MongoDB's default is 15,000. Whoever can write to the bucket chooses this number, and with it our processor time.
_MOST_ITERATIONS = 100_000


@dataclass(frozen=True)
class _Scram:
    hash_name: str
    iterations: int
    salt: bytes = field(repr=False)
    stored_key: bytes = field(repr=False)
    _tried: dict[Login, bool] = field(default_factory=dict, repr=False, compare=False)

    def accepts(self, login: Login) -> bool:
        if login not in self._tried:
            self._tried[login] = self._fits(login)
        return self._tried[login]

    def _fits(self, login: Login) -> bool:
        try:
            password = saslprep(login.password.decode()).encode() if self.hash_name == "sha256" else _digest(login)
        except ValueError:
            return False
        salted = hashlib.pbkdf2_hmac(self.hash_name, password, self.salt, self.iterations)
        client_key = hmac.digest(salted, b"Client Key", self.hash_name)
        return hmac.compare_digest(hashlib.new(self.hash_name, client_key).digest(), self.stored_key)


def _digest(login: Login) -> bytes:
    """What MongoDB gives SCRAM-SHA-1 in place of the password."""
    return hashlib.md5(login.username + b":mongo:" + login.password, usedforsecurity=False).hexdigest().encode()


def _verifier(credentials: dict[str, Obj]) -> _Scram | None:
    for mechanism, hash_name in _HASHES.items():
        iterations, salt, stored_key = map(credentials.get(mechanism, {}).get, _FIELDS)
        if isinstance(iterations, int) and 0 < iterations <= _MOST_ITERATIONS:
            try:
                return _Scram(hash_name, iterations, base64.b64decode(salt or ""), base64.b64decode(stored_key or ""))
            except (TypeError, ValueError):
                continue
    return None


def _credential_fields(value: Any, mechanism: str = "", depth: int = 0) -> Iterator[tuple[str, str, Any]]:
    """From a whole user, or from any form of an update: in each, a field lies under a key that names its mechanism."""
    for key, inner in mapping(value).items():
        named = next((name for name in _HASHES if name in key), mechanism)
        if named and (last := key.rpartition(".")[2]) in _FIELDS:
            yield named, last, inner
        elif depth < len(_FIELDS) + 3 and "customData" not in key:
            yield from _credential_fields(inner, named, depth + 1)


def _user_id(document_id: str) -> UserId:
    database, _, name = document_id.partition(".")
    return database, name.encode(errors="replace")


class UserTable:
    """One replica set's users, as a restore builds them up."""

    def __init__(self) -> None:
        self._credentials: dict[UserId, dict[str, Obj]] = {}
        self.changes: dict[UserId, list[datetime]] = {}

    @property
    def accounts(self) -> Accounts:
        return Accounts({user: _verifier(credentials) for user, credentials in self._credentials.items()})

    def add(self, document: Obj) -> None:
        user = _user_id(text(document, "_id"))
        self._credentials[user] = {}
        self._update(user, mapping(document, "credentials"))

    def _update(self, user: UserId, change: Obj) -> bool:
        fields = list(_credential_fields(change)) if user in self._credentials else []
        for mechanism, name, value in fields:
            self._credentials[user].setdefault(mechanism, {})[name] = value
        return bool(fields)

    def replay(self, entry: Obj, after: Timestamp, until: Timestamp) -> None:
        moment = entry.get("ts")
        if isinstance(moment, Timestamp) and after < moment <= until:
            for operation in (entry, *items(entry, "o", "applyOps")):
                if operation.get("ns") == USERS_COLLECTION and (user := self._apply(operation)):
                    self.changes.setdefault(user, []).append(datetime.fromtimestamp(moment.time, UTC))

    def _apply(self, operation: Obj) -> UserId | None:
        """Returns the user whose password it changes."""
        kind, change = operation.get("op"), mapping(operation, "o")
        user = _user_id(text(operation, "o2", "_id") or text(change, "_id"))
        if kind == "i":
            self.add(change)
        elif kind == "d":
            self._credentials.pop(user, None)
        elif not (kind == "u" and self._update(user, change)):
            return None
        return user
