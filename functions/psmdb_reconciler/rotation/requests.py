"""Notes that a rotation is wanted, and keeps the record true between rotations."""

from dataclasses import replace

from ..model.checks import CallAt, Outcomes
from ..model.errors import Unreachable
from ..model.findings import Code, Finding, blocked
from ..model.probes import Probing
from ..model.snapshot import Snapshot
from ..passwords.soundness import unproven_until, unsettled_until
from ..psmdb.applications import MOST_APPLICATIONS
from ..psmdb.custom_users import custom_users
from ..psmdb.objects import PREFIX, timestamp
from ..psmdb.secret import revision
from ..psmdb.users import logins_in
from . import phases, rules
from .actions import ShowRotations, keep, take
from .keeping import keep_logins
from .lease import store_path_refusal
from .record import Asker, Rotation, Rotations, returned_passwords, rotations_of, stored_in
from .turns import ReadPeers
from .values import PASSWORD_KEYS, RotationValues, values_of

CHECK_ID, SHARED_PATH_ID = "rotation_not_requested", "store_path_shared"


def copy_record_to_cluster(snapshot: Snapshot) -> Outcomes:
    cluster, secret = snapshot.cluster, snapshot.secret(snapshot.cluster.rotation_secret)
    if not rules.may_advance_rotation(snapshot) or secret is None or (stored := stored_in(secret.annotations)) is None:
        return
    record = rotations_of(snapshot)
    if stored.uid != cluster.uid:
        # What it inherits depends on its passwords.
        if snapshot.users:
            yield keep(snapshot, record, "the record was an earlier cluster's")
    elif record != stored_in(cluster.annotations):
        reason = "status and the other clusters read it there"
        yield ShowRotations(cluster, record, reason=reason, source_version=revision(secret))


def correct_future_times(snapshot: Snapshot) -> Outcomes:
    record = rotations_of(snapshot)
    if rules.may_advance_rotation(snapshot) and (dated := record.dated_no_later_than(snapshot.now)) != record:
        yield keep(snapshot, dated, "the record had times that are yet to come")


def note_password_age(snapshot: Snapshot) -> Outcomes:
    """Passwords that someone else has changed are new too. The kept values tell."""
    record, kept, internal = rotations_of(snapshot), values_of(snapshot), snapshot.internal
    if internal is None or not _is_at_rest(snapshot, record):
        return
    in_use = {key: internal.data.get(key, b"") for key in PASSWORD_KEYS}
    old_in_use = any(kept.was_replaced(key, value) for key, value in in_use.items())
    if record.changed_before and old_in_use:
        back = record.but(changed_at=record.changed_before, changed_before=None)
        yield keep(snapshot, back, "the old passwords are in use, and are no younger")
        return
    known = kept.new or kept.old
    all_changed = not old_in_use and all(known.get(key) not in (None, value) for key, value in in_use.items())
    # Until the logins are proven, a kept value may be the only copy of one that works.
    renewed = all_changed and not unproven_until(snapshot)
    if renewed or not record.changed_at:
        written = rules.passwords_written_at(snapshot)
        values = RotationValues(logins_in(internal.data), {}) if renewed or not kept.old else None
        if values:
            yield from keep_logins(snapshot)
        reason = f"the passwords count as written at {timestamp(written)}"
        yield keep(snapshot, record.but(changed_at=written, changed_before=None), reason, values)


def _is_at_rest(snapshot: Snapshot, record: Rotations) -> bool:
    if record.open or record.halts or rules.waits_for_store(snapshot):
        return False
    return rules.may_advance_rotation(snapshot) and not unsettled_until(snapshot)


def request_rotation(snapshot: Snapshot) -> Outcomes:
    record, asked = rotations_of(snapshot), snapshot.asked
    if record.open or record.halts:
        return
    if by := record.wanted_by(asked, snapshot.now):
        yield from _request(snapshot, record, by)
    elif asked.rotate_every:
        if due := record.aged_at(asked):
            yield CallAt(due)
        # A schedule that could never be kept is refused now, and not on the day that it is first due.
        named = asked.rotate_custom_users if snapshot.cluster.ready else _undeclared_users(snapshot)
        yield from _refusals(snapshot, "age", named)


def _request(snapshot: Snapshot, record: Rotations, by: Asker) -> Outcomes:
    named = snapshot.asked.rotate_custom_users
    if refusals := _refusals(snapshot, by, named):
        yield from refusals
        return
    if not rules.may_advance_rotation(snapshot) or record.turn or rules.waits_for_store(snapshot):
        return
    # A revert that is yet to be noted stops rotate-every as well.
    if by == "annotation" or not returned_passwords(snapshot):
        reason = f"{_annotation(by)} asks for new passwords"
        yield take(
            snapshot, _with_applications(snapshot, record, by), phases.REQUEST, reason, by=by, custom_users=named
        )


def _with_applications(snapshot: Snapshot, record: Rotations, by: Asker) -> Rotations:
    """The same write asks for them, so that one value of rotate-passwords rotates each once. Each has its own age."""
    if by != "annotation":
        return record
    return record.but(applications_asked=snapshot.asked.rotate_applications[:MOST_APPLICATIONS])


def _annotation(by: Asker) -> str:
    return PREFIX + ("rotate-every" if by == "age" else "rotate-passwords")


def _undeclared_users(snapshot: Snapshot) -> tuple[str, ...]:
    """The others cannot be judged yet: the operator makes a custom user's Secret only once the cluster is ready."""
    declared = {user.name for user in custom_users(snapshot.cluster)}
    return tuple(name for name in snapshot.asked.rotate_custom_users if name not in declared)


def _refusals(snapshot: Snapshot, by: Asker, named: tuple[str, ...]) -> list[Finding]:
    """doctor does not know the installation's settings, so it passes on what the functions made of them."""
    wanted = Rotation(id="", by=by, requested_at=snapshot.now, custom_users=named)
    if rules.may_advance_rotation(snapshot):
        reason = rules.why_refused(snapshot, wanted)
    elif not rules.has_functions(snapshot):
        reason = rules.why_never(snapshot, wanted) or rules.sidecar_refusal(snapshot, wanted)
    elif not (reason := rules.why_never(snapshot, wanted)):
        return _recorded_refusals(snapshot, CHECK_ID)
    if not reason:
        return []
    message = f"The passwords are not rotated: {reason}."
    return [blocked(Code.RotationRefused, snapshot.cluster.ref, message, f"Mend that, or remove {_annotation(by)}.")]


def _recorded_refusals(snapshot: Snapshot, check: str) -> list[Finding]:
    refusals = (finding for finding in snapshot.recorded_findings(check) if finding.code == Code.RotationRefused)
    return [replace(finding, advice="Mend that, or remove the annotation that asks.") for finding in refusals]


def store_path_shared(snapshot: Snapshot) -> Outcomes:
    """For rotate-every. It takes a listing of all clusters, so it waits for a sweep."""
    if rotations_of(snapshot).open or rules.supplier_of_passwords(snapshot):
        return
    looks = rules.may_advance_rotation(snapshot) and snapshot.probing == Probing.POLL
    peers = snapshot.answers.need(ReadPeers()) if looks else None
    if peers is None or isinstance(peers, Unreachable):
        yield from _recorded_refusals(snapshot, SHARED_PATH_ID)
    elif refusal := store_path_refusal(snapshot, peers):
        yield refusal
