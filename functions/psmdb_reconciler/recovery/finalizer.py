"""Secrets that the delete-psmdb-pvc finalizer deletes with the cluster, though a restore needs them."""

from psmdb_reconciler.model.checks import Outcomes
from psmdb_reconciler.model.findings import Code, warning
from psmdb_reconciler.model.patches import annotation_patch
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.backups import is_physical
from psmdb_reconciler.psmdb.keys import ENCRYPTION_KEY, encrypted_replica_sets
from psmdb_reconciler.psmdb.objects import MANAGED_BY, OPERATOR, items, text
from psmdb_reconciler.recovery.kept import PASSWORDS, all_kept, parts_kept


def secret_deleted(snapshot: Snapshot) -> Outcomes:
    """The finalizer deletes the users Secret, and a key with the default name."""
    cluster, kept = snapshot.cluster, all_kept(snapshot)
    default_key = f"{cluster.name}-mongodb-encryption-key"
    for other in snapshot.view.clusters_naming(default_key):
        if other.name != cluster.name and other.encryption_key_secret == default_key and encrypted_replica_sets(other):
            message = f"The delete-psmdb-pvc finalizer deletes Secret {default_key}, the key of {other.name}'s data."
            advice = f"Have {other.name} name a copy of it, or drop the finalizer."
            yield warning(Code.SecretDeletedWithCluster, f"Secret/{default_key}", message, advice)
    backups = [(each, parts_kept(kept, each)) for each in snapshot.backups if each.state == "ready"]
    to_come = cluster.enabled("backup") and not snapshot.asked.keep_credentials
    scheduled = any(is_physical(text(task, "type")) for task in items(cluster.spec, "backup", "tasks"))
    needed = {cluster.users_secret: to_come or any(PASSWORDS not in parts for _, parts in backups)}
    if encrypted_replica_sets(cluster) and cluster.encryption_key_secret == default_key:
        unkept = any(each.physical and ENCRYPTION_KEY not in parts for each, parts in backups)
        needed[default_key] = unkept or (to_come and scheduled)
    for name, by_backups in needed.items():
        secret, is_users = snapshot.secret(name), name == cluster.users_secret
        owner = snapshot.owner(name)
        if (
            secret
            and not owner
            and (not secret.made_by_operator or secret.labels.get(MANAGED_BY, OPERATOR) != OPERATOR)
        ):
            owner = text(secret.labels, MANAGED_BY) or "someone else"
        if not (owner or by_backups):
            continue
        # secret-wait says so where it can tell the users Secret's owner by its marks.
        if is_users and not by_backups and snapshot.users_secret_manager:
            continue
        message = f"The delete-psmdb-pvc finalizer deletes Secret {name} with the cluster"
        if by_backups:
            what = "A restore of its backups" if is_users else "No physical backup can be restored without it, and each"
            message += f". {what} {'brings back these passwords' if is_users else 'outlives the cluster'}."
            advice = "Keep a copy elsewhere, drop the finalizer, or have a copy kept for each backup:"
            command = snapshot.annotate("keep-credentials", "true")
            patch = annotation_patch(cluster.ref, "keep-credentials", "true")
            yield warning(Code.SecretDeletedWithCluster, f"Secret/{name}", message, advice, command, patch)
        else:
            advice = "Keep the values somewhere else too, or drop the finalizer."
            yield warning(
                Code.SecretDeletedWithCluster, f"Secret/{name}", f"{message}, though {owner} made it.", advice
            )
