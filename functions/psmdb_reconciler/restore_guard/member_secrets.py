"""The keyfile and a supplied certificate, by which members know each other."""

from psmdb_reconciler.model.decision import Outcomes
from psmdb_reconciler.model.findings import Code, awaited, blocked, warning
from psmdb_reconciler.model.keyfile import KeyfileState, keyfile_state
from psmdb_reconciler.model.proofs import passed, untried
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.state import Notes
from psmdb_reconciler.psmdb.keys import KEYFILE_KEY, keyfile_fault
from psmdb_reconciler.psmdb.objects import OPERATOR, created_at, items, text
from psmdb_reconciler.psmdb.secret import UNDATED, Secret
from psmdb_reconciler.restore_guard.history import notes_of
from psmdb_reconciler.suppliers.cert_manager import CERT_MANAGER_NAME

_KEYFILE_ADVICE = "Restart nothing, and restore the original. If it is lost, pause the cluster and resume it."
_CERTIFICATE_ADVICE = "Restore the original Secret, and gate the namespace with psmdb-reconciler/wait-for-tls."


def keyfile_invalid(snapshot: Snapshot) -> Outcomes:
    secret = snapshot.secret(snapshot.cluster.keyfile_secret)
    if secret is None or KEYFILE_KEY not in secret.readable:
        return
    if fault := keyfile_fault(secret.data[KEYFILE_KEY]):
        advice = "Beside running members, restore the original. Otherwise use the output of: openssl rand -base64 756"
        yield blocked(Code.SecretValueInvalid, secret.ref, f"{KEYFILE_KEY} {fault}.", advice)
    else:
        yield passed(secret)


def keyfile_changed(snapshot: Snapshot) -> Outcomes:
    name, state = snapshot.cluster.keyfile_secret, keyfile_state(snapshot)
    secret = snapshot.secret(name)
    if state == KeyfileState.LOST:
        message = f"The members use the keyfile of Secret {name}, which is gone."
        yield blocked(Code.KeyfileLost, f"Secret/{name}", message, _KEYFILE_ADVICE)
    elif state == KeyfileState.REPLACED:
        message = f"The operator made the keyfile in Secret {name} after the members had started."
        yield blocked(Code.KeyfileReplaced, f"Secret/{name}", message, _KEYFILE_ADVICE)
    elif state == KeyfileState.REWRITTEN:
        yield untried("written after the members had started")
    elif secret and snapshot.running_workloads:
        written = secret.write_of(KEYFILE_KEY)
        if written.not_before and not written.at:
            yield untried(UNDATED)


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
    name, ssl = cluster.ssl_secret, snapshot.secret(cluster.ssl_secret)
    maker, earlier = _maker(ssl) if ssl else "", notes_of(snapshot).certificate_by
    was_supplied = earlier == "user" or (earlier is None and name != f"{cluster.name}-ssl")
    workloads = snapshot.running_workloads if was_supplied and maker in ("", "operator") else []
    if ssl is None and not was_supplied and _awaits_its_issuer(snapshot):
        message = f"No member can start again while Secret {name} is gone."
        advice = "Restore it, or let its issuer make it again. Clients may then need the new ca.crt."
        yield awaited(Code.CertificateLost, f"Secret/{name}", message, advice)
    if not workloads or snapshot.asked.tls_issuer:
        yield Notes(certificate_by=maker or "issuer" if ssl or cluster.paused else earlier)
        return
    if ssl is None:
        yield Notes(certificate_by=earlier)
        if snapshot.is_absent(name) and not snapshot.certificate_for(name):
            message = f"The members and their clients trust the CA of Secret {name}, which is gone."
            yield blocked(Code.CertificateLost, f"Secret/{name}", message, _CERTIFICATE_ADVICE)
    elif earlier == "user":
        yield Notes(certificate_by=earlier)
        message = f"The operator has put a certificate from a CA of its own in place of yours, in Secret {name}."
        advice = f"{_CERTIFICATE_ADVICE} If you meant this, say so:"
        yield blocked(Code.CertificateReplaced, ssl.ref, message, advice, snapshot.our_command("forget"))
    elif (made := created_at(ssl.raw)) and any(made > (created_at(each) or made) for each in workloads):
        message = f"The operator made Secret {name}, with a CA of its own, after the members had first started."
        yield warning(Code.CertificateReplaced, ssl.ref, message, f"If you had supplied it: {_CERTIFICATE_ADVICE}")
    else:
        yield Notes(certificate_by=maker)
