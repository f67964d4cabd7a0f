"""The forwarder alone: each sink has a queue of its own, so one that is down holds up no other."""

from collections.abc import Sequence
from functools import partial

from ..bus.sinks import Sink
from ..clients.kube import Kube
from ..engine.results import LastResults
from ..model.hints import Hint, ObjectChanged, Sweep, sweeps_of
from ..model.settings import Settings
from ..watch.forwarder import Forwarder
from ..watch.work_queue import Lane, Limit, WorkQueue

_WORKERS = 4
_MAX_WAITING = 2000
_SHUTDOWN_SECONDS = 5


def _namespace_of(hint: Hint) -> str | None:
    return hint.namespace if isinstance(hint, ObjectChanged) else None


class Relay:
    def __init__(self, kube: Kube, settings: Settings, sweep_seconds: float, sinks: Sequence[Sink]) -> None:
        self.results = LastResults()
        self.forwarder = Forwarder(kube, settings, sweep_seconds, self._changed, self._sweep)
        self._queues: dict[Sink, WorkQueue[Hint]] = {
            sink: WorkQueue({Lane.BACKGROUND: Limit(sink.batch * 2)}, _namespace_of) for sink in sinks
        }

    def start(self) -> None:
        for sink, queue in self._queues.items():
            queue.start(partial(self._send, sink), _WORKERS, sink.batch)
        self.forwarder.start()

    def stop(self) -> None:
        for queue in self._queues.values():
            queue.close(_SHUTDOWN_SECONDS)

    def stalled(self) -> bool:
        return any(queue.stalled() for queue in self._queues.values())

    def _changed(self, hint: ObjectChanged) -> None:
        for queue in self._queues.values():
            # Past the limit, one sweep of the namespace stands in for all of its events.
            queue.add(hint if len(queue) < _MAX_WAITING else Sweep(hint.namespace))

    def _sweep(self) -> None:
        sweeps = [sweep for sweep in sweeps_of(self.forwarder.index.names()) if self.forwarder.serves(sweep.namespace)]
        if not sweeps:
            self._finish_sweep()
        for queue in self._queues.values():
            for sweep in sweeps:
                queue.add(sweep if len(queue) < _MAX_WAITING else Sweep(sweep.namespace), Lane.BACKGROUND)

    def _send(self, sink: Sink, hints: list[Hint]) -> list[Hint]:
        refused = sink.refused
        again = sink.send(hints)
        self.results.failures += len(again) + sink.refused - refused
        if not again and sink.refused == refused and any(isinstance(hint, Sweep) for hint in hints):
            self._finish_sweep()
        return again

    def _finish_sweep(self) -> None:
        # The clusters come from memory, which is worth nothing while the watches are refused.
        if self.forwarder.watches_anything():
            self.results.finish_sweep()
