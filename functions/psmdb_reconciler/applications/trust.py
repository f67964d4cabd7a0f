"""The CAs that an application is given, and its client certificate."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from cryptography import x509

from ..certificates import our_ca, pki
from ..certificates.issuer_stages import fingerprint, is_changing, issuer_at_this_site, stage_of
from ..certificates.leaf import life_of_leaves
from ..certificates.validity import membership, usage_faults
from ..model.findings import Code, Finding, blocked, pending, warning
from ..model.snapshot import Snapshot
from ..psmdb.applications import binding_secret, certificate_secret, demands_client_certificate
from ..psmdb.objects import created_at, timestamp
from ..psmdb.secret import Secret
from .binding import ClientCertificate, Transport, binding_of

_ISSUED_WITHIN = timedelta(minutes=10)
_LONGEST_NOTICE = timedelta(days=30)


def authorities_in(secret: Secret | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(fingerprint, our_ca.cas_in(secret))))


def serving_authority(snapshot: Snapshot) -> x509.Certificate | None:
    """The CA that a client must trust."""
    return our_ca.authority_in_use(ssl) if (ssl := snapshot.ssl) else None


def has_rolled(snapshot: Snapshot) -> bool:
    return snapshot.ssl is not None and not our_ca.not_rolled(snapshot, snapshot.ssl)


def _name_tag(name: x509.Name) -> str:
    return f"named-{hashlib.sha256(name.public_bytes()).hexdigest()[:10]}"


def accepted_issuers(snapshot: Snapshot, trusted: Sequence[x509.Certificate]) -> set[str]:
    """While invalid certificates are allowed, it is enough that the issuer has the name of one of these CAs."""
    names = () if snapshot.cluster.verifies_hosts else (_name_tag(authority.subject) for authority in trusted)
    return {*map(fingerprint, trusted), *names}


def is_a_members(snapshot: Snapshot, chain: bytes) -> bool:
    """mongod gives every right to a certificate with a member's O, OU and DC."""
    members = [leaf for secret in our_ca.tls_secrets(snapshot) for leaf in our_ca.chain_in(secret)[:1]]
    for leaf in pki.load_certificates(chain)[:1]:
        for member in members:
            same_subject = membership(leaf.subject) and membership(leaf.subject) == membership(member.subject)
            if same_subject or leaf.public_key() == member.public_key():
                return True
    return False


def cert_manager_issuer(snapshot: Snapshot) -> str:
    """KIND/NAME of the issuer of the members' certificate, or ""."""
    if (ssl := snapshot.ssl) is None:
        return ""
    if is_changing(snapshot):
        names_cert_manager = snapshot.asked.tls_issuer != "builtin" and stage_of(snapshot, ssl) == "issue"
        return snapshot.asked.tls_issuer if names_cert_manager else ""
    return issuer_at_this_site(snapshot, snapshot.ssl_internal or ssl)


def transport_for(snapshot: Snapshot, application: str) -> Transport | Finding:
    binding, name = binding_of(snapshot, application), binding_secret(snapshot.cluster, application)
    published = binding.secret if binding else None
    bundle = our_ca.cas_in(snapshot.ssl)
    if not bundle:
        message = f"Secret {name} is not written while Secret {snapshot.cluster.ssl_secret} has no CA."
        return pending(Code.BindingOutdated, f"Secret/{name}", message, "See the TLS link.")
    if published and snapshot.workloads_with_pods and not has_rolled(snapshot):
        # A member that has yet to restart shows the certificate that it started with.
        bundle += our_ca.cas_in(published)
    bundle = sorted(set(bundle), key=fingerprint)
    # These are of use only to drivers that try every CA, so no holder counts as having them.
    last = [authority for authority in bundle if _would_hide_the_ca(snapshot, authority)]
    first = [authority for authority in bundle if authority not in last]
    transport = Transport(pki.to_pem(first + last), tuple(map(fingerprint, first)))
    if not demands_client_certificate(snapshot.cluster):
        return transport
    return _Choice(snapshot, application, published, transport).made()


def _would_hide_the_ca(snapshot: Snapshot, authority: x509.Certificate) -> bool:
    """OpenSSL tries only the first CA of a name, unless a certificate names its issuer's key.

    The operator's own do not, and all its CAs have one name.
    """
    serving = serving_authority(snapshot)
    if serving is None or authority == serving or authority.subject != serving.subject:
        return False
    return not pki.names_its_issuers_key(our_ca.chain_in(snapshot.ssl)[0])


