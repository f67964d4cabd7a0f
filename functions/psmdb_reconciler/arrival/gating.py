"""Whether the gate makes the operator wait for this cluster's Secrets, and what it generates if nothing does."""

import re
import shlex
from dataclasses import replace

from .. import __version__
from ..gate.policy import NAME, Gate, label_for
from ..model.checks import Outcomes
from ..model.errors import GiveUp
from ..model.findings import Code, Finding, Grade, blocked, info, warning, yaml_patch
from ..model.snapshot import Snapshot, encrypted_volumes
from ..psmdb.keys import encrypted_replica_sets
from ..psmdb.kinds import POLICY
from ..psmdb.objects import Obj, text
from ..psmdb.references import Reference, references
from ..psmdb.users import CORE_KEYS
from ..psmdb.versions import Feature
from ..suppliers import marked_owner
from ..suppliers.mirrors import is_stub
from ..suppliers.supplier import Supplier
from .supply import possible_supplier, supplier_of

_POLICY = f"{POLICY.name}/{NAME}"
_ADD_FLAG = "Add to the gate's flags:"
_HARM = {
    "secrets.encryptionKey": "Data written under a generated key cannot be read with the delivered one.",
    "secrets.keyFile": "Members that started with a generated keyfile refuse one that has the delivered one.",
    "secrets.ssl": "Members that started with a generated CA refuse one that has the delivered one.",
}


def gate_missing(snapshot: Snapshot) -> Outcomes:
    try:
        yield from _check_gate(snapshot)
    except GiveUp as error:
        # Many who own a namespace may not read cluster-wide objects. The Secrets were still checked.
        yield warning(Code.ReadFailed, _POLICY, f"The gate was not checked: {error}.", "Grant that access.")


def _check_gate(snapshot: Snapshot) -> Outcomes:
    users, operator = snapshot.users, snapshot.operator
    state = snapshot.view.installation.gate()
    if state.gate and state.gate.outdated:
        yield _outdated(snapshot, state.gate)
    if snapshot.filled_from_vault:
        yield from _vault_held(snapshot)
        return
    if not snapshot.source.live:
        yield from _race(snapshot)
        return
    grade = warning if users is None or marked_owner(users) else info
    if not state.supported:
        advice = "Apply the CR only once its Secrets exist: a later Argo CD sync wave, or Flux's dependsOn."
        yield grade(Code.GateUnsupported, _POLICY, "The gate needs Kubernetes 1.30 or later.", advice)
        return
    if state.gate is None:
        message = "The gate is not installed, or has no binding that denies."
        advice = "The chart includes the gate. Only if you will not install the chart, apply the gate by itself:"
        yield grade(Code.GateNotInstalled, _POLICY, message, advice, _apply_command(snapshot, Gate()))
    elif operator and not state.gate.matches_account(operator.namespace, operator.account):
        account = f"{operator.namespace}:{operator.account}"
        message = f"The operator runs as {account}, which the gate does not match."
        advice = f"{_ADD_FLAG} --operator-service-account {account} (chart value gate.operatorServiceAccounts)."
        yield warning(Code.GateMissesOperator, _POLICY, message, advice)
    if "users" not in snapshot.parts_gated:
        yield not_gated(snapshot, grade, f"Namespace {snapshot.cluster.namespace} is not gated.")


def _apply_command(snapshot: Snapshot, gate: Gate) -> str:
    printing = shlex.join(("psmdb-reconciler", "gate", *gate.flags()))
    return f"{printing} | {snapshot.command('kubectl', 'apply', '-f', '-')}"


def _outdated(snapshot: Snapshot, gate: Gate) -> Finding:
    message = (
        "The gate is from an earlier release. It holds the CA and the backup agent's certificate,"
        " and so halts operator 1.24 wherever it holds TLS Secrets."
    )
    # What kubectl applied over Helm's gate, Helm would put back.
    if gate.helm_release:
        advice = f"Upgrade Helm release {gate.helm_release} to chart {__version__}, with the values that it has."
        return warning(Code.GateOutdated, _POLICY, message, advice)
    advice = "If Git holds the gate, commit there what the gate command prints. This applies it with the same settings:"
    return warning(Code.GateOutdated, _POLICY, message, advice, _apply_command(snapshot, gate))


