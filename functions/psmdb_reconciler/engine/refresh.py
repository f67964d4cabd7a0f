"""Which suppliers should read a changed key now, and not at their next interval."""

import hashlib
import logging
from collections.abc import Iterator

from psmdb_reconciler.engine.logs import log
from psmdb_reconciler.model.actions import RefreshSupplier
from psmdb_reconciler.model.hints import StoreChanged
from psmdb_reconciler.model.snapshot import NamespaceView, Snapshot
from psmdb_reconciler.psmdb.objects import PREFIX, text
from psmdb_reconciler.psmdb.references import watched_secrets
from psmdb_reconciler.suppliers import REFRESHABLE_KINDS, parse_supplier

_HANDLED = PREFIX + "notifications"
_REMEMBERED = 20


def refreshes(view: NamespaceView, hint: StoreChanged) -> Iterator[tuple[Snapshot, RefreshSupplier]]:
    snapshots = (Snapshot(view, cluster) for cluster in view.clusters.values() if not cluster.terminating)
    served = {name: each for each in snapshots if each.mode != "disabled" for name in watched_secrets(each.cluster)}
    # A digest of the notification's id, which keeps a sender's text out of the annotation.
    token = hashlib.sha256(f"{hint.provider} {hint.notification}".encode(errors="replace")).hexdigest()[:12]
    for kind in REFRESHABLE_KINDS if served else ():
        for obj in view.source.objects(kind):
            supplier, handled = parse_supplier(kind, obj), text(obj, "metadata", "annotations", _HANDLED).split()
            if supplier.target not in served or token in handled or not supplier.reads(hint.may_name):
                continue
            if annotations := supplier.refresh_annotations(token):
                annotations[_HANDLED] = " ".join([*handled, token][-_REMEMBERED:])
                yield served[supplier.target], RefreshSupplier(supplier, annotations, hint.provider)
            else:
                where = {"namespace": view.source.namespace, kind.name.lower(): supplier.name}
                log("not refreshed: it has a generator, or never refreshes", logging.WARNING, None, **where)
