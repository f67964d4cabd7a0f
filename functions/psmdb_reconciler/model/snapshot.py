"""One cluster and the objects around it, as a check sees them. Reads are lazy, and a failed one raises."""

import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..psmdb.backups import Backup, Restore
from ..psmdb.cluster import Cluster
from ..psmdb.keys import encrypted_replica_sets
from ..psmdb.kinds import BACKUP, CERTIFICATE, NAMESPACE, POD, RESTORE, STATEFUL_SET, VOLUME_CLAIM, Kind
from ..psmdb.objects import INSTANCE, MANAGED_BY, OPERATOR, PREFIX, Obj, dig, is_name, mapping, name_of, text
from ..psmdb.placeholders import has_placeholder
from ..psmdb.references import Use, claims
from ..psmdb.secret import Data, Secret
from ..psmdb.users import SEARCH, SYSTEM_USERS, SystemUser, unusable_because
from ..psmdb.versions import Feature, Versions, parse_version
from ..suppliers import custom_owner, marked_owner
from ..suppliers.deployers import is_applied_by_flux
from ..suppliers.supplier import Supplier
from .annotations import Annotations
from .buckets import Moment
from .errors import Forbidden, GiveUp
from .findings import Annotate, Command, Finding, OurCommand
from .installation import Installation, Operator
from .probes import Answers, Probing
from .proofs import Proof
from .settings import FUNCTION_NAMES, Settings
from .source import Source, SupplierIndex
from .state import Note, State, Value, read_state

if TYPE_CHECKING:
    from .actions import Action


class Caller(Enum):
    FUNCTION = auto()
    DOCTOR = auto()
    """Also wait. It passes on what the installed functions recorded."""
    REPAIR = auto()
    """fix and recover."""
    ACCEPT_KEY = auto()
    """fix --accept-key."""
    UNDO_ROTATION = auto()
    """recover --undo-rotation."""
    ROTATE = auto()
    """rotate, and the handler for Secrets Manager."""

    @property
    def repairs(self) -> bool:
        """Whether someone asked for writes, which then need no annotation."""
        return self not in (Caller.FUNCTION, Caller.DOCTOR)

    @property
    def records(self) -> bool:
        """Whether its findings go into a state."""
        return self is Caller.FUNCTION


@dataclass
class NamespaceView:
    """What the clusters of one namespace have in common, indexed once for all of them."""

    source: Source
    installation: Installation
    settings: Settings
    now: datetime
    guards: "Callable[[Snapshot, Action], Finding | None]"
    """They come from every room, and so from above."""
    context: str | None = None
    """The kubeconfig context, for the commands that findings suggest."""
    kubeconfig: str | None = None
    mongodb_flags: tuple[str, ...] = ()
    """How a person's command was told to reach MongoDB. The commands that it suggests need the same."""

    @property
    def clusters(self) -> dict[str, Cluster]:
        """All of them, which no check may ask for: a pass must not cost more in a larger namespace."""
        return self.source.clusters

    def clusters_naming(self, secret_name: str) -> list[Cluster]:
        return list(filter(None, map(self.source.cluster, self.source.naming(secret_name))))

    def claims_on(self, secret_name: str) -> list[tuple[Cluster, Use]]:
        claimed = ((cluster, *claim) for cluster in self.clusters_naming(secret_name) for claim in claims(cluster))
        found = ((cluster, use) for cluster, name, use in claimed if name == secret_name)
        return sorted(found, key=lambda claim: (claim[0].name, claim[1].name))

    def using(self, secret_name: str, use: Use) -> list[Cluster]:
        return [cluster for cluster, theirs in self.claims_on(secret_name) if theirs == use]

    @cached_property
    def suppliers(self) -> SupplierIndex:
        return SupplierIndex(self.source.objects, self.source.namespace, live=self.source.live)


