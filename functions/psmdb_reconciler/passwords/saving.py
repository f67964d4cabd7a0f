"""A recovery Secret saves the internal Secret's logins before they are replaced, by a recovery or by a repair.

It is immutable and only ever created, so it needs no other right, and nothing that exists can be in its way.
"""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ..model.actions import WriteSecret
from ..model.errors import Forbidden
from ..model.proofs import basis_of
from ..model.snapshot import Caller, Snapshot
from ..model.writes import Announce, OrWarn, Write
from ..psmdb.objects import MANAGED_BY, RECONCILER
from ..psmdb.references import Use
from ..psmdb.secret import Data, Secret, data_of, revision
from ..psmdb.storage import storages
from ..psmdb.users import logins_in
from .entries import BACKUP_OF, TARGET_PREFIX


def logins_wanted(snapshot: Snapshot, users: Secret) -> Data:
    keys = (key for user in snapshot.system_users_in(users) for key in user.keys)
    return {key: users.data[key] for key in keys if key in users.data}


def recovery_secret_name(snapshot: Snapshot, users: Secret) -> str:
    """Named for the versions that it copies, so that a second run finds it and a later one cannot replace it."""
    suffix = hashlib.sha256(basis_of(snapshot.internal, users).encode()).hexdigest()[:10]
    return f"{snapshot.cluster.name}-recovery-{suffix}"


def recovery_secret(snapshot: Snapshot, users: Secret, reason: str) -> WriteSecret:
    name, data = recovery_secret_name(snapshot, users), logins_in(data_of(snapshot.internal))
    data |= {TARGET_PREFIX + key: value for key, value in logins_wanted(snapshot, users).items()}
    labels, annotations = {MANAGED_BY: RECONCILER}, {BACKUP_OF: snapshot.cluster.name}
    return WriteSecret(
        Use.UNCLAIMED, name, None, data, reason=reason, labels=labels, annotations=annotations, immutable=True
    )


@dataclass(frozen=True)
class RepairInternal(WriteSecret):
    """Saves the logins that it replaces, where a backup may hold them and no generation does."""

    saving: WriteSecret | None = field(default=None, kw_only=True)

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        if self.saving and snapshot.caller is Caller.FUNCTION:
            # Nobody is there to ask, and a lock-out must end.
            message = f"{self.saving.ref} could not be made, so the logins in {self.ref} are replaced with no copy"
            yield OrWarn(tuple(self.saving.writes(snapshot)), Announce("CredentialsNotKept", message, "Warning"))
        elif self.saving:
            yield from self.saving.writes(snapshot)
        yield from super().writes(snapshot)


def internal_write(snapshot: Snapshot, data: Data, *, reason: str, undo: str, restarts: str = "none") -> WriteSecret:
    """For values that come from the users Secret."""
    users = snapshot.users
    write = RepairInternal(Use.INTERNAL, snapshot.cluster.internal_secret, snapshot.internal, data=data)
    write = replace(write, reason=reason, undo=undo, restarts=restarts, source_version=revision(users))
    if users is None or not _may_drop_a_backups_password(snapshot, data):
        return write
    saving = recovery_secret(snapshot, users, "a backup may hold the logins that a repair replaces")
    undo = f"{undo}. A backup may hold them, so they are first saved in Secret {saving.name}"
    return replace(write, undo=undo, saving=None if snapshot.secret(saving.name) else saving)


def _may_drop_a_backups_password(snapshot: Snapshot, data: Data) -> bool:
    recorded, keys = data_of(snapshot.internal), (user.password_key for user in snapshot.system_users)
    replaced = {recorded[key] for key in keys if key in recorded and data.get(key, recorded[key]) != recorded[key]}
    if not replaced or snapshot.asked.keep_no_credentials or not _may_have_backups(snapshot):
        return False
    return not replaced <= set(data_of(snapshot.secret(snapshot.cluster.generations_secret)).values())


def _may_have_backups(snapshot: Snapshot) -> bool:
    """A bucket may hold backups that have no object, and an object may outlast its storage's place in the spec.

    Where the objects cannot be listed, some are taken to exist.
    """
    with suppress(Forbidden):
        return bool(storages(snapshot.cluster) or snapshot.backups)
    return True
