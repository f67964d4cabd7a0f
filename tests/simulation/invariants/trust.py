"""No write of the product's cuts off a member or a client."""

from tests.simulation.invariants.groups import ON_CHANGE
from tests.simulation.world.api import PREFIX, annotations_of
from tests.simulation.world.certificates import signer_in
from tests.simulation.world.names import SSL


def _swaps_tls(change):
    return change.site.running and change.before.tls and change.after.tls and change.before.tls != change.after.tls


@ON_CHANGE
def members_go_on_trusting_each_other(simulation, change):
    if _swaps_tls(change):
        before, after = change.before.tls, change.after.tls
        running = {member.tls for member in change.site.running}
        if all(map(before.gets_on_with, running | {before})) and not all(map(after.gets_on_with, running)):
            yield change.name, f"after {change.process.name}'s write, a restarted member cannot join the others"


@ON_CHANGE
def client_certificates_stay_accepted(simulation, change):
    shown = change.site.client_certificate
    if (
        _swaps_tls(change)
        and signer_in(change.before.tls.client_cas, shown)
        and not signer_in(change.after.tls.client_cas, shown)
    ):
        yield "client CA", f"{change.process.name}'s write to {change.name} drops the CA of a client's certificate"


@ON_CHANGE
def a_new_ca_serves_only_when_asked_for(simulation, change):
    if not _swaps_tls(change):
        return
    site, tenant, before, after = change.site, change.tenant, change.before.tls, change.after.tls
    if signer_in(before.server_cas, before.server) in (None, signer_in(after.server_cas, after.server)):
        return
    simulation.reached["certificate from a new CA"] += 1
    # That answers a request, even if the person later goes back to the earlier issuer.
    tenant.wants_ca_other_than = None
    hold = site.asked("rotate-ca-hold")
    # With no record of a rotate-ca value, fix takes it as a request.
    asked = tenant.new_cas_asked_for or hold == "issue" or (change.process.name == "fix" and site.asked("rotate-ca"))
    cuts_off = signer_in(site.clients_trust, before.server) and not signer_in(site.clients_trust, after.server)
    if cuts_off and (hold == "trust" or not asked):
        yield "held" if hold == "trust" else "unasked", f"{change.process.name} served a CA that the clients lack"
    tenant.new_cas_asked_for = max(tenant.new_cas_asked_for - 1, 0)
    site.clients_trust = after.server_cas


@ON_CHANGE
def a_later_certificate_is_left_alone(simulation, change):
    tenant, supplied = change.tenant, change.tenant.supplied_since_issuer_change
    if _swaps_tls(change) and change.before.tls.server == supplied != change.after.tls.server:
        yield "change-issuer left set", f"{change.process.name} replaced a certificate that a person applied"
    if PREFIX + "issuer-change" in annotations_of(change.site.get("secrets", SSL)):
        tenant.changing_issuer = True
    elif tenant.changing_issuer:
        simulation.reached["change of issuer finished"] += 1
        tenant.changing_issuer, tenant.issuer_change_ended = False, True
