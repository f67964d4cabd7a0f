"""What goes into a cluster's kit."""

import hashlib

from ..kept.generations import generations_of
from ..kept.keeping import with_present_values
from ..model.errors import GiveUp
from ..model.migrations import CopiesByBackup
from ..model.snapshot import Snapshot
from ..passwords.entries import login_sets_in
from ..psmdb.cluster import Cluster
from ..psmdb.custom_users import custom_users
from ..psmdb.kinds import CLUSTER, SECRET
from ..psmdb.objects import MANAGED_BY, PREFIX, RECONCILER, Obj, dig, mapping, name_of, text
from ..psmdb.references import references
from ..psmdb.secret import Data, Secret, encode, revision
from ..psmdb.users import logins_in
from ..recovery.pruning import recovery_secrets
from .format import KIND, MOST_BYTES, VERSION, Kit, SealedGeneration

# What a cluster's annotations record, or have asked for once. Neither holds for a cluster that is made anew.
_OF_ITS_PAST = tuple(PREFIX + key for key in ("state.", "woken-at", "rotate-passwords", "other-sites-have"))
_MOST_OTHER_SECRETS = 200


def secret_names(snapshot: Snapshot) -> list[str]:
    """The operator makes the internal Secret from the users Secret."""
    cluster = snapshot.cluster
    names = {reference.name for reference in references(cluster, snapshot.versions)}
    names |= {user.secret for user in custom_users(cluster)}
    names |= {cluster.our_ca_secret, cluster.operator_ca_secret, snapshot.asked.pmm_secret}
    return sorted(names - {"", cluster.internal_secret})


def _secrets(snapshot: Snapshot) -> list[Secret]:
    return list(filter(None, map(snapshot.secret, secret_names(snapshot))))


def absent_secrets(snapshot: Snapshot) -> list[str]:
    """What the operator would generate again is not missed, except for the passwords."""
    cluster = snapshot.cluster
    named = {reference.name for reference in references(cluster, snapshot.versions) if not reference.generated}
    return sorted(name for name in named | {cluster.users_secret} if snapshot.secret(name) is None)


def _cluster_manifest(cluster: Cluster) -> Obj:
    """Other tools' annotations may quote values, or would make a tool take the new cluster for its own."""
    asked = {key: value for key, value in cluster.annotations.items() if key.startswith(PREFIX)}
    annotations = {key: asked[key] for key in asked if not key.startswith(_OF_ITS_PAST) and key != PREFIX + "rotation"}
    metadata = {
        "name": cluster.name,
        "namespace": cluster.namespace,
        "labels": mapping(cluster.obj, "metadata", "labels"),
        "annotations": annotations,
        "finalizers": dig(cluster.obj, "metadata", "finalizers") or [],
    }
    return {"apiVersion": CLUSTER.api_version, "kind": CLUSTER.name, "metadata": metadata, "spec": cluster.spec}


def _secret_manifest(secret: Secret) -> Obj:
    """The operator's note on a custom user's Secret is a hash of the password, and would stop it from being set."""
    marks = (PREFIX, "cert-manager.io/")
    metadata = {
        "name": secret.name,
        "labels": {key: value for key, value in secret.labels.items() if (key, value) == (MANAGED_BY, RECONCILER)},
        "annotations": {key: value for key, value in secret.annotations.items() if key.startswith(marks)},
    }
    body = {"type": text(secret.raw, "type") or "Opaque", "data": encode(secret.data)}
    return {"apiVersion": SECRET.api_version, "kind": SECRET.name, "metadata": metadata, **body}


def digest_of(snapshot: Snapshot) -> str:
    """Changes whenever the kit would, and says nothing of any value."""
    cluster = snapshot.cluster
    rests_on = (*_secrets(snapshot), snapshot.internal, snapshot.secret(cluster.generations_secret))
    parts = cluster.uid, cluster.generation, _cluster_manifest(cluster)["metadata"], list(map(revision, rests_on))
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]


def _other_logins(snapshot: Snapshot) -> list[Data]:
    """With nothing installed these may be all that is known of earlier passwords."""
    cluster = snapshot.cluster
    earlier = [
        *map(name_of, reversed(recovery_secrets(snapshot))),
        *CopiesByBackup(snapshot.source).names_for(cluster.name),
    ]
    names = cluster.internal_secret, cluster.rotation_secret, *earlier[:_MOST_OTHER_SECRETS]
    found: list[Data] = []
    for secret in filter(None, map(snapshot.secret, names)):
        for logins in map(logins_in, login_sets_in(secret)):
            if logins and logins not in found:
                found.append(logins)
    return found


def kit_of(snapshot: Snapshot) -> Kit:
    manifests, size = [], 0
    for secret in _secrets(snapshot):
        manifests.append(manifest := _secret_manifest(secret))
        size += sum(map(len, manifest["data"].values()))
        if size > MOST_BYTES // 2:
            raise GiveUp(
                f"the Secrets of {snapshot.cluster.name} hold more than the {MOST_BYTES >> 21} MiB that a kit may"
            )
    generations = with_present_values(snapshot, generations_of(snapshot)).all
    return Kit(
        kind=KIND,
        v=VERSION,
        sealed_at=snapshot.now,
        cluster=_cluster_manifest(snapshot.cluster),
        secrets=tuple(manifests),
        generations=tuple(
            SealedGeneration(**one.period.model_dump(), values=encode(one.values)) for one in generations
        ),
        other_logins=tuple(map(encode, _other_logins(snapshot))),
    )
