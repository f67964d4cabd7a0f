"""A cluster's backups, point-in-time window, rotations, CA changes and restores, as far as its objects still tell."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from enum import StrEnum

from ..applications.ca_change import CLIENTS_TRUST
from ..applications.trust import serving_authority
from ..backups.last_backup import oldest_first
from ..certificates import our_ca
from ..certificates.issuer_stages import fingerprint
from ..model.findings import Code, Finding
from ..model.snapshot import Snapshot
from ..psmdb.backups import Backup, Restore
from ..rotation.phases import Phase
from ..rotation.record import Rotation, rotations_of
from .backup_passwords import BackupPasswords
from .generations import Era, Eras
from .shown import Gap, Shown, noting_gap

# The operator sets the passwords soon after a rotation has written them, and both are then one event.
_ONE_CHANGE = timedelta(minutes=15)
# The API server's times are whole seconds, and the record is written just after the users Secret.
_CLOCK_SLACK = timedelta(seconds=5)


class Lane(StrEnum):
    BACKUP = "backup"
    ROTATION = "rotation"
    CA = "ca"
    RESTORE = "restore"


class Outcome(StrEnum):
    SUCCEEDED = "succeeded"
    """By the operator's word for a backup or a restore, and by a proof for a rotation."""
    FAILED = "failed"
    UNDER_WAY = "under way"
    UNPROVEN = "unproven"
    """It happened, and nothing tells how it went."""


class Event(Shown):
    kind: Lane
    at: datetime
    name: str = ""
    outcome: Outcome
    detail: str
    generations: Sequence[str] = ()
    """The passwords that a backup holds, or that a restore brought back. Empty where they are not known."""


class Window(Shown):
    """The times to which the operator has said that it can restore."""

    since: datetime
    until: datetime


class Timeline(Shown):
    generations: Sequence[Era] = ()
    events: Sequence[Event] = ()
    point_in_time: Sequence[Window] = ()
    not_checked: Sequence[Gap] = ()


def timeline_of(snapshot: Snapshot, findings: Sequence[Finding], last_login: datetime | None = None) -> Timeline:
    """`last_login` is when the logins last worked, where MongoDB rejects them now."""
    gaps: list[Gap] = []
    events: list[Event] = []
    eras, passwords, windows = Eras(None), None, []
    damaged = {finding.object for finding in findings if finding.code == Code.BackupDamaged}
    with noting_gap(gaps, "generations"):
        eras = Eras(snapshot)
    with noting_gap(gaps, Lane.BACKUP):
        passwords = BackupPasswords(snapshot, eras, findings, last_login)
        events += [_backup(backup, passwords, is_damaged=backup.ref in damaged) for backup in snapshot.backups]
        windows = _windows([backup for backup in oldest_first(snapshot, "ready") if backup.ref not in damaged])
    with noting_gap(gaps, Lane.ROTATION):
        events += _rotations(snapshot, eras)
    with noting_gap(gaps, Lane.CA):
        events += _authorities(snapshot)
    with noting_gap(gaps, Lane.RESTORE):
        events += [_restore(restore, passwords) for restore in snapshot.restores]
    events.sort(key=lambda event: (event.at, event.name))
    return Timeline(generations=eras.all, events=events, point_in_time=windows, not_checked=gaps)


def _backup(backup: Backup, passwords: BackupPasswords, *, is_damaged: bool) -> Event:
    what = f"{'physical' if backup.physical else 'logical'} backup"
    if backup.storage_name:
        what += f" to {backup.storage_name}"
    held: list[Era] = []
    if is_damaged:
        outcome, detail = Outcome.FAILED, f"{what}, damaged in its bucket"
    elif backup.terminating:
        outcome, detail = Outcome.UNPROVEN, f"{what}, being deleted"
    elif backup.state == "ready":
        outcome, detail, held = Outcome.SUCCEEDED, what, passwords.held_by(backup)
    elif backup.ended:
        outcome, detail = Outcome.FAILED, f"{what}, which ended as {backup.state}"
    else:
        outcome, detail = Outcome.UNDER_WAY, f"{what}, not finished"
    generations = [era.id for era in held]
    return Event(
        kind=Lane.BACKUP, at=backup.taken_at, name=backup.name, outcome=outcome, detail=detail, generations=generations
    )


