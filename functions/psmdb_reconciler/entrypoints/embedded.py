"""The forwarder, the sweep and all five functions in one process."""

import logging
from datetime import datetime
from functools import partial
from operator import itemgetter

from psmdb_reconciler.engine.logs import log
from psmdb_reconciler.engine.prober import Postponed
from psmdb_reconciler.engine.reconciler import Reconciler
from psmdb_reconciler.engine.router import Job, Refresh, do, route
from psmdb_reconciler.model.errors import Failure, Retry
from psmdb_reconciler.model.hints import Hint, ObjectChanged, Sweep
from psmdb_reconciler.psmdb.objects import CLUSTER
from psmdb_reconciler.reads.cache import ObjectCache
from psmdb_reconciler.watch.forwarder import Forwarder
from psmdb_reconciler.watch.timers import Timers
from psmdb_reconciler.watch.work_queue import WorkQueue

_WORKERS = 20
_PROBING_WORKERS = 8
_SWEEP_WORKERS = 4
_WORKERS_FOR_A_NAMESPACE = 4
_SHUTDOWN_SECONDS = 10
_MAX_WAITING_HINTS = 1000
_MAX_WAITING_REFRESHES = 20_000

ClusterKey = tuple[str, str]


class Embedded:
    def __init__(self, reconciler: Reconciler, sweep_seconds: float) -> None:
        self._reconciler = reconciler
        self._clusters: WorkQueue[ClusterKey] = WorkQueue(
            _SWEEP_WORKERS, _PROBING_WORKERS, _WORKERS_FOR_A_NAMESPACE, itemgetter(0)
        )
        self._hints: WorkQueue[Hint] = WorkQueue()
        self._refreshes: WorkQueue[Refresh] = WorkQueue(tenant_limit=1, tenant_of=itemgetter(0))
        self._to_poll: set[ClusterKey] = set()
        self._due: set[ClusterKey] = set()
        """Those that need a pass even if the cluster itself has not changed."""
        self._timers: Timers[ClusterKey] = Timers(partial(self._add, urgent=False))
        reconciler.call_at = self._call_at
        self.results = reconciler.results
        reconciler.read_through(ObjectCache(reconciler.kube))
        self.forwarder = Forwarder(
            reconciler.kube, reconciler.settings, sweep_seconds, self._changed, self._sweep, reconciler.cache
        )

    def start(self) -> None:
        self._clusters.start(self._reconcile, _WORKERS)
        self._hints.start(self._route, workers=2)
        self._refreshes.start(self._refresh, workers=2)
        self._timers.start()
        self.forwarder.start()

    def stop(self) -> None:
        self._hints.close(0)
        self._refreshes.close(0)
        self._clusters.close(_SHUTDOWN_SECONDS)

    def stalled(self) -> bool:
        return any(queue.stalled() for queue in (self._clusters, self._hints, self._refreshes))

    def accept(self, hint: Hint) -> None:
        if len(self._hints) >= _MAX_WAITING_HINTS or len(self._refreshes) >= _MAX_WAITING_REFRESHES:
            raise Retry("too many events are waiting")
        self._hints.add(hint)

    def _changed(self, hint: ObjectChanged) -> None:
        for name in hint.clusters:
            if (hint.kind, hint.name) == (CLUSTER.name, name):
                self._clusters.add((hint.namespace, name))
            else:
                self._add((hint.namespace, name))

    def _add(self, key: ClusterKey, *, urgent: bool = True) -> None:
        self._due.add(key)
        self._clusters.add(key, urgent=urgent)

    def _sweep(self) -> None:
        self._hints.add(Sweep())

    def _call_at(self, namespace: str, name: str, time: datetime) -> None:
        self._timers.set((namespace, name), (time - self._reconciler.clock()).total_seconds())

    def _enqueue(self, job: Job) -> None:
        if isinstance(job, Refresh):
            self._refreshes.add(job)
            return
        key = (job.namespace, job.name)
        if job.poll:
            self._to_poll.add(key)
        self._add(key, urgent=not job.poll)

    def _route(self, hints: list[Hint]) -> list[Hint]:
        swept_at = self.results.swept_at
        try:
            route(self._reconciler, hints[0], self._enqueue)
        except Failure as error:
            self.results.failures += 1
            log("will try again", logging.WARNING, hint=type(hints[0]).__name__, error=str(error))
            if hints[0] == Sweep() and self.results.swept_at != swept_at:
                # Only those that failed come again, or their back-off would hold up the sweep of all.
                for namespace in [name for name, failed in self.results.unreadable.copy().items() if failed]:
                    self._hints.add(Sweep(namespace))
                return []
            return hints if isinstance(error, Retry) else []
        log("routed", logging.DEBUG, hint=type(hints[0]).__name__)
        return []

    def _refresh(self, jobs: list[Refresh]) -> list[Refresh]:
        try:
            do(self._reconciler, jobs[0])
        except Failure as error:
            self.results.failures += 1
            log("will try again", logging.WARNING, namespace=jobs[0].namespace, error=str(error))
            return jobs
        return []

    def _reconcile(self, keys: list[ClusterKey]) -> list[ClusterKey]:
        namespace, name = key = keys[0]
        # One that is marked from here on is also queued again.
        marks = [each for each in (self._to_poll, self._due) if key in each]
        for each in marks:
            each.discard(key)
        try:
            if self.forwarder.serves(namespace) and (marks or not self._reconciler.has_decided(namespace, name)):
                poll = any(each is self._to_poll for each in marks)
                self._reconciler.reconcile(
                    namespace, name, poll=poll, may_probe=partial(self._clusters.may_be_slow, key)
                )
        except (Postponed, Failure) as error:
            for each in marks:
                each.add(key)
            if isinstance(error, Failure):
                self.results.failures += 1
                log("will try again", logging.WARNING, namespace=namespace, cluster=name, error=str(error))
                return keys
        return []
