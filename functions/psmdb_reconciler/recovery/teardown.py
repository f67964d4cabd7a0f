"""What the delete-psmdb-pvc finalizer deletes with a cluster, though a backup or another cluster needs it."""

from ..backups.last_backup import oldest_first
from ..kept.generations import Part, generations_of
from ..kept.in_use import takes_physical_backups
from ..kept.keeping import uncovered
from ..model.checks import Outcomes
from ..model.findings import Code, annotation_patch, warning
from ..model.migrations import CopiesByBackup
from ..model.snapshot import Caller, Snapshot
from ..psmdb.backups import Backup
from ..psmdb.keys import encrypted_replica_sets
from ..psmdb.objects import MANAGED_BY, OPERATOR, text

_FINALIZER_DELETES = "The delete-psmdb-pvc finalizer deletes Secret"


def secret_deleted(snapshot: Snapshot) -> Outcomes:
    """The finalizer deletes the users Secret, and a key with the default name."""
    cluster = snapshot.cluster
    default_key = f"{cluster.name}-mongodb-encryption-key"
    for other in snapshot.view.clusters_naming(default_key):
        if other.name != cluster.name and other.encryption_key_secret == default_key and encrypted_replica_sets(other):
            message = f"{_FINALIZER_DELETES} {default_key}, the key of {other.name}'s data."
            advice = f"Have {other.name} name a copy of it, or drop the finalizer."
            yield warning(Code.SecretDeletedWithCluster, f"Secret/{default_key}", message, advice)
    for name, by_backups in _needed_by_backups(snapshot, default_key).items():
        yield from _loss_of(snapshot, name, by_backups=by_backups)


def _needed_by_backups(snapshot: Snapshot, default_key: str) -> dict[str, bool]:
    """For each Secret that the finalizer deletes: whether a backup with no copy needs it, or one to come will."""
    cluster = snapshot.cluster
    to_come = cluster.enabled("backup") and not _will_be_kept(snapshot)
    needed = {cluster.users_secret: to_come or bool(_without_a_copy(snapshot, Part.PASSWORDS))}
    if encrypted_replica_sets(cluster) and cluster.encryption_key_secret == default_key:
        unkept = any(backup.physical for backup in _without_a_copy(snapshot, Part.KEY))
        needed[default_key] = unkept or (to_come and takes_physical_backups(snapshot))
    return needed


def _will_be_kept(snapshot: Snapshot) -> bool:
    """A manifest does not show whether the functions are installed, so there the annotation says it."""
    if snapshot.asked.keep_no_credentials or snapshot.settings.read_only:
        return False
    return snapshot.asked.keep_credentials or snapshot.caller is Caller.FUNCTION or "restore-guard" in snapshot.recorded


def _without_a_copy(snapshot: Snapshot, part: Part) -> list[Backup]:
    copies, unknown = (
        CopiesByBackup(snapshot.source),
        uncovered(generations_of(snapshot), part, oldest_first(snapshot, "ready")),
    )
    return [backup for backup in unknown if not copies.names_holding(part, backup)]


def _loss_of(snapshot: Snapshot, name: str, *, by_backups: bool) -> Outcomes:
    maker, is_users = _maker(snapshot, name), name == snapshot.cluster.users_secret
    ref, message = f"Secret/{name}", f"{_FINALIZER_DELETES} {name} with the cluster"
    if by_backups:
        if is_users:
            message += ". A restore of its backups brings back these passwords."
        else:
            message += ". No physical backup can be restored without it, and each outlives the cluster."
        advice = "Keep a copy elsewhere with seal, drop the finalizer, or install the functions and let them keep one:"
        command = snapshot.annotate("keep-credentials", "true")
        patch = annotation_patch(snapshot.cluster.ref, "keep-credentials", "true")
        yield warning(Code.SecretDeletedWithCluster, ref, message, advice, command, patch)
    # secret-wait says so where it can tell the users Secret's owner by its marks.
    elif maker and not (is_users and snapshot.users_secret_manager):
        advice = "Keep the values somewhere else too, or drop the finalizer."
        yield warning(Code.SecretDeletedWithCluster, ref, f"{message}, though {maker} made it.", advice)


def _maker(snapshot: Snapshot, name: str) -> str:
    """Who made this Secret, unless the operator did; or ""."""
    secret = snapshot.secret(name)
    if owner := snapshot.owner(name):
        return owner
    if secret is None or (secret.made_by_operator and secret.labels.get(MANAGED_BY, OPERATOR) == OPERATOR):
        return ""
    return text(secret.labels, MANAGED_BY) or "someone else"
