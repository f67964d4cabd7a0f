"""Takes an application's rotation from its request to the switch of its Secret. pair_ending.py goes on from there."""

from dataclasses import replace
from datetime import timedelta

from ..applications.binding import binding_of
from ..applications.laggards import Laggard
from ..applications.pairs import Pair, pair_named, password_of
from ..applications.publishing import WriteBinding, binding_write, published_user
from ..model.actions import WriteSecret
from ..model.checks import CallAt, Outcomes
from ..model.errors import Unreachable
from ..model.findings import Code, Finding, info, listed, pending, warning
from ..model.snapshot import Snapshot
from ..psmdb.custom_users import CustomUser
from ..psmdb.references import Use
from . import pair_rules, phases, rules
from .actions import KeepRotations
from .keeping import keep_logins, unkept_until
from .lease import turn_to_take, waits_for_turn
from .pair_actions import keep_pair, take_pair
from .pair_guards import SwitchBinding
from .pair_requests import refused
from .pair_values import pair_values_of
from .record import PROOF_PATIENCE, Rotation, Rotations, rotations_of
from .steps import STEP_BACK_AFTER
from .turns import needs_turn

# Neither pods nor connections are watched.
SOON, LATER = timedelta(seconds=5), timedelta(seconds=20)


def ref_of(rotation: Rotation) -> str:
    return f"Application/{rotation.application}"


def waits(snapshot: Snapshot, rotation: Rotation, wait: str) -> Outcomes:
    message = f"The rotation of application {rotation.application} waits until {wait}."
    yield info(Code.RotationDeferred, ref_of(rotation), message, "Wait.")
    opens = window.opens_at(snapshot.now) if (window := snapshot.asked.rotation_window) else snapshot.now
    yield CallAt(max(opens, snapshot.now + LATER))


def lagging(snapshot: Snapshot, rotation: Rotation, user: CustomUser, laggards: list[Laggard]) -> Outcomes:
    """Just after the switch everyone lags, and that is no cause for a warning."""
    is_early = rotation.switched_at and snapshot.now < rotation.switched_at + snapshot.asked.application_grace
    for laggard in laggards:
        message = f"The rotation of application {rotation.application} waits to replace the password of {user.name}"
        message += f": {laggard.title} {laggard.why}."
        yield (info if is_early else warning)(
            Code.ConsumerLagging, laggard.ref, message, laggard.advice, laggard.command
        )
    yield CallAt(snapshot.now + (SOON if is_early else LATER))


def password_write(snapshot: Snapshot, rotation: Rotation, user: CustomUser, password: bytes) -> WriteSecret:
    secret, reason = snapshot.secret(user.secret), f"the password of {user.name}, in rotation {rotation.id}"
    version = f"{rotation.id} {rotation.phase}"
    return WriteSecret(
        Use.UNCLAIMED, user.secret, secret, {user.key: password}, reason=reason, asked=True, source_version=version
    )


def before_the_write(snapshot: Snapshot, rotation: Rotation) -> Outcomes:
    """One of: take the turn, keep the values, write the idle user's password, note that."""
    record, name = rotations_of(snapshot), rotation.application
    users, values = pair_rules.users_of(snapshot, rotation), pair_values_of(snapshot, name)
    if rotation.kept_at and users and values.new and password_of(snapshot, users[2]) == values.new:
        yield _note_written(snapshot, record, rotation, users[2])
    elif reason := _no_longer_wanted(snapshot, rotation):
        yield take_pair(snapshot, record, rotation, phases.DROP, reason, detail=reason)
    elif reason := pair_rules.why_refused(snapshot, name):
        # Nothing would ask again for a value of rotate-passwords.
        yield refused(name, reason)
        yield from _wait_or_step_back(snapshot, rotation, "that is mended")
    elif (pair := pair_named(snapshot, name)) and (active := published_user(snapshot, pair)):
        yield from list(_holdups(snapshot, rotation, pair, active)) or _write(snapshot, rotation, pair, active)
    else:
        yield from _wait_or_step_back(snapshot, rotation, "the application has its Secret")


def _no_longer_wanted(snapshot: Snapshot, rotation: Rotation) -> str:
    asked, due = snapshot.asked, pair_rules.aged_at(snapshot, rotation.application)
    if rotation.by == "command":
        return pair_rules.why_refused(snapshot, rotation.application)
    if rotation.application not in asked.rotate_applications:
        return "rotate-applications no longer names it"
    if rotation.by == "age":
        return "" if due and due <= snapshot.now else "rotate-every no longer asks for it"
    return "" if asked.rotate_passwords else "rotate-passwords was removed"


