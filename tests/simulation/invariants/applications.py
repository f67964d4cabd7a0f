"""No published login stops working while someone known holds it, and no new CA cuts such a holder off."""

from tests.simulation.invariants.groups import ON_API_WRITE, ON_CHANGE
from tests.simulation.world.api import RESTORES, decoded
from tests.simulation.world.applications import OUTSIDER, PAIRED
from tests.simulation.world.certificates import parsed
from tests.simulation.world.names import BINDING, PAIR, PAIRED_USERS, PAIRING, SSL, SSL_INTERNAL


def _known(site):
    return [workload for workload in site.workloads.values() if workload.can_be_known]


def _login_in(data):
    return (data or {}).get("username"), (data or {}).get("password")


@ON_CHANGE
def no_held_login_stops_working(simulation, change):
    if not change.alters(PAIR):
        return
    before, after = change.before.secrets.get(PAIR, {}), change.after.secrets[PAIR]
    replaced = {(user.encode(), before.get(key)) for user, key in PAIRED_USERS.items() if before.get(key) != after[key]}
    if _login_in(change.site.data(BINDING)) in replaced:
        yield "published", f"{change.process.name} replaced the password that the application's Secret has"
    for workload in _known(change.site):
        if workload.login in replaced:
            yield workload.name, f"{change.process.name} replaced the password that {workload.name} holds"
    simulation.reached["paired password replaced"] += 1


@ON_CHANGE
def only_a_login_that_works_is_published(simulation, change):
    before, after = (_login_in(view.secrets.get(BINDING)) for view in (change.before, change.after))
    site = change.site
    if before == after or site.accepts(site.home, after):
        return
    # With no probe, or with the servers down, only the operator's note tells.
    has_probe = simulation.shape.login_probe and change.process.name != "fix" and "none" not in change.process.arguments
    could_ask = has_probe and site.is_up(site.home) and not site.spec("pause") and not site.unfinished(RESTORES)
    if could_ask or (before[0] and before[0] != after[0]):
        yield change.process.name, "the application's Secret got a login that MongoDB rejects"


@ON_CHANGE
def an_application_gets_no_members_identity(simulation, change):
    binding = change.after.secrets.get(BINDING, {}) if change.alters(BINDING) else {}
    members = [change.after.secrets[name] for name in (SSL, SSL_INTERNAL) if name in change.after.secrets]
    keys = {
        certificate.public_key().public_numbers()
        for data in members
        for certificate in parsed(data.get("tls.crt", b""))
    }
    for certificate in parsed(binding.get("tls.crt", b""))[:1]:
        if (
            "O=PSMDB" in certificate.subject.rfc4514_string().split(",")
            or certificate.public_key().public_numbers() in keys
        ):
            yield "member", "the application's Secret has a certificate that passes for a member's"


@ON_CHANGE
def no_new_ca_cuts_off_an_application(simulation, change):
    before, after, site = change.before.tls, change.after.tls, change.site
    if not (site.running and before and after) or before == after:
        return
    is_declared = site.asked("applications") == PAIRING
    for workload in _known(site):
        # Only a connection that bears its Secret's name shows which CAs an outsider has.
        is_seen = workload.name != OUTSIDER or simulation.shape.login_probe or change.process.name == "fix"
        if not is_seen or (workload.name in PAIRED and not is_declared):
            continue
        has_expired = parsed(before.server)[0].not_valid_after_utc.timestamp() < simulation.world.clock.seconds + 86400
        if workload.verifies(before) and not workload.verifies(after) and not has_expired:
            yield f"CA of {workload.name}", f"{change.process.name} served a CA that {workload.name} lacks"
        if workload.is_let_in_by(before) and not workload.is_let_in_by(after):
            yield (
                f"certificate of {workload.name}",
                f"{change.process.name} dropped the CA of {workload.name}'s certificate",
            )


@ON_API_WRITE
def an_applications_proof_is_true(simulation, tenant, write, before, after):
    if write.plural == "secrets" and write.name == BINDING and before and after:
        old, new = (_login_in(decoded(secret)) for secret in (before, after))
        tenant.unpublished_login = old if old[0] != new[0] else tenant.unpublished_login
    if write.plural == "events" and after["reason"] == "ApplicationProven" and not simulation.caller().disturbed:
        site = tenant.site
        if tenant.unpublished_login and site.accepts(site.home, tenant.unpublished_login):
            yield "old login works", "an application's rotation is proven, and its old login still works"
