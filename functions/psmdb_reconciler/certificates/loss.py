"""Whether the members' certificate was deleted, or replaced with the operator's, while they run."""

from ..model.checks import Outcomes
from ..model.findings import Code, Finding, awaited, blocked, explain_command, warning
from ..model.snapshot import Snapshot
from ..psmdb.objects import OPERATOR, created_at, managers_of
from ..psmdb.pods import running_mongod
from ..psmdb.secret import Secret
from ..suppliers.cert_manager import CERT_MANAGER_NAME
from .notes import CERTIFICATE_BY

_CERTIFICATE_ADVICE = "Restore the original Secret, and gate the namespace with psmdb-reconciler/wait-for-tls."
_GO_BACK = f"Restore the original Secret, in the steps that {explain_command(Code.CertificateReplaced)} gives."


def certificate_lost(snapshot: Snapshot) -> Outcomes:
    ssl, earlier = snapshot.ssl, snapshot.recall(CERTIFICATE_BY)
    is_renamed = snapshot.cluster.ssl_secret != f"{snapshot.cluster.name}-ssl"
    was_supplied = earlier == "user" or (earlier is None and is_renamed)
    if ssl is None:
        yield from _gone(snapshot, earlier, was_supplied=was_supplied)
    elif was_supplied and _is_the_operators(snapshot, ssl) and _runs_without_tls_issuer(snapshot):
        yield from _replaced(snapshot, ssl, earlier)
    elif earlier != "operator" and _took_the_place_of_ours(snapshot, ssl):
        yield _ours_replaced(snapshot, ssl)
    else:
        yield CERTIFICATE_BY.set_to(_maker(ssl))


def _runs_without_tls_issuer(snapshot: Snapshot) -> bool:
    return bool(snapshot.running_workloads) and not snapshot.asked.tls_issuer


def _is_the_operators(snapshot: Snapshot, ssl: Secret) -> bool:
    return _maker(ssl) == "operator" or _is_issued_for_the_operator(snapshot, ssl)


def _is_issued_for_the_operator(snapshot: Snapshot, ssl: Secret) -> bool:
    """Where cert-manager runs, the operator writes no certificate itself."""
    if CERT_MANAGER_NAME not in ssl.annotations:
        return False
    certificate = snapshot.certificate_for(ssl.name)
    return certificate is not None and snapshot.cluster.controls(certificate)


def _is_newer_than_the_members(snapshot: Snapshot, ssl: Secret) -> bool:
    made = created_at(ssl.raw)
    return made is not None and any(made > (created_at(workload) or made) for workload in snapshot.running_workloads)


def _took_the_place_of_ours(snapshot: Snapshot, ssl: Secret) -> bool:
    """Handing the certificates back to the operator deletes our CA, so one that remains suggests an accident."""
    our_ca = snapshot.our_ca
    if our_ca is None or not _is_the_operators(snapshot, ssl) or not _is_newer_than_the_members(snapshot, ssl):
        return False
    if not snapshot.asked.tls_issuer:
        return True
    # A change of issuer makes our CA beside the operator's certificate, which has then replaced nothing.
    made, our_ca_made = created_at(ssl.raw), created_at(our_ca.raw)
    return made is not None and our_ca_made is not None and made > our_ca_made


def _ours_replaced(snapshot: Snapshot, ssl: Secret) -> Finding:
    our_ca = snapshot.cluster.our_ca_secret
    message = f"The operator made Secret {ssl.name} anew, with a CA of its own and not the one in Secret {our_ca}."
    advice = "Restart nothing. For the steps to go back, or to keep the operator's certificate, run:"
    command = explain_command(Code.CertificateReplaced)
    if _have_restarted_with(snapshot, ssl):
        return warning(Code.CertificateReplaced, ssl.ref, message, advice, command)
    message += " Not every member was seen to restart with it."
    return blocked(Code.CertificateReplaced, ssl.ref, message, advice, command)


def _have_restarted_with(snapshot: Snapshot, ssl: Secret) -> bool:
    made = created_at(ssl.raw)
    mongods = list(filter(None, map(running_mongod, snapshot.visible_pods)))
    return made is not None and bool(mongods) and all(mongod.started_at >= made for mongod in mongods)


def _gone(snapshot: Snapshot, earlier: str | None, *, was_supplied: bool) -> Outcomes:
    name = snapshot.cluster.ssl_secret
    if was_supplied and _runs_without_tls_issuer(snapshot) and not snapshot.certificate_for(name):
        if snapshot.is_absent(name):
            message = f"The members and their clients trust the CA of Secret {name}, which is gone."
            yield blocked(Code.CertificateLost, f"Secret/{name}", message, _CERTIFICATE_ADVICE)
        return
    # With tls-issuer, the finding is secret-wait's, which awaits nothing where the operator may copy ssl-internal.
    if snapshot.source.live and snapshot.running_workloads and (snapshot.ssl_internal or not snapshot.asked.tls_issuer):
        message = f"No member can start again while Secret {name} is gone."
        advice = "Restore it, or let its issuer make it again. Clients may then need the new ca.crt."
        yield awaited(Code.CertificateLost, f"Secret/{name}", message, advice)
    yield CERTIFICATE_BY.set_to("issuer" if snapshot.cluster.paused else earlier)


def _replaced(snapshot: Snapshot, ssl: Secret, earlier: str | None) -> Outcomes:
    if earlier == "user":
        message = f"The operator has put a certificate from a CA of its own in place of yours, in Secret {ssl.name}."
        advice = f"{_GO_BACK} If you meant this, say so:"
        yield blocked(Code.CertificateReplaced, ssl.ref, message, advice, command=snapshot.our_command("forget"))
    elif _is_newer_than_the_members(snapshot, ssl):
        yield CERTIFICATE_BY.set_to(None)
        message = f"The operator made Secret {ssl.name}, with a CA of its own, after the members had first started."
        yield warning(Code.CertificateReplaced, ssl.ref, message, f"If you had supplied it: {_GO_BACK}")
    else:
        yield CERTIFICATE_BY.set_to("operator")


def _maker(ssl: Secret) -> str:
    # With the operator's label and none of its writes, the Secret is the operator's, put back from a saved copy.
    put_back = ssl.made_by_operator and OPERATOR not in managers_of(ssl.raw)
    if ssl.write_of("tls.crt").by_operator or (put_back and ssl.written_at):
        return "operator"
    # These two would issue the certificate again from the same CA.
    return "issuer" if ssl.made_by_us or CERT_MANAGER_NAME in ssl.annotations else "user"
