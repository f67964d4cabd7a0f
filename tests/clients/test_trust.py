"""Certificates that kubectl accepts. make test-packages runs these on the image's Python, which is stricter."""

import json
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from psmdb_reconciler.bus.sinks import open_sink
from psmdb_reconciler.clients import stores
from psmdb_reconciler.clients.kube import Kube
from psmdb_reconciler.clients.pmm import PmmServer
from psmdb_reconciler.model.errors import ConfigError, Failure, Unreachable
from psmdb_reconciler.model.hints import Sweep
from psmdb_reconciler.model.settings import Settings
from tests.support.http import serving

IS_CA = x509.BasicConstraints(ca=True, path_length=None)
LOCALHOST = x509.SubjectAlternativeName([x509.DNSName("localhost")])
PEM = serialization.Encoding.PEM


def issue(name, extension, issuer=None):
    """With no key identifiers and no key usage."""
    key, subject, now = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(name), datetime.now(UTC)
    signer, signed_as = (issuer[0], issuer[1].subject) if issuer else (key, subject)
    builder = x509.CertificateBuilder(signed_as, subject, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    return key, builder.add_extension(extension, critical=False).sign(signer, hashes.SHA256())


def kube(url, ca_file, monkeypatch):
    config = {
        "current-context": "c",
        "clusters": [{"name": "c", "cluster": {"server": url, "certificate-authority": str(ca_file)}}],
        "users": [{"name": "c", "user": {"token": "t"}}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
    }
    (path := ca_file.with_name("kubeconfig")).write_text(json.dumps(config))
    Kube.from_kubeconfig(str(path)).request("GET", "/version")


def vault(url, ca_file, monkeypatch):
    monkeypatch.setenv("VAULT_CACERT", str(ca_file))
    stores.read("vault://kv/path", Settings(vault_address=url))


def pmm(url, ca_file, monkeypatch):
    PmmServer(url.removeprefix("https://"), str(ca_file), insecure=False).major()


def sink(url, ca_file, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(ca_file))
    open_sink(url).send([Sweep()])


@pytest.mark.parametrize("client", [kube, vault, pmm, sink])
@pytest.mark.parametrize(
    ("trusted", "host", "reached"),
    [
        ("root", "localhost", True),
        ("intermediate", "localhost", True),
        ("stranger", "localhost", False),
        ("root", "127.0.0.1", False),
    ],
)
def test_a_plain_ca_is_accepted_and_chain_and_name_are_still_verified(
    tmp_path, monkeypatch, client, trusted, host, reached
):
    authorities = {name: issue(f"CN={name}", IS_CA) for name in ("root", "stranger")}
    authorities["intermediate"] = issue("CN=intermediate", IS_CA, authorities["root"])
    key, leaf = issue("CN=leaf", LOCALHOST, authorities["intermediate"])
    private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "server").write_bytes(
        private + leaf.public_bytes(PEM) + authorities["intermediate"][1].public_bytes(PEM)
    )
    (tmp_path / "ca").write_bytes(authorities[trusted][1].public_bytes(PEM))
    context, requests = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    context.load_cert_chain(tmp_path / "server")
    with (
        serving(lambda handler, _: requests.append(1) or handler.reply(200, {}), context) as port,
        suppress(Failure, Unreachable),
    ):
        client(f"https://{host}:{port}", tmp_path / "ca", monkeypatch)
    assert bool(requests) == reached


@pytest.mark.parametrize("client", [kube, vault, pmm])
def test_a_ca_file_that_is_none_is_named(tmp_path, monkeypatch, client):
    (tmp_path / "ca").write_text("not a certificate")
    with pytest.raises((ConfigError, Unreachable), match=r"CA .* cannot be used"):
        client("https://localhost:1", tmp_path / "ca", monkeypatch)
