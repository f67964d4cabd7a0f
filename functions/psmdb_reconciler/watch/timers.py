"""One timer for each key, all on one thread."""

import heapq
import itertools
import threading
import time
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)

# A timer that is set for later fires at this limit; the pass that it causes sets it again.
_LONGEST_SECONDS = 3600


class Timers(Generic[Key]):
    def __init__(self, fire: Callable[[Key], None]) -> None:
        self._fire = fire
        self._changed = threading.Condition()
        self._set_for: dict[Key, float] = {}
        self._heap: list[tuple[float, int, Key]] = []
        self._order = itertools.count()

    def start(self) -> None:
        threading.Thread(target=self._run, daemon=True).start()

    def set(self, key: Key, seconds: float) -> None:
        """An earlier timer for the key stands."""
        moment = time.monotonic() + min(seconds, _LONGEST_SECONDS)
        with self._changed:
            # Each sweep names the same moment again, a little to one side or the other.
            if moment < self._set_for.get(key, float("inf")) - 0.1:
                self._set_for[key] = moment
                heapq.heappush(self._heap, (moment, next(self._order), key))
                self._changed.notify()

    def _run(self) -> None:
        while True:
            with self._changed:
                while not self._heap or self._heap[0][0] > time.monotonic():
                    self._changed.wait(self._heap[0][0] - time.monotonic() if self._heap else None)
                moment, _, key = heapq.heappop(self._heap)
                if self._set_for.get(key) != moment:
                    continue
                del self._set_for[key]
            self._fire(key)
