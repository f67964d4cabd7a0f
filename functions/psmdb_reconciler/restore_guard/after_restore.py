"""after-restore: the recovery that a person would run, made unasked once for each restore."""

from datetime import timedelta

from psmdb_reconciler.model.actions import SetLogins
from psmdb_reconciler.model.decision import CallAt, Outcomes
from psmdb_reconciler.model.errors import GiveUp, Unreachable
from psmdb_reconciler.model.findings import Code, awaited, blocked, pending, warning
from psmdb_reconciler.model.guards.recovery import obstacles
from psmdb_reconciler.model.probes import Request
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.state import Notes
from psmdb_reconciler.psmdb.backups import Restore
from psmdb_reconciler.restore_guard.history import notes_of
from psmdb_reconciler.restore_guard.recovery import plan_recovery

# A login that fails later than this was not broken by the restore.
_WINDOW = timedelta(hours=24)
_SOONEST, _LATEST = timedelta(seconds=3), timedelta(minutes=5)
_CHECK = "logins_not_recovered"


class _Unasked(Exception):
    def __init__(self, request: Request[bool]) -> None:
        self.request = request


def _is_function(snapshot: Snapshot) -> bool:
    return not (snapshot.diagnose or snapshot.repair)


def recovers_unasked(snapshot: Snapshot) -> bool:
    if not snapshot.asked.after_restore or snapshot.mode == "disabled":
        return False
    if _is_function(snapshot):
        return "login" in snapshot.settings.probes and not snapshot.settings.read_only
    state = snapshot.recorded("restore-guard")
    return not snapshot.source.live or bool(state and not state.findings_of(_CHECK))


def logins_not_recovered(snapshot: Snapshot) -> Outcomes:
    done = notes_of(snapshot).recovered_after
    yield Notes(recovered_after=done)
    if not _is_function(snapshot):
        state = snapshot.recorded("restore-guard")
        yield from state.findings_of(_CHECK) if state and snapshot.diagnose else ()
    elif not recovers_unasked(snapshot):
        message = "after-restore cannot act: the functions are read-only, or run without the login probe."
        yield warning(Code.RecoveryFailed, snapshot.cluster.ref, message, "Run recover yourself after a restore.")
    elif (restore := _last_restore(snapshot)) and restore.uid != done and not snapshot.running_restore:
        yield from _recover(snapshot, restore)


def _last_restore(snapshot: Snapshot) -> Restore | None:
    since = max(filter(None, (snapshot.now - _WINDOW, snapshot.cluster.created_at)))
    recent = [each for each in snapshot.restores if each.has_run and each.replaces_users and each.ended_at >= since]
    return max(recent, key=lambda each: (each.ended_at, each.name), default=None)


def _recover(snapshot: Snapshot, restore: Restore) -> Outcomes:
    def ask(request: Request[bool]) -> bool:
        if (answer := snapshot.answers.get(request)) is None:
            raise _Unasked(request)
        if isinstance(answer, Unreachable):
            raise answer
        return answer

    again = CallAt(snapshot.now + min(max((snapshot.now - restore.ended_at) / 10, _SOONEST), _LATEST))
    subject, command = f"The logins are not yet recovered after {restore.ref}", snapshot.our_command("recover")
    if obstacle := next(obstacles(snapshot), ""):
        yield from (pending(Code.RecoveryFailed, restore.ref, f"{subject}: {obstacle}.", "Wait."), again)
        return
    try:
        recovery = plan_recovery(snapshot, ask)
    except _Unasked as unasked:
        yield unasked.request
    except Unreachable as error:
        yield from (awaited(Code.RecoveryFailed, restore.ref, f"{subject}: {error}.", command=command), again)
    except GiveUp as error:
        yield from (blocked(Code.RecoveryFailed, restore.ref, f"{subject}: {error}.", command=command), again)
    else:
        if recovery.backup and snapshot.secret(recovery.backup.name) is None:
            yield from (recovery.backup, again)
        elif recovery.changes:
            yield from (SetLogins(restore.ref, restore.uid, tuple(recovery.changes)), again)
        else:
            yield recovery.record or Notes(recovered_after=restore.uid)
