"""The backup agent's certificate: whether it will be there when it is needed, and issuing it under our CA."""

from cryptography import x509

from ..model.actions import WriteSecret
from ..model.checks import CallAt, Outcomes
from ..model.findings import Code, awaited, blocked, info, is_plain_fix, warning, yaml_patch
from ..model.sites import COPY_FROM_MAIN_SITE
from ..model.snapshot import Snapshot
from ..psmdb.references import PBM_KEYS, Use
from ..psmdb.secret import Secret
from ..psmdb.versions import Feature
from ..suppliers.cert_manager import CERT_MANAGER_NAME
from . import our_ca, pki
from .actions import our_labels, restarts
from .issuer_stages import issuer_at_this_site
from .leaf import client_recipe, may_maintain, renewal_key, why_renew
from .operator_faults import has_supplier, is_the_operators
from .remedy import remedy

_SUPPLY_IT = "Supply it: tls.crt and tls.key for client authentication, with O=PBM, from a CA that the members trust."


def is_due(snapshot: Snapshot) -> bool:
    """The functions see crVersion change. A person who runs fix is not there then, and gets the Secret early."""
    versions = snapshot.versions
    ahead_of_time = snapshot.caller.repairs and versions.nears(Feature.PBM_CERTIFICATE)
    return versions.has(Feature.PBM_CERTIFICATE) or ahead_of_time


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
    name, ssl = snapshot.cluster.pbm_secret, snapshot.ssl
    if not (ssl and may_maintain(snapshot) and our_ca.is_our_certificate(snapshot, ssl)):
        return
    signer = our_ca.pair(snapshot.our_ca, "ca")
    # The ssl Secret's own check mends these two first.
    if signer is None or signer.certificate not in our_ca.cas_in(ssl):
        return
    secret = snapshot.secret(name)
    leaf = our_ca.pair(secret, "tls")
    if reason := why_issue(snapshot, signer.certificate):
        yield WriteSecret(
            Use.PBM,
            name,
            secret,
            reason=reason,
            restarts=restarts(snapshot, Use.PBM),
            undo="none needed: the pods trust the certificate" if secret else snapshot.kubectl("delete secret", name),
            recipe=client_recipe(snapshot, signer),
            type="kubernetes.io/tls",
            labels=our_labels(snapshot),
            source_version=renewal_key(snapshot, leaf),
        )
    elif leaf and secret and secret.made_by_us:
        yield CallAt(pki.renewal_time(leaf.certificate))


def pbm_certificate_missing(snapshot: Snapshot) -> Outcomes:
    name, needed = snapshot.cluster.pbm_secret, snapshot.versions.has(Feature.PBM_CERTIFICATE)
    if secret := snapshot.secret(name):
        # Once the certificate is needed, a missing key is secret-wait's finding.
        if not needed:
            yield from _unfit_for_the_upgrade(snapshot, secret)
        return
    if not (why := _why_not_made(snapshot)) or has_supplier(snapshot, name):
        return
    absent = "does not exist" if snapshot.source.live else "is not in the input"
    message = f"Secret {name} (secrets.sslPBM) {absent}, and the operator will not make it, because {why}."
    yield from _missing_now(snapshot, message) if needed else _missing_for_the_upgrade(snapshot, message)


def _unfit_for_the_upgrade(snapshot: Snapshot, secret: Secret) -> Outcomes:
    cluster, name = snapshot.cluster, secret.name
    grade = warning if snapshot.versions.nears(Feature.PBM_CERTIFICATE) else info
    if not set(PBM_KEYS) <= set(secret.data):
        message = f"From crVersion 1.24 the operator takes Secret {name} for a certificate, and it holds none."
        patch = yaml_patch(cluster.ref, {"spec": {"secrets": {"sslPBM": f"{cluster.name}-pbm-tls"}}})
        yield grade(Code.UpgradeNeedsSecret, secret.ref, message, "Name another as you raise crVersion.", patch=patch)
    elif _is_untrusted(snapshot, secret):
        message = f"Do not raise crVersion to 1.24 yet: Secret {name} holds no certificate that the members trust."
        yield grade(Code.UpgradeNeedsSecret, secret.ref, message, *remedy(snapshot, secret))


