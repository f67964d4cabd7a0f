"""A recovery's writes, ordered so that every password that MongoDB accepts is stored at every moment."""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from psmdb_reconciler.clients.kube import ApiError
from psmdb_reconciler.engine.executor import Executor
from psmdb_reconciler.model.decision import WriteSecret
from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.operations.recover_plan import BACKUP_OF, TARGET_PREFIX, Change, Recovery
from psmdb_reconciler.psmdb.objects import MANAGED_BY, RECONCILER, dig
from psmdb_reconciler.psmdb.secret import revision
from psmdb_reconciler.psmdb.users import CORE_KEYS, SYSTEM_USERS, internal_data, is_mongodb_key


class Step(NamedTuple):
    description: str
    run: Callable[[], object]


def steps_of(recovery: Recovery, executor: Executor) -> list[Step]:
    cluster = recovery.snapshot.cluster
    record = _record(recovery)
    if not recovery.changes and record is None:
        return []
    backup = _backup(recovery)
    steps = [
        Step(
            f"Keep the old and the new values in Secret {backup.name}.",
            partial(_keep, recovery, executor, backup),
        )
    ]
    for change in recovery.changes:
        description = f"On {change.replica_set}, set the login of {change.user.prefix}, as {change.authority}."
        steps.append(Step(description, partial(_set_login, recovery, change)))
    steps.append(Step("Prove all five logins on every replica set.", partial(_prove, recovery)))
    if record:
        steps.append(Step(f"Record them in Secret {record.name}.", partial(executor.apply, cluster, record)))
    return [*steps, Step("Wake the operator.", partial(executor.wake_operator, cluster))]


def _backup(recovery: Recovery) -> WriteSecret:
    snapshot, users = recovery.snapshot, recovery.users
    internal = snapshot.internal
    # Named for the versions that it copies, so that a second run finds it and a later one cannot replace it.
    suffix = hashlib.sha256(f"{revision(internal)} {revision(users)}".encode()).hexdigest()[:10]
    data = {key: value for key, value in (internal.data if internal else {}).items() if is_mongodb_key(key)}
    return WriteSecret(
        f"{snapshot.cluster.name}-recovery-{suffix}",
        None,
        data | {TARGET_PREFIX + key: users.data[key] for key in CORE_KEYS},
        "the values before and after a recovery",
        labels={MANAGED_BY: RECONCILER},
        annotations={BACKUP_OF: snapshot.cluster.name},
        immutable=True,
    )


def _keep(recovery: Recovery, executor: Executor, backup: WriteSecret) -> None:
    existing = recovery.snapshot.secret(backup.name)
    if existing is None:
        executor.apply(recovery.snapshot.cluster, backup)
    elif existing.data != backup.data:
        raise ApiError(409, f"Secret {backup.name} exists with other values")


def _set_login(recovery: Recovery, change: Change) -> None:
    recovery.primaries[change.replica_set].set_user(change.acting, change.target, change.user.builtin_roles)


def _prove(recovery: Recovery) -> None:
    for name, primary in recovery.primaries.items():
        for user in SYSTEM_USERS:
            if not ((login := user.login(recovery.users.data)) and primary.accepts(login)):
                raise Unreachable(f"replica set {name} still rejects {user.prefix}")


def _record(recovery: Recovery) -> WriteSecret | None:
    snapshot, users = recovery.snapshot, recovery.users
    internal = snapshot.internal
    wanted = internal_data({key: users.data[key] for key in CORE_KEYS} if internal else users.data, snapshot.versions)
    changes = {key: value for key, value in wanted.items() if internal is None or internal.data.get(key) != value}
    # Twins alone are drift, which the operator or fix mends.
    if not any(map(is_mongodb_key, changes)):
        return None
    reason = "every replica set accepts these"
    return WriteSecret(snapshot.cluster.internal_secret, internal, changes, reason, unless_ready=internal is not None)


def sidecar_restarts(snapshot: Snapshot) -> list[str]:
    """As the operator restarts them: the container's first process is ended, and the pod stays."""
    cluster = snapshot.cluster
    pods = [member.pod for replica_set in cluster.replica_sets for member in cluster.members(replica_set)]
    containers = [(pod, "backup-agent") for pod in pods if cluster.enabled("backup")]
    if cluster.enabled("pmm"):
        routers = dig(cluster.spec, "sharding", "mongos", "size") if cluster.enabled("sharding") else 0
        pods += [f"{cluster.name}-mongos-{index}" for index in range(routers or 0)]
        containers += [(pod, "pmm-client") for pod in pods]
    return [snapshot.kubectl("exec", pod, "-c", container) + " -- /bin/sh -c 'kill 1'" for pod, container in containers]
