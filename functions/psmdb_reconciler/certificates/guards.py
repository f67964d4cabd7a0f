"""Never change what the pods trust in one step, and never replace a certificate that is not ours."""

from collections.abc import Iterator
from typing import Literal

from cryptography import x509

from psmdb_reconciler.certificates import ca_consent, ca_waits, our_ca, pki
from psmdb_reconciler.certificates.actions import WriteCertificate
from psmdb_reconciler.certificates.issuer_stages import is_answered, is_applied_over
from psmdb_reconciler.certificates.notes import PODS_TRUST, SERVED_BY
from psmdb_reconciler.certificates.our_ca import CA_IS_ELSEWHERE
from psmdb_reconciler.model import ownership
from psmdb_reconciler.model.actions import WriteSecret
from psmdb_reconciler.model.findings import Code, Finding, blocked, pending, warning
from psmdb_reconciler.model.sites import COPY_FROM_MAIN_SITE, written_here
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.suggestions import yaml_patch
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.psmdb.kinds import CONFIG_MAP
from psmdb_reconciler.psmdb.objects import PREFIX, Obj, dig, name_of, text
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
    if secret and is_answered(snapshot):
        reason = f"Secret {name} is not ours, and came after change-issuer was acted on"
        advice = "To keep it, remove psmdb-reconciler/tls-issuer and change-issuer. To replace it too, in stages:"
        return not_issued(
            snapshot, reason, advice, snapshot.kubectl("delete secret", snapshot.cluster.issuer_answer_secret)
        )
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


def refusals(snapshot: Snapshot, action: WriteSecret | WriteCertificate) -> Iterator[Finding]:
    if shared := shared_tls_secret(snapshot):
        yield shared
    ssl = snapshot.ssl
    if isinstance(action, WriteCertificate):
        yield from _certificate(snapshot, action, ssl)
        return
    if snapshot.cluster.unmanaged and isinstance(action.recipe, our_ca.NewAuthority):
        yield no_ca_of_its_own(snapshot)
    if ssl is None:
        yield from first_issue(snapshot, signer_of(action))
        yield from _return_under_another_ca(snapshot, action)
    elif not our_ca.is_our_certificate(snapshot, ssl):
        yield not_ours(snapshot, ssl.name)
    else:
        yield from ownership.refusals(snapshot, ssl.name, Use.TLS, ["the certificate"])
        yield from (new_certificate if action.use == Use.TLS else _ca_change)(snapshot, action, ssl)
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
    if snapshot.workloads_with_pods:
        reason = "pods may be running, and a CA that they are not known to trust would cut them off"
        yield not_issued(snapshot, reason, "Put the original Secret back, or pause the cluster first.")
    if not snapshot.asked.tls_issuer and (evidence := snapshot.data_evidence):
        reason = f"{evidence}, and its clients may trust only the old CA"
        yield not_issued(snapshot, reason, "If a new CA is fine:", snapshot.annotate("tls-issuer", "builtin"))


def _return_under_another_ca(snapshot: Snapshot, write: WriteSecret) -> Iterator[Finding]:
    """A deleted ssl Secret must not skip the stages, the hold and the consent that its reissue would have met."""
    signer, served_by = signer_of(write), snapshot.recall(SERVED_BY)
    if signer is None or not served_by or served_by == our_ca.serial(signer):
        return
    if snapshot.workloads_with_pods and served_by not in map(our_ca.serial, our_ca.bundle_after(write)):
        reason = "the pods run with a certificate from a CA that is not kept, and restarted ones would refuse them"
        yield not_issued(snapshot, reason, "Put the original Secret back, or pause the cluster first.")
    cluster = snapshot.cluster
    # Unless it is held, the operator fills the gap with a CA that not even the members trust.
    if not cluster.signs_no_certificates and snapshot.gate_holds("tls", cluster.ssl_secret) is False:
        return
    reason = "the members' last certificate was from another CA, and their clients may trust only that one"
    advice = f"Put the original Secret back, or give every client the ca.crt of {cluster.our_ca_secret}. Then:"
    if ca_consent.lacks_consent_without_ssl(snapshot, served_by):
        yield not_issued(snapshot, reason, advice, ca_consent.consent_command(snapshot, None, signer))
    if snapshot.asked.rotate_ca_hold == "trust":
        yield not_issued(snapshot, reason, advice, snapshot.annotate("rotate-ca-hold", "issue"))


