"""Never change what the pods trust in one step, and never replace a certificate that is not ours."""

from collections.abc import Iterator
from dataclasses import replace

from cryptography import x509

from psmdb_reconciler.model import our_ca, pki
from psmdb_reconciler.model.actions import WriteCertificate, WriteSecret
from psmdb_reconciler.model.findings import Code, Finding, blocked, pending, warning
from psmdb_reconciler.model.guards import other_sites, ownership
from psmdb_reconciler.model.sites import CA_IS_ELSEWHERE, COPY_FROM_MAIN_SITE, written_here
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.psmdb.objects import CONFIG_MAP, PREFIX, Obj, dig, name_of, text
from psmdb_reconciler.psmdb.references import needs_pbm_certificate
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.psmdb.tls import SSL_INTERNAL_HASH, pod_annotation
from psmdb_reconciler.suppliers.cert_manager import CERT_MANAGER_NAME, issuer_named_by, issuer_of

_TO_CHANGE_ISSUER = 'To change the issuer in stages, also set psmdb-reconciler/change-issuer to "true".'


def not_issued(snapshot: Snapshot, reason: str, advice: str, command: str = "") -> Finding:
    name = snapshot.cluster.ssl_secret
    message = f"Secret {name} was not issued: {reason}."
    return blocked(Code.CertificateNotIssued, f"Secret/{name}", message, advice, command)


def not_ours(snapshot: Snapshot, name: str) -> Finding:
    secret = snapshot.secret(name) if name == snapshot.cluster.ssl_secret else None
    if secret and (former := _our_issuer(snapshot, secret)) not in ("", snapshot.asked.tls_issuer):
        reason = f"its certificate is ours, from {former}, and another issuer would swap the CA in one step"
        advice = f"{_TO_CHANGE_ISSUER} To keep this one, and have it renewed:"
        return not_issued(snapshot, reason, advice, snapshot.annotate("tls-issuer", former))
    advice = f"Remove psmdb-reconciler/tls-issuer to keep it. {_TO_CHANGE_ISSUER}"
    return not_issued(snapshot, f"Secret {name} exists and is not ours", advice)


def _our_issuer(snapshot: Snapshot, ssl: Secret) -> str:
    """The value of tls-issuer under which we had this issued, or ""."""
    if our_ca.is_our_certificate(snapshot, ssl):
        return "builtin"
    requested = text(ssl.annotations, CERT_MANAGER_NAME).startswith(f"{snapshot.cluster.name}-reconciler-ssl")
    return issuer_at_this_site(snapshot, ssl) if requested else ""


def no_ca_of_its_own(snapshot: Snapshot) -> Finding:
    return not_issued(snapshot, "this site is unmanaged, and only the main site may make a CA", COPY_FROM_MAIN_SITE)


def rotation_waits(ssl: Secret, reason: str) -> Finding:
    advice = f"Give clients the current ca.crt of {ssl.name}."
    return pending(Code.CaRotationInProgress, ssl.ref, f"The CA is being rotated: {reason}.", advice)


def refusals(snapshot: Snapshot, action: WriteSecret | WriteCertificate) -> Iterator[Finding]:
    if shared := ownership.shared_tls_secret(snapshot):
        yield shared
    ssl = snapshot.secret(snapshot.cluster.ssl_secret)
    if isinstance(action, WriteCertificate):
        yield from _certificate(snapshot, action, ssl)
        return
    if snapshot.cluster.unmanaged and isinstance(action.recipe, our_ca.NewAuthority):
        yield no_ca_of_its_own(snapshot)
    if ssl is None:
        yield from first_issue(snapshot, signer_of(action))
    elif not our_ca.is_our_certificate(snapshot, ssl):
        yield not_ours(snapshot, ssl.name)
    else:
        yield from ownership.refusals(snapshot, ssl.name, Use.TLS, ["the certificate"])
        yield from (_ssl_change if action.use == Use.TLS else _ca_change)(snapshot, action, ssl)
    yield from ownership.refusals(snapshot, action.name, action.use, action.keys)


