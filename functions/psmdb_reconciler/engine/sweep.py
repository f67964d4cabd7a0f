"""Which clusters of a namespace need a pass: one set of listings for all, no probe and no write."""

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from psmdb_reconciler.engine.kept_decisions import KeptDecisions
from psmdb_reconciler.engine.reconciler import Reconciler
from psmdb_reconciler.model.errors import Failure, GiveUp
from psmdb_reconciler.model.probes import Probing
from psmdb_reconciler.model.snapshot import NamespaceView
from psmdb_reconciler.psmdb.objects import Kind
from psmdb_reconciler.psmdb.references import watched_secrets
from psmdb_reconciler.reads.cached import CachedSource
from psmdb_reconciler.reads.live import LiveSource

_INSTALLATION_MAX_AGE = 10


def unsettled(
    reconciler: Reconciler,
    namespace: str,
    only: Sequence[str] = (),
    *,
    poll: bool = True,
    verified: Container[Kind] = (),
) -> Iterator[str]:
    live = LiveSource(reconciler.kube, namespace)
    if (cache := reconciler.cache_for(namespace)) and poll and not only:
        # Without the right to list a kind, the live look says so.
        with suppress(GiveUp):
            cache.verify(namespace, verified)
            yield from _from_cache(reconciler, CachedSource(cache, live))
            return
    view = reconciler.view_of(live, _INSTALLATION_MAX_AGE)
    reconciler.results.keep_only(namespace, view.clusters)
    names = [name for name in view.clusters if not only or name in only]
    live.read_secrets_of([view.clusters[name] for name in names])
    yield from (name for name in names if _call_times(reconciler, view, name, poll) is None)


def _from_cache(reconciler: Reconciler, source: CachedSource) -> Iterator[str]:
    namespace, results = source.namespace, reconciler.results
    view, names = reconciler.view_of(source, _INSTALLATION_MAX_AGE), source.cluster_names()
    results.keep_only(namespace, set(names))
    kept = reconciler.kept.setdefault(namespace, KeptDecisions())
    kept.begin(view, source, names)
    names = [name for name in names if not kept.holds(name, results.named(namespace, name), source, view.now)]
    source.list_secrets(
        {secret for cluster in filter(None, map(source.cluster, names)) for secret in watched_secrets(cluster)}
    )
    for name in names:
        source.own_reads.clear()
        if (times := _call_times(reconciler, view, name, poll=True)) is None:
            yield name
        elif (result := results.named(namespace, name)) and result.calm:
            # Time alone changes such a cluster only as its certificates age.
            kept.keep(name, result, source, [*times, view.now + timedelta(seconds=view.settings.recheck_seconds)])


def _call_times(reconciler: Reconciler, view: NamespaceView, name: str, poll: bool) -> list[datetime] | None:
    try:
        return reconciler.confirm(view, name, Probing.POLL if poll else Probing.WHEN_DUE)
    except Failure:
        raise
    except Exception:
        return None  # Its own pass fails, and logs why, without ending the sweep.
