"""Members at another site cannot be seen to roll, so a person says when they have."""

from collections.abc import Iterator
from typing import Literal

from cryptography import x509

from psmdb_reconciler.model import ca_waits, our_ca
from psmdb_reconciler.model.findings import Code, Finding, pending
from psmdb_reconciler.model.snapshot import Snapshot


def until_confirmed(
    snapshot: Snapshot, stage: Literal["trust", "issue"], new_ca: x509.Certificate
) -> Iterator[Finding]:
    """The word names the CA, so that one left from an earlier rotation counts for nothing."""
    cluster, tag = snapshot.cluster, our_ca.tag(new_ca)
    if not cluster.spans_sites or snapshot.asked.other_sites_have in (f"{stage}-{tag}", f"issue-{tag}"):
        return
    wanted = "trusts the new CA" if stage == "trust" else "has a certificate from the new CA"
    wait = pending(
        Code.OtherSitesUnconfirmed,
        f"Secret/{cluster.ssl_secret}",
        f"The CA's rotation waits for your word that every member and backup agent at the other sites {wanted}.",
        "Bring them to this stage, as in docs/sites.md. Once all their pods have restarted:",
        snapshot.annotate("other-sites-have", f"{stage}-{tag}"),
    )
    yield ca_waits.for_a_person(snapshot, wait)
