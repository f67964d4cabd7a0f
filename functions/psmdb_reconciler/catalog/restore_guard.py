"""Keeps a key, a backup, a restore or a rotation from costing data or logins."""

from psmdb_reconciler.backups import last_backup, storage_credentials, storage_values
from psmdb_reconciler.certificates import loss
from psmdb_reconciler.keys import encryption_key, keyfile, protection
from psmdb_reconciler.keys import keeping as key_keeping
from psmdb_reconciler.model.decision import Check, Function
from psmdb_reconciler.model.findings import Link
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.passwords import history, sidecars
from psmdb_reconciler.psmdb.keys import encrypted_replica_sets
from psmdb_reconciler.psmdb.sidecars import has_sidecars
from psmdb_reconciler.recovery import after_restore, finalizer, keeping, restores
from psmdb_reconciler.rotation import proof
from psmdb_reconciler.rotation.record import has_rotations


def _encrypts(snapshot: Snapshot) -> bool:
    return bool(encrypted_replica_sets(snapshot.cluster))


def _keeps_key(snapshot: Snapshot) -> bool:
    writes = snapshot.source.live and not (snapshot.diagnose or snapshot.settings.read_only)
    return writes and _encrypts(snapshot)


def _uses_keyfile(snapshot: Snapshot) -> bool:
    return snapshot.cluster.uses_keyfile


def _backs_up(snapshot: Snapshot) -> bool:
    return snapshot.cluster.enabled("backup")


def _has_sidecars(snapshot: Snapshot) -> bool:
    return has_sidecars(snapshot.cluster, snapshot.versions)


FUNCTION = Function(
    "restore-guard",
    (
        # First, since the liveness probe leaves it about 90 seconds.
        Check(
            "logins_not_recovered",
            after_restore.logins_not_recovered,
            Link.RESTORE,
            lambda snapshot: snapshot.asked.after_restore,
        ),
        Check(
            "credentials_not_kept",
            keeping.credentials_not_kept,
            Link.BACKUPS,
            lambda snapshot: snapshot.asked.keep_credentials,
        ),
        Check("encryption_key_invalid", encryption_key.encryption_key_invalid, Link.KEY, _encrypts),
        Check("encryption_key_changed", encryption_key.encryption_key_changed, Link.KEY, _encrypts, optional=True),
        Check("key_not_kept", key_keeping.key_not_kept, Link.KEY, _keeps_key, optional=True),
        Check("encryption_key_unprotected", protection.encryption_key_unprotected, None, _encrypts, optional=True),
        Check(
            "secret_deleted_with_cluster",
            finalizer.secret_deleted_with_cluster,
            None,
            lambda s: s.cluster.deletes_secrets,
            optional=True,
        ),
        Check(
            "teardown_held",
            protection.teardown_held,
            Link.KEY,
            lambda s: s.cluster.deletes_secrets and s.cluster.terminating,
            optional=True,
        ),
        Check("keyfile_invalid", keyfile.keyfile_invalid, Link.KEYFILE, _uses_keyfile),
        Check("keyfile_changed", keyfile.keyfile_changed, Link.KEYFILE, _uses_keyfile, optional=True),
        Check(
            "certificate_lost",
            loss.certificate_lost,
            Link.TLS,
            lambda snapshot: snapshot.cluster.tls_enabled,
            optional=True,
        ),
        Check(
            "changes_not_noted", history.changes_not_noted, None, lambda s: _has_sidecars(s) or s.asked.keep_credentials
        ),
        Check("storage_value_invalid", storage_values.storage_value_invalid, Link.BACKUPS, _backs_up),
        Check("backup_failed", last_backup.backup_failed, Link.BACKUPS, _backs_up, optional=True),
        Check("backups_predate_passwords", restores.backups_predate_passwords, Link.BACKUPS, _backs_up, optional=True),
        Check("physical_backups_unusable", last_backup.physical_backups_unusable, Link.BACKUPS, _backs_up),
        Check(
            "storage_credential_stale",
            storage_credentials.storage_credential_stale,
            Link.BACKUPS,
            storage_credentials.agents_keep_a_copy,
            probe="login",
            optional=True,
            probes_in_fix=True,
        ),
        Check(
            "sidecar_older_than_password",
            sidecars.sidecar_older_than_password,
            Link.SIDECARS,
            _has_sidecars,
            optional=True,
        ),
        Check(
            "sidecar_holds_old_password",
            sidecars.sidecar_holds_old_password,
            Link.SIDECARS,
            lambda snapshot: _has_sidecars(snapshot) and sidecars.any_in_doubt(snapshot),
            probe="login",
            optional=True,
            probes_in_fix=True,
        ),
        Check("rotation_unproven", proof.rotation_unproven, applies=has_rotations),
        Check("restore_will_not_fit", restores.restore_will_not_fit, Link.RESTORE, optional=True),
        Check(
            "backup_will_not_fit",
            restores.backup_will_not_fit,
            Link.RESTORE,
            lambda snapshot: snapshot.backup_in_question,
        ),
    ),
)
