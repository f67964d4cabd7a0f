"""Has External Secrets read a changed key now, and not at its next interval."""

import hashlib
import logging

from psmdb_reconciler.engine.executor import Executor
from psmdb_reconciler.engine.logs import log
from psmdb_reconciler.model.hints import StoreChanged
from psmdb_reconciler.model.snapshot import NamespaceView, Snapshot
from psmdb_reconciler.psmdb.objects import PREFIX, name_of, text
from psmdb_reconciler.psmdb.references import watched_secrets
from psmdb_reconciler.suppliers import parse_supplier
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET

_HANDLED = PREFIX + "notifications"
_REMEMBERED = 20


def refresh_external_secrets(view: NamespaceView, executor: Executor, hint: StoreChanged) -> None:
    served = [c for c in view.clusters.values() if not c.terminating and Snapshot(view, c).mode != "disabled"]
    secrets = {name for cluster in served for name in watched_secrets(cluster)}
    # A digest of the notification's id, which keeps a sender's text out of the annotation.
    token = hashlib.sha256(f"{hint.provider} {hint.notification}".encode(errors="replace")).hexdigest()[:12]
    for obj in view.source.objects(EXTERNAL_SECRET) if secrets else ():
        supplier = parse_supplier(EXTERNAL_SECRET, obj)
        handled = text(obj, "metadata", "annotations", _HANDLED).split()
        if supplier.target not in secrets or token in handled or not supplier.reads(hint.may_name):
            continue
        namespace, name = view.source.namespace, name_of(obj)
        if not (refresh := supplier.refresh_annotations(token)):
            log(
                "not refreshed: it has a generator, or never refreshes",
                logging.WARNING,
                namespace=namespace,
                externalsecret=name,
            )
        elif not view.settings.read_only:
            annotations = refresh | {_HANDLED: " ".join([*handled, token][-_REMEMBERED:])}
            executor.write(EXTERNAL_SECRET, namespace, name, obj, {"metadata": {"annotations": annotations}})
            log("asked for a refresh", namespace=namespace, externalsecret=name, provider=hint.provider)
