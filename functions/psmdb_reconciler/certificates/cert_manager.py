"""Keeps Certificates that the CR does not control, so that cert-manager issues and renews the TLS Secrets."""

from collections.abc import Iterator

from psmdb_reconciler.certificates.actions import WriteCertificate
from psmdb_reconciler.certificates.guards import not_issued
from psmdb_reconciler.certificates.leaf import (
    HAS_MEMBER_HOSTS,
    hosts_can_wait,
    names_asked_of,
    names_can_wait,
    our_labels,
    restarts,
    wanted_names,
)
from psmdb_reconciler.certificates.our_ca import has_our_label
from psmdb_reconciler.certificates.pbm import is_due
from psmdb_reconciler.model.annotations import is_address
from psmdb_reconciler.model.checks import Outcomes
from psmdb_reconciler.model.findings import Code, Finding, awaited
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.psmdb.kinds import CERTIFICATE, ISSUER
from psmdb_reconciler.psmdb.objects import Obj, mapping, name_of, text
from psmdb_reconciler.suppliers.cert_manager import CERT_MANAGER_NAME

_KEY_USAGES = ("digital signature", "key encipherment")


def maintain_members_request(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    if obstacle := issuer_obstacle(snapshot):
        yield obstacle
        return
    ours = _ours(snapshot.certificate_for(cluster.ssl_secret))
    yield from filter(None, [members_request(snapshot, f"{cluster.name}-reconciler-ssl", ours, cluster.ssl_secret)])


def members_request(snapshot: Snapshot, new_name: str, ours: Obj | None, secret_name: str) -> WriteCertificate | None:
    current = names_asked_of(ours)
    later = names_can_wait(snapshot, current) if ours else []
    names = [name for name in wanted_names(snapshot, current) if name not in later]
    deferred = hosts_can_wait(snapshot)
    if not _members_request(snapshot, new_name, ours, secret_name, [name for name in names if name not in deferred]):
        return None
    return _members_request(snapshot, new_name, ours, secret_name, names)


def _members_request(
    snapshot: Snapshot, new_name: str, ours: Obj | None, secret_name: str, names: list[str]
) -> WriteCertificate | None:
    cluster = snapshot.cluster
    spec: Obj = {
        "secretName": secret_name,
        "commonName": cluster.name,
        "subject": {"organizations": ["PSMDB"]},
        "usages": [*_KEY_USAGES, "server auth", "client auth"],
        "dnsNames": [name for name in names if not is_address(name)],
        "ipAddresses": [name for name in names if is_address(name)],
    }
    return next(_request(snapshot, Use.TLS, new_name, ours, spec), None)


def maintain_pbm_request(snapshot: Snapshot) -> Outcomes:
    cluster, name = snapshot.cluster, f"{snapshot.cluster.name}-reconciler-pbm"
    # By name, since secrets.sslPBM may have changed.
    ours = _ours(next((obj for obj in snapshot.source.objects(CERTIFICATE) if name_of(obj) == name), None))
    secret, targeting = snapshot.secret(cluster.pbm_secret), snapshot.certificate_for(cluster.pbm_secret)
    theirs = (targeting and targeting != ours) or (secret and secret.annotations.get(CERT_MANAGER_NAME) != name)
    if theirs or snapshot.supplier(cluster.pbm_secret) or issuer_obstacle(snapshot):
        return
    if ours or secret or is_due(snapshot):
        spec: Obj = {
            "secretName": cluster.pbm_secret,
            "commonName": f"{cluster.name[:60]}-pbm",
            "subject": {"organizations": ["PBM"]},
            "usages": [*_KEY_USAGES, "client auth"],
        }
        yield from _request(snapshot, Use.PBM, name, ours, spec)


def _ours(certificate: Obj | None) -> Obj | None:
    return certificate if certificate and has_our_label(certificate) else None


def _request(snapshot: Snapshot, use: Use, new_name: str, ours: Obj | None, spec: Obj) -> Iterator[WriteCertificate]:
    kind, _, issuer = snapshot.asked.tls_issuer.partition("/")
    spec = spec | {"issuerRef": {"group": CERTIFICATE.group, "kind": kind, "name": issuer}}
    if ours is None:
        # cert-manager rewrites a duration in its own spelling, so that is set once and not compared.
        spec["duration"] = text(snapshot.cluster.spec, "tls", "certValidityDuration")
    current = mapping(ours, "spec")
    if changes := {key: value or None for key, value in spec.items() if (value or None) != (current.get(key) or None)}:
        name = name_of(ours) if ours else new_name
        marks = {"annotations": {HAS_MEMBER_HOSTS: "true"}} if use == Use.TLS else {}
        yield WriteCertificate(
            {"metadata": {"name": name, "labels": our_labels(snapshot), **marks}, "spec": changes},
            ours,
            reason=f"{kind} {issuer} issues and renews Secret {spec['secretName']}",
            restarts=restarts(snapshot, use),
            undo="none needed" if ours else snapshot.kubectl("delete certificate", name),
            use=use,
        )


def issuer_obstacle(snapshot: Snapshot) -> Finding | None:
    kind, _, name = snapshot.asked.tls_issuer.partition("/")
    if kind != ISSUER.name:
        return None
    issuer = snapshot.source.get(ISSUER, name)
    if issuer is None:
        return awaited(Code.CertificateNotIssued, f"Issuer/{name}", f"Issuer {name} does not exist.", "Create it.")
    if snapshot.cluster.controls(issuer):
        reason = f"the cluster controls Issuer {name}, so the operator would claim the Secret as its own"
        return not_issued(snapshot, reason, "Make an Issuer of your own; it may sign from the same CA Secret.")
    return None
