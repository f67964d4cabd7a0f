"""One cluster and its surroundings, as a function sees them. A failed read raises ApiError."""

import shlex
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Protocol

from psmdb_reconciler.clients.kube import ApiError
from psmdb_reconciler.engine.installation import GateState, Operator
from psmdb_reconciler.engine.source import Source
from psmdb_reconciler.model.annotations import Annotations
from psmdb_reconciler.model.settings import Settings
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.objects import (
    CERTIFICATE,
    CLUSTER,
    NAMESPACE,
    PREFIX,
    RESTORE,
    STATEFUL_SET,
    VOLUME_CLAIM,
    Obj,
    dig,
    mapping,
    name_of,
    text,
)
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.psmdb.versions import Versions, parse_version
from psmdb_reconciler.suppliers import SUPPLIER_KINDS, marked_owner, parse_supplier
from psmdb_reconciler.suppliers.supplier import Supplier


class InstallationSource(Protocol):
    def gate(self) -> GateState: ...

    def operator(self, namespace: str) -> Operator | None: ...


@dataclass
class NamespaceView:
    """What the clusters of one namespace have in common, indexed once for all of them."""

    source: Source
    installation: InstallationSource
    settings: Settings
    now: datetime
    context: str | None = None
    """The kubeconfig context, for the commands that findings suggest."""

    @cached_property
    def clusters(self) -> dict[str, Cluster]:
        return {name_of(obj): Cluster(obj) for obj in self.source.objects(CLUSTER)}

    @cached_property
    def by_users_secret(self) -> dict[str, list[Cluster]]:
        index = defaultdict(list)
        for cluster in self.clusters.values():
            index[cluster.users_secret].append(cluster)
        return dict(index)

    @cached_property
    def suppliers(self) -> dict[str, Supplier]:
        found = [parse_supplier(kind, obj) for kind in SUPPLIER_KINDS for obj in self.source.objects(kind)]
        # Where two target one Secret, the one that creates it wins.
        return {supplier.target: supplier for supplier in sorted(found, key=lambda s: s.creates) if supplier.target}


class Snapshot:
    def __init__(self, view: NamespaceView, cluster: Cluster, *, repair: bool = False) -> None:
        self.view = view
        self.cluster = cluster
        self.source = view.source
        self.settings = view.settings
        self.now = view.now
        self.secret = view.source.secret
        self.asked = Annotations.of(cluster)
        self.mode = self.asked.mode or view.settings.default_mode
        self.repairs_unasked = repair or self.mode == "auto"

    @property
    def users(self) -> Secret | None:
        return self.secret(self.cluster.users_secret)

    @property
    def internal(self) -> Secret | None:
        return self.secret(self.cluster.internal_secret)

    @cached_property
    def operator(self) -> Operator | None:
        return self.view.installation.operator(self.cluster.namespace)

    @cached_property
    def versions(self) -> Versions:
        binary = self.settings.operator_version or (self.operator.version if self.operator else None)
        return Versions(parse_version(text(self.cluster.spec, "crVersion")), binary)

    @cached_property
    def parts_gated(self) -> frozenset[str]:
        gate = self.view.installation.gate().gate
        if gate is None:
            return frozenset()
        namespace = self.cluster.namespace
        return gate.parts_held(namespace, mapping(self.source.get(NAMESPACE, namespace), "metadata", "labels"))

    def gate_holds(self, part: str, secret_name: str) -> bool | None:
        """None where we may not read the gate."""
        try:
            gate, parts = self.view.installation.gate().gate, self.parts_gated
        except ApiError as error:
            if error.transient:
                raise
            return None
        operator = self.operator
        return (
            gate is not None
            and part in parts
            and f"{self.cluster.namespace}/{secret_name}" not in gate.exempt
            and (operator is None or gate.matches_account(operator.namespace, operator.account))
        )

    def others_using(self, users_secret: str) -> list[Cluster]:
        return [other for other in self.view.by_users_secret.get(users_secret, ()) if other.name != self.cluster.name]

    def supplier(self, secret_name: str) -> Supplier | None:
        return self.view.suppliers.get(secret_name)

    def certificate_for(self, secret_name: str) -> Obj | None:
        certificates = self.source.objects(CERTIFICATE)
        return next((obj for obj in certificates if text(obj, "spec", "secretName") == secret_name), None)

    def owner(self, secret_name: str) -> str:
        """Who writes this Secret's data and would undo a write of ours, or ""."""
        if supplier := self.supplier(secret_name):
            return supplier.ref
        if secret_name == self.cluster.users_secret and any(
            cluster.uses_vault for cluster in self.view.by_users_secret[secret_name]
        ):
            return "the operator's spec.vault"
        secret = self.secret(secret_name)
        return marked_owner(secret) if secret else ""

    @cached_property
    def stateful_sets(self) -> list[Obj]:
        return [obj for obj in self.source.objects(STATEFUL_SET) if self.cluster.has_workload(obj)]

    @cached_property
    def data_evidence(self) -> str:
        """Why a database may exist, or "" where it provably does not."""
        if self.cluster.ready:
            return "the cluster is ready"
        if self.stateful_sets:
            return f"StatefulSet {name_of(self.stateful_sets[0])} exists"
        for claim in self.source.objects(VOLUME_CLAIM):
            if self.cluster.has_workload(claim):
                return f"PersistentVolumeClaim {name_of(claim)} exists"
        if self.cluster.unmanaged or any(rs.spec.get("externalNodes") for rs in self.cluster.replica_sets):
            return "the cluster joins members elsewhere"
        if any(dig(rs.spec, "volumeSpec", "hostPath") for rs in self.cluster.replica_sets):
            return "a hostPath volume may hold data"
        return ""

    @cached_property
    def restores(self) -> list[Obj]:
        return [obj for obj in self.source.objects(RESTORE) if text(obj, "spec", "clusterName") == self.cluster.name]

    @property
    def running_restore(self) -> str:
        for restore in self.restores:
            if text(restore, "status", "state") not in ("ready", "error", "rejected"):
                return f"{RESTORE.name}/{name_of(restore)}"
        return ""

    def command(self, *words: str) -> str:
        return shlex.join((*words, *(("--context", self.view.context) if self.view.context else ())))

    def kubectl(self, *arguments: str) -> str:
        return self.command("kubectl", *arguments, "-n", self.cluster.namespace)

    def our_command(self, verb: str, *arguments: str) -> str:
        return self.command("psmdb-reconciler", verb, self.cluster.name, *arguments, "-n", self.cluster.namespace)

    def annotate(self, key: str, value: str) -> str:
        return self.kubectl("annotate", "--overwrite", "psmdb", self.cluster.name, f"{PREFIX}{key}={value}")
