"""The operator's own word on a cluster. It counts toward the cluster's status, and toward no function's."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from ..psmdb.cluster import Cluster
from ..psmdb.objects import INSTANCE, dig, text
from .findings import Code, Finding, Link, Severity, awaited, blocked, pending
from .redaction import quote
from .snapshot import Snapshot

# In place of a function's name, on these findings.
OPERATOR_FINDINGS = "operator"
_STATES = ("initializing", "stopping", "paused", "ready", "error")
_PATIENCE = timedelta(minutes=30)
# What the operator's message says where a finding names its cause. Any other must name the finding's Secret.
_SYMPTOMS = {
    Code.CertManagerOwnerConflict: r"is already owned by another Certificate controller",
    Code.SettingRefused: r"wrong psmdb options|without sharding is prohibited|is reserved name|reconcile backup tasks",
    Code.LoginRejected: r"AuthenticationFailed|Authentication failed|auth error",
}
_FIRST_START_STUCK = "createUser requires authentication"
_NAMING_THEIR_SECRET = (Code.SecretMissing, Code.SecretKeyMissing, Code.SecretValueInvalid, Code.GateBlocksVault)


def operator_state(snapshot: Snapshot) -> str:
    """One of the operator's states, "unknown" for any other text, or "" where it has reported none."""
    state = snapshot.cluster.state
    return state if state in ("", *_STATES) else "unknown"


def operator_message(snapshot: Snapshot) -> str:
    message = text(snapshot.cluster.obj, "status", "message").removeprefix("Error: ")
    return message and quote(snapshot, message)


def operator_cannot_log_in(cluster: Cluster) -> bool:
    said = text(cluster.obj, "status", "message")
    return cluster.state == "error" and re.search(_SYMPTOMS[Code.LoginRejected], said) is not None


def operator_finding(snapshot: Snapshot, findings: Sequence[Finding]) -> Finding | None:
    """None where the cluster is ready, or where one of the functions' findings explains its error."""
    finding = _not_running(snapshot)
    if finding is None:
        finding = _error(snapshot, findings) if snapshot.cluster.state == "error" else _not_ready(snapshot)
    return finding and replace(finding, link=Link.OPERATOR)


def _not_running(snapshot: Snapshot) -> Finding | None:
    """The cluster's status stays as a stopped operator left it, so only its Deployment tells."""
    operator = snapshot.operator if snapshot.source.live else None
    if operator is None or not operator.stopped:
        return None
    ref, where = f"Deployment/{operator.deployment}", (operator.deployment, "-n", operator.namespace)
    if operator.scaled_to_zero:
        message = f"The operator in namespace {operator.namespace} is scaled to zero."
        command = snapshot.command("kubectl", "scale", "--replicas=1", "deployment", *where)
        return blocked(Code.OperatorNotRunning, ref, message, "Start it, in Git if it is deployed from there:", command)
    message = f"The operator in namespace {operator.namespace} has no ready pod."
    command = snapshot.command("kubectl", "describe", "deployment", *where)
    return awaited(Code.OperatorNotRunning, ref, message, "If this stays, see why:", command)


def _error(snapshot: Snapshot, findings: Sequence[Finding]) -> Finding | None:
    cluster, said = snapshot.cluster, text(snapshot.cluster.obj, "status", "message")
    if any(_explains(finding, said) for finding in findings):
        return None
    message = f"The operator reports an error: {operator_message(snapshot) or '(it gives no message)'}"
    advice = "Read the operator's log."
    if "check cert-manager" in said or "cert-manager webhook" in said:
        advice = "The operator tries cert-manager's webhook with a dry run. See that the webhook runs and answers."
    if _FIRST_START_STUCK in said:
        advice = "The first start made userAdmin and no other user. Mend what else this names, and then run recover:"
        return blocked(Code.OperatorError, cluster.ref, message, advice, snapshot.our_command("doctor", "--login"))
    command = snapshot.kubectl("get psmdb", cluster.name, "-o", "jsonpath={.status.message}")
    return blocked(Code.OperatorError, cluster.ref, message, f"{advice} This shows the whole message:", command)


def _explains(finding: Finding, said: str) -> bool:
    if finding.severity != Severity.ERROR or finding.link == Link.CUSTOM_USERS:
        return False
    if finding.code in _NAMING_THEIR_SECRET:
        name = re.escape(finding.object.partition("/")[2])
        return re.search(rf'(?i)\bsecrets?[ /]\\?"?{name}(?![-\w]|\.\w)', said) is not None
    return finding.code in _SYMPTOMS and re.search(_SYMPTOMS[finding.code], said) is not None


def _not_ready(snapshot: Snapshot) -> Finding | None:
    cluster, state = snapshot.cluster, operator_state(snapshot)
    observed = dig(cluster.obj, "status", "observedGeneration")
    if cluster.terminating:
        advice = "If this stays, read the operator's log: one of its finalizers waits."
        return pending(Code.OperatorNotReady, cluster.ref, "The cluster is being deleted.", advice)
    if not state and not snapshot.source.live:
        return None
    if cluster.paused and state == "paused":
        return pending(Code.OperatorNotReady, cluster.ref, "The cluster is paused.", "Unset spec.pause to start it.")
    if cluster.ready:
        if not (observed and cluster.generation) or observed == cluster.generation:
            return None
        message = "The operator has not acted on the latest change to the spec."
        return pending(Code.OperatorNotReady, cluster.ref, message, "If this stays, see that the operator runs.")
    message = f"The operator reports the cluster as {state}"
    if not state:
        message = "The operator has not reported on the cluster"
    pods = snapshot.command("kubectl", "get", "pods", f"-l{INSTANCE}={cluster.name}", "-n", cluster.namespace)
    if (written := cluster.status_written_at) and snapshot.now - written > _PATIENCE:
        message += ", and its status has not changed in 30 minutes."
        advice = "Read the operator's log, and look at the pods:"
        return awaited(Code.OperatorNotReady, cluster.ref, message, advice, pods)
    return pending(Code.OperatorNotReady, cluster.ref, f"{message}.", "If this stays, look at the pods:", pods)
