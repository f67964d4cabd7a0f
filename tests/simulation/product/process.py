"""One run of a function or a command, and the faults that may befall it."""

from dataclasses import dataclass, field

FUNCTIONS, LAMBDA = "functions", "rotation function"


class Killed(BaseException):
    """No handler of the product's may catch it, as none could catch SIGKILL."""


@dataclass
class Process:
    name: str
    """FUNCTIONS, LAMBDA, or a command."""
    arguments: tuple = ()
    may_write: bool = True
    killed: bool = False
    disturbed: bool = False
    """Whether it met a fault of ours, so that it may not have finished, or seen everything."""
    has_read: set = field(default_factory=set)
    slept: int = 0


@dataclass
class Interference:
    kill_after: int | None = None
    """The number of writes after which the writer is killed."""
    kill_counts_records: bool = False
    """Whether Events and the cluster's annotations count among those writes."""
    meanwhile: tuple | None = None
    """A number of writes, and what happens just before the last of them."""
    forbidden: set = field(default_factory=set)
    """Each is a namespace, a kind, and "read" or "write"."""
    stale_reads: bool = False

    def before_write(self, process):
        if self.meanwhile is None:
            return
        writes, event = self.meanwhile
        self.meanwhile = (writes - 1, event) if writes > 1 else None
        if self.meanwhile is None:
            process.disturbed = True
            event()

    def after_write(self, process, *, record=False):
        if self.kill_after is None or (record and not self.kill_counts_records):
            return
        self.kill_after = self.kill_after - 1 or None
        if self.kill_after is None:
            process.killed = process.disturbed = True
            raise Killed

    def forbids(self, process, namespace, plural, access):
        refused = any(
            (kind, denied) == (plural, access) and namespace in ("", where) for where, kind, denied in self.forbidden
        )
        process.disturbed |= refused
        return refused
