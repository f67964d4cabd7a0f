"""Answers the questions of model/buckets.py."""

import time
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from itertools import dropwhile

from ...model import buckets
from ...model.buckets import KITS_FOLDER, BucketRequest, Effort, Inventory
from ...model.errors import Unreachable
from ...psmdb.buckets import Bucket
from . import description
from .inspection import inspect_backup
from .objects import Objects, Progress, objects_in
from .oplog import PITR_FOLDER
from .relay import Allowance
from .unpacking import Corrupt

_PROBE_SECONDS, _PROBE_BYTES = 10, 16 << 20
_LARGEST_DESCRIPTION = 4 << 20
_MOST_REPLICA_SETS = 200


def _silent(read: int, expected: int) -> None:
    pass


def probe_allowance() -> Allowance:
    return Allowance(time.monotonic() + _PROBE_SECONDS, _PROBE_BYTES)


def answer(request: BucketRequest, allowance: Allowance, progress: Progress | None = None) -> object:
    """The allowance holds only a probe. Raises Unreachable."""
    limited = allowance if request.effort is Effort.PROBE else None
    with objects_in(request.bucket, limited, progress or _silent) as objects:
        if isinstance(request, buckets.ReadBackup):
            other = request.oplog_bucket
            with objects_in(other, limited, progress or _silent) if other else nullcontext(objects) as oplog_in:
                return inspect_backup(objects, request.name, request.until, request.effort, oplog_in)
        if isinstance(request, buckets.ReadHosts):
            return _hosts(objects, request.name)
        if isinstance(request, buckets.ListKits):
            return tuple(sorted(objects.under(f"{request.name}/{KITS_FOLDER}")))
        return _inventory(objects)


def _inventory(objects: Objects) -> Inventory:
    folders, names = objects.children("")
    if not (folders or names):
        objects.check_server()
    backups = (name.removesuffix(description.SUFFIX) for name in names if name.endswith(description.SUFFIX))
    replica_sets = objects.children(PITR_FOLDER)[0] if PITR_FOLDER in folders else []
    if len(replica_sets) > _MOST_REPLICA_SETS:
        raise Unreachable(f"{PITR_FOLDER}/ has more than {_MOST_REPLICA_SETS} folders")
    days = {day for name in replica_sets for day in _oplog_days(objects, f"{PITR_FOLDER}/{name}")}
    return Inventory(tuple(backups), tuple(sorted(days)))


def _oplog_days(objects: Objects, folder: str) -> Iterator[str]:
    """The agent deletes the oldest chunks first, and a server with real folders goes on listing the empty ones."""
    return dropwhile(lambda day: not any(objects.children(f"{folder}/{day}")), objects.children(folder)[0])


def _hosts(objects: Objects, name: str) -> tuple[str, ...]:
    with suppress(Corrupt):
        content = objects.small(name + description.SUFFIX, _LARGEST_DESCRIPTION) or b""
        return tuple(part.node for part in description.description_in(content).replsets)
    return ()


def read_object(bucket: Bucket, path: str, most: int) -> bytes | None:
    with objects_in(bucket, None, _silent) as objects:
        return objects.small(path, most)


def write_object(bucket: Bucket, path: str, content: bytes) -> None:
    with objects_in(bucket, probe_allowance(), _silent) as objects:
        objects.put(path, content)
