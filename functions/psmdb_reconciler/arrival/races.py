"""Keys and certificates that the operator will generate before the user's own arrive."""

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

_IF_IT_LOSES = {
    "secrets.encryptionKey": "Data written under a generated key cannot be read with the delivered one.",
    "secrets.keyFile": "Members that started with a generated keyfile refuse one that has the delivered one.",
    "secrets.ssl": "Members that started with a generated CA refuse one that has the delivered one.",
}


def _at_stake(snapshot: Snapshot) -> list[Reference]:
    cluster = snapshot.cluster
    used = {"secrets.encryptionKey": encrypted_replica_sets(cluster), "secrets.keyFile": cluster.uses_keyfile}
    return [
        each
        for each in references(cluster, snapshot.versions)
        if each.field in _IF_IT_LOSES and each.generated and used.get(each.field, True)
    ]


def supplier_races_operator(snapshot: Snapshot) -> Outcomes:
    live = snapshot.source.live
    for reference in _at_stake(snapshot):
        secret = snapshot.secret(reference.name)
        # Once it has been delivered, the race is over.
        if secret and (not live or not secret.made_by_operator or marked_owner(secret)):
            continue
        if (supplier := supplier_of(snapshot, reference)) is None or (secret is None and _is_held(snapshot, reference)):
            continue
        if is_stub(supplier):
            continue  # It is there from the start, so the operator generates nothing.
        loss = _IF_IT_LOSES[reference.field]
        if secret:
            message = f"The operator generated Secret {secret.name} before {supplier.ref} delivered it. {loss}"
            advice = (
                "If the cluster has no data yet, delete it and its volumes. Otherwise put these values in the store."
            )
            yield warning(Code.GeneratedByOperator, secret.ref, message, advice)
            continue
        message, grade = (
            f"{supplier.ref} races the operator for Secret {reference.name}. {loss}",
            warning if live else info,
        )
        if reference.gate:
            yield not_gated(snapshot, grade, message, reference.gate)
        else:
            advice = (
                "The gate holds no keyfile. Apply the cluster only once it exists: a later sync wave, or dependsOn."
            )
            yield grade(Code.NamespaceNotGated, f"Secret/{reference.name}", message, advice)


def _is_held(snapshot: Snapshot, reference: Reference) -> bool:
    return bool(reference.gate) and snapshot.gate_holds(reference.gate, reference.name) is not False


def named_certificate_absent(snapshot: Snapshot) -> Outcomes:
    """Beside running members, restore-guard reports it as lost."""
    cluster = snapshot.cluster
    name = cluster.ssl_secret
    if name == f"{cluster.name}-ssl" or not snapshot.source.complete or snapshot.asked.tls_issuer or cluster.unmanaged:
        return
    for reference in (each for each in _at_stake(snapshot) if each.field == "secrets.ssl"):
        if snapshot.secret(name) or snapshot.ssl_internal or snapshot.stateful_sets:
            return
        if text(cluster.spec, "tls", "issuerConf", "name") or _is_expected(snapshot, reference):
            return
        if not snapshot.source.live and supplier_of(
            snapshot, Reference(cluster.ssl_internal_secret, "secrets.sslInternal")
        ):
            return  # The operator copies that one.
        advice = "If it is to be your certificate, supply it, and have the operator wait for it"
        if snapshot.versions.has(Feature.KEPT_CA):
            advice += " with tls.certManagementPolicy: userProvidedOnly, or"
        gate = not_gated(snapshot, warning, "", "tls")
        message = f"Nothing supplies Secret {name} (secrets.ssl), so the operator will make it, with a new CA."
        grade = warning if snapshot.source.live else blocked
        yield grade(
            Code.SecretMissing, f"Secret/{name}", message, f"{advice} by the gate:", gate.command, gate.patch
        ).at(reference.field)


def named_key_absent(snapshot: Snapshot) -> Outcomes:
    """For complete manifests. Beside data or running members, restore-guard reports it as lost."""
    cluster = snapshot.cluster
    defaults = (f"{cluster.name}-mongodb-encryption-key", f"{cluster.name}-mongodb-keyfile")
    for reference in _at_stake(snapshot):
        name = reference.name
        if reference.is_certificate or reference.from_main_site or name in defaults or snapshot.secret(name):
            continue
        is_lost = encrypted_volumes(snapshot) if reference.gate else snapshot.stateful_sets
        if not (is_lost or reference.gate in snapshot.asked.generate or _is_expected(snapshot, reference)):
            message = f"Nothing supplies Secret {name} ({reference.field}), so the operator will make a random one."
            advice = f"Add it, or the object that supplies it. If a random one will do, remove {reference.field}."
            if not reference.gate:
                advice = f"Add it, or the object that supplies it. If a random one will do, name it {defaults[1]}."
            yield blocked(Code.SecretMissing, f"Secret/{name}", message, advice).at(reference.field)


def _is_expected(snapshot: Snapshot, reference: Reference) -> bool:
    """Whether something will, or may, bring it, or the operator is made to wait."""
    return bool(
        supplier_of(snapshot, reference) or possible_supplier(snapshot, reference) or _is_held(snapshot, reference)
    )
