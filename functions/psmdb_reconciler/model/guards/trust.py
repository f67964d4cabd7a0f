"""No CA is dropped while a member still shows a certificate from it."""

from collections.abc import Iterator

from psmdb_reconciler.model import our_ca, pki
from psmdb_reconciler.model.actions import DeleteSecret, WriteSecret
from psmdb_reconciler.model.findings import Finding
from psmdb_reconciler.model.guards.certificates import not_issued
from psmdb_reconciler.model.snapshot import Snapshot


def refusals(snapshot: Snapshot, action: WriteSecret | DeleteSecret) -> Iterator[Finding]:
    """For every write that removes trust."""
    if isinstance(action, DeleteSecret):
        remaining = our_ca.certificates(snapshot.secret(snapshot.cluster.ssl_secret), "ca.crt")
    else:
        remaining = pki.load_certificates(action.data.get("ca.crt", b""))
    before = our_ca.certificates(action.base, "ca.crt")
    for name in snapshot.cluster.tls_secrets:
        chain = our_ca.certificates(snapshot.secret(name), "tls.crt")
        if chain and pki.chain_to(chain, before) and not pki.chain_to(chain, remaining):
            reason = f"the members would no longer trust the certificate in Secret {name}"
            yield not_issued(snapshot, reason, "Please report this.")
