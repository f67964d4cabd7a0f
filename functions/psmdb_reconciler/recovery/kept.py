"""The Secrets in which a backup's passwords and keys are kept. docs/restore.md describes them."""

from datetime import datetime

from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.backups import Backup
from psmdb_reconciler.psmdb.kinds import SECRET
from psmdb_reconciler.psmdb.objects import PREFIX, Obj, created_at, items, name_of, text

# A label, whose value is the cluster's name.
KEPT_FOR = PREFIX + "kept-for"
DESTINATION = PREFIX + "backup-destination"
# A Secret's parts, so that a pass need not read each Secret: PASSWORDS, and the names of its keys.
HOLDS = PREFIX + "holds"
PASSWORDS = "passwords"


def all_kept(snapshot: Snapshot) -> list[Obj]:
    """The metadata of each such Secret, newest first."""
    kept = snapshot.source.labelled(SECRET, KEPT_FOR)
    return sorted(kept, key=lambda obj: (text(obj, "metadata", "creationTimestamp"), name_of(obj)), reverse=True)


def kept_for(snapshot: Snapshot, backup: Backup | None, destination: str) -> list[str]:
    return [name_of(obj) for obj in _of(all_kept(snapshot), backup, destination)]


def parts_kept(kept: list[Obj], backup: Backup) -> dict[str, datetime | None]:
    """When each part of this backup's credentials was last kept."""
    return {
        part: created_at(obj)
        for obj in reversed(_of(kept, backup, ""))
        for part in text(obj, "metadata", "annotations", HOLDS).split(",")
    }


def _of(kept: list[Obj], backup: Backup | None, destination: str) -> list[Obj]:
    """The destination finds a Secret that was brought from another Kubernetes cluster."""
    uid, destination = (backup.uid, backup.destination) if backup else ("", destination)
    return [
        obj
        for obj in kept
        if (uid and any(owner.get("uid") == uid for owner in items(obj, "metadata", "ownerReferences")))
        or (destination and text(obj, "metadata", "annotations", DESTINATION) == destination)
    ]
