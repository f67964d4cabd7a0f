"""Where the operator's handling of TLS goes wrong: settings that it refuses or ignores, and its cert-manager path."""

from ..model.checks import Outcomes
from ..model.findings import Code, Finding, annotation_patch, blocked, info, warning, yaml_patch
from ..model.snapshot import Snapshot
from ..psmdb.go_formats import is_duration
from ..psmdb.kinds import CERTIFICATE, DEPLOYMENT, ISSUER
from ..psmdb.objects import dig, name_of, text
from ..psmdb.secret import Secret
from ..psmdb.versions import Feature
from ..suppliers.cert_manager import CERT_MANAGER_LABEL, CERT_MANAGER_NAME, issuer_of, owns_its_secrets
from .our_ca import cas_in, tls_secrets

_MODES = ("disabled", "allowTLS", "preferTLS", "requireTLS")


def is_the_operators(snapshot: Snapshot, secret: Secret) -> bool:
    if snapshot.cluster.controls(secret.raw):
        return True
    if secret.labels.get(CERT_MANAGER_LABEL) != "true":
        return False
    kind, _, name = issuer_of(secret).partition("/")
    if kind == ISSUER.name and (issuer := snapshot.source.get(ISSUER, name)) and snapshot.cluster.controls(issuer):
        return True
    certificate = snapshot.certificate_for(secret.name) if snapshot.versions.has(Feature.OWN_CERTIFICATES) else None
    return certificate is not None and snapshot.cluster.controls(certificate)


def has_supplier(snapshot: Snapshot, name: str) -> bool:
    certificate = snapshot.certificate_for(name)
    return bool(snapshot.supplier(name) or (certificate and not snapshot.cluster.controls(certificate)))


def _supplies(snapshot: Snapshot, name: str) -> bool:
    if secret := snapshot.secret(name):
        return not is_the_operators(snapshot, secret)
    return has_supplier(snapshot, name)


def _is_supplied(snapshot: Snapshot) -> bool:
    """Whether the members' certificate comes, or is to come, from someone other than the operator."""
    cluster = snapshot.cluster
    names = [cluster.ssl_secret] if snapshot.ssl else cluster.tls_secrets
    return bool(snapshot.asked.tls_issuer) or any(_supplies(snapshot, name) for name in names)


def owner_conflict_ahead(snapshot: Snapshot) -> Outcomes:
    """For manifests, from cert-manager's flags."""
    cluster = snapshot.cluster
    if snapshot.versions.has(Feature.CERT_OWNER_FIX) or not snapshot.before_apply or _is_supplied(snapshot):
        return
    deployment = next(filter(owns_its_secrets, snapshot.source.objects(DEPLOYMENT)), None)
    if deployment is None or snapshot.secret(cluster.operator_ca_secret) or snapshot.unresolved(cluster.ssl_secret):
        return
    message = (
        f"Deployment {name_of(deployment)} runs with --enable-certificate-owner-ref, so"
        f" {snapshot.versions.describe_binary()} will fail on Secret {cluster.operator_ca_secret}."
    )
    advice = f"Have the tls function issue {cluster.ssl_secret} as below, upgrade to operator 1.22, or drop that flag."
    patch = annotation_patch(cluster.ref, "tls-issuer", "builtin")
    grade = info if snapshot.mode == "auto" else blocked
    yield grade(Code.CertManagerOwnerConflict, cluster.ref, message, advice, patch=patch).at("crVersion")


def supplied_replaced(snapshot: Snapshot) -> Outcomes:
    """1.16.0 takes an ssl Secret for the user's only while there is no ssl-internal."""
    cluster, operator = snapshot.cluster, snapshot.operator
    release = operator.tag if operator and operator.version else text(cluster.spec, "crVersion")
    if snapshot.versions.binary != (1, 16) or release.lstrip("v").partition("-")[0] != "1.16.0":
        return
    ssl, internal = cluster.ssl_secret, cluster.ssl_internal_secret
    alone = snapshot.secret(ssl) and not (snapshot.secret(internal) or _supplies(snapshot, internal))
    if not alone and _supplies(snapshot, ssl):
        message = (
            f"Where cert-manager runs, operator 1.16.0 replaces your certificate in Secret {ssl} once Secret {internal}"
            f" exists. It makes that one itself if it starts before {ssl} has arrived."
        )
        yield warning(Code.CertificateReplaced, f"Secret/{ssl}", message, "Upgrade the operator to 1.16.1 or later.")


def owner_conflict(snapshot: Snapshot) -> Outcomes:
    """Judged from the objects: a failed webhook check ends in the same advice from the operator."""
    cluster, ssl = snapshot.cluster, snapshot.ssl
    if ssl and not is_the_operators(snapshot, ssl):
        return
    ca = snapshot.secret(cluster.operator_ca_secret)
    if ca is None or ca.controller.get("kind") != CERTIFICATE.name:
        return
    reported = "is already owned by another Certificate controller" in text(cluster.obj, "status", "message")
    # crVersion may lag the binary, so without sight of the binary a cluster with its certificate is given the benefit.
    affected = not snapshot.versions.has(Feature.CERT_OWNER_FIX) and ssl is None
    if not (reported or (affected and ca.annotations.get(CERT_MANAGER_NAME, ca.name) == ca.name)):
        return
    upgrade = "upgrade the operator to 1.22, or run cert-manager without --enable-certificate-owner-ref"
    operator = snapshot.versions.describe_binary()
    message = f"cert-manager's Certificate controls Secret {ca.name}, and {operator} insists on controlling it too."
    if ssl:
        yield blocked(Code.CertManagerOwnerConflict, ca.ref, message, f"Either {upgrade}.")
    else:
        advice = f"Issue {cluster.ssl_secret} as below, or {upgrade}."
        command, patch = snapshot.our_command("fix"), annotation_patch(cluster.ref, "tls-issuer", "builtin")
        yield blocked(Code.CertManagerOwnerConflict, ca.ref, message, advice, command=command, patch=patch)


