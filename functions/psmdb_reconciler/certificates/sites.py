"""Whether an unmanaged site has certificates from the main site's CA."""

from psmdb_reconciler.certificates import our_ca, pki
from psmdb_reconciler.certificates.operator_faults import is_the_operators
from psmdb_reconciler.model.checks import Outcomes
from psmdb_reconciler.model.findings import Code, warning
from psmdb_reconciler.model.sites import REPLACE_FROM_MAIN_SITE, not_from_main_site, written_here
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import text
from psmdb_reconciler.psmdb.secret import Secret


def certificate_made_here(snapshot: Snapshot) -> Outcomes:
    for name in snapshot.cluster.tls_secrets:
        if (secret := snapshot.secret(name)) is None or not _ca_is_local(snapshot, secret):
            continue
        if written_here(secret):
            yield not_from_main_site(secret, "the CA of the certificate")
        elif is_the_operators(snapshot, secret):
            message = (
                f"This site's operator still counts Secret {name} as its own, and may sign it again with its own CA."
            )
            yield warning(Code.NotFromMainSite, secret.ref, message, REPLACE_FROM_MAIN_SITE)


def _ca_is_local(snapshot: Snapshot, secret: Secret) -> bool:
    """An issuer that the user named may serve both sites, and so may a CA Secret that was copied."""
    cluster = snapshot.cluster
    if our_ca.is_our_certificate(snapshot, secret):
        ca = snapshot.secret(cluster.our_ca_secret)
    elif is_the_operators(snapshot, secret) and not text(cluster.spec, "tls", "issuerConf", "name"):
        ca = snapshot.secret(cluster.operator_ca_secret)
    else:
        return False
    # Without cert-manager, an operator before 1.23 signs with a CA that it keeps nowhere.
    held, chain = our_ca.certificates(ca, "ca.crt", "tls.crt", "retired.crt"), our_ca.certificates(secret, "tls.crt")
    return ca is None or written_here(ca) or not (chain and pki.chain_to(chain, held))
