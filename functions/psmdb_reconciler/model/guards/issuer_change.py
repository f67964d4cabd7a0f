"""A change of issuer takes over only what nobody will take back, and each stage waits for the one before."""

from collections.abc import Iterator

from cryptography import x509

from psmdb_reconciler.model import our_ca, pki
from psmdb_reconciler.model.actions import DeleteSecret, WriteCertificate, WriteSecret
from psmdb_reconciler.model.findings import Code, Finding, blocked
from psmdb_reconciler.model.guards import certificates, other_sites, ownership
from psmdb_reconciler.model.issuer_change import is_changing, retired_secret, stage_of
from psmdb_reconciler.model.our_ca import certificates as certificates_in
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.psmdb.objects import PREFIX, name_of, text
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.suppliers import custom_owner, marked_owner
from psmdb_reconciler.suppliers.cert_manager import CERT_MANAGER_NAME
from psmdb_reconciler.suppliers.deployers import deployer_of


def not_changed(snapshot: Snapshot, reason: str, advice: str = "See docs/certificates.md.") -> Finding:
    message = f"The issuer is not changed: {reason}."
    return blocked(Code.CertificateNotIssued, f"Secret/{snapshot.cluster.ssl_secret}", message, advice)


def obstacles(snapshot: Snapshot) -> Iterator[Finding]:
    cluster = snapshot.cluster
    if not (snapshot.asked.change_issuer and snapshot.asked.tls_issuer):
        advice = f'Set {PREFIX}change-issuer to "true" and {PREFIX}tls-issuer again. Any issuer will do.'
        yield not_changed(snapshot, "a change was begun and is no longer asked for, so nobody renews it", advice)
    if cluster.unmanaged:
        yield certificates.no_ca_of_its_own(snapshot)
    for secret in filter(None, map(snapshot.secret, cluster.tls_secrets)):
        users = (each.name for each, _ in snapshot.view.claims_on(secret.name) if each.name != cluster.name)
        if other := next(users, ""):
            yield not_changed(snapshot, f"Secret {secret.name} also serves {other}")
        if secret.immutable:
            yield not_changed(snapshot, f"Secret {secret.name} is immutable")
        if owner := _writer(snapshot, secret):
            advice = f"Have {owner} let go of it, and keep the Secret."
            yield not_changed(snapshot, f"Secret {secret.name} is written by {owner}", advice)


def _writer(snapshot: Snapshot, secret: Secret) -> str:
    """Other than the operator, and a Certificate of the operator's or ours."""
    request, supplier = snapshot.certificate_for(secret.name), snapshot.supplier(secret.name)
    if request and not (snapshot.cluster.controls(request) or our_ca.has_our_label(request)):
        return f"Certificate {name_of(request)}"
    marks = (marked_owner(secret), custom_owner(secret), deployer_of(secret))
    foreign = (each for each in marks if each and each != "cert-manager" and not each.startswith("Certificate/"))
    return supplier.ref if supplier else next(foreign, "")


def refusals(snapshot: Snapshot, action: WriteSecret | WriteCertificate | DeleteSecret) -> Iterator[Finding]:
    ssl = snapshot.secret(snapshot.cluster.ssl_secret)
    if ssl is None or not is_changing(snapshot):
        yield not_changed(snapshot, "no change is under way")
        return
    yield from obstacles(snapshot)
    if action.stage == "prepare":
        yield from _preparation(snapshot, action)
    elif action.stage == "finish":
        if stage_of(snapshot, ssl) != "drop":
            yield not_changed(snapshot, "the old CA has not been dropped")
    elif isinstance(action, WriteSecret) and action.base:
        before = certificates_in(action.base, "ca.crt")
        after = pki.load_certificates(action.data["ca.crt"]) if "ca.crt" in action.data else before
        if action.stage != "drop" and any(each not in after for each in before):
            yield not_changed(snapshot, "a CA would be dropped too early", "Please report this.")
        if action.stage == "trust":
            for request in action.released:
                yield from _free_for(snapshot, retired_secret(request), name_of(request))
        else:
            yield from _taken_back(snapshot)
            yield from (_issue if action.stage == "issue" else _drop)(snapshot, action, ssl, after)


def _preparation(snapshot: Snapshot, action: WriteSecret | WriteCertificate | DeleteSecret) -> Iterator[Finding]:
    if isinstance(action, WriteCertificate):
        if action.base and not our_ca.has_our_label(action.base):
            yield not_changed(snapshot, f"Certificate {action.name} is not ours")
        yield from _free_for(snapshot, snapshot.cluster.staged_ssl_secret, action.name)
    elif isinstance(action, WriteSecret) and action.base is None:
        yield from ownership.refusals(snapshot, action.name, Use.OUR_CA, action.keys)
    else:
        yield not_changed(snapshot, f"{action.ref} exists already")


def _free_for(snapshot: Snapshot, name: str, certificate: str) -> Iterator[Finding]:
    """cert-manager overwrites whatever it is pointed at."""
    secret = snapshot.secret(name)
    if snapshot.view.claims_on(name) or (secret and text(secret.annotations, CERT_MANAGER_NAME) != certificate):
        yield not_changed(snapshot, f"Secret {name} is in the way")


def _taken_back(snapshot: Snapshot) -> Iterator[Finding]:
    for name in snapshot.cluster.tls_secrets:
        if (secret := snapshot.secret(name)) and (secret.controller or snapshot.certificate_for(name)):
            yield not_changed(snapshot, f"Secret {name} has another writer again", "It is taken over once more.")


def _issue(snapshot: Snapshot, write: WriteSecret, ssl: Secret, trusted: list[x509.Certificate]) -> Iterator[Finding]:
    signer = certificates.signer_of(write)
    chain = [signer] if signer else pki.load_certificates(write.data.get("tls.crt", b""))
    bundles = (certificates_in(each, "ca.crt") for each in map(snapshot.secret, snapshot.cluster.tls_secrets) if each)
    if not chain or not all(pki.chain_to(chain, bundle) for bundle in bundles):
        yield not_changed(snapshot, "the pods would not trust each other's certificates", "Please report this.")
    elif write.name == ssl.name:
        yield from certificates.until_trusted(snapshot, ssl, pki.chain_to(chain, trusted)[-1])
    elif stage_of(snapshot, ssl) != "issue":
        yield not_changed(snapshot, f"Secret {ssl.name} comes first", "Please report this.")


def _drop(snapshot: Snapshot, write: WriteSecret, ssl: Secret, after: list[x509.Certificate]) -> Iterator[Finding]:
    chains = [certificates_in(each, "tls.crt") for each in map(snapshot.secret, snapshot.cluster.tls_secrets) if each]
    if stage_of(snapshot, ssl) != "issue" or not all(chain and pki.chain_to(chain, after) for chain in chains):
        yield not_changed(snapshot, "a certificate is still from the old CA", "Please report this.")
        return
    yield from certificates.until_issued(snapshot, ssl, after)
    yield from other_sites.until_confirmed(snapshot, "issue", pki.chain_to(chains[0], after)[-1])
