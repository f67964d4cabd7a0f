"""Whether the gate makes the operator wait for this cluster's Secrets, and how to have it do so."""

import shlex

from psmdb_reconciler import __version__
from psmdb_reconciler.gate.policy import NAME, Gate, label_for
from psmdb_reconciler.model.checks import Outcomes
from psmdb_reconciler.model.errors import GiveUp
from psmdb_reconciler.model.findings import Code, Finding, Grade, blocked, info, warning
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.suggestions import yaml_patch
from psmdb_reconciler.psmdb.kinds import POLICY
from psmdb_reconciler.psmdb.users import CORE_KEYS
from psmdb_reconciler.suppliers import marked_owner
from psmdb_reconciler.suppliers.mirrors import is_stub

_POLICY = f"{POLICY.name}/{NAME}"
_ADD_FLAG = "Add to the gate's flags:"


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
        yield grade(Code.GateNotInstalled, _POLICY, message, command=_apply_command(snapshot, Gate()))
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
    return grade(Code.NamespaceNotGated, ref, message, command=command, patch=patch)
