"""Has the operator give the backup agents, and then the older backups, a storage key that has changed."""

from collections.abc import Iterable
from datetime import timedelta

from psmdb_reconciler.model.actions import Nudge
from psmdb_reconciler.model.findings import Finding
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.writes import PatchCluster, Write, annotate
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.objects import text
from psmdb_reconciler.psmdb.storage import RESYNC, RESYNCING


class _StorageNudge(Nudge):
    def is_granted(self, snapshot: Snapshot) -> bool:
        return snapshot.settings.refresh_storage_credentials and snapshot.mode == "auto"

    def refusals(self, snapshot: Snapshot) -> Iterable[Finding]:
        yield from super().refusals(snapshot)
        cluster = snapshot.cluster
        if busy := snapshot.running_restore or snapshot.running_backup:
            yield self.deferred(f"{busy} has not finished")
        if cluster.paused or cluster.unmanaged:
            yield self.deferred(f"{cluster.name} is {'paused' if cluster.paused else 'unmanaged'}")


class ReloadStorage(_StorageNudge):
    kind = "reload"
    # A pass of the operator that is under way writes the old hash back.
    pause, tries = timedelta(seconds=8), 8

    def describe(self) -> str:
        return "clear status.backupConfigHash, so that the operator configures the backup agents again"

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        cluster, path = snapshot.cluster, "/status/backupConfigHash"
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": cluster.uid},
            {"op": "test", "path": path, "value": text(cluster.obj, "status", "backupConfigHash")},
            {"op": "remove", "path": path},
        ]
        return PatchCluster(patch, "status"), self.announced()


class ResyncBackups(_StorageNudge):
    kind = "resync"

    def describe(self) -> str:
        return f"annotate the cluster {RESYNC}"

    def refusals(self, snapshot: Snapshot) -> Iterable[Finding]:
        yield from super().refusals(snapshot)
        if not snapshot.cluster.ready:
            yield self.deferred("the cluster is not ready")
        if is_resyncing(snapshot.cluster):
            yield self.deferred("a resync is under way")

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        return annotate(snapshot.cluster, {RESYNC: "true"}), self.announced()


def is_resyncing(cluster: Cluster) -> bool:
    return bool(cluster.annotations.get(RESYNC) or cluster.annotations.get(RESYNCING))