def old_secret_left(snapshot: Snapshot) -> Outcomes:
    for name in snapshot.cluster.tls_secrets:
        if old := snapshot.secret(name + "-old"):
            yield _leftover(snapshot, old)


def _leftover(snapshot: Snapshot, old: Secret) -> Finding:
    message = f"Secret {old.name} is left from a certificate change by the operator."
    delete = snapshot.kubectl("delete secret", old.name)
    ssl = snapshot.ssl
    # The operator also makes such a copy of a supplied Secret that arrives in the middle of its pass.
    if ssl and not is_the_operators(snapshot, ssl):
        message += f" It is not read while {ssl.name} is supplied by someone else."
        return info(Code.LeftoverOldSecret, old.ref, message, command=delete)
    advice = "If it outlasts a rotation of a few minutes, save a copy of it, then:"
    return warning(Code.LeftoverOldSecret, old.ref, message, advice, command=delete)


def ca_formatting_differs(snapshot: Snapshot) -> Outcomes:
    for secret in tls_secrets(snapshot):
        ca = None if secret.made_by_us else snapshot.secret(snapshot.cluster.operator_ca_secret)
        if ca is None or secret.data.get("ca.crt") == ca.data.get("ca.crt"):
            continue
        if cas_in(secret) == cas_in(ca) != [] and is_the_operators(snapshot, secret):
            message = f"ca.crt holds the same certificate in {ca.name} and {secret.name}, in different bytes."
            advice = f"Store ca.crt in Secret {ca.name} exactly as it is in {secret.name}, final newline included."
            yield blocked(Code.CaFormattingDiffers, ca.ref, message, advice)


def tls_setting_refused(snapshot: Snapshot) -> Outcomes:
    cluster, spec = snapshot.cluster, snapshot.cluster.spec
    mode, life = text(spec, "tls", "mode"), text(spec, "tls", "certValidityDuration")
    flags = (spec.get("allowUnsafeConfigurations"), dig(spec, "unsafeFlags", "tls"))
    if (
        mode == "disabled"
        and snapshot.versions.has(Feature.UNSAFE_FLAGS)
        and not any(flag is True or snapshot.unresolved(flag) for flag in flags)
    ):
        message = "The operator refuses tls.mode: disabled without unsafeFlags.tls."
        patch = yaml_patch(cluster.ref, {"spec": {"unsafeFlags": {"tls": True}}})
        advice = "Remove tls.mode, or allow it:"
        yield blocked(Code.SettingRefused, cluster.ref, message, advice, patch=patch).at("tls.mode")
    if cluster.tls_enabled and mode not in ("", *_MODES) and not snapshot.unresolved(mode):
        message = "The operator passes tls.mode on as it is, and mongod knows no such mode."
        yield blocked(Code.SettingRefused, cluster.ref, message, f"Use one of {', '.join(_MODES)}.").at("tls.mode")
    if life and not is_duration(life) and not snapshot.unresolved(life):
        message = "The operator cannot read tls.certValidityDuration, whose largest unit is the hour."
        yield blocked(Code.SettingRefused, cluster.ref, message, "Write it as in 2160h.").at("tls.certValidityDuration")
    for replica_set in cluster.replica_sets:
        if not cluster.paused and dig(replica_set.configuration, "net", "tls", "mode"):
            message = f"The operator refuses net.tls.mode in the configuration of {replica_set.name}."
            advice = "Remove it there, and set spec.tls.mode."
            yield blocked(Code.SettingRefused, cluster.ref, message, advice).at("net.tls.mode")


def tls_turned_off(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    # Before unsafeFlags, this was the way to turn TLS off.
    if text(cluster.spec, "tls", "mode") != "disabled" and snapshot.versions.has(Feature.UNSAFE_FLAGS):
        message = "allowUnsafeConfigurations turns TLS off, whatever tls.mode says."
        advice = "Replace it with the unsafeFlags that you need. That turns TLS on, so pause a running cluster first."
        yield warning(Code.SettingIgnored, cluster.ref, message, advice).at("allowUnsafeConfigurations")


def issuer_setting_overridden(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    name = text(cluster.spec, "tls", "issuerConf", "name")
    if not name or cluster.signs_no_certificates:
        return
    if _is_supplied(snapshot):
        message = f"The operator does not use tls.issuerConf while Secret {cluster.ssl_secret} comes from elsewhere."
        yield info(Code.SettingIgnored, cluster.ref, message, "Remove it.").at("tls.issuerConf")
    elif not snapshot.versions.has(Feature.OWN_ISSUER):
        issuer = snapshot.source.get(ISSUER, name)
        if issuer and not cluster.controls(issuer):
            message = f"The operator overwrites Issuer {name}, which tls.issuerConf names, with a CA of its own."
            advice = "Remove tls.issuerConf, and have that Issuer sign a certificate that the operator leaves alone:"
            command = snapshot.annotate("tls-issuer", f"Issuer/{name}")
            yield warning(Code.SettingIgnored, f"Issuer/{name}", message, advice, command=command)
