"""Follows one backup through its objects: whether all are there and whole, and which users a restore would install."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from bson import Timestamp
from fastcrc import crc64

from ...model.buckets import Contents, Effort, Moment, Replay
from ...psmdb.objects import timestamp
from ...psmdb.versions import parse_version
from . import description as described
from .accounts import USERS_COLLECTION, UserTable
from .description import Collection, Description, ReplicaSetPart
from .objects import Objects, Stored
from .oplog import Chunk, chunks_after, chunks_among, time_of, unbroken_from
from .unpacking import SUFFIXES, Corrupt, documents, unpacked

_OLDEST_AGENT = (2, 4)
# From this version on, meta.pbm exists, and counts toward a backup's size in place of metadata.json.
_WRITES_META_PBM = (2, 8)
_USERS_STEM = "admin.pbmRUsers"
_MOST_REMARKS = 20
_LONGEST_PATH = 160
_MOST_INCREMENTS = 200


@dataclass(frozen=True)
class _Limits:
    """In bytes. Past the limit for the oplog or the users they are left unread, and the answer says so."""

    description: int
    oplog: int
    users: int
    unpacked: int


_LIMITS = {
    Effort.PROBE: _Limits(description=4 << 20, oplog=1 << 20, users=4 << 20, unpacked=16 << 20),
    Effort.ASKED: _Limits(description=256 << 20, oplog=64 << 20, users=64 << 20, unpacked=4 << 30),
    Effort.ALL: _Limits(description=256 << 20, oplog=1 << 62, users=64 << 20, unpacked=1 << 62),
}


class _TooLarge(Exception):
    """What was unpacked has passed the limit, which a small object can do."""


def _shown(path: str) -> str:
    return path if len(path) <= _LONGEST_PATH else f"{path[:_LONGEST_PATH]}..."


@dataclass
class _Inspection:
    objects: Objects
    effort: Effort
    damage: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    count: int = 0
    tables: dict[str, UserTable] = field(default_factory=dict)
    """By replica set, for those whose users were read."""
    unpacked_size: int = 0

    @property
    def limits(self) -> _Limits:
        return _LIMITS[self.effort]

    def harmed(self, path: str, how: str) -> None:
        self.damage.append(f"{_shown(path)} {how}")

    def present(self, path: str, listed: dict[str, Stored]) -> Stored | None:
        stored = listed.get(path)
        if stored is None or not stored.size:
            self.harmed(path, "is missing" if stored is None else "is empty")
            return None
        self.count += 1
        return stored

    def description(self, name: str) -> Description | None:
        path = name + described.SUFFIX
        if (content := self.objects.small(path, self.limits.description)) is None:
            self.harmed(path, "is missing")
            return None
        try:
            found = described.description_in(content)
        except Corrupt:
            self.harmed(path, "is cut or changed")
            return None
        self.count += 1
        if found.name != name or found.status != "done":
            self.harmed(path, "does not describe a finished backup of that name")
            return None
        return found

    def small(self, path: str, listed: dict[str, Stored]) -> bytes | None:
        return self.objects.small(path, self.limits.description) if self.present(path, listed) else None

    def pieces(self, stored: Stored, suffix: str) -> Iterator[bytes]:
        for piece in unpacked(self.objects.open(stored), suffix):
            self.unpacked_size += len(piece)
            if self.unpacked_size > self.limits.unpacked:
                raise _TooLarge
            yield piece

    def logical(self, backup: Description) -> None:
        listed = self.objects.under(backup.name)
        if self.effort is Effort.ALL:
            self.objects.expect(sum(stored.size for stored in listed.values()))
        sizes = [self._logical_part(backup, part, listed) for part in backup.replsets]
        if self.damage:
            return
        if None in sizes:
            self.unchecked.append("the objects' sizes, for want of reading the backup's own oplog")
        elif (lacking := backup.size - sum(filter(None, sizes))) > 0:
            self.damage.append(f"the objects under {backup.name}/ lack {lacking} bytes of what the agent wrote")

    def _logical_part(self, backup: Description, part: ReplicaSetPart, listed: dict[str, Stored]) -> int | None:
        """Returns its size as the agent counts it: the collections as stored, and the oplog before compression."""
        folder, suffix = f"{backup.name}/{part.name}", SUFFIXES[backup.compression]
        for collection in self._collections(backup, folder, listed):
            path = described.path_in(folder, collection.stem + suffix)
            if stored := self.present(path, listed):
                self._collection(part.name, collection, path, stored, suffix)
        oplog = {path: stored for path, stored in listed.items() if path.startswith(f"{folder}/oplog/")}
        oplog_size = self._own_oplog(backup, part, chunks_among(oplog.items()))
        uncounted = {*oplog, f"{folder}/metadata.json" if backup.version >= _WRITES_META_PBM else ""}
        counted = (stored for path, stored in listed.items() if path.startswith(f"{folder}/") and path not in uncounted)
        return None if oplog_size is None else oplog_size + sum(stored.size for stored in counted)

    def _collections(self, backup: Description, folder: str, listed: dict[str, Stored]) -> list[Collection]:
        readers = {f"{folder}/metadata.json": described.collections_in}
        if backup.version >= _WRITES_META_PBM:
            readers[f"{folder}/meta.pbm"] = described.collections_in_copy
        lists = []
        for path, read in readers.items():
            try:
                if (content := self.small(path, listed)) is not None:
                    lists.append(sorted(read(content), key=lambda collection: collection.stem))
            except Corrupt:
                self.harmed(path, "is cut or changed")
        if len(lists) > 1 and _summary(lists[0]) != _summary(lists[1]):
            self.harmed(f"{folder}/metadata.json", "does not agree with meta.pbm, so one of them is changed")
        return lists[0] if lists else []

    def _collection(self, replica_set: str, collection: Collection, path: str, stored: Stored, suffix: str) -> None:
        reads_users = collection.stem == _USERS_STEM and collection.size <= self.limits.users
        if not (reads_users or self.effort is Effort.ALL):
            return
        pieces, table = _verified(self.pieces(stored, suffix), collection), UserTable()
        try:
            if reads_users:
                for user in documents(pieces):
                    table.add(user)
                self.tables[replica_set] = table
            else:
                deque(pieces, maxlen=0)
        except Corrupt:
            self.harmed(path, "is cut or changed")
        except _TooLarge:
            self.unchecked.append(f"the users of {replica_set}")

    def _own_oplog(self, backup: Description, part: ReplicaSetPart, chunks: list[Chunk]) -> int | None:
        """Returns its size before compression, where that can be had."""
        first, last = part.first_write_ts.timestamp, part.last_write_ts.timestamp
        run = unbroken_from(first, chunks)
        if not chunks or (run[-1].end if run else first) < last:
            gap = timestamp(time_of(run[-1].end if run else first))
            self.harmed(f"{backup.name}/{part.name}/oplog/", f"lacks the object that begins at {gap}")
            return None
        self.count += len(chunks)
        size = self.replay(part.name, chunks, Timestamp(0, 0), backup.last_write_ts.timestamp)
        if size is None and all(chunk.suffix == ".gz" and chunk.stored.size < 1 << 28 for chunk in chunks):
            # A gzip stream ends with its size, to 4 GiB.
            return sum(int.from_bytes(self.objects.tail(chunk.stored, 4), "little") for chunk in chunks)
        return size

    def replay(self, replica_set: str, chunks: list[Chunk], after: Timestamp, until: Timestamp) -> int | None:
        """Applies the changes to users. Returns the chunks' size before compression, or None if they are not read."""
        for chunk in chunks:
            if not chunk.stored.size and chunk.suffix:
                self.harmed(chunk.path, "is empty")
        if sum(chunk.stored.size for chunk in chunks) > self.limits.oplog:
            return None
        table, before = self.tables.get(replica_set, UserTable()), self.unpacked_size
        for chunk in chunks:
            try:
                for entry in documents(self.pieces(chunk.stored, chunk.suffix), USERS_COLLECTION.encode()):
                    table.replay(entry, after, until)
            except Corrupt:
                self.harmed(chunk.path, "is cut or changed")
            except _TooLarge:
                return None
        if self.effort is Effort.ALL and not all(chunk.suffix for chunk in chunks):
            self.unchecked.append("the oplog's bytes, which have no checksum without compression")
        return self.unpacked_size - before

    def physical(self, backup: Description) -> None:
        """An increment is of no use without each backup that it builds on."""
        current: Description | None = backup
        for _ in range(_MOST_INCREMENTS):
            if current is None:
                return
            self._files(current)
            current = self.description(current.src_backup) if current.src_backup else None
        self.unchecked.append(f"the increments before the last {_MOST_INCREMENTS}")

    def _files(self, backup: Description) -> None:
        listed, suffix = self.objects.under(backup.name), SUFFIXES.get(backup.compression, "")
        if self.effort is Effort.ALL:
            self.objects.expect(sum(stored.size for stored in listed.values()))
            self.unchecked += [] if suffix else ["the files' bytes, which have no checksum without compression"]
        for folder in (f"{backup.name}/{part.name}" for part in backup.replsets):
            try:
                content = self.small(f"{folder}/filelist.pbm", listed)
                files = described.files_in(content, folder, suffix) if content else []
            except Corrupt:
                self.harmed(f"{folder}/filelist.pbm", "is cut or changed")
                continue
            for file in files:
                self._file(file, listed, suffix)

    def _file(self, file: described.File, listed: dict[str, Stored], suffix: str) -> None:
        if (stored := self.present(file.path, listed)) is None:
            return
        try:
            if file.stored_size not in (0, stored.size):
                raise Corrupt
            if self.effort is Effort.ALL:
                deque(self.pieces(stored, suffix), maxlen=0)
        except Corrupt:
            self.harmed(file.path, "is cut or changed")