def _pods_trust(snapshot: Snapshot, signer: x509.Certificate) -> bool:
    """With the Secret gone, only the record of what the pods last ran with can tell; that our CA exists cannot."""
    record, running = snapshot.recall(PODS_TRUST), snapshot.workloads_with_pods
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


def new_certificate(snapshot: Snapshot, write: WriteSecret, ssl: Secret) -> Iterator[Finding]:
    """For every write to a TLS Secret that exists, whatever its stage. trust.py says when a CA may leave."""
    signer = signer_of(write)
    if signer is None and "tls.crt" not in write.data:
        return
    chain = [signer] if signer else pki.load_certificates(write.data["tls.crt"])
    before = pki.chain_to(chain, our_ca.certificates(write.base, "ca.crt")) if chain else []
    if not (before and pki.chain_to(chain, our_ca.bundle_after(write))):
        yield not_issued(snapshot, "the pods would not trust each other's certificates", "Please report this.")
        return
    # Where the Secret has no certificate that works, no pod can roll until it gets one.
    shown = our_ca.certificates(ssl, "tls.crt") if our_ca.pair(ssl, "tls") else []
    if shown and not pki.chain_to(shown, before[-1:]):
        yield from _until_members_may_move(snapshot, ssl, before[-1])
    # Members judge each other by the CAs of the ssl-internal that they started with.
    if write.base and write.name != ssl.name:
        yield from until_rolled(snapshot, our_ca.not_started_with(snapshot, ssl, write.base))


def on_hold(snapshot: Snapshot, stage: str) -> Finding:
    cluster = snapshot.cluster
    advice = f"Once every client has the current ca.crt of {cluster.ssl_secret}:"
    command = snapshot.annotate("rotate-ca-hold", None)
    return ca_waits.until_expiry(
        snapshot, ca_waits.waits(snapshot, f"rotate-ca-hold holds it, and {stage}", advice, command)
    )


def _ca_change(snapshot: Snapshot, write: WriteSecret, ssl: Secret) -> Iterator[Finding]:
    if not write.asked and our_ca.ca_may_be_elsewhere(snapshot, ssl):
        yield warning(Code.CertificateNotIssued, write.ref, f"The CA of {ssl.name} is not here.", CA_IS_ELSEWHERE)
    # A successor may appear at any time. Each later stage rests on the pods having the one before.
    if write.base and write.data.keys() - {our_ca.CLIENTS_CAS}:
        for signer in pki.load_certificates(write.data.get("ca.crt", b"")):
            yield from _until_members_may_move(snapshot, ssl, signer)
        yield from until_rolled(snapshot, our_ca.not_rolled(snapshot, ssl))


def _until_members_may_move(snapshot: Snapshot, ssl: Secret, new_ca: x509.Certificate) -> Iterator[Finding]:
    if ca_consent.lacks_consent(snapshot, ssl, new_ca):
        yield ca_consent.held(snapshot, ssl, new_ca)
    yield from until_trusted(snapshot, ssl, new_ca)


