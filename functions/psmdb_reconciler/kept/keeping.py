"""Keeps one copy of each generation of passwords and keys. The Secret has no owner, since backups outlive a cluster."""

import hashlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from ..backups.access import storage_of
from ..backups.last_backup import oldest_first
from ..model import ownership
from ..model.actions import Action
from ..model.checks import CallAt, Outcomes
from ..model.findings import Code, Finding, info, warning
from ..model.migrations import CopiesByBackup
from ..model.snapshot import Caller, Snapshot
from ..model.writes import Announce, Put, Write
from ..passwords.entries import login_keys
from ..psmdb.backups import Backup
from ..psmdb.buckets import address_of
from ..psmdb.kinds import SECRET
from ..psmdb.objects import MANAGED_BY, RECONCILER
from ..psmdb.references import Use
from ..psmdb.secret import Data, Secret, data_of, differing, encode
from ..psmdb.storage import AZURE_KEYS, Storage, storages
from .generations import RECORD_ENTRY, Generation, Generations, Part, UnreadableRecord
from .in_use import InUse, in_use, parts_needed_by

CHECK_ID = "credentials_not_kept"
# A Secret holds 1 MiB, and the API server's note of each entry counts toward etcd's limit too.
_MOST_BYTES = 600_000
# A cluster with thousands of backups must not hold a worker while their copies are taken over.
_COPIES_AT_ONCE, _PAUSE = 25, timedelta(seconds=10)


def has_data_to_keep_for(snapshot: Snapshot) -> bool:
    return snapshot.source.live and snapshot.cluster.enabled("backup") and bool(storages(snapshot.cluster))


def may_keep(snapshot: Snapshot) -> bool:
    """A person's fix writes only what cures a fault, or what an annotation asks for."""
    if snapshot.caller is Caller.DOCTOR or snapshot.settings.read_only:
        return False
    return snapshot.caller is Caller.FUNCTION or snapshot.asked.keep_credentials


@dataclass(frozen=True)
class WriteGenerations(Action):
    """Gives the exact version of the Secret that was read these generations, and no others."""

    name: str
    base: Secret | None
    generations: Generations = field(repr=False)

    @property
    def ref(self) -> str:
        return f"Secret/{self.name}"

    def describe(self) -> str:
        return f"{'update' if self.base else 'create'} {self.ref}"

    def dropped(self) -> list[Generation]:
        before = Generations.in_data(self.base.data).all if self.base else ()
        after = self.generations.data
        return [generation for generation in before if differing(generation.entries, after)]

    def may_drop(self, snapshot: Snapshot) -> Iterable[Generation]:
        """Under keep-credentials: "false", those that the cluster's own Secrets still hold."""
        if not (snapshot.asked.keep_no_credentials and self.base):
            return ()
        return _copies_of_present_values(snapshot, Generations.in_data(self.base.data))

    def refusals(self, snapshot: Snapshot) -> Iterable[Finding]:
        yield from ownership.refusals(snapshot, self.name, Use.UNCLAIMED, ["nothing"])
        if dropped := self.dropped():
            allowed = {generation.period.number for generation in self.may_drop(snapshot)}
            if any(generation.period.number not in allowed for generation in dropped):
                yield self.deferred("a backup, or the database, may still need a generation that it drops")

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        before, after = data_of(self.base), self.generations.data
        gone = {entry: None for generation in self.dropped() for entry in generation.entries}
        body = {"metadata": {"labels": {MANAGED_BY: RECONCILER}}, "data": gone | encode(differing(after, before))}
        yield Put(SECRET, self.name, self.base.raw if self.base else None, body)
        # That one more backup has the same values is worth no Event.
        if gone or after.keys() - before.keys():
            yield Announce("CredentialsPruned" if gone else "CredentialsKept", f"{self.describe()}: {self.reason}")


def version_of(generations: Generations) -> str:
    """The record holds no value. The brake then counts only a write that has to be made again."""
    return hashlib.sha256(generations.data[RECORD_ENTRY]).hexdigest()


