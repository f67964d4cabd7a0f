"""When each login in the internal Secret last changed, by what passes have seen, since no hash may be kept."""

from collections.abc import Collection
from datetime import datetime

from ..model.checks import Outcomes
from ..model.proofs import Record, Time
from ..model.snapshot import Snapshot
from ..model.state import Note
from ..psmdb.objects import created_at
from ..psmdb.pmm import PMM_KEYS
from ..psmdb.secret import Secret, revision
from ..psmdb.users import BACKUP, CLUSTER_ADMIN, CORE_KEYS, ESCAPED_SUFFIX, SEARCH, internal_data

_FOLLOWED = (*CORE_KEYS, *SEARCH.keys, *PMM_KEYS, *BACKUP.escaped_keys, *CLUSTER_ADMIN.escaped_keys)


class KeyChanges(Record):
    """When the internal Secret's keys changed."""

    revision: str
    differing: tuple[str, ...]
    """The keys that the users Secret had otherwise, at that revision."""
    supplied: str | None = None
    """The users Secret's revision, while any differ."""
    seen: dict[str, Time]
    unexplained: Time
    """The last write that may have changed any key."""


KEY_CHANGES = Note("keyChanges", KeyChanges)


class History:
    def __init__(self, snapshot: Snapshot) -> None:
        self._changes, self._internal = _changes(snapshot), snapshot.internal

    def surely_changed_at(self, keys: Collection[str]) -> datetime | None:
        """An escaped copy that changes alone may only have been put back."""
        seen = self._changes.seen if self._changes else {}
        return max((seen[key] for key in keys if key in seen and not key.endswith(ESCAPED_SUFFIX)), default=None)

    def perhaps_changed_at(self, keys: Collection[str]) -> datetime | None:
        """These keys have had their values at least since then."""
        changes, internal = self._changes, self._internal
        if changes is None or internal is None:
            return None
        writes = (internal.write_of(key).at or changes.unexplained for key in keys if key in internal.data)
        times = [min(at, changes.unexplained) for at in writes]
        return max(filter(None, (*times, *map(changes.seen.get, keys))), default=None)

    def updated_by_operator_at(self, keys: Collection[str]) -> datetime | None:
        """When these keys perhaps changed, unless another wrote any of them then or later, or the Secret was made."""
        changed, internal = self.perhaps_changed_at(keys), self._internal
        if changed is None or internal is None or changed == created_at(internal.raw):
            return None
        writes = [internal.write_of(key) for key in keys if key in internal.data]
        return changed if all(write.by_operator or (write.at or changed) < changed for write in writes) else None


def note_changes(snapshot: Snapshot) -> Outcomes:
    yield KEY_CHANGES.set_to(_changes(snapshot))


def _changes(snapshot: Snapshot) -> KeyChanges | None:
    """The keys in which the two Secrets differ are the ones that the next write of the internal Secret changes."""
    users, internal, earlier = snapshot.users, snapshot.internal, snapshot.recall(KEY_CHANGES)
    if internal is None:
        return earlier
    if (written := internal.written_at) is None:
        return earlier if earlier and earlier.revision == revision(internal) else None
    differing = _differing_keys(snapshot, internal)
    seen, unexplained = (earlier.seen, earlier.unexplained) if earlier else ({}, written)
    if earlier and earlier.revision != revision(internal):
        if settled := _settled_keys(earlier, users, differing):
            seen = seen | {key: internal.write_of(key).at or written for key in settled}
        else:
            unexplained = written
    source = revision(users) if differing else None
    return KeyChanges(
        revision=revision(internal), differing=differing, supplied=source, seen=seen, unexplained=unexplained
    )


def _differing_keys(snapshot: Snapshot, internal: Secret) -> tuple[str, ...]:
    wanted = internal_data(snapshot.users.readable if snapshot.users else {}, snapshot.versions)
    return tuple(key for key in _FOLLOWED if key in wanted and wanted[key] != internal.data.get(key))


def _settled_keys(earlier: KeyChanges, users: Secret | None, differing: tuple[str, ...]) -> list[str]:
    # Once the users Secret has changed again, any number of writes may lie between two looks.
    if earlier.supplied != revision(users) or not set(differing) <= set(earlier.differing):
        return []
    return [key for key in earlier.differing if key not in differing]
