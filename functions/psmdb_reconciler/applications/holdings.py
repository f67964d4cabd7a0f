"""Which values of a credential a pod may hold, by when it started and how it reads."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from enum import Enum, auto
from typing import Generic, NamedTuple, TypeVar

from ..psmdb.readers import Way
from .credentials import Reader

Value = TypeVar("Value")
Confirmed = Mapping[str, datetime]
"""By `confirmation_key`: the pod has read what its Secret had at that time, or something later."""


class Standing(Enum):
    CURRENT = auto()
    IN_DOUBT = auto()
    STALE = auto()


def confirmation_key(reader: Reader) -> str:
    return f"{reader.pod.uid} {reader.credential.id}"


class Holding(NamedTuple, Generic[Value]):
    """None stands for a value from before all that is known."""

    reader: Reader
    at_start: Sequence[Value | None]
    """It started with one of these."""
    later: Sequence[Value]
    """It may have read any of these since."""

    def standing(self, is_good: Callable[[Value | None], bool | None]) -> Standing:
        """`is_good` gives None where it cannot tell."""
        verdicts = {is_good(value) for value in (*self.at_start, *self.later)}
        if verdicts == {True}:
            return Standing.CURRENT
        cannot_change = self.reader.reading.way in (Way.VARIABLE, Way.SUB_PATH)
        return Standing.STALE if verdicts == {False} and cannot_change else Standing.IN_DOUBT

    def standing_by(self, is_good: Callable[[Value], bool]) -> Standing:
        """For a test that can say nothing of a value from before all that is known."""
        return self.standing(lambda value: None if value is None else is_good(value))

    def started_without(self, is_good: Callable[[Value | None], bool | None]) -> bool:
        return all(is_good(value) is False for value in self.at_start)


def holding_of(
    reader: Reader, values: Sequence[Value], starts: Sequence[datetime], confirmed: Confirmed
) -> Holding[Value]:
    """`starts` says since when the Secret had each of `values`."""
    reading, proven = reader.reading, confirmed.get(confirmation_key(reader))
    first = bisect_right(starts, reading.read_since) - 1
    last = bisect_right(starts, reading.started_at) - 1
    if proven:
        first = max(first, bisect_right(starts, proven) - 1)
        # Whatever the servers saw may have been another of the pod's containers.
        last = max(first, last) if reading.way in (Way.FILE, Way.INIT) else last
    at_start = [values[index] if index >= 0 else None for index in range(min(first, last), last + 1)]
    return Holding(reader, at_start, values[last + 1 :] if reading.way is Way.FILE else ())
