"""A rotation begins only at a safe moment, and "proven" is true."""

import json

from tests.simulation.invariants import unknowable
from tests.simulation.invariants.groups import AFTER_PASS, ON_API_WRITE, ON_CHANGE, ON_COMMAND
from tests.simulation.invariants.reports import status_row
from tests.simulation.product.process import FUNCTIONS
from tests.simulation.world.clock import HOUR, MINUTE
from tests.simulation.world.names import INTERNAL, USERS, passwords_in
from tests.simulation.world.truth import Fault, logins_work, stale_sidecars

_SHORTEST_INTERVAL = 12 * HOUR


def _record(site):
    """The last rotation, as the cluster's annotation shows it."""
    return json.loads(site.asked("rotation") or "{}").get("current") or {}


def _is_undo(change):
    return change.process.name == "recover"


@ON_CHANGE
def a_rotation_begins_safely(simulation, change):
    if not change.starts_a_rotation or _is_undo(change):
        return
    tenant, clock, by_functions = change.tenant, simulation.world.clock, change.process.name == FUNCTIONS
    may_log_in = simulation.shape.login_probe if by_functions else "none" not in change.process.arguments
    if may_log_in and Fault.LOGINS in change.before.faults and USERS in change.before.secrets:
        yield "logins fail", f"{change.process.name} wrote new passwords while MongoDB rejects the present ones"
    if Fault.PASSWORDS_DIFFER in change.before.faults and USERS in change.before.secrets:
        yield "Secrets differ", f"{change.process.name} wrote new passwords before the last had been set"
    if by_functions and not simulation.shape.rotation_groups and _another_is_rotating(simulation, tenant):
        yield "out of turn", "the functions rotate two clusters at once"
    young = tenant.all_rotated_at and clock.since(tenant.all_rotated_at) < _SHORTEST_INTERVAL - HOUR
    is_too_soon = young and _record(change.site).get("by") == "age"
    if is_too_soon and not unknowable.record_was_put_back(simulation, tenant):
        yield "too often", "rotate-every made a second rotation long before its interval was over"
    makes_new = _record(change.site).get("by") in ("command", "annotation", "age")
    written = passwords_in(change.after.secrets.get(USERS))
    if makes_new and written & tenant.all_replaced and not tenant.lost_its_record:
        yield "used passwords", "new passwords were asked for, and the rotation wrote some that the last one replaced"
    simulation.reached["rotation written"] += 1
    tenant.has_an_older_record = False
    tenant.rotated_at, tenant.rotated_by_functions, tenant.wants_passwords = clock.seconds, by_functions, False
    # A store may deliver one password, which makes the others no younger.
    replaced = passwords_in(change.before.secrets.get(USERS))
    if replaced.isdisjoint(written):
        tenant.all_rotated_at, tenant.all_replaced = clock.seconds, replaced
    if written & tenant.ever_replaced:
        # Passwords that a rollback of the store brings back keep their age.
        tenant.all_rotated_at = None
    tenant.rotation_began_healthy = not change.before.faults and simulation.is_calm()


def _another_is_rotating(simulation, tenant):
    for other in simulation.tenants.values():
        just_now = other.rotated_by_functions and simulation.world.clock.since(other.rotated_at) < MINUTE
        untouched = just_now and other.touched_at <= other.rotated_at
        if other is not tenant and untouched and Fault.PASSWORDS_DIFFER in simulation.faults(other):
            return True
    return False


@ON_API_WRITE
def proven_is_true(simulation, tenant, write, before, after):
    if write.plural != "events" or after["reason"] != "RotationProven":
        return
    site, users = tenant.site, tenant.site.data(USERS)
    # A Secret that was deleted and put back has replaced nothing.
    tenant.proven_gone = tenant.earlier_passwords - passwords_in(users)
    wanted = {(replica_set, password) for replica_set in site.users for password in passwords_in(users)}
    if not wanted <= tenant.logins_tried:
        yield "no login tried", "a rotation is proven, and its logins were not all tried"
    elif not logins_work(site, users) and not simulation.caller().disturbed:
        yield "logins fail", "a rotation is proven, and MongoDB rejects a new login"
    stale = stale_sidecars(site, tenant.earlier_passwords)
    if stale and not unknowable.logrotate_is_named(simulation, stale, after["message"]):
        yield f"stale {'+'.join(stale)}", "a rotation is proven, and a sidecar holds an old password"


@AFTER_PASS
def proven_stays_true(simulation, tenant):
    site, gone = tenant.site, tenant.proven_gone
    back = gone and gone <= passwords_in(site.data(USERS)) & passwords_in(site.data(INTERNAL))
    if back and logins_work(site, site.data(INTERNAL)) and site.asked("mode") != "disabled":
        simulation.reached["rotation reverted"] += 1
        if status_row(simulation, tenant).get("rotation", {}).get("phase") == "proven":
            yield "old passwords are back", "status calls the rotation proven, and the old passwords are in use"
        tenant.proven_gone = frozenset()


@ON_API_WRITE
def an_undisturbed_rotation_succeeds(simulation, tenant, write, before, after):
    if write.plural == "events" and after["reason"] == "RotationFailed" and tenant.rotation_began_healthy:
        tenant.rotation_began_healthy = False
        if tenant.touched_at <= tenant.rotated_at:
            stale = "+".join(stale_sidecars(tenant.site))
            yield f"stale {stale}" if stale else "failed", f"nothing disturbed it, and yet: {after['message']}"


@ON_COMMAND
def rotate_exits_0_only_with_new_passwords(simulation, tenant, ran):
    rotates = ran.command == "rotate" and {"--dry-run", "--resume", "--cancel", "--application"}.isdisjoint(
        ran.arguments
    )
    if rotates and ran.outcome.code == 0:
        in_use = passwords_in(tenant.site.data(INTERNAL))
        if in_use & ran.passwords_before and ran.phase_before not in ("requested", "begun", "written"):
            yield "nothing changed", "rotate exits 0, and the passwords are those from before it ran"
