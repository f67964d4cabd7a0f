"""The passwords of an application's rotation. The rotation's Secret keeps them, under PAIR_<application>_."""

from typing import NamedTuple

from ..model.snapshot import Snapshot
from ..psmdb.secret import data_of
from .values import PAIR_PREFIX, digest_of

_REMEMBERED_DIGESTS = 20


class PairValues(NamedTuple):
    idle: bytes = b""
    """What the idle user had."""
    new: bytes = b""
    """What it gets."""
    old: bytes = b""
    """What the user that was published had."""
    final: bytes = b""
    """What that one gets, which is published nowhere."""
    replaced: bytes = b""
    """Digests of earlier passwords, with spaces between them."""

    def was_replaced(self, password: bytes) -> bool:
        return digest_of(password) in self.replaced.split()

    def replacing(self, password: bytes) -> "PairValues":
        digests = list(dict.fromkeys((*self.replaced.split(), digest_of(password))))
        # The first password of each user is the likeliest to be in a manifest.
        return self._replace(replaced=b" ".join(digests[:2] + digests[2:][-_REMEMBERED_DIGESTS:]))

    def accepting(self, *passwords: bytes) -> "PairValues":
        accepted = set(map(digest_of, passwords))
        return self._replace(replaced=b" ".join(one for one in self.replaced.split() if one not in accepted))

    def entries(self, application: str) -> dict[str, bytes]:
        return {entry_of(application, field): value for field, value in self._asdict().items()}


def entry_of(application: str, field: str) -> str:
    return f"{PAIR_PREFIX}{application}_{field.upper()}"


def pair_values_of(snapshot: Snapshot, application: str) -> PairValues:
    data = data_of(snapshot.secret(snapshot.cluster.rotation_secret))
    return PairValues(*(data.get(entry_of(application, field), b"") for field in PairValues._fields))
