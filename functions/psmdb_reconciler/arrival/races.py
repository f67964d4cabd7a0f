"""Keys and certificates that the operator will generate before the user's own arrive."""

from dataclasses import replace

from psmdb_reconciler.arrival.gating import not_gated
from psmdb_reconciler.arrival.supply import possible_supplier, supplier_of
from psmdb_reconciler.model.checks import Outcomes
from psmdb_reconciler.model.findings import Code, blocked, info, warning
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.volumes import encrypted_volumes
from psmdb_reconciler.psmdb.keys import encrypted_replica_sets
from psmdb_reconciler.psmdb.objects import text
from psmdb_reconciler.psmdb.references import Reference, references
from psmdb_reconciler.psmdb.versions import Feature
from psmdb_reconciler.suppliers import marked_owner
from psmdb_reconciler.suppliers.mirrors import is_stub

_HARM = {
    "secrets.encryptionKey": "Data written under a generated key cannot be read with the delivered one.",
    "secrets.keyFile": "Members that started with a generated keyfile refuse one that has the delivered one.",
    "secrets.ssl": "Members that started with a generated CA refuse one that has the delivered one.",
}


def supplier_races_operator(snapshot: Snapshot) -> Outcomes:
    live = snapshot.source.live
    for reference in _at_stake(snapshot):
        secret = snapshot.secret(reference.name)
        # Once the Secret has been delivered, the race is over.
        if secret and (not live or not secret.made_by_operator or marked_owner(secret)):
            continue
        supplier = supplier_of(snapshot, reference)
        if supplier is None or (secret is None and _is_held(snapshot, reference)):
            continue
        if is_stub(supplier):
            continue  # The stub is there from the start, so the operator generates nothing.
        loss = _HARM[reference.field]
        if secret:
            message = f"The operator generated Secret {secret.name} before {supplier.ref} delivered it. {loss}"
            advice = (
                "If the cluster has no data yet, delete it and its volumes. Otherwise put these values in the store."
            )
            yield warning(Code.GeneratedByOperator, secret.ref, message, advice)
            continue
        message = f"{supplier.ref} races the operator for Secret {reference.name}. {loss}"
        grade = warning if live else info
        if reference.gate:
            yield not_gated(snapshot, grade, message, part=reference.gate)
        else:
            advice = (
                "The gate holds no keyfile. Apply the cluster only once it exists: a later sync wave, or dependsOn."
            )
            yield grade(Code.NamespaceNotGated, f"Secret/{reference.name}", message, advice)


def named_certificate_absent(snapshot: Snapshot) -> Outcomes:
    """Beside running members, restore-guard reports the certificate as lost."""
    cluster, live = snapshot.cluster, snapshot.source.live
    name = cluster.ssl_secret
    if name == f"{cluster.name}-ssl" or not snapshot.source.complete or snapshot.asked.tls_issuer or cluster.unmanaged:
        return
    reference = next((reference for reference in _at_stake(snapshot) if reference.field == "secrets.ssl"), None)
    if reference is None or not _gets_a_new_ca(snapshot, reference):
        return
    message = f"Nothing supplies Secret {name} (secrets.ssl), so the operator will make it, with a new CA."
    advice = "If it is to be your certificate, supply it, and have the operator wait for it"
    if snapshot.versions.has(Feature.KEPT_CA):
        advice += " with tls.certManagementPolicy: userProvidedOnly, or"
    finding = not_gated(snapshot, warning if live else blocked, message, part="tls").at(reference.field)
    yield replace(finding, code=Code.SecretMissing, object=f"Secret/{name}", advice=f"{advice} by the gate:")


def _gets_a_new_ca(snapshot: Snapshot, ssl: Reference) -> bool:
    if snapshot.ssl or snapshot.ssl_internal or snapshot.stateful_sets:
        return False
    if text(snapshot.cluster.spec, "tls", "issuerConf", "name") or _is_expected(snapshot, ssl):
        return False
    # The operator copies an ssl-internal that is supplied.
    internal = Reference(snapshot.cluster.ssl_internal_secret, "secrets.sslInternal")
    return snapshot.source.live or not supplier_of(snapshot, internal)


def named_key_absent(snapshot: Snapshot) -> Outcomes:
    """For complete manifests. Beside data or running members, restore-guard reports the key as lost."""
    cluster = snapshot.cluster
    default_keyfile = f"{cluster.name}-mongodb-keyfile"
    defaults = (f"{cluster.name}-mongodb-encryption-key", default_keyfile)
    for reference in _at_stake(snapshot):
        name = reference.name
        if reference.is_certificate or reference.from_main_site or name in defaults or snapshot.secret(name):
            continue
        is_lost = encrypted_volumes(snapshot) if reference.gate else snapshot.stateful_sets
        if not (is_lost or reference.gate in snapshot.asked.generate or _is_expected(snapshot, reference)):
            message = f"Nothing supplies Secret {name} ({reference.field}), so the operator will make a random one."
            otherwise = f"remove {reference.field}" if reference.gate else f"name it {default_keyfile}"
            advice = f"Add it, or the object that supplies it. If a random one will do, {otherwise}."
            yield blocked(Code.SecretMissing, f"Secret/{name}", message, advice).at(reference.field)


def _at_stake(snapshot: Snapshot) -> list[Reference]:
    cluster = snapshot.cluster
    used = {"secrets.encryptionKey": encrypted_replica_sets(cluster), "secrets.keyFile": cluster.uses_keyfile}
    return [
        reference
        for reference in references(cluster, snapshot.versions)
        if reference.field in _HARM and reference.generated and used.get(reference.field, True)
    ]


def _is_held(snapshot: Snapshot, reference: Reference) -> bool:
    return bool(reference.gate) and snapshot.gate_holds(reference.gate, reference.name) is not False


def _is_expected(snapshot: Snapshot, reference: Reference) -> bool:
    """Whether something will, or may, bring the Secret, or the operator is made to wait."""
    supplier = supplier_of(snapshot, reference) or possible_supplier(snapshot, reference)
    return bool(supplier) or _is_held(snapshot, reference)
