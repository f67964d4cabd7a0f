"""Point-in-time recovery: the changes to users, and the agent that copies them to the bucket in chunks."""

from copy import deepcopy
from itertools import pairwise

from tests.simulation.world.bucket import UserChange
from tests.simulation.world.clock import MINUTE

_CHUNK_SECONDS = 10 * MINUTE


class Oplog:
    def __init__(self):
        self._copied_to = None
        """None until there is a backup to go on from."""
        self._users, self._changes = {}, []

    def begin(self, backup):
        if self._copied_to is None:
            self._copied_to, self._users, self._changes = backup.last_write, deepcopy(backup.users), []

    def end(self):
        """After a restore, and in a new database, the agents wait for the next backup."""
        self._copied_to = None

    def note(self, now, users):
        """At the end of each second in which anything happened."""
        if self._copied_to is None or users == self._users:
            return
        for replica_set, new in users.items():
            old = self._users.get(replica_set, {})
            changed = (name for name in old | new if old.get(name) != new.get(name))
            self._changes += [UserChange(now, replica_set, name, new.get(name), name not in old) for name in changed]
        self._users = deepcopy(users)

    def copy_to(self, bucket, now):
        """A long wait makes two chunks, and not one every ten minutes. The second lies in the folder of today."""
        if self._copied_to is None or now - self._copied_to < _CHUNK_SECONDS:
            return
        for start, end in pairwise(sorted({self._copied_to, now - _CHUNK_SECONDS, now})):
            bucket.add_chunk(self._users, start, end, self._changes)
        self._copied_to, self._changes = now, []
