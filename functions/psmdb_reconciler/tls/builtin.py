"""Renews the certificate that our CA issued, and rotates that CA. The guards make each stage wait for the pods."""

from collections.abc import Iterable
from dataclasses import replace

from cryptography import x509

from psmdb_reconciler.model import our_ca, pki
from psmdb_reconciler.model.actions import Recipe, WriteSecret
from psmdb_reconciler.model.decision import CallAt, Outcomes
from psmdb_reconciler.model.findings import Code, blocked, warning
from psmdb_reconciler.model.guards.certificates import rotation_waits
from psmdb_reconciler.model.our_ca import NewAuthority, certificates, entries, pair, serial
from psmdb_reconciler.model.pki import KeyPair
from psmdb_reconciler.model.sites import CA_IS_ELSEWHERE
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.state import Notes
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.psmdb.objects import PREFIX, text
from psmdb_reconciler.psmdb.secret import Data, Secret
from psmdb_reconciler.tls.leaf import ROLLING_RESTART, may_maintain, new_leaf, our_labels, renewal_key, why_reissue
from psmdb_reconciler.tls.pbm_issuing import why_issue

_ROTATED_FOR = PREFIX + "rotated-for"
_AUTHORITIES = PREFIX + "authorities"


def ssl_annotations(rotated_for: str, ours: Iterable[x509.Certificate]) -> dict[str, str]:
    """What must still be known if the CA Secret is lost or replaced."""
    return {_ROTATED_FOR: rotated_for, _AUTHORITIES: " ".join(sorted(set(map(serial, ours))))}


def write_ca(snapshot: Snapshot, data: Data, reason: str, authority: NewAuthority | None = None) -> WriteSecret:
    name, token = snapshot.cluster.our_ca_secret, snapshot.asked.rotate_ca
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
        annotations={_ROTATED_FOR: token} if authority and token else {},
    )


def certificate_outdated(snapshot: Snapshot) -> Outcomes:
    ssl = snapshot.secret(snapshot.cluster.ssl_secret)
    if ssl is None or not our_ca.is_our_certificate(snapshot, ssl):
        return
    ca = snapshot.secret(snapshot.cluster.our_ca_secret)
    answered = answered_request(snapshot, ssl, ca)
    yield Notes(rotated_for=answered)
    asked_to_rotate = snapshot.asked.rotate_ca not in ("", answered)
    if ca and (signer := pair(ca, "ca")):
        yield from _maintain(snapshot, ssl, ca, signer, answered)
    elif may_maintain(snapshot) and ca is None and (asked_to_rotate or _needs_a_signer(snapshot, ssl)):
        retired = {"retired.crt": pki.to_pem(put_by_us(ssl))}
        write = write_ca(
            snapshot, retired, "a successor to the CA that was lost", NewAuthority("ca", snapshot.cluster.name)
        )
        yield replace(write, asked=asked_to_rotate)
    else:
        name = snapshot.cluster.our_ca_secret
        message = f"Secret {name}, which holds the CA of {ssl.name}, is {'unusable' if ca else 'gone'}."
        advice = "Restore it. Without it, the next renewal or a new rotate-ca value rotates to a new CA in stages."
        advice = CA_IS_ELSEWHERE if our_ca.ca_may_be_elsewhere(snapshot, ssl) else advice
        yield (blocked if ca else warning)(Code.CertificateNotIssued, f"Secret/{name}", message, advice)


def _needs_a_signer(snapshot: Snapshot, ssl: Secret) -> bool:
    return bool(why_reissue(snapshot, pair(ssl, "tls")) or why_issue(snapshot, None))


def put_by_us(ssl: Secret) -> list[x509.Certificate]:
    """The trusted CAs that are ours. Any other is the user's, and stays."""
    serials, leaf = text(ssl.annotations, _AUTHORITIES).split(), pair(ssl, "tls")
    trusted = certificates(ssl, "ca.crt")
    return [each for each in trusted if serial(each) in serials or (leaf and pki.signed_by(leaf.certificate, each))]


def answered_request(snapshot: Snapshot, ssl: Secret | None, ca: Secret | None) -> str:
    """The last rotate-ca value that led to a rotation. Any one record will do, since a restore sets others back."""
    state, token = snapshot.recorded("tls"), snapshot.asked.rotate_ca
    records = (
        ca and text(ca.annotations, _ROTATED_FOR),
        state and state.rotated_for,
        ssl and ssl.annotations.get(_ROTATED_FOR),
    )
    known = [each for each in records if isinstance(each, str)]
    # With no record at all, the value may be years old. Only a person who runs fix may take it for new.
    # At an unmanaged site it was the main site's to answer, and must start nothing after a failover.
    if token and (token in known or snapshot.cluster.unmanaged or not (known or snapshot.repair)):
        return token
    return next(filter(None, known), "")


def _maintain(snapshot: Snapshot, ssl: Secret, ca: Secret, signer: KeyPair, answered: str) -> Outcomes:
    successor, leaf, trusted = pair(ca, "next"), pair(ssl, "tls"), certificates(ssl, "ca.crt")
    current = [each.certificate for each in (signer, successor) if each]
    retired = [each for each in certificates(ca, "retired.crt") if each != signer.certificate]
    # One of ours may no longer be in the CA Secret, as after an older one was restored.
    to_drop = [each for each in trusted if each not in current and each in (*retired, *put_by_us(ssl))]
    own_leaf = leaf is not None and pki.signed_by(leaf.certificate, signer.certificate)
    rotating = bool(successor or retired or to_drop or (leaf and not own_leaf))

    def write_ssl(
        reason: str, bundle: list[x509.Certificate] | None = None, recipe: Recipe | None = None
    ) -> WriteSecret:
        data = {"ca.crt": pki.to_pem(bundle)} if bundle else {}
        undo = "none needed: the pods trust the certificate before and after"
        annotations = ssl_annotations(answered, (each for each in bundle or trusted if each in (*current, *to_drop)))
        return WriteSecret(Use.TLS, ssl.name, ssl, data, reason, ROLLING_RESTART, undo, recipe, annotations=annotations)

    yield from _unaccounted_for(snapshot, ssl, [each for each in trusted if each not in (*current, *to_drop)])
    if not may_maintain(snapshot):
        if rotating:
            yield rotation_waits(ssl, f"nothing may continue it in mode {snapshot.mode}")
    elif to_trust := [each for each in current if each not in trusted]:
        yield write_ssl("trust the new CA beside the old", trusted + to_trust)
    elif (reason := why_reissue(snapshot, leaf)) and (own_leaf or leaf is None):
        write = write_ssl(reason, recipe=new_leaf(snapshot, signer, leaf))
        yield replace(write, source_version=renewal_key(snapshot, leaf))
    elif successor:
        data = entries("ca", successor) | entries("next", None)
        data["retired.crt"] = pki.to_pem([*retired, signer.certificate])
        yield write_ca(snapshot, data, "every pod trusts the new CA, which signs from now on")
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
    elif snapshot.asked.rotate_ca not in ("", answered) or snapshot.now >= pki.renewal_time(signer.certificate):
        yield write_ca(snapshot, {}, "begin the CA's rotation", NewAuthority("next", snapshot.cluster.name))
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