def _summary(collections: list[Collection]) -> list[tuple[str, int, int]]:
    return [(collection.stem, collection.size, collection.crc) for collection in collections]


def _verified(pieces: Iterable[bytes], collection: Collection) -> Iterator[bytes]:
    """The agent stores the checksum as a signed number."""
    size = checksum = 0
    for piece in pieces:
        size, checksum = size + len(piece), crc64.xz(piece, checksum)
        if size > collection.size:
            raise Corrupt
        yield piece
    if (size, checksum) != (collection.size, collection.crc % (1 << 64)):
        raise Corrupt


def inspect_backup(objects: Objects, name: str, until: Moment | None, effort: Effort, oplog_in: Objects) -> Contents:
    inspection = _Inspection(objects, effort)
    contents = Contents()
    if backup := inspection.description(name):
        contents = _contents(inspection, backup)
        if until:
            inspection.objects = oplog_in
            contents = _with_replay(inspection, backup, contents, until)
    if inspection.damage and not inspection.count:
        objects.check_server()
    damage, unchecked = (tuple(dict.fromkeys(remarks)) for remarks in (inspection.damage, inspection.unchecked))
    if len(damage) > _MOST_REMARKS:
        damage = (*damage[:_MOST_REMARKS], f"{len(damage) - _MOST_REMARKS} more objects are damaged")
    return replace(contents, damage=damage, unchecked=unchecked, objects=inspection.count)


