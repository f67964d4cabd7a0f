"""Takes a rotation from its request to the write of the users Secret. restore-guard then proves it."""

from dataclasses import replace
from datetime import timedelta

from ..model.actions import WriteSecret
from ..model.checks import CallAt, Outcomes
from ..model.errors import Forbidden, Unreachable
from ..model.findings import Code, Finding, info, pending, warning
from ..model.probes import ReadStore, StoredValue
from ..model.snapshot import Snapshot
from ..passwords.soundness import unproven_until, unsettled_until, unsound_until
from ..psmdb.custom_users import custom_users
from ..psmdb.kinds import POD
from ..psmdb.objects import INSTANCE
from ..psmdb.pods import has_sidecars
from ..psmdb.references import Use
from ..psmdb.secret import Data, Secret, differing
from ..psmdb.users import SYSTEM_USERS, logins_in
from . import phases, rules
from .actions import KeepRotations, drop, fail, keep, take, write_store
from .holders import warning_of
from .keeping import unkept_until
from .lease import turn_to_take, waits_for_turn
from .phases import Phase
from .record import PROOF_PATIENCE, Rotation, Rotations, rotations_of
from .turns import needs_turn, with_way_out
from .values import PASSWORD_KEYS, RotationValues, custom_key, may_read, usable_values, values_of

CHECK_ID = "rotation_unfinished"
# How long a rotation that has begun keeps its turn when something comes between, such as a backup.
STEP_BACK_AFTER = timedelta(minutes=2)


def advance_rotation(snapshot: Snapshot) -> Outcomes:
    record = rotations_of(snapshot)
    if record.phase == Phase.WRITTEN:
        message = "The new passwords are written, and restore-guard or the rotate command is yet to prove them."
        yield pending(Code.RotationInProgress, snapshot.cluster.ref, message, "Wait.")
    if record.phase in (Phase.WRITTEN, Phase.FAILED):
        # Also after a failure, so that a rotation which only came late can still be proven.
        if rules.may_advance_rotation(snapshot):
            yield from _custom_writes(snapshot, record)
    elif record.open and rules.may_advance_rotation(snapshot):
        yield from _next_step(snapshot, record, record.open)
    elif record.open:
        yield from _recorded_wait(snapshot)


def _recorded_wait(snapshot: Snapshot) -> list[Finding]:
    wait = rules.unsafe_until(snapshot) or "the functions or the rotate command take it up"
    recorded = [with_way_out(snapshot, finding) for finding in snapshot.recorded_findings(CHECK_ID)]
    return recorded or [_deferred(snapshot, wait)]


def _deferred(snapshot: Snapshot, wait: str) -> Finding:
    return info(Code.RotationDeferred, snapshot.cluster.ref, f"The rotation waits until {wait}.", "Wait.")


def _next_step(snapshot: Snapshot, record: Rotations, rotation: Rotation) -> Outcomes:
    kept, asked = values_of(snapshot), snapshot.asked
    if rotation.begun_at and kept.have_landed(snapshot):
        yield _note_written(snapshot, record, rotation, kept)
    elif rotation.by in ("annotation", "age") and rotation.custom_users != asked.rotate_custom_users:
        changed = record.after(phases.STEP_BACK, snapshot.now, begun_at=None, custom_users=asked.rotate_custom_users)
        yield keep(snapshot, changed, "rotate-custom-users has changed")
    elif reason := _no_longer_wanted(snapshot, rotation, record) or rules.why_refused(snapshot, rotation):
        yield drop(snapshot, record, reason)
    elif supplier := rules.supplier_of_passwords(snapshot):
        yield from _follow_supplier(snapshot, record, rotation, supplier)
    elif holdups := list(_holdups(snapshot, record, rotation)):
        yield from holdups
    elif asked.users_source:
        yield from _write_through_store(snapshot, record, rotation)
    else:
        yield from _write(snapshot, record, rotation, None, {})


def _holdups(snapshot: Snapshot, record: Rotations, rotation: Rotation) -> Outcomes:
    """The cheapest come first: only a cluster whose turn it is has its logins tried."""
    unsafe = rules.unsafe_until(snapshot) or rules.behind_its_own_until(snapshot, rotation)
    if wait := unsafe or unsettled_until(snapshot) or unkept_until(snapshot):
        yield from _wait_or_step_back(snapshot, record, wait)
    elif failure := _lasting_failure(snapshot, rotation):
        yield fail(snapshot, record, failure)
    elif waits := list(waits_for_turn(snapshot, rotation)):
        yield from waits
    elif wait := _unprovable_until(snapshot) or unproven_until(snapshot):
        yield from _wait_or_step_back(snapshot, record, wait)


