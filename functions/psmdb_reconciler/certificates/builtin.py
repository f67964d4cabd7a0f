"""Renews the certificate that our CA issued, and rotates that CA. The guards make each stage wait for the pods."""

from collections.abc import Iterable
from dataclasses import replace

from cryptography import x509

from psmdb_reconciler.certificates import ca_consent, ca_waits, our_ca, pki
from psmdb_reconciler.certificates.leaf import (
    ROLLING_RESTART,
    may_maintain,
    new_leaf,
    our_labels,
    renewal_key,
    why_reissue,
)
from psmdb_reconciler.certificates.notes import ANSWERED_REQUEST
from psmdb_reconciler.certificates.our_ca import (
    CA_IS_ELSEWHERE,
    NewAuthority,
    certificates,
    entries,
    pair,
    put_by_us,
    serial,
)
from psmdb_reconciler.certificates.pbm_issuing import why_issue
from psmdb_reconciler.certificates.pki import KeyPair
from psmdb_reconciler.model.actions import Recipe, WriteSecret
from psmdb_reconciler.model.checks import CallAt, Outcomes
from psmdb_reconciler.model.findings import Code, blocked, warning
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.psmdb.secret import Data, Secret


def ssl_annotations(snapshot: Snapshot, rotated_for: str, ours: Iterable[x509.Certificate]) -> dict[str, str]:
    """What must still be known if the CA Secret is lost or replaced."""
    authorities = " ".join(sorted(set(map(serial, ours))))
    return ca_consent.answers_note(snapshot, rotated_for) | {our_ca.AUTHORITIES: authorities}


def write_ca(snapshot: Snapshot, data: Data, reason: str, authority: NewAuthority | None = None) -> WriteSecret:
    name = snapshot.cluster.our_ca_secret
    base = snapshot.secret(name)
    return WriteSecret(
        Use.OUR_CA,
        name,
        base,
        data,
        reason,
        undo="none: let the rotation finish" if base else snapshot.kubectl("delete secret", name),
        recipe=authority,
        labels=our_labels(snapshot),
        annotations=ca_consent.answer_note(snapshot) if authority else {},
    )


def _as_asked(snapshot: Snapshot, ssl: Secret, write: WriteSecret) -> WriteSecret:
    return replace(write, asked=True, annotations=ca_consent.answer_note(snapshot) | ca_consent.consent_note(ssl))


def maintain_certificate(snapshot: Snapshot) -> Outcomes:
    ssl = snapshot.secret(snapshot.cluster.ssl_secret)
    if ssl is None or not our_ca.is_our_certificate(snapshot, ssl):
        yield ANSWERED_REQUEST.set_to(None)
        return
    ca = snapshot.secret(snapshot.cluster.our_ca_secret)
    answered = ca_consent.answered_request(snapshot, ssl, ca)
    yield ANSWERED_REQUEST.set_to(answered)
    asked_to_rotate = snapshot.asked.rotate_ca not in ("", answered)
    if ca and (signer := pair(ca, "ca")):
        yield from _maintain(snapshot, ssl, ca, signer, answered)
    elif may_maintain(snapshot) and ca is None and (asked_to_rotate or _needs_a_signer(snapshot, ssl)):
        retired = {"retired.crt": pki.to_pem(put_by_us(ssl))}
        write = write_ca(
            snapshot, retired, "a successor to the CA that was lost", NewAuthority("ca", snapshot.cluster.name)
        )
        yield _as_asked(snapshot, ssl, write) if asked_to_rotate else write
    else:
        name = snapshot.cluster.our_ca_secret
        message = f"Secret {name}, which holds the CA of {ssl.name}, is {'unusable' if ca else 'gone'}."
        advice = "Restore it: nothing can renew the certificate. If it is lost, set a new rotate-ca value."
        advice = CA_IS_ELSEWHERE if our_ca.ca_may_be_elsewhere(snapshot, ssl) else advice
        yield (blocked if ca else warning)(Code.CertificateNotIssued, f"Secret/{name}", message, advice)


def _needs_a_signer(snapshot: Snapshot, ssl: Secret) -> bool:
    return bool(why_reissue(snapshot, pair(ssl, "tls")) or why_issue(snapshot, None))


