"""The audit table's passwords. A system user goes by its default name, since its real one is a secret value."""

from collections.abc import Iterator
from datetime import datetime

from ..applications.binding import binding_of
from ..applications.credentials import of_custom_user
from ..applications.history import periods_of
from ..applications.pairs import pairs_of
from ..kept.generations import Part, generations_of
from ..model.findings import Link
from ..model.snapshot import Snapshot
from ..passwords.history import History
from ..psmdb.applications import binding_secret
from ..psmdb.custom_users import custom_users
from ..psmdb.objects import is_name
from ..psmdb.secret import data_of
from ..rotation import pair_rules
from ..rotation.phases import Phase
from ..rotation.record import Rotations, rotations_of
from ..rotation.values import RotationValues, values_of
from .items import Item, Place, Sort


def of_system_users(snapshot: Snapshot) -> Iterator[Item]:
    """The internal Secret has the passwords that are in use, and the users Secret those that are wanted."""
    record, values, history = rotations_of(snapshot), values_of(snapshot), History(snapshot)
    in_use, wanted = data_of(snapshot.internal), data_of(snapshot.users)
    internal_secret = snapshot.cluster.internal_secret
    for user in snapshot.system_users:
        key = user.password_key
        place = Place(Sort.PASSWORD, f"system user {user.default_name}", internal_secret, Link.MONGODB, key)
        if key not in in_use:
            yield place.item(present=False)
            continue
        since = _earliest(
            history.perhaps_changed_at([key]),
            _kept_since(snapshot, key, in_use[key]),
            _noted_since(record, values, key, in_use[key]),
            snapshot.users.write_of(key).at if snapshot.users and wanted.get(key) == in_use[key] else None,
        )
        is_from_rotation = values.changes.get(key) == in_use[key]
        proven_at = _proven_at(record, since) if is_from_rotation else None
        since = _earliest(since, proven_at)
        note = "The users Secret has another value." if wanted.get(key, in_use[key]) != in_use[key] else ""
        yield place.item(since=since, proven_change_at=proven_at, note=note, **_due(snapshot, since))


def of_custom_users(snapshot: Snapshot) -> Iterator[Item]:
    """An application's two users are listed with its Secret."""
    record, paired = rotations_of(snapshot), {user for pair in pairs_of(snapshot) for user in pair.users}
    rotated = {one.user: one.new for one in values_of(snapshot).custom_changes(snapshot.cluster, record.custom_users)}
    for user in custom_users(snapshot.cluster):
        if user in paired:
            continue
        # A reference that leads nowhere may be a misplaced password, so it is not shown.
        secret = user.secret if is_name(user.secret) else "<passwordSecretRef.name>"
        place = Place(Sort.PASSWORD, f"custom user {user.name}", secret, Link.CUSTOM_USERS, user.key)
        if not (periods := periods_of(snapshot, of_custom_user(user))):
            yield place.item(present=False, key="")
            continue
        since = periods[-1].since
        is_from_rotation = rotated.get(user) == data_of(snapshot.secret(user.secret))[user.key]
        proven_at = _proven_at(record, since) if is_from_rotation else None
        due = _due(snapshot, since) if user.name in snapshot.asked.rotate_custom_users else {}
        yield place.item(since=_earliest(since, proven_at), proven_change_at=proven_at, **due)


def of_applications(snapshot: Snapshot) -> Iterator[Item]:
    record = rotations_of(snapshot)
    for pair in pairs_of(snapshot):
        secret = binding_secret(snapshot.cluster, pair.name)
        place = Place(Sort.PASSWORD, f"application {pair.name}", secret, Link.APPLICATIONS)
        if (binding := binding_of(snapshot, pair.name)) is None:
            yield place.item(present=False)
            continue
        rotation, published = record.of(pair.name), pair.user(binding.latest.user)
        periods = periods_of(snapshot, of_custom_user(published)) if published else ()
        is_its_user = rotation and rotation.phase == Phase.PROVEN and rotation.to_user == binding.latest.user
        proven_at = rotation.proven_at if rotation and is_its_user else None
        is_unchanged_since = proven_at and periods and periods[-1].since <= proven_at
        due_at = pair_rules.aged_at(snapshot, pair.name) if pair.name in snapshot.asked.rotate_applications else None
        yield place.item(
            since=binding.record.password_since,
            proven_change_at=proven_at if is_unchanged_since else None,
            due_at=due_at,
            due_for="rotation" if due_at else "",
            note=f"The users {' and '.join(user.name for user in pair.users)} take turns.",
        )


def _earliest(*moments: datetime | None) -> datetime | None:
    """Each shows that the value was there by then, so the earliest says most."""
    return min(filter(None, moments), default=None)


def _kept_since(snapshot: Snapshot, key: str, value: bytes) -> datetime | None:
    """A generation begins when any password changes, so this one may have been in several."""
    since = None
    for generation in reversed(generations_of(snapshot).of_part(Part.PASSWORDS)):
        if generation.values.get(key) != value:
            break
        since = generation.period.since
    return since


def _proven_at(record: Rotations, since: datetime | None) -> datetime | None:
    """For a value that the last rotation wrote. The record's own time may be that of a rotation before it."""
    if record.current and record.current.kept_at:
        return record.current.proven_at
    was_there_by_then = since and record.proven_at and since <= record.proven_at
    return record.proven_at if was_there_by_then else None


def _noted_since(record: Rotations, values: RotationValues, key: str, value: bytes) -> datetime | None:
    """Until a first rotation, the record has the passwords as the functions found them, with their time."""
    return record.changed_at if not values.new and values.old.get(key) == value else None


def _due(snapshot: Snapshot, since: datetime | None) -> dict[str, object]:
    """By the password's own age. The functions go by one age for all, and so may rotate it sooner or later."""
    every = snapshot.asked.rotate_every
    return {"due_at": since + every, "due_for": "rotation"} if since and every else {}
