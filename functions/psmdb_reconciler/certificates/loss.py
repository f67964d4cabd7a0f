"""Whether the members' certificate was deleted, or replaced with the operator's, while they run."""

from psmdb_reconciler.certificates.notes import CERTIFICATE_BY
from psmdb_reconciler.model.checks import Outcomes
from psmdb_reconciler.model.findings import Code, awaited, blocked, warning
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import OPERATOR, created_at, items, text
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.suppliers.cert_manager import CERT_MANAGER_NAME

_CERTIFICATE_ADVICE = "Restore the original Secret, and gate the namespace with psmdb-reconciler/wait-for-tls."


def _maker(ssl: Secret) -> str:
    # With the operator's label and none of its writes, it is the operator's, put back from a saved copy.
    put_back = ssl.made_by_operator and OPERATOR not in (
        text(each, "manager") for each in items(ssl.raw, "metadata", "managedFields")
    )
    if ssl.write_of("tls.crt").by_operator or (put_back and ssl.written_at):
        return "operator"
    # These two would issue it again from the same CA.
    return "issuer" if ssl.made_by_us or CERT_MANAGER_NAME in ssl.annotations else "user"


def _awaits_its_issuer(snapshot: Snapshot) -> bool:
    """With tls-issuer, the finding is secret-wait's."""
    return snapshot.source.live and not snapshot.asked.tls_issuer and bool(snapshot.running_workloads)


def certificate_lost(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    name, ssl = cluster.ssl_secret, snapshot.ssl
    maker, earlier = _maker(ssl) if ssl else "", snapshot.recall(CERTIFICATE_BY)
    was_supplied = earlier == "user" or (earlier is None and name != f"{cluster.name}-ssl")
    workloads = snapshot.running_workloads if was_supplied and maker in ("", "operator") else []
    if ssl is None and not was_supplied and _awaits_its_issuer(snapshot):
        message = f"No member can start again while Secret {name} is gone."
        advice = "Restore it, or let its issuer make it again. Clients may then need the new ca.crt."
        yield awaited(Code.CertificateLost, f"Secret/{name}", message, advice)
    if not workloads or snapshot.asked.tls_issuer:
        yield CERTIFICATE_BY.set_to(maker or "issuer" if ssl or cluster.paused else earlier)
        return
    if ssl is None:
        if snapshot.is_absent(name) and not snapshot.certificate_for(name):
            message = f"The members and their clients trust the CA of Secret {name}, which is gone."
            yield blocked(Code.CertificateLost, f"Secret/{name}", message, _CERTIFICATE_ADVICE)
    elif earlier == "user":
        message = f"The operator has put a certificate from a CA of its own in place of yours, in Secret {name}."
        advice = f"{_CERTIFICATE_ADVICE} If you meant this, say so:"
        yield blocked(Code.CertificateReplaced, ssl.ref, message, advice, snapshot.our_command("forget"))
    elif (made := created_at(ssl.raw)) and any(made > (created_at(each) or made) for each in workloads):
        yield CERTIFICATE_BY.set_to(None)
        message = f"The operator made Secret {name}, with a CA of its own, after the members had first started."
        yield warning(Code.CertificateReplaced, ssl.ref, message, f"If you had supplied it: {_CERTIFICATE_ADVICE}")
    else:
        yield CERTIFICATE_BY.set_to(maker)