def _maintain(snapshot: Snapshot, ssl: Secret, ca: Secret, signer: KeyPair, answered: str) -> Outcomes:
    successor, leaf, trusted = pair(ca, "next"), pair(ssl, "tls"), certificates(ssl, "ca.crt")
    current = [each.certificate for each in (signer, successor) if each]
    retired = [each for each in certificates(ca, "retired.crt") if each != signer.certificate]
    # One of ours may no longer be in the CA Secret, as after an older one was restored.
    to_drop = [each for each in trusted if each not in current and each in (*retired, *put_by_us(ssl))]
    own_leaf = leaf is not None and pki.signed_by(leaf.certificate, signer.certificate)
    rotating = bool(successor or retired or to_drop or (leaf and not own_leaf))
    asked = snapshot.asked.rotate_ca not in ("", answered)
    held = leaf is not None and ca_consent.lacks_consent(snapshot, ssl, current[-1])

    def write_ssl(
        reason: str, bundle: list[x509.Certificate] | None = None, recipe: Recipe | None = None
    ) -> WriteSecret:
        data = {"ca.crt": pki.to_pem(bundle)} if bundle else {}
        undo = "none needed: the pods trust the certificate before and after"
        ours = (each for each in bundle or trusted if each in (*current, *to_drop))
        annotations = ssl_annotations(snapshot, answered, ours)
        return WriteSecret(Use.TLS, ssl.name, ssl, data, reason, ROLLING_RESTART, undo, recipe, annotations=annotations)

    yield from _unaccounted_for(snapshot, ssl, [each for each in trusted if each not in (*current, *to_drop)])
    if held and not asked:
        yield ca_consent.held(snapshot, ssl, current[-1])
    if not may_maintain(snapshot):
        if rotating and not held:
            reason = f"nothing may continue it in mode {snapshot.mode}"
            advice = f"Give clients the current ca.crt of {ssl.name}. Once the pods have rolled:"
            yield ca_waits.for_a_person(snapshot, ca_waits.waits(snapshot, reason, advice, snapshot.our_command("fix")))
    elif held and asked:
        yield _as_asked(snapshot, ssl, write_ca(snapshot, {}, "rotate-ca lets the held rotation go on"))
    elif to_trust := [each for each in current if each not in trusted]:
        yield write_ssl("trust the new CA beside the old", trusted + to_trust)
    elif (reason := why_reissue(snapshot, leaf)) and (own_leaf or leaf is None):
        write = write_ssl(reason, recipe=new_leaf(snapshot, signer, leaf))
        yield replace(write, source_version=renewal_key(snapshot, leaf))
    elif held:
        return
    elif successor:
        data = entries("ca", successor) | entries("next", None)
        data["retired.crt"] = pki.to_pem([*retired, signer.certificate])
        write = write_ca(snapshot, data, "every pod trusts the new CA, which signs from now on")
        # An earlier release's consent shows only while the successor is kept apart.
        yield replace(write, annotations=ca_consent.consent_note(ssl) if own_leaf else {})
    elif leaf is None or not own_leaf:
        bundle = [signer.certificate, *trusted]
        yield write_ssl("swap to a certificate from the new CA", bundle, new_leaf(snapshot, signer, leaf))
    elif to_drop:
        yield write_ssl("drop the old CA", [each for each in trusted if each not in to_drop])
    elif retired:
        yield write_ca(snapshot, {"retired.crt": b""}, "the CA's rotation is complete")
    elif snapshot.cluster.unmanaged:
        # The CA's rotation is the main site's to begin, even where both sites have the same annotations.
        yield CallAt(pki.renewal_time(leaf.certificate))
    elif asked or snapshot.now >= pki.renewal_time(signer.certificate):
        write = write_ca(snapshot, {}, "begin the CA's rotation", NewAuthority("next", snapshot.cluster.name))
        yield _as_asked(snapshot, ssl, write) if asked else write
    else:
        yield CallAt(min(pki.renewal_time(each.certificate) for each in (leaf, signer)))


def _unaccounted_for(snapshot: Snapshot, ssl: Secret, trusted: list[x509.Certificate]) -> Outcomes:
    """It may be left from a restore under the first release, or be another site's. Only a person can tell."""
    for each in trusted:
        if pki.names_our_authority(each, snapshot.cluster.name):
            name = each.subject.rfc4514_string()
            message = f"Secret {ssl.name} still trusts {name}, which is not in {snapshot.cluster.our_ca_secret}."
            yield warning(
                Code.LeftoverCa, ssl.ref, message, "Unless members at another site use it, remove it from ca.crt."
            )
