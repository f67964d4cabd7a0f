"""The Secret in which we keep a cluster's encryption keys, and the record of which volume needs which.

Its entries are not called encryption-key, since protect-keys would then stop Kubernetes from deleting the Secret
along with the volumes that own it.
"""

import hmac
from dataclasses import dataclass, field
from typing import Literal

from pydantic import ValidationError

from psmdb_reconciler.model.proofs import Record, Time
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.keys import ENCRYPTION_KEY, key_bytes
from psmdb_reconciler.psmdb.objects import PREFIX, RECONCILER, text
from psmdb_reconciler.psmdb.secret import Secret

RECORD_KEY = PREFIX + "keys"


class KeyRecord(Record):
    """Format 1. docs/keys.md describes the fields."""

    v: Literal[1] = 1
    salt: str
    """The uid that the cluster had at first. The fingerprints outlast a cluster that is deleted and made again."""
    volumes: dict[str, str]
    """The fingerprint of each volume's key, by the start of the volume's uid."""
    unproven: str | None = None
    """The fingerprint of the last key that was seen beside volumes whose key is not known."""
    accepted: str | None = None
    """The fingerprint of a key that a person took as the right one. It proves nothing of any volume."""
    since: Time | None = None
    """When the volumes' key was first in the cluster's key Secret."""

    def to_text(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_none=True)


def fingerprint(salt: str, value: bytes) -> str:
    """Empty for anything but a valid key, since a shorter value could be guessed from it."""
    key = key_bytes(value)
    label = f"{RECONCILER} {salt}".encode(errors="replace")
    return hmac.digest(key, label, "sha256").hex()[:32] if key else ""


@dataclass(frozen=True)
class KeptKeys:
    secret: Secret | None
    record: KeyRecord
    copies: dict[str, bytes] = field(repr=False)
    """By the name of the Secret's entry."""

    @classmethod
    def of(cls, snapshot: Snapshot) -> "KeptKeys":
        secret = snapshot.secret(snapshot.cluster.kept_keys_secret)
        empty = KeyRecord(salt=snapshot.cluster.uid, volumes={})
        if secret is None:
            return cls(None, empty, {})
        copies = {entry: value for entry, value in secret.readable.items() if key_bytes(value)}
        try:
            return cls(secret, KeyRecord.model_validate_json(text(secret.annotations, RECORD_KEY)), copies)
        except ValidationError:
            return cls(secret, empty, copies)

    def fingerprint(self, value: bytes) -> str:
        return fingerprint(self.record.salt, value)

    def holds(self, value: bytes) -> bool:
        return key_bytes(value) in map(key_bytes, self.copies.values())

    @property
    def free_entry(self) -> str:
        number = 1
        while self.secret and self.secret.data.get(f"{ENCRYPTION_KEY}-{number}"):
            number += 1
        return f"{ENCRYPTION_KEY}-{number}"
