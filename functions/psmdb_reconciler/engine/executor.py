"""The one place that writes, to Kubernetes, MongoDB, PMM and containers. It applies the guards to live reads."""

import logging
import secrets
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from psmdb_reconciler.clients.kube import Kube
from psmdb_reconciler.engine.brake import Brake
from psmdb_reconciler.engine.guards import refusal
from psmdb_reconciler.engine.logs import log
from psmdb_reconciler.engine.prober import Prober, WayToMongoDb
from psmdb_reconciler.engine.rotation_writes import write_for_rotation
from psmdb_reconciler.engine.state_brake import StateBrake
from psmdb_reconciler.engine.state_patch import forget_patch, state_patch
from psmdb_reconciler.model.actions import (
    Action,
    DeleteSecret,
    ForgetStates,
    MintPmmToken,
    Nudge,
    ObjectWrite,
    RefreshSupplier,
    ReloadStorage,
    Repair,
    RestartSidecars,
    RotationWrite,
    SetCustomPassword,
    SetLogin,
    SetLogins,
    SetPassword,
    WakeOperator,
    WriteBundle,
    WriteCertificate,
    WriteSecret,
    WriteStates,
)
from psmdb_reconciler.model.annotations import WOKEN_AT
from psmdb_reconciler.model.errors import Failure, GiveUp, Reread
from psmdb_reconciler.model.findings import Finding, one_line
from psmdb_reconciler.model.probes import Unanswered
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.objects import (
    CERTIFICATE,
    CLUSTER,
    CONFIG_MAP,
    EVENT,
    PREFIX,
    RECONCILER,
    SECRET,
    Obj,
    name_of,
    text,
    timestamp,
)
from psmdb_reconciler.psmdb.pmm import TOKEN
from psmdb_reconciler.psmdb.secret import encode
from psmdb_reconciler.psmdb.storage import RESYNC
from psmdb_reconciler.reads.live import LiveSource


