"""Reading and making X.509 certificates."""

import ipaddress
import re
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from ..model.annotations import is_address

CA_LIFE = timedelta(days=3650)
MEMBER_SUBJECT = x509.Name([x509.NameAttribute(NameOID.ORGANIZATION_NAME, "PSMDB")])
"""What the members' certificates have in common, as in the operator's."""
APPLICATIONS_ORGANIZATION = "PSMDB applications"
_CLOCK_SKEW = timedelta(minutes=5)
# Several checks of a pass read the same certificates, and so does the next pass.
_RECENT = 64
_GARBLED = (
    ValueError,
    TypeError,
    UnsupportedAlgorithm,
    x509.InvalidVersion,
    x509.DuplicateExtension,
    x509.UnsupportedGeneralNameType,
)


def load_certificates(pem: bytes) -> list[x509.Certificate]:
    """Empty where any part is garbled."""
    return list(_parsed(pem))


@lru_cache(_RECENT)
def _parsed(pem: bytes) -> Sequence[x509.Certificate]:
    try:
        certificates = x509.load_pem_x509_certificates(pem)
        for parsed in certificates:
            # These are parsed on first use; a fault must show here, not in the middle of a check.
            _ = parsed.extensions, parsed.subject, parsed.issuer, parsed.public_key(), parsed.not_valid_after_utc
    except (*_GARBLED, KeyError):
        return []
    return certificates


def load_key(pem: bytes) -> PrivateKeyTypes | None:
    try:
        # The full RSA check costs tens of milliseconds, on every pass, for a key that we only compare.
        return serialization.load_pem_private_key(pem, None, unsafe_skip_rsa_key_validation=True)
    except _GARBLED:
        return None


def key_alone(pem: bytes) -> bytes:
    """Written again, so that whatever else was pasted beside the key stays behind."""
    key = load_key(pem)
    plain = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(*plain) if key else b""


def to_pem(certificates: Iterable[x509.Certificate]) -> bytes:
    return b"".join(unique.public_bytes(serialization.Encoding.PEM) for unique in dict.fromkeys(certificates))


@lru_cache(_RECENT)
def signed_by(certificate: x509.Certificate, issuer: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
    except (InvalidSignature, *_GARBLED):
        return False
    return True


def chain_to(chain: Sequence[x509.Certificate], trusted: Sequence[x509.Certificate]) -> list[x509.Certificate]:
    """The issuers from the leaf up to a trusted certificate. Empty where there is no leaf, or no such path."""
    path: list[x509.Certificate] = []
    for _ in chain:
        current = path[-1] if path else chain[0]
        if anchors := [ca for ca in trusted if ca == current or signed_by(current, ca)]:
            return [*path, max(anchors, key=lambda ca: ca.not_valid_after_utc)]
        issuer = next((ca for ca in chain[1:] if signed_by(current, ca)), None)
        if issuer is None:
            break
        path.append(issuer)
    return []


def names_its_issuers_key(certificate: x509.Certificate) -> bool:
    return any(isinstance(extension.value, x509.AuthorityKeyIdentifier) for extension in certificate.extensions)


def names_of(certificate: x509.Certificate) -> list[str]:
    for extension in certificate.extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName):
            return [str(name.value).lower() for name in extension.value]
    return []


def uncovered(wanted: Iterable[str], names: Iterable[str]) -> list[str]:
    have = set(names)

    def covered(name: str) -> bool:
        if is_address(name):
            return str(ipaddress.ip_address(name)) in have
        return name.lower() in have or f"*.{name.lower().partition('.')[2]}" in have

    return [name for name in dict.fromkeys(wanted) if not covered(name)]


def life_of(certificate: x509.Certificate) -> timedelta:
    return certificate.not_valid_after_utc - certificate.not_valid_before_utc


def renewal_time(certificate: x509.Certificate) -> datetime:
    return certificate.not_valid_before_utc + life_of(certificate) / 3 * 2


