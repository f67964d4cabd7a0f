"""When the members may take each stage of ladder.py: in a CA's rotation, a change of issuer, or a Secret's deletion."""

from collections.abc import Iterator

from cryptography import x509

from ..model.actions import DeleteSecret, WriteSecret
from ..model.findings import Code, Finding, pending
from ..model.snapshot import Snapshot
from ..psmdb.kinds import CONFIG_MAP
from ..psmdb.objects import PREFIX, text
from ..psmdb.references import needs_pbm_certificate
from ..psmdb.secret import Secret
from . import ca_consent, ca_waits, our_ca, pki
from .actions import REPORT_THIS, not_issued
from .issuer_stages import added_for_clients
from .ladder import Stage
from .our_ca import cas_in, chain_in


def new_certificate(snapshot: Snapshot, write: WriteSecret, ssl: Secret) -> Iterator[Finding]:
    """For every write to a TLS Secret that exists, whatever its stage. `refusals` says when a CA may leave."""
    signer = our_ca.signer_of(write)
    if signer is None and "tls.crt" not in write.data:
        return
    chain = [signer] if signer else pki.load_certificates(write.data["tls.crt"])
    before = pki.chain_to(chain, cas_in(write.base)) if chain else []
    if not (before and pki.chain_to(chain, our_ca.bundle_after(write))):
        yield not_issued(snapshot, "the pods would not trust each other's certificates", REPORT_THIS)
        return
    # Where the Secret has no certificate that works, no pod can roll until it gets one.
    shown = chain_in(ssl) if our_ca.pair(ssl, "tls") else []
    if shown and not pki.chain_to(shown, before[-1:]):
        yield from until_members_may_move(snapshot, ssl, before[-1])
    # Members judge each other by the CAs of the ssl-internal that they started with.
    if write.base and write.name != ssl.name:
        yield from until_rolled(snapshot, our_ca.not_started_with(snapshot, ssl, write.base))


def until_members_may_move(snapshot: Snapshot, ssl: Secret, new_ca: x509.Certificate) -> Iterator[Finding]:
    if ca_consent.lacks_consent(snapshot, ssl, new_ca):
        yield ca_consent.held(snapshot, ssl, new_ca)
    yield from until_trusted(snapshot, ssl, new_ca)


def until_trusted(snapshot: Snapshot, ssl: Secret, signer: x509.Certificate) -> Iterator[Finding]:
    """Until every member, here and elsewhere, accepts a certificate from this CA."""
    chain = chain_in(ssl)
    # The hold comes first, so that no other wait runs out meanwhile. A renewal from the members' CA is no new stage.
    if snapshot.asked.rotate_ca_hold == "trust" and not pki.chain_to(chain, [signer]):
        yield _on_hold(snapshot, "both CAs are trusted")
    internal = snapshot.ssl_internal
    if internal and signer not in cas_in(internal):
        reason = f"Secret {internal.name}, which is not ours to write, does not trust the new CA"
        advice = f"Add the CAs in {ssl.name} to the ca.crt of {internal.name}."
        yield ca_waits.for_a_person(snapshot, ca_waits.waits(snapshot, reason, advice))
    yield from until_rolled(snapshot, our_ca.not_rolled(snapshot, ssl))
    if in_doubt := our_ca.started_before_our_write(snapshot, ssl):
        reason = f"pod {in_doubt[0]} may have started while {ssl.name} lacked the new CA, and nothing will restart it"
        wait = ca_waits.waits(
            snapshot, reason, "Have it made again:", command=snapshot.kubectl("delete pod", in_doubt[0])
        )
        yield ca_waits.for_a_person(snapshot, wait)
    if snapshot.asked.publish_ca:
        name = snapshot.cluster.bundle_config_map
        if signer not in pki.load_certificates(text(snapshot.source.get(CONFIG_MAP, name), "data", "ca.crt").encode()):
            advice = f"See why it was not written, or remove {PREFIX}publish-ca."
            wait = ca_waits.waits(snapshot, f"ConfigMap {name} does not have the new CA yet", advice)
            yield ca_waits.for_a_program(snapshot, wait, ca_waits.last_step(snapshot))
    yield from _until_confirmed(snapshot, "trust", signer)


