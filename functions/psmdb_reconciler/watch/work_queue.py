"""A queue of keys: a burst for one key is one item, and no key is worked on twice at once."""

import heapq
import itertools
import logging
import threading
import time
from collections.abc import Callable, Collection, Hashable
from typing import Generic, TypeVar

from psmdb_reconciler.engine.logs import log

Key = TypeVar("Key", bound=Hashable)

_FIRST_DELAY = 0.1
_LONGEST_DELAY = 30.0


class WorkQueue(Generic[Key]):
    def __init__(self, background_limit: int = 1) -> None:
        """Background keys wait for all others, and never occupy more than `background_limit` workers."""
        self._background_limit = background_limit
        self._changed = threading.Condition()
        self._wanted: dict[Key, bool] = {}
        """Whether each key that needs work is urgent."""
        self._lanes: dict[bool, dict[Key, None]] = {True: {}, False: {}}
        self._running: dict[Key, bool] = {}
        self._failures: dict[Key, int] = {}
        self._resting: set[Key] = set()
        self._wake_times: list[tuple[float, int, Key]] = []
        self._order = itertools.count()
        self._closed = False
        self._workers: list[threading.Thread] = []

    def __len__(self) -> int:
        with self._changed:
            return len(self._wanted.keys() | self._running.keys())

    def add(self, key: Key, *, urgent: bool = True) -> None:
        with self._changed:
            self._wanted[key] = urgent or self._wanted.get(key, False)
            self._offer(key)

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

    def _offer(self, key: Key) -> None:
        if key in self._wanted and key not in self._running and key not in self._resting:
            urgent = self._wanted[key]
            self._lanes[not urgent].pop(key, None)
            self._lanes[urgent][key] = None
            self._changed.notify()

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
                in_background = sum(not urgent for urgent in self._running.values())
                lane = self._lanes[bool(self._lanes[True]) or in_background >= self._background_limit]
                if keys := list(itertools.islice(lane, batch)):
                    for key in keys:
                        del lane[key]
                        self._running[key] = self._wanted.pop(key)
                    return keys
                self._changed.wait(self._wake_times[0][0] - time.monotonic() if self._wake_times else None)
            return []

    def _finish(self, keys: list[Key], failed: Collection[Key]) -> None:
        with self._changed:
            for key in keys:
                urgent = self._running.pop(key)
                if key not in failed:
                    self._failures.pop(key, None)
                    self._offer(key)
                    continue
                failures = self._failures[key] = min(self._failures.get(key, 0) + 1, 20)
                delay = min(_FIRST_DELAY * 2 ** (failures - 1), _LONGEST_DELAY)
                self._wanted[key] = urgent or self._wanted.get(key, False)
                self._resting.add(key)
                heapq.heappush(self._wake_times, (time.monotonic() + delay, next(self._order), key))
                self._changed.notify_all()
