"""When a CA may leave what the pods trust: in a CA's rotation, in a change of issuer, or with a deleted Secret."""

from collections.abc import Iterator

from cryptography import x509

from psmdb_reconciler.certificates import ca_waits, our_ca, pki
from psmdb_reconciler.certificates.guards import not_issued, on_hold, until_confirmed, until_rolled
from psmdb_reconciler.certificates.issuer_stages import added_for_clients
from psmdb_reconciler.model.actions import DeleteSecret, WriteSecret
from psmdb_reconciler.model.findings import Finding
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.references import needs_pbm_certificate
from psmdb_reconciler.psmdb.secret import Secret


def refusals(snapshot: Snapshot, action: WriteSecret | DeleteSecret) -> Iterator[Finding]:
    """For every action that removes trust, whatever its stage."""
    ssl, changed = snapshot.ssl, action.base
    if ssl is None or changed is None or (isinstance(action, DeleteSecret) and changed.name == ssl.name):
        yield not_issued(snapshot, "the members would be left without a certificate", "Put the ssl Secret back.")
        return
    # Without ssl-internal, mongod verifies its clients against the CAs of ssl.
    after = our_ca.certificates(ssl, "ca.crt") if isinstance(action, DeleteSecret) else our_ca.bundle_after(action)
    yield from _members_cut_off(snapshot, (ssl, changed), after)
    yield from _clients_cut_off(snapshot, changed, after)
    if snapshot.asked.rotate_ca_hold:
        yield on_hold(snapshot, "the old CA is still trusted")
    if isinstance(action, DeleteSecret):
        yield from until_rolled(snapshot, our_ca.not_given(snapshot, ssl, changed))
    else:
        yield from until_rolled(snapshot, our_ca.not_rolled(snapshot, ssl))
    yield from _backup_agents_cut_off(snapshot, our_ca.certificates(changed, "ca.crt"), after)
    if in_use := our_ca.authority_in_use(ssl):
        yield from until_confirmed(snapshot, "issue", in_use)


def _members_cut_off(snapshot: Snapshot, shown: tuple[Secret, ...], after: list[x509.Certificate]) -> Iterator[Finding]:
    for secret in shown:
        chain = our_ca.certificates(secret, "tls.crt")
        if not (chain and pki.chain_to(chain, after)):
            reason = f"the pods would not trust each other's certificates, as that in Secret {secret.name}"
            yield not_issued(snapshot, reason, "Put a certificate from the new CA there.")


def _clients_cut_off(snapshot: Snapshot, changed: Secret, after: list[x509.Certificate]) -> Iterator[Finding]:
    """Only a CA that issued for the members is ours to retire."""
    ours = our_ca.certificates(snapshot.our_ca, "ca.crt", "next.crt", "retired.crt")
    for authority in added_for_clients(snapshot, changed):
        if authority not in (*after, *ours):
            reason = f"clients with a certificate from {authority.subject.rfc4514_string()} could no longer log in"
            yield not_issued(snapshot, reason, f"Remove that CA from Secret {changed.name}, if nobody needs it.")


def _backup_agents_cut_off(
    snapshot: Snapshot, before: list[x509.Certificate], after: list[x509.Certificate]
) -> Iterator[Finding]:
    name = snapshot.cluster.pbm_secret
    in_use = needs_pbm_certificate(snapshot.cluster, snapshot.versions)
    chain = our_ca.certificates(snapshot.secret(name), "tls.crt") if in_use else []
    if chain and pki.chain_to(chain, before) and not pki.chain_to(chain, after):
        reason = f"the backup agent's certificate in Secret {name} is still from the old CA"
        advice = f"Reissue it under the new CA, or delete Secret {name} to have ours."
        yield ca_waits.for_a_person(snapshot, ca_waits.waits(snapshot, reason, advice))
