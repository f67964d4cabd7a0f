"""What could delete a key or the passwords, which backups and volumes still need."""

from psmdb_reconciler.gate.policy import ALLOW_REMOVAL, PROTECT_KEYS
from psmdb_reconciler.model.decision import Outcomes
from psmdb_reconciler.model.errors import GiveUp
from psmdb_reconciler.model.findings import Code, blocked, info, warning
from psmdb_reconciler.model.patches import annotation_patch, yaml_patch
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.volumes import encrypted_volumes
from psmdb_reconciler.psmdb.backups import is_physical
from psmdb_reconciler.psmdb.keys import ENCRYPTION_KEY, encrypted_replica_sets
from psmdb_reconciler.psmdb.objects import MANAGED_BY, NAMESPACE, OPERATOR, items, mapping, text
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.restore_guard.kept import PASSWORDS, all_kept, parts_kept


def _labelled(snapshot: Snapshot) -> bool:
    namespace = snapshot.source.get(NAMESPACE, snapshot.cluster.namespace)
    return mapping(namespace, "metadata", "labels").get(PROTECT_KEYS) == "true"


def is_protected(snapshot: Snapshot, secret: Secret) -> bool:
    """Whether the gate is known to refuse a change to the key in this Secret."""
    if ENCRYPTION_KEY not in secret.data or secret.annotations.get(ALLOW_REMOVAL) == "true":
        return False
    try:
        return _labelled(snapshot) and snapshot.view.installation.gate().protects_keys
    except GiveUp:
        # A gate that cannot be read must not keep a key from being put back.
        return False


def allowing_removal(snapshot: Snapshot, secret: Secret) -> str:
    return snapshot.kubectl("annotate --overwrite secret", secret.name, f"{ALLOW_REMOVAL}=true")


def encryption_key_unprotected(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    key = snapshot.secret(cluster.encryption_key_secret)
    if not (snapshot.source.live and key and encrypted_volumes(snapshot)):
        return
    labelled, state = _labelled(snapshot), snapshot.view.installation.gate()
    if labelled and not state.protects_keys:
        message = f"Namespace {cluster.namespace} has the protect-keys label, but no policy that knows it is installed."
        command = "psmdb-reconciler gate | " + snapshot.command("kubectl", "apply", "-f", "-")
        yield warning(Code.EncryptionKeyUnprotected, key.ref, message, "Install or upgrade the gate:", command)
    elif labelled and key.annotations.get(ALLOW_REMOVAL) == "true" and not cluster.terminating:
        command = snapshot.kubectl("annotate secret", key.name, f"{ALLOW_REMOVAL}-")
        message = f"Secret {key.name} is annotated allow-removal, so protect-keys does not cover it."
        yield warning(Code.EncryptionKeyUnprotected, key.ref, message, "Once it holds the right key:", command)
    elif not labelled and state.supported:
        yield info(
            Code.EncryptionKeyUnprotected,
            key.ref,
            f"Nothing stops a change to Secret {key.name}, or its deletion.",
            "Keep a copy outside this Kubernetes cluster, and have the gate protect it:",
            snapshot.label_namespace(PROTECT_KEYS),
            yaml_patch(f"Namespace/{cluster.namespace}", {"metadata": {"labels": {PROTECT_KEYS: "true"}}}),
        )


def teardown_held(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    for name in (cluster.users_secret, f"{cluster.name}-mongodb-encryption-key"):
        secret = snapshot.secret(name)
        if secret is None or ENCRYPTION_KEY not in secret.data or secret.annotations.get(ALLOW_REMOVAL) == "true":
            continue
        if _labelled(snapshot) and snapshot.view.installation.gate().protects_keys:
            message = f"protect-keys stops the delete-psmdb-pvc finalizer from deleting Secret {name}."
            command = allowing_removal(snapshot, secret)
            yield blocked(
                Code.TeardownHeld, secret.ref, message, "Save it if a physical backup needs it. Then:", command
            )


def secret_deleted_with_cluster(snapshot: Snapshot) -> Outcomes:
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