def signer_of(write: WriteSecret) -> x509.Certificate | None:
    return write.recipe.signer.certificate if isinstance(write.recipe, our_ca.NewLeaf) else None


def first_issue(snapshot: Snapshot, signer: x509.Certificate | None) -> Iterator[Finding]:
    cluster = snapshot.cluster
    for name in cluster.tls_secrets:
        if snapshot.secret(name):
            yield not_ours(snapshot, name)
    if certificate := snapshot.certificate_for(cluster.ssl_secret):
        yield not_issued(snapshot, f"Certificate {name_of(certificate)} targets it", "Mend or delete that Certificate.")
    yield from ownership.refusals(snapshot, cluster.ssl_secret, Use.TLS, ["the certificate"])
    if signer and _pods_trust(snapshot, signer):
        return
    if our_ca.running_sets(snapshot):
        reason = "pods may be running, and a CA that they are not known to trust would cut them off"
        yield not_issued(snapshot, reason, "Put the original Secret back, or pause the cluster first.")
    if not snapshot.asked.tls_issuer and (evidence := snapshot.data_evidence):
        reason = f"{evidence}, and its clients may trust only the old CA"
        yield not_issued(snapshot, reason, "If a new CA is fine:", snapshot.annotate("tls-issuer", "builtin"))


def _pods_trust(snapshot: Snapshot, signer: x509.Certificate) -> bool:
    """With the Secret gone, only the record of what the pods last ran with can tell; that our CA exists cannot."""
    record, running = our_ca.recorded_trust(snapshot), our_ca.running_sets(snapshot)
    # We never issue an ssl-internal.
    if any(pod_annotation(obj, SSL_INTERNAL_HASH) for obj in running):
        return False
    # Where nothing was recorded, the annotation is a person's word that this CA is the cluster's.
    declared = snapshot.asked.tls_issuer == "builtin"
    if record is None:
        return declared

    def unchanged(obj: Obj) -> bool:
        generation = record.generations.get(name_of(obj))
        return declared if generation is None else generation == dig(obj, "metadata", "generation")

    return our_ca.serial(signer) in record.serials and all(map(unchanged, running))


def _ssl_change(snapshot: Snapshot, write: WriteSecret, ssl: Secret) -> Iterator[Finding]:
    signer, leaf, before = signer_of(write), our_ca.pair(ssl, "tls"), our_ca.certificates(ssl, "ca.crt")
    after = pki.load_certificates(write.data["ca.crt"]) if "ca.crt" in write.data else before
    swaps = signer and leaf and not pki.signed_by(leaf.certificate, signer)
    drops = any(each not in after for each in before)
    if (signer and (signer not in before or signer not in after)) or (
        drops and not (leaf and pki.chain_to([leaf.certificate], after))
    ):
        yield not_issued(snapshot, "the pods would not trust each other's certificates", "Please report this.")
    if signer and swaps:
        yield from until_trusted(snapshot, ssl, signer)
    if drops:
        yield from until_issued(snapshot, ssl, after)
    if leaf and drops and (issuers := pki.chain_to([leaf.certificate], after)):
        yield from other_sites.until_confirmed(snapshot, "issue", issuers[-1])


def until_issued(snapshot: Snapshot, ssl: Secret, after: list[x509.Certificate]) -> Iterator[Finding]:
    """Until nothing here shows a certificate from a CA that is about to be dropped."""
    yield from _until_rolled(snapshot, ssl)
    if snapshot.asked.rotate_ca_hold:
        yield _held(snapshot, ssl, "the old CA is still trusted")
    yield from _pbm_cut_off(snapshot, ssl, our_ca.certificates(ssl, "ca.crt"), after)


def _held(snapshot: Snapshot, ssl: Secret, stage: str) -> Finding:
    waits = rotation_waits(ssl, f"rotate-ca-hold holds it, and {stage}")
    command = snapshot.kubectl("annotate psmdb", snapshot.cluster.name, f"{PREFIX}rotate-ca-hold-")
    return replace(waits, advice=f"Once every client has the current ca.crt of {ssl.name}:", command=command)


