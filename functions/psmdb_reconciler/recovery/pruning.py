"""Drops a generation once no backup and no point in time needs it, and a recovery Secret once it has served."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import accumulate

from ..backups.access import bucket_for
from ..backups.last_backup import oldest_first
from ..backups.sharing import began_at
from ..kept.generations import Generation, Generations, Part, generations_of
from ..kept.keeping import WriteGenerations, place_of, uncovered, version_of
from ..keys.standing import KeyState, standing_of
from ..model.actions import Action
from ..model.buckets import Inventory, ListBackups
from ..model.checks import CallAt, Outcomes
from ..model.errors import Forbidden, Unreachable
from ..model.findings import Code, Finding, info, listed
from ..model.proofs import Time
from ..model.snapshot import Caller, Snapshot
from ..model.state import Note
from ..model.writes import Announce, Delete, Write
from ..passwords.entries import BACKUP_OF
from ..passwords.soundness import accepts_custom_logins, unsound_until
from ..psmdb.backups import Backup
from ..psmdb.buckets import NoAccess
from ..psmdb.kinds import SECRET
from ..psmdb.objects import MANAGED_BY, RECONCILER, Obj, created_at, name_of, text, timestamp
from ..psmdb.storage import storages
from .fit import older_passwords_restored_at

PRUNED_AT: Note[datetime] = Note("prunedAt", Time)
_EVERY = timedelta(days=1)
# Time for a backup that was under way to be listed, and for a person to notice that a change was a mistake.
_KEPT_AT_LEAST = timedelta(days=7)
# A listing says only when a backup began, and passwords that came while it ran are in it too.
_LONGEST_BACKUP = timedelta(days=7)
_DELETED_AT_ONCE = 20


def _may_be_needed_by_database(snapshot: Snapshot) -> bool:
    """After a restore, or a rotation that went wrong, an old value may be the only one that MongoDB accepts."""
    return bool(not snapshot.tries_logins or snapshot.running_restore or unsound_until(snapshot))


def _is_old(snapshot: Snapshot, moment: datetime | None) -> bool:
    return moment is not None and moment + _KEPT_AT_LEAST <= snapshot.now


class _Spans:
    """Stretches of time, each with its start and its end."""

    def __init__(self, spans: Iterable[tuple[datetime, datetime]]) -> None:
        in_order = sorted(spans)
        self._starts = [start for start, _ in in_order]
        self._latest_ends = list(accumulate((end for _, end in in_order), max))

    def touch(self, generation: Generation) -> bool:
        """Whether it may have been in use during any of them."""
        until = generation.period.until
        begun = bisect_right(self._starts, until) if until else len(self._starts)
        return bool(begun) and generation.may_have_been_in_use(self._starts[0], self._latest_ends[begun - 1])


def _backups_with_data(snapshot: Snapshot) -> list[Backup]:
    return [backup for backup in snapshot.backups if backup.state == "ready" or not backup.ended]


def _unneeded_by_objects(snapshot: Snapshot, generations: Generations) -> list[Generation]:
    old = [generation for generation in generations.all if _is_old(snapshot, generation.period.until)]
    backups = _backups_with_data(snapshot) if old else []
    spans = _Spans((backup.started_at, backup.taken_at) for backup in backups)
    return [generation for generation in old if not spans.touch(generation)]


class _Bucket:
    """What a bucket's listing needs, beyond the backups that have an object."""

    def __init__(self, inventory: Inventory, with_objects: set[str]) -> None:
        starts = [_in_range(began_at(name)) for name in inventory.backups if name not in with_objects]
        days = [_day(name) for name in inventory.oplog_days]
        self.is_understood = all((*starts, *days))
        self.starts = sorted(filter(None, starts))
        spans = [(start, start + _LONGEST_BACKUP) for start in self.starts]
        if known_days := list(filter(None, days)):
            # The last day's chunks may end on the next.
            spans.append((known_days[0], known_days[-1] + timedelta(days=2)))
        self._spans = _Spans(spans)

    def needs(self, generation: Generation) -> bool:
        return not self.is_understood or self._spans.touch(generation)


