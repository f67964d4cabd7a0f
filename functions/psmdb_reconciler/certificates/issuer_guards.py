"""A change of issuer takes over only what nobody will take back, and each stage waits for the one before."""

from collections.abc import Iterator

from ..model import ownership
from ..model.actions import DeleteSecret, WriteSecret
from ..model.findings import Code, Finding, blocked
from ..model.snapshot import Snapshot
from ..psmdb.objects import PREFIX, name_of, text
from ..psmdb.references import Use
from ..psmdb.secret import Secret
from ..suppliers import custom_owner, marked_owner
from ..suppliers.cert_manager import CERT_MANAGER_NAME, issuer_of
from ..suppliers.deployers import deployer_of
from . import guards, ladder_guards
from .actions import REPORT_THIS, IssuerChangeWrite, RequestFromNewIssuer, retired_secret
from .issuer_stages import MARK_KEYS, is_changing, stage_of, was_replaced_meanwhile
from .our_ca import has_our_label, tls_secrets

_ANY_STAGE = ("", "trust", "issue", "drop")
# For each stage of a write, the stages that the ssl Secret may have reached before it.
_SSL_FOLLOWS = {"trust": _ANY_STAGE, "issue": ("trust", "issue"), "drop": ("issue",), "finish": ("drop",)}
_INTERNAL_FOLLOWS = {"trust": _ANY_STAGE, "issue": ("issue",), "finish": ("drop",)}

_REMOVE_IT = "Remove that obstacle, and the change goes on. See docs/guides/certificates.md."


def refusals(snapshot: Snapshot, action: IssuerChangeWrite | RequestFromNewIssuer | DeleteSecret) -> Iterator[Finding]:
    """A stage may write a Secret that is not ours. In all else it meets the same rules as any write, and these."""
    ssl = snapshot.ssl
    if ssl is None or not is_changing(snapshot):
        yield not_changed(snapshot, "no change is under way")
        return
    yield from obstacles(snapshot)
    if isinstance(action, RequestFromNewIssuer):
        yield from _request(snapshot, action, ssl)
    elif action.use == Use.OUR_CA and isinstance(action, WriteSecret) and _replaces_nothing(action):
        yield from ownership.refusals(snapshot, action.name, Use.OUR_CA, keys=action.keys)
    elif action.base is None or action.base.name not in snapshot.cluster.tls_secrets:
        yield not_changed(snapshot, f"{action.ref} is no TLS Secret that exists", REPORT_THIS)
    elif isinstance(action, DeleteSecret):
        yield from _order(snapshot, ssl, action.ref, stage="finish")
    else:
        yield from _order(snapshot, ssl, action.ref, stage=action.stage)
        for request in action.released:
            yield from _free_for(snapshot, retired_secret(request), name_of(request))
        yield from ladder_guards.new_certificate(snapshot, action, ssl)


def _replaces_nothing(write: WriteSecret) -> bool:
    return write.base is None or (write.base.made_by_us and write.base.data.keys().isdisjoint(write.keys))


def obstacles(snapshot: Snapshot) -> Iterator[Finding]:
    cluster = snapshot.cluster
    if not (snapshot.asked.change_issuer and snapshot.asked.tls_issuer):
        advice = f'Set {PREFIX}change-issuer to "true" and {PREFIX}tls-issuer again. Any issuer will do.'
        yield not_changed(snapshot, "a change was begun and is no longer asked for, so nobody renews it", advice)
    if cluster.unmanaged:
        yield guards.no_ca_of_its_own(snapshot)
    for secret in tls_secrets(snapshot):
        users = (user.name for user, _ in snapshot.view.claims_on(secret.name) if user.name != cluster.name)
        if other := next(users, ""):
            yield not_changed(snapshot, f"Secret {secret.name} also serves {other}")
        if secret.immutable:
            yield not_changed(snapshot, f"Secret {secret.name} is immutable")
        if owner := _writer(snapshot, secret):
            advice = f"Have {owner} let go of it, and keep the Secret."
            yield not_changed(snapshot, f"Secret {secret.name} is written by {owner}", advice)
    if (ssl := snapshot.ssl) and was_replaced_meanwhile(snapshot, ssl):
        reason = f"another certificate was put in Secret {ssl.name} after the change began, and is left alone"
        command = snapshot.kubectl("annotate secret", ssl.name, *(f"{key}-" for key in MARK_KEYS))
        yield not_changed(snapshot, reason, "Put the former one back, or end the change:", command=command)


def _writer(snapshot: Snapshot, secret: Secret) -> str:
    """Who writes the Secret, other than the operator and a Certificate of the operator's or ours; or ""."""
    request, supplier = snapshot.certificate_for(secret.name), snapshot.supplier(secret.name)
    if request and not (snapshot.cluster.controls(request) or has_our_label(request)):
        return f"Certificate {name_of(request)}"
    owners = (marked_owner(secret), custom_owner(secret), deployer_of(secret))
    foreign = (owner for owner in owners if owner and owner != "cert-manager" and not owner.startswith("Certificate/"))
    return supplier.ref if supplier else next(foreign, "")


def _request(snapshot: Snapshot, write: RequestFromNewIssuer, ssl: Secret) -> Iterator[Finding]:
    if write.base and not has_our_label(write.base):
        yield not_changed(snapshot, f"Certificate {write.name} is not ours")
    target = text(write.obj, "spec", "secretName") or text(write.base, "spec", "secretName")
    if target != ssl.name:
        yield from _free_for(snapshot, target, write.name)
    elif stage_of(snapshot, ssl) != "drop" or issuer_of(ssl) != snapshot.asked.tls_issuer:
        yield not_changed(snapshot, "cert-manager would swap the CA in one step", REPORT_THIS)


def _order(snapshot: Snapshot, ssl: Secret, ref: str, *, stage: str) -> Iterator[Finding]:
    follows = _SSL_FOLLOWS if ref == ssl.ref else _INTERNAL_FOLLOWS
    if stage_of(snapshot, ssl) not in follows.get(stage, ()):
        yield not_changed(snapshot, f"stage {stage} of {ref} would come out of turn", REPORT_THIS)
    if stage in ("issue", "drop"):
        yield from _taken_back(snapshot)
    internal = snapshot.ssl_internal
    if stage == "drop" and internal and internal.data.get("tls.crt") != ssl.data.get("tls.crt"):
        yield not_changed(snapshot, f"Secret {internal.name} does not have the new certificate yet", REPORT_THIS)


def _free_for(snapshot: Snapshot, name: str, certificate: str) -> Iterator[Finding]:
    """cert-manager overwrites whatever it is pointed at."""
    secret = snapshot.secret(name)
    if snapshot.view.claims_on(name) or (secret and text(secret.annotations, CERT_MANAGER_NAME) != certificate):
        yield not_changed(snapshot, f"Secret {name} is in the way")


def _taken_back(snapshot: Snapshot) -> Iterator[Finding]:
    for secret in tls_secrets(snapshot):
        if secret.controller or snapshot.certificate_for(secret.name):
            yield not_changed(snapshot, f"Secret {secret.name} has another writer again", "It is taken over once more.")


def not_changed(snapshot: Snapshot, reason: str, advice: str = _REMOVE_IT, *, command: str = "") -> Finding:
    ref, message = f"Secret/{snapshot.cluster.ssl_secret}", f"The issuer is not changed: {reason}."
    return blocked(Code.CertificateNotIssued, ref, message, advice, command=command)
