"""The Secret in which a cluster's passwords and keys are kept by generation, format 1.

docs/reference/formats.md describes it.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Literal

from pydantic import ValidationError

from ..model.proofs import Record, Time
from ..model.snapshot import Snapshot
from ..psmdb.backups import Backup
from ..psmdb.keys import ENCRYPTION_KEY
from ..psmdb.secret import Data
from ..psmdb.storage import SSE_CUSTOMER_KEY

RECORD_ENTRY = "record"


class Part(StrEnum):
    """Each changes by itself, and so has generations of its own."""

    PASSWORDS = "passwords"
    CUSTOM_USERS = "custom-users"
    KEY = ENCRYPTION_KEY
    CUSTOMER_KEY = SSE_CUSTOMER_KEY


class Period(Record):
    """When one generation was in use. It surely was from `since` to `through`, and perhaps from `after` to `until`."""

    number: int
    part: Part
    after: Time | None = None
    since: Time
    through: Time
    until: Time | None = None
    """None while it has not been replaced."""
    places: tuple[str, ...] = ()
    """The storages that the cluster had meanwhile."""
    users: tuple[str, ...] | None = None
    """The custom users' names, which cannot be those of a Secret's entries."""


class _Stored(Record):
    v: Literal[1]
    next: int
    generations: tuple[Period, ...]


@dataclass(frozen=True)
class Generation:
    period: Period
    values: Data = field(repr=False)
    """By the key in their own Secret, or by the custom user's name."""

    @property
    def part(self) -> Part:
        return self.period.part

    def but(self, **changes: object) -> "Generation":
        return Generation(self.period.model_copy(update=changes), self.values)

    def was_in_use(self, start: datetime, end: datetime) -> bool:
        """Whether that is sure for some moment between these two."""
        return self.period.since <= end and start <= self.period.through

    def may_have_been_in_use(self, start: datetime, end: datetime) -> bool:
        after, until = self.period.after, self.period.until
        return (after is None or after < end) and (until is None or start <= until)

    @property
    def entries(self) -> dict[str, bytes]:
        number, users = self.period.number, self.period.users
        if users is None:
            return {f"{number}.{key}": value for key, value in self.values.items()}
        return {f"{number}.user-{index}": self.values[name] for index, name in enumerate(users)}


class UnreadableRecord(Exception):
    pass


@dataclass(frozen=True)
class Generations:
    all: tuple[Generation, ...] = ()
    next_number: int = 1

    @classmethod
    def in_data(cls, data: Data) -> "Generations":
        """Raises UnreadableRecord, also for a later format."""
        try:
            stored = _Stored.model_validate_json(data.get(RECORD_ENTRY, b""))
        except ValidationError:
            raise UnreadableRecord from None
        by_number: dict[str, dict[str, bytes]] = defaultdict(dict)
        for entry in data:
            number, _, key = entry.partition(".")
            by_number[number][key] = data[entry]
        generations = (_generation(period, by_number[str(period.number)]) for period in stored.generations)
        return cls(tuple(generation for generation in generations if generation.values), stored.next)

    @property
    def data(self) -> dict[str, bytes]:
        record = _Stored(v=1, next=self.next_number, generations=tuple(generation.period for generation in self.all))
        entries = {key: value for generation in self.all for key, value in generation.entries.items()}
        return entries | {RECORD_ENTRY: record.to_text().encode()}

    def of_part(self, part: Part) -> list[Generation]:
        """Oldest first."""
        found = (generation for generation in self.all if generation.part is part)
        return sorted(found, key=lambda generation: (generation.period.since, generation.period.number))

    def latest(self, part: Part) -> Generation | None:
        return next((found for found in reversed(self.all) if found.part is part and found.period.until is None), None)

    def at(self, part: Part, moment: datetime) -> Generation | None:
        """The likeliest one. A generation that came and went while nothing looked is missing."""
        return next((found for found in reversed(self.of_part(part)) if found.period.since <= moment), None)

    def held_by(self, backup: Backup, part: Part) -> list[Generation]:
        """More than one where the values changed while the backup ran."""
        return [found for found in self.of_part(part) if found.was_in_use(backup.started_at, backup.taken_at)]

    def adding(self, part: Part, values: Data, **period: object) -> "Generations":
        users = tuple(values) if part is Part.CUSTOM_USERS else None
        added = Period.model_validate({"number": self.next_number, "part": part, "users": users, **period})
        return Generations((*self.all, Generation(added, values)), self.next_number + 1)

    def with_changed(self, changed: Generation) -> "Generations":
        number = changed.period.number
        kept = (changed if generation.period.number == number else generation for generation in self.all)
        return Generations(tuple(kept), self.next_number)

    def without(self, dropped: Iterable[Generation]) -> "Generations":
        numbers = {generation.period.number for generation in dropped}
        return Generations(tuple(kept for kept in self.all if kept.period.number not in numbers), self.next_number)


def _generation(period: Period, entries: dict[str, bytes]) -> Generation:
    """An entry that a person has removed is left out."""
    if period.users is None:
        return Generation(period, entries)
    values = {name: entries[key] for index, name in enumerate(period.users) if (key := f"user-{index}") in entries}
    return Generation(period.model_copy(update={"users": tuple(values)}), values)


def generations_in(snapshot: Snapshot, secret_name: str) -> Generations:
    """For readers, to whom a Secret that cannot be read is as one that is absent."""
    secret = snapshot.secret(secret_name)
    try:
        return Generations.in_data(secret.data) if secret else Generations()
    except UnreadableRecord:
        return Generations()


def generations_of(snapshot: Snapshot) -> Generations:
    return generations_in(snapshot, snapshot.cluster.generations_secret)
