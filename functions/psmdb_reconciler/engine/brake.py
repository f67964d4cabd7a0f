"""Stops a function's write that has to be made again and again."""

import hashlib
from datetime import timedelta

from psmdb_reconciler.model.actions import Nudge, Repair
from psmdb_reconciler.model.findings import Code, Finding, blocked, pending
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
        state = snapshot.recorded.get(function)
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
        limit, last = action.tries if isinstance(action, Nudge) else _LIMIT, self._last(snapshot, function, action)
        if isinstance(action, Nudge) and last and abs(snapshot.now - last.at) < action.pause:
            return pending(Code.WriteDeferred, action.ref, f"Done, and yet to show: {action.describe()}.", "Wait.")
        if self._repeats(snapshot, function, action) < limit:
            return None
        return blocked(
            Code.WriteNotConverging,
            action.ref,
            f"Stopped: {action.describe()} was done {limit} times in a row, and is needed again ({action.reason}).",
            "Find what else writes this object, and stop that. Then make the write once more:",
            snapshot.our_command("fix"),
        )

    def _last(self, snapshot: Snapshot, function: str, action: Repair) -> WriteCount | None:
        key = _key(snapshot, action)
        return next((each for each in self.counts(snapshot, function) if each.key == key), None)

    def _repeats(self, snapshot: Snapshot, function: str, action: Repair) -> int:
        state = snapshot.recorded.get(function)
        if (earlier := self._last(snapshot, function, action)) is None:
            return 0
        # Once stopped it stays stopped for as long as it is wanted, or it would only be slower.
        findings = state.findings_of(EXECUTOR) if state else []
        stopped = any((each.code, each.object) == (Code.WriteNotConverging, action.ref) for each in findings)
        return earlier.count if stopped or snapshot.now - earlier.at < _REPEAT_WITHIN else 0


def _key(snapshot: Snapshot, action: Repair) -> str:
    """The same for two writes only if nothing was asked for anew between them. No secret value goes into it."""
    return hashlib.sha256(
        ascii((snapshot.request, action.ref, action.reason, action.restarts, action.source_version)).encode()
    ).hexdigest()[:12]