@dataclass(frozen=True)
class KeyPair:
    certificate: x509.Certificate
    key_pem: bytes = field(repr=False)

    @classmethod
    def load(cls, certificate_pem: bytes, key_pem: bytes) -> "KeyPair | None":
        certificates, key = load_certificates(certificate_pem), load_key(key_pem)
        matches = certificates and key and key.public_key() == certificates[0].public_key()
        return cls(certificates[0], key_pem) if matches else None

    @property
    def certificate_pem(self) -> bytes:
        return to_pem([self.certificate])


def new_authority(cluster_name: str, now: datetime) -> KeyPair:
    # A subject of its own, so that no verifier confuses two of our CAs in one bundle.
    name = f"{cluster_name[:40]} CA {secrets.token_hex(4)}"
    return _issue(_subject("psmdb-reconciler", name), None, [], now=now, life=CA_LIFE)


def names_our_authority(certificate: x509.Certificate, cluster_name: str) -> bool:
    """Whether the certificate's issuer is named as `new_authority` names this cluster's."""
    ours = rf"CN={re.escape(cluster_name[:40])} CA [0-9a-f]{{8}},O=psmdb-reconciler"
    return re.fullmatch(ours, certificate.issuer.rfc4514_string()) is not None


def new_leaf(authority: KeyPair, cluster_name: str, names: Sequence[str], now: datetime, life: timedelta) -> KeyPair:
    hosts = [x509.IPAddress(ipaddress.ip_address(name)) if is_address(name) else x509.DNSName(name) for name in names]
    usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH])
    extensions: list[x509.ExtensionType] = [usage, x509.SubjectAlternativeName(hosts)]
    return _issue(_subject("PSMDB", cluster_name[:64]), authority, extensions, now=now, life=life)


def new_client(authority: KeyPair, cluster_name: str, now: datetime, life: timedelta) -> KeyPair:
    """The backup agent's. With another organization, mongod does not take it for a member's."""
    usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
    return _issue(_subject("PBM", f"{cluster_name[:60]}-pbm"), authority, [usage], now=now, life=life)


def new_application(authority: KeyPair, name: str, now: datetime, life: timedelta) -> KeyPair:
    usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
    return _issue(_subject(APPLICATIONS_ORGANIZATION, name[:64]), authority, [usage], now=now, life=life)


def new_namesake(authority: x509.Certificate, now: datetime) -> KeyPair:
    """A CA that nobody trusts, with another's name. Some drivers show a certificate only if its issuer is so named."""
    return _issue(authority.subject, None, [], now=now, life=CA_LIFE)


def _subject(organization: str, common_name: str) -> x509.Name:
    parts = {NameOID.ORGANIZATION_NAME: organization, NameOID.COMMON_NAME: common_name}
    return x509.Name(x509.NameAttribute(oid, value) for oid, value in parts.items())


def _issue(
    subject: x509.Name, authority: KeyPair | None, extensions: list[x509.ExtensionType], now: datetime, life: timedelta
) -> KeyPair:
    key = rsa.generate_private_key(65537, 2048)
    signer = serialization.load_pem_private_key(authority.key_pem, None) if authority else key
    if not isinstance(signer, rsa.RSAPrivateKey):
        raise TypeError("our CA's key is not an RSA key")
    is_ca = authority is None
    usage = x509.KeyUsage(
        digital_signature=True, key_encipherment=not is_ca, key_cert_sign=is_ca, crl_sign=is_ca,
        content_commitment=False, data_encipherment=False, key_agreement=False,
        encipher_only=False, decipher_only=False,
    )  # fmt: skip
    builder = x509.CertificateBuilder(
        issuer_name=authority.certificate.subject if authority else subject,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
    )
    builder = builder.not_valid_before(now - _CLOCK_SKEW).not_valid_after(now + life)
    for extension, critical in (
        (x509.BasicConstraints(ca=is_ca, path_length=0 if is_ca else None), True),
        *((extension, False) for extension in extensions),
        (usage, True),
        (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
        (x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False),
    ):
        builder = builder.add_extension(extension, critical)
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    return KeyPair(builder.sign(signer, hashes.SHA256()), pem)
