"""Whoever is about to replace a password keeps it first, since restore-guard may be down, late or not installed."""

from collections.abc import Iterator

from ..model.probes import TryLogin
from ..model.snapshot import Caller, Snapshot
from ..psmdb.secret import Data, data_of
from ..psmdb.users import changed_mongodb_keys
from .generations import Generations, Part, UnreadableRecord
from .keeping import (
    WriteGenerations,
    has_data_to_keep_for,
    logins_before_last_rotation,
    overflows,
    version_of,
    with_earlier_logins,
    with_present_values,
)

_LOGINS = (Part.PASSWORDS, Part.CUSTOM_USERS)


def _are_to_be_kept(snapshot: Snapshot) -> bool:
    only_reports = snapshot.caller is Caller.DOCTOR or snapshot.settings.read_only
    return has_data_to_keep_for(snapshot) and not (only_reports or snapshot.asked.keep_no_credentials)


def _before_and_after(snapshot: Snapshot, earlier: Data) -> tuple[Generations, Generations]:
    secret = snapshot.secret(snapshot.cluster.generations_secret)
    before = Generations.in_data(secret.data) if secret else Generations()
    after = with_present_values(snapshot, before, _LOGINS)
    for held in (logins_before_last_rotation(snapshot), earlier):
        after = with_earlier_logins(snapshot, after, held)
    return before, after


def keep_logins(snapshot: Snapshot, earlier: Data) -> Iterator[WriteGenerations]:
    """The present ones, and any `earlier` ones that MongoDB has had. restore-guard reports why they cannot be kept."""
    if not _are_to_be_kept(snapshot):
        return
    try:
        before, after = _before_and_after(snapshot, earlier)
    except UnreadableRecord:
        return
    if after != before and not overflows(before, after):
        name, reason = snapshot.cluster.generations_secret, "backups may hold the passwords that are to be replaced"
        yield WriteGenerations(name, snapshot.secret(name), after, reason=reason, source_version=version_of(after))


def unkept_until(snapshot: Snapshot, earlier: Data) -> str:
    """What must happen before those logins can be replaced with no loss to a backup, or ""."""
    if not _are_to_be_kept(snapshot):
        return ""
    wait = f"Secret {snapshot.cluster.generations_secret} keeps the passwords that backups hold"
    try:
        before, after = _before_and_after(snapshot, earlier)
    except UnreadableRecord:
        return f"{wait} (its record cannot be read: save what it holds, and delete it)"
    if overflows(before, after):
        return f"{wait} (it is full: delete the backups that you no longer need)"
    return wait if len(after.all) > len(before.all) else ""


def may_repair_logins(snapshot: Snapshot) -> bool:
    """Whether the internal Secret's logins may be about to give way to the users Secret's, though nobody rotates."""
    recorded = data_of(snapshot.internal)
    if not (_are_to_be_kept(snapshot) and recorded and changed_mongodb_keys(data_of(snapshot.users), recorded)):
        return False
    if not snapshot.data_evidence:
        # Backups outlive a database. With none, these are passwords that the operator generated and never set.
        return snapshot.repairs_unasked and bool(snapshot.backups)
    logins = filter(None, (user.login(recorded) for user in snapshot.system_users))
    tries = (TryLogin(name, login) for login in logins for name in snapshot.cluster.replica_set_names)
    return snapshot.repairs_unasked and any(snapshot.answers.get(request) is False for request in tries)


def keep_before_repair(snapshot: Snapshot) -> Iterator[WriteGenerations]:
    """The repair follows even if this write fails: a lock-out must end."""
    return keep_logins(snapshot, earlier={})
