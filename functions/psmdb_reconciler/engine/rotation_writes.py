"""The executor's part for a rotation's writes. The guards have passed them, on the snapshot that it is given."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from psmdb_reconciler.clients.kube import Kube
from psmdb_reconciler.engine.state_patch import annotations_patch
from psmdb_reconciler.model.actions import RotationWrite
from psmdb_reconciler.model.annotations import WOKEN_AT
from psmdb_reconciler.model.errors import Failure
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.passwords.saved import BACKUP_OF
from psmdb_reconciler.psmdb.objects import CLUSTER, LEASE, MANAGED_BY, PREFIX, RECONCILER, SECRET, Obj
from psmdb_reconciler.psmdb.secret import encode
from psmdb_reconciler.psmdb.users import random_password
from psmdb_reconciler.reads.fleet import HOLDERS_KEY
from psmdb_reconciler.rotation.actions import (
    KeepRotations,
    PendingWrite,
    PromotePending,
    ShowRotations,
    StorePending,
    WriteStore,
    WriteTurns,
)
from psmdb_reconciler.rotation.record import PASSWORD_KEYS, RECORD_KEY, Rotations
from psmdb_reconciler.rotation.turns import LEASE_NAME, Holders

RecordEvent = Callable[[str, str, str], None]
_WARNINGS = ("RotationFailed", "RotationUndone", "RotationReverted")


def write_for_rotation(kube: Kube, snapshot: Snapshot, action: RotationWrite, record_event: RecordEvent) -> None:
    if isinstance(action, KeepRotations):
        _keep(kube, snapshot, action)
        if action.event and (rotation := action.record.current):
            type_ = "Warning" if action.event in _WARNINGS else "Normal"
            record_event(type_, action.event, f"rotation {rotation.id}: {action.reason}")
        # The step is made. If this is lost, the next pass makes it up.
        with suppress(Failure):
            _show(kube, snapshot, action.record)
    elif isinstance(action, ShowRotations):
        _show(kube, snapshot, action.record)
    elif isinstance(action, WriteTurns):
        _write_turns(kube, snapshot, action)
    elif isinstance(action, WriteStore):
        from psmdb_reconciler.clients import stores

        value = action.base.value | {key: value.decode() for key, value in action.data.items()}
        stores.write(action.ref, snapshot.settings, value, action.base.version)
        record_event("Normal", "StoreWritten", f"{action.describe()} {action.reason}")
    elif isinstance(action, PendingWrite):
        _write_pending(snapshot, action)
        record_event("Normal", "StoreWritten", f"{action.describe()}: {action.reason}")


def _write_pending(snapshot: Snapshot, action: PendingWrite) -> None:
    from psmdb_reconciler.clients.stores import aws_secrets_manager

    location, version = action.ref.partition("://")[2], action.source_version
    if isinstance(action, StorePending):
        value = action.value | {key: random_password().decode() for key in PASSWORD_KEYS}
        aws_secrets_manager.write_pending(location, value, version, action.rotation_token)
    elif not isinstance(action, PromotePending):
        aws_secrets_manager.unlabel_pending(location, version)
    elif action.merged == action.pending:
        aws_secrets_manager.make_current(location, version, action.current.version)
    else:
        # A version cannot be changed. The pending one must never be current, since it lacks the edits.
        aws_secrets_manager.write(location, snapshot.settings, action.merged, action.current.version)


def _keep(kube: Kube, snapshot: Snapshot, action: KeepRotations) -> None:
    cluster = snapshot.cluster
    annotations = {RECORD_KEY: action.record.to_text(), BACKUP_OF: cluster.name}
    body: Obj = {"metadata": {"labels": {MANAGED_BY: RECONCILER}, "annotations": annotations}}
    if values := action.values:
        made = values._replace(new=values.new | {key: random_password() for key in action.random})
        body["data"] = dict.fromkeys(action.base.data if action.base else ()) | encode(made.data)
    kube.write(SECRET, cluster.namespace, cluster.rotation_secret, action.base.raw if action.base else None, body)


def _show(kube: Kube, snapshot: Snapshot, record: Rotations) -> None:
    cluster = snapshot.cluster
    kube.patch(CLUSTER, cluster.namespace, cluster.name, annotations_patch(cluster, {RECORD_KEY: record.to_text()}))


def _write_turns(kube: Kube, snapshot: Snapshot, action: WriteTurns) -> None:
    holders = Holders(holders=action.holders).model_dump_json(by_alias=True, exclude_none=True)
    body = {"metadata": {"labels": {MANAGED_BY: RECONCILER}, "annotations": {HOLDERS_KEY: holders}}}
    kube.write(LEASE, snapshot.settings.lease_namespace, LEASE_NAME, action.turns.lease, body)
    woken = {PREFIX + WOKEN_AT: datetime.now(UTC).isoformat(timespec="milliseconds")}
    for peer in action.wake:
        # Only so that it need not wait for a sweep.
        with suppress(Failure):
            kube.patch(CLUSTER, peer.namespace, peer.name, {"metadata": {"uid": peer.uid, "annotations": woken}})
