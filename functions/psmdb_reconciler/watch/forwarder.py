"""Watches the API server and turns changes into hints."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, product
from sys import intern

from ..clients.kube import CutOff, Expired, Kube, NoAnswer, NotFound
from ..engine import logs
from ..model.errors import Failure, Forbidden, GiveUp
from ..model.hints import WATCHED_KINDS, ObjectChanged
from ..model.secret_index import SecretIndex
from ..model.settings import Settings
from ..psmdb.cluster import Cluster
from ..psmdb.kinds import CLUSTER, SECRET, STATEFUL_SET, VOLUME_CLAIM, Kind
from ..psmdb.objects import Obj, name_of, text, version_of
from ..psmdb.references import claims, named_secrets
from ..reads.cache import ObjectCache
from ..reads.live import METADATA_ONLY, selected_namespaces

_ESSENTIAL = (CLUSTER, SECRET)
_OPTIONAL_RETRY_SECONDS = 60.0
_LONGEST_RETRY_SECONDS = 5.0
_GAP_SETTLE_SECONDS = 0.2
_SELECT_SECONDS = 10


class ClusterIndex:
    """An index for each namespace, kept in memory so that a change costs no API call to route."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._named: dict[str, SecretIndex] = {}
        self._claimed: dict[tuple[str, str], tuple[str, ...]] = {}

    def replace(self, namespace: str | None, clusters: Iterable[Cluster]) -> None:
        listed = ClusterIndex()
        for cluster in clusters:
            listed._put(cluster, deleted=False)
        with self._lock:
            others = {name for name in self._named if namespace not in (None, name)}
            self._named = {name: self._named[name] for name in others} | listed._named
            self._claimed = {key: names for key, names in self._claimed.items() if key[0] in others} | listed._claimed

    def update(self, cluster: Cluster, *, deleted: bool) -> list[str]:
        """Returns the cluster, and any with which it began or ceased to share a Secret that both claim."""
        with self._lock:
            moved = self._put(cluster, deleted=deleted)
            index = self._named.get(cluster.namespace, SecretIndex())
            naming = ((name, secret) for secret in sorted(moved) for name in index.naming(secret))
            peers = [name for name, secret in naming if secret in self._claimed[cluster.namespace, name]]
        return list(dict.fromkeys([cluster.name, *peers]))

    def _put(self, cluster: Cluster, *, deleted: bool) -> set[str]:
        """Returns the Secrets that it began or ceased to claim."""
        key, index = (cluster.namespace, cluster.name), self._named.setdefault(cluster.namespace, SecretIndex())
        before = self._claimed.pop(key, ())
        index.put(cluster.name, () if deleted else named_secrets(cluster))
        if not deleted:
            self._claimed[key] = tuple({intern(name) for name, _ in claims(cluster)})
        elif not index.secrets_of:
            del self._named[cluster.namespace]
        return set(before).symmetric_difference(self._claimed.get(key, ()))

    def concerned(self, kind: Kind, obj: Obj) -> Sequence[str]:
        index = self._named.get(text(obj, "metadata", "namespace"))
        return index.concerned(kind, name_of(obj), obj) if index else ()

    def names(self) -> dict[str, list[str]]:
        with self._lock:
            return {namespace: list(index.secrets_of) for namespace, index in self._named.items()}


@dataclass
class _Watch:
    kind: Kind
    scope: str | None
    version: str = ""
    """Where to go on from. Without one, the watch begins afresh."""
    began_afresh: bool = False
    """Whether this attempt began with a listing that succeeded."""
    delay: float = 0
    last_fault: str = ""

    def back_off(self, began: float) -> None:
        lasted = time.monotonic() - began > _LONGEST_RETRY_SECONDS
        self.delay = 0 if lasted else min(max(self.delay * 2, 0.1), _LONGEST_RETRY_SECONDS)

    def failed(self, error: Failure, began: float) -> None:
        is_optional = self.kind not in _ESSENTIAL and isinstance(error, GiveUp)
        if str(error) != self.last_fault:
            is_expected = isinstance(error, Expired) or (is_optional and isinstance(error, NotFound))
            report = logs.debug if is_expected else logs.warning
            report("not watching", kind=self.kind.name, namespace=self.scope, error=str(error))
        # Each new listing starts a sweep, so one that may list and not watch must not try often.
        only_lists = self.began_afresh and isinstance(error, Forbidden)
        if is_optional or only_lists:
            self.delay = _OPTIONAL_RETRY_SECONDS
        else:
            self.back_off(began)
        self.last_fault = str(error)
        # Only a cut connection resumes where it was. A server that was down may have been restored.
        if not isinstance(error, CutOff):
            self.version = ""


