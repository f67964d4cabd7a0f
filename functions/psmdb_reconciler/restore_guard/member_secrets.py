"""The keyfile and a supplied certificate, by which members know each other."""

from datetime import datetime

from psmdb_reconciler.model.decision import Outcomes
from psmdb_reconciler.model.findings import Code, blocked, warning
from psmdb_reconciler.model.proofs import passed, untried
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.state import Notes
from psmdb_reconciler.psmdb.keys import KEYFILE_KEY, keyfile_fault
from psmdb_reconciler.psmdb.objects import OPERATOR, Obj, created_at, dig, items, text
from psmdb_reconciler.psmdb.pods import running, spec_of
from psmdb_reconciler.psmdb.secret import UNDATED, Secret
from psmdb_reconciler.restore_guard.encryption_key import VOLUME_REFRESH
from psmdb_reconciler.restore_guard.history import notes_of
from psmdb_reconciler.suppliers.cert_manager import CERT_MANAGER_NAME

_KEYFILE_ADVICE = "Restart nothing, and restore the original. If it is lost, pause the cluster and resume it."
_CERTIFICATE_ADVICE = "Restore the original Secret, and gate the namespace with psmdb-reconciler/wait-for-tls."


def _workloads(snapshot: Snapshot) -> list[Obj]:
    """Those that run. Members that all start together agree on any keyfile and any CA."""
    return [] if snapshot.cluster.paused else [s for s in snapshot.stateful_sets if dig(s, "spec", "replicas") != 0]


def _is_gone(snapshot: Snapshot, name: str) -> bool:
    source = snapshot.source
    return snapshot.secret(name) is None and (source.live or (source.complete and not snapshot.supplier(name)))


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
    name, workloads = snapshot.cluster.keyfile_secret, _workloads(snapshot)
    secret = snapshot.secret(name)
    if workloads and (KEYFILE_KEY not in secret.data if secret else _is_gone(snapshot, name)):
        message = f"The members use the keyfile of Secret {name}, which is gone."
        yield blocked(Code.KeyfileLost, f"Secret/{name}", message, _KEYFILE_ADVICE)
    elif secret and workloads and (written := secret.write_of(KEYFILE_KEY)).not_before:
        if not any(written.is_after(created_at(each)) for each in workloads) or (
            snapshot.pods and not any(_may_hold_an_older_keyfile(pod, written.not_before) for pod in snapshot.pods)
        ):
            yield from () if written.at else [untried(UNDATED)]
            return
        if written.by_operator:
            message = f"The operator made the keyfile in Secret {name} after the members had started."
            yield blocked(Code.KeyfileReplaced, secret.ref, message, _KEYFILE_ADVICE)
        else:
            yield untried("written after the members had started")


def _may_hold_an_older_keyfile(pod: Obj, written_at: datetime) -> bool:
    for name in ("mongod", "mongos"):
        if (server := running(pod, name)) and "--clusterAuthMode=x509" not in (spec_of(pod, name).get("args") or ()):
            return (created_at(pod) or written_at) <= written_at and server.started_at <= written_at + VOLUME_REFRESH
    return False


def _maker(ssl: Secret) -> str:
    # With the operator's label and none of its writes, it is the operator's, put back from a saved copy.
    put_back = ssl.made_by_operator and OPERATOR not in (
        text(each, "manager") for each in items(ssl.raw, "metadata", "managedFields")
    )
    if ssl.write_of("tls.crt").by_operator or (put_back and ssl.written_at):
        return "operator"
    # These two would issue it again from the same CA.
    return "issuer" if ssl.made_by_us or CERT_MANAGER_NAME in ssl.annotations else "user"


def certificate_lost(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    name, ssl = cluster.ssl_secret, snapshot.secret(cluster.ssl_secret)
    maker, earlier = _maker(ssl) if ssl else "", notes_of(snapshot).certificate_by
    was_supplied = earlier == "user" or (earlier is None and name != f"{cluster.name}-ssl")
    workloads = _workloads(snapshot) if was_supplied and maker in ("", "operator") else []
    if not workloads or snapshot.asked.tls_issuer:
        yield Notes(certificate_by=maker or "issuer" if ssl or cluster.paused else earlier)
        return
    if ssl is None:
        yield Notes(certificate_by=earlier)
        if _is_gone(snapshot, name) and not snapshot.certificate_for(name):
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