def _in_range(moment: datetime | None) -> datetime | None:
    """Nothing can be added to the calendar's last days."""
    return moment if moment and moment.year < 9000 else None


def _day(name: str) -> datetime | None:
    with suppress(ValueError):
        return _in_range(datetime.strptime(name, "%Y%m%d").replace(tzinfo=UTC))
    return None


def _buckets(snapshot: Snapshot) -> dict[str, _Bucket] | None:
    """By place. A backup may have been moved to any storage in the spec, so None unless all could be listed."""
    found: dict[str, _Bucket] = {}
    with_objects = {backup.name_in_storage for backup in _backups_with_data(snapshot)}
    for storage in storages(snapshot.cluster):
        if "bucket" not in snapshot.settings.probes:
            return None
        try:
            inventory = snapshot.answers.require(ListBackups(bucket_for(snapshot, storage)))
        except (NoAccess, Unreachable):
            return None
        found[place_of(snapshot, storage)] = _Bucket(inventory, with_objects)
    return found


def unneeded(snapshot: Snapshot, generations: Generations) -> list[Generation]:
    """Deleting a Backup may leave its data behind, so only the bucket's own listing shows that it is gone."""
    candidates = _unneeded_by_objects(snapshot, generations)
    if not candidates or (buckets := _buckets(snapshot)) is None:
        return []
    all_seen = [generation for generation in candidates if buckets.keys() >= set(generation.period.places)]
    free = [generation for generation in all_seen if not any(bucket.needs(generation) for bucket in buckets.values())]
    if not free or _may_be_needed_by_database(snapshot):
        return []
    parts = {generation.part for generation in free}
    if Part.KEY in parts and standing_of(snapshot).state != KeyState.PROVEN:
        parts.remove(Part.KEY)
    if Part.CUSTOM_USERS in parts and _custom_passwords_may_have_come_back(snapshot, generations):
        parts.remove(Part.CUSTOM_USERS)
    return [generation for generation in free if generation.part in parts]


def _custom_passwords_may_have_come_back(snapshot: Snapshot, generations: Generations) -> bool:
    """A restore brings earlier ones back into MongoDB, and from there into the backups that follow."""
    for generation in generations.of_part(Part.CUSTOM_USERS):
        restored_at = older_passwords_restored_at(snapshot, generation.period.since)
        if restored_at and _has_backup_between(snapshot, restored_at, generation.period.until or snapshot.now):
            return True
    return not accepts_custom_logins(snapshot)


def _has_backup_between(snapshot: Snapshot, start: datetime, end: datetime) -> bool:
    return any(start <= backup.taken_at and backup.started_at <= end for backup in snapshot.backups)


class PruneGenerations(WriteGenerations):
    def may_drop(self, snapshot: Snapshot) -> Iterable[Generation]:
        return unneeded(snapshot, generations_of(snapshot))


def recovery_secrets(snapshot: Snapshot) -> list[Obj]:
    """The metadata of each, oldest first."""
    name = re.compile(rf"{re.escape(snapshot.cluster.name)}-recovery-[0-9a-f]{{10}}")
    found = [
        obj
        for obj in snapshot.source.labelled(SECRET, MANAGED_BY, RECONCILER)
        if name.fullmatch(name_of(obj)) and text(obj, "metadata", "annotations", BACKUP_OF) == snapshot.cluster.name
    ]
    return sorted(found, key=lambda obj: (text(obj, "metadata", "creationTimestamp"), name_of(obj)))


def _served(snapshot: Snapshot) -> list[Obj]:
    """One stays while it may hold the passwords of an older backup whose generation is not kept."""
    old = [obj for obj in recovery_secrets(snapshot) if _is_old(snapshot, created_at(obj))]
    if not old or (buckets := _buckets(snapshot)) is None:
        return []
    if not all(bucket.is_understood for bucket in buckets.values()):
        return []
    first = min(_starts_with_unknown_passwords(snapshot, buckets.values()), default=None)
    free = [obj for obj in old if first is None or (created_at(obj) or snapshot.now) < first]
    return free if free and not _may_be_needed_by_database(snapshot) else []


