"""The CAs that an application is given while the members roll, as OpenSSL itself judges them."""

import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from psmdb_reconciler.applications.trust import transport_for
from psmdb_reconciler.certificates import pki
from tests.support.applications import BINDING
from tests.support.memory import pods, secret, snapshot_of
from tests.support.pairs import binding, declaring, revision


def certificate(subject, key, signer):
    """As the operator makes them: every CA has one name, and no certificate names its issuer's key."""
    now, is_ca = datetime.now(UTC), key is signer
    builder = x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string("O=Root CA"),
        subject_name=x509.Name.from_rfc4514_string(subject),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(hours=1),
        not_valid_after=now + timedelta(days=3650),
    )
    return builder.add_extension(x509.BasicConstraints(is_ca, None), critical=True).sign(signer, hashes.SHA256())


def operators_secret():
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    return {
        "ca.crt": pki.to_pem([certificate("O=Root CA", ca_key, ca_key)]),
        "tls.crt": pki.to_pem([certificate("O=PSMDB", key, ca_key)]),
        "tls.key": key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        ),
    }


def shake_hands(bundle, served, directory):
    (directory / "tls.pem").write_bytes(served["tls.crt"] + served["tls.key"])
    serving, asking = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    serving.load_cert_chain(directory / "tls.pem")
    asking.load_verify_locations(cadata=bundle.decode())
    asking.check_hostname = False
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client, server = asking.wrap_bio(down, up), serving.wrap_bio(up, down, server_side=True)
    for side in (client, server, client):
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    return client.getpeercert()["subject"]


ONE, OTHER = operators_secret(), operators_secret()


@pytest.mark.parametrize(("old", "new"), [(ONE, OTHER), (OTHER, ONE)], ids=["one order", "the other"])
def test_the_ca_that_has_left_does_not_hide_its_successor_of_the_same_name(old, new, tmp_path):
    kind, published = binding(revision(1, 600))
    published["data"] |= secret(BINDING, {"ca.crt": old["ca.crt"]})[1]["data"]
    snapshot = snapshot_of(declaring(), secret("mdb-ssl", new), pods(old), (kind, published))
    bundle = transport_for(snapshot, "orders").bundle

    assert old["ca.crt"] in bundle
    assert shake_hands(bundle, new, tmp_path) == ((("organizationName", "PSMDB"),),)
