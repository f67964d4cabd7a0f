"""Where a snapshot's objects come from. Each is read when first needed, and once."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from psmdb_reconciler.clients.kube import Kube
from psmdb_reconciler.model.errors import Failure, GiveUp
from psmdb_reconciler.model.source import Source, with_label
from psmdb_reconciler.model.state import read_state
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.objects import (
    CLUSTER,
    MANAGED_BY,
    NAMESPACE,
    OPERATOR,
    POD,
    SECRET,
    VOLUME_CLAIM,
    Kind,
    Obj,
    is_name,
    name_of,
    text,
)
from psmdb_reconciler.psmdb.references import named_secrets, watched_secrets
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.suppliers import OPTIONAL_SUPPLIER_KINDS

# Helm's release records are large, many, and never a cluster's.
NOT_HELM_RELEASES = "type!=helm.sh/release.v1"
_PARALLEL_READS = 4
_LIST_SECRETS_FROM = 3
METADATA_ONLY = (SECRET, VOLUME_CLAIM)
_LIST_WHOLE_FROM = 5
_LONGEST_LABEL = 63


def listing(kube: Kube, kind: Kind, namespace: str, selector: str = "") -> Iterator[Obj]:
    selector = ",".join(filter(None, (selector, f"{MANAGED_BY}={OPERATOR}" if kind == POD else "")))
    query = {"labelSelector": selector} if selector else {}
    return kube.each(kind, namespace, metadata_only=kind in METADATA_ONLY, **query)


def side_by_side(reads: Sequence[Callable[[], object]]) -> None:
    """For reads that remember a failure, and raise it where the object is needed."""
    with ThreadPoolExecutor(_PARALLEL_READS) as pool:
        for read in reads:
            pool.submit(read)


def namespaces_with_clusters(kube: Kube) -> list[str]:
    return sorted({text(obj, "metadata", "namespace") for obj in kube.each(CLUSTER, None, metadata_only=True)})


def selected_namespaces(kube: Kube, selector: str) -> list[str]:
    return [name_of(obj) for obj in kube.each(NAMESPACE, None, metadata_only=True, labelSelector=selector)]


class Memo:
    """Remembers failures too, so that the functions do not each wait for the same one."""

    def __init__(self) -> None:
        self.results: dict[object, Any] = {}

    def once(self, key: object, read: Callable[[], Any]) -> Any:
        if key not in self.results:
            try:
                self.results[key] = read()
            except Failure as error:
                self.results[key] = error
        if isinstance(result := self.results[key], Failure):
            raise result.with_traceback(None)
        return result


class LiveSource(Source):
    live = True
    complete = True

    def __init__(self, kube: Kube, namespace: str) -> None:
        self.namespace = namespace
        self._kube = kube
        self._memo = Memo()

    def secret(self, name: str) -> Secret | None:
        def read() -> Secret | None:
            obj = self._kube.get(SECRET, self.namespace, name)
            return Secret.from_api(obj) if obj else None

        secret: Secret | None = self._memo.once((SECRET, name), read)
        return secret

    def objects(self, kind: Kind) -> list[Obj]:
        if kind in OPTIONAL_SUPPLIER_KINDS and not self._kube.serves(kind.group):
            return []
        found: list[Obj] = self._memo.once(kind, lambda: list(listing(self._kube, kind, self.namespace)))
        return found

    def labelled(self, kind: Kind, key: str, value: str | None = None) -> list[Obj]:
        return with_label(self.selected(kind, self.selector(key, value)), key, value)

    def selector(self, key: str, value: str | None) -> str:
        """One listing serves every value."""
        return key

    def selected(self, kind: Kind, selector: str) -> list[Obj]:
        read = partial(listing, self._kube, kind, self.namespace, selector)
        found: list[Obj] = self._memo.once((kind, "selected", selector), lambda: list(read()))
        return found

    def get(self, kind: Kind, name: str) -> Obj | None:
        namespace = None if kind == NAMESPACE else self.namespace
        found: Obj | None = self._memo.once((kind, name), lambda: self._kube.get(kind, namespace, name))
        return found

    def read_ahead(self, secrets: Iterable[str], reads: Iterable[Callable[[Source], object]]) -> None:
        side_by_side([*(partial(self.secret, name) for name in secrets), *(partial(each, self) for each in reads)])

    def read_secrets_of(self, clusters: Collection[Cluster]) -> None:
        """Without the right to list, each is still read by name."""
        if len(clusters) >= _LIST_SECRETS_FROM:
            with suppress(GiveUp):
                self._list_secrets({name for cluster in clusters for name in watched_secrets(cluster)})

    def _list_secrets(self, wanted: Collection[str]) -> None:
        """Other Secrets are dropped page by page."""
        found: dict[str, Secret | None] = dict.fromkeys(wanted)
        for obj in self._kube.each(SECRET, self.namespace, fieldSelector=NOT_HELM_RELEASES):
            if name_of(obj) in found:
                found[name_of(obj)] = Secret.from_api(obj)
        for name, secret in found.items():
            self.assume(name, secret)

    def assume_object(self, kind: Kind, name: str, obj: Obj) -> None:
        self._memo.results[kind, name] = obj

    def assume(self, name: str, secret: Secret | None) -> None:
        self._memo.results[SECRET, name] = secret


class ClusterSource(LiveSource):
    def cluster(self, name: str) -> Cluster | None:
        def read() -> Cluster | None:
            # A listing, since the Roles grant no get.
            found = self._kube.each(CLUSTER, self.namespace, fieldSelector=f"metadata.name={name}")
            return next(map(Cluster, found), None)

        if CLUSTER in self._memo.results or not is_name(name):
            return super().cluster(name)
        cluster: Cluster | None = self._memo.once((CLUSTER, name), read)
        return cluster

    def secret_names(self) -> dict[str, frozenset[str]]:
        listed = self._memo.once("metadata", lambda: list(self._kube.each(CLUSTER, self.namespace, metadata_only=True)))
        recorded = {(outline := Cluster(obj)).name: _recorded_names(outline) for obj in listed}
        if sum(names is None for names in recorded.values()) >= _LIST_WHOLE_FROM:
            return super().secret_names()
        found = {name: names for name, names in recorded.items() if names is not None}
        unknown = filter(None, map(self.cluster, recorded.keys() - found.keys()))
        return found | {cluster.name: named_secrets(cluster) for cluster in unknown}

    def selector(self, key: str, value: str | None) -> str:
        return f"{key}={value}" if value and len(value) <= _LONGEST_LABEL else key


def _recorded_names(outline: Cluster) -> frozenset[str] | None:
    """The defaults and the annotations show in the metadata. secret-wait records what the spec adds."""
    state = read_state(outline, "secret-wait")
    if state is None or state.names is None or state.names.generation != outline.generation:
        return None
    return named_secrets(outline).union(state.names.secrets)