def _windows(backups: Sequence[Backup]) -> list[Window]:
    windows: list[Window] = []
    for backup in backups:
        if (until := backup.restorable_until) is None or until <= backup.taken_at:
            continue
        if windows and backup.taken_at <= windows[-1].until:
            windows[-1] = Window(since=windows[-1].since, until=max(until, windows[-1].until))
        else:
            windows.append(Window(since=backup.taken_at, until=until))
    return windows


def _rotations(snapshot: Snapshot, eras: Eras) -> Iterator[Event]:
    """The record has only the last rotation. Each earlier one shows as the start of a generation."""
    record = rotations_of(snapshot)
    yield from map(_rotation, record.all)
    written = record.current.written_at if record.current else None
    changes = eras.changes
    if written and changes and written - _CLOCK_SLACK <= changes[-1] <= written + _ONE_CHANGE:
        changes.pop()
    for moment in changes:
        detail = "the system users had new passwords by this time"
        yield Event(kind=Lane.ROTATION, at=moment, outcome=Outcome.UNPROVEN, detail=detail)


def _rotation(rotation: Rotation) -> Event:
    if rotation.phase == Phase.PROVEN:
        outcome = Outcome.SUCCEEDED
    elif rotation.phase in (Phase.FAILED, Phase.UNDONE):
        outcome = Outcome.FAILED
    else:
        outcome = Outcome.UNDER_WAY if rotation.is_unfinished else Outcome.UNPROVEN
    whose = f"application {rotation.application}" if rotation.application else "the system users"
    at = rotation.written_at or rotation.requested_at
    detail = f"rotation of {whose}: {rotation.phase}"
    return Event(kind=Lane.ROTATION, at=at, name=rotation.application, outcome=outcome, detail=detail)


def _authorities(snapshot: Snapshot) -> Iterator[Event]:
    """A CA that the members no longer trust has left no trace."""
    if not snapshot.cluster.tls_enabled:
        return
    serving = serving_authority(snapshot)
    for authority in dict.fromkeys(ca for secret in our_ca.tls_secrets(snapshot) for ca in our_ca.cas_in(secret)):
        role = "behind the members' certificate" if authority == serving else "that the members also trust"
        at, detail = authority.not_valid_before_utc, f"the CA {role} became valid"
        yield Event(kind=Lane.CA, at=at, name=fingerprint(authority), outcome=Outcome.UNPROVEN, detail=detail)
    if (trust := snapshot.recall(CLIENTS_TRUST)) and trust.swapped_at:
        detail = "the CA was swapped in one step, with no time for clients to get it"
        yield Event(kind=Lane.CA, at=trust.swapped_at, outcome=Outcome.FAILED, detail=detail)


def _restore(restore: Restore, passwords: BackupPasswords | None) -> Event:
    detail = f"restore of {restore.backup_name or 'a backup source'}"
    if restore.to_a_point_in_time:
        detail += " to a point in time"
    if restore.state == "ready":
        outcome = Outcome.SUCCEEDED
    elif restore.ended:
        outcome = Outcome.FAILED
    else:
        outcome = Outcome.UNDER_WAY
    # The oplog may bring other passwords than the backup has.
    brings_its_users = restore.has_run and restore.replaces_users and not restore.to_a_point_in_time
    generations = [era.id for era in passwords.brought_by(restore)] if passwords and brings_its_users else []
    return Event(
        kind=Lane.RESTORE,
        at=restore.ended_at,
        name=restore.name,
        outcome=outcome,
        detail=detail,
        generations=generations,
    )