def _pbm_cut_off(
    snapshot: Snapshot, ssl: Secret, before: list[x509.Certificate], after: list[x509.Certificate]
) -> Iterator[Finding]:
    name = snapshot.cluster.pbm_secret
    in_use = needs_pbm_certificate(snapshot.cluster, snapshot.versions)
    chain = our_ca.certificates(snapshot.secret(name), "tls.crt") if in_use else []
    if chain and pki.chain_to(chain, before) and not pki.chain_to(chain, after):
        waits = rotation_waits(ssl, f"the backup agent's certificate in Secret {name} is still from the old CA")
        yield replace(waits, advice=f"Reissue it under the new CA, or delete Secret {name} to have ours.")


def _ca_change(snapshot: Snapshot, write: WriteSecret, ssl: Secret) -> Iterator[Finding]:
    if not write.asked and our_ca.ca_may_be_elsewhere(snapshot, ssl):
        yield warning(Code.CertificateNotIssued, write.ref, f"The CA of {ssl.name} is not here.", CA_IS_ELSEWHERE)
    # A successor may appear at any time. Each later stage rests on the pods having the one before.
    if write.base and write.data:
        for signer in pki.load_certificates(write.data.get("ca.crt", b"")):
            yield from until_trusted(snapshot, ssl, signer)
        yield from _until_rolled(snapshot, ssl)


def until_trusted(snapshot: Snapshot, ssl: Secret, signer: x509.Certificate) -> Iterator[Finding]:
    """Until every member, here and elsewhere, accepts a certificate from this CA."""
    internal = snapshot.secret(snapshot.cluster.ssl_internal_secret)
    if internal and signer not in our_ca.certificates(internal, "ca.crt"):
        waits = rotation_waits(ssl, f"Secret {internal.name}, which is not ours to write, does not trust the new CA")
        yield replace(waits, advice=f"Add the CAs in {ssl.name} to the ca.crt of {internal.name}.")
    yield from _until_rolled(snapshot, ssl)
    leaf = our_ca.certificates(ssl, "tls.crt")
    # Once the members have it, a renewal from that CA is no new stage.
    if snapshot.asked.rotate_ca_hold == "trust" and not (leaf and pki.chain_to(leaf, [signer])):
        yield _held(snapshot, ssl, "both CAs are trusted")
    if snapshot.asked.publish_ca:
        name = snapshot.cluster.bundle_config_map
        if signer not in pki.load_certificates(text(snapshot.source.get(CONFIG_MAP, name), "data", "ca.crt").encode()):
            yield rotation_waits(ssl, f"ConfigMap {name} does not have the new CA yet")
    yield from other_sites.until_confirmed(snapshot, "trust", signer)


def _until_rolled(snapshot: Snapshot, ssl: Secret) -> Iterator[Finding]:
    if behind := our_ca.not_rolled(snapshot, ssl):
        yield rotation_waits(ssl, f"StatefulSet {', '.join(behind)} has not finished rolling to {ssl.name}")


def issuer_at_this_site(snapshot: Snapshot, secret: Secret) -> str:
    """A copy names an issuer at another site, and the one of that name here may have another CA."""
    return issuer_of(secret) if written_here(secret) or not snapshot.cluster.spans_sites else ""


def _certificate(snapshot: Snapshot, write: WriteCertificate, ssl: Secret | None) -> Iterator[Finding]:
    issuer = issuer_named_by(write.obj)
    if write.base is None:
        # A Secret that only lost its Certificate keeps its CA.
        if (
            ssl is None
            or issuer_at_this_site(snapshot, ssl) != issuer
            or snapshot.certificate_for(snapshot.cluster.ssl_secret)
        ):
            yield from first_issue(snapshot, None)
        return
    if not our_ca.has_our_label(write.base):
        yield not_issued(snapshot, f"Certificate {write.name} is not ours", "Mend or delete that Certificate.")
    if issuer and issuer != issuer_named_by(write.base) and (ssl or our_ca.running_sets(snapshot)):
        reason = "another issuer would swap the CA in one step, under pods that trust only the old one"
        yield not_issued(snapshot, reason, f"Restore the annotation. {_TO_CHANGE_ISSUER}")
