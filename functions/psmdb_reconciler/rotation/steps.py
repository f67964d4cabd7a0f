"""Takes a rotation from its request to the write of the users Secret. restore-guard then proves it."""

from datetime import timedelta

from psmdb_reconciler.model.actions import WriteSecret
from psmdb_reconciler.model.checks import CallAt, Outcomes
from psmdb_reconciler.model.errors import Forbidden, Unreachable
from psmdb_reconciler.model.findings import Code, Finding, info, pending, warning
from psmdb_reconciler.model.probes import ReadStore, StoredValue
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.state import EXECUTOR
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.psmdb.custom_users import custom_users
from psmdb_reconciler.psmdb.objects import INSTANCE, POD
from psmdb_reconciler.psmdb.secret import Data, Secret
from psmdb_reconciler.psmdb.sidecars import has_sidecars
from psmdb_reconciler.rotation import rules
from psmdb_reconciler.rotation.actions import KeepRotations, keep, write_store
from psmdb_reconciler.rotation.lease import turn_to_take, waits_for_turn
from psmdb_reconciler.rotation.record import (
    PASSWORD_KEYS,
    PROOF_PATIENCE,
    Phase,
    Rotation,
    Rotations,
    RotationValues,
    custom_key,
    logins_in,
    may_advance_rotation,
    may_be_in_store,
    passwords_written_at,
    rotations_of,
)
from psmdb_reconciler.rotation.store_values import may_read, usable_values
from psmdb_reconciler.rotation.turns import needs_turn, with_way_out

# How long a rotation that has begun keeps its turn when something comes between, such as a backup.
_STEP_BACK_AFTER = timedelta(minutes=2)


def advance_rotation(snapshot: Snapshot) -> Outcomes:
    record = rotations_of(snapshot)
    if (rotation := record.current) and rotation.phase == Phase.FAILED and may_advance_rotation(snapshot):
        # So that one which only came late can still be proven.
        yield from _custom_writes(snapshot, record)
    if rotation is None or not rotation.is_open:
        return
    if rotation.written_at:
        message = "The new passwords are written, and restore-guard or the rotate command is yet to prove them."
        yield pending(Code.RotationInProgress, snapshot.cluster.ref, message, "Wait.")
        if may_advance_rotation(snapshot):
            yield from _custom_writes(snapshot, record)
    elif may_advance_rotation(snapshot):
        yield from _next_step(snapshot, record, rotation)
    else:
        state, wait = snapshot.recorded.get("secret-wait"), rules.unsafe_until(snapshot)
        recorded = state.findings_of("rotation_unfinished") if state else []
        for finding in recorded:
            yield with_way_out(snapshot, finding)
        if not recorded:
            yield _deferred(snapshot, wait or "the functions or the rotate command take it up")


def _deferred(snapshot: Snapshot, wait: str) -> Finding:
    return info(Code.RotationDeferred, snapshot.cluster.ref, f"The rotation waits until {wait}.", "Wait.")


def _next_step(snapshot: Snapshot, record: Rotations, rotation: Rotation) -> Outcomes:
    kept = RotationValues.of(snapshot)
    if rotation.begun_at and kept.have_landed(snapshot):
        yield _written(snapshot, record, kept)
    elif rotation.by in ("annotation", "age") and rotation.custom_users != snapshot.asked.rotate_custom_users:
        changed = record.with_current(custom_users=snapshot.asked.rotate_custom_users, begun_at=None)
        yield keep(snapshot, changed, "", "rotate-custom-users has changed")
    elif reason := _no_longer_wanted(snapshot, rotation, record) or rules.why_refused(snapshot, rotation):
        yield dropped(snapshot, record, reason)
    elif supplier := rules.supplier_of_passwords(snapshot):
        yield from _follow(snapshot, record, rotation, supplier)
    elif wait := rules.unsafe_until(snapshot) or rules.unsettled_until(snapshot):
        yield from _wait(snapshot, record, wait)
    elif failure := _lasting_failure(snapshot, rotation):
        failed = record.with_current(failed_at=snapshot.now, detail=failure)
        yield keep(snapshot, failed, "RotationFailed", failure)
    elif waits := list(waits_for_turn(snapshot, rotation)):
        yield from waits
    elif wait := _unprovable_until(snapshot) or rules.unproven_until(snapshot):
        yield from _wait(snapshot, record, wait)
    elif not (url := snapshot.asked.users_source):
        yield from _write(snapshot, record, rotation, None, {})
    elif not may_read(snapshot):
        yield dropped(snapshot, record, f"{url} may not be read")
    elif isinstance(stored := _wanted_in_store(snapshot, url, rotation), Unreachable):
        yield from _wait(snapshot, record, f"{url} can be read ({stored})")
    else:
        values, faults = usable_values(snapshot, stored)
        if faults:
            yield from _wait(snapshot, record, f"{url} is corrected ({faults[0]})")
        else:
            yield from _write(snapshot, record, rotation, stored, values)


