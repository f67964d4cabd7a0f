"""Which sidecars a recovery leaves with an old password, and waiting for restarted ones."""

from collections.abc import Collection

from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.operations.live import Session
from psmdb_reconciler.passwords.restarts import RestartSidecars
from psmdb_reconciler.passwords.sidecars import holds_old_values, question_for, reading, restart_of, sidecars_of
from psmdb_reconciler.psmdb.objects import dig
from psmdb_reconciler.psmdb.pods import BACKUP_AGENT, PMM_CLIENT
from psmdb_reconciler.psmdb.sidecars import LOGROTATE, has_logrotate

_PATIENCE_SECONDS = 90


def needed_restart(snapshot: Snapshot, changed_keys: Collection[str]) -> RestartSidecars | None:
    """Each container is asked. One that does not answer is stale if its keys have just changed."""
    stale = []
    for sidecar in sidecars_of(snapshot):
        question = question_for(sidecar)
        values = snapshot.answers.need(question) if question else Unreachable()
        if isinstance(values, Unreachable):
            is_stale = sidecar.container.name in reading(changed_keys)
        else:
            is_stale = holds_old_values(snapshot, sidecar, values)
        if is_stale:
            stale.append(sidecar)
    return restart_of(snapshot, stale) if stale else None


def expected_sidecars(snapshot: Snapshot, changed_keys: Collection[str]) -> list[tuple[str, str]]:
    """By the spec, where the pods cannot be seen."""
    cluster = snapshot.cluster
    pods = [pod for replica_set in cluster.replica_sets for pod in cluster.pods(replica_set, arbiter=False)]
    containers = [(pod, BACKUP_AGENT) for pod in pods if cluster.enabled("backup")]
    if has_logrotate(cluster, snapshot.versions):
        containers += [(pod, LOGROTATE) for pod in pods]
    if cluster.enabled("pmm"):
        routers = dig(cluster.spec, "sharding", "mongos", "size") if cluster.enabled("sharding") else 0
        pods += [f"{cluster.name}-mongos-{index}" for index in range(routers or 0)]
        containers += [(pod, PMM_CLIENT) for pod in pods]
    return [(pod, name) for pod, name in containers if name in reading(changed_keys)]


def restart_commands(snapshot: Snapshot, containers: list[tuple[str, str]]) -> list[str]:
    """As the operator restarts them: the container's first process is ended, and the pod stays."""
    commands = (snapshot.kubectl("exec", pod, "-c", container) for pod, container in containers)
    return [f"{command} -- /bin/sh -c 'kill 1'" for command in commands if command]


def await_restart(session: Session, restart: RestartSidecars) -> list[str]:
    """Returns those that have not started again in time."""

    def late(snapshot: Snapshot) -> list[str]:
        started = {sidecar.container.ref: sidecar.container.started_at for sidecar in sidecars_of(snapshot)}
        return [ended.ref for ended in restart.containers if started.get(ended.ref) in (None, ended.started_at)]

    return [] if session.asking(late).until(lambda _, refs: not refs, _PATIENCE_SECONDS) else session.ask(late)
