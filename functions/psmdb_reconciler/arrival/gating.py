"""Whether the gate, the annotations and the operator's version are what this cluster needs."""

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
from psmdb_reconciler.suppliers.supplier import Supplier

_POLICY = f"{POLICY.name}/{NAME}"


def gate_missing(snapshot: Snapshot) -> Outcomes:
    try:
        yield from _check_gate(snapshot)
    except GiveUp as error:
        # Many who own a namespace may not read cluster-wide objects. The Secrets were still checked.
        yield warning(Code.ReadFailed, _POLICY, f"The gate was not checked: {error}.", "Grant that access.")


def _check_gate(snapshot: Snapshot) -> Outcomes:
    cluster, users, operator = snapshot.cluster, snapshot.users, snapshot.operator
    state = snapshot.view.installation.gate()
    if state.gate and state.gate.outdated:
        message = (
            "The gate is from an earlier release. It holds the CA and the backup agent's certificate,"
            " and so halts operator 1.24 wherever it holds TLS Secrets."
        )
        yield warning(Code.GateOutdated, _POLICY, message, *_renewal(snapshot, state.gate))
    if snapshot.filled_from_vault:
        if snapshot.gate_holds("users", cluster.users_secret):
            exempt = f"{cluster.namespace}/{cluster.users_secret}"
            yield (warning if users else blocked)(
                Code.GateBlocksVault,
                f"Secret/{cluster.users_secret}",
                f"The cluster uses spec.vault, and the gate has no exemption for Secret {cluster.users_secret}.",
                f"Add to the gate's flags: --except {exempt} (chart value gate.except).",
            )
        return
    if not snapshot.source.live:
        # The gate is rarely in the same input, so only a delivery that can lose the race is worth a word.
        supplier = None if users else snapshot.supplier(cluster.users_secret)
        # A Secret that is only merged into has to be there first, so that is no race.
        if supplier and supplier.creates and not snapshot.gate_holds("users", cluster.users_secret):
            yield _race(snapshot, supplier)
        return
    grade = warning if users is None or marked_owner(users) else info
    if not state.supported:
        fix = "Apply the CR only once its Secrets exist: a later Argo CD sync wave, or Flux's dependsOn."
        yield grade(Code.GateUnsupported, _POLICY, "The gate needs Kubernetes 1.30 or later.", fix)
    elif state.gate is None:
        command = _apply_command(snapshot, Gate())
        yield grade(
            Code.GateNotInstalled, _POLICY, "The gate is not installed, or has no binding that denies.", command=command
        )
    elif operator and not state.gate.matches_account(operator.namespace, operator.account):
        account = f"{operator.namespace}:{operator.account}"
        message = f"The operator runs as {account}, which the gate does not match."
        fix = (
            f"Add to the gate's flags: --operator-service-account {account} (chart value gate.operatorServiceAccounts)."
        )
        yield warning(Code.GateMissesOperator, _POLICY, message, fix)
    if state.supported and "users" not in snapshot.parts_gated:
        yield not_gated(snapshot, grade, f"Namespace {cluster.namespace} is not gated.")


def _apply_command(snapshot: Snapshot, gate: Gate) -> str:
    printing = shlex.join(("psmdb-reconciler", "gate", *gate.flags()))
    return f"{printing} | {snapshot.command('kubectl', 'apply', '-f', '-')}"


def _renewal(snapshot: Snapshot, gate: Gate) -> tuple[str, str]:
    """The advice and the command. What kubectl applied over Helm's gate, Helm would put back."""
    if gate.helm_release:
        return f"Upgrade Helm release {gate.helm_release} to chart {__version__}, with the values that it has.", ""
    advice = "If Git holds the gate, commit there what the gate command prints. This applies it with the same settings:"
    return advice, _apply_command(snapshot, gate)


def _race(snapshot: Snapshot, supplier: Supplier) -> Finding:
    takeover, partial = supplier.takeover, set(CORE_KEYS) - set(supplier.declared_keys or CORE_KEYS)
    if takeover and partial and supplier.keeps_other_keys(None):
        # The gate would keep the operator from adding the rest.
        message = f"If the operator makes Secret {supplier.target} first, {supplier.ref} cannot add its keys to it."
        command = snapshot.kubectl("annotate secret", supplier.target, takeover.secret_annotation)
        return info(Code.GeneratedByOperator, f"Secret/{supplier.target}", message, takeover.advice, command)
    message = f"{supplier.ref} races the operator, and the input does not show the namespace gated."
    if is_stub(supplier):
        message += " The operator does not wait for a stub: it fills it, or starts from its empty values."
    return not_gated(snapshot, warning if is_stub(supplier) else info, message)


def not_gated(snapshot: Snapshot, grade: Grade, message: str, part: str = "users") -> Finding:
    namespace, label = snapshot.cluster.namespace, label_for(part)
    ref = f"Namespace/{namespace}"
    # Flux removes a label that kubectl set under its own name.
    flags = ("--overwrite", "--field-manager=flux-client-side-apply")
    command = snapshot.command("kubectl", "label", *flags, "namespace", namespace, f"{label}=true")
    patch = yaml_patch(ref, {"metadata": {"labels": {label: "true"}}})
    return grade(Code.NamespaceNotGated, ref, message, command=command, patch=patch)