def _contents(inspection: _Inspection, backup: Description) -> Contents:
    if backup.version < _OLDEST_AGENT or backup.compression not in SUFFIXES:
        inspection.unchecked.append("its objects, whose layout or compression is not known here")
    elif backup.type == "logical":
        inspection.logical(backup)
    elif backup.type in ("physical", "incremental"):
        inspection.physical(backup)
    else:
        inspection.unchecked.append("its data, which is not in the bucket")
    names = tuple(part.name for part in backup.replsets)
    knows_users = all(name in inspection.tables for name in names)
    return Contents(
        kind=backup.type if backup.type in ("logical", "physical", "incremental") else "external",
        replica_sets=names,
        last_write=time_of(backup.last_write_ts.timestamp),
        accounts={name: inspection.tables[name].accounts for name in names} if knows_users else None,
        has_users=knows_users or not backup.is_selective,
        is_selective=backup.is_selective,
        changed_meanwhile=frozenset(user for table in inspection.tables.values() for user in table.changes),
        mongodb_version=parse_version(backup.mongodb_version),
    )


def _with_replay(inspection: _Inspection, backup: Description, contents: Contents, until: Moment) -> Contents:
    """As the agent does it: every replica set needs an unbroken run of chunks from the backup's last write."""
    start = backup.last_write_ts.timestamp
    chunks = {name: chunks_after(inspection.objects, name, start) for name in contents.replica_sets}
    runs = {name: unbroken_from(start, found) for name, found in chunks.items()}
    reached = min(run[-1].end if run else start for run in runs.values())
    newest = min(max((chunk.end for chunk in found), default=start) for found in chunks.values())
    target = Timestamp(newest.time if until == "latest" else int(until.timestamp()), 0)
    reaches = time_of(reached) if reached.time > start.time else None
    contents = replace(contents, reaches=reaches, has_later_oplog=newest.time > start.time)
    if fault := _replay_fault(start, target, reached, newest, is_latest=until == "latest"):
        return replace(contents, replay_fault=fault)
    needed = {name: [chunk for chunk in run if chunk.start <= target] for name, run in runs.items()}
    inspection.objects.expect(sum(chunk.stored.size for run in needed.values() for chunk in run))
    inspection.count += sum(map(len, needed.values()))
    was_read = [inspection.replay(name, run, start, target) is not None for name, run in needed.items()]
    if not all(was_read):
        inspection.unchecked.append("the oplog after the backup, which is too long to read unasked")
    tables = inspection.tables if contents.accounts and all(was_read) else {}
    every_change = (change for table in tables.values() for change in table.changes.items())
    changes = dict(sorted(every_change, key=lambda change: len(change[1])))
    accounts = {name: table.accounts for name, table in tables.items()}
    return replace(contents, replay=Replay(time_of(target), accounts or None, changes))


def _replay_fault(
    start: Timestamp, target: Timestamp, reached: Timestamp, newest: Timestamp, *, is_latest: bool
) -> str:
    if target <= start and not is_latest:
        return f"the backup's own last write, at {timestamp(time_of(start))}, is not before that time"
    if newest.time <= start.time:
        return "pbmPitr/ has no oplog from after the backup"
    if reached >= target:
        return ""
    if newest > reached:
        return f"pbmPitr/ lacks the chunk that begins at {timestamp(time_of(reached))}"
    return f"the oplog in pbmPitr/ ends at {timestamp(time_of(reached))}"
