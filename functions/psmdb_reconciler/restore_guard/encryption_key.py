"""Whether the encryption key is still the one that the volumes were written with."""

import hmac
from datetime import datetime, timedelta
from typing import NamedTuple

from psmdb_reconciler.model.decision import Outcomes
from psmdb_reconciler.model.findings import Code, Finding, blocked
from psmdb_reconciler.model.proofs import passed, untried
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.state import KnownKey, Notes
from psmdb_reconciler.model.volumes import encrypted_volumes
from psmdb_reconciler.psmdb.keys import ENCRYPTION_KEY, encrypted_replica_sets, key_bytes
from psmdb_reconciler.psmdb.objects import RECONCILER, Obj, created_at, name_of, text
from psmdb_reconciler.psmdb.pods import mounts, running
from psmdb_reconciler.psmdb.secret import UNDATED, Secret
from psmdb_reconciler.restore_guard.history import notes_of

# How long a kubelet may take to bring a changed Secret into a running pod.
VOLUME_REFRESH = timedelta(minutes=3)


class KeyStanding(NamedTuple):
    fault: Finding | None = None
    known: KnownKey | None = None
    """The key that the volumes need, as far as that has been seen."""


def encryption_key_invalid(snapshot: Snapshot) -> Outcomes:
    secret = snapshot.secret(snapshot.cluster.encryption_key_secret)
    if secret and ENCRYPTION_KEY in secret.readable and key_bytes(secret.data[ENCRYPTION_KEY]) is None:
        advice = "Beside data, restore the original. For a new cluster, use the output of: openssl rand -base64 32"
        yield blocked(Code.SecretValueInvalid, secret.ref, f"{ENCRYPTION_KEY} is not 32 bytes in base64.", advice)


def encryption_key_changed(snapshot: Snapshot) -> Outcomes:
    fault, known = standing_of(snapshot)
    yield Notes(encryption_key=known)
    if fault:
        yield fault
    elif known and known.proven:
        yield passed(snapshot.secret(snapshot.cluster.encryption_key_secret))
    elif known:
        dated = (secret := snapshot.secret(snapshot.cluster.encryption_key_secret)) and secret.written_at
        yield untried("written after the volumes, and no mongod has started with it" if dated else UNDATED)


def restore_the_original(snapshot: Snapshot) -> str:
    hold = (
        "Do not resume the cluster."
        if snapshot.cluster.paused
        else "Restart nothing: a running mongod still has the key."
    )
    return f"{hold} Restore the original Secret; see docs/keys.md."


def fingerprint(snapshot: Snapshot, value: bytes) -> str:
    """Empty for anything but a valid key, since a shorter value could be guessed from it."""
    key = key_bytes(value)
    label = f"{RECONCILER} {snapshot.cluster.uid}".encode(errors="replace")
    return hmac.digest(key, label, "sha256").hex()[:32] if key else ""


def standing_of(snapshot: Snapshot) -> KeyStanding:
    name, volumes = snapshot.cluster.encryption_key_secret, encrypted_volumes(snapshot)
    if not volumes:
        return KeyStanding()
    uids = tuple(sorted(text(volume, "metadata", "uid")[:8] for volume in volumes))
    known = notes_of(snapshot).encryption_key
    known = known if known and not set(known.volumes).isdisjoint(uids) else None
    secret = snapshot.secret(name)
    if secret is None or ENCRYPTION_KEY not in secret.data:
        return KeyStanding(_lost(snapshot, secret, volumes), known)
    if ENCRYPTION_KEY not in secret.readable:
        return KeyStanding()
    current, written = fingerprint(snapshot, secret.data[ENCRYPTION_KEY]), secret.write_of(ENCRYPTION_KEY)
    if known and known.fingerprint == current:
        proven = known.proven or _every_member_started_with(snapshot, written.at)
        return KeyStanding(None, known.model_copy(update={"volumes": uids, "proven": proven}))
    older = [volume for volume in volumes if written.is_after(created_at(volume))]
    proven = bool(written.at and not known and not older) or _every_member_started_with(snapshot, written.at)
    if known and not proven:
        message = f"The key in Secret {name} is not the one that was there with {_named(volumes)}."
        if not known.proven:
            message += " That one, too, was written after the volumes."
        return KeyStanding(
            blocked(Code.EncryptionKeyReplaced, secret.ref, message, restore_the_original(snapshot)), known
        )
    if written.by_operator and older and not proven:
        message = f"The operator made the key in Secret {name} after {_named(older)}, which it cannot open."
        if not written.at:
            message += " Only its label says so: kubectl get --show-managed-fields tells it from a copy put back."
        return KeyStanding(blocked(Code.EncryptionKeyReplaced, secret.ref, message, restore_the_original(snapshot)))
    if not current:
        return KeyStanding()
    return KeyStanding(
        None, KnownKey(fingerprint=current, since=written.at or snapshot.now, volumes=uids, proven=proven)
    )


def _lost(snapshot: Snapshot, secret: Secret | None, volumes: list[Obj]) -> Finding | None:
    name = snapshot.cluster.encryption_key_secret
    if secret is None and not snapshot.source.live and (not snapshot.source.complete or snapshot.supplier(name)):
        return None
    what = f"lacks {ENCRYPTION_KEY}" if secret else "does not exist" if snapshot.source.live else "is not in the input"
    message = f"Secret {name} {what}, and only that key opens {_named(volumes)}."
    return blocked(Code.EncryptionKeyLost, f"Secret/{name}", message, restore_the_original(snapshot))


def _named(volumes: list[Obj]) -> str:
    first = min(map(name_of, volumes))
    what = f"volume {first}" if first.startswith("mongod-data-") else f"the volumes of {first}"
    return what + (f" and {len(volumes) - 1} more" if len(volumes) > 1 else "")


def _every_member_started_with(snapshot: Snapshot, written_at: datetime | None) -> bool:
    """mongod does not start with a key that cannot open its data."""
    cluster, pods = snapshot.cluster, {name_of(pod): pod for pod in snapshot.visible_pods}

    def started_with_it(pod: Obj) -> bool:
        mongod = running(pod, "mongod")
        if not (written_at and mongod and mongod.ready and mounts(pod, cluster.encryption_key_secret)):
            return False
        return (created_at(pod) or written_at) > written_at or mongod.started_at > written_at + VOLUME_REFRESH

    names = [name for each in encrypted_replica_sets(cluster) for name in cluster.pods(each, arbiter=False)]
    return bool(names) and all(started_with_it(pods.get(name, {})) for name in names)
