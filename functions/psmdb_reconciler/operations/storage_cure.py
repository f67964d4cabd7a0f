"""Follows the cure of a stale storage key until MongoDB shows that it has held."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from psmdb_reconciler.backups import storage_credentials
from psmdb_reconciler.catalog import only_checks
from psmdb_reconciler.model.actions import ReloadStorage, ResyncBackups
from psmdb_reconciler.model.errors import GiveUp, Reread
from psmdb_reconciler.model.findings import Code, Finding, Status
from psmdb_reconciler.model.proofs import Verdict
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.operations.live import LiveContext
from psmdb_reconciler.psmdb.storage import RESYNC, RESYNCING

_PATIENCE_SECONDS = 420
# A resync empties the list of backups for a moment, in which none is stale.
_LOOKS_THAT_MUST_PASS = 2
(_STORAGE,) = only_checks(storage_credentials.CHECK_ID)


def is_too_early(findings: Iterable[Finding]) -> bool:
    """Whether the older backups can be given the key only after a wait."""
    stale = (each for each in findings if each.code == Code.StorageCredentialStale)
    return any(each.status == Status.WAITING and each.command for each in stale)


def follow(live: LiveContext, look: Callable[[], Snapshot], say: Callable[[str], None]) -> None:
    deadline, said, passes = time.monotonic() + _PATIENCE_SECONDS, "", 0
    while time.monotonic() < deadline:
        time.sleep(ReloadStorage.pause.total_seconds())
        with live.prober(snapshot := look()) as prober:
            decision = prober.decide(_STORAGE)
        resyncing = any(snapshot.cluster.annotations.get(key) for key in (RESYNC, RESYNCING))
        passed = {proof.verdict for proof in decision.proofs} == {Verdict.PASSED} and not resyncing
        if (passes := passes + 1 if passed else 0) >= _LOOKS_THAT_MUST_PASS:
            say("The agents and every backup now have the Secret's key.")
            return
        for finding in decision.findings[-1:]:
            if finding.message != said:
                say(f"Waiting. {(said := finding.message)}")
        for action in decision.actions:
            if isinstance(action, ReloadStorage | ResyncBackups):
                with suppress(Reread):
                    live.executor.apply(snapshot, action)
                    say(f"Done: {action.describe()}.")
    raise GiveUp(f"the new storage key was not seen to hold; run fix again. {said}".strip())
