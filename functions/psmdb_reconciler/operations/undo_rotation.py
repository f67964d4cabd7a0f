"""Puts the values from before the last rotation back at their source. The operator or recover does the rest."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from psmdb_reconciler.engine.guards import refusal
from psmdb_reconciler.model.actions import Repair, WakeOperator, WriteSecret
from psmdb_reconciler.model.errors import GiveUp, Unreachable
from psmdb_reconciler.model.probes import ReadStore
from psmdb_reconciler.model.snapshot import Caller, Snapshot
from psmdb_reconciler.model.stores import is_allowed
from psmdb_reconciler.operations.live import LiveContext
from psmdb_reconciler.operations.recover import Step
from psmdb_reconciler.passwords.guards import obstacles_to_setting_logins
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.psmdb.secret import Data
from psmdb_reconciler.rotation.actions import keep, write_store
from psmdb_reconciler.rotation.record import RotationValues, may_be_in_store, rotations_of
from psmdb_reconciler.rotation.rules import supplier_of_passwords

_REASON = "a person undoes the rotation"


def undo_steps(live: LiveContext, namespace: str, name: str) -> list[Step]:
    """Empty where the old values are back already. Raises GiveUp with the reason."""
    snapshot = replace(live.to_repair(namespace, name), caller=Caller.UNDO_ROTATION)
    actions = list(_actions(live, snapshot))
    if finding := next(filter(None, (refusal(snapshot, action) for action in actions)), None):
        raise GiveUp(finding.message.removesuffix("."))
    apply = partial(live.executor.apply, snapshot)
    described = ((action.describe(), action) for action in actions)
    steps = [Step(f"{text[0].upper()}{text[1:]}.", partial(apply, action)) for text, action in described]
    return [*steps, Step("Wake the operator.", partial(apply, WakeOperator()))] if steps else []


def _actions(live: LiveContext, snapshot: Snapshot) -> Iterator[Repair]:
    record, kept, users = rotations_of(snapshot), RotationValues.of(snapshot), snapshot.users
    rotation, secret = record.current, snapshot.cluster.rotation_secret
    old = {key: kept.old[key] for key in kept.changes if key in kept.old}
    underway = rotation and rotation.is_open and (rotation.written_at or may_be_in_store(snapshot, rotation))
    if rotation and rotation.is_open and not underway:
        raise GiveUp("another rotation is requested; withdraw that first")
    if not (
        rotation
        and users
        and old
        and (underway or rotation.failed_at or rotation.written_at or kept.have_landed(snapshot))
    ):
        raise GiveUp(f"Secret {secret} keeps no rotation that was written")
    if any(users.data.get(key) not in (value, kept.new[key]) for key, value in old.items()):
        raise GiveUp(f"the passwords in Secret {users.name} have changed again since that rotation")
    changes = {key: value for key, value in old.items() if users.data[key] != value}
    if changes and (obstacle := next(obstacles_to_setting_logins(snapshot), None)):
        raise GiveUp(obstacle)
    if changes and (supplier := supplier_of_passwords(snapshot)):
        raise GiveUp(f"Secret {users.name} is written by {supplier}. Put back at its source what Secret {secret} keeps")
    # First, so that the functions neither go on with it nor deliver the store's values meanwhile.
    if changes or not rotation.undone_at:
        undone = rotation.undone(snapshot.now, "a person undid it").but(failed_at=snapshot.now, resumed_at=None)
        unproven = record.but(current=undone, proven_at=None, earlier_completed=None, reverted_at=None)
        yield keep(snapshot, unproven, "RotationUndone", _REASON)
    yield from _store_write(live, snapshot, old, kept)
    custom = kept.custom_changes(snapshot.cluster, record)
    for held in filter(None, map(snapshot.secret, dict.fromkeys(each.user.secret for each in custom))):
        mine = (each for each in custom if each.user.secret == held.name)
        if data := {each.user.key: each.old for each in mine if held.data.get(each.user.key) == each.new}:
            yield WriteSecret(Use.UNCLAIMED, held.name, held, data, _REASON, asked=True)
    if changes:
        yield WriteSecret(Use.USERS, users.name, users, changes, _REASON, asked=True)


def _store_write(live: LiveContext, snapshot: Snapshot, old: Data, kept: RotationValues) -> Iterator[Repair]:
    if not (url := snapshot.asked.users_source):
        return
    if not is_allowed(url, snapshot.settings.allowed_store_paths, snapshot.cluster.namespace):
        raise GiveUp(f"{url} must get the old values too; see --allow-store-path and --allow-store-write")
    with live.prober(snapshot) as prober:
        prober.answer([ReadStore(url)])
    if isinstance(stored := snapshot.answers.need(ReadStore(url)), Unreachable):
        raise GiveUp(f"{url} could not be read: {stored}")
    held = {key: str(stored.value.get(key, "")).encode(errors="replace") for key in old}
    if any(held[key] not in (value, kept.new[key]) for key, value in old.items()):
        raise GiveUp(f"the passwords in {url} have changed again since that rotation")
    if changes := {key: value for key, value in old.items() if held[key] != value}:
        yield write_store(url, stored, changes, _REASON)