def _wanted_in_store(snapshot: Snapshot, url: str, rotation: Rotation) -> StoredValue | Unreachable:
    """Only the passwords of a pending version count. Its other keys are a copy, which a later edit has outdated."""
    current = snapshot.answers.need(ReadStore(url))
    if not rotation.version or isinstance(current, Unreachable):
        return current
    version = snapshot.answers.need(ReadStore(url, rotation.version))
    if isinstance(version, Unreachable):
        return version
    return StoredValue(current.value | {key: version.value.get(key) for key in PASSWORD_KEYS}, current.version)


def _unprovable_until(snapshot: Snapshot) -> str:
    """The proof would fail for want of that right, and halt the others."""
    if "login" in snapshot.settings.probes and has_sidecars(snapshot.cluster, snapshot.versions):
        try:
            snapshot.source.labelled(POD, INSTANCE, snapshot.cluster.name)
        except Forbidden as error:
            return f"the sidecars can be seen ({error})"
    return ""


def _no_longer_wanted(snapshot: Snapshot, rotation: Rotation, record: Rotations) -> str:
    asked = snapshot.asked
    if may_be_in_store(snapshot, rotation):
        return ""
    if rotation.by == "annotation" and not asked.rotate_passwords:
        return "rotate-passwords was removed"
    due = record.aged_at(asked)
    return "rotate-every no longer asks for it" if rotation.by == "age" and not (due and due <= snapshot.now) else ""


def dropped(snapshot: Snapshot, record: Rotations, reason: str) -> KeepRotations:
    ended = record.with_current(dropped_at=snapshot.now, detail=reason)
    return keep(snapshot, ended, "RotationDropped", reason)


def _wait(snapshot: Snapshot, record: Rotations, wait: str) -> Outcomes:
    yield _deferred(snapshot, wait)
    if (window := snapshot.asked.rotation_window) and window.opens_at(snapshot.now) > snapshot.now:
        yield CallAt(window.opens_at(snapshot.now))
    if begun := record.current and record.current.begun_at:
        if snapshot.now < begun + _STEP_BACK_AFTER:
            yield CallAt(begun + _STEP_BACK_AFTER)
        else:
            message = f"it gives up its turn, and waits until {wait}"
            yield keep(snapshot, record.with_current(begun_at=None), "RotationDeferred", message)


def _lasting_failure(snapshot: Snapshot, rotation: Rotation) -> str:
    """Time alone does not tell: the functions may have been down."""
    state = snapshot.recorded.get("secret-wait")
    if state is None or rotation.begun_at is None or snapshot.now < rotation.begun_at + PROOF_PATIENCE:
        return ""
    targets = (snapshot.asked.users_source, f"Secret/{snapshot.cluster.users_secret}")
    return next((each.message.removesuffix(".") for each in state.findings_of(EXECUTOR) if each.object in targets), "")


def _write(
    snapshot: Snapshot, record: Rotations, rotation: Rotation, stored: StoredValue | None, values: Data
) -> Outcomes:
    """One of: take the turn, keep the values, write the store, write the users Secret."""
    users, kept = snapshot.users, RotationValues.of(snapshot)
    if users is None or snapshot.internal is None:
        return
    old = logins_in(snapshot.internal.data)
    # What the store already has otherwise is taken as it is, be it someone's edit or our own earlier write.
    theirs = {key: value for key, value in logins_in(values).items() if old.get(key) != value}
    if not (theirs or rotation.generates):
        yield dropped(snapshot, record, "the store has the passwords that the cluster has")
        return
    yield pending(Code.RotationInProgress, snapshot.cluster.ref, "The new passwords are being written.", "Wait.")
    if turn := turn_to_take(snapshot, rotation):
        yield turn
    elif rotation.begun_at is None or logins_in(kept.old) != old or not kept.changes:
        random = tuple(key for key in PASSWORD_KEYS if rotation.generates and key not in theirs)
        yield _begin(snapshot, record, rotation, RotationValues(old, old | theirs), random)
    elif (new := kept.new | (theirs if rotation.generates else old | theirs)) != kept.new:
        yield keep(snapshot, record, "", "the store has changed", RotationValues(kept.old, new))
    elif stored and (unstored := {key: value for key, value in kept.changes.items() if values.get(key) != value}):
        yield write_store(snapshot.asked.users_source, stored, unstored, f"for rotation {rotation.id}")
    else:
        data = {key: value for key, value in {**values, **kept.changes}.items() if users.data.get(key) != value}
        yield WriteSecret(Use.USERS, users.name, users, data, f"of rotation {rotation.id}", asked=True)