def _vault_held(snapshot: Snapshot) -> Outcomes:
    name = snapshot.cluster.users_secret
    if snapshot.gate_holds("users", name):
        message = f"The cluster uses spec.vault, and the gate has no exemption for Secret {name}."
        advice = f"{_ADD_FLAG} --except {snapshot.cluster.namespace}/{name} (chart value gate.except)."
        grade = warning if snapshot.users else blocked
        yield grade(Code.GateBlocksVault, f"Secret/{name}", message, advice)


def _race(snapshot: Snapshot) -> Outcomes:
    """The gate is rarely in the same input, so only a delivery that can lose the race is worth a word."""
    name = snapshot.cluster.users_secret
    supplier = None if snapshot.users else snapshot.supplier(name)
    # A Secret that is only merged into has to be there first, so that is no race.
    if supplier is None or not supplier.creates or snapshot.gate_holds("users", name):
        return
    left_to_operator = set(CORE_KEYS) - set(supplier.declared_keys or CORE_KEYS)
    if (takeover := supplier.takeover) and left_to_operator and supplier.keeps_other_keys(None):
        # The gate would keep the operator from adding the rest.
        message = f"If the operator makes Secret {name} first, {supplier.ref} cannot add its keys to it."
        command = snapshot.kubectl("annotate secret", name, takeover.secret_annotation)
        yield info(Code.GeneratedByOperator, f"Secret/{name}", message, takeover.advice, command)
        return
    message = f"{supplier.ref} races the operator, and the input does not show the namespace gated."
    if is_stub(supplier):
        message += " The operator does not wait for a stub: it fills it, or starts from its empty values."
    yield not_gated(snapshot, warning if is_stub(supplier) else info, message)


def not_gated(snapshot: Snapshot, grade: Grade, message: str, *, part: str = "users") -> Finding:
    namespace, label = snapshot.cluster.namespace, label_for(part)
    ref = f"Namespace/{namespace}"
    # Flux removes a label that kubectl set under its own name.
    flags = ("--overwrite", "--field-manager=flux-client-side-apply")
    command = snapshot.command("kubectl", "label", *flags, "namespace", namespace, f"{label}=true")
    patch = yaml_patch(ref, {"metadata": {"labels": {label: "true"}}})
    advice = ""
    if not snapshot.source.live and snapshot.view.installation.gate().gate is None:
        advice = "The label does nothing without the gate, which psmdb-reconciler gate prints. With that installed:"
    return grade(Code.NamespaceNotGated, ref, message, advice, command, patch)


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
            advice = "With no data yet, delete the cluster and its volumes. Otherwise put these values in the store."
            yield warning(Code.GeneratedByOperator, secret.ref, message, advice)
            continue
        message = f"{supplier.ref} races the operator for Secret {reference.name}. {loss}"
        grade = warning if live else info
        if reference.gate:
            yield not_gated(snapshot, grade, message, part=reference.gate)
        elif not _is_in_an_earlier_wave(snapshot, supplier):
            advice = "The gate holds no keyfile. Apply the CR only once it exists: a later sync wave, or dependsOn."
            yield grade(Code.NamespaceNotGated, f"Secret/{reference.name}", message, advice)


def _is_in_an_earlier_wave(snapshot: Snapshot, supplier: Supplier) -> bool:
    """Argo CD begins a wave only once the suppliers of the earlier ones are healthy."""
    return _wave_of(supplier.obj) < _wave_of(snapshot.cluster.obj)


def _wave_of(obj: Obj) -> int:
    wave = text(obj, "metadata", "annotations", "argocd.argoproj.io/sync-wave")
    return int(wave) if re.fullmatch(r"[-+]?\d{1,9}", wave) else 0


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
    generated = (reference for reference in references(cluster, snapshot.versions) if reference.generated)
    return [reference for reference in generated if reference.field in _HARM and used.get(reference.field, True)]


def _is_held(snapshot: Snapshot, reference: Reference) -> bool:
    return bool(reference.gate) and snapshot.gate_holds(reference.gate, reference.name) is not False


def _is_expected(snapshot: Snapshot, reference: Reference) -> bool:
    """Whether something will, or may, bring the Secret, or the operator is made to wait."""
    supplier = supplier_of(snapshot, reference) or possible_supplier(snapshot, reference)
    return bool(supplier) or _is_held(snapshot, reference)
