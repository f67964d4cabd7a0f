"""After the switch: waits until nobody needs the old user, replaces its password and proves that. Or switches back."""

from datetime import timedelta

from ..applications.pairs import Pair, password_of
from ..applications.publishing import published_user
from ..model.checks import CallAt, Outcomes
from ..model.errors import Unreachable
from ..model.findings import Code, pending
from ..model.snapshot import Snapshot
from ..psmdb.custom_users import CustomUser
from . import pair_rules, phases, rules
from .keeping import keep_logins, unkept_until
from .pair_actions import keep_pair, take_pair
from .pair_steps import SOON, lagging, not_yet_proven, password_write, ref_of, switch_to, waits
from .pair_values import pair_values_of
from .record import Rotation, rotations_of

# A client that is there only now and then shows in the servers' logs, which hold little.
_LOOK_DURING_GRACE = timedelta(seconds=30)


def retire(snapshot: Snapshot, rotation: Rotation, pair: Pair, old: CustomUser, new: CustomUser) -> Outcomes:
    record, values = rotations_of(snapshot), pair_values_of(snapshot, pair.name)
    if values.final and password_of(snapshot, old) == values.final:
        reason = f"{old.name} has a password that is published nowhere"
        values = values.replacing(values.old)
        yield take_pair(snapshot, record, rotation, phases.RETIRE, reason, values, unpublished_since=snapshot.now)
    elif published_user(snapshot, pair) != new:
        yield from waits(snapshot, rotation, f"the application's Secret has {new.name} again")
        yield switch_to(snapshot, rotation, pair, new)
    elif holdups := list(_while_it_is_needed(snapshot, rotation, old)):
        yield from holdups
    elif wait := rules.behind_its_own_until(snapshot, rotation) or pair_rules.unsafe_until(snapshot):
        yield from waits(snapshot, rotation, wait)
    elif wait := unkept_until(snapshot):
        yield from (*keep_logins(snapshot), *waits(snapshot, rotation, wait))
    elif wait := pair_rules.unproven_until(snapshot, new, password_of(snapshot, new)):
        yield from waits(snapshot, rotation, wait)
    elif values.final and values.old == password_of(snapshot, old):
        yield password_write(snapshot, rotation, old, values.final)
    else:
        values = values._replace(old=password_of(snapshot, old))
        yield keep_pair(snapshot, record, rotation, f"the password of {old.name} is to be replaced", values, "final")


def _while_it_is_needed(snapshot: Snapshot, rotation: Rotation, old: CustomUser) -> Outcomes:
    """The grace period begins again whenever somebody is seen to hold the old user, and not for a mere doubt."""
    record, laggards = rotations_of(snapshot), pair_rules.laggards_of(snapshot, rotation, old)
    if isinstance(laggards, Unreachable):
        yield from waits(snapshot, rotation, f"it can be seen who uses {old.name} ({laggards})")
        return
    is_held = any(laggard.is_sure for laggard in laggards)
    if is_held and rotation.quiet_since:
        yield keep_pair(snapshot, record, rotation.but(quiet_since=None), f"somebody holds {old.name} again")
    elif not (is_held or rotation.quiet_since):
        yield keep_pair(snapshot, record, rotation.but(quiet_since=snapshot.now), f"nobody is seen with {old.name}")
    if laggards:
        yield from lagging(snapshot, rotation, old, laggards)
    elif wait := pair_rules.in_grace_until(snapshot, rotation):
        yield from (outcome for outcome in waits(snapshot, rotation, wait) if not isinstance(outcome, CallAt))
        end = pair_rules.grace_ends_at(snapshot, rotation) or snapshot.now
        yield CallAt(min(end, snapshot.now + _LOOK_DURING_GRACE))


def prove(snapshot: Snapshot, rotation: Rotation, pair: Pair, old: CustomUser, new: CustomUser) -> Outcomes:
    record, replaced = rotations_of(snapshot), pair_values_of(snapshot, pair.name).old
    if wait := pair_rules.unproven_until(snapshot, old, password_of(snapshot, old)):
        yield from not_yet_proven(snapshot, rotation, wait)
    elif old.restricted or not replaced:
        why = "only certain addresses may use it" if old.restricted else "the rotation's Secret has lost it"
        detail = f"the operator has replaced the old login, which was not tried since {why}"
        yield take_pair(snapshot, record, rotation, phases.END_UNSEEN, detail, detail=detail)
    elif wait := _unsettled_until(snapshot, old, replaced, new):
        yield from not_yet_proven(snapshot, rotation, wait)
    else:
        detail = (
            f"the new login of {new.name} works on each server that was asked, and the old one of {old.name} does not"
        )
        yield take_pair(snapshot, record, rotation, phases.PROVE_PAIR, detail, detail=detail)


def _unsettled_until(snapshot: Snapshot, old: CustomUser, replaced: bytes, new: CustomUser) -> str:
    if wait := pair_rules.accepted_until(snapshot, old, replaced):
        return wait
    return pair_rules.unproven_until(snapshot, new, password_of(snapshot, new))


def switch_back(snapshot: Snapshot, rotation: Rotation, pair: Pair, old: CustomUser, new: CustomUser) -> Outcomes:
    """The new user keeps its password, since applications may hold it."""
    record, values = rotations_of(snapshot), pair_values_of(snapshot, pair.name)
    if published_user(snapshot, pair) == old:
        yield keep_pair(snapshot, record, rotation.but(returning=None), f"application {pair.name} has {old.name} again")
        return
    if values.old and password_of(snapshot, old) == values.final:
        wait = f"{old.name} has its old password again"
        yield from (*keep_logins(snapshot), password_write(snapshot, rotation, old, values.old))
    elif not (wait := pair_rules.unproven_until(snapshot, old, password_of(snapshot, old))):
        wait = f"its Secret has {old.name} in place of {new.name}"
        yield switch_to(snapshot, rotation, pair, old)
    message = f"The undo of application {pair.name}'s rotation waits until {wait}."
    yield from (pending(Code.RotationInProgress, ref_of(rotation), message, "Wait."), CallAt(snapshot.now + SOON))
