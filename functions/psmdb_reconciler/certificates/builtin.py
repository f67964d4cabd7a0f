"""Writes our CA's Secret, renews the certificate from that CA, and rotates the CA. Guards make each stage wait."""

from collections.abc import Iterable
from dataclasses import replace

from cryptography import x509

from ..model.actions import WriteSecret
from ..model.checks import CallAt, Outcomes
from ..model.findings import Code, blocked, warning
from ..model.snapshot import Snapshot
from ..psmdb.references import Use
from ..psmdb.secret import Data, Secret
from . import ca_consent, ca_waits, our_ca, pki
from .actions import ROLLING_RESTART, StagedWrite, our_labels
from .ladder import Ladder, Rung
from .leaf import leaf_recipe, may_maintain, renewal_key, why_reissue
from .notes import ANSWERED_REQUEST
from .our_ca import cas_in, certificates, entries, pair, put_by_us, serial
from .pbm import why_issue

_REASONS = {
    "trust": "trust the new CA beside the old",
    "issue": "swap to a certificate from the new CA",
    "drop": "drop the old CA",
}


def ssl_annotations(snapshot: Snapshot, rotated_for: str, ours: Iterable[x509.Certificate]) -> dict[str, str]:
    """What must still be known if the CA Secret is lost or replaced."""
    authorities = " ".join(sorted(set(map(serial, ours))))
    return ca_consent.history_marks(snapshot, rotated_for) | {our_ca.AUTHORITIES: authorities}


def write_ca(snapshot: Snapshot, data: Data, reason: str, *, new: str = "") -> WriteSecret:
    """With `new`, the write also makes a CA, under that stem."""
    name, base = snapshot.cluster.our_ca_secret, snapshot.our_ca
    return WriteSecret(
        Use.OUR_CA,
        name,
        base,
        data=data,
        reason=reason,
        undo="none: let the rotation finish" if base else snapshot.kubectl("delete secret", name),
        recipe=our_ca.NewAuthority(new, snapshot.cluster.name) if new else None,
        labels=our_labels(snapshot),
        annotations=ca_consent.answer_marks(snapshot) if new else {},
    )


def _as_asked(snapshot: Snapshot, ssl: Secret, write: WriteSecret) -> WriteSecret:
    return replace(write, asked=True, annotations=ca_consent.answer_marks(snapshot) | ca_consent.consent_marks(ssl))


def maintain_certificate(snapshot: Snapshot) -> Outcomes:
    ssl = snapshot.ssl
    if ssl is None or not our_ca.is_our_certificate(snapshot, ssl):
        yield ANSWERED_REQUEST.set_to(None)
        return
    ca = snapshot.our_ca
    yield ANSWERED_REQUEST.set_to(ca_consent.answered_request(snapshot))
    asked_to_rotate = ca_consent.asks_anew(snapshot)
    if ca and (signer := pair(ca, "ca")):
        yield from _Upkeep(snapshot, ssl, ca, signer=signer).outcomes()
    elif may_maintain(snapshot) and ca is None and (asked_to_rotate or _needs_a_signer(snapshot, ssl)):
        retired = {"retired.crt": pki.to_pem(put_by_us(ssl))}
        write = write_ca(snapshot, retired, "a successor to the CA that was lost", new="ca")
        yield _as_asked(snapshot, ssl, write) if asked_to_rotate else write
    else:
        name = snapshot.cluster.our_ca_secret
        message = f"Secret {name}, which holds the CA of {ssl.name}, is {'unusable' if ca else 'gone'}."
        advice = "Restore it: nothing can renew the certificate. If it is lost, set a new rotate-ca value."
        if our_ca.ca_may_be_elsewhere(snapshot, ssl):
            advice = our_ca.CA_IS_ELSEWHERE
        grade = blocked if ca else warning
        yield grade(Code.CertificateNotIssued, f"Secret/{name}", message, advice)


def _needs_a_signer(snapshot: Snapshot, ssl: Secret) -> bool:
    return bool(why_reissue(snapshot, pair(ssl, "tls")) or why_issue(snapshot, None))


