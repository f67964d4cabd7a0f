"""Whether the members' certificate was deleted, or replaced with the operator's, while they run."""

from ..model.checks import Outcomes
from ..model.findings import Code, Finding, awaited, blocked, warning
from ..model.snapshot import Snapshot
from ..psmdb.objects import OPERATOR, created_at, managers_of
from ..psmdb.pods import running_mongod
from ..psmdb.secret import Secret
from ..suppliers.cert_manager import CERT_MANAGER_NAME
from .notes import CERTIFICATE_BY

_CERTIFICATE_ADVICE = "Restore the original Secret, and gate the namespace with psmdb-reconciler/wait-for-tls."


def certificate_lost(snapshot: Snapshot) -> Outcomes:
    ssl, earlier = snapshot.ssl, snapshot.recall(CERTIFICATE_BY)
    is_renamed = snapshot.cluster.ssl_secret != f"{snapshot.cluster.name}-ssl"
    was_supplied = earlier == "user" or (earlier is None and is_renamed)
    if ssl is None:
        yield from _gone(snapshot, earlier, was_supplied=was_supplied)
    elif was_supplied and _is_operators_beside_members(snapshot, ssl):
        yield from _replaced(snapshot, ssl, earlier)
    elif earlier != "operator" and _took_the_place_of_ours(snapshot, ssl):
        yield _ours_replaced(snapshot, ssl)
    else:
        yield CERTIFICATE_BY.set_to(_maker(ssl))


def _runs_without_tls_issuer(snapshot: Snapshot) -> bool:
    return bool(snapshot.running_workloads) and not snapshot.asked.tls_issuer


def _is_operators_beside_members(snapshot: Snapshot, ssl: Secret) -> bool:
    is_the_operators = _maker(ssl) == "operator" or _is_issued_for_the_operator(snapshot, ssl)
    return is_the_operators and _runs_without_tls_issuer(snapshot)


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
    if snapshot.our_ca is None:
        return False
    return _is_operators_beside_members(snapshot, ssl) and _is_newer_than_the_members(snapshot, ssl)


def _ours_replaced(snapshot: Snapshot, ssl: Secret) -> Finding:
    our_ca, made = snapshot.cluster.our_ca_secret, created_at(ssl.raw)
    message = f"The operator made Secret {ssl.name} anew, with a CA of its own and not the one in Secret {our_ca}."
    advice = f"{_CERTIFICATE_ADVICE} If you meant this, save a copy of Secret {our_ca} and delete it."
    mongods = filter(None, map(running_mongod, snapshot.visible_pods))
    if made and any(mongod.started_at < made for mongod in mongods):
        message += " Some members have run since before that, with the earlier CA."
        return blocked(Code.CertificateReplaced, ssl.ref, message, advice)
    return warning(Code.CertificateReplaced, ssl.ref, message, advice)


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
        advice = f"{_CERTIFICATE_ADVICE} If you meant this, say so:"
        yield blocked(Code.CertificateReplaced, ssl.ref, message, advice, command=snapshot.our_command("forget"))
    elif _is_newer_than_the_members(snapshot, ssl):
        yield CERTIFICATE_BY.set_to(None)
        message = f"The operator made Secret {ssl.name}, with a CA of its own, after the members had first started."
        yield warning(Code.CertificateReplaced, ssl.ref, message, f"If you had supplied it: {_CERTIFICATE_ADVICE}")
    else:
        yield CERTIFICATE_BY.set_to("operator")


def _maker(ssl: Secret) -> str:
    # With the operator's label and none of its writes, the Secret is the operator's, put back from a saved copy.
    put_back = ssl.made_by_operator and OPERATOR not in managers_of(ssl.raw)
    if ssl.write_of("tls.crt").by_operator or (put_back and ssl.written_at):
        return "operator"
    # These two would issue the certificate again from the same CA.
    return "issuer" if ssl.made_by_us or CERT_MANAGER_NAME in ssl.annotations else "user"
