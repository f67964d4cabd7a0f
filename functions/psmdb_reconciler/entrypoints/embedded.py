"""The forwarder, the sweep and all five functions in one process."""

from datetime import datetime
from functools import partial
from typing import NamedTuple

from ..engine import logs
from ..engine.prober import Postponed
from ..engine.reconciler import Reconciler
from ..engine.router import Job, Refresh, do, route
from ..model.errors import Failure, Retry
from ..model.hints import Hint, ObjectChanged, Sweep
from ..psmdb.kinds import CLUSTER
from ..psmdb.objects import Obj
from ..reads.cache import ObjectCache
from ..watch.forwarder import Forwarder
from ..watch.work_queue import Lane, Limit, WorkQueue

_WORKERS = 24
_LIMITS = {
    Lane.URGENT: Limit(20, for_a_tenant=4),
    Lane.SLOW: Limit(8, for_a_tenant=4),
    Lane.BACKGROUND: Limit(4),
    Lane.ROUTING: Limit(2),
    Lane.REFRESH: Limit(2, for_a_tenant=1),
}
_SHUTDOWN_SECONDS = 10
_MAX_WAITING = {Lane.ROUTING: 1000, Lane.REFRESH: 20_000}
# A cluster with neither mark needs a pass only if it has itself changed.
_DUE, _POLL = 1, 2


class ClusterKey(NamedTuple):
    namespace: str
    name: str


Work = ClusterKey | Refresh | Hint


def _tenant_of(work: Work) -> str | None:
    return work.namespace if isinstance(work, ClusterKey | Refresh) else None


class Embedded:
    def __init__(self, reconciler: Reconciler, sweep_seconds: float) -> None:
        self._reconciler, self.results = reconciler, reconciler.results
        self.queue: WorkQueue[Work] = WorkQueue(_LIMITS, _tenant_of)
        reconciler.call_at = self._call_at
        reconciler.read_through(ObjectCache(reconciler.kube))
        sweep = partial(self.queue.add, Sweep(), Lane.ROUTING)
        self.forwarder = Forwarder(
            reconciler.kube, reconciler.settings, sweep_seconds, self._changed, sweep, cache=reconciler.cache
        )

    def start(self) -> None:
        self.queue.start(self._work, _WORKERS)
        self.forwarder.start()

    def stop(self) -> None:
        self.queue.close(_SHUTDOWN_SECONDS)

    def stalled(self) -> bool:
        return self.queue.stalled()

    def accept(self, hint: Hint) -> None:
        if any(self.queue.waiting_in(lane) >= most for lane, most in _MAX_WAITING.items()):
            raise Retry("too many events are waiting")
        self.queue.add(hint, Lane.ROUTING)

    def _changed(self, hint: ObjectChanged) -> None:
        for name in hint.clusters:
            is_itself = (hint.kind, hint.name) == (CLUSTER.name, name)
            self.queue.add(ClusterKey(hint.namespace, name), Lane.URGENT, 0 if is_itself else _DUE)

    def _call_at(self, namespace: str, name: str, time: datetime) -> None:
        self.queue.add_later(ClusterKey(namespace, name), (time - self._reconciler.clock()).total_seconds(), _DUE)

    def _enqueue(self, job: Job) -> None:
        if isinstance(job, Refresh):
            self.queue.add(job, Lane.REFRESH)
        elif job.poll:
            self.queue.add(ClusterKey(job.namespace, job.name), Lane.BACKGROUND, _POLL)
        else:
            self.queue.add(ClusterKey(job.namespace, job.name), Lane.URGENT, _DUE)

    def _work(self, batch: list[Work]) -> list[Work]:
        """Returns the batch where it is to come again."""
        (work,), swept_at = batch, self.results.swept_at
        try:
            if isinstance(work, ClusterKey):
                self._reconcile(work)
            elif isinstance(work, Refresh):
                do(self._reconciler, work)
            else:
                route(self._reconciler, work, self._enqueue)
                logs.debug("routed", hint=type(work).__name__)
        except Postponed:
            pass
        except Failure as error:
            self.results.failures += 1
            logs.warning("will try again", **_described(work), error=str(error))
            if work == Sweep() and self.results.swept_at != swept_at:
                self._sweep_the_unreadable()
            elif isinstance(error, Retry) or isinstance(work, ClusterKey):
                return batch
        return []

    def _sweep_the_unreadable(self) -> None:
        """Only those come again, or their back-off would hold up the sweep of all."""
        for namespace, failed in self.results.unreadable.copy().items():
            if failed:
                self.queue.add(Sweep(namespace), Lane.ROUTING)

    def _reconcile(self, key: ClusterKey) -> None:
        marks = self.queue.marks_of(key)
        if self.forwarder.serves(key.namespace) and (marks or not self._reconciler.has_decided(*key)):
            self._reconciler.reconcile(*key, poll=bool(marks & _POLL), may_probe=partial(self.queue.may_be_slow, key))


def _described(work: Work) -> Obj:
    if isinstance(work, ClusterKey):
        return {"namespace": work.namespace, "cluster": work.name}
    return {"namespace": work.namespace} if isinstance(work, Refresh) else {"hint": type(work).__name__}
