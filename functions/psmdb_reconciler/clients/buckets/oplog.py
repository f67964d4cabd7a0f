"""The oplog's chunks, whose names say what they span: those of a backup itself, and those for a point in time."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from bson import Timestamp

from .objects import Objects, Stored

PITR_FOLDER = "pbmPitr"
_NAME = re.compile(r"(\d{14})-(\d{1,9})\.(\d{14})-(\d{1,9})(?:\.oplog)?(\.(?:gz|lz4|snappy|s2|zst))?")


class Chunk(NamedTuple):
    start: Timestamp
    end: Timestamp
    path: str
    stored: Stored
    suffix: str


def time_of(moment: Timestamp) -> datetime:
    return datetime.fromtimestamp(moment.time, UTC)


def _timestamp(seconds: str, increment: str) -> Timestamp:
    return Timestamp(datetime.strptime(seconds, "%Y%m%d%H%M%S").replace(tzinfo=UTC), int(increment))


def chunks_among(objects: Iterable[tuple[str, Stored]]) -> list[Chunk]:
    """In order. The agent, too, passes over an object whose name is no chunk's."""
    chunks = []
    for path, stored in objects:
        if parts := _NAME.fullmatch(path.rpartition("/")[2]):
            try:
                span = _timestamp(parts[1], parts[2]), _timestamp(parts[3], parts[4])
            except ValueError:
                continue
            chunks.append(Chunk(*span, path, stored, parts[5] or ""))
    return sorted(chunks)


def unbroken_from(start: Timestamp, chunks: list[Chunk]) -> list[Chunk]:
    """The chunks that follow on from `start`, up to the first gap."""
    run, reached = [], start
    for chunk in chunks:
        if chunk.start > reached:
            break
        if chunk.end > reached:
            run.append(chunk)
            reached = chunk.end
    return run


def chunks_after(objects: Objects, replica_set: str, start: Timestamp) -> list[Chunk]:
    """A chunk lies in the folder of the day on which it begins, which may be before the day of `start`."""
    folder, first_day = f"{PITR_FOLDER}/{replica_set}", time_of(start).strftime("%Y%m%d")
    days, _ = objects.children(folder)
    wanted = [day for day in days if day < first_day][-1:] + [day for day in days if day >= first_day]
    found = (entry for day in wanted for entry in objects.under(f"{folder}/{day}").items())
    return [chunk for chunk in chunks_among(found) if chunk.end > start]
