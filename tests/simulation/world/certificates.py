"""Real certificates, made quickly, and who accepts which."""

from datetime import timedelta
from functools import lru_cache
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric.rsa import generate_private_key
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from cryptography.x509.oid import ExtendedKeyUsageOID

# Making a key takes longer than a step, so every run of a process draws the same ones. They are short for speed.
_POOL = []
_KEY_BITS = 1024


@lru_cache(1024)
def private_key(pem):
    return load_pem_private_key(pem, None, unsafe_skip_rsa_key_validation=True)


@lru_cache(1024)
def parsed(pem):
    try:
        return tuple(x509.load_pem_x509_certificates(pem))
    except ValueError:
        return ()


@lru_cache(1024)
def signer_in(bundle, certificate):
    """The CA of this bundle that signed the certificate, or None."""
    for authority in parsed(bundle):
        try:
            parsed(certificate)[0].verify_directly_issued_by(authority)
        except (ValueError, IndexError, InvalidSignature):
            continue
        return authority
    return None


@lru_cache(1024)
def names_issuer(bundle, certificate):
    """With allowInvalidCertificates, the operator's default, a CA of the right name is enough."""
    return any(authority.subject == leaf.issuer for authority in parsed(bundle) for leaf in parsed(certificate)[:1])


def has_expired(certificate, now):
    return parsed(certificate)[0].not_valid_after_utc <= now


def issuer_of(certificate):
    return parsed(certificate)[0].issuer.rfc4514_string()


class Pair(NamedTuple):
    certificate: bytes
    key: bytes


class Mint:
    def __init__(self, clock, random):
        self._clock, self._random, self._drawn = clock, random, 0

    def key(self):
        if self._drawn == len(_POOL):
            _POOL.append(generate_private_key(65537, _KEY_BITS))
        self._drawn += 1
        return _POOL[self._drawn - 1]

    def serial(self):
        return self._random.getrandbits(120) + 1

    def authority(self, subject):
        return self._issue(subject, None, 36500, [x509.BasicConstraints(ca=True, path_length=None)])

    def leaf(self, authority, subject, names, days):
        usages = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH])
        return self._issue(subject, authority, days, [usages, x509.SubjectAlternativeName(map(x509.DNSName, names))])

    def tls_secret(self, authority, subject, names, days):
        leaf = self.leaf(authority, subject, names, days)
        return {"ca.crt": authority.certificate, "tls.crt": leaf.certificate, "tls.key": leaf.key}

    def _issue(self, subject, authority, days, extensions):
        key, name, now = self.key(), x509.Name.from_rfc4514_string(subject), self._clock.now
        issuer = parsed(authority.certificate)[0].subject if authority else name
        builder = x509.CertificateBuilder(issuer, name, key.public_key(), self.serial())
        builder = builder.not_valid_before(now).not_valid_after(now + timedelta(days=days))
        for extension in extensions:
            builder = builder.add_extension(extension, critical=False)
        certificate = builder.sign(private_key(authority.key) if authority else key, hashes.SHA256())
        pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
        key_pem = key.private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL, plain)
        return Pair(certificate.public_bytes(pem), key_pem)


class Tls(NamedTuple):
    """The files that a mongod starts with. ssl-internal, where there is one, gives the last two."""

    server: bytes
    server_cas: bytes
    member: bytes
    client_cas: bytes

    @classmethod
    def of(cls, ssl, internal):
        member = internal or ssl
        return cls(*(data.get(key, b"") for data in (ssl, member) for key in ("tls.crt", "ca.crt")))

    def gets_on_with(self, other):
        return self._reaches(other) and other._reaches(self)

    def _reaches(self, other):
        return names_issuer(self.server_cas, other.server) and names_issuer(other.client_cas, self.member)
