"""Restarts the containers that run with an old password, and leaves their pods."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

from psmdb_reconciler.model.actions import Nudge
from psmdb_reconciler.model.effects import Effect
from psmdb_reconciler.model.findings import Finding
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.writes import EndContainer, Write
from psmdb_reconciler.psmdb.objects import name_of
from psmdb_reconciler.psmdb.pods import BACKUP_AGENT, Container, running
from psmdb_reconciler.psmdb.users import changed_mongodb_keys


@dataclass(frozen=True, kw_only=True)
class RestartSidecars(Nudge):
    containers: tuple[Container, ...]
    restarts: str = "those containers alone; mongod and mongos go on"
    kind = "restart"
    pause = timedelta(seconds=60)

    @property
    def identity(self) -> tuple[object, ...]:
        return *super().identity, sorted(container.ref for container in self.containers)

    def describe(self) -> str:
        return f"restart {', '.join(sorted(container.ref for container in self.containers))}"

    def is_granted(self, snapshot: Snapshot) -> bool:
        return snapshot.settings.restart_sidecars and snapshot.mode == "auto"

    def effects(self, snapshot: Snapshot) -> Iterable[Effect]:
        if any(container.name == BACKUP_AGENT for container in self.containers):
            yield Effect.RESTARTS_BACKUP_AGENT

    def refusals(self, snapshot: Snapshot) -> Iterable[Finding]:
        yield from super().refusals(snapshot)
        users, internal = snapshot.users, snapshot.internal
        if users and internal and changed_mongodb_keys(users.data, internal.data):
            yield self.deferred("a rotation has not finished")
        pods = {name_of(pod): pod for pod in snapshot.pods}
        for container in self.containers:
            now = running(pods.get(container.pod, {}), container.name)
            if now is None or (now.pod_uid, now.started_at) != (container.pod_uid, container.started_at):
                yield self.deferred(f"{container.ref} has restarted already")

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        return *map(EndContainer, self.containers), self.announced()
