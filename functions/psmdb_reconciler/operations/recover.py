"""A recovery's writes, ordered so that every password that MongoDB accepts is stored at every moment."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from psmdb_reconciler.model.actions import SetCustomPassword, WakeOperator, WriteSecret
from psmdb_reconciler.model.errors import GiveUp, Unreachable
from psmdb_reconciler.model.probes import Answers, TryLogin
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.operations.live import LiveContext
from psmdb_reconciler.psmdb.users import all_logins
from psmdb_reconciler.recovery.plan import Recovery


class Step(NamedTuple):
    description: str
    run: Callable[[], object]


def steps_of(recovery: Recovery, live: LiveContext) -> list[Step]:
    if not recovery.changes and recovery.record is None:
        return []
    # The plan's answers are from before the changes. Only the proof step fills these.
    snapshot = replace(recovery.snapshot, answers=Answers())
    apply = partial(live.executor.apply, snapshot)
    steps = []
    if kept := recovery.backup:
        steps.append(
            Step(f"Keep the old and the new values in Secret {kept.name}.", partial(_keep, recovery, kept, live))
        )
    steps += [Step(f"{change.describe()}.", partial(apply, change)) for change in recovery.changes]
    logins = all_logins(snapshot.system_users_in(recovery.users))
    steps.append(Step(f"Prove {logins} on every replica set.", partial(_prove, recovery, live, snapshot)))
    if record := recovery.record:
        steps.append(Step(f"Record them in Secret {record.name}.", partial(apply, record)))
    return [*steps, Step("Wake the operator.", partial(apply, WakeOperator()))]


def _keep(recovery: Recovery, kept: WriteSecret, live: LiveContext) -> None:
    existing = recovery.snapshot.secret(kept.name)
    if existing is None:
        live.executor.apply(recovery.snapshot, kept)
    elif existing.data != kept.data:
        raise GiveUp(f"Secret {existing.name} exists with other values")


def _prove(recovery: Recovery, live: LiveContext, snapshot: Snapshot) -> None:
    with live.prober(snapshot) as prober:
        for name in (each.name for each in snapshot.cluster.replica_sets):
            for user in snapshot.system_users_in(recovery.users):
                if not ((login := user.login(recovery.users.data)) and prober.accepts(TryLogin(name, login))):
                    raise Unreachable(f"replica set {name} still rejects {user.prefix}")
        for change in recovery.changes:
            can_be_tried = isinstance(change, SetCustomPassword) and not change.user.restricted
            if can_be_tried and not prober.accepts(TryLogin(change.replica_set, change.target)):
                raise Unreachable(f"MongoDB still rejects custom user {change.target.username.decode()}")