def _begin(
    snapshot: Snapshot, record: Rotations, rotation: Rotation, values: RotationValues, random: tuple[str, ...]
) -> KeepRotations:
    declared = {user.name: user for user in custom_users(snapshot.cluster)}
    secrets = ((declared[name], snapshot.secret(declared[name].secret)) for name in rotation.custom_users)
    custom = {custom_key(index): secret.data[user.key] for index, (user, secret) in enumerate(secrets) if secret}
    takes_turn = needs_turn(snapshot) and bool(values.new)
    kept = RotationValues.of(snapshot)
    delivers_again = not random and values.new == kept.new
    # As after a rollback of the store. Such passwords keep the age that they had.
    go_back = any(kept.was_replaced(key, value) for key, value in values.changes.items())
    age = record.changed_before if go_back else None
    begun = record.with_current(begun_at=snapshot.now, kept_at=snapshot.now, answers=snapshot.asked.rotate_passwords)
    begun = begun.but(
        turn=takes_turn or record.turn,
        earlier_completed=None,
        reverted_at=None,
        reverts=record.reverts if delivers_again else None,
        custom_users=rotation.custom_users,
        changed_before=age or record.changed_at or passwords_written_at(snapshot),
    )
    what = "the old and the new values" if values.new else "the old values"
    message = f"Secret {snapshot.cluster.rotation_secret} keeps {what}"
    return keep(
        snapshot, begun, "RotationBegun", message, RotationValues(values.old | custom, values.new), (*random, *custom)
    )


def _written(snapshot: Snapshot, record: Rotations, kept: RotationValues) -> KeepRotations:
    rotation, written = record.current, record.with_current(written_at=snapshot.now)
    if kept.changes.keys() >= set(PASSWORD_KEYS):
        written = written.but(changed_at=snapshot.now)
    if rotation and rotation.generates and set(snapshot.asked.rotate_custom_users) <= set(rotation.custom_users):
        written = written.answering(snapshot.asked.rotate_passwords if rotation.answers is None else rotation.answers)
    elif rotation and rotation.by == "aws":
        written = written.but(store_behind=True)
    message = f"Secret {snapshot.cluster.users_secret} has new values for {', '.join(sorted(kept.changes))}"
    return keep(snapshot, written, "RotationWritten", message, kept)


def _follow(snapshot: Snapshot, record: Rotations, rotation: Rotation, supplier: str) -> Outcomes:
    """A person changes the passwords at their source. That may take days, so it holds no turn."""
    users, internal, kept = snapshot.users, snapshot.internal, RotationValues.of(snapshot)
    if rotation.begun_at is None or not kept.old or users is None:
        if wait := rules.unsettled_until(snapshot) or rules.unproven_until(snapshot):
            yield _deferred(snapshot, wait)
        elif internal:
            yield _begin(snapshot, record, rotation, RotationValues(logins_in(internal.data), {}), ())
    elif not (unchanged := [key for key in PASSWORD_KEYS if kept.was_replaced(key, users.data.get(key, b""))]):
        yield _written(snapshot, record, RotationValues(kept.old, kept.new | logins_in(users.data)))
    elif (token := snapshot.asked.rotate_passwords) != rotation.answers and len(unchanged) == len(PASSWORD_KEYS):
        yield keep(snapshot, record.with_current(answers=token), "", "it answers the present rotate-passwords")
    elif wait := rules.unsafe_until(snapshot) or rules.unsettled_until(snapshot):
        yield from _wait(snapshot, record.with_current(begun_at=None), wait)
    else:
        yield from list(waits_for_turn(snapshot, rotation)) or [_needs_supplier(users, supplier, unchanged)]


def _needs_supplier(users: Secret, supplier: str, keys: list[str]) -> Finding:
    message = f"Secret {users.name} is written by {supplier}. Change {', '.join(keys)} at its source now."
    return warning(Code.RotationNeedsSupplier, users.ref, message, "Change them in one step. They are then verified.")


def _custom_writes(snapshot: Snapshot, record: Rotations) -> Outcomes:
    """After the system users, since the operator sets these as userAdmin."""
    rotation, kept = record.current, RotationValues.of(snapshot)
    if rotation is None or rotation.completed_at or rules.unsettled_until(snapshot) or not kept.have_landed(snapshot):
        return
    for user, old, new in kept.custom_changes(snapshot.cluster, record):
        if (secret := snapshot.secret(user.secret)) and secret.data.get(user.key) == old:
            reason = f"the password of {user.name}, in rotation {rotation.id}"
            yield WriteSecret(Use.UNCLAIMED, secret.name, secret, {user.key: new}, reason, asked=True)
