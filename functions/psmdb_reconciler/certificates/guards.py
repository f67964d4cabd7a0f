"""Never replace a certificate that is not ours, and never issue one that the pods or clients may not trust."""

from collections.abc import Iterator

from cryptography import x509

from ..model import ownership
from ..model.actions import WriteSecret
from ..model.findings import Code, Finding, blocked, warning, yaml_patch
from ..model.sites import COPY_FROM_MAIN_SITE
from ..model.snapshot import Snapshot
from ..psmdb.objects import Obj, dig, name_of, text
from ..psmdb.references import Use
from ..psmdb.secret import Secret
from ..psmdb.tls import SSL_INTERNAL_HASH, pod_annotation
from ..suppliers.cert_manager import CERT_MANAGER_NAME, issuer_named_by
from . import ca_consent, our_ca, pki
from .actions import WriteCertificate, not_issued
from .issuer_stages import is_answered, issuer_at_this_site
from .ladder_guards import new_certificate, until_members_may_move, until_rolled
from .notes import PODS_TRUST, SERVED_BY

_RESTORE_OR_PAUSE = "Put the original Secret back, or pause the cluster first."
_TO_CHANGE_ISSUER = 'To change the issuer in stages, also set psmdb-reconciler/change-issuer to "true".'


def refusals(snapshot: Snapshot, action: WriteSecret | WriteCertificate) -> Iterator[Finding]:
    if shared := shared_tls_secret(snapshot):
        yield shared
    ssl = snapshot.ssl
    if isinstance(action, WriteCertificate):
        yield from _request(snapshot, action, ssl)
        return
    if snapshot.cluster.unmanaged and isinstance(action.recipe, our_ca.NewAuthority):
        yield no_ca_of_its_own(snapshot)
    if ssl is None:
        yield from first_issue(snapshot, our_ca.signer_of(action))
        yield from _return_under_another_ca(snapshot, action)
    elif not our_ca.is_our_certificate(snapshot, ssl):
        yield not_ours(snapshot, ssl.name)
    else:
        yield from ownership.refusals(snapshot, ssl.name, Use.TLS, keys=["the certificate"])
        if action.use == Use.TLS:
            yield from new_certificate(snapshot, action, ssl)
        else:
            yield from _ca_change(snapshot, action, ssl)
    yield from ownership.refusals(snapshot, action.name, action.use, keys=action.keys)


def first_issue(snapshot: Snapshot, signer: x509.Certificate | None) -> Iterator[Finding]:
    cluster = snapshot.cluster
    for secret in our_ca.tls_secrets(snapshot):
        yield not_ours(snapshot, secret.name)
    if certificate := snapshot.certificate_for(cluster.ssl_secret):
        yield not_issued(snapshot, f"Certificate {name_of(certificate)} targets it", "Mend or delete that Certificate.")
    yield from ownership.refusals(snapshot, cluster.ssl_secret, Use.TLS, keys=["the certificate"])
    if signer and _pods_trust(snapshot, signer):
        return
    if snapshot.workloads_with_pods:
        reason = "pods may be running, and a CA that they are not known to trust would cut them off"
        yield not_issued(snapshot, reason, _RESTORE_OR_PAUSE)
    if not snapshot.asked.tls_issuer and (evidence := snapshot.data_evidence):
        reason = f"{evidence}, and its clients may trust only the old CA"
        yield not_issued(snapshot, reason, "If a new CA is fine:", command=snapshot.annotate("tls-issuer", "builtin"))


def _return_under_another_ca(snapshot: Snapshot, write: WriteSecret) -> Iterator[Finding]:
    """A deleted ssl Secret must not skip the stages, the hold and the consent that its reissue would have met."""
    signer, served_by = our_ca.signer_of(write), snapshot.recall(SERVED_BY)
    if signer is None or not served_by or served_by == our_ca.serial(signer):
        return
    if snapshot.workloads_with_pods and served_by not in map(our_ca.serial, our_ca.bundle_after(write)):
        reason = "the pods run with a certificate from a CA that is not kept, and restarted ones would refuse them"
        yield not_issued(snapshot, reason, _RESTORE_OR_PAUSE)
    cluster = snapshot.cluster
    # Unless the gate holds it back, the operator fills the gap with a CA that not even the members trust.
    if not cluster.signs_no_certificates and snapshot.gate_holds("tls", cluster.ssl_secret) is False:
        return
    reason = "the members' last certificate was from another CA, and their clients may trust only that one"
    advice = f"Put the original Secret back, or give every client the ca.crt of {cluster.our_ca_secret}. Then:"
    if ca_consent.lacks_consent_without_ssl(snapshot, served_by):
        yield not_issued(snapshot, reason, advice, command=ca_consent.consent_command(snapshot, signer))
    if snapshot.asked.rotate_ca_hold == "trust":
        yield not_issued(snapshot, reason, advice, command=snapshot.annotate("rotate-ca-hold", "issue"))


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


