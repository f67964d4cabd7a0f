"""Parts of the data of a users Secret, an internal Secret, or one in which a recovery or a rotation saves logins."""

from dataclasses import replace

from ..model.actions import WriteSecret
from ..model.snapshot import Snapshot
from ..psmdb.objects import PREFIX
from ..psmdb.references import Use
from ..psmdb.secret import Data, Secret, revision
from ..psmdb.users import ESCAPED_SUFFIX

BACKUP_OF = PREFIX + "recovery-of"
TARGET_PREFIX = "TARGET_"


def login_keys(snapshot: Snapshot) -> list[str]:
    return [key for user in snapshot.system_users for key in user.keys]


def without_escaped(data: Data) -> dict[str, bytes]:
    return {key: data[key] for key in data if not key.endswith(ESCAPED_SUFFIX)}


def targets_in(secret: Secret) -> dict[str, bytes]:
    """The values that a recovery or a rotation set out to reach."""
    entries = secret.data.items()
    return {key.removeprefix(TARGET_PREFIX): value for key, value in entries if key.startswith(TARGET_PREFIX)}


def internal_write(snapshot: Snapshot, data: Data, *, reason: str, undo: str, restarts: str = "none") -> WriteSecret:
    """For values that come from the users Secret."""
    write = WriteSecret(Use.INTERNAL, snapshot.cluster.internal_secret, snapshot.internal, data=data)
    return replace(write, reason=reason, undo=undo, restarts=restarts, source_version=revision(snapshot.users))
