"""What could delete a key or the passwords, which backups and volumes still need."""

from psmdb_reconciler.gate.policy import ALLOW_REMOVAL, PROTECT_KEYS
from psmdb_reconciler.model.checks import Outcomes
from psmdb_reconciler.model.errors import GiveUp
from psmdb_reconciler.model.findings import Code, blocked, info, warning
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.suggestions import yaml_patch
from psmdb_reconciler.model.volumes import encrypted_volumes
from psmdb_reconciler.psmdb.keys import ENCRYPTION_KEY
from psmdb_reconciler.psmdb.kinds import NAMESPACE
from psmdb_reconciler.psmdb.objects import mapping
from psmdb_reconciler.psmdb.secret import Secret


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


def key_unprotected(snapshot: Snapshot) -> Outcomes:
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
