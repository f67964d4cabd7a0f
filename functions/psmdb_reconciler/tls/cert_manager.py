"""Keeps a Certificate that the CR does not control, so that cert-manager issues and renews the ssl Secret."""

from psmdb_reconciler.model.annotations import is_address
from psmdb_reconciler.model.decision import Decision, WriteCertificate, report
from psmdb_reconciler.model.findings import Code, Finding, awaited
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import CERTIFICATE, ISSUER, Obj, mapping, text
from psmdb_reconciler.tls.plan import (
    ROLLING_RESTART,
    first_issue_obstacle,
    is_ours,
    not_issued,
    our_labels,
    wanted_names,
)


def keep_certificate(snapshot: Snapshot) -> Decision:
    cluster = snapshot.cluster
    if not snapshot.source.live:
        return Decision()
    kind, _, issuer = snapshot.asked.tls_issuer.partition("/")
    existing = snapshot.certificate_for(cluster.ssl_secret)
    ours = existing if existing and is_ours(existing) else None
    if obstacle := _issuer_obstacle(snapshot, kind, issuer) or _change_obstacle(snapshot, ours, kind, issuer):
        return report(obstacle)

    names = wanted_names(snapshot)
    spec: Obj = {
        "secretName": cluster.ssl_secret,
        "issuerRef": {"group": CERTIFICATE.group, "kind": kind, "name": issuer},
        "commonName": cluster.name,
        "subject": {"organizations": ["PSMDB"]},
        "usages": ["digital signature", "key encipherment", "server auth", "client auth"],
        "dnsNames": [name for name in names if not is_address(name)],
        "ipAddresses": [name for name in names if is_address(name)],
        "duration": text(cluster.spec, "tls", "certValidityDuration"),
    }
    current = mapping(ours, "spec")
    # cert-manager rewrites a duration in its own spelling, so that is set once and not compared.
    changes = {
        key: value or None
        for key, value in spec.items()
        if (value or None) != (current.get(key) or None) and not (ours and key == "duration")
    }
    if not changes:
        return Decision()
    name = text(ours, "metadata", "name") or f"{cluster.name}-reconciler-ssl"
    write = WriteCertificate(
        {"metadata": {"name": name, "labels": our_labels(snapshot)}, "spec": changes},
        ours,
        f"{kind} {issuer} issues and renews Secret {cluster.ssl_secret}",
        ROLLING_RESTART if snapshot.stateful_sets else "none: the pods start for the first time",
        "none needed" if ours else snapshot.kubectl("delete", "certificate", name),
    )
    return Decision(actions=[write])


def _issuer_obstacle(snapshot: Snapshot, kind: str, name: str) -> Finding | None:
    if kind != ISSUER.name:
        return None
    issuer = snapshot.source.get(ISSUER, name)
    if issuer is None:
        return awaited(Code.CertificateNotIssued, f"Issuer/{name}", f"Issuer {name} does not exist.", "Create it.")
    if snapshot.cluster.controls(issuer):
        reason = f"the cluster controls Issuer {name}, so the operator would claim the Secret as its own"
        return not_issued(snapshot, reason, "Make an Issuer of your own; it may sign from the same CA Secret.")
    return None


def _change_obstacle(snapshot: Snapshot, ours: Obj | None, kind: str, issuer: str) -> Finding | None:
    ssl = snapshot.secret(snapshot.cluster.ssl_secret)
    signed = ssl.annotations if ssl else {}
    same_issuer = (signed.get("cert-manager.io/issuer-kind"), signed.get("cert-manager.io/issuer-name")) == (
        kind,
        issuer,
    )
    if ours is None:
        orphaned = same_issuer and snapshot.certificate_for(snapshot.cluster.ssl_secret) is None
        return None if orphaned else first_issue_obstacle(snapshot, trust_is_kept=False)
    current = mapping(ours, "spec", "issuerRef")
    if ssl and (current.get("kind"), current.get("name")) != (kind, issuer):
        reason = "another issuer would swap the CA in one step, under pods that trust only the old one"
        return not_issued(snapshot, reason, "Restore the annotation. To change issuer, see docs/runbook.md.")
    return None
