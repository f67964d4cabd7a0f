"""Where a snapshot's objects come from. Each is read when first needed, and once."""

import threading
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import Any

from ..clients.kube import Kube
from ..model.errors import Failure, GiveUp, Reread
from ..model.secret_index import SecretIndex
from ..model.source import Source, with_label
from ..model.state import Value, read_state
from ..psmdb.cluster import Cluster
from ..psmdb.kinds import CLUSTER, NAMESPACE, POD, SECRET, STATEFUL_SET, VOLUME_CLAIM, Kind
from ..psmdb.objects import MANAGED_BY, OPERATOR, Obj, is_name, mapping, name_of, text, version_of
from ..psmdb.readers import ClientPod, client_pods
from ..psmdb.references import named_secrets, watched_secrets
from ..psmdb.secret import Secret, without_large_values

# Helm's release records are large, many, and never a cluster's.
NOT_HELM_RELEASES = "type!=helm.sh/release.v1"
_PARALLEL_READS = 4
_LIST_SECRETS_FROM = 3
METADATA_ONLY = (SECRET, VOLUME_CLAIM)
_LIST_WHOLE_FROM = 5
_LONGEST_LABEL = 63
_FEW_CLUSTERS, _FEW_SECRETS = 3, 40
_LARGE_SECRETS_HELD = 4
_ALWAYS_SERVED = ("", STATEFUL_SET.group, CLUSTER.group)


def listing(kube: Kube, kind: Kind, namespace: str, selector: str = "") -> Iterator[Obj]:
    selector = ",".join(filter(None, (selector, f"{MANAGED_BY}={OPERATOR}" if kind == POD else "")))
    query = {"labelSelector": selector} if selector else {}
    return kube.each(kind, namespace, metadata_only=kind in METADATA_ONLY, **query)


def read_ahead(source: Source, secrets: Iterable[str], kinds: Iterable[Kind]) -> None:
    """Side by side. A source remembers a failure, and raises it where the object is needed."""
    with ThreadPoolExecutor(_PARALLEL_READS) as pool:
        pool.submit(source.get, NAMESPACE, source.namespace)
        pool.submit(source.naming, "")
        pool.map(source.secret, secrets)
        pool.map(source.objects, kinds)


def namespaces_with_clusters(kube: Kube) -> list[str]:
    return sorted({text(obj, "metadata", "namespace") for obj in kube.each(CLUSTER, None, metadata_only=True)})


def selected_namespaces(kube: Kube, selector: str) -> list[str]:
    return [name_of(obj) for obj in kube.each(NAMESPACE, None, metadata_only=True, labelSelector=selector)]


class Memo:
    """Remembers failures too, so that the functions do not each wait for the same one."""

    def __init__(self) -> None:
        self.results: dict[object, Any] = {}

    def once(self, key: object, read: Callable[[], Value]) -> Value:
        if key not in self.results:
            try:
                self.results[key] = read()
            except Failure as error:
                self.results[key] = error
        result: Value | Failure = self.results[key]
        if isinstance(result, Failure):
            raise result.with_traceback(None)
        return result


class LiveSource(Source):
    """For a look at a whole namespace."""

    live = complete = True

    def __init__(self, kube: Kube, namespace: str) -> None:
        self.namespace = namespace
        self._kube = kube
        self._memo = Memo()
        self._whole_secret = lru_cache(_LARGE_SECRETS_HELD)(partial(_whole_secret, kube, namespace))

    def secret(self, name: str) -> Secret | None:
        return self._memo.once((SECRET, name), lambda: self.as_secret(self._secret_object(name)))

    def _secret_object(self, name: str) -> Obj | None:
        return self._kube.get(SECRET, self.namespace, name)

    def as_secret(self, obj: Obj | None) -> Secret | None:
        if obj is None:
            return None
        read_whole = partial(self._whole_secret, name_of(obj), version_of(obj))
        return Secret.from_api(without_large_values(obj), lambda key: read_whole().data[key])

    def objects(self, kind: Kind) -> list[Obj]:
        if kind.group not in _ALWAYS_SERVED and not self._kube.serves(kind.group):
            return []
        return self._memo.once(kind, lambda: list(listing(self._kube, kind, self.namespace)))

    def labelled(self, kind: Kind, key: str, value: str | None = None) -> list[Obj]:
        selector = self._selector(key, value)
        read = partial(listing, self._kube, kind, self.namespace, selector)
        return with_label(self._memo.once((kind, "selected", selector), lambda: list(read())), key, value)

    def client_pods(self) -> list[ClientPod]:
        read = partial(self._kube.each, POD, self.namespace, labelSelector=f"{MANAGED_BY}!={OPERATOR}")
        return self._memo.once("client pods", lambda: client_pods(read()))

    def _selector(self, key: str, value: str | None) -> str:
        """One listing serves every value."""
        return key

    def get(self, kind: Kind, name: str) -> Obj | None:
        namespace = None if kind == NAMESPACE else self.namespace
        return self._memo.once((kind, name), lambda: self._kube.get(kind, namespace, name))

    def version_now(self, method: str, *arguments: Any) -> Hashable:
        """What `fingerprint` would make of that read, at the least cost."""
        if method != "secret":
            return fingerprint(getattr(self, method)(*arguments))
        versions = self._memo.once("versions", lambda: {name_of(obj): version_of(obj) for obj in self.objects(SECRET)})
        return versions.get(arguments[0], 0)

    def read_secrets_of(self, clusters: Collection[Cluster]) -> None:
        """In one listing, which drops other Secrets page by page. Without that right, each is still read by name."""
        if len(clusters) < _LIST_SECRETS_FROM:
            return
        found: dict[str, Secret | None] = {name: None for cluster in clusters for name in watched_secrets(cluster)}
        with suppress(GiveUp):
            for obj in self._kube.each(SECRET, self.namespace, fieldSelector=NOT_HELM_RELEASES):
                if name_of(obj) in found:
                    found[name_of(obj)] = self.as_secret(obj)
            self._memo.results |= {(SECRET, name): secret for name, secret in found.items()}


