"""Whether a backup's passwords and keys are the ones that the cluster has now."""

from typing import NamedTuple

from psmdb_reconciler.keys.standing import KeyState, standing_of
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.passwords.history import perhaps_changed_at, surely_changed_at
from psmdb_reconciler.psmdb.backups import Backup
from psmdb_reconciler.psmdb.keys import ENCRYPTION_KEY, encrypted_replica_sets, key_bytes, uses_vault
from psmdb_reconciler.psmdb.objects import text, timestamp
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.psmdb.storage import SSE_CUSTOMER_KEY
from psmdb_reconciler.psmdb.users import BACKUP, CORE_KEYS
from psmdb_reconciler.recovery.kept import kept_for


class Misfit(NamedTuple):
    message: str
    has_evidence: bool = True
    """Otherwise nothing is known of the backup."""
    found_in: str = ""
    """A Secret that holds what the backup needs."""
    advice: str = ""


def login_keys(snapshot: Snapshot) -> list[str]:
    return [key for user in snapshot.system_users for key in user.keys]


def _kept(snapshot: Snapshot, backup: Backup | None, destination: str, key: str) -> list[Secret]:
    secrets = map(snapshot.secret, kept_for(snapshot, backup, destination))
    return [secret for secret in secrets if secret and key in secret.data]


def _source_of(snapshot: Snapshot, backup: Backup | None) -> Snapshot | None:
    """The cluster that the backup was taken from, if it is in this namespace."""
    if backup is None or (cluster := snapshot.source.cluster(backup.cluster)) is None:
        return None
    own = backup.cluster == snapshot.cluster.name
    return snapshot if own else Snapshot(snapshot.view, cluster)


def _title(backup: Backup | None) -> str:
    return f"backup {backup.name}" if backup else "the backup"


def passwords_misfit(snapshot: Snapshot, backup: Backup | None, physical: bool, destination: str = "") -> Misfit | None:
    # A logical restore leaves the backup user as it is.
    keys = [key for key in login_keys(snapshot) if physical or key not in BACKUP.keys]
    holders, source = _kept(snapshot, backup, destination, CORE_KEYS[0]), _source_of(snapshot, backup)
    if not holders and backup and source and source.internal and (changed := perhaps_changed_at(source, keys)):
        if changed <= backup.taken_at:
            holders = [source.internal]
        else:
            surely = surely_changed_at(source, keys)
            what = "changed" if surely and surely > backup.taken_at else "were last written"
            when = f"at {timestamp(changed)}, after backup {backup.name} was taken"
            return Misfit(f"The passwords of {backup.cluster} {what} {when}.")
    if not holders or (current := snapshot.internal or snapshot.users) is None:
        return Misfit(f"The passwords in {_title(backup)} are not known here, and must be the cluster's.", False)
    for holder in holders:
        if any(key in holder.data and holder.data[key] != current.data.get(key) for key in keys):
            message = f"The passwords in {_title(backup)}, which Secret {holder.name} holds, are not the cluster's."
            return Misfit(message, found_in=holder.name)
    return None


def key_misfit(snapshot: Snapshot, backup: Backup | None, destination: str = "") -> Misfit | None:
    """For a physical backup."""
    holders, source = _kept(snapshot, backup, destination, ENCRYPTION_KEY), _source_of(snapshot, backup)
    if not holders and not encrypted_replica_sets((source or snapshot).cluster):
        clusters = {each.cluster.name: each.cluster for each in (snapshot, source) if each}
        vault = any(uses_vault(each) for cluster in clusters.values() for each in cluster.replica_sets)
        if source is snapshot or not (vault or encrypted_replica_sets(snapshot.cluster)):
            return None
        advice = "Restore into a cluster with the source's security settings and, with Vault, a copy of its master key."
        return Misfit(
            f"The files in {_title(backup)} are encrypted as its source's were, or not at all.", False, advice=advice
        )
    if not holders and backup and source and (key := source.secret(source.cluster.encryption_key_secret)):
        standing = standing_of(source)
        since = standing.since
        if standing.state in (KeyState.LOST, KeyState.REPLACED):
            message = f"Backup {backup.name} needs the key of {backup.cluster}'s volumes, which is not in {key.ref}."
            return Misfit(message, advice="Restore the original key first; see docs/keys.md.")
        if standing.state in (KeyState.UNPROVEN, KeyState.ACCEPTED):
            message = f"The key in Secret {key.name} is not known to be the one that {backup.cluster} runs with."
            return Misfit(message, False, advice="Compare it with your own copy of the original; see docs/keys.md.")
        if since and since > backup.taken_at:
            certain = key.write_of(ENCRYPTION_KEY).by_operator
            return Misfit(f"The key in Secret {key.name} was written after backup {backup.name} was taken.", certain)
        holders = [key] if since and ENCRYPTION_KEY in key.readable else []
    if not holders:
        return Misfit(
            f"Only the encryption key of its source cluster opens {_title(backup)}, which is physical.", False
        )
    name = snapshot.cluster.encryption_key_secret
    current = key_bytes(own.data.get(ENCRYPTION_KEY, b"")) if (own := snapshot.secret(name)) else None
    if current and current == key_bytes(holders[0].data[ENCRYPTION_KEY]):
        return None
    message = f"Only the key in Secret {holders[0].name} opens {_title(backup)}, and Secret {name} does not hold it."
    return Misfit(message, found_in=holders[0].name)


def customer_key_misfit(snapshot: Snapshot, backup: Backup | None, destination: str = "") -> Misfit | None:
    sse = snapshot.secret(text(snapshot.cluster.spec, "secrets", "sse"))
    holders = _kept(snapshot, backup, destination, SSE_CUSTOMER_KEY)
    if not holders and backup and SSE_CUSTOMER_KEY in backup.storage.sse_keys:
        written = sse and sse.write_of(SSE_CUSTOMER_KEY).at
        if not (written and written <= backup.taken_at and backup.cluster == snapshot.cluster.name):
            message = f"The {SSE_CUSTOMER_KEY} in secrets.sse is not known to be that of backup {backup.name}."
            return Misfit(message, False, advice="Compare it with the one that was in use then.")
    for holder in holders[:1]:
        if sse is None or sse.data.get(SSE_CUSTOMER_KEY) != holder.data[SSE_CUSTOMER_KEY]:
            message = f"Only the {SSE_CUSTOMER_KEY} in Secret {holder.name} opens {_title(backup)}."
            advice = f"Restore into a cluster whose secrets.sse is a copy of Secret {holder.name}."
            return Misfit(f"{message} secrets.sse does not hold it.", advice=advice)
    return None