def _write_through_store(snapshot: Snapshot, record: Rotations, rotation: Rotation) -> Outcomes:
    url = snapshot.asked.users_source
    if not may_read(snapshot):
        yield drop(snapshot, record, f"{url} may not be read")
        return
    if isinstance(stored := _wanted_in_store(snapshot, url, rotation), Unreachable):
        yield from _wait_or_step_back(snapshot, record, f"{url} can be read ({stored})")
        return
    values, faults = usable_values(snapshot, stored)
    if faults:
        yield from _wait_or_step_back(snapshot, record, f"{url} is corrected ({faults[0]})")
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
    if snapshot.tries_logins and has_sidecars(snapshot.cluster, snapshot.versions):
        try:
            snapshot.source.labelled(POD, INSTANCE, snapshot.cluster.name)
        except Forbidden as error:
            return f"the sidecars can be seen ({error})"
    return ""


def _no_longer_wanted(snapshot: Snapshot, rotation: Rotation, record: Rotations) -> str:
    if rules.may_be_in_store(snapshot, rotation):
        return ""
    if rotation.by == "annotation" and not snapshot.asked.rotate_passwords:
        return "rotate-passwords was removed"
    due = record.aged_at(snapshot.asked)
    return "rotate-every no longer asks for it" if rotation.by == "age" and not (due and due <= snapshot.now) else ""


def _wait(snapshot: Snapshot, wait: str) -> Outcomes:
    yield _deferred(snapshot, wait)
    if (window := snapshot.asked.rotation_window) and window.opens_at(snapshot.now) > snapshot.now:
        yield CallAt(window.opens_at(snapshot.now))


def _wait_or_step_back(snapshot: Snapshot, record: Rotations, wait: str) -> Outcomes:
    yield from _wait(snapshot, wait)
    if not (begun := record.current and record.current.begun_at):
        return
    if snapshot.now < begun + STEP_BACK_AFTER:
        yield CallAt(begun + STEP_BACK_AFTER)
    else:
        reason = f"it gives up its turn, and waits until {wait}"
        yield take(snapshot, record, phases.STEP_BACK, reason, begun_at=None)


def _lasting_failure(snapshot: Snapshot, rotation: Rotation) -> str:
    """Time alone does not tell: the functions may have been down."""
    if rotation.begun_at is None or snapshot.now < rotation.begun_at + PROOF_PATIENCE:
        return ""
    targets = (snapshot.asked.users_source, f"Secret/{snapshot.cluster.users_secret}")
    failures = (finding.message for finding in rules.failed_writes(snapshot) if finding.object in targets)
    return next(failures, "").removesuffix(".")


def _write(
    snapshot: Snapshot, record: Rotations, rotation: Rotation, stored: StoredValue | None, values: Data
) -> Outcomes:
    """One of: take the turn, keep the values, write the store, write the users Secret."""
    users, internal = snapshot.users, snapshot.internal
    if users is None or internal is None:
        return
    found = _found_in_store(snapshot, rotation, logins_in(internal.data), logins_in(values))
    if not (found.changes or rotation.generates):
        yield drop(snapshot, record, "the store has the passwords that the cluster has")
        return
    yield pending(Code.RotationInProgress, snapshot.cluster.ref, "The new passwords are being written.", "Wait.")
    kept = values_of(snapshot)
    if first := turn_to_take(snapshot, rotation) or _keep_values(snapshot, record, rotation, found):
        yield first
    elif stored and (unstored := differing(kept.changes, values)):
        yield write_store(snapshot.asked.users_source, stored, unstored, f"for rotation {rotation.id}")
    else:
        data, reason = differing({**values, **kept.changes}, users.data), f"of rotation {rotation.id}"
        yield WriteSecret(Use.USERS, users.name, users, data, reason=reason, asked=True, source_version=rotation.id)


def _found_in_store(snapshot: Snapshot, rotation: Rotation, old: dict[str, bytes], stored: Data) -> RotationValues:
    """What the store has changed is adopted, but a rotation that makes new passwords takes no used password."""
    offered = differing(stored, old)
    used = _used_passwords(snapshot, offered) if rotation.generates else {}
    new = old | differing(offered, used)
    owners = [user for user in SYSTEM_USERS if user.password_key in used]
    overwritten = {key: stored[key] for user in owners for key in user.keys}
    return RotationValues(old, new, (overwritten,) if overwritten else ())


def _used_passwords(snapshot: Snapshot, offered: Data) -> dict[str, bytes]:
    """Those that a rotation has replaced, and those that MongoDB was given before an undo."""
    kept = values_of(snapshot)
    given = kept.new if rotations_of(snapshot).kept_were_given else {}
    passwords = {key: offered[key] for key in PASSWORD_KEYS if key in offered}
    return {key: value for key, value in passwords.items() if kept.was_replaced(key, value) or value == given.get(key)}


def _keep_values(
    snapshot: Snapshot, record: Rotations, rotation: Rotation, found: RotationValues
) -> KeepRotations | None:
    """None once the rotation's Secret has the values from before and after."""
    kept = values_of(snapshot)
    if rotation.begun_at is None or logins_in(kept.old) != found.old or not kept.changes:
        random = tuple(key for key in PASSWORD_KEYS if rotation.generates and key not in found.changes)
        return _begin(snapshot, record, rotation, found, random)
    new = kept.new | (found.changes if rotation.generates else found.new)
    if new == kept.new and all(logins in kept.overwritten for logins in found.overwritten):
        return None
    return keep(snapshot, record, "the store has changed", found._replace(old=kept.old, new=new))


