"""A function's state annotation: reading it, however it was edited, and the patch that replaces it."""

import json
from datetime import datetime

from psmdb_reconciler.model.decision import Decision
from psmdb_reconciler.model.findings import Code, Finding, Severity, Status, most_severe_first
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.objects import PREFIX, Obj, dig, latest_time, mapping, timestamp

FORMAT = 1
# All of an object's annotations must fit in 256 KiB.
_MAX_FINDINGS = 20
_MAX_TEXT = 1000


def state_key(function: str) -> str:
    return f"{PREFIX}state.{function}"


def read_state(cluster: Cluster, function: str) -> Obj:
    """Empty where it is absent, unreadable, or copied from another cluster by a backup tool."""
    try:
        state = mapping(json.loads(cluster.annotations.get(state_key(function)) or "{}"))
    except (TypeError, ValueError, RecursionError):
        return {}
    valid = state.get("v") == FORMAT and state.get("uid") == cluster.uid and latest_time([state], "since")
    return state if valid else {}


def finding_to_json(finding: Finding) -> Obj:
    return {
        "code": finding.code.name,
        "severity": finding.severity.value,
        "object": finding.object[:_MAX_TEXT],
        "message": finding.message[:_MAX_TEXT],
    }


def finding_to_memo(finding: Finding) -> Obj:
    return finding_to_json(finding) | {"status": finding.status.value}


def finding_from_memo(entry: Obj) -> Finding:
    """Raises KeyError or ValueError on an entry that we did not write."""
    code, severity, status = Code[str(entry["code"])], Severity(entry["severity"]), Status(entry["status"])
    return Finding(code, severity, status, str(entry["object"]), str(entry["message"]))


def next_state(cluster: Cluster, previous: Obj, decision: Decision, now: datetime) -> Obj:
    status = decision.status.value
    return {
        "v": FORMAT,
        "status": status,
        "since": previous["since"] if previous.get("status") == status else timestamp(now),
        "findings": [finding_to_json(f) for f in most_severe_first(decision.findings)[:_MAX_FINDINGS]],
        "uid": cluster.uid,
        **decision.memo,
    }


def state_patch(cluster: Cluster, states: dict[str, Obj]) -> list[Obj]:
    """Tests only what it replaces: the operator's status writes would defeat a resourceVersion."""
    values = {state_key(name): json.dumps(state, separators=(",", ":")) for name, state in states.items()}
    patch: list[Obj] = [
        {"op": "test", "path": "/metadata/uid", "value": cluster.uid},
        {"op": "test", "path": "/metadata/deletionTimestamp", "value": None},
    ]
    if dig(cluster.obj, "metadata", "annotations") is None:
        patch.append({"op": "test", "path": "/metadata/annotations", "value": None})
        return [*patch, {"op": "add", "path": "/metadata/annotations", "value": values}]
    for key, value in values.items():
        path = "/metadata/annotations/" + key.replace("/", "~1")
        patch.append({"op": "test", "path": path, "value": cluster.annotations.get(key)})
        patch.append({"op": "add", "path": path, "value": value})
    return patch
