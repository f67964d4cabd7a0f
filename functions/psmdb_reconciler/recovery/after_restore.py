"""after-restore: the recovery that a person would run, made unasked once for each restore."""

from datetime import datetime, timedelta

from ..model.checks import CallAt, Outcomes
from ..model.errors import GiveUp, Unreachable
from ..model.findings import Code, awaited, blocked, pending, warning
from ..model.probes import Unanswered
from ..model.proofs import Proof, Record, Time, Verdict
from ..model.snapshot import Caller, Snapshot
from ..model.state import Note
from ..passwords import logins
from ..passwords.guards import obstacles_to_setting_logins
from ..psmdb.backups import Restore
from . import under_way
from .actions import SetLogins
from .plan import plan_recovery
from .ways_in import Given

# A login that fails later than this was not broken by the restore.
_WINDOW = timedelta(hours=24)
_SOONEST, _LATEST = timedelta(seconds=3), timedelta(minutes=5)
_SWEEP = timedelta(minutes=5)
# The operator also fails a Restore whose progress it cannot read, while the agents go on.
_AFTER_A_FAILURE, _WATCH_EVERY = timedelta(hours=1), timedelta(seconds=30)
_FOLLOW_EVERY = timedelta(seconds=10)
CHECK_ID = "logins_not_recovered"


class Recovered(Record):
    """That after-restore is able to act, and the last Restore after which every login worked."""

    uid: str | None = None
    ended_at: Time | None = None


RECOVERED = Note("recoveredAfter", Recovered)


def _may_act(snapshot: Snapshot) -> bool:
    return snapshot.tries_logins and not snapshot.settings.read_only


def will_recover(snapshot: Snapshot) -> bool:
    """Live, the function must have taken up the annotation, and MongoDB must have answered it of late."""
    if not snapshot.asked.after_restore or snapshot.mode == "disabled":
        return False
    if not snapshot.source.live:
        return True
    if snapshot.caller is Caller.FUNCTION:
        is_able = _may_act(snapshot)
    else:
        is_able = snapshot.recall(RECOVERED) is not None and not snapshot.recorded_findings(CHECK_ID)
    proof = snapshot.recorded_proof(logins.CHECK_ID)
    return is_able and proof is not None and _reached(proof, snapshot.now)


def _reached(proof: Proof, now: datetime) -> bool:
    """Logins are not tried while a restore runs."""
    passed = proof.verdict == Verdict.PASSED or (proof.verdict == Verdict.UNTRIED and proof.last_passed)
    return bool(passed and proof.expires and now < proof.expires + _SWEEP)


def recover_logins(snapshot: Snapshot) -> Outcomes:
    done = snapshot.recall(RECOVERED) or Recovered()
    yield RECOVERED.set_to(done)
    if snapshot.caller is Caller.DOCTOR:
        yield from snapshot.recorded_findings(CHECK_ID)
    if snapshot.caller is not Caller.FUNCTION:
        return
    if not _may_act(snapshot):
        message = "after-restore cannot act: the functions are read-only, or run without the login probe."
        yield warning(Code.RecoveryFailed, snapshot.cluster.ref, message, "Run recover yourself after a restore.")
    elif restore := under_way.begun_restore(snapshot):
        yield from _follow(snapshot, restore)
    elif (restore := _last_restore(snapshot, done)) and restore.uid != done.uid and not snapshot.running_restore:
        yield from _recover(snapshot, restore)


def _last_restore(snapshot: Snapshot, done: Recovered) -> Restore | None:
    since = max(filter(None, (snapshot.now - _WINDOW, snapshot.cluster.created_at, done.ended_at)))
    replacing = (restore for restore in snapshot.restores if restore.has_run and restore.replaces_users)
    recent = (restore for restore in replacing if restore.ended_at >= since)
    return max(recent, key=lambda restore: (restore.ended_at, restore.name), default=None)


def _follow(snapshot: Snapshot, restore: Restore) -> Outcomes:
    try:
        step = under_way.next_step(snapshot, snapshot.answers.require, Given())
    except Unanswered as missing:
        yield from missing.requests
    except (Unreachable, GiveUp) as error:
        # While the agent replaces the users, no login works for a moment.
        if restore.is_stranded:
            grade = awaited if isinstance(error, Unreachable) else blocked
            message = f"{restore.ref} cannot be followed: {error}."
            yield grade(
                Code.RecoveryFailed, restore.ref, message, command=snapshot.our_command("recover", "--wait", "24h")
            )
    else:
        yield from filter(None, [step])
    yield CallAt(snapshot.now + _FOLLOW_EVERY)


def _recover(snapshot: Snapshot, restore: Restore) -> Outcomes:
    again = CallAt(snapshot.now + min(max((snapshot.now - restore.ended_at) / 10, _SOONEST), _LATEST))
    subject, command = f"The logins are not yet recovered after {restore.ref}", snapshot.our_command("recover")
    if obstacle := next(obstacles_to_setting_logins(snapshot), ""):
        yield from (pending(Code.RecoveryFailed, restore.ref, f"{subject}: {obstacle}.", "Wait."), again)
        return
    try:
        recovery = plan_recovery(snapshot, snapshot.answers.require, Given())
    except Unanswered as missing:
        yield from missing.requests
    except (Unreachable, GiveUp) as error:
        grade = awaited if isinstance(error, Unreachable) else blocked
        yield from (grade(Code.RecoveryFailed, restore.ref, f"{subject}: {error}.", command=command), again)
    else:
        if recovery.backup:
            yield from (recovery.backup, again)
        elif recovery.changes:
            yield from (SetLogins(restore.ref, tuple(recovery.changes), source_version=restore.uid), again)
        elif recovery.record:
            yield recovery.record
        elif restore.state == "error" and snapshot.now < restore.ended_at + _AFTER_A_FAILURE:
            yield CallAt(snapshot.now + _WATCH_EVERY)
        else:
            yield RECOVERED.set_to(Recovered(uid=restore.uid, ended_at=restore.ended_at))