def _begin(
    snapshot: Snapshot, record: Rotations, rotation: Rotation, values: RotationValues, random: tuple[str, ...]
) -> KeepRotations:
    kept, custom = values_of(snapshot), _custom_passwords(snapshot, rotation)
    delivers_again = not random and values.new == kept.new
    # As after a rollback of the store. Such passwords keep the age that they had.
    go_back = any(kept.was_replaced(key, value) for key, value in values.changes.items())
    age = record.changed_before if go_back else None
    record = record.but(
        turn=True if needs_turn(snapshot) and values.new else record.turn,
        earlier_completed=None,
        earlier_given=None,
        reverted_at=None,
        reverts=record.reverts if delivers_again else None,
        custom_users=rotation.custom_users,
        changed_before=age or record.changed_at or rules.passwords_written_at(snapshot),
    )
    what = "the old and the new values" if values.new else "the old values"
    reason, whole = f"Secret {snapshot.cluster.rotation_secret} keeps {what}", values._replace(old=values.old | custom)
    answers = snapshot.asked.rotate_passwords
    begun = take(snapshot, record, phases.BEGIN, reason, values=whole, kept_at=snapshot.now, answers=answers)
    return replace(begun, random=(*random, *custom), warning=warning_of(snapshot, rotation.custom_users))


def _custom_passwords(snapshot: Snapshot, rotation: Rotation) -> dict[str, bytes]:
    declared, passwords = {user.name: user for user in custom_users(snapshot.cluster)}, {}
    for index, name in enumerate(rotation.custom_users):
        if secret := snapshot.secret(declared[name].secret):
            passwords[custom_key(index)] = secret.data[declared[name].key]
    return passwords


def _note_written(snapshot: Snapshot, record: Rotations, rotation: Rotation, kept: RotationValues) -> KeepRotations:
    if kept.changes.keys() >= set(PASSWORD_KEYS):
        record = record.but(changed_at=snapshot.now)
    if rotation.generates and set(snapshot.asked.rotate_custom_users) <= set(rotation.custom_users):
        record = record.answering(snapshot.asked.rotate_passwords if rotation.answers is None else rotation.answers)
    elif rotation.by == "aws":
        record = record.but(store_behind=True)
    reason = f"Secret {snapshot.cluster.users_secret} has new values for {', '.join(sorted(kept.changes))}"
    return take(snapshot, record, phases.WRITE, reason, values=kept)


def _follow_supplier(snapshot: Snapshot, record: Rotations, rotation: Rotation, supplier: str) -> Outcomes:
    """A person changes the passwords at their source. That may take days, so the rotation holds no turn."""
    users, kept, token = snapshot.users, values_of(snapshot), snapshot.asked.rotate_passwords
    if rotation.begun_at is None or not kept.old or users is None:
        if wait := unsound_until(snapshot) or unkept_until(snapshot):
            yield _deferred(snapshot, wait)
        elif snapshot.internal:
            yield _begin(snapshot, record, rotation, RotationValues(logins_in(snapshot.internal.data), {}), ())
        return
    unchanged = [key for key in PASSWORD_KEYS if kept.was_replaced(key, users.data.get(key, b""))]
    if not unchanged:
        yield _note_written(snapshot, record, rotation, RotationValues(kept.old, kept.new | logins_in(users.data)))
    elif token != rotation.answers and len(unchanged) == len(PASSWORD_KEYS):
        yield keep(snapshot, record.with_current(answers=token), "it answers the present rotate-passwords")
    elif wait := rules.unsafe_until(snapshot) or unsettled_until(snapshot):
        yield from _wait(snapshot, wait)
    else:
        yield from list(waits_for_turn(snapshot, rotation)) or [_needs_supplier(users, supplier, unchanged)]


def _needs_supplier(users: Secret, supplier: str, keys: list[str]) -> Finding:
    message = f"Secret {users.name} is written by {supplier}. Change {', '.join(keys)} at its source now."
    return warning(Code.RotationNeedsSupplier, users.ref, message, "Change them in one step. They are then verified.")


def _custom_writes(snapshot: Snapshot, record: Rotations) -> Outcomes:
    """After the system users, since the operator sets these as userAdmin."""
    rotation, kept = record.current, values_of(snapshot)
    if rotation is None or rotation.completed_at or unsettled_until(snapshot) or not kept.have_landed(snapshot):
        return
    for user, old, new in kept.custom_changes(snapshot.cluster, record.custom_users):
        if (secret := snapshot.secret(user.secret)) and secret.data.get(user.key) == old:
            reason = f"the password of {user.name}, in rotation {rotation.id}"
            name, data = secret.name, {user.key: new}
            yield WriteSecret(Use.UNCLAIMED, name, secret, data, reason=reason, asked=True, source_version=rotation.id)
