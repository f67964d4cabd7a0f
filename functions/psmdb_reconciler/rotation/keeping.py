"""A rotation erases the values of the one before it, and restore-guard may be down, late or not installed.

So a rotation itself first keeps, as generations, the logins that backups may hold.
"""

from collections.abc import Iterator

from ..backups.last_backup import oldest_first
from ..kept import keeping
from ..kept.generations import Generations, Part, UnreadableRecord, generations_of
from ..kept.in_use import in_use
from ..kept.keeping import WriteGenerations
from ..model.snapshot import Snapshot
from . import rules
from .phases import UNWRITTEN, Phase
from .record import has_rotations, rotations_of
from .values import values_of

CHECK_ID = "rotated_logins_not_kept"


def is_about_to_write(snapshot: Snapshot) -> bool:
    if not (has_rotations(snapshot) and rules.may_advance_rotation(snapshot)):
        return False
    return rotations_of(snapshot).phase in UNWRITTEN


def _are_to_be_kept(snapshot: Snapshot) -> bool:
    if snapshot.settings.read_only or snapshot.asked.keep_no_credentials:
        return False
    if keeping.has_data_to_keep_for(snapshot):
        return True
    # Backups are switched off. Only the passwords of those that were taken before are still needed.
    backups, latest = oldest_first(snapshot, "ready"), generations_of(snapshot).latest(Part.PASSWORDS)
    return any(latest is None or latest.period.through < backup.started_at for backup in backups)


def _before_and_after(snapshot: Snapshot) -> tuple[Generations, Generations]:
    secret = snapshot.secret(snapshot.cluster.generations_secret)
    before = Generations.in_data(secret.data) if secret else Generations()
    after = keeping.with_present_values(snapshot, before, (Part.PASSWORDS, Part.CUSTOM_USERS))
    return before, _with_last_rotation(snapshot, after)


def _with_last_rotation(snapshot: Snapshot, generations: Generations) -> Generations:
    last, present = values_of(snapshot), generations.latest(Part.PASSWORDS)
    if present is None or (used := in_use(snapshot, Part.PASSWORDS)) is None:
        return generations
    # After an earlier generation, the old values were kept in their time and may rightly have been pruned since.
    is_first_generation = present.period.after is None
    if is_first_generation or keeping.backups_before_known_logins(snapshot, generations):
        generations = keeping.with_earlier_logins(snapshot, generations, last.old)
    # New values that have gone again may be in a backup or the oplog, even if their write was never noted.
    are_yet_to_be_written = rotations_of(snapshot).phase == Phase.BEGUN and used.values.items() <= last.old.items()
    if not (are_yet_to_be_written or last.have_landed(snapshot)):
        generations = keeping.with_earlier_logins(snapshot, generations, last.new, gone_by=used.since)
    return generations


def keep_logins(snapshot: Snapshot) -> Iterator[WriteGenerations]:
    """The write that keeps the logins, if one is needed. Where none is possible, `unkept_until` says why."""
    if not _are_to_be_kept(snapshot):
        return
    try:
        before, after = _before_and_after(snapshot)
    except UnreadableRecord:
        return
    if after != before and not keeping.overflows(before, after):
        name, reason = snapshot.cluster.generations_secret, "backups may hold the passwords that are to be replaced"
        version = keeping.version_of(after)
        yield WriteGenerations(name, snapshot.secret(name), after, reason=reason, source_version=version)


def unkept_until(snapshot: Snapshot) -> str:
    """What must happen before the logins can be replaced with no loss to a backup, or ""."""
    if not _are_to_be_kept(snapshot):
        return ""
    wait = f"Secret {snapshot.cluster.generations_secret} keeps the passwords that backups hold"
    try:
        before, after = _before_and_after(snapshot)
    except UnreadableRecord:
        return f"{wait} (its record cannot be read: save what it holds, and delete it)"
    if keeping.overflows(before, after):
        return f"{wait} (it is full: remove the generations that no backup needs, as docs/reference/keys.md describes)"
    return wait if len(after.all) > len(before.all) else ""