class Forwarder:
    def __init__(
        self,
        kube: Kube,
        settings: Settings,
        sweep_seconds: float,
        on_change: Callable[[ObjectChanged], None],
        on_sweep: Callable[[], None],
        cache: ObjectCache | None = None,
    ) -> None:
        """`on_sweep` is called by the timer, and whenever a watch may have missed something."""
        self.index = ClusterIndex()
        self._kube, self._cache, self._selector = kube, cache, settings.namespace_selector
        self._scopes: Sequence[str | None] = [] if self._selector else settings.namespaces or [None]
        self._scopes_known = not self._selector
        self._followers: dict[tuple[Kind, str | None], threading.Thread] = {}
        self._sweep_seconds = sweep_seconds
        self._on_change = on_change
        self._on_sweep = on_sweep
        self._watching: set[tuple[Kind, str | None]] = set()
        self._refused: set[tuple[Kind, str | None]] = set()
        self._gap = threading.Event()

    def start(self) -> None:
        """The threads hold nothing that needs closing, and end with the process."""
        self._follow_scopes()
        threading.Thread(target=self._keep_time, daemon=True).start()
        if self._selector:
            threading.Thread(target=self._select_scopes, daemon=True).start()

    def _follow_scopes(self) -> None:
        self._followers = {key: thread for key, thread in self._followers.items() if thread.is_alive()}
        for key in product((*WATCHED_KINDS, VOLUME_CLAIM) if self._cache else WATCHED_KINDS, self._scopes):
            if key not in self._followers:
                self._followers[key] = threading.Thread(target=self._follow, args=key, daemon=True)
                self._followers[key].start()

    def _select_scopes(self) -> None:
        while True:
            try:
                before = set(self._scopes)
                self._scopes, self._scopes_known = selected_namespaces(self._kube, self._selector), True
                if before != set(self._scopes):
                    self._gap.set()
                self._follow_scopes()
            except Failure as error:
                logs.warning("could not list the namespaces", error=str(error))
            time.sleep(_SELECT_SECONDS)

    def serves(self, namespace: str) -> bool:
        return namespace in self._scopes or None in self._scopes

    def ready(self) -> bool:
        """A namespace that refuses us, or fails, shows in the metrics, and does not take the others out of service."""
        served = [scope for scope in self._scopes if self._refused.isdisjoint((kind, scope) for kind in _ESSENTIAL)]
        if not self._scopes:
            return self._scopes_known
        return bool(served) and all((kind, scope) in self._watching for kind in _ESSENTIAL for scope in served)

    def watches_anything(self) -> bool:
        has_nothing_to_watch = self._scopes_known and not self._scopes
        return has_nothing_to_watch or any((CLUSTER, scope) in self._watching for scope in self._scopes)

    def _keep_time(self) -> None:
        while True:
            if self._gap.wait(self._sweep_seconds or None):
                time.sleep(_GAP_SETTLE_SECONDS)  # The watches of all kinds begin together; one sweep serves them.
            self._gap.clear()
            self._on_sweep()

    def _follow(self, kind: Kind, scope: str | None) -> None:
        watch = _Watch(kind, scope)
        while scope in self._scopes:
            time.sleep(watch.delay)
            began = time.monotonic()
            try:
                self._watch(watch)
                watch.back_off(began)
            except Failure as error:
                self._set_watching(kind, scope, up=False)
                if not isinstance(error, Expired | NoAnswer):
                    self._refused.add((kind, scope))
                watch.failed(error, began)
            except Exception as error:
                logs.error("a watch crashed", crash=error, kind=kind.name)
                self._set_watching(kind, scope, up=False)
                watch.version = ""
                watch.back_off(began)
        self._set_watching(kind, scope, up=False)

    def _watch(self, watch: _Watch) -> None:
        kind, scope = watch.kind, watch.scope
        watch.began_afresh = False
        if not watch.version or self._has_gone_back(watch):
            watch.version = ""
            watch.version = self._begin(kind, scope)
            watch.began_afresh = True
        self._set_watching(kind, scope, up=True)
        self._refused.discard((kind, scope))
        # The others hold no secret value, and only their spec says which cluster they serve.
        outline = kind in METADATA_ONLY or (kind == STATEFUL_SET and not self._cache)
        for change, obj in self._kube.watch(kind, scope, watch.version, metadata_only=outline):
            if scope not in self._scopes:
                return
            if change != "BOOKMARK":
                self._changed(kind, obj, deleted=change == "DELETED")
            watch.version, watch.last_fault = text(obj, "metadata", "resourceVersion"), ""

    def _has_gone_back(self, watch: _Watch) -> bool:
        """As after a restore of etcd. A watch from a version that is yet to come would only stay silent."""
        page = next(self._kube.pages(watch.kind, watch.scope, metadata_only=True, limit=1), None)
        return version_of(page) < int(watch.version)

    def _set_watching(self, kind: Kind, scope: str | None, *, up: bool) -> None:
        (self._watching.add if up else self._watching.discard)((kind, scope))
        if self._cache:
            self._cache.watching(kind, scope, up=up)

    def _begin(self, kind: Kind, scope: str | None) -> str:
        """Returns the version to watch from. A sweep stands in for the events before it."""
        whole = kind == CLUSTER
        pages = self._kube.pages(kind, scope) if whole else self._kube.pages(kind, scope, metadata_only=True, limit=1)
        if (first := next(pages, None)) is None:
            raise NotFound(f"{kind.name} is not installed")
        if whole:
            self.index.replace(scope, (Cluster(obj) for page in chain([first], pages) for obj in page["items"]))
        if self._cache:
            self._cache.forget(kind, scope)
        self._gap.set()
        return text(first, "metadata", "resourceVersion")

    def _changed(self, kind: Kind, obj: Obj, *, deleted: bool) -> None:
        if self._cache:
            self._cache.changed(kind, obj, deleted=deleted)
        clusters: Sequence[str]
        if kind == CLUSTER:
            clusters = self.index.update(Cluster(obj), deleted=deleted)
        else:
            clusters = self.index.concerned(kind, obj)
        if clusters:
            namespace = text(obj, "metadata", "namespace")
            self._on_change(ObjectChanged(kind.api_version, kind.name, namespace, name_of(obj), tuple(clusters)))
