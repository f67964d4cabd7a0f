"""The forwarder, the sweep and all four functions in one process."""

import logging

from psmdb_reconciler.clients.kube import ApiError
from psmdb_reconciler.engine.logs import log
from psmdb_reconciler.engine.reconciler import Reconciler
from psmdb_reconciler.engine.router import Target, route
from psmdb_reconciler.model.hints import Hint, ObjectChanged, Sweep
from psmdb_reconciler.watch.forwarder import Forwarder
from psmdb_reconciler.watch.work_queue import WorkQueue

_WORKERS = 12
_SWEEP_WORKERS = 4
_SHUTDOWN_SECONDS = 10
_MAX_WAITING_HINTS = 1000

ClusterKey = tuple[str, str]


class Embedded:
    def __init__(self, reconciler: Reconciler, sweep_seconds: float) -> None:
        self._reconciler = reconciler
        self._clusters: WorkQueue[ClusterKey] = WorkQueue(_SWEEP_WORKERS)
        self._hints: WorkQueue[Hint] = WorkQueue()
        self._to_recheck: set[ClusterKey] = set()
        self.results = reconciler.results
        self.forwarder = Forwarder(
            reconciler.kube, reconciler.settings.namespaces, sweep_seconds, self._changed, self._sweep
        )

    def start(self) -> None:
        self._clusters.start(self._reconcile, _WORKERS)
        self._hints.start(self._route, workers=2)
        self.forwarder.start()

    def stop(self) -> None:
        self._hints.close(0)
        self._clusters.close(_SHUTDOWN_SECONDS)

    def accept(self, hint: Hint) -> None:
        if len(self._hints) >= _MAX_WAITING_HINTS:
            raise ApiError(429, "too many events are waiting")
        self._hints.add(hint)

    def _changed(self, hint: ObjectChanged) -> None:
        for name in hint.clusters:
            self._clusters.add((hint.namespace, name))

    def _sweep(self) -> None:
        self._hints.add(Sweep())

    def _enqueue(self, target: Target) -> None:
        key = (target.namespace, target.name)
        if target.recheck:
            self._to_recheck.add(key)
        self._clusters.add(key, urgent=not target.recheck)

    def _route(self, hints: list[Hint]) -> list[Hint]:
        try:
            route(self._reconciler, hints[0], self._enqueue)
        except ApiError as error:
            self.results.failures += 1
            log("will try again", logging.WARNING, hint=type(hints[0]).__name__, error=str(error))
            return hints if error.transient or error.conflict else []
        log("routed", logging.DEBUG, hint=type(hints[0]).__name__)
        return []

    def _reconcile(self, keys: list[ClusterKey]) -> list[ClusterKey]:
        namespace, name = key = keys[0]
        recheck = key in self._to_recheck
        self._to_recheck.discard(key)
        try:
            self._reconciler.reconcile(namespace, name, recheck=recheck)
        except ApiError as error:
            self.results.failures += 1
            if recheck:
                self._to_recheck.add(key)
            log("will try again", logging.WARNING, namespace=namespace, cluster=name, error=str(error))
            return keys
        return []
