"""Look, decide, write, until a pass writes nothing. The functions and every command that writes go through here."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from ..model.errors import Reread, Retry
from ..model.snapshot import Snapshot
from .prober import Prober

Decided = TypeVar("Decided")
_MOST_PASSES = 24
POLL_SECONDS = 1.0


@dataclass(frozen=True)
class Driver(Generic[Decided]):
    look: Callable[[], Prober]
    """A fresh snapshot, with a prober for it."""
    decide: Callable[[Prober], Decided]
    write: Callable[[Snapshot, Decided], bool] = lambda snapshot, decided: False
    """Returns whether another pass is needed, as after a write: all else that was decided rests on what it changed."""

    def settle(self) -> tuple[Snapshot, Decided]:
        """Returns the last pass."""
        for _ in range(_MOST_PASSES):
            try:
                with self.look() as prober:
                    snapshot, decided = prober.snapshot, self.decide(prober)
                if not self.write(snapshot, decided):
                    return snapshot, decided
            except Reread:
                continue
        raise Retry(f"the cluster did not settle in {_MOST_PASSES} passes")

    def until(self, is_done: Callable[[Snapshot, Decided], bool], seconds: float, pause: float = 0) -> bool:
        """Settles again and again, while another program does its part. Returns False where the time ran out."""
        return poll(lambda: is_done(*self.settle()), seconds, pause)


def poll(is_done: Callable[[], bool], seconds: float, pause: float = 0) -> bool:
    deadline = time.monotonic() + seconds
    while not is_done():
        if time.monotonic() >= deadline:
            return False
        time.sleep(pause or POLL_SECONDS)
    return True