def _missing_now(snapshot: Snapshot, message: str) -> Outcomes:
    ref = f"Secret/{snapshot.cluster.pbm_secret}"
    advice, command = _remedy(snapshot)
    if snapshot.source.live:
        grade = awaited if _is_promised(snapshot, command) else blocked
        yield grade(Code.SecretMissing, ref, message, advice, command=command).at("secrets.sslPBM")
    elif not _is_promised(snapshot, command):
        grade = blocked if snapshot.source.complete else warning
        yield grade(Code.SecretMissing, ref, message, advice).at("secrets.sslPBM")


def _missing_for_the_upgrade(snapshot: Snapshot, message: str) -> Outcomes:
    ref, is_near = f"Secret/{snapshot.cluster.pbm_secret}", snapshot.versions.nears(Feature.PBM_CERTIFICATE)
    advice, command = _remedy(snapshot)
    grade = warning if is_near else info
    if _is_promised(snapshot, command):
        if not is_near:
            return
        grade, advice = info, "The tls function issues it as crVersion is raised. Without the functions, first run:"
    elif is_plain_fix(command) and not is_near:
        advice, command = "Once the operator is 1.23 or later, run fix before you raise crVersion.", ""
    message += " It is needed from crVersion 1.24."
    yield grade(Code.UpgradeNeedsSecret, ref, message, advice, command=command).at("secrets.sslPBM", "crVersion")


def _is_promised(snapshot: Snapshot, command: str) -> bool:
    """Whether the functions do unasked what the remedy's command would."""
    return bool(command) and may_maintain(snapshot) and snapshot.mode != "disabled"


def _is_untrusted(snapshot: Snapshot, secret: Secret) -> bool:
    trusted, leaf = our_ca.members_trust(snapshot), our_ca.pair(secret, "tls")
    if not trusted or secret.uninspected:
        return False
    valid = leaf and snapshot.now < leaf.certificate.not_valid_after_utc
    return not (valid and pki.chain_to(our_ca.chain_in(secret), trusted))


def _why_not_made(snapshot: Snapshot) -> str:
    cluster, ssl = snapshot.cluster, snapshot.ssl
    if cluster.signs_no_certificates:
        return "certManagementPolicy is userProvidedOnly"
    # The operator copies a user's ssl-internal to an absent ssl, which then counts as the user's.
    seen = ssl or snapshot.ssl_internal
    if (seen and not is_the_operators(snapshot, seen)) or (not ssl and has_supplier(snapshot, cluster.ssl_secret)):
        return f"it did not make {cluster.ssl_secret}"
    return "the gate holds it" if ssl and _gate_holds(snapshot) else ""


def _gate_holds(snapshot: Snapshot) -> bool:
    """The gate knows the agent's Secret only by its default name, or by its cert-manager Certificate."""
    cluster, ssl = snapshot.cluster, snapshot.ssl
    self_signed = ssl and cluster.controls(ssl.raw) and CERT_MANAGER_NAME not in ssl.annotations
    renamed = cluster.pbm_secret != f"{cluster.name}-pbm"
    return bool(self_signed and renamed and snapshot.gate_holds("tls", cluster.pbm_secret))


def _remedy(snapshot: Snapshot) -> tuple[str, str]:
    """The advice, and a command where the certificate is ours to issue."""
    cluster, issuer = snapshot.cluster, snapshot.asked.tls_issuer
    ssl = snapshot.ssl
    if cluster.pbm_secret in cluster.tls_secrets:
        return "Name a Secret of its own in secrets.sslPBM.", ""
    if ssl and our_ca.is_our_certificate(snapshot, ssl):
        ca_is_lost = not (snapshot.our_ca or our_ca.ca_may_be_elsewhere(snapshot, ssl))
        return ("", snapshot.our_command("fix")) if ca_is_lost else remedy(snapshot, ssl)
    if issuer and (ssl is None or issuer == issuer_at_this_site(snapshot, ssl)):
        return "", snapshot.our_command("fix")
    if not cluster.signs_no_certificates and _gate_holds(snapshot):
        return f"Add to the gate's flags: --except {cluster.namespace}/{cluster.pbm_secret}", ""
    return COPY_FROM_MAIN_SITE if cluster.unmanaged else _SUPPLY_IT, ""
