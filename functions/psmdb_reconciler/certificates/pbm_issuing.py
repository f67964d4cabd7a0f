"""Issues and renews the backup agent's certificate under our CA."""

from cryptography import x509

from psmdb_reconciler.certificates import our_ca, pki
from psmdb_reconciler.certificates.leaf import (
    may_maintain,
    new_client_leaf,
    our_labels,
    renewal_key,
    restarts,
    why_renew,
)
from psmdb_reconciler.model.actions import WriteSecret
from psmdb_reconciler.model.checks import CallAt, Outcomes
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.psmdb.versions import Feature


def is_due(snapshot: Snapshot) -> bool:
    """The functions see crVersion change. A person who runs fix is not there then, and gets it ahead of time."""
    versions = snapshot.versions
    return versions.has(Feature.PBM_CERTIFICATE) or (
        snapshot.caller.repairs and versions.nears(Feature.PBM_CERTIFICATE)
    )


def why_issue(snapshot: Snapshot, signer: x509.Certificate | None) -> str:
    name = snapshot.cluster.pbm_secret
    # secrets.sslPBM may name the members' own Secret.
    if not snapshot.cluster.backs_up_over_tls or name in snapshot.cluster.tls_secrets:
        return ""
    if (secret := snapshot.secret(name)) is None:
        ours_to_make = is_due(snapshot) and not (snapshot.supplier(name) or snapshot.certificate_for(name))
        return "the backup agent needs a client certificate from crVersion 1.24" if ours_to_make else ""
    if not our_ca.is_our_certificate(snapshot, secret):
        return ""
    leaf = our_ca.pair(secret, "tls")
    if leaf and signer and not pki.signed_by(leaf.certificate, signer):
        return "swap to a certificate from the new CA"
    return why_renew(snapshot, leaf)


def maintain_certificate(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    ssl = snapshot.secret(cluster.ssl_secret)
    if not (ssl and may_maintain(snapshot) and our_ca.is_our_certificate(snapshot, ssl)):
        return
    signer = our_ca.pair(snapshot.secret(cluster.our_ca_secret), "ca")
    # The ssl Secret's own check mends these two first.
    if signer is None or signer.certificate not in our_ca.certificates(ssl, "ca.crt"):
        return
    secret = snapshot.secret(cluster.pbm_secret)
    leaf = our_ca.pair(secret, "tls")
    if reason := why_issue(snapshot, signer.certificate):
        yield WriteSecret(
            Use.PBM,
            cluster.pbm_secret,
            secret,
            {},
            reason=reason,
            restarts=restarts(snapshot, Use.PBM),
            undo="none needed: the pods trust the certificate"
            if secret
            else snapshot.kubectl("delete secret", cluster.pbm_secret),
            recipe=new_client_leaf(snapshot, signer),
            type="kubernetes.io/tls",
            labels=our_labels(snapshot),
            source_version=renewal_key(snapshot, leaf),
        )
    elif leaf and secret and secret.made_by_us:
        yield CallAt(pki.renewal_time(leaf.certificate))
