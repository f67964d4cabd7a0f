"""From a hint to the clusters that need a pass."""

import logging
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from psmdb_reconciler.clients.kube import ApiError
from psmdb_reconciler.engine.logs import log
from psmdb_reconciler.engine.reconciler import Reconciler
from psmdb_reconciler.engine.refresh import refresh_external_secrets
from psmdb_reconciler.model.hints import WATCHED_KINDS, Hint, ObjectChanged, StoreChanged, Sweep
from psmdb_reconciler.psmdb.objects import CLUSTER
from psmdb_reconciler.psmdb.references import watched_secrets

_QUICK_LOOK_FROM = 3
_PARALLEL_PASSES = 8


class Target(NamedTuple):
    namespace: str
    name: str
    recheck: bool


def route(reconciler: Reconciler, hint: Hint, found: Callable[[Target], object]) -> None:
    """Reports each target as soon as it is known. Raises ApiError where the hint should come again."""
    if isinstance(hint, ObjectChanged):
        for name in _concerned(reconciler, hint):
            found(Target(hint.namespace, name, recheck=False))
    elif isinstance(hint, Sweep):
        namespaces = [hint.namespace] if hint.namespace else reconciler.namespaces()
        _visit(reconciler, namespaces, lambda namespace: reconciler.unsettled(namespace, hint.clusters), found)
        reconciler.results.finish_sweep(None if hint.namespace else namespaces)
    elif any(function.name == "secret-wait" for function in reconciler.functions):
        _visit(
            reconciler,
            reconciler.namespaces(),
            lambda namespace: _on_store(reconciler, namespace, hint),
            found,
        )


def _concerned(reconciler: Reconciler, hint: ObjectChanged) -> Iterable[str]:
    if not reconciler.settings.covers(hint.namespace) or all(kind.name != hint.kind for kind in WATCHED_KINDS):
        return ()
    if hint.clusters or hint.kind == CLUSTER.name:
        names = list(dict.fromkeys(hint.clusters)) or [hint.name]
    else:
        clusters = reconciler.view(hint.namespace).clusters.values()
        names = [cluster.name for cluster in clusters if hint.concerns(cluster.name, watched_secrets(cluster))]
    return reconciler.unsettled(hint.namespace, names, recheck=False) if len(names) >= _QUICK_LOOK_FROM else names


def _on_store(reconciler: Reconciler, namespace: str, hint: StoreChanged) -> list[str]:
    view = reconciler.view(namespace)
    refresh_external_secrets(view, reconciler.executor, hint)
    return [
        name
        for name, cluster in view.clusters.items()
        if (url := cluster.annotation("users-source")) and hint.may_name(url.partition("://")[2])
    ]


def _visit(
    reconciler: Reconciler,
    namespaces: Sequence[str],
    look: Callable[[str], Iterable[str]],
    found: Callable[[Target], object],
) -> None:
    """A namespace that fails holds up no other."""
    again = None
    for namespace in filter(reconciler.settings.covers, namespaces):
        try:
            for name in look(namespace):
                found(Target(namespace, name, recheck=True))
        except ApiError as error:
            reconciler.results.failures += 1
            log("could not look at a namespace", logging.WARNING, namespace=namespace, error=str(error))
            if error.transient or error.conflict:
                again = error
    if again:
        raise again


def handle(reconciler: Reconciler, hint: Hint) -> None:
    """Does all that the hint calls for before it returns, as a function behind a bus must."""

    def reconcile(target: Target) -> None:
        reconciler.reconcile(target.namespace, target.name, recheck=target.recheck)

    passes = []
    with ThreadPoolExecutor(_PARALLEL_PASSES) as pool:
        route(reconciler, hint, lambda target: passes.append(pool.submit(reconcile, target)))
    for finished in passes:
        finished.result()
