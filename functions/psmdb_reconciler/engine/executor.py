"""The one place that writes, to Kubernetes, MongoDB, PMM, stores and containers. Its guards see live reads."""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from ..clients.kube import Kube
from ..model import writes
from ..model.actions import Action, ForgetStates
from ..model.annotations import WOKEN_AT
from ..model.errors import Failure, GiveUp, Reread
from ..model.findings import one_line
from ..model.probes import Unanswered
from ..model.settings import Settings
from ..model.snapshot import Snapshot
from ..model.writes import Write
from ..psmdb.cluster import Cluster
from ..psmdb.kinds import CLUSTER, EVENT
from ..psmdb.objects import PREFIX, RECONCILER, Obj, timestamp
from ..reads.live import ClusterSource
from . import logs
from .prober import Prober, WayToMongoDb


class Executor:
    def __init__(self, kube: Kube, way: WayToMongoDb) -> None:
        self._kube, self._way = kube, way
        self.patched_cluster: Callable[[Obj], None] = lambda cluster: None

    def apply(self, snapshot: Snapshot, action: Action) -> None:
        """Raises Reread where what the action rests on has changed, so that a guard or the API server refuses it."""
        cluster = snapshot.cluster
        if snapshot.settings.read_only:
            raise GiveUp("nothing is written with --read-only")
        if (cluster.terminating or snapshot.mode == "disabled") and not isinstance(action, ForgetStates):
            raise GiveUp(f"{cluster.name} is being deleted, or its mode is disabled")
        if (due := action.not_before(snapshot)) and due > snapshot.now:
            # One snapshot may serve several actions, and only the first of them has to wait.
            time.sleep(max((due - max(snapshot.now, datetime.now(UTC))).total_seconds(), 0))
        if action.is_guarded:
            snapshot = self._guarded(snapshot, action)
        for write in action.writes(snapshot):
            self._make(snapshot, write)
        if action.logged_as:
            where: Obj = {"namespace": cluster.namespace, "cluster": cluster.name}
            logs.info(action.logged_as, **where, write=action.describe(), why=action.reason)

    def _guarded(self, snapshot: Snapshot, action: Action) -> Snapshot:
        """A probe or a person may have taken a while since the snapshot was read."""
        # A supplier's API may have been installed in the last minute.
        self._kube.forget_groups()
        live = snapshot.read_again_from(ClusterSource(self._kube, snapshot.cluster.namespace))
        if live is None or live.cluster.terminating or live.request != snapshot.request:
            raise Reread(f"{snapshot.cluster.ref} changed")
        try:
            finding = live.refusal(action)
        except Unanswered:
            raise Reread("what was asked no longer settles it") from None
        if finding:
            raise Reread(finding.message.removesuffix("."))
        return live

    def _make(self, snapshot: Snapshot, write: Write | Action) -> None:
        kube, cluster = self._kube, snapshot.cluster
        match write:
            case Action():
                self.apply(snapshot, write)
            case writes.Put(kind, name, base, body, namespace):
                kube.write(kind, namespace or cluster.namespace, name, base, body)
            case writes.Delete(kind, name, version):
                kube.delete(kind, cluster.namespace, name, version)
            case writes.PatchCluster(patch, subresource):
                self.patched_cluster(kube.patch(CLUSTER, cluster.namespace, cluster.name, patch, subresource))
            case writes.PatchStatus(kind, name, operations):
                kube.patch(kind, cluster.namespace, name, operations, "status")
            case writes.PutKit(bucket, path, content):
                from ..clients.age import encrypt
                from ..clients.buckets.answers import write_object

                write_object(bucket, path, encrypt(content(), snapshot.settings.seal_to))
            case writes.Wake(namespace, name, uid):
                woken = {PREFIX + WOKEN_AT: datetime.now(UTC).isoformat(timespec="milliseconds")}
                kube.patch(CLUSTER, namespace, name, {"metadata": {"uid": uid, "annotations": woken}})
            case writes.Announce():
                self._announce(cluster, write)
            case writes.SetUser():
                self._set_user(snapshot, write)
            case writes.EndContainer(container):
                from ..clients.containers import restart

                restart(kube, cluster.namespace, container)
            case writes.WithPmmToken():
                self._with_token(snapshot, write)
            case writes.IfPossible(inner):
                with suppress(Failure):
                    self._make(snapshot, inner)
            case writes.OrWarn():
                self._make_or_warn(snapshot, write)
            case _:
                _write_to_store(snapshot.settings, write)

    def _make_or_warn(self, snapshot: Snapshot, attempt: writes.OrWarn) -> None:
        try:
            for write in attempt.writes:
                self._make(snapshot, write)
        except Reread:
            raise
        except Failure:
            self._announce(snapshot.cluster, attempt.warning)

    def _set_user(self, snapshot: Snapshot, write: writes.SetUser) -> None:
        with Prober(snapshot, self._way) as prober:
            primary = prober.primary(write.replica_set)
            if write.grants_roles and write.roles:
                primary.grant_roles(write.acting, write.target, write.roles)
            primary.set_user(write.acting, write.target, write.roles)

    def _with_token(self, snapshot: Snapshot, write: writes.WithPmmToken) -> None:
        from ..clients.pmm import PmmServer

        cluster, settings = snapshot.cluster, snapshot.settings
        server = PmmServer(write.host, settings.pmm_ca_file, settings.pmm_insecure_tls)
        account = f"psmdb-{cluster.namespace}-{cluster.name}-{secrets.token_hex(3)}"
        with server.minted_token(account, write.admin, write.password) as token:
            self.apply(snapshot, write.action_for(token))

    def _announce(self, cluster: Cluster, what: writes.Announce) -> None:
        now = timestamp(datetime.now(UTC))
        involved = {"apiVersion": CLUSTER.api_version, "kind": CLUSTER.name, "uid": cluster.uid}
        event = {
            "metadata": {"generateName": f"{cluster.name}-"},
            "involvedObject": involved | {"namespace": cluster.namespace, "name": cluster.name},
            "type": what.type,
            "reason": what.reason,
            "message": one_line(what.message)[:1024],
            "source": {"component": RECONCILER},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            self._kube.create(EVENT, cluster.namespace, event)
        except Failure as error:
            logs.warning("could not record an Event", cluster=cluster.name, error=str(error))


def _write_to_store(settings: Settings, write: writes.StoreWrite) -> None:
    from ..clients import stores

    if isinstance(write, writes.PutInStore):
        stores.write(write.url, settings, write.value, write.replaces)
        return
    from ..clients.stores import aws_secrets_manager

    location = write.url.partition("://")[2]
    if isinstance(write, writes.PutPending):
        aws_secrets_manager.write_pending(location, write.value, write.version, write.rotation_token)
    elif isinstance(write, writes.MakeCurrent):
        aws_secrets_manager.make_current(location, write.version, write.replaces)
    else:
        aws_secrets_manager.unlabel_pending(location, write.version)