class _Upkeep:
    """What the ssl Secret and the CA Secret say of our certificate, and the next write that it needs."""

    def __init__(self, snapshot: Snapshot, ssl: Secret, ca: Secret, signer: pki.KeyPair) -> None:
        self.snapshot, self.ssl, self.signer = snapshot, ssl, signer
        self.successor = pair(ca, "next")
        self.leaf = pair(ssl, "tls")
        self.is_asked = ca_consent.asks_anew(snapshot)
        self.is_issued = self.leaf is not None and pki.signed_by(self.leaf.certificate, signer.certificate)
        self.retired = [old for old in certificates(ca, "retired.crt") if old != signer.certificate]
        new = [authority.certificate for authority in (signer, self.successor) if authority]
        # One of ours may no longer be in the CA Secret, as after an older one was restored.
        ours = (*self.retired, *put_by_us(ssl))
        self.ladder = Ladder(new, [old for old in cas_in(ssl) if old in ours and old not in new])
        self.is_held = self.leaf is not None and ca_consent.lacks_consent(snapshot, ssl, new[-1])

    def outcomes(self) -> Outcomes:
        snapshot, ssl = self.snapshot, self.ssl
        yield from _unaccounted_for(snapshot, ssl, self.ladder)
        if self.is_held and not self.is_asked:
            yield ca_consent.held(snapshot, ssl, self.ladder.new[-1])
        if may_maintain(snapshot):
            if step := self._next_step():
                yield step
            return
        is_rotating = self.successor or self.retired or self.ladder.old or (self.leaf and not self.is_issued)
        if is_rotating and not self.is_held:
            reason = f"nothing may continue it in mode {snapshot.mode}"
            advice = f"Give clients the current ca.crt of {ssl.name}. Once the pods have rolled:"
            wait = ca_waits.waits(snapshot, reason, advice, command=snapshot.our_command("fix"))
            yield ca_waits.for_a_person(snapshot, wait)

    def _next_step(self) -> WriteSecret | CallAt | None:
        snapshot, leaf = self.snapshot, self.leaf
        rung = self.ladder.next_rung(self.ssl, is_issued=self.is_issued)
        if self.is_held and self.is_asked:
            return _as_asked(snapshot, self.ssl, write_ca(snapshot, {}, "rotate-ca lets the held rotation go on"))
        if rung and rung.stage == "trust":
            return self._climb(rung)
        if (reason := why_reissue(snapshot, leaf)) and (self.is_issued or leaf is None):
            return self._renew(reason)
        if self.is_held:
            return None
        if self.successor:
            return self._promote(self.successor)
        if rung:
            return self._climb(rung)
        if self.retired:
            return write_ca(snapshot, {"retired.crt": b""}, "the CA's rotation is complete")
        return self._begin_when_due(leaf) if leaf else None

    def _write_ssl(self, stage: str, bundle: list[x509.Certificate], reason: str) -> StagedWrite:
        ours = [authority for authority in bundle if authority in (*self.ladder.new, *self.ladder.old)]
        return StagedWrite(
            Use.TLS,
            self.ssl.name,
            self.ssl,
            stage=stage,
            reason=reason,
            restarts=ROLLING_RESTART,
            undo="none needed: the pods trust the certificate before and after",
            annotations=ssl_annotations(self.snapshot, ca_consent.answered_request(self.snapshot), ours),
        )

    def _climb(self, rung: Rung) -> WriteSecret:
        recipe = leaf_recipe(self.snapshot, self.signer, self.leaf) if rung.stage == "issue" else None
        return replace(self._write_ssl(rung.stage, rung.bundle, _REASONS[rung.stage]), data=rung.data, recipe=recipe)

    def _renew(self, reason: str) -> WriteSecret:
        write = self._write_ssl("renew", cas_in(self.ssl), reason)
        recipe = leaf_recipe(self.snapshot, self.signer, self.leaf)
        return replace(write, recipe=recipe, source_version=renewal_key(self.snapshot, self.leaf))

    def _promote(self, successor: pki.KeyPair) -> WriteSecret:
        data = entries("ca", successor) | entries("next", None)
        data["retired.crt"] = pki.to_pem([*self.retired, self.signer.certificate])
        write = write_ca(self.snapshot, data, "every pod trusts the new CA, which signs from now on")
        # A consent that is only implied shows no longer once the successor signs.
        return replace(write, annotations=ca_consent.consent_marks(self.ssl) if self.is_issued else {})

    def _begin_when_due(self, leaf: pki.KeyPair) -> WriteSecret | CallAt:
        snapshot, due = self.snapshot, pki.renewal_time(self.signer.certificate)
        if snapshot.cluster.unmanaged:
            # The CA's rotation is the main site's to begin, even where both sites have the same annotations.
            return CallAt(pki.renewal_time(leaf.certificate))
        if not self.is_asked and snapshot.now < due:
            return CallAt(min(due, pki.renewal_time(leaf.certificate)))
        write = write_ca(snapshot, {}, "begin the CA's rotation", new="next")
        return _as_asked(snapshot, self.ssl, write) if self.is_asked else write


def _unaccounted_for(snapshot: Snapshot, ssl: Secret, ladder: Ladder) -> Outcomes:
    """A CA with our name may be left from a restore, or be another site's. Only a person can tell."""
    for authority in cas_in(ssl):
        if authority not in (*ladder.new, *ladder.old) and pki.names_our_authority(authority, snapshot.cluster.name):
            name = authority.subject.rfc4514_string()
            message = f"Secret {ssl.name} still trusts {name}, which is not in {snapshot.cluster.our_ca_secret}."
            advice = "Unless members at another site use it, remove it from ca.crt."
            yield warning(Code.LeftoverCa, ssl.ref, message, advice)