def _starts_with_unknown_passwords(snapshot: Snapshot, buckets: Iterable[_Bucket]) -> Iterator[datetime]:
    generations = generations_of(snapshot)
    for backup in uncovered(generations, Part.PASSWORDS, oldest_first(snapshot, "ready")):
        yield backup.started_at
    kept = generations.of_part(Part.PASSWORDS)
    for start in (start for bucket in buckets for start in bucket.starts):
        if not any(generation.was_in_use(start, start) for generation in kept):
            yield start


@dataclass(frozen=True)
class DeleteRecoverySecrets(Action):
    secrets: tuple[tuple[str, str], ...]
    """The name and the version of each."""

    @property
    def ref(self) -> str:
        return f"Secret/{self.secrets[0][0]}"

    def describe(self) -> str:
        return f"delete Secret {listed([name for name, _ in self.secrets])}"

    def refusals(self, snapshot: Snapshot) -> Iterable[Finding]:
        if not set(self.secrets) <= set(map(_identity, _served(snapshot))):
            yield self.deferred("a backup, or the database, may still need what it holds")

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        yield from (Delete(SECRET, name, version) for name, version in self.secrets)
        yield Announce("CredentialsPruned", f"{self.describe()}: {self.reason}")


def _identity(obj: Obj) -> tuple[str, str]:
    return name_of(obj), text(obj, "metadata", "resourceVersion")


def may_prune(snapshot: Snapshot) -> bool:
    """Without the login probe, nothing shows that MongoDB no longer needs an old value."""
    return snapshot.caller is Caller.FUNCTION and snapshot.tries_logins and not snapshot.settings.read_only


def prune(snapshot: Snapshot) -> Outcomes:
    """Once a day, since it lists buckets and Secrets."""
    last = snapshot.recall(PRUNED_AT)
    if last and last <= snapshot.now < last + _EVERY:
        yield CallAt(last + _EVERY)
    elif action := next(_prunings(snapshot), None):
        yield action
    else:
        yield PRUNED_AT.set_to(snapshot.now)


def _prunings(snapshot: Snapshot) -> Iterator[Action]:
    name = snapshot.cluster.generations_secret
    generations = generations_of(snapshot) if snapshot.cluster.enabled("backup") else Generations()
    if dropped := unneeded(snapshot, generations):
        after = generations.without(dropped)
        numbers = listed([str(generation.period.number) for generation in dropped])
        reason = f"no backup and no point in time needs generation {numbers}"
        yield PruneGenerations(name, snapshot.secret(name), after, reason=reason, source_version=version_of(after))
    if snapshot.settings.delete_recovery_secrets and (served := _served(snapshot)):
        secrets = tuple(map(_identity, served[:_DELETED_AT_ONCE]))
        yield DeleteRecoverySecrets(secrets, reason="every login works, and no backup needs what it holds")


def list_kept(snapshot: Snapshot) -> Outcomes:
    """For doctor: the values that are kept although the cluster no longer uses them."""
    try:
        ours = set(map(name_of, snapshot.source.labelled(SECRET, MANAGED_BY, RECONCILER)))
    except Forbidden:
        return
    name = snapshot.cluster.generations_secret
    generations = generations_of(snapshot) if name in ours else Generations()
    earlier = [generation.period for generation in generations.all if generation.period.until]
    described = [f"{period.number} ({period.part} of {timestamp(period.since)})" for period in reversed(earlier)]
    parts = [f"Secret {name} keeps these earlier generations: {listed(described)}."] if earlier else []
    if recoveries := [name_of(obj) for obj in reversed(recovery_secrets(snapshot))]:
        parts.append(f"Recoveries have left {listed(recoveries)}.")
    if parts:
        advice = "Nothing now. docs/reference/keys.md says when each goes, and which are yours to delete."
        yield info(Code.CredentialsKept, snapshot.cluster.ref, " ".join(parts), advice)
