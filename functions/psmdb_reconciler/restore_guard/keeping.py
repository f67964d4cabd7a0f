"""keep-credentials: a copy of what each backup needs. The Backup owns it, so Kubernetes deletes the two together."""

import hashlib
from datetime import datetime, timedelta

from psmdb_reconciler.gate.policy import ALLOW_REMOVAL
from psmdb_reconciler.model.actions import WriteSecret
from psmdb_reconciler.model.decision import CallAt, Outcomes
from psmdb_reconciler.model.findings import Code, info, pending
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.backups import Backup
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.psmdb.keys import ENCRYPTION_KEY, encrypted_replica_sets
from psmdb_reconciler.psmdb.objects import BACKUP, MANAGED_BY, RECONCILER, created_at, items, name_of, text
from psmdb_reconciler.psmdb.storage import SSE_CUSTOMER_KEY
from psmdb_reconciler.restore_guard.encryption_key import standing_of
from psmdb_reconciler.restore_guard.fit import login_keys
from psmdb_reconciler.restore_guard.history import perhaps_changed_at
from psmdb_reconciler.restore_guard.kept import DESTINATION, KEPT_FOR, all_kept, kept_for

# A cluster with hundreds of backups must not hold a worker while it catches up.
_BURST, _PAUSE = 15, timedelta(seconds=20)


def credentials_not_kept(snapshot: Snapshot) -> Outcomes:
    cluster, kept = snapshot.cluster, all_kept(snapshot)
    names = set(map(name_of, kept))
    owners = {owner.get("uid") for obj in kept for owner in items(obj, "metadata", "ownerReferences")}
    # From its start, since a rotation may follow its end at once.
    backups = [each for each in snapshot.backups if each.state in ("running", "ready") and not each.terminating]
    if not snapshot.source.live or not backups:
        return
    values, too_late = _Values(snapshot), []
    recent = [obj for obj in kept if timedelta(0) <= snapshot.now - (created_at(obj) or snapshot.now) < _PAUSE]
    for backup in sorted(backups, key=lambda each: each.taken_at, reverse=True):
        if (write := values.write_for(backup)) is None:
            too_late += [] if backup.uid in owners else [backup.name]
        elif write.name in names or snapshot.secret(write.name):
            continue
        elif len(recent) >= _BURST and not snapshot.repair:
            yield pending(Code.CredentialsNotKept, cluster.ref, "Older backups' credentials are being kept.", "Wait.")
            yield CallAt(snapshot.now + _PAUSE)
            return
        else:
            yield write
            return
    if too_late:
        more = f" and {len(too_late) - 1} older" if too_late[1:] else ""
        message = f"Nothing is kept for backup {too_late[0]}{more}: the passwords may have changed since."
        command = snapshot.our_command("doctor", "--backup", too_late[0])
        yield info(Code.CredentialsNotKept, cluster.ref, message, "See what a restore would take:", command)


class _Values:
    """What the cluster has now, each part with the time since which it has had it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, cluster, internal = snapshot, snapshot.cluster, snapshot.internal
        self._logins = {key: internal.data[key] for key in login_keys(snapshot) if internal and key in internal.data}
        self._logins_since = perhaps_changed_at(snapshot, self._logins)
        self._sse = snapshot.secret(text(cluster.spec, "secrets", "sse"))

    def _keys(self, backup: Backup) -> list[tuple[str, bytes, datetime | None]]:
        snapshot, found = self._snapshot, []
        if backup.physical and encrypted_replica_sets(snapshot.cluster):
            key, (fault, known) = snapshot.secret(snapshot.cluster.encryption_key_secret), standing_of(snapshot)
            if key and ENCRYPTION_KEY in key.data and not fault:
                since = known.since if known else key.write_of(ENCRYPTION_KEY).at
                found.append((ENCRYPTION_KEY, key.data[ENCRYPTION_KEY], since))
        if SSE_CUSTOMER_KEY in backup.storage.sse_keys and self._sse and SSE_CUSTOMER_KEY in self._sse.data:
            found.append((SSE_CUSTOMER_KEY, self._sse.data[SSE_CUSTOMER_KEY], self._sse.write_of(SSE_CUSTOMER_KEY).at))
        return found

    def write_for(self, backup: Backup) -> WriteSecret | None:
        """None where no value is known to be the backup's."""
        snapshot = self._snapshot
        parts = [(key, value, self._logins_since) for key, value in self._logins.items()] + self._keys(backup)
        parts = [part for part in parts if backup.state == "running" or (part[2] and part[2] <= backup.taken_at)]
        if not parts or (len(parts) < len(self._logins) and kept_for(snapshot, backup)):
            return None
        # A change while the backup runs makes a second Secret, since the backup may hold either value.
        suffix = hashlib.sha256(
            ascii((backup.uid, [(key, str(since)) for key, _, since in parts])).encode()
        ).hexdigest()
        name = f"{backup.name[:200].rstrip('.-')}-kept-{suffix[:8]}"
        return WriteSecret(
            Use.UNCLAIMED,
            name,
            None,
            {key: value for key, value, _ in parts},
            f"a restore of {backup.name} needs these",
            undo=snapshot.kubectl("delete secret", name),
            labels={MANAGED_BY: RECONCILER, KEPT_FOR: snapshot.cluster.name},
            annotations={DESTINATION: backup.destination, ALLOW_REMOVAL: "true"},
            immutable=True,
            owner={"apiVersion": BACKUP.api_version, "kind": BACKUP.name, "name": backup.name, "uid": backup.uid},
        )
