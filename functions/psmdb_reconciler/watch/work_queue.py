"""A queue of keys: a burst for one key is one item, no key is worked on twice at once, and tenants take turns."""

import heapq
import itertools
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from enum import IntEnum
from typing import Generic, NamedTuple, TypeVar

from ..engine import logs

Key = TypeVar("Key", bound=Hashable)

_FIRST_DELAY = 0.1
_LONGEST_DELAY = 30.0
_STALLED_AFTER_SECONDS = 600
# A timer that is set for later fires at this limit, and the work that it causes sets it again.
_LONGEST_TIMER = 3600


class Lane(IntEnum):
    """A key that is wanted in two takes the lower."""

    SLOW = 0
    URGENT = 1
    BACKGROUND = 2
    ROUTING = 3
    REFRESH = 4


class Limit(NamedTuple):
    """How many workers a lane may occupy, and how many of them one tenant may."""

    workers: float = math.inf
    for_a_tenant: float = math.inf


Line = tuple[Lane, Hashable]
"""One tenant's keys in one lane."""


class WorkQueue(Generic[Key]):
    def __init__(self, limits: Mapping[Lane, Limit], tenant_of: Callable[[Key], Hashable] = lambda key: None) -> None:
        self._limits, self._tenant_of = {lane: limits.get(lane, Limit()) for lane in Lane}, tenant_of
        self._changed = threading.Condition()
        self._wanted: dict[Key, Lane] = {}
        self._lines: dict[Line, dict[Key, None]] = {}
        """In the order of their turns."""
        self._running: dict[Key, Lane] = {}
        self._marks: dict[Key, int] = {}
        self._marks_in_hand: dict[Key, int] = {}
        self._failures: dict[Key, int] = {}
        self._resting: set[Key] = set()
        self._timers: dict[Key, float] = {}
        self._alarms: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()
        self._moved_at = dict.fromkeys(Lane, 0.0)
        self._closed = False
        self._workers: list[threading.Thread] = []

    def __len__(self) -> int:
        with self._changed:
            return len(self._wanted.keys() | self._running.keys())

    def waiting_in(self, lane: Lane) -> int:
        with self._changed:
            return list(self._wanted.values()).count(lane)

    def add(self, key: Key, lane: Lane = Lane.URGENT, marks: int = 0) -> None:
        """`marks` are bits that say why. Those of a burst add up."""
        with self._changed:
            self._want(key, lane, marks)

    def add_later(self, key: Key, seconds: float, marks: int = 0) -> None:
        """An earlier timer for the key stands."""
        moment = time.monotonic() + min(seconds, _LONGEST_TIMER)

        def fire() -> None:
            if self._timers.get(key) == moment:
                del self._timers[key]
                self._want(key, Lane.BACKGROUND, marks)

        with self._changed:
            # Each sweep names the same moment again, a little to one side or the other.
            if moment < self._timers.get(key, math.inf) - 0.1:
                self._timers[key] = moment
                self._set_alarm(moment, fire)

    def marks_of(self, key: Key) -> int:
        """Asked by the key's worker."""
        return self._marks_in_hand[key]

    def _set_alarm(self, moment: float, ring: Callable[[], None]) -> None:
        heapq.heappush(self._alarms, (moment, next(self._order), ring))
        if self._alarms[0][0] == moment:
            self._changed.notify_all()

    def may_be_slow(self, key: Key) -> bool:
        """Asked by the key's worker. If not, it should stop: the key comes again once the slow lane has room."""
        with self._changed:
            if self._running[key] != Lane.SLOW:
                if not self._first_with_room([(Lane.SLOW, self._tenant_of(key))]):
                    self._want(key, Lane.SLOW, self._marks_in_hand[key])
                    return False
                self._running[key], self._moved_at[Lane.SLOW] = Lane.SLOW, time.monotonic()
                self._changed.notify()
            return True

    def stalled(self) -> bool:
        """Whether a lane has work in hand, and none has begun or ended there for long."""
        with self._changed:
            now = time.monotonic()
            return any(now - self._moved_at[lane] > _STALLED_AFTER_SECONDS for lane in self._running.values())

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

    def _want(self, key: Key, lane: Lane, marks: int) -> None:
        self._marks[key] = self._marks.get(key, 0) | marks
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
        for lane, tenant in lines:
            if lanes[lane] < self._limits[lane].workers and busy[lane, tenant] < self._limits[lane].for_a_tenant:
                return lane, tenant
        return None

    def _serve(self, work: Callable[[list[Key]], Collection[Key]], batch: int) -> None:
        while keys := self._take(batch):
            try:
                failed = work(keys)
            except Exception as error:
                logs.error("a worker crashed", crash=error)
                failed = keys
            self._finish(keys, failed)

    def _take(self, batch: int) -> list[Key]:
        with self._changed:
            while not self._closed:
                while self._alarms and self._alarms[0][0] <= time.monotonic():
                    heapq.heappop(self._alarms)[2]()
                if turn := self._first_with_room(self._lines):
                    return self._begin(turn, batch)
                self._changed.wait(self._alarms[0][0] - time.monotonic() if self._alarms else None)
            return []

    def _begin(self, turn: Line, batch: int) -> list[Key]:
        line = self._lines.pop(turn)
        keys = list(itertools.islice(line, batch))
        for key in keys:
            del line[key]
            self._running[key], self._marks_in_hand[key] = self._wanted.pop(key), self._marks.pop(key)
        if line:
            self._lines[turn] = line
        self._moved_at[turn[0]] = time.monotonic()
        if self._lines:
            self._changed.notify()
        return keys

    def _finish(self, keys: list[Key], failed: Collection[Key]) -> None:
        with self._changed:
            for key in keys:
                lane, marks = self._running.pop(key), self._marks_in_hand.pop(key)
                self._moved_at[lane] = time.monotonic()
                if key in failed:
                    self._rest(key)
                    self._want(key, lane, marks)
                else:
                    self._failures.pop(key, None)
                    self._offer(key)

    def _rest(self, key: Key) -> None:
        def wake() -> None:
            self._resting.remove(key)
            self._offer(key)

        failures = self._failures[key] = min(self._failures.get(key, 0) + 1, 20)
        self._resting.add(key)
        self._set_alarm(time.monotonic() + min(_FIRST_DELAY * 2 ** (failures - 1), _LONGEST_DELAY), wake)