class Stopped(GiveUp):
    """The brake holds this write."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message)
        self.finding = finding


class Executor:
    def __init__(self, kube: Kube, way: WayToMongoDb) -> None:
        self._kube, self._way = kube, way
        self.brake, self.state_brake = Brake(), StateBrake()
        self.wrote_states: Callable[[Obj], None] = lambda cluster: None

    def repair(self, snapshot: Snapshot, function: str, action: Repair) -> None:
        """For a function, which unlike a person may ask for the same write without end."""
        if finding := self.brake.refusal(snapshot, function, action):
            raise Stopped(finding)
        self.apply(snapshot, action)
        self.brake.count(snapshot, function, action)

    def apply(self, snapshot: Snapshot, action: Action) -> None:
        """Raises Reread where what the action rests on has changed, so that a guard or the API server refuses it."""
        cluster = snapshot.cluster
        if snapshot.settings.read_only:
            raise GiveUp("nothing is written with --read-only")
        if isinstance(action, ForgetStates):
            self._kube.patch(CLUSTER, cluster.namespace, cluster.name, forget_patch(cluster))
            self._record_event(cluster, "Normal", "StatesForgotten", "the state annotations were removed")
            return
        if cluster.terminating or snapshot.mode == "disabled":
            raise GiveUp(f"{cluster.name} is being deleted, or its mode is disabled")
        match action:
            case WriteStates():
                self._write_states(snapshot, action)
            case WakeOperator():
                self._annotate(cluster, PREFIX + WOKEN_AT, datetime.now(UTC).isoformat(timespec="milliseconds"))
            case RefreshSupplier(supplier, annotations, provider):
                body = {"metadata": {"annotations": dict(annotations)}}
                self._kube.write(supplier.kind, cluster.namespace, supplier.name, supplier.obj, body)
                log("asked for a refresh", namespace=cluster.namespace, externalsecret=supplier.name, provider=provider)
                self._record_event(cluster, "Normal", "RefreshRequested", f"{supplier.ref} is to read its store now")
            case SetLogin() | SetCustomPassword():
                self._set_login(self._guarded(snapshot, action), action)
            case SetLogins():
                for change in action.changes:
                    self.apply(snapshot, change)
                self._record_event(cluster, "Normal", "RecoveredAfterRestore", f"{action.describe()}: {action.reason}")
            case RotationWrite():
                self._rotation_write(self._guarded(snapshot, action), action)
            case MintPmmToken():
                self._mint(self._guarded(snapshot, action.write), action)
            case _:
                self._repair(self._guarded(snapshot, action), action)

    def _guarded(self, snapshot: Snapshot, action: Repair | SetPassword) -> Snapshot:
        """A probe or a person may have taken a while since the snapshot was read."""
        # A supplier's API may have been installed in the last minute.
        self._kube.forget_groups()
        live = snapshot.read_again_from(LiveSource(self._kube, snapshot.cluster.namespace))
        if live is None or live.cluster.terminating or live.request != snapshot.request:
            raise Reread(f"{snapshot.cluster.ref} changed")
        try:
            finding = refusal(live, action)
        except Unanswered:
            raise Reread("what was asked no longer settles it") from None
        if finding:
            raise Reread(finding.message.removesuffix("."))
        return live

    def _repair(self, snapshot: Snapshot, action: ObjectWrite | Nudge) -> None:
        cluster = snapshot.cluster
        if isinstance(action, Nudge):
            self._nudge(cluster, action)
        elif isinstance(action, WriteCertificate):
            self._kube.write(CERTIFICATE, cluster.namespace, action.name, action.base, action.obj)
        elif isinstance(action, WriteBundle):
            self._kube.write(CONFIG_MAP, cluster.namespace, action.name, action.base, action.body)
        elif isinstance(action, DeleteSecret):
            self._kube.delete(SECRET, cluster.namespace, action.base.name, action.base.version)
        else:
            for request in action.released:
                self._release(cluster, request)
            base = action.base.raw if action.base else None
            self._kube.write(SECRET, cluster.namespace, action.name, base, _secret_body(snapshot, action))
        log("repaired", namespace=cluster.namespace, cluster=cluster.name, write=action.describe())
        self._record_event(cluster, "Normal", "Repaired", f"{action.describe()}: {action.reason}")

    def _release(self, cluster: Cluster, certificate: Obj) -> None:
        from psmdb_reconciler.certificates.issuer_stages import retired_secret

        body = {"metadata": {}, "spec": {"secretName": retired_secret(certificate)}}
        self._kube.write(CERTIFICATE, cluster.namespace, name_of(certificate), certificate, body)

    def _rotation_write(self, snapshot: Snapshot, action: RotationWrite) -> None:
        cluster = snapshot.cluster
        write_for_rotation(self._kube, snapshot, action, partial(self._record_event, cluster))
        log("rotation", namespace=cluster.namespace, cluster=cluster.name, write=action.describe(), why=action.reason)

    def _nudge(self, cluster: Cluster, action: Nudge) -> None:
        if isinstance(action, RestartSidecars):
            from psmdb_reconciler.clients.containers import restart

            for container in action.containers:
                restart(self._kube, cluster.namespace, container)
        elif isinstance(action, ReloadStorage):
            path, seen = "/status/backupConfigHash", text(cluster.obj, "status", "backupConfigHash")
            tests = [
                {"op": "test", "path": at, "value": value}
                for at, value in (("/metadata/uid", cluster.uid), (path, seen))
            ]
            self._kube.patch(
                CLUSTER, cluster.namespace, cluster.name, [*tests, {"op": "remove", "path": path}], "status"
            )
        else:
            self._annotate(cluster, RESYNC, "true")

    def _annotate(self, cluster: Cluster, key: str, value: str) -> None:
        """It replaces no value that matters, so the uid is the only condition."""
        patch = {"metadata": {"uid": cluster.uid, "annotations": {key: value}}}
        self._kube.patch(CLUSTER, cluster.namespace, cluster.name, patch)

    def _write_states(self, snapshot: Snapshot, action: WriteStates) -> None:
        cluster = snapshot.cluster
        self.wrote_states(
            self._kube.patch(CLUSTER, cluster.namespace, cluster.name, state_patch(cluster, action.states))
        )
        for function, state in action.states.items():
            self.brake.saved(snapshot, function)
            self.state_brake.count(snapshot, function, state)
        for announcement in action.announcements:
            self._record_event(cluster, *announcement)

    def _set_login(self, snapshot: Snapshot, change: SetPassword) -> None:
        with Prober(snapshot, self._way) as prober:
            roles = change.user.builtin_roles if isinstance(change, SetLogin) else None
            primary = prober.primary(change.replica_set)
            if isinstance(change, SetLogin) and change.grants_roles:
                primary.grant_roles(change.acting, change.target, change.user.builtin_roles)
            primary.set_user(change.acting, change.target, roles)
        self._record_event(snapshot.cluster, "Normal", "LoginReset", change.describe())

    def _mint(self, snapshot: Snapshot, action: MintPmmToken) -> None:
        from psmdb_reconciler.clients.pmm import PmmServer

        cluster, settings = snapshot.cluster, snapshot.settings
        server = PmmServer(action.host, settings.pmm_ca_file, settings.pmm_insecure_tls)
        account = f"psmdb-{cluster.namespace}-{cluster.name}-{secrets.token_hex(3)}"
        with server.minted_token(account, action.admin, action.password) as token:
            self.apply(snapshot, replace(action.write, data={TOKEN: token}))

    def _record_event(self, cluster: Cluster, type_: str, reason: str, message: str) -> None:
        now = timestamp(datetime.now(UTC))
        involved = {"apiVersion": CLUSTER.api_version, "kind": CLUSTER.name, "uid": cluster.uid}
        event = {
            "metadata": {"generateName": f"{cluster.name}-"},
            "involvedObject": involved | {"namespace": cluster.namespace, "name": cluster.name},
            "type": type_,
            "reason": reason,
            "message": one_line(message)[:1024],
            "source": {"component": RECONCILER},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            self._kube.create(EVENT, cluster.namespace, event)
        except Failure as error:
            log("could not record an Event", logging.WARNING, cluster=cluster.name, error=str(error))


def _secret_body(snapshot: Snapshot, write: WriteSecret) -> Obj:
    metadata = {
        "labels": write.labels,
        "annotations": write.annotations,
        "ownerReferences": list(write.owners),
    }
    disowned = {"ownerReferences": None} if write.disowns else {}
    body: Obj = {
        "metadata": {key: value for key, value in metadata.items() if value} | disowned,
        "data": encode(write.values(snapshot.now)),
    }
    return body if write.base else body | {"type": write.type, "immutable": write.immutable or None}
