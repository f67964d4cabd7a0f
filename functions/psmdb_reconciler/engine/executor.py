"""The one place that writes to Kubernetes. Every write is conditional on what was read."""

import logging
from datetime import UTC, datetime

from psmdb_reconciler.clients.kube import ApiError, Kube
from psmdb_reconciler.engine.logs import log
from psmdb_reconciler.engine.state import state_patch
from psmdb_reconciler.model.annotations import WOKEN_AT
from psmdb_reconciler.model.decision import Action, WriteSecret
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.objects import (
    CERTIFICATE,
    CLUSTER,
    EVENT,
    PREFIX,
    RECONCILER,
    SECRET,
    Kind,
    Obj,
    timestamp,
)
from psmdb_reconciler.psmdb.secret import Secret, encode


class Executor:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube

    def apply(self, cluster: Cluster, action: Action) -> Secret | None:
        """Returns the Secret as written. A lost race raises an ApiError with `conflict` set."""
        secret = None
        if isinstance(action, WriteSecret):
            secret = self._write_secret(cluster, action)
        else:
            self.write(CERTIFICATE, cluster.namespace, action.name, action.base, action.obj)
        log("repaired", namespace=cluster.namespace, cluster=cluster.name, write=action.describe())
        self.record_event(cluster, "Normal", "Repaired", f"{action.describe()}: {action.reason}")
        return secret

    def _write_secret(self, cluster: Cluster, action: WriteSecret) -> Secret:
        if action.unless_ready:
            current = self._kube.get(CLUSTER, cluster.namespace, cluster.name)
            if current is None or Cluster(current).ready:
                raise ApiError(409, f"{cluster.ref} changed state", conflict=True)
        metadata = {"labels": action.labels, "annotations": action.annotations}
        body: Obj = {
            "metadata": {key: value for key, value in metadata.items() if value},
            "data": encode(action.data),
        }
        if action.base is None:
            body |= {"type": action.type, "immutable": action.immutable or None}
        base = action.base.raw if action.base else None
        return Secret.from_api(self.write(SECRET, cluster.namespace, action.name, base, body))

    def write(self, kind: Kind, namespace: str, name: str, base: Obj | None, body: Obj) -> Obj:
        if base is None:
            return self._kube.create(kind, namespace, {**body, "metadata": {**body["metadata"], "name": name}})
        condition = {"resourceVersion": base["metadata"]["resourceVersion"]}
        return self._kube.patch(kind, namespace, name, {**body, "metadata": body["metadata"] | condition})

    def write_states(self, cluster: Cluster, states: dict[str, Obj]) -> None:
        self._kube.patch(CLUSTER, cluster.namespace, cluster.name, state_patch(cluster, states))

    def wake_operator(self, cluster: Cluster) -> None:
        annotation = {PREFIX + WOKEN_AT: datetime.now(UTC).isoformat(timespec="milliseconds")}
        # Any new value will do, so the uid is the only condition.
        patch = {"metadata": {"uid": cluster.uid, "annotations": annotation}}
        self._kube.patch(CLUSTER, cluster.namespace, cluster.name, patch)

    def record_event(self, cluster: Cluster, type_: str, reason: str, message: str) -> None:
        now = timestamp(datetime.now(UTC))
        involved = {"apiVersion": CLUSTER.api_version, "kind": CLUSTER.name, "uid": cluster.uid}
        event = {
            "metadata": {"generateName": f"{cluster.name}-"},
            "involvedObject": involved | {"namespace": cluster.namespace, "name": cluster.name},
            "type": type_,
            "reason": reason,
            "message": message[:1024],
            "source": {"component": RECONCILER},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            self._kube.create(EVENT, cluster.namespace, event)
        except ApiError as error:
            log("could not record an Event", logging.WARNING, cluster=cluster.name, error=str(error))
