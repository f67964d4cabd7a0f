"""From a hint to the work that it calls for. Routing itself writes nothing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from psmdb_reconciler.engine import logs
from psmdb_reconciler.engine.reconciler import Reconciler
from psmdb_reconciler.engine.results import LastResults
from psmdb_reconciler.engine.sweep import in_need_of_a_pass
from psmdb_reconciler.model.errors import Failure, GiveUp, Retry
from psmdb_reconciler.model.hints import WATCHED_KINDS, Hint, ObjectChanged, StoreChanged, Sweep
from psmdb_reconciler.psmdb.kinds import CLUSTER
from psmdb_reconciler.reads.live import ClusterSource

_QUICK_LOOK_FROM = 3
_PARALLEL_PASSES = 8


class Pass(NamedTuple):
    namespace: str
    name: str
    poll: bool


class Refresh(NamedTuple):
    namespace: str
    hint: StoreChanged


Job = Pass | Refresh


def route(reconciler: Reconciler, hint: Hint, found: Callable[[Job], object]) -> None:
    """Reports each job as soon as it is known. Raises Failure where the hint should come again."""
    if isinstance(hint, ObjectChanged):
        for name in _concerned(reconciler, hint):
            found(Pass(hint.namespace, name, poll=False))
    elif isinstance(hint, Sweep):
        _sweep(reconciler, hint, found)
    elif any(function.name == "secret-wait" for function in reconciler.functions):
        _visit(reconciler, reconciler.namespaces(), lambda namespace: _on_store(reconciler, namespace, hint), found)


def _concerned(reconciler: Reconciler, hint: ObjectChanged) -> Iterable[str]:
    kind = next((kind for kind in WATCHED_KINDS if kind.name == hint.kind), None)
    if kind is None or not reconciler.settings.covers(hint.namespace):
        return ()
    names: Sequence[str] = list(dict.fromkeys(hint.clusters))
    if not names and kind == CLUSTER:
        names = [hint.name]
    elif not names:
        names = ClusterSource(reconciler.kube, hint.namespace).index.concerned(kind, hint.name)
    return in_need_of_a_pass(reconciler, hint.namespace, names, poll=False) if len(names) >= _QUICK_LOOK_FROM else names


def _sweep(reconciler: Reconciler, hint: Sweep, found: Callable[[Job], object]) -> None:
    results = reconciler.results
    try:
        verified = reconciler.cache.verify_everywhere() if reconciler.cache and not hint.namespace else {}
        namespaces = [hint.namespace] if hint.namespace else verified.get(CLUSTER) or reconciler.namespaces()
    except Failure:
        results.post_unreadable_everywhere()
        raise
    if not hint.namespace:
        reconciler.keep_namespaces(namespaces)

    def look(namespace: str) -> Iterator[Job]:
        names = in_need_of_a_pass(reconciler, namespace, hint.clusters, verified=verified)
        return (Pass(namespace, name, poll=True) for name in names)

    try:
        _visit(reconciler, namespaces, look, found)
    except Retry:
        _finish_sweep(results, namespaces)
        raise
    _finish_sweep(results, namespaces)


def _finish_sweep(results: LastResults, namespaces: Sequence[str]) -> None:
    """A sweep that could read nothing has checked nothing."""
    if not namespaces or any(results.unreadable.get(namespace) is False for namespace in namespaces):
        results.finish_sweep()


def _on_store(reconciler: Reconciler, namespace: str, hint: StoreChanged) -> Iterator[Job]:
    clusters = reconciler.view(namespace).clusters
    if clusters:
        yield Refresh(namespace, hint)
    for name, cluster in clusters.items():
        if (url := cluster.annotation("users-source")) and hint.may_name(url.partition("://")[2]):
            yield Pass(namespace, name, poll=True)


def _visit(
    reconciler: Reconciler,
    namespaces: Sequence[str],
    look: Callable[[str], Iterable[Job]],
    found: Callable[[Job], object],
) -> None:
    """A namespace that fails holds up no other."""
    again = None
    for namespace in filter(reconciler.settings.covers, namespaces):
        try:
            for job in look(namespace):
                found(job)
            reconciler.results.unreadable[namespace] = False
        except Failure as error:
            reconciler.results.post_unreadable(namespace)
            logs.warning("could not look at a namespace", namespace=namespace, error=str(error))
            again = error if isinstance(error, Retry) else again
    if again:
        raise again


def do(reconciler: Reconciler, job: Job) -> None:
    if isinstance(job, Pass):
        reconciler.reconcile(job.namespace, job.name, poll=job.poll)
        return
    try:
        reconciler.refresh(job.namespace, job.hint)
    except GiveUp as error:
        # The sender's retries would not help, and the supplier's own interval still applies.
        reconciler.results.failures += 1
        logs.warning("could not ask for a refresh", namespace=job.namespace, error=str(error))


def handle(reconciler: Reconciler, hint: Hint) -> None:
    """Does all that the hint calls for before it returns, as a function behind a bus must."""
    started = []
    with ThreadPoolExecutor(_PARALLEL_PASSES) as pool:
        route(reconciler, hint, lambda job: started.append(pool.submit(do, reconciler, job)))
    # The hint should come again if that would help any of its jobs.
    errors = [error for finished in started if (error := finished.exception())]
    if errors:
        raise min(errors, key=lambda error: isinstance(error, GiveUp))
