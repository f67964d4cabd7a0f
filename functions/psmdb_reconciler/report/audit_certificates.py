"""The audit table's certificates. They are named by their place and fingerprint, since a subject may hold any text."""

from collections.abc import Iterator
from datetime import datetime

from cryptography import x509

from ..certificates import our_ca, pki
from ..certificates.issuer_stages import fingerprint
from ..model.findings import Link
from ..model.snapshot import Snapshot
from ..psmdb.applications import binding_secret
from ..psmdb.references import needs_pbm_certificate
from ..psmdb.secret import Secret
from .items import Item, Place, Sort


def item_for(place: Place, certificate: x509.Certificate, **facts: object) -> Item:
    end = certificate.not_valid_after_utc
    own = {
        "kind": Sort.CERTIFICATE,
        "fingerprint": fingerprint(certificate),
        "since": certificate.not_valid_before_utc,
        "expires_at": end,
        "due_at": end,
        "due_for": "expiry",
    }
    return place.item(**own | facts)


def of_members(snapshot: Snapshot) -> Iterator[Item]:
    cluster = snapshot.cluster
    if not cluster.tls_enabled:
        return
    if snapshot.ssl is None:
        yield Place(Sort.CERTIFICATE, "members' certificate", cluster.ssl_secret, Link.TLS).item(present=False)
    authorities: dict[x509.Certificate, str] = {}
    for secret in our_ca.tls_secrets(snapshot):
        place = Place(Sort.CERTIFICATE, "members' certificate", secret.name, Link.TLS)
        yield _leaf(snapshot, place, secret, proven_change_at=_served_since(snapshot, secret))
        for authority in (*our_ca.chain_in(secret)[1:], *our_ca.cas_in(secret)):
            authorities.setdefault(authority, secret.name)
    for authority, name in authorities.items():
        yield item_for(Place(Sort.CERTIFICATE, "CA", name, Link.TLS), authority)


def of_clients(snapshot: Snapshot) -> Iterator[Item]:
    cluster = snapshot.cluster
    if needs_pbm_certificate(cluster, snapshot.versions):
        place = Place(Sort.CERTIFICATE, "backup agent's certificate", cluster.pbm_secret, Link.TLS)
        yield _leaf(snapshot, place, snapshot.secret(cluster.pbm_secret))
    for application in snapshot.asked.applications:
        secret = snapshot.secret(binding_secret(cluster, application.name))
        if secret and "tls.crt" in secret.data:
            place = Place(Sort.CERTIFICATE, f"application {application.name}", secret.name, Link.APPLICATIONS)
            yield _leaf(snapshot, place, secret)


def _leaf(snapshot: Snapshot, place: Place, secret: Secret | None, **facts: object) -> Item:
    if secret is None:
        return place.item(present=False)
    if not (chain := our_ca.chain_in(secret)):
        return place.item(present=False, note="tls.crt is not a PEM certificate.")
    if secret.made_by_us and pki.names_our_authority(chain[0], snapshot.cluster.name):
        facts |= {"due_at": pki.renewal_time(chain[0]), "due_for": "renewal"}
    return item_for(place, chain[0], **facts)


def _served_since(snapshot: Snapshot, secret: Secret) -> datetime | None:
    """Its start of validity, once every member runs with it. The Secret's own time moves with each change of ca.crt."""
    ssl = snapshot.ssl
    has_rolled = ssl and snapshot.running_workloads and not our_ca.not_rolled(snapshot, ssl)
    chain = our_ca.chain_in(secret)
    return chain[0].not_valid_before_utc if has_rolled and chain else None
