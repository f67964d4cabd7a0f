"""A row of the audit table."""

from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from ..model.findings import Link
from ..psmdb.secret import Secret
from .shown import Shown


class Sort(StrEnum):
    PASSWORD = "password"
    KEY = "key"
    CERTIFICATE = "certificate"


class Item(Shown):
    kind: Sort
    name: str
    secret: str
    key: str = ""
    """For a password: its key in that Secret."""
    fingerprint: str = ""
    """For a certificate: the start of its SHA-256 fingerprint."""
    link: Link
    """The link of the chain that says whether it works."""
    present: bool = True
    since: datetime | None = None
    """It has had its value at least since then. For a certificate this is the start of its validity."""
    proven_change_at: datetime | None = None
    """When the change to its present value was proven."""
    due_at: datetime | None = None
    due_for: str = ""
    """What is due: `rotation`, `renewal` or `expiry`."""
    expires_at: datetime | None = None
    note: str = ""


class Place(NamedTuple):
    """Where an item is looked for."""

    kind: Sort
    name: str
    secret: str
    link: Link
    key: str = ""

    def item(self, **facts: object) -> Item:
        return Item.model_validate(self._asdict() | facts)

    def holding(self, secret: Secret | None, keys: Iterable[str], **facts: object) -> Item:
        """Kubernetes has one time for all that one program wrote to a Secret, so the value may be older."""
        if secret is None or not (held := [key for key in keys if key in secret.data]):
            return self.item(present=False)
        written = max(filter(None, (secret.write_of(key).at for key in held)), default=None)
        return self.item(**{"since": written} | facts)
