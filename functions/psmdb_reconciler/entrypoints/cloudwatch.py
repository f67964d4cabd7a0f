"""The Lambdas' metrics, as lines on standard output in CloudWatch's embedded metric format.

CloudWatch bills for each combination of a metric's dimensions, so no metric has a cluster as a dimension. The
clusters are named in the same line, where Logs Insights finds them.
"""

import json
import sys
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from ..certificates.notes import EXPIRES
from ..engine.results import ClusterResult
from ..model.findings import Code, Severity, Status
from ..psmdb.objects import Obj
from ..rotation.phases import Phase

# This many names for every fault stay far below the size of a log event.
_MOST_NAMED = 25
_UNITS = {"CertificateSecondsLeft": "Seconds"}


class Fault(NamedTuple):
    judge: str
    """The function that looks for the fault. Only its silence on a cluster means that the fault is absent."""
    holds: Callable[[ClusterResult], bool]


def _finding(*codes: Code, severity: Severity | None = None) -> Callable[[ClusterResult], bool]:
    names = {code.name for code in codes}
    return lambda result: any(found.code in names and severity in (None, found.severity) for found in result.standing)


def _is_locked_out(result: ClusterResult) -> bool:
    return result.lock_out is not None and not result.lock_out.rotating


def _halts_rotations(result: ClusterResult) -> bool:
    return bool(result.rotations and result.rotations.phase == Phase.FAILED) or _finding(Code.RotationFailed)(result)


def _is_not_ready(result: ClusterResult) -> bool:
    return result.status not in (Status.READY, Status.UNVERIFIED) and result.operator_state != "paused"


_KEYS_GONE = (
    *(Code.EncryptionKeyLost, Code.KeyfileLost, Code.CertificateLost),
    *(Code.EncryptionKeyReplaced, Code.KeyfileReplaced, Code.CertificateReplaced),
)
# Each is named after the alert in infra/alerts.yaml that has the same condition.
FAULTS = {
    "LockedOut": Fault("internal-sync", _is_locked_out),
    "RotationStalled": Fault("internal-sync", _finding(Code.RotationStalled, Code.LoginRejected)),
    "RotationsHalted": Fault("secret-wait", _halts_rotations),
    "CertificateExpiring": Fault("tls", _finding(Code.CertificateExpiring, Code.CertificateExpired)),
    "KeyLost": Fault("restore-guard", _finding(*_KEYS_GONE, severity=Severity.ERROR)),
    "RecoveryFailed": Fault("restore-guard", _finding(Code.RecoveryFailed, severity=Severity.ERROR)),
    "BackupDamaged": Fault("restore-guard", _finding(Code.BackupDamaged)),
    "RestoreFailing": Fault("restore-guard", _finding(Code.RestoreFailed, Code.RestoreStuck, severity=Severity.ERROR)),
    "OperatorError": Fault("secret-wait", _finding(Code.OperatorError)),
    "OperatorNotRunning": Fault("secret-wait", _finding(Code.OperatorNotRunning)),
    "ClusterNotReady": Fault("secret-wait", _is_not_ready),
}


def report_hint(
    namespace: str, function: str, judged: Mapping[str, ClusterResult], *, swept: bool, failed: bool
) -> None:
    """`judged` has the clusters that the function looked at for one hint, by NAMESPACE/NAME."""
    affected = {name: sorted(key for key in judged if fault.holds(judged[key])) for name, fault in FAULTS.items()}
    # A zero says that the fault is absent, which a hint that failed, or that concerned no cluster, has not shown.
    may_clear = not failed and (swept or bool(judged))
    values = {
        name: len(keys) for name, keys in affected.items() if keys or (may_clear and FAULTS[name].judge == function)
    }
    if expiries := list(filter(None, (EXPIRES.value_in(result.states.values()) for result in judged.values()))):
        values["CertificateSecondsLeft"] = int(min(expiries).timestamp() - time.time())
    of_function = {"Sweeps": int(swept and not failed), "Failures": int(failed)}
    named = {name: keys[:_MOST_NAMED] for name, keys in affected.items() if keys}
    directives = [_directive(namespace, of_function, "Function"), *([_directive(namespace, values)] if values else [])]
    _write(directives, {"Function": function, **of_function, **values, "affected": named})


def report_fleet(namespace: str, clusters: int) -> None:
    values = {"Clusters": clusters}
    _write([_directive(namespace, values)], values)


def _directive(namespace: str, values: Mapping[str, int], *dimensions: str) -> Obj:
    metrics = [{"Name": name, "Unit": _UNITS.get(name, "Count")} for name in values]
    return {"Namespace": namespace, "Dimensions": [list(dimensions)], "Metrics": metrics}


def _write(directives: list[Obj], members: Obj) -> None:
    """Not through the log, whose level could drop the line. One write keeps it whole, and Lambda may freeze next."""
    metadata = {"Timestamp": int(time.time() * 1000), "CloudWatchMetrics": directives}
    sys.stdout.write(json.dumps({"_aws": metadata, **members}, separators=(",", ":")) + "\n")
    sys.stdout.flush()
