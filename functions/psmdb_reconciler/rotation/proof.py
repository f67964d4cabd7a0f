"""Ends a rotation: as proven, as unverified, or as failed."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from ..model.checks import CallAt, Outcomes
from ..model.errors import Forbidden, Unreachable
from ..model.findings import Code, pending
from ..model.probes import TryLogin
from ..model.snapshot import Snapshot
from ..passwords import sidecars
from ..passwords.sidecars import RestartSidecars, may_restart
from ..passwords.soundness import unsettled_until
from ..psmdb.custom_users import home_of_custom_users, is_applied
from ..psmdb.pods import BACKUP_AGENT, LOGROTATE, START_TAKES, has_sidecars
from ..psmdb.users import CORE_KEYS, Login
from . import phases, rules
from .actions import KeepRotations, fail, take
from .record import PROOF_PATIENCE, Rotation, Rotations, rotations_of
from .values import RotationValues, values_of

CHECK_ID = "rotation_unproven"
# Pods are not watched.
_LOOK_AGAIN = timedelta(seconds=5)
# The operator ends the agents itself, and their restart takes a moment to show.
_AGENTS_RESTART_WITHIN = timedelta(seconds=20)
_ANSWERS_WITHIN = timedelta(seconds=45)


class RestartAfterRotation(RestartSidecars):
    def is_granted(self, snapshot: Snapshot) -> bool:
        """Whoever asks for a rotation asks for this too, in any mode."""
        is_unproven = rotations_of(snapshot).phase in phases.PROVE.sources
        return super().is_granted(snapshot) or (snapshot.settings.restart_sidecars and is_unproven)


class Lack(NamedTuple):
    what: str
    final: bool = False
    restart: RestartSidecars | None = None
    since: datetime | None = None
    """When the wait began, if not with the write of the users Secret."""


class Ending(NamedTuple):
    proven: bool
    detail: str


_NONE_LEFT = Ending(True, "and no sidecar of the operator's holds an old one")
_NONE_SEEN = Ending(False, "but no sidecar was seen")


def prove_rotation(snapshot: Snapshot) -> Outcomes:
    record = rotations_of(snapshot)
    rotation, kept = record.current, values_of(snapshot)
    if not (rotation and rotation.written_at and rules.may_advance_rotation(snapshot)):
        return
    if rotation.phase not in phases.PROVE.sources or rotation.completed_at:
        return
    lack = _in_secrets(snapshot, record, kept) or _in_mongodb(snapshot, record, kept)
    found = lack or _in_sidecars(snapshot, rotation, kept)
    if isinstance(found, Ending):
        yield _completed(snapshot, record, kept, found)
        return
    if found.restart:
        yield found.restart
    if rotation.halts:
        return
    if found.final or snapshot.now >= (found.since or rotation.written_at) + PROOF_PATIENCE:
        cause = found.what if found.final else f"after ten minutes, {found.what}"
        yield fail(snapshot, record, cause)
    else:
        yield pending(Code.RotationInProgress, snapshot.cluster.ref, f"Not yet proven: {found.what}.", "Wait.")
        yield CallAt(snapshot.now + _LOOK_AGAIN)


def _completed(snapshot: Snapshot, record: Rotations, kept: RotationValues, in_sidecars: Ending) -> KeepRotations:
    untried = [user.name for user, *_ in kept.custom_changes(snapshot.cluster, record.custom_users) if user.restricted]
    if not snapshot.tries_logins:
        ending = Ending(False, "the Secrets agree, and no login was tried")
    elif untried:
        ending = Ending(False, f"the login of {untried[0]}, which only certain addresses may use, was not tried")
    else:
        logins = "the new logins work on every replica set, the old ones do not"
        ending = Ending(in_sidecars.proven, f"{logins}, {in_sidecars.detail}")
    # A failure keeps its cause.
    ended = record if record.phase == phases.FAILED else record.with_current(detail=ending.detail)
    if ending.proven:
        return take(snapshot, ended.but(proven_at=snapshot.now), phases.PROVE, ending.detail)
    return take(snapshot, ended, phases.END_UNSEEN, ending.detail)


def _in_secrets(snapshot: Snapshot, record: Rotations, kept: RotationValues) -> Lack | None:
    cluster = snapshot.cluster
    if not kept.changes:
        return Lack(f"Secret {cluster.rotation_secret} no longer holds the values", final=True)
    if not kept.have_landed(snapshot):
        return Lack(f"Secret {cluster.users_secret} no longer holds the new passwords")
    if not cluster.ready:
        return Lack("the cluster is not ready")
    if unsettled_until(snapshot):
        return Lack("the operator has not rotated")
    for user, old, new in kept.custom_changes(cluster, record.custom_users):
        if (secret := snapshot.secret(user.secret)) is None or secret.data.get(user.key) not in (old, new):
            return Lack(f"Secret {user.secret} does not hold the new password of {user.name}")
        if secret.data[user.key] == old:
            # secret-wait can make that write only once the operator has rotated.
            rotated_at = snapshot.internal.written_at if snapshot.internal else None
            return Lack(f"the new password of {user.name} is yet to be written", since=rotated_at)
        if not is_applied(cluster, user, secret):
            return Lack(f"the operator has not set the new password of {user.name}", since=secret.write_of(user.key).at)
    return None


class _Change(NamedTuple):
    replica_set: str
    who: str
    old: Login | None
    new: Login | None


def _changes(snapshot: Snapshot, record: Rotations, kept: RotationValues) -> Iterator[_Change]:
    for name in snapshot.cluster.replica_set_names:
        for system_user in snapshot.system_users:
            yield _Change(name, system_user.prefix, system_user.login(kept.old), system_user.login(kept.new))
    home = home_of_custom_users(snapshot.cluster)
    for user, *passwords in kept.custom_changes(snapshot.cluster, record.custom_users):
        if home and not user.restricted:
            old, new = (Login(user.name.encode(errors="replace"), password, user.database) for password in passwords)
            yield _Change(home.name, user.name, old, new)


def _in_mongodb(snapshot: Snapshot, record: Rotations, kept: RotationValues) -> Lack | None:
    if not snapshot.tries_logins:
        return None
    for name, who, old, new in _changes(snapshot, record, kept):
        for login, expected in ((new, True), (old if old != new else None, False)):
            answer = snapshot.answers.need(TryLogin(name, login)) if login else expected
            if isinstance(answer, Unreachable):
                return Lack(f"logins on replica set {name} cannot be tried ({answer})")
            if answer != expected:
                # The operator has finished, so waiting would change nothing.
                verb = "rejects the new" if expected else "still accepts the old"
                return Lack(f"replica set {name} {verb} login of {who}", final=True)
    return None


def _in_sidecars(snapshot: Snapshot, rotation: Rotation, kept: RotationValues) -> Lack | Ending:
    if not has_sidecars(snapshot.cluster, snapshot.versions):
        return _NONE_LEFT
    if not (snapshot.tries_logins or may_restart(snapshot)):
        return _NONE_SEEN
    try:
        stale, in_doubt = sidecars.with_old_passwords(snapshot, kept.changes)
    except Forbidden as error:
        return Lack(f"the sidecars cannot be seen ({error})") if snapshot.tries_logins else _NONE_SEEN
    if not snapshot.pods:
        return _NONE_SEEN
    if any(_is_awaited(snapshot, rotation, sidecar, is_stale=True) for sidecar in stale):
        return Lack(f"these hold an old password: {sidecars.names_of(stale)}", restart=_restart(snapshot, stale))
    awaited = [sidecar for sidecar in in_doubt if _is_awaited(snapshot, rotation, sidecar, is_stale=False)]
    if snapshot.tries_logins and awaited:
        return Lack(f"these may hold an old password: {sidecars.names_of(awaited)}")
    if sidecars.any_starting(snapshot) and _since_the_operator_rotated(snapshot) < _ANSWERS_WITHIN:
        return Lack("a sidecar has yet to start again")
    return _after_other_changes(snapshot)


def _restart(snapshot: Snapshot, stale: list[sidecars.Sidecar]) -> RestartSidecars | None:
    if _since_the_operator_rotated(snapshot) < _AGENTS_RESTART_WITHIN:
        stale = [sidecar for sidecar in stale if sidecar.container.name != BACKUP_AGENT]
    is_due = may_restart(snapshot) and _since_the_operator_rotated(snapshot) >= START_TAKES
    return sidecars.restart_of(snapshot, stale, RestartAfterRotation) if stale and is_due else None


def _after_other_changes(snapshot: Snapshot) -> Ending:
    """A sidecar that another change left behind does not fail this rotation, but keeps it from being proven."""
    stale, in_doubt = sidecars.with_old_passwords(snapshot, CORE_KEYS)
    if left := stale + in_doubt:
        # All that logrotate loses is the rotation of one log file.
        harmless = sidecars.are_all_logrotate(left)
        return Ending(harmless, f"but these may still hold an old password: {sidecars.names_of(left)}")
    return _NONE_LEFT


def _is_awaited(snapshot: Snapshot, rotation: Rotation, sidecar: sidecars.Sidecar, *, is_stale: bool) -> bool:
    """A rotation fails only over a restart that someone was bound to make. The others are SidecarCredentialStale."""
    container, by_functions = sidecar.container, snapshot.settings.restart_sidecars
    in_time = rotation.written_at is not None and snapshot.now < rotation.written_at + PROOF_PATIENCE
    # A doubt is settled soon after the restart, or never.
    worth_waiting = is_stale or _since_the_operator_rotated(snapshot) < _ANSWERS_WITHIN
    if container.name == LOGROTATE:
        return may_restart(snapshot) and in_time and worth_waiting
    if not (worth_waiting or container.started_at < (rotation.written_at or snapshot.now)):
        # It may well have the new password, so the rotation ends as unverified.
        return False
    skipped = container.pod in snapshot.cluster.pods_that_the_operator_skips
    by_operator = container.name == BACKUP_AGENT and not skipped
    # The command may have ended, or its user may lack the right.
    by_command = snapshot.caller.repairs or rotation.by == "command"
    return by_functions or by_operator or (by_command and in_time)


def _since_the_operator_rotated(snapshot: Snapshot) -> timedelta:
    return snapshot.now - ((snapshot.internal and snapshot.internal.written_at) or snapshot.now)


def sidecars_left_behind(snapshot: Snapshot) -> RestartSidecars | None:
    """For the rotate command, where functions that may restart nothing have completed its rotation."""
    if not (has_sidecars(snapshot.cluster, snapshot.versions) and snapshot.visible_pods):
        return None
    stale, _ = sidecars.with_old_passwords(snapshot, values_of(snapshot).changes)
    return sidecars.restart_of(snapshot, stale) if stale else None