def refusals(snapshot: Snapshot, action: WriteSecret | DeleteSecret) -> Iterator[Finding]:
    """For every action that removes trust, whatever its stage."""
    ssl, changed = snapshot.ssl, action.base
    if ssl is None or changed is None or (isinstance(action, DeleteSecret) and changed.name == ssl.name):
        yield not_issued(snapshot, "the members would be left without a certificate", "Put the ssl Secret back.")
        return
    # Without ssl-internal, mongod verifies its clients against the CAs of ssl.
    after = cas_in(ssl) if isinstance(action, DeleteSecret) else our_ca.bundle_after(action)
    yield from _members_cut_off(snapshot, (ssl, changed), after)
    yield from _clients_cut_off(snapshot, changed, after)
    if snapshot.asked.rotate_ca_hold:
        yield _on_hold(snapshot, "the old CA is still trusted")
    if isinstance(action, DeleteSecret):
        yield from until_rolled(snapshot, our_ca.not_given(snapshot, ssl, changed))
    else:
        yield from until_rolled(snapshot, our_ca.not_rolled(snapshot, ssl))
    yield from _backup_agents_cut_off(snapshot, cas_in(changed), after)
    if in_use := our_ca.authority_in_use(ssl):
        yield from _until_confirmed(snapshot, "issue", in_use)


def _members_cut_off(snapshot: Snapshot, shown: tuple[Secret, ...], after: list[x509.Certificate]) -> Iterator[Finding]:
    for secret in shown:
        if not pki.chain_to(chain_in(secret), after):
            reason = f"the pods would not trust each other's certificates, as that in Secret {secret.name}"
            yield not_issued(snapshot, reason, "Put a certificate from the new CA there.")


def _clients_cut_off(snapshot: Snapshot, changed: Secret, after: list[x509.Certificate]) -> Iterator[Finding]:
    """Only a CA that issued for the members is ours to retire."""
    ours = our_ca.all_our_cas(snapshot)
    for authority in added_for_clients(snapshot, changed):
        if authority not in (*after, *ours):
            reason = f"clients with a certificate from {authority.subject.rfc4514_string()} could no longer log in"
            yield not_issued(snapshot, reason, f"Remove that CA from Secret {changed.name}, if nobody needs it.")


def _backup_agents_cut_off(
    snapshot: Snapshot, before: list[x509.Certificate], after: list[x509.Certificate]
) -> Iterator[Finding]:
    name = snapshot.cluster.pbm_secret
    in_use = needs_pbm_certificate(snapshot.cluster, snapshot.versions)
    chain = chain_in(snapshot.secret(name)) if in_use else []
    if pki.chain_to(chain, before) and not pki.chain_to(chain, after):
        reason = f"the backup agent's certificate in Secret {name} is still from the old CA"
        advice = f"Reissue it under the new CA, or delete Secret {name} to have ours."
        yield ca_waits.for_a_person(snapshot, ca_waits.waits(snapshot, reason, advice))


def until_rolled(snapshot: Snapshot, behind: list[str]) -> Iterator[Finding]:
    if behind:
        name = snapshot.cluster.ssl_secret
        reason = f"StatefulSet {', '.join(behind)} has not finished rolling to {name}"
        advice = (
            f"Give clients the current ca.crt of {name}. If this stays, look at the operator and the pods;"
            " with updateStrategy OnDelete, restart them yourself, one at a time."
        )
        yield ca_waits.for_the_pods(snapshot, ca_waits.waits(snapshot, reason, advice))


def _until_confirmed(snapshot: Snapshot, stage: Stage, new_ca: x509.Certificate) -> Iterator[Finding]:
    """The value of other-sites-have names the CA, so that one left from an earlier rotation counts for nothing."""
    cluster, tag = snapshot.cluster, our_ca.tag(new_ca)
    if not cluster.spans_sites or snapshot.asked.other_sites_have in (f"{stage}-{tag}", f"issue-{tag}"):
        return
    wanted = "trusts the new CA" if stage == "trust" else "has a certificate from the new CA"
    message = f"The CA's rotation waits for your word that every member and backup agent at the other sites {wanted}."
    advice = "Bring them to this stage, as in docs/guides/sites.md. Once all their pods have restarted:"
    command = snapshot.annotate("other-sites-have", f"{stage}-{tag}")
    wait = pending(Code.OtherSitesUnconfirmed, f"Secret/{cluster.ssl_secret}", message, advice, command=command)
    yield ca_waits.for_a_person(snapshot, wait)


def _on_hold(snapshot: Snapshot, stage: str) -> Finding:
    advice = f"Once every client has the current ca.crt of {snapshot.cluster.ssl_secret}:"
    command = snapshot.annotate("rotate-ca-hold", None)
    wait = ca_waits.waits(snapshot, f"rotate-ca-hold holds it, and {stage}", advice, command=command)
    return ca_waits.until_expiry(snapshot, wait)