@dataclass
class Snapshot:
    view: NamespaceView
    cluster: Cluster
    probing: Probing = Probing.WHEN_DUE
    caller: Caller = Caller.FUNCTION
    backup_in_question: str = ""
    """What doctor --backup names."""
    time_in_question: Moment | None = None
    reads_all: bool = False
    states: Mapping[str, State] | None = None
    """In place of the annotations, for an installation that may not write them."""
    answers: Answers = field(default_factory=Answers)

    def __post_init__(self) -> None:
        self.source, self.settings, self.now = self.view.source, self.view.settings, self.view.now
        self.secret = self.source.secret
        self.asked = Annotations(self.cluster)
        self.mode = self.asked.mode or self.settings.default_mode
        self.repairs_unasked = self.caller.repairs or self.mode == "auto"
        self.tries_logins = "login" in self.settings.probes
        self._derived: dict[object, Any] = {}

    def once(self, derive: "Callable[[Snapshot], Value]") -> Value:
        """For what a room works out from the objects alone, and several of its checks need."""
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        derived: Value = self._derived[derive]
        return derived

    def read_again_from(self, source: Source) -> "Snapshot | None":
        view = replace(self.view, source=source)
        cluster = source.cluster(self.cluster.name)
        return replace(self, view=view, cluster=cluster) if cluster else None

    @property
    def request(self) -> tuple[object, ...]:
        """Changes whenever a person changes what the cluster should be."""
        return self.cluster.uid, self.cluster.generation, vars(self.asked)

    @cached_property
    def recorded(self) -> Mapping[str, State]:
        """The state of each function that has one."""
        if self.states is not None:
            return self.states
        return {name: state for name in FUNCTION_NAMES if (state := read_state(self.cluster, name))}

    def recall(self, note: Note[Value]) -> Value | None:
        return note.value_in(self.recorded.values())

    def recorded_findings(self, check: str) -> list[Finding]:
        return [finding for state in self.recorded.values() for finding in state.findings_of(check)]

    def recorded_proof(self, check: str) -> Proof | None:
        return next(filter(None, (state.proof_of(check) for state in self.recorded.values())), None)

    def refusal(self, action: "Action") -> Finding | None:
        """The first reason not to make this write. The guards after it do not run, and read nothing."""
        return self.view.guards(self, action)

    @property
    def before_apply(self) -> bool:
        """Whether the cluster is a manifest, and neither live nor a dump."""
        return not (self.source.live or self.cluster.uid)

    def unresolved(self, value: object) -> bool:
        """Whether a tool is yet to replace part of this. Once it is applied, text means what it says."""
        return self.before_apply and has_placeholder(value)

    @property
    def filled_from_vault(self) -> bool:
        return self.cluster.uses_vault and self.versions.has(Feature.VAULT_USERS)

    @property
    def users(self) -> Secret | None:
        return self.secret(self.cluster.users_secret)

    @property
    def internal(self) -> Secret | None:
        return self.secret(self.cluster.internal_secret)

    @property
    def ssl(self) -> Secret | None:
        return self.secret(self.cluster.ssl_secret)

    @property
    def ssl_internal(self) -> Secret | None:
        return self.secret(self.cluster.ssl_internal_secret)

    @property
    def our_ca(self) -> Secret | None:
        return self.secret(self.cluster.our_ca_secret)

    @cached_property
    def operator(self) -> Operator | None:
        return self.view.installation.operator(self.cluster.namespace)

    @cached_property
    def versions(self) -> Versions:
        declared = parse_version(text(self.cluster.spec, "crVersion"))
        if self.settings.operator_version or self.operator is None:
            return Versions(declared, self.settings.operator_version)
        return Versions(declared, self.operator.version, self.operator.written_in)

    @property
    def system_users(self) -> tuple[SystemUser, ...]:
        searches = self.cluster.enabled("search") and self.versions.has(Feature.SEARCH)
        return (*SYSTEM_USERS, SEARCH) if searches else SYSTEM_USERS

    def system_users_in(self, secret: Secret) -> tuple[SystemUser, ...]:
        """The search user's keys come later than the others, once search is switched on."""
        return tuple(user for user in self.system_users if user != SEARCH or user.login(secret.data))

    def unusable_because(self, data: Data) -> list[str]:
        return unusable_because(data, self.versions, self.system_users)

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
        except GiveUp:
            return None
        operator = self.operator
        if gate is None or part not in parts or f"{self.cluster.namespace}/{secret_name}" in gate.exempt:
            return False
        return operator is None or gate.matches_account(operator.namespace, operator.account)

    def others_using(self, secret_name: str, use: Use) -> list[Cluster]:
        return [other for other in self.view.using(secret_name, use) if other.name != self.cluster.name]

    def with_others_using(self, secret_name: str, use: Use) -> "list[Snapshot]":
        return [self, *(Snapshot(self.view, other) for other in self.others_using(secret_name, use))]

    def supplier(self, secret_name: str) -> Supplier | None:
        return self.view.suppliers.of(secret_name)

    def is_absent(self, secret_name: str) -> bool:
        """Manifests show that only where they are complete, and hold nothing that would supply the Secret."""
        if self.secret(secret_name):
            return False
        return self.source.live or (self.source.complete and not self.supplier(secret_name))

    def certificate_for(self, secret_name: str) -> Obj | None:
        certificates = self.source.objects(CERTIFICATE)
        return next((obj for obj in certificates if text(obj, "spec", "secretName") == secret_name), None)

    def owner(self, secret_name: str) -> str:
        """Who writes this Secret's data and would undo a write of ours, or ""."""
        if supplier := self.supplier(secret_name):
            return supplier.ref
        if any(cluster.uses_vault for cluster in self.view.using(secret_name, Use.USERS)):
            return "the operator's spec.vault"
        secret = self.secret(secret_name)
        return marked_owner(secret) or custom_owner(secret) if secret else ""

    @property
    def users_secret_manager(self) -> str:
        """Who, other than the operator, has left a mark on the users Secret; or ""."""
        users = self.users
        owner = marked_owner(users) or text(users.labels, MANAGED_BY) if users else ""
        return "" if owner == OPERATOR else owner

    @cached_property
    def stateful_sets(self) -> list[Obj]:
        return [obj for obj in self.source.objects(STATEFUL_SET) if self.cluster.has_workload(obj)]

    @property
    def running_workloads(self) -> list[Obj]:
        """The StatefulSets whose pods run, or are meant to."""
        if self.cluster.paused:
            return []
        return [obj for obj in self.stateful_sets if dig(obj, "spec", "replicas") != 0]

    @property
    def workloads_with_pods(self) -> list[Obj]:
        """Those of a paused cluster count too, until the operator has scaled them down and their pods have ended."""
        return [
            obj for obj in self.stateful_sets if dig(obj, "spec", "replicas") != 0 or dig(obj, "status", "replicas")
        ]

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
        if self.cluster.spans_sites:
            return "the cluster joins members elsewhere"
        if any(dig(rs.spec, "volumeSpec", "hostPath") for rs in self.cluster.replica_sets):
            return "a hostPath volume may hold data"
        return ""

    def _of_this_cluster(self, kind: Kind) -> list[Obj]:
        return [obj for obj in self.source.objects(kind) if text(obj, "spec", "clusterName") == self.cluster.name]

    @cached_property
    def restores(self) -> list[Restore]:
        return list(map(Restore, self._of_this_cluster(RESTORE)))

    @cached_property
    def backups(self) -> list[Backup]:
        return list(map(Backup, self._of_this_cluster(BACKUP)))

    @property
    def last_restore(self) -> Restore | None:
        return max(self.restores, key=lambda restore: restore.ended_at, default=None)

    @property
    def running_restore(self) -> str:
        return next((restore.ref for restore in self.restores if not restore.ended), "")

    @property
    def running_backup(self) -> str:
        return next((backup.ref for backup in self.backups if backup.occupies_agents), "")

    @cached_property
    def pods(self) -> list[Obj]:
        return self.source.labelled(POD, INSTANCE, self.cluster.name)

    @property
    def visible_pods(self) -> list[Obj]:
        """For a check that pods can only reassure."""
        try:
            return self.pods
        except Forbidden:
            return []

    def command(self, *words: str) -> str:
        """For the Kubernetes cluster that this snapshot came from."""
        flags = {"--kubeconfig": self.view.kubeconfig, "--context": self.view.context}
        given = (word for flag, value in flags.items() if value for word in (flag, value))
        return Command(shlex.join((*words, *given)))

    def kubectl(self, verb: str, name: str, *arguments: str) -> str:
        """Empty for a name that no object can have, which kubectl might take for a flag."""
        words = (*verb.split(), name, *arguments, "-n", self.cluster.namespace)
        if verb.startswith("annotate") and is_name(name):
            secret = self.secret(name) if verb.endswith(" secret") else None
            words += _surviving_flux(secret.raw if secret else self.cluster.obj)
        return self.command("kubectl", *words) if is_name(name) else ""

    def our_command(self, verb: str, *arguments: str) -> OurCommand:
        flags = self.view.mongodb_flags if verb in ("doctor", "fix", "recover", "rotate") else ()
        words = ("psmdb-reconciler", verb, self.cluster.name, *arguments, *flags, "-n", self.cluster.namespace)
        command = OurCommand(self.command(*words))
        command.verb, command.arguments = verb, arguments
        return command

    def label_namespace(self, label: str) -> str:
        name = self.cluster.namespace
        flags = _surviving_flux(self.source.get(NAMESPACE, name) or {})
        return self.command("kubectl", "label", "--overwrite", "namespace", name, f"{label}=true", *flags)

    def annotate(self, key: str, value: str | None) -> Annotate:
        """With no value, it removes the annotation."""
        if value is None:
            command = Annotate(self.kubectl("annotate psmdb", self.cluster.name, f"{PREFIX}{key}-"))
        else:
            command = Annotate(self.kubectl("annotate --overwrite psmdb", self.cluster.name, f"{PREFIX}{key}={value}"))
        command.key, command.value = key, value
        return command


def _surviving_flux(obj: Obj) -> tuple[str, ...]:
    """Flux removes whatever kubectl set on an object that it applies, unless this field manager is named."""
    return ("--field-manager=flux-client-side-apply",) if is_applied_by_flux(obj) else ()


def encrypted_volumes(snapshot: Snapshot) -> list[Obj]:
    """The volume claims that only the key Secret opens. A StatefulSet stands for a hostPath or an emptyDir."""
    cluster, found = snapshot.cluster, []
    for replica_set in encrypted_replica_sets(cluster):
        workload = f"{cluster.name}-{replica_set.name}"
        pattern = re.compile(rf"mongod-data-{re.escape(workload)}-(hidden-|nv-)?\d+")
        found += [claim for claim in snapshot.source.objects(VOLUME_CLAIM) if pattern.fullmatch(name_of(claim))]
        if {"hostPath", "emptyDir"} & mapping(replica_set.spec, "volumeSpec").keys():
            found += [stateful_set for stateful_set in snapshot.stateful_sets if name_of(stateful_set) == workload]
    return [volume for volume in found if not dig(volume, "metadata", "deletionTimestamp")]
