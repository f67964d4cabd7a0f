"""Which suppliers should read a changed key now, and not at their next interval."""

import hashlib
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from ..model.actions import Action
from ..model.errors import Forbidden
from ..model.hints import StoreChanged
from ..model.snapshot import NamespaceView, Snapshot
from ..model.writes import Announce, Put, Write
from ..psmdb.objects import PREFIX, Obj, dig, items, name_of, text
from ..psmdb.references import watched_secrets
from ..suppliers import REFRESHABLE_KINDS, parse_supplier
from ..suppliers.external_secrets import CLUSTER_EXTERNAL_SECRET, SECRET_STORE
from ..suppliers.supplier import Supplier
from . import logs

_HANDLED = PREFIX + "notifications"
_REMEMBERED = 20
_TRIES = 3
_LOOK_AFTER_SECONDS = (0.1, 0.4, 1.5)


@dataclass(frozen=True)
class RefreshSupplier(Action):
    supplier: Supplier
    annotations: Mapping[str, str]
    is_guarded = False
    logged_as = "asked for a refresh"

    @property
    def ref(self) -> str:
        return self.supplier.ref

    def describe(self) -> str:
        return f"{self.ref} is to read its store now"

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        body = {"metadata": {"annotations": dict(self.annotations)}}
        yield Put(self.supplier.kind, self.supplier.name, self.supplier.obj, body)
        yield Announce("RefreshRequested", self.describe())


def refreshes(view: NamespaceView, hint: StoreChanged) -> Iterator[tuple[Snapshot, RefreshSupplier]]:
    snapshots = (Snapshot(view, cluster) for cluster in view.clusters.values() if not cluster.terminating)
    enabled = (snapshot for snapshot in snapshots if snapshot.mode != "disabled")
    served = {name: snapshot for snapshot in enabled for name in watched_secrets(snapshot.cluster)}
    if not served:
        return
    # A digest of the notification's id, which keeps a sender's text out of the annotation.
    token = hashlib.sha256(f"{hint.provider} {hint.notification}".encode(errors="replace")).hexdigest()[:12]
    changed = partial(_has_changed, view, hint)
    for kind in REFRESHABLE_KINDS:
        for obj in view.source.objects(kind):
            supplier, handled = parse_supplier(kind, obj), text(obj, "metadata", "annotations", _HANDLED).split()
            if supplier.target not in served or token in handled or not supplier.reads(changed):
                continue
            if annotations := supplier.refresh_annotations(token, view.now):
                annotations[_HANDLED] = " ".join([*handled, token][-_REMEMBERED:])
                yield served[supplier.target], RefreshSupplier(supplier, annotations, reason=hint.provider)
            else:
                where: Obj = {"namespace": view.source.namespace, kind.name.lower(): supplier.name}
                logs.warning("not refreshed: it has a generator, never refreshes or may not now", **where)


def _has_changed(view: NamespaceView, hint: StoreChanged, key: str, store_name: str) -> bool:
    if not hint.may_end_with(key):
        return False
    try:
        store = next((obj for obj in view.source.objects(SECRET_STORE) if name_of(obj) == store_name), None)
    except Forbidden:
        store = None
    if store is None:
        return hint.provider == "aws" or hint.may_name(key)
    return hint.may_name(text(store, "spec", "provider", "aws", "prefix") + key)


def ask_until_seen(
    action: RefreshSupplier, apply: Callable[[RefreshSupplier], object], look: Callable[[], NamespaceView]
) -> None:
    """A ClusterExternalSecret erases our annotations, and a busy controller may never see them."""
    asked = action.supplier
    owners = {text(owner, "kind") for owner in items(asked.obj, "metadata", "ownerReferences")}
    for _ in range(_TRIES):
        apply(action)
        if CLUSTER_EXTERNAL_SECRET.name not in owners:
            return
        for seconds in _LOOK_AFTER_SECONDS:
            time.sleep(seconds)
            obj = next((seen for seen in look().source.objects(asked.kind) if name_of(seen) == asked.name), None)
            if obj is None or dig(obj, "status") != dig(asked.obj, "status"):
                return
        action = replace(action, supplier=parse_supplier(asked.kind, obj or {}))
    where: Obj = {"namespace": text(asked.obj, "metadata", "namespace"), "externalsecret": asked.name}
    logs.warning("no refresh was seen; the change waits for the interval", **where)