def _ca_change(snapshot: Snapshot, write: WriteSecret, ssl: Secret) -> Iterator[Finding]:
    if not write.asked and our_ca.ca_may_be_elsewhere(snapshot, ssl):
        message = f"The CA of {ssl.name} is not here."
        yield warning(Code.CertificateNotIssued, write.ref, message, our_ca.CA_IS_ELSEWHERE)
    # A successor may appear at any time. Each later stage rests on the pods having the one before.
    if write.base and write.data.keys() - {our_ca.CLIENTS_CAS}:
        for signer in pki.load_certificates(write.data.get("ca.crt", b"")):
            yield from until_members_may_move(snapshot, ssl, signer)
        yield from until_rolled(snapshot, our_ca.not_rolled(snapshot, ssl))


def _request(snapshot: Snapshot, write: WriteCertificate, ssl: Secret | None) -> Iterator[Finding]:
    issuer = issuer_named_by(write.obj)
    if write.base is None:
        # A Secret that only lost its Certificate keeps its CA.
        keeps_its_ca = ssl and issuer_at_this_site(snapshot, ssl) == issuer
        if not keeps_its_ca or snapshot.certificate_for(snapshot.cluster.ssl_secret):
            yield from first_issue(snapshot, None)
        return
    if not our_ca.has_our_label(write.base):
        yield not_issued(snapshot, f"Certificate {write.name} is not ours", "Mend or delete that Certificate.")
    if issuer and issuer != issuer_named_by(write.base) and (ssl or snapshot.workloads_with_pods):
        reason = "another issuer would swap the CA in one step, under pods that trust only the old one"
        yield not_issued(snapshot, reason, f"Restore the annotation. {_TO_CHANGE_ISSUER}")


def shared_tls_secret(snapshot: Snapshot) -> Finding | None:
    name = snapshot.cluster.ssl_secret
    if not (others := snapshot.others_using(name, Use.TLS)):
        return None
    message = f"Secret {name} is also a TLS Secret of {others[0].name}, so it is neither issued nor renewed."
    advice = "Give the newer cluster TLS Secrets of its own. If its pods already run, pause it first."
    patch = yaml_patch("the newer cluster", {"spec": {"secrets": {"ssl": None, "sslInternal": None}}})
    return blocked(Code.SharedTlsSecret, f"Secret/{name}", message, advice, patch=patch)


def no_ca_of_its_own(snapshot: Snapshot) -> Finding:
    return not_issued(snapshot, "this site is unmanaged, and only the main site may make a CA", COPY_FROM_MAIN_SITE)


def not_ours(snapshot: Snapshot, name: str) -> Finding:
    if name != snapshot.cluster.ssl_secret:
        advice = f"Put Secret {snapshot.cluster.ssl_secret} back. For a new one, save a copy of {name} and delete it."
        return not_issued(snapshot, f"Secret {name} exists and is not ours", advice)
    secret = snapshot.ssl
    if secret and (former := _our_issuer(snapshot, secret)) not in ("", snapshot.asked.tls_issuer):
        reason = f"its certificate is ours, from {former}, and another issuer would swap the CA in one step"
        advice = f"{_TO_CHANGE_ISSUER} To keep this one, and have it renewed:"
        return not_issued(snapshot, reason, advice, command=snapshot.annotate("tls-issuer", former))
    if secret and is_answered(snapshot):
        reason = f"Secret {name} is not ours, and came after change-issuer was acted on"
        advice = "To keep it, remove psmdb-reconciler/tls-issuer and change-issuer. To replace it too, in stages:"
        command = snapshot.kubectl("delete secret", snapshot.cluster.issuer_answer_secret)
        return not_issued(snapshot, reason, advice, command=command)
    advice = f"Remove psmdb-reconciler/tls-issuer to keep it. {_TO_CHANGE_ISSUER}"
    return not_issued(snapshot, f"Secret {name} exists and is not ours", advice)


def _our_issuer(snapshot: Snapshot, ssl: Secret) -> str:
    """The value of tls-issuer under which we had this issued, or ""."""
    if our_ca.is_our_certificate(snapshot, ssl):
        return "builtin"
    requested = text(ssl.annotations, CERT_MANAGER_NAME).startswith(f"{snapshot.cluster.name}-reconciler-ssl")
    return issuer_at_this_site(snapshot, ssl) if requested else ""
