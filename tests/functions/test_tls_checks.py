import random
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.x509.oid import ExtendedKeyUsageOID

from psmdb_reconciler.certificates import pki
from tests.support.samples import tls_data

NOW = datetime.now(UTC)
AUTHORITY = pki.new_authority("test", NOW - timedelta(days=400))


def good(world, **options):
    return tls_data([f"*.mdb-rs0.{world.name}.svc.cluster.local"], **{"authority": AUTHORITY, **options})


def resigned(data, subject="O=PSMDB", usages=(ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH)):
    leaf = pki.load_certificates(data["tls.crt"])[0]
    builder = x509.CertificateBuilder(
        leaf.issuer,
        x509.Name.from_rfc4514_string(subject),
        leaf.public_key(),
        1,
        leaf.not_valid_before_utc.replace(tzinfo=None),
        leaf.not_valid_after_utc.replace(tzinfo=None),
    ).add_extension(x509.ExtendedKeyUsage(usages), critical=False)
    return data | {"tls.crt": pki.to_pem([builder.sign(pki.load_key(AUTHORITY.key_pem), hashes.SHA256())])}


def checked(world, data):
    world.put_secret("mdb-ssl", data)
    world.reconcile()
    return {finding["code"]: finding["message"] for finding in world.state("tls")["findings"]}


def test_a_sound_certificate_from_anyone_passes_even_with_crlf(world):
    world.create_cluster()
    assert checked(world, {key: value.replace(b"\n", b"\r\n") for key, value in good(world).items()}) == {}


@pytest.mark.parametrize(
    ("spoil", "code", "words"),
    [
        (lambda w: good(w) | {"tls.key": good(w)["tls.key"]}, "CertificateInvalid", "does not match"),
        (lambda w: good(w) | {"ca.crt": tls_data()["ca.crt"]}, "CertificateInvalid", "does not chain"),
        (lambda w: good(w) | {"tls.crt": b"garbled"}, "CertificateInvalid", "tls.crt is not a PEM"),
        (lambda w: good(w) | {"tls.key": b""}, "CertificateInvalid", "tls.key is not"),
        (lambda w: resigned(good(w), usages=[ExtendedKeyUsageOID.SERVER_AUTH]), "CertificateInvalid", "key usage"),
        (lambda w: resigned(good(w), subject="CN=mdb"), "CertificateInvalid", "no O, OU or DC"),
        (lambda w: good(w, age=timedelta(days=-1)), "CertificateInvalid", "not valid until"),
        (lambda w: good(w, age=timedelta(days=350)), "CertificateExpiring", "The certificate"),
        (lambda w: good(w, age=timedelta(days=366)), "CertificateExpired", "The certificate"),
        (lambda w: good(w, authority=pki.new_authority("a", NOW - pki.CA_LIFE)), "CertificateExpired", "The CA"),
        (lambda w: tls_data(["localhost"]), "CertificateNameMissing", "mdb-rs0-0.mdb-rs0"),
    ],
)
def test_each_fault_is_named(world, spoil, code, words):
    world.create_cluster()
    assert words in checked(world, spoil(world))[code]


def test_a_garbled_pem_is_a_finding_and_never_a_crash(world):
    world.create_cluster()
    data, chance = good(world), random.Random(7)
    for _ in range(40):
        key = chance.choice(["tls.crt", "ca.crt", "tls.key"])
        garbled = bytearray(data[key])
        for _ in range(chance.randint(1, 3)):
            garbled[chance.randrange(len(garbled))] = chance.choice(b"Aaz09/+=-\n\xff")
        assert "InternalError" not in checked(world, data | {key: bytes(garbled)})


@pytest.mark.parametrize(("supplied", "severity"), [(False, "warning"), (True, "info")])
def test_old_copies_that_stay(world, operator, supplied, severity):
    if supplied:
        world.put_secret("mdb-ssl", tls_data())
    operator.reconcile(world.create_cluster())
    world.put_secret("mdb-ssl-old", tls_data())
    finding = world.doctor()["LeftoverOldSecret"]
    assert finding["severity"] == severity
    assert "kubectl delete secret mdb-ssl-old" in finding["fix"]


def test_a_ca_that_differs_by_a_newline(world, operator):
    operator.reconcile(world.create_cluster())
    authority = world.data("mdb-ssl")["ca.crt"]
    world.put_secret("mdb-ca-cert", {"ca.crt": authority})
    assert "CaFormattingDiffers" not in world.doctor()
    world.put_secret("mdb-ca-cert", {"ca.crt": authority.rstrip()})
    assert "CaFormattingDiffers" in world.doctor()
