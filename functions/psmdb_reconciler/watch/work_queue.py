"""A queue of keys: a burst for one key is one item, no key is worked on twice at once, and tenants take turns."""

import heapq
import itertools
import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable
from enum import IntEnum
from typing import Generic, TypeVar

from psmdb_reconciler.engine.logs import log

Key = TypeVar("Key", bound=Hashable)

_FIRST_DELAY = 0.1
_LONGEST_DELAY = 30.0
_STALLED_AFTER_SECONDS = 600


class Lane(IntEnum):
    """A key that is wanted in two takes the lower."""

    SLOW = 0
    URGENT = 1
    BACKGROUND = 2


Line = tuple[Lane, Hashable]
"""One tenant's keys in one lane."""


class WorkQueue(Generic[Key]):
    def __init__(
        self,
        background_limit: int = 1,
        slow_limit: int = 1,
        tenant_limit: float = math.inf,
        tenant_of: Callable[[Key], Hashable] = lambda key: None,
    ) -> None:
        """The limits are how many workers those two lanes may occupy, and how many one tenant may in each lane."""
        self._limits = {Lane.BACKGROUND: background_limit, Lane.SLOW: slow_limit, Lane.URGENT: math.inf}
        self._tenant_limit, self._tenant_of = tenant_limit, tenant_of
        self._changed = threading.Condition()
        self._wanted: dict[Key, Lane] = {}
        self._lines: dict[Line, dict[Key, None]] = {}
        """In the order of their turns."""
        self._running: dict[Key, Lane] = {}
        self._failures: dict[Key, int] = {}
        self._resting: set[Key] = set()
        self._wake_times: list[tuple[float, int, Key]] = []
        self._order = itertools.count()
        self._moved_at = time.monotonic()
        self._closed = False
        self._workers: list[threading.Thread] = []

    def __len__(self) -> int:
        with self._changed:
            return len(self._wanted.keys() | self._running.keys())

    def add(self, key: Key, *, urgent: bool = True) -> None:
        with self._changed:
            self._want(key, Lane.URGENT if urgent else Lane.BACKGROUND)

    def may_be_slow(self, key: Key) -> bool:
        """Asked by the key's worker. If not, it should stop: the key comes again once the slow lane has room."""
        with self._changed:
            if self._running[key] != Lane.SLOW:
                if not self._first_with_room([(Lane.SLOW, self._tenant_of(key))]):
                    self._want(key, Lane.SLOW)
                    return False
                self._running[key] = Lane.SLOW
                self._changed.notify()
            return True

    def stalled(self) -> bool:
        """Whether work is in hand, and none has begun or ended for long."""
        with self._changed:
            return bool(self._running) and time.monotonic() - self._moved_at > _STALLED_AFTER_SECONDS

    def start(self, work: Callable[[list[Key]], Collection[Key]], workers: int, batch: int = 1) -> None:
        """`work` returns the keys that failed, which come again after a growing delay."""
        for _ in range(workers):
            self._workers.append(threading.Thread(target=self._serve, args=(work, batch), daemon=True))
            self._workers[-1].start()

    def close(self, patience: float) -> None:
        """Lets work in hand finish. What is still queued is left to the next process's first sweep."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        deadline = time.monotonic() + patience
        for worker in self._workers:
            worker.join(max(deadline - time.monotonic(), 0))

    def _want(self, key: Key, lane: Lane) -> None:
        before = self._wanted.get(key, lane)
        if lane < before and key in self._lines.get(line := (before, self._tenant_of(key)), ()):
            del self._lines[line][key]
            if not self._lines[line]:
                del self._lines[line]
        self._wanted[key] = min(lane, before)
        self._offer(key)

    def _offer(self, key: Key) -> None:
        if key in self._wanted and key not in self._running and key not in self._resting:
            self._lines.setdefault((self._wanted[key], self._tenant_of(key)), {})[key] = None
            self._changed.notify()

    def _first_with_room(self, lines: Iterable[Line]) -> Line | None:
        lanes = Counter(self._running.values())
        busy = Counter((lane, self._tenant_of(key)) for key, lane in self._running.items())
        fitting = (line for line in lines if lanes[line[0]] < self._limits[line[0]] and busy[line] < self._tenant_limit)
        return next(fitting, None)

    def _serve(self, work: Callable[[list[Key]], Collection[Key]], batch: int) -> None:
        while keys := self._take(batch):
            try:
                failed = work(keys)
            except Exception as error:
                log("a worker crashed", logging.ERROR, error)
                failed = keys
            self._finish(keys, failed)

    def _take(self, batch: int) -> list[Key]:
        with self._changed:
            while not self._closed:
                while self._wake_times and self._wake_times[0][0] <= time.monotonic():
                    key = heapq.heappop(self._wake_times)[2]
                    self._resting.remove(key)
                    self._offer(key)
                if turn := self._first_with_room(self._lines):
                    return self._begin(turn, batch)
                self._changed.wait(self._wake_times[0][0] - time.monotonic() if self._wake_times else None)
            return []

    def _begin(self, turn: Line, batch: int) -> list[Key]:
        line = self._lines.pop(turn)
        keys = list(itertools.islice(line, batch))
        for key in keys:
            del line[key]
            self._running[key] = self._wanted.pop(key)
        if line:
            self._lines[turn] = line
        self._moved_at = time.monotonic()
        if self._lines:
            self._changed.notify()
        return keys

    def _finish(self, keys: list[Key], failed: Collection[Key]) -> None:
        with self._changed:
            self._moved_at = time.monotonic()
            for key in keys:
                lane = self._running.pop(key)
                if key not in failed:
                    self._failures.pop(key, None)
                    self._offer(key)
                    continue
                failures = self._failures[key] = min(self._failures.get(key, 0) + 1, 20)
                delay = min(_FIRST_DELAY * 2 ** (failures - 1), _LONGEST_DELAY)
                self._resting.add(key)
                self._want(key, lane)
                heapq.heappush(self._wake_times, (time.monotonic() + delay, next(self._order), key))
                self._changed.notify_all()
