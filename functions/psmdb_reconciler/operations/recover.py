"""A recovery's writes, ordered so that every password that MongoDB accepts is stored at every moment."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from psmdb_reconciler.model.actions import WakeOperator
from psmdb_reconciler.model.errors import GiveUp, Unreachable
from psmdb_reconciler.model.probes import Answers, TryLogin
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.operations.live import LiveContext
from psmdb_reconciler.operations.recover_plan import Recovery
from psmdb_reconciler.psmdb.objects import dig
from psmdb_reconciler.psmdb.users import all_logins


class Step(NamedTuple):
    description: str
    run: Callable[[], object]


def steps_of(recovery: Recovery, live: LiveContext) -> list[Step]:
    if not recovery.changes and recovery.record is None:
        return []
    # The plan's answers are from before the changes. Only the proof step fills these.
    snapshot = replace(recovery.snapshot, answers=Answers())
    apply = partial(live.executor.apply, snapshot)
    steps = [Step(f"Keep the old and the new values in Secret {recovery.backup.name}.", partial(_keep, recovery, live))]
    steps += [Step(f"{change.describe()}.", partial(apply, change)) for change in recovery.changes]
    logins = all_logins(snapshot.system_users_in(recovery.users))
    steps.append(Step(f"Prove {logins} on every replica set.", partial(_prove, recovery, live, snapshot)))
    if record := recovery.record:
        steps.append(Step(f"Record them in Secret {record.name}.", partial(apply, record)))
    return [*steps, Step("Wake the operator.", partial(apply, WakeOperator()))]


def _keep(recovery: Recovery, live: LiveContext) -> None:
    existing = recovery.snapshot.secret(recovery.backup.name)
    if existing is None:
        live.executor.apply(recovery.snapshot, recovery.backup)
    elif existing.data != recovery.backup.data:
        raise GiveUp(f"Secret {existing.name} exists with other values")


def _prove(recovery: Recovery, live: LiveContext, snapshot: Snapshot) -> None:
    with live.prober(snapshot) as prober:
        for name in (each.name for each in snapshot.cluster.replica_sets):
            for user in snapshot.system_users_in(recovery.users):
                if not ((login := user.login(recovery.users.data)) and prober.accepts(TryLogin(name, login))):
                    raise Unreachable(f"replica set {name} still rejects {user.prefix}")


def sidecar_restarts(snapshot: Snapshot) -> list[str]:
    """As the operator restarts them: the container's first process is ended, and the pod stays."""
    cluster = snapshot.cluster
    pods = [pod for replica_set in cluster.replica_sets for pod in cluster.pods(replica_set, arbiter=False)]
    containers = [(pod, "backup-agent") for pod in pods if cluster.enabled("backup")]
    if cluster.enabled("pmm"):
        routers = dig(cluster.spec, "sharding", "mongos", "size") if cluster.enabled("sharding") else 0
        pods += [f"{cluster.name}-mongos-{index}" for index in range(routers or 0)]
        containers += [(pod, "pmm-client") for pod in pods]
    commands = (snapshot.kubectl("exec", pod, "-c", container) for pod, container in containers)
    return [f"{command} -- /bin/sh -c 'kill 1'" for command in commands if command]
