"""Keeps a Certificate that the CR does not control, so that cert-manager issues and renews the ssl Secret."""

from psmdb_reconciler.model.actions import WriteCertificate
from psmdb_reconciler.model.annotations import is_address
from psmdb_reconciler.model.decision import Outcomes
from psmdb_reconciler.model.findings import Code, Finding, awaited
from psmdb_reconciler.model.guards.certificates import not_issued
from psmdb_reconciler.model.our_ca import has_our_label
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import CERTIFICATE, ISSUER, Obj, mapping, text
from psmdb_reconciler.tls.leaf import ROLLING_RESTART, our_labels, wanted_names


def certificate_request_outdated(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    kind, _, issuer = snapshot.asked.tls_issuer.partition("/")
    if obstacle := _issuer_obstacle(snapshot, kind, issuer):
        yield obstacle
        return
    existing = snapshot.certificate_for(cluster.ssl_secret)
    ours = existing if existing and has_our_label(existing) else None
    current = mapping(ours, "spec")
    names = wanted_names(snapshot, [*current.get("dnsNames", ()), *current.get("ipAddresses", ())])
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
    # cert-manager rewrites a duration in its own spelling, so that is set once and not compared.
    changes = {
        key: value or None
        for key, value in spec.items()
        if (value or None) != (current.get(key) or None) and not (ours and key == "duration")
    }
    if not changes:
        return
    name = text(ours, "metadata", "name") or f"{cluster.name}-reconciler-ssl"
    yield WriteCertificate(
        {"metadata": {"name": name, "labels": our_labels(snapshot)}, "spec": changes},
        ours,
        f"{kind} {issuer} issues and renews Secret {cluster.ssl_secret}",
        ROLLING_RESTART if snapshot.stateful_sets else "none: the pods start for the first time",
        "none needed" if ours else snapshot.kubectl("delete certificate", name),
    )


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
