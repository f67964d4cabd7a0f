"""Notes that an application's rotation is wanted, by an annotation or by a person."""

from dataclasses import replace
from typing import Any

from ..applications.binding import binding_of
from ..applications.pairs import pair_named, password_of
from ..model.checks import CallAt, Outcomes
from ..model.errors import GiveUp
from ..model.findings import Code, Finding, blocked, warning
from ..model.snapshot import Snapshot
from ..psmdb.objects import PREFIX, Obj
from . import pair_rules, phases, rules
from .actions import KeepRotations
from .pair_actions import keep_pair
from .pair_values import pair_values_of
from .record import Rotations, new_rotation, rotations_of

CHECK_ID = "application_rotation_not_requested"
_MEND_IT = f"Mend that, or take it out of {PREFIX}rotate-applications."


def request_rotations(snapshot: Snapshot) -> Outcomes:
    asked, record = snapshot.asked, rotations_of(snapshot)
    if not (asked.rotate_passwords or asked.rotate_every or record.applications_asked):
        message = f"{PREFIX}rotate-applications does nothing alone."
        advice = f"Set {PREFIX}rotate-passwords or {PREFIX}rotate-every beside it."
        yield warning(Code.SettingIgnored, snapshot.cluster.ref, message, advice).at_keys(
            PREFIX + "rotate-applications"
        )
    for name in asked.rotate_applications if asked.rotate_passwords or asked.rotate_every else ():
        yield from _request_when_due(snapshot, record, name)


def _request_when_due(snapshot: Snapshot, record: Rotations, name: str) -> Outcomes:
    due, is_asked = pair_rules.aged_at(snapshot, name), name in record.applications_asked
    if not (is_asked or snapshot.asked.rotate_every):
        return
    if refusals := _refusals(snapshot, name):
        yield from refusals
        return
    last = record.of(name)
    if record.halts or (last and last.is_unfinished) or not rules.may_advance_rotation(snapshot):
        return
    if is_asked:
        yield requested(snapshot, record, name, f"{PREFIX}rotate-passwords asks for it", by="annotation")
    elif due and due > snapshot.now:
        yield CallAt(due)
    elif due and not returned_users(snapshot, name):
        yield requested(snapshot, record, name, f"{PREFIX}rotate-every asks for it", by="age")


def _refusals(snapshot: Snapshot, name: str) -> list[Finding]:
    """doctor does not know the installation's settings, so it passes on what the functions made of them."""
    is_declared = any(application.name == name for application in snapshot.asked.applications)
    if is_declared and not snapshot.cluster.ready:
        # The operator makes a custom user's Secret only once the cluster is ready.
        return []
    why_refused = pair_rules.why_refused if rules.may_advance_rotation(snapshot) else pair_rules.why_never
    if reason := why_refused(snapshot, name):
        return [refused(name, reason)]
    recorded = () if rules.may_advance_rotation(snapshot) else snapshot.recorded_findings(CHECK_ID)
    return [replace(finding, advice=_MEND_IT) for finding in recorded if finding.object == f"Application/{name}"]


def refused(name: str, reason: str) -> Finding:
    message = f"Application {name} is not rotated: {reason}."
    return blocked(Code.RotationRefused, f"Application/{name}", message, _MEND_IT)


def undeclared_in_manifests(snapshot: Snapshot) -> Outcomes:
    declared = {application.name for application in snapshot.asked.applications}
    for name in snapshot.asked.rotate_applications:
        if name not in declared:
            yield refused(name, pair_rules.why_never(snapshot, name)).at_keys(PREFIX + "rotate-applications")


def requested(snapshot: Snapshot, record: Rotations, name: str, reason: str, **fields: Any) -> KeepRotations:
    last, binding = record.of(name), binding_of(snapshot, name)
    known: Obj = {"from_user": binding and binding.latest.user, "unpublished_since": last and last.unpublished_since}
    known["earlier_written_at"] = last and (last.last_written_at or last.earlier_written_at)
    rotation = new_rotation(record.uid, last, snapshot.now, application=name, **known, **fields)
    declared = {application.name for application in snapshot.asked.applications}
    record = record.but(
        applications=tuple(one for one in record.applications if one.application in declared or one.is_unfinished),
        applications_asked=tuple(other for other in record.applications_asked if other != name),
    )
    return replace(keep_pair(snapshot, record, rotation, f"application {name}: {reason}"), step=phases.REQUEST)


def by_command(snapshot: Snapshot, name: str, run: str | None) -> KeepRotations | None:
    record = rotations_of(snapshot)
    if record.halts:
        raise GiveUp(f"{snapshot.cluster.name} changed after the plan was made; run rotate again")
    if (last := record.of(name)) and last.is_unfinished:
        return None
    return requested(snapshot, record, name, "a person ran rotate", by="command", run=run, unreported=True)


def returned_users(snapshot: Snapshot, name: str) -> list[str]:
    """Those of the pair whose Secret has a password again that a rotation replaced."""
    pair, values = pair_named(snapshot, name), pair_values_of(snapshot, name)
    return [user.name for user in pair.users if values.was_replaced(password_of(snapshot, user))] if pair else []
