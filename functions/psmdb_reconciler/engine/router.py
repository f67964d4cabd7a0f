"""From a hint to the work that it calls for. Routing itself writes nothing."""

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from typing import NamedTuple

from ..model.errors import Failure, GiveUp, Reread, Retry
from ..model.hints import WATCHED_KINDS, Hint, ObjectChanged, StoreChanged, Sweep
from ..model.probes import Probing
from ..psmdb.kinds import CLUSTER, Kind
from ..reads.cache import CachedSource
from ..reads.live import ClusterSource, LiveSource
from ..reads.noting import NotingSource
from . import logs
from .reconciler import Reconciler
from .results import Basis, LastResults

_QUICK_LOOK_FROM = 3
_PARALLEL_PASSES = 8
_INSTALLATION_MAX_AGE = 10


class Pass(NamedTuple):
    namespace: str
    name: str
    poll: bool


class Refresh(NamedTuple):
    namespace: str
    hint: StoreChanged


Job = Pass | Refresh
_Found = Callable[[Job], object]


def route(reconciler: Reconciler, hint: Hint, found: _Found) -> None:
    """Reports each job as soon as it is known. Raises Failure where the hint should come again."""
    if isinstance(hint, ObjectChanged):
        for name in _concerned(reconciler, hint):
            found(Pass(hint.namespace, name, poll=False))
    elif isinstance(hint, Sweep):
        _sweep(reconciler, hint, found)
    elif any(function.name == "secret-wait" for function in reconciler.functions):
        _in_each(reconciler, reconciler.namespaces(), lambda namespace: _on_store(reconciler, namespace, hint), found)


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


def _sweep(reconciler: Reconciler, hint: Sweep, found: _Found) -> None:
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
        _in_each(reconciler, namespaces, look, found)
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


def _in_each(
    reconciler: Reconciler, namespaces: Sequence[str], look: Callable[[str], Iterable[Job]], found: _Found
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


def in_need_of_a_pass(
    reconciler: Reconciler, namespace: str, only: Sequence[str], *, poll: bool = True, verified: Container[Kind] = ()
) -> Iterator[str]:
    """One set of listings serves all the clusters, with no probe and no write. An empty `only` means all of them."""
    live = LiveSource(reconciler.kube, namespace)
    if (cache := reconciler.cache_for(namespace)) and poll and not only:
        # Without the right to list a kind, the live look says so.
        with suppress(GiveUp):
            cache.verify(namespace, verified)
            source = CachedSource(cache, live)
            look = _Look(reconciler, source, poll=True)
            yield from look.at(source.cluster_names(), only)
            return
    look = _Look(reconciler, live, poll=poll)
    yield from look.at(live.clusters, only)


class _Look:
    def __init__(self, reconciler: Reconciler, source: LiveSource | CachedSource, *, poll: bool) -> None:
        self._reconciler, self._source, self._poll = reconciler, source, poll
        # Taken before the source reads anything. A pass that ends later has the last word on its cluster.
        self._earlier = reconciler.results.in_namespace(source.namespace)
        self._noting = NotingSource(source)
        self._view = reconciler.view_of(self._noting, _INSTALLATION_MAX_AGE)

    def at(self, clusters: Collection[str], only: Sequence[str]) -> Iterator[str]:
        for gone in self._earlier.keys() - set(clusters):
            self._reconciler.results.post_over(self._source.namespace, gone, self._earlier[gone], None)
        names = [name for name in clusters if (not only or name in only) and not self._stands(name)]
        self._source.read_secrets_of(list(filter(None, map(self._source.cluster, names))))
        return (name for name in names if not self._confirm(name))

    @cached_property
    def _installation(self) -> object:
        installation = self._view.installation
        try:
            gate: object = installation.gate()
        except GiveUp as error:
            gate = type(error)
        return gate, installation.operator(self._source.namespace)

    def _stands(self, name: str) -> bool:
        """Whether nothing that the last decision read has changed."""
        result = self._reconciler.results.named(self._source.namespace, name)
        if result is None or (basis := result.basis) is None or self._view.now >= basis.until:
            return False
        if basis.installation != self._installation:
            return False
        return all(map(self._noting.still_holds, basis.reads, basis.versions))

    def _confirm(self, name: str) -> bool:
        """Whether deciding again would change nothing."""
        view, results = self._view, self._reconciler.results
        self._noting.take_notes()
        probing = Probing.POLL if self._poll else Probing.WHEN_DUE
        try:
            confirmed = self._reconciler.confirm(view, name, probing, self._earlier.get(name))
        except Reread:
            return False
        except Failure:
            raise
        except Exception:
            return False  # Its own pass fails, and logs why, without ending the sweep.
        if confirmed is None:
            return False
        result, times = confirmed
        if self._poll and result.calm:
            # Time alone changes such a cluster only as its certificates age.
            until = min([*times, view.now + timedelta(seconds=view.settings.recheck_seconds)])
            notes = self._noting.take_notes()
            basis = Basis(until, self._installation, tuple(notes), tuple(notes.values()))
            results.post_over(self._source.namespace, name, result, replace(result, basis=basis))
        return True
