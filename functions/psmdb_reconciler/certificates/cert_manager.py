"""Keeps Certificates that the CR does not control, so that cert-manager issues and renews the TLS Secrets."""

from ..model.annotations import is_address
from ..model.checks import Outcomes
from ..model.findings import Code, Finding, awaited, pending
from ..model.snapshot import Snapshot
from ..psmdb.kinds import CERTIFICATE, ISSUER
from ..psmdb.objects import Obj, conditions_of, created_at, failed_condition, latest_time, mapping, name_of, text
from ..psmdb.references import Use
from ..suppliers.cert_manager import CERT_MANAGER_NAME
from . import ca_waits, leaf
from .actions import WriteCertificate, not_issued, our_labels, restarts
from .our_ca import has_our_label
from .pbm import is_due

_KEY_USAGES = ("digital signature", "key encipherment")


def maintain_members_request(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    if obstacle := issuer_obstacle(snapshot):
        yield obstacle
        return
    ours = _ours(snapshot.certificate_for(cluster.ssl_secret))
    if write := members_request(snapshot, ours, cluster.ssl_secret, new_name=f"{cluster.name}-reconciler-ssl"):
        yield write


def members_request(
    snapshot: Snapshot, ours: Obj | None, secret_name: str, *, new_name: str
) -> WriteCertificate | None:
    def asking_for(names: list[str]) -> WriteCertificate | None:
        spec = {
            "secretName": secret_name,
            "commonName": snapshot.cluster.name,
            "subject": {"organizations": ["PSMDB"]},
            "usages": [*_KEY_USAGES, "server auth", "client auth"],
            "dnsNames": [name for name in names if not is_address(name)],
            "ipAddresses": [name for name in names if is_address(name)],
        }
        return _write(snapshot, ours, spec, use=Use.TLS, new_name=new_name)

    current = leaf.names_asked_of(ours)
    later = leaf.names_can_wait(snapshot, current) if ours else []
    wanted = [name for name in leaf.wanted_names(snapshot, current) if name not in later]
    deferred = leaf.hosts_can_wait(snapshot)
    # Deferred hosts are worth no write of their own, but come along with any other.
    return asking_for(wanted) if asking_for([name for name in wanted if name not in deferred]) else None


def maintain_pbm_request(snapshot: Snapshot) -> Outcomes:
    cluster, name = snapshot.cluster, f"{snapshot.cluster.name}-reconciler-pbm"
    # By name, since secrets.sslPBM may have changed.
    ours = _ours(request_named(snapshot, name))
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
        if write := _write(snapshot, ours, spec, use=Use.PBM, new_name=name):
            yield write


def request_named(snapshot: Snapshot, name: str) -> Obj | None:
    return next((request for request in snapshot.source.objects(CERTIFICATE) if name_of(request) == name), None)


def _ours(certificate: Obj | None) -> Obj | None:
    return certificate if has_our_label(certificate) else None


def _write(snapshot: Snapshot, ours: Obj | None, spec: Obj, *, use: Use, new_name: str) -> WriteCertificate | None:
    kind, _, issuer = snapshot.asked.tls_issuer.partition("/")
    spec = spec | {"issuerRef": {"group": CERTIFICATE.group, "kind": kind, "name": issuer}}
    if ours is None:
        # cert-manager rewrites a duration in its own spelling, so that is set once and not compared.
        spec["duration"] = text(snapshot.cluster.spec, "tls", "certValidityDuration")
    current = mapping(ours, "spec")
    changes = {key: value or None for key, value in spec.items() if (value or None) != (current.get(key) or None)}
    if not changes:
        return None
    name = name_of(ours) if ours else new_name
    marks = {"annotations": {leaf.HAS_MEMBER_HOSTS: "true"}} if use == Use.TLS else {}
    obj = {"metadata": {"name": name, "labels": our_labels(snapshot), **marks}, "spec": changes}
    reason = f"{kind} {issuer} issues and renews Secret {spec['secretName']}"
    undo = "none needed" if ours else snapshot.kubectl("delete certificate", name)
    return WriteCertificate(obj, ours, use, reason=reason, restarts=restarts(snapshot, use), undo=undo)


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


def not_yet_issued(snapshot: Snapshot, name: str, request: Obj) -> Finding:
    message = f"The change of issuer waits for {snapshot.asked.tls_issuer} to issue Certificate {name}."
    if failed_condition(request, "Ready"):
        message += " It is not Ready."
    command = snapshot.kubectl("describe certificate", name)
    wait = pending(Code.CaRotationInProgress, f"Certificate/{name}", message, "If this stays:", command=command)
    # A Certificate stops being Ready whenever it is to be issued again.
    ready = conditions_of(request, "Ready")
    return ca_waits.for_a_program(snapshot, wait, latest_time(ready, "lastTransitionTime") or created_at(request))
