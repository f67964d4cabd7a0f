"""Why an application's rotation is refused, or must wait. Its checks, its guards and the command all ask here."""

from datetime import datetime

from ..applications.binding import binding_of
from ..applications.laggards import Laggard, holding_password
from ..applications.pairs import Pair, fault_of, login_with, pair_named, password_of
from ..applications.sightings import sightings_of
from ..model.connections import TryOnEachServer
from ..model.errors import Unreachable
from ..model.settings import setting_name
from ..model.snapshot import Snapshot
from ..passwords.soundness import unsettled_until
from ..psmdb.custom_users import CustomUser, is_applied
from ..psmdb.objects import PREFIX, timestamp
from . import rules
from .pair_values import pair_values_of
from .record import Rotation


def why_never(snapshot: Snapshot, application: str) -> str:
    """The reasons that hold whatever the installation's settings."""
    declared = next((one for one in snapshot.asked.applications if one.name == application), None)
    if declared is None:
        return f"{PREFIX}applications declares no application {application}"
    if fault := fault_of(snapshot, declared):
        return f"its users are not a pair ({fault.message.partition(': ')[2].removesuffix('.')})"
    if snapshot.cluster.spans_sites:
        return "the cluster spans sites, and the other sites' applications cannot be seen"
    return next(filter(None, (rules.custom_refusal(snapshot, name) for name in declared.users)), "")


def why_refused(snapshot: Snapshot, application: str) -> str:
    if reason := why_never(snapshot, application):
        return reason
    if not snapshot.tries_logins:
        return f"only the login probe shows who still uses a password; see {setting_name('--probes')}"
    return ""


def unsafe_until(snapshot: Snapshot) -> str:
    """What must happen before the password of either user is replaced, or ""."""
    return rules.unsafe_until(snapshot) or unsettled_until(snapshot)


def unproven_until(snapshot: Snapshot, user: CustomUser, password: bytes) -> str:
    """What must happen before the user's Secret has this password and each server accepts it, or ""."""
    secret = snapshot.secret(user.secret)
    if secret is None or password_of(snapshot, user) != password:
        return f"Secret {user.secret} holds the expected password of {user.name}"
    if not is_applied(snapshot.cluster, user, secret):
        return f"the operator has set the password of {user.name}"
    return _verdict_until(snapshot, user, password, expected=True)


def accepted_until(snapshot: Snapshot, user: CustomUser, password: bytes) -> str:
    """What must happen before no server accepts this password, or ""."""
    return _verdict_until(snapshot, user, password, expected=False)


def _verdict_until(snapshot: Snapshot, user: CustomUser, password: bytes, *, expected: bool) -> str:
    if user.restricted:
        return ""
    verdicts = snapshot.answers.need(TryOnEachServer(login_with(user, password)))
    if isinstance(verdicts, Unreachable):
        return f"the login of {user.name} can be tried ({verdicts})"
    if verdicts != {expected}:
        return f"every server {'accepts the' if expected else 'rejects the old'} login of {user.name}"
    return ""


def laggards_of(
    snapshot: Snapshot, rotation: Rotation, user: CustomUser, *, by_pods_alone: bool = False
) -> list[Laggard] | Unreachable:
    """Whoever would be locked out if this user's password were replaced now. Only a report may go by pods alone."""
    is_unpublished = password_of(snapshot, user) == pair_values_of(snapshot, rotation.application).final
    since: datetime | None = rotation.unpublished_since if is_unpublished else None
    sightings = sightings_of(snapshot)
    laggards = holding_password(snapshot, sightings, rotation.application, user, since, rotation.quiet_since)
    if by_pods_alone or any(laggard.is_sure for laggard in laggards):
        return laggards
    if isinstance(sightings, Unreachable):
        return sightings
    return Unreachable(f"{sightings.unseen[0]} was not asked") if sightings.unseen else laggards


def held_until(snapshot: Snapshot, rotation: Rotation, user: CustomUser) -> str:
    if isinstance(laggards := laggards_of(snapshot, rotation, user), Unreachable):
        return f"it can be seen who uses {user.name} ({laggards})"
    if laggards:
        return f"nobody holds {user.name}, as {laggards[0].ref} may"
    return ""


def grace_ends_at(snapshot: Snapshot, rotation: Rotation) -> datetime | None:
    """None while somebody was last seen to hold the old user."""
    return rotation.quiet_since + snapshot.asked.application_grace if rotation.quiet_since else None


def in_grace_until(snapshot: Snapshot, rotation: Rotation) -> str:
    if (end := grace_ends_at(snapshot, rotation)) is None:
        return "its grace period has begun"
    return f"its grace period ends, at {timestamp(end)}" if snapshot.now < end else ""


def users_of(snapshot: Snapshot, rotation: Rotation) -> tuple[Pair, CustomUser, CustomUser] | None:
    """The pair, the user that was published and the one that takes over. None where they are no longer a pair."""
    pair = pair_named(snapshot, rotation.application)
    old, new = (pair.user(rotation.from_user), pair.user(rotation.to_user)) if pair else (None, None)
    return (pair, old, new) if pair and old and new else None


def aged_at(snapshot: Snapshot, application: str) -> datetime | None:
    binding, every = binding_of(snapshot, application), snapshot.asked.rotate_every
    return binding.record.password_since + every if binding and every else None