class _Choice:
    """Where the client certificate comes from. One from the members' own CA goes first, since the others may leave."""

    def __init__(self, snapshot: Snapshot, application: str, published: Secret | None, transport: Transport) -> None:
        self.snapshot, self.application, self.transport = snapshot, application, transport
        self.trusted = our_ca.members_trust(snapshot)
        self.is_first = published is None
        self.published = self._read(published)
        self.supplied = self._read(snapshot.secret(certificate_secret(snapshot.cluster, application)))
        self.signer = our_ca.pair(snapshot.our_ca, "ca")
        members = snapshot.ssl_internal or snapshot.ssl
        self.in_use = our_ca.authority_in_use(members) if members else None

    def made(self) -> Transport | Finding:
        snapshot, signer = self.snapshot, self.signer
        published = self.published if self._is_accepted(self.published) else None
        supplied = self.supplied if self._is_accepted(self.supplied) else None
        if supplied and self.in_use and supplied.issuer == fingerprint(self.in_use):
            return self._keeping(supplied)
        if signer and signer.certificate == self.in_use:
            return self._signed_by(signer, published)
        if supplied and (published is None or has_rolled(snapshot)):
            return self._keeping(supplied)
        if signer and signer.certificate in self.trusted and (published is None or _is_due(snapshot, published)):
            return self._signed_by(signer, published)
        if published:
            return self._keeping(published)
        if issuer := cert_manager_issuer(snapshot):
            wait = self._awaited_from(issuer)
            return wait if self.is_first else replace(self.transport, certificate=self.published, remark=wait)
        if self.trusted and not snapshot.cluster.verifies_hosts:
            return replace(self.transport, make_certificate=self._of_no_authority)
        return replace(self.transport, certificate=self.published, remark=self._nobody_signs())

    def _read(self, secret: Secret | None) -> ClientCertificate | None:
        key_pair, chain = our_ca.pair(secret, "tls"), our_ca.chain_in(secret)
        if key_pair is None or is_a_members(self.snapshot, key_pair.certificate_pem):
            return None
        if any(usage_faults(key_pair.certificate, serves=False)):
            return None
        return self._described(chain, pki.key_alone(key_pair.key_pem))

    def _described(self, chain: list[x509.Certificate], key: bytes) -> ClientCertificate:
        path = pki.chain_to(chain, self.trusted)
        issuer = fingerprint(path[-1]) if path else _name_tag(chain[0].issuer)
        return ClientCertificate(pki.to_pem(chain), key, issuer, chain[0].not_valid_after_utc)

    def _is_accepted(self, certificate: ClientCertificate | None) -> bool:
        if certificate is None or certificate.expires <= self.snapshot.now:
            return False
        return certificate.issuer in accepted_issuers(self.snapshot, self.trusted)

    def _signed_by(self, signer: pki.KeyPair, published: ClientCertificate | None) -> Transport:
        renewal = _renewal_time(published) if published else None
        if published and published.issuer == fingerprint(signer.certificate) and not _is_due(self.snapshot, published):
            return replace(self.transport, certificate=published, look_again_at=renewal)
        issue = partial(self._issue, signer, life_of_leaves(self.snapshot))
        return replace(self.transport, make_certificate=issue, look_again_at=renewal)

    def _issue(self, signer: pki.KeyPair, life: timedelta, now: datetime) -> ClientCertificate:
        leaf = pki.new_application(signer, self.application, now, life)
        return self._described([leaf.certificate], pki.key_alone(leaf.key_pem))

    def _of_no_authority(self, now: datetime) -> ClientCertificate:
        """The operator throws its own CA's key away, and by default lets the servers accept any certificate."""
        return self._issue(pki.new_namesake(self.in_use or self.trusted[0], now), pki.CA_LIFE, now)

    def _keeping(self, certificate: ClientCertificate) -> Transport:
        """For one that another renews."""
        notice = min(_LONGEST_NOTICE, pki.life_of(pki.load_certificates(certificate.chain)[0]) / 6)
        if self.snapshot.now < certificate.expires - notice:
            return replace(self.transport, certificate=certificate, look_again_at=certificate.expires - notice)
        message = f"The client certificate in {self._ref} expires at {timestamp(certificate.expires)}."
        remark = warning(Code.CertificateExpiring, self._ref, message, self._supply_it)
        return replace(self.transport, certificate=certificate, remark=remark, look_again_at=certificate.expires)

    def _awaited_from(self, issuer: str) -> Finding:
        snapshot, name = self.snapshot, certificate_secret(self.snapshot.cluster, self.application)
        message = f"{self._ref} waits for a client certificate from {issuer}, in Secret {name}."
        if (request := snapshot.certificate_for(name)) is None:
            grade = pending if "tls" in snapshot.recorded or snapshot.caller.records else blocked
            advice = "The tls function asks for it, or:"
            return grade(Code.BindingOutdated, self._ref, message, advice, snapshot.our_command("fix"))
        is_late = snapshot.now >= (created_at(request) or snapshot.now) + _ISSUED_WITHIN
        command = snapshot.kubectl("describe certificate", name)
        return (blocked if is_late else pending)(Code.BindingOutdated, self._ref, message, "If this stays:", command)

    def _nobody_signs(self) -> Finding:
        if self.published:
            message = (
                f"The servers no longer accept the client certificate in {self._ref}, and we have no CA to sign with."
            )
            return blocked(Code.BindingOutdated, self._ref, message, self._supply_it)
        message = f"The servers demand a client certificate. {self._ref} has none, since we have no CA to sign with."
        return warning(Code.BindingOutdated, self._ref, message, self._supply_it)

    @property
    def _ref(self) -> str:
        return f"Secret/{binding_secret(self.snapshot.cluster, self.application)}"

    @property
    def _supply_it(self) -> str:
        name = certificate_secret(self.snapshot.cluster, self.application)
        return (
            f"Put a valid tls.crt and tls.key in Secret {name}: for client authentication, from a CA that the members"
            " trust, and with another O than theirs."
        )


def _renewal_time(certificate: ClientCertificate) -> datetime:
    return pki.renewal_time(pki.load_certificates(certificate.chain)[0])


def _is_due(snapshot: Snapshot, certificate: ClientCertificate) -> bool:
    return snapshot.now >= _renewal_time(certificate)
