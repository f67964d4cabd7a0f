"""Stops a function's write that has to be made again and again."""

import hashlib
from datetime import timedelta

from psmdb_reconciler.model.actions import Repair, WriteSecret
from psmdb_reconciler.model.findings import Code, Finding, blocked
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.state import EXECUTOR, WriteCount

_LIMIT = 3
# Longer than the hourly interval of most controllers that might undo a write.
_REPEAT_WITHIN = timedelta(minutes=90)
_REMEMBERED = 6


class Brake:
    def __init__(self) -> None:
        # Counts live in the state. These are the ones that could not be written there yet.
        self._unsaved: dict[tuple[str, str], dict[str, WriteCount]] = {}

    def counts(self, snapshot: Snapshot, function: str) -> tuple[WriteCount, ...]:
        state = snapshot.recorded(function)
        recorded = {each.key: each for each in state.writes} if state else {}
        merged = recorded | self._unsaved.get((snapshot.cluster.uid, function), {})
        return tuple(sorted(merged.values(), key=lambda each: (each.at, each.key))[-_REMEMBERED:])

    def saved(self, snapshot: Snapshot, function: str) -> None:
        self._unsaved.pop((snapshot.cluster.uid, function), None)

    def count(self, snapshot: Snapshot, function: str, action: Repair) -> None:
        latest = WriteCount(
            key=_key(snapshot, action), count=self._repeats(snapshot, function, action) + 1, at=snapshot.now
        )
        self._unsaved.setdefault((snapshot.cluster.uid, function), {})[latest.key] = latest

    def refusal(self, snapshot: Snapshot, function: str, action: Repair) -> Finding | None:
        if self._repeats(snapshot, function, action) < _LIMIT:
            return None
        return blocked(
            Code.WriteNotConverging,
            action.ref,
            f"Stopped: {action.describe()} was done {_LIMIT} times in a row, and is needed again ({action.reason}).",
            "Find what else writes this object, and stop that. Then make the write once more:",
            snapshot.our_command("fix"),
        )

    def _repeats(self, snapshot: Snapshot, function: str, action: Repair) -> int:
        key, state = _key(snapshot, action), snapshot.recorded(function)
        if (earlier := next((each for each in self.counts(snapshot, function) if each.key == key), None)) is None:
            return 0
        # Once stopped it stays stopped for as long as it is wanted, or it would only be slower.
        findings = state.findings_of(EXECUTOR) if state else []
        stopped = any((each.code, each.object) == (Code.WriteNotConverging, action.ref) for each in findings)
        return earlier.count if stopped or snapshot.now - earlier.at < _REPEAT_WITHIN else 0


def _key(snapshot: Snapshot, action: Repair) -> str:
    """The same for two writes only if nothing was asked for anew between them. No secret value goes into it."""
    source = action.source_version if isinstance(action, WriteSecret) else ""
    return hashlib.sha256(
        ascii((snapshot.request, action.ref, action.reason, action.restarts, source)).encode()
    ).hexdigest()[:12]