def until_trusted(snapshot: Snapshot, ssl: Secret, signer: x509.Certificate) -> Iterator[Finding]:
    """Until every member, here and elsewhere, accepts a certificate from this CA."""
    cluster, leaf = snapshot.cluster, our_ca.certificates(ssl, "tls.crt")
    # The hold comes first, so that no other wait runs out meanwhile. A renewal from the members' CA is no new stage.
    if snapshot.asked.rotate_ca_hold == "trust" and not (leaf and pki.chain_to(leaf, [signer])):
        yield on_hold(snapshot, "both CAs are trusted")
    internal = snapshot.ssl_internal
    if internal and signer not in our_ca.certificates(internal, "ca.crt"):
        reason = f"Secret {internal.name}, which is not ours to write, does not trust the new CA"
        advice = f"Add the CAs in {ssl.name} to the ca.crt of {internal.name}."
        yield ca_waits.for_a_person(snapshot, ca_waits.waits(snapshot, reason, advice))
    yield from until_rolled(snapshot, our_ca.not_rolled(snapshot, ssl))
    if snapshot.asked.publish_ca:
        name = cluster.bundle_config_map
        if signer not in pki.load_certificates(text(snapshot.source.get(CONFIG_MAP, name), "data", "ca.crt").encode()):
            advice = f"See why it was not written, or remove {PREFIX}publish-ca."
            wait = ca_waits.waits(snapshot, f"ConfigMap {name} does not have the new CA yet", advice)
            yield ca_waits.for_a_program(snapshot, wait, ca_waits.last_step(snapshot))
    yield from until_confirmed(snapshot, "trust", signer)


def until_rolled(snapshot: Snapshot, behind: list[str]) -> Iterator[Finding]:
    if behind:
        name = snapshot.cluster.ssl_secret
        reason = f"StatefulSet {', '.join(behind)} has not finished rolling to {name}"
        advice = (
            f"Give clients the current ca.crt of {name}. If this stays, look at the operator and the pods;"
            " with updateStrategy OnDelete, restart them yourself, one at a time."
        )
        yield ca_waits.for_the_pods(snapshot, ca_waits.waits(snapshot, reason, advice))


def issuer_at_this_site(snapshot: Snapshot, secret: Secret) -> str:
    """A copy names an issuer at another site, and the one of that name here may have another CA."""
    is_local = written_here(secret) or not snapshot.cluster.spans_sites
    return issuer_of(secret) if is_local and not is_applied_over(secret) else ""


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
    if issuer and issuer != issuer_named_by(write.base) and (ssl or snapshot.workloads_with_pods):
        reason = "another issuer would swap the CA in one step, under pods that trust only the old one"
        yield not_issued(snapshot, reason, f"Restore the annotation. {_TO_CHANGE_ISSUER}")


def until_confirmed(
    snapshot: Snapshot, stage: Literal["trust", "issue"], new_ca: x509.Certificate
) -> Iterator[Finding]:
    """The word names the CA, so that one left from an earlier rotation counts for nothing."""
    cluster, tag = snapshot.cluster, our_ca.tag(new_ca)
    if not cluster.spans_sites or snapshot.asked.other_sites_have in (f"{stage}-{tag}", f"issue-{tag}"):
        return
    wanted = "trusts the new CA" if stage == "trust" else "has a certificate from the new CA"
    wait = pending(
        Code.OtherSitesUnconfirmed,
        f"Secret/{cluster.ssl_secret}",
        f"The CA's rotation waits for your word that every member and backup agent at the other sites {wanted}.",
        "Bring them to this stage, as in docs/sites.md. Once all their pods have restarted:",
        snapshot.annotate("other-sites-have", f"{stage}-{tag}"),
    )
    yield ca_waits.for_a_person(snapshot, wait)


def shared_tls_secret(snapshot: Snapshot) -> Finding | None:
    cluster = snapshot.cluster
    if not (others := snapshot.others_using(cluster.ssl_secret, Use.TLS)):
        return None
    return blocked(
        Code.SharedTlsSecret,
        f"Secret/{cluster.ssl_secret}",
        f"Secret {cluster.ssl_secret} is also a TLS Secret of {others[0].name}, so it is neither issued nor renewed.",
        "Give the newer cluster TLS Secrets of its own. If its pods already run, pause it first.",
        patch=yaml_patch("the newer cluster", {"spec": {"secrets": {"ssl": None, "sslInternal": None}}}),
    )
