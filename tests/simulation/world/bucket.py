"""A site's bucket: its objects, and what a restore from them would really install."""

from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

from tests.simulation.world import layout

DELETED, CUT, CHANGED = "deleted", "cut", "changed"


@dataclass
class BackupContents:
    name: str
    """In the bucket: the time at which it began."""
    started_at: int
    users: dict
    key: bytes | None
    """The encryption key, for a physical backup."""
    storage: dict
    last_write: int | None = None
    paths: tuple = ()
    had_recorded_logins: bool = True
    """Whether MongoDB's system users were those of the internal Secret when it began."""

    @property
    def done(self):
        return self.last_write is not None

    @property
    def kind(self):
        return "physical" if self.key else "logical"


class UserChange(NamedTuple):
    at: int
    replica_set: str
    name: bytes
    password: bytes | None
    """None drops the user."""
    is_new: bool


class Chunk(NamedTuple):
    """The oplog of every replica set, from its first second up to its last, which belongs to the next chunk."""

    start: int
    end: int
    changes: tuple
    paths: tuple


def replayed(users, changes):
    users = deepcopy(users)
    for change in changes:
        accepted = users.setdefault(change.replica_set, {})
        if change.password is None:
            accepted.pop(change.name, None)
        elif change.is_new or change.name in accepted:
            accepted[change.name] = change.password
    return users


class Bucket:
    def __init__(self):
        self.objects = {}
        """By path, in the order in which they were written."""
        self.keys = set()
        """Each pair of an access key's ID and its secret that opens it."""
        self.down = False
        self.chunks = []
        self.harmed = {}
        """How each damaged object was damaged, by path."""
        self._versions = {}
        """What each of those held before."""

    def opens_to(self, key):
        return not self.down and key in self.keys

    def add_backup(self, backup, namespace):
        objects = layout.backup_objects(backup, namespace)
        self.objects |= objects
        backup.paths = tuple(objects)

    def add_chunk(self, replica_sets, start, end, changes):
        changes = tuple(change for change in changes if start <= change.at < end)
        objects = dict(
            layout.chunk_object(name, start, end, [change for change in changes if change.replica_set == name])
            for name in replica_sets
        )
        self.objects |= objects
        self.chunks.append(Chunk(start, end, changes, tuple(objects)))

    def delete_backup(self, backup):
        """With all else that lies in its folder."""
        self._delete({*backup.paths, *self.under(backup.name)})

    def delete_chunks(self, before):
        self._delete([path for chunk in self.chunks if chunk.end <= before for path in chunk.paths])
        self.chunks = [chunk for chunk in self.chunks if chunk.end > before]

    def _delete(self, paths):
        for path in paths:
            for by_path in (self.objects, self.harmed, self._versions):
                by_path.pop(path, None)

    def under(self, folder):
        return [path for path in self.objects if path.startswith(f"{folder}/")]

    def harm(self, path, how):
        if path in self.harmed:
            return
        content = self._versions[path] = self.objects.pop(path)
        self.harmed[path], middle = how, len(content) * 3 // 5
        if how == CUT:
            self.objects[path] = content[:middle]
        elif how == CHANGED:
            self.objects[path] = content[:middle] + bytes([content[middle] ^ 0xFF]) + content[middle + 1 :]

    def put_versions_back(self):
        self.objects |= self._versions
        self.harmed, self._versions = {}, {}

    def damage(self, *parts):
        """The ways in which these backups and chunks are damaged."""
        return {self.harmed[path] for part in parts for path in part.paths if path in self.harmed}

    def chunks_from(self, backup):
        """Those that follow on from the backup, up to the first gap."""
        run, reached = [], backup.last_write
        for chunk in self.chunks:
            if chunk.start <= reached < chunk.end and DELETED not in self.damage(chunk):
                run.append(chunk)
                reached = chunk.end
        return run

    def chunks_between(self, backup, until):
        """None where the oplog does not lead from the backup to that second."""
        run = [chunk for chunk in self.chunks_from(backup) if chunk.start < until]
        return run if run and backup.last_write < until <= run[-1].end else None

    def changes_between(self, backup, until):
        chunks = (until and self.chunks_between(backup, until)) or ()
        return [change for chunk in chunks for change in chunk.changes if backup.last_write <= change.at < until]

    @property
    def latest(self):
        """The second that a restore to the latest time ends at, or None."""
        return max((chunk.end for chunk in self.chunks if DELETED not in self.damage(chunk)), default=None)
