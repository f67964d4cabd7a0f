"""Has External Secrets read a changed key now, and not at its next interval."""

import hashlib
import logging

from psmdb_reconciler.engine.executor import Executor
from psmdb_reconciler.engine.logs import log
from psmdb_reconciler.model.hints import StoreChanged
from psmdb_reconciler.model.snapshot import NamespaceView, Snapshot
from psmdb_reconciler.psmdb.objects import EXTERNAL_SECRET, PREFIX, Obj, items, mapping, name_of, text
from psmdb_reconciler.psmdb.references import watched_secrets
from psmdb_reconciler.psmdb.suppliers import parse_supplier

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
        if not supplier or supplier.target not in secrets or token in handled or not _reads(obj, hint):
            continue
        namespace, name = view.source.namespace, name_of(obj)
        if _must_be_left(mapping(obj, "spec")):
            log(
                "not refreshed: it has a generator, or never refreshes",
                logging.WARNING,
                namespace=namespace,
                externalsecret=name,
            )
        elif not view.settings.read_only:
            annotations = {"force-sync": token, _HANDLED: " ".join([*handled, token][-_REMEMBERED:])}
            executor.write(EXTERNAL_SECRET, namespace, name, obj, {"metadata": {"annotations": annotations}})
            log("asked for a refresh", namespace=namespace, externalsecret=name, provider=hint.provider)


def _reads(obj: Obj, hint: StoreChanged) -> bool:
    sources = items(obj, "spec", "dataFrom")
    keys = [text(entry, "remoteRef", "key") for entry in items(obj, "spec", "data")]
    keys += [text(source, "extract", "key") for source in sources]
    return any("find" in source for source in sources) or any(hint.may_name(key) for key in keys if key)


def _must_be_left(spec: Obj) -> bool:
    # A refresh would have a generator make new passwords, though no store has changed them.
    if any(mapping(source, "sourceRef", "generatorRef") for source in items(spec, "dataFrom")):
        return True
    policy, interval = text(spec, "refreshPolicy") or "Periodic", text(spec, "refreshInterval") or "1h"
    return policy == "CreatedOnce" or (policy == "Periodic" and not interval.strip("0hms"))