def keep_credentials(snapshot: Snapshot) -> Outcomes:
    name = snapshot.cluster.generations_secret
    secret = snapshot.secret(name)
    try:
        before = Generations.in_data(secret.data) if secret else Generations()
    except UnreadableRecord:
        message = f"Secret {name} holds no record that this release can read, so no password or key is kept."
        yield warning(Code.CredentialsNotKept, f"Secret/{name}", message, "Save what it holds, and delete it.")
        return
    if snapshot.asked.keep_no_credentials:
        after, reason = before.without(_copies_of_present_values(snapshot, before)), "keep-credentials is false"
    else:
        after, reason = with_present_values(snapshot, before), "backups hold these passwords, and need these keys"
        is_rested = not (secret and secret.written_at) or snapshot.now >= secret.written_at + _PAUSE
        if is_rested or snapshot.caller.repairs:
            after = _with_earlier_copies(snapshot, after)
        # A rotation may have run while nothing kept generations. Its Secret has the old logins only until the next.
        if backups_before_known_logins(snapshot, after):
            after = with_earlier_logins(snapshot, after, data_of(snapshot.secret(snapshot.cluster.rotation_secret)))
        yield from _gaps(snapshot, after)
    if after == before or not may_keep(snapshot):
        return
    if overflows(before, after):
        message = f"Secret {name} is full, so the present passwords and keys are not kept."
        yield warning(Code.CredentialsNotKept, f"Secret/{name}", message, "Delete the backups that you no longer need.")
        return
    yield WriteGenerations(name, secret, after, reason=reason, source_version=version_of(after))


def overflows(before: Generations, after: Generations) -> bool:
    size = sum(len(key) + len(value) for key, value in after.data.items())
    return len(after.all) > len(before.all) and size > _MOST_BYTES


def _copies_of_present_values(snapshot: Snapshot, generations: Generations) -> list[Generation]:
    present = {part: in_use(snapshot, part) for part in {generation.part for generation in generations.all}}
    return [kept for kept in generations.all if (used := present[kept.part]) and used.values == kept.values]


def place_of(snapshot: Snapshot, storage: Storage) -> str:
    """Only its Secret says which account an Azure container is in."""
    secret = snapshot.secret(storage.secret) if storage.provider == "azure" else None
    account = data_of(secret).get(AZURE_KEYS[0], b"").decode(errors="replace")[:63]
    return f"{address_of(storage)} {account}".strip()


def with_present_values(snapshot: Snapshot, generations: Generations, parts: Iterable[Part] = Part) -> Generations:
    # A backup counts from its start, since a rotation may follow its end at once.
    backups = oldest_first(snapshot, "running", "ready")
    places = {place_of(snapshot, storage) for storage in storages(snapshot.cluster)}
    for part in parts:
        # A storage that came since the last look may hold a backup of the generation that ends now.
        generations = _with_places(generations, part, places)
        if used := in_use(snapshot, part):
            generations = _with_places(_with_part(snapshot, generations, part, used, backups), part, places)
    return generations


def _with_places(generations: Generations, part: Part, places: set[str]) -> Generations:
    latest = generations.latest(part)
    if latest is None or places <= set(latest.period.places):
        return generations
    return generations.with_changed(latest.but(places=tuple(sorted({*places, *latest.period.places}))))


def _with_part(
    snapshot: Snapshot, generations: Generations, part: Part, used: InUse, backups: list[Backup]
) -> Generations:
    latest = generations.latest(part)
    holding = [backup for backup in backups if backup.state == "running" or used.since <= backup.taken_at]
    newest_start = max((backup.started_at for backup in holding), default=None)
    if latest and latest.values == used.values and not _may_have_been_away(latest, used, backups):
        if newest_start and newest_start > latest.period.through:
            return generations.with_changed(latest.but(through=newest_start))
        return generations
    after = latest.period.through if latest else None
    since = max(used.since, after) if after else used.since
    if latest:
        generations = generations.with_changed(latest.but(until=max(snapshot.now, since)))
    places = _places_of(snapshot, (backup for backup in backups if after is None or backup.taken_at > after))
    through = max(since, newest_start or since)
    return generations.adding(part, used.values, after=after, since=since, through=through, places=places)


def _may_have_been_away(latest: Generation, used: InUse, backups: list[Backup]) -> bool:
    """Whether a backup lies where the same values may have gone and come back unseen."""
    return any(latest.period.through < backup.started_at and backup.taken_at < used.since for backup in backups)


def _places_of(snapshot: Snapshot, backups: Iterable[Backup]) -> tuple[str, ...]:
    by_address = {(backup.storage_name, backup.storage.place): backup for backup in backups}
    return tuple(sorted({place_of(snapshot, storage_of(snapshot, backup)) for backup in by_address.values()}))


def uncovered(generations: Generations, part: Part, backups: list[Backup]) -> list[Backup]:
    """Of these backups, oldest first, those whose generation of this part is not known."""
    ends = [backup.taken_at for backup in backups]
    longest = max((backup.taken_at - backup.started_at for backup in backups), default=timedelta(0))
    covered = set()
    for generation in generations.of_part(part):
        first, last = (
            bisect_left(ends, generation.period.since),
            bisect_right(ends, generation.period.through + longest),
        )
        covered |= {index for index in range(first, last) if backups[index].started_at <= generation.period.through}
    return [backup for index, backup in enumerate(backups) if index not in covered]


