"""Settings about TLS that the operator refuses, ignores or overrides."""

import re

from psmdb_reconciler.certificates.operator_faults import is_supplied
from psmdb_reconciler.model.checks import Outcomes
from psmdb_reconciler.model.findings import Code, blocked, info, warning
from psmdb_reconciler.model.patches import yaml_patch
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import ISSUER, dig, text
from psmdb_reconciler.psmdb.versions import Feature

_MODES = ("disabled", "allowTLS", "preferTLS", "requireTLS")
_GO_DURATION = re.compile(r"[-+]?(0|((\d+(\.\d*)?|\.\d+)(ns|us|µs|μs|ms|s|m|h))+)")


def tls_setting_refused(snapshot: Snapshot) -> Outcomes:
    cluster, spec = snapshot.cluster, snapshot.cluster.spec
    mode, life = text(spec, "tls", "mode"), text(spec, "tls", "certValidityDuration")
    flags = (spec.get("allowUnsafeConfigurations"), dig(spec, "unsafeFlags", "tls"))
    if mode == "disabled" and not any(flag is True or snapshot.unresolved(flag) for flag in flags):
        message = "The operator refuses tls.mode: disabled without unsafeFlags.tls."
        patch = yaml_patch(cluster.ref, {"spec": {"unsafeFlags": {"tls": True}}})
        yield blocked(Code.SettingRefused, cluster.ref, message, "Remove tls.mode, or allow it:", patch=patch)
    if cluster.tls_enabled and mode not in ("", *_MODES) and not snapshot.unresolved(mode):
        message = "The operator passes tls.mode on as it is, and mongod knows no such mode."
        yield blocked(Code.SettingRefused, cluster.ref, message, f"Use one of {', '.join(_MODES)}.")
    if life and not _GO_DURATION.fullmatch(life) and not snapshot.unresolved(life):
        message = "The operator cannot read tls.certValidityDuration, whose largest unit is the hour."
        yield blocked(Code.SettingRefused, cluster.ref, message, "Write it as in 2160h.")
    for each in () if cluster.paused else cluster.replica_sets:
        if dig(each.configuration, "net", "tls", "mode"):
            message = f"The operator refuses net.tls.mode in the configuration of {each.name}."
            yield blocked(Code.SettingRefused, cluster.ref, message, "Remove it there, and set spec.tls.mode.")


def tls_turned_off(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    if text(cluster.spec, "tls", "mode") != "disabled":
        message = "allowUnsafeConfigurations turns TLS off, whatever tls.mode says."
        advice = (
            "Replace it with the unsafeFlags that you need. On a running cluster, that turns TLS on: pause it first."
        )
        yield warning(Code.SettingIgnored, cluster.ref, message, advice)


def issuer_setting_overridden(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    name, kind = (text(cluster.spec, "tls", "issuerConf", field) for field in ("name", "kind"))
    if not name or cluster.signs_no_certificates:
        return
    if is_supplied(snapshot):
        message = f"The operator does not use tls.issuerConf while Secret {cluster.ssl_secret} comes from elsewhere."
        yield info(Code.SettingIgnored, cluster.ref, message, "Remove it.")
    elif kind in ("", ISSUER.name) or not snapshot.versions.has(Feature.OWN_CERTIFICATES):
        issuer = snapshot.source.get(ISSUER, name)
        if issuer and not cluster.controls(issuer):
            message = f"The operator overwrites Issuer {name}, which tls.issuerConf names, with a CA of its own."
            advice = "Remove tls.issuerConf, and have that Issuer sign a certificate that the operator leaves alone:"
            command = snapshot.annotate("tls-issuer", f"Issuer/{name}")
            yield warning(Code.SettingIgnored, f"Issuer/{name}", message, advice, command)
