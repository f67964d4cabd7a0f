"""Parts of the data of a users Secret, an internal Secret, or one in which a recovery or a rotation saves logins."""

from ..model.snapshot import Snapshot
from ..psmdb.objects import PREFIX
from ..psmdb.secret import Data, Secret
from ..psmdb.users import ESCAPED_SUFFIX, SYSTEM_USERS

BACKUP_OF = PREFIX + "recovery-of"
# For the values that a recovery or a rotation set out to reach.
TARGET_PREFIX = "TARGET_"
OVERWRITTEN_PREFIX = "OVERWRITTEN_"


def login_keys(snapshot: Snapshot) -> list[str]:
    return [key for user in snapshot.system_users for key in user.keys]


def without_escaped(data: Data) -> dict[str, bytes]:
    return {key: data[key] for key in data if not key.endswith(ESCAPED_SUFFIX)}


def under_prefix(prefix: str, secret: Secret) -> dict[str, bytes]:
    return {key.removeprefix(prefix): value for key, value in secret.data.items() if key.startswith(prefix)}


def overwritten_in(secret: Secret) -> tuple[Data, ...]:
    prefixes = {key.partition("MONGODB_")[0] for key in secret.data if key.startswith(OVERWRITTEN_PREFIX)}
    return tuple(under_prefix(prefix, secret) for prefix in sorted(prefixes))


def login_sets_in(secret: Secret) -> tuple[Data, ...]:
    """Its own entries, its targets, those that a rotation overwrote in a store, and those left in escaped copies."""
    return secret.data, under_prefix(TARGET_PREFIX, secret), *overwritten_in(secret), _left_in_copies(secret.data)


def _left_in_copies(data: Data) -> dict[str, bytes]:
    left: dict[str, bytes] = {}
    for user in SYSTEM_USERS:
        if login := user.login_left_in_copies(data):
            left |= user.entries(login)
    return left