def backups_before_known_logins(snapshot: Snapshot, generations: Generations) -> list[Backup]:
    """The backups from before the present passwords whose own passwords no generation is known to have."""
    present = generations.latest(Part.PASSWORDS)
    unknown = uncovered(generations, Part.PASSWORDS, oldest_first(snapshot, "ready"))
    return [backup for backup in unknown if present and backup.started_at < present.period.since]


def with_earlier_logins(
    snapshot: Snapshot, generations: Generations, held: Data, gone_by: datetime | None = None
) -> Generations:
    """Adds the logins in `held` as a past generation, unless one has them already.

    They were in use before `gone_by`, or else before the present generation came.
    """
    logins = {key: held[key] for key in login_keys(snapshot) if key in held}
    present = generations.latest(Part.PASSWORDS)
    if present is None or not logins:
        return generations
    if any(logins.items() <= kept.values.items() for kept in generations.of_part(Part.PASSWORDS)):
        return generations
    places = {*present.period.places, *_places_of(snapshot, backups_before_known_logins(snapshot, generations))}
    # Nothing tells when they came, so they may be in any earlier backup and are surely in none.
    came = present.period.since
    last = came - timedelta(seconds=1)
    until = max(gone_by, came) if gone_by else came
    return generations.adding(Part.PASSWORDS, logins, since=last, through=last, until=until, places=sorted(places))


def _lacking(snapshot: Snapshot, generations: Generations) -> Iterator[tuple[Part, Backup]]:
    ready = oldest_first(snapshot, "ready")
    for part in (Part.PASSWORDS, Part.KEY, Part.CUSTOMER_KEY):
        for backup in uncovered(generations, part, ready):
            if part is Part.PASSWORDS or part in parts_needed_by(snapshot, backup):
                yield part, backup


def _with_earlier_copies(snapshot: Snapshot, generations: Generations) -> Generations:
    """Release 0.1.0 kept a Secret for each backup, which is deleted with the Backup though the data may stay."""
    copies, taken = CopiesByBackup(snapshot.source), 0
    for part, backup in list(_lacking(snapshot, generations)):
        for secret in copies.holding(part, backup):
            keys = login_keys(snapshot) if part is Part.PASSWORDS else [part.value]
            if values := {key: secret.data[key] for key in keys if key in secret.data}:
                generations, taken = _with_copy(snapshot, generations, part, values, backup), taken + 1
        if taken >= _COPIES_AT_ONCE:
            break
    return generations


def _with_copy(
    snapshot: Snapshot, generations: Generations, part: Part, values: dict[str, bytes], backup: Backup
) -> Generations:
    start, places = backup.started_at, _places_of(snapshot, [backup])
    earlier = generations.at(part, start)
    if earlier and earlier.values == values and earlier.period.until and _follows(snapshot, earlier, start):
        until, places = max(earlier.period.until, backup.taken_at), tuple(sorted({*places, *earlier.period.places}))
        return generations.with_changed(earlier.but(through=start, until=until, places=places))
    # The operator names a backup a moment before the agents start it.
    after = start - timedelta(minutes=10)
    return generations.adding(
        part, values, after=after, since=start, through=start, until=backup.taken_at, places=places
    )


def _follows(snapshot: Snapshot, earlier: Generation, start: datetime) -> bool:
    ready = (backup for backup in snapshot.backups if backup.state == "ready")
    return not any(earlier.period.through < backup.started_at < start for backup in ready)


def _gaps(snapshot: Snapshot, generations: Generations) -> Outcomes:
    copies, lost = CopiesByBackup(snapshot.source), dict[str, list[str]]()
    lacking = list(_lacking(snapshot, generations))
    if any(copies.names_holding(part, backup) for part, backup in lacking):
        yield CallAt(snapshot.now + _PAUSE)
    for part, backup in lacking:
        if part in parts_needed_by(snapshot, backup) and not copies.names_holding(part, backup):
            lost.setdefault(backup.name, []).append(part)
    if not lost:
        return
    name = next(reversed(lost))
    message = f"Not kept for backup {name}: its {' and '.join(lost[name])}, which may have changed."
    if len(lost) > 1:
        message += f" {len(lost) - 1} others lack something too."
    command = snapshot.our_command("doctor", "--backup", name)
    yield info(Code.CredentialsNotKept, snapshot.cluster.ref, message, "See what a restore would take:", command)