def _holdups(snapshot: Snapshot, rotation: Rotation, pair: Pair, active: CustomUser) -> Outcomes:
    """The cheapest come first: only a cluster whose turn it is has its servers asked."""
    idle, binding = pair.other_than(active), binding_of(snapshot, pair.name)
    published = binding.secret.data.get("password", b"") if binding else b""
    if wait := rules.behind_its_own_until(snapshot, rotation) or pair_rules.unsafe_until(snapshot):
        yield from _wait_or_step_back(snapshot, rotation, wait)
    elif wait := unkept_until(snapshot):
        yield from (*keep_logins(snapshot), *_wait_or_step_back(snapshot, rotation, wait))
    elif turn := list(waits_for_turn(snapshot, rotation)):
        yield from turn
    elif wait := pair_rules.unproven_until(snapshot, active, published):
        yield from _wait_or_step_back(snapshot, rotation, wait)
    elif isinstance(laggards := pair_rules.laggards_of(snapshot, rotation, idle), Unreachable):
        yield from _wait_or_step_back(snapshot, rotation, f"it can be seen who uses {idle.name} ({laggards})")
    elif laggards:
        yield from lagging(snapshot, rotation, idle, laggards)
        wait = f"nobody holds {idle.name}, as {listed([laggard.ref for laggard in laggards])} may"
        yield from _wait_or_step_back(snapshot, rotation, wait)


def _wait_or_step_back(snapshot: Snapshot, rotation: Rotation, wait: str) -> Outcomes:
    yield from waits(snapshot, rotation, wait)
    if rotation.begun_at and snapshot.now >= rotation.begun_at + STEP_BACK_AFTER:
        reason = f"it gives up its turn, and waits until {wait}"
        yield take_pair(snapshot, rotations_of(snapshot), rotation, phases.STEP_BACK, reason, begun_at=None)


def _write(snapshot: Snapshot, rotation: Rotation, pair: Pair, active: CustomUser) -> Outcomes:
    record, values, idle = rotations_of(snapshot), pair_values_of(snapshot, pair.name), pair.other_than(active)
    message = f"The password of {idle.name} is being written."
    yield pending(Code.RotationInProgress, ref_of(rotation), message, "Wait.")
    is_kept = rotation.begun_at and rotation.to_user == idle.name and values.idle == password_of(snapshot, idle)
    if turn := turn_to_take(snapshot, rotation):
        yield turn
    elif is_kept and values.new:
        yield password_write(snapshot, rotation, idle, values.new)
    else:
        yield _begin(snapshot, record, rotation, pair, active)


def _begin(snapshot: Snapshot, record: Rotations, rotation: Rotation, pair: Pair, active: CustomUser) -> KeepRotations:
    idle, binding = pair.other_than(active), binding_of(snapshot, pair.name)
    values = pair_values_of(snapshot, pair.name)._replace(idle=password_of(snapshot, idle), old=b"")
    return take_pair(
        snapshot,
        record.but(turn=True if needs_turn(snapshot) else record.turn),
        rotation,
        phases.BEGIN,
        f"application {pair.name} is to go from {active.name} to {idle.name}",
        values,
        random="new",
        from_user=active.name,
        to_user=idle.name,
        kept_at=snapshot.now,
        old_since=binding and binding.record.password_since,
    )


def _note_written(snapshot: Snapshot, record: Rotations, rotation: Rotation, user: CustomUser) -> KeepRotations:
    if rotation.begun_at is None:
        # It stepped back in the very moment of its write.
        return keep_pair(snapshot, record, rotation.after(phases.BEGIN, snapshot.now), "its password is written")
    values = pair_values_of(snapshot, rotation.application)
    values = values.replacing(values.idle)._replace(final=b"")
    reason = f"Secret {user.secret} has a new password for {user.name}"
    return take_pair(snapshot, record, rotation, phases.WRITE, reason, values, unpublished_since=None)


def switch(snapshot: Snapshot, rotation: Rotation, pair: Pair, old: CustomUser, new: CustomUser) -> Outcomes:
    record, password = rotations_of(snapshot), pair_values_of(snapshot, pair.name).new
    if published_user(snapshot, pair) == new:
        reason = f"application {pair.name} has {new.name}; {old.name} works until nobody holds it"
        yield take_pair(snapshot, record, rotation, phases.SWITCH, reason)
    elif wait := pair_rules.unproven_until(snapshot, new, password):
        yield from not_yet_proven(snapshot, rotation, wait)
    else:
        yield pending(Code.RotationInProgress, ref_of(rotation), f"Its Secret is to get {new.name}.", "Wait.")
        yield switch_to(snapshot, rotation, pair, new)


def switch_to(snapshot: Snapshot, rotation: Rotation, pair: Pair, user: CustomUser) -> WriteBinding | Finding:
    write = binding_write(snapshot, pair, user, f"rotation {rotation.id} switches to it", SwitchBinding)
    if isinstance(write, Finding):
        return write
    # A password that an undo brings back is no younger for that.
    since = rotation.old_since if rotation.returning else rotation.written_at
    return replace(write, password_since=since or write.password_since)


def not_yet_proven(snapshot: Snapshot, rotation: Rotation, wait: str) -> Outcomes:
    """The operator sets these passwords only while the cluster is ready, so only such time counts against it."""
    cluster, written = snapshot.cluster, rotation.retiring_at or rotation.written_at or snapshot.now
    since = max(written, cluster.status_written_at or written)
    if cluster.ready and not snapshot.running_restore and snapshot.now >= since + PROOF_PATIENCE:
        cause = f"it has waited for ten minutes until {wait}"
        yield take_pair(snapshot, rotations_of(snapshot), rotation, phases.FAIL, cause, detail=cause)
        return
    message = f"The rotation of application {rotation.application} waits until {wait}."
    yield pending(Code.RotationInProgress, ref_of(rotation), message, "Wait.")
    yield CallAt(snapshot.now + SOON)
