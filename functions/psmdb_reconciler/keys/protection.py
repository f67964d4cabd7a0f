"""What could delete a key or the passwords, which backups and volumes still need."""

from ..gate.policy import ALLOW_REMOVAL, PROTECT_KEYS
from ..model.checks import Outcomes
from ..model.errors import GiveUp
from ..model.findings import Code, blocked, info, warning, yaml_patch
from ..model.snapshot import Snapshot, encrypted_volumes
from ..psmdb.keys import ENCRYPTION_KEY
from ..psmdb.kinds import NAMESPACE
from ..psmdb.objects import mapping
from ..psmdb.secret import Secret


def _labelled(snapshot: Snapshot) -> bool:
    namespace = snapshot.source.get(NAMESPACE, snapshot.cluster.namespace)
    return mapping(namespace, "metadata", "labels").get(PROTECT_KEYS) == "true"


def _is_protected(snapshot: Snapshot, secret: Secret) -> bool:
    """Whether the gate refuses a change to the key in this Secret."""
    if ENCRYPTION_KEY not in secret.data or secret.annotations.get(ALLOW_REMOVAL) == "true":
        return False
    return _labelled(snapshot) and snapshot.view.installation.gate().protects_keys


def is_known_protected(snapshot: Snapshot, secret: Secret) -> bool:
    try:
        return _is_protected(snapshot, secret)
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
        advice = "Install or upgrade the gate:"
        yield warning(Code.EncryptionKeyUnprotected, key.ref, message, advice, command=command)
    elif labelled and key.annotations.get(ALLOW_REMOVAL) == "true" and not cluster.terminating:
        command = snapshot.kubectl("annotate secret", key.name, f"{ALLOW_REMOVAL}-")
        message = f"Secret {key.name} is annotated allow-removal, so protect-keys does not cover it."
        advice = "Once it holds the right key:"
        yield warning(Code.EncryptionKeyUnprotected, key.ref, message, advice, command=command)
    elif not labelled and state.supported:
        message = f"Nothing stops a change to Secret {key.name}, or its deletion."
        advice = "Keep a copy outside this Kubernetes cluster, and have the gate protect it:"
        command = snapshot.label_namespace(PROTECT_KEYS)
        patch = yaml_patch(f"Namespace/{cluster.namespace}", {"metadata": {"labels": {PROTECT_KEYS: "true"}}})
        yield info(Code.EncryptionKeyUnprotected, key.ref, message, advice, command=command, patch=patch)


def teardown_held(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    for name in (cluster.users_secret, f"{cluster.name}-mongodb-encryption-key"):
        if (secret := snapshot.secret(name)) and _is_protected(snapshot, secret):
            message = f"protect-keys stops the delete-psmdb-pvc finalizer from deleting Secret {name}."
            advice, command = "Save it if a physical backup needs it. Then:", allowing_removal(snapshot, secret)
            yield blocked(Code.TeardownHeld, secret.ref, message, advice, command=command)