def _whole_secret(kube: Kube, namespace: str, name: str, version: int) -> Secret:
    obj = kube.get(SECRET, namespace, name)
    if obj is None or version_of(obj) != version:
        raise Reread(f"Secret {name} changed while it was read")
    return Secret.from_api(obj)


def fingerprint(answer: object) -> Hashable:
    """Changes whenever the answer to a read does."""
    match answer:
        case Secret():
            return version_of(answer.raw)
        case Cluster():
            return version_of(answer.obj)
        case list() if answer and isinstance(answer[0], ClientPod):
            return hash(frozenset(pod for pod in answer if pod.readings))
        case list():
            return hash(frozenset((name_of(obj), version_of(obj)) for obj in answer))
        case tuple():
            return answer
    return version_of(mapping(answer))


class ClusterSource(LiveSource):
    """For a pass over one cluster. A small namespace is listed, and in a large one only what is needed is read."""

    def __init__(self, kube: Kube, namespace: str) -> None:
        super().__init__(kube, namespace)
        self._lock = threading.Lock()
        self._secrets_asked = 0

    def cluster(self, name: str) -> Cluster | None:
        def read() -> Cluster | None:
            # A listing, since the Roles grant no get.
            found = self._kube.each(CLUSTER, self.namespace, fieldSelector=f"metadata.name={name}")
            return next(map(Cluster, found), None)

        if not is_name(name):
            return None
        return super().cluster(name) if self._has_all_clusters() else self._memo.once((CLUSTER, name), read)

    def _has_all_clusters(self) -> bool:
        read = partial(self._kube.all_if_few, CLUSTER, self.namespace, _FEW_CLUSTERS)
        if CLUSTER not in self._memo.results and (few := self._memo.once("few clusters", read)) is not None:
            self._memo.results[CLUSTER] = few
        return CLUSTER in self._memo.results

    @cached_property
    def index(self) -> SecretIndex:
        if self._has_all_clusters():
            return super().index
        listed = self._memo.once("metadata", lambda: list(self._kube.each(CLUSTER, self.namespace, metadata_only=True)))
        recorded = {outline.name: _recorded_names(outline) for outline in map(Cluster, listed)}
        unknown = [name for name, secrets in recorded.items() if secrets is None]
        if len(unknown) >= _LIST_WHOLE_FROM:
            return super().index
        recorded |= {cluster.name: named_secrets(cluster) for cluster in filter(None, map(self.cluster, unknown))}
        return SecretIndex((name, secrets or ()) for name, secrets in recorded.items())

    def _secret_object(self, name: str) -> Obj | None:
        with self._lock:
            self._secrets_asked += 1
            few = self._memo.once("few Secrets", self._few_secrets) if self._secrets_asked > 1 else None
        return super()._secret_object(name) if few is None else few.get(name)

    def _few_secrets(self) -> dict[str, Obj] | None:
        listed = self._kube.all_if_few(SECRET, self.namespace, _FEW_SECRETS, fieldSelector=NOT_HELM_RELEASES)
        return None if listed is None else {name_of(obj): obj for obj in listed}

    def _selector(self, key: str, value: str | None) -> str:
        return f"{key}={value}" if value and len(value) <= _LONGEST_LABEL else key


def _recorded_names(outline: Cluster) -> frozenset[str] | None:
    """The defaults and the annotations show in the metadata. secret-wait records what the spec adds."""
    state = read_state(outline, "secret-wait")
    if state is None or state.names is None or state.names.generation != outline.generation:
        return None
    return named_secrets(outline).union(state.names.secrets)
