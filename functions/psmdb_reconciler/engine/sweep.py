"""Which clusters of a namespace need a pass: one set of listings for all, no probe and no write."""

from collections.abc import Collection, Container, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cached_property

from psmdb_reconciler.engine.reconciler import Reconciler
from psmdb_reconciler.engine.results import Basis
from psmdb_reconciler.model.errors import Failure, GiveUp, Reread
from psmdb_reconciler.model.probes import Probing
from psmdb_reconciler.psmdb.kinds import Kind
from psmdb_reconciler.reads.cached import CachedSource
from psmdb_reconciler.reads.live import LiveSource
from psmdb_reconciler.reads.noting import NotingSource

_INSTALLATION_MAX_AGE = 10


def in_need_of_a_pass(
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
            source = CachedSource(cache, live)
            yield from _Look(reconciler, source, poll=True).at(source.cluster_names(), only)
            return
    yield from _Look(reconciler, live, poll=poll).at(live.clusters, only)


class _Look:
    def __init__(self, reconciler: Reconciler, source: LiveSource | CachedSource, *, poll: bool) -> None:
        self._reconciler, self._source, self._poll = reconciler, source, poll
        self._noting = NotingSource(source)
        self._view = reconciler.view_of(self._noting, _INSTALLATION_MAX_AGE)

    def at(self, clusters: Collection[str], only: Sequence[str]) -> Iterator[str]:
        self._reconciler.results.keep_only(self._source.namespace, set(clusters))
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
        try:
            confirmed = self._reconciler.confirm(view, name, Probing.POLL if self._poll else Probing.WHEN_DUE)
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
            results.rest_on(self._source.namespace, name, result, basis)
        return True
