"""The Secrets in which a recovery or a rotation saves the logins from before and after it."""

from psmdb_reconciler.psmdb.objects import PREFIX
from psmdb_reconciler.psmdb.secret import Secret

BACKUP_OF = PREFIX + "recovery-of"
TARGET_PREFIX = "TARGET_"


def targets_in(secret: Secret) -> dict[str, bytes]:
    """The values that a recovery or a rotation set out to reach."""
    entries = secret.data.items()
    return {key.removeprefix(TARGET_PREFIX): value for key, value in entries if key.startswith(TARGET_PREFIX)}
