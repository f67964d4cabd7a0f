"""Keeps a key, a backup, a restore or a rotation from costing data or logins."""

from ..backups import agent_version, damage, jobs, last_backup, schedule, sharing, storage
from ..certificates import loss
from ..certificates.notes import CERTIFICATE_BY
from ..kept import keeping
from ..keys import encryption_key, keyfile, protection
from ..keys.keeping import keep_key
from ..keys.standing import KNOWN_KEY
from ..kits import renewal
from ..model.checks import Check
from ..model.findings import Link
from ..model.snapshot import Caller, Snapshot
from ..passwords import history, sidecars
from ..psmdb.keys import encrypted_replica_sets
from ..recovery import after_restore, asked_backup, newest, pruning, restores, under_way
from ..recovery.teardown import secret_deleted
from ..rotation import proof
from ..rotation.record import has_rotations
from .conditions import GATE, JOBS, SUPPLIERS, WORKLOADS, backs_up, has_sidecars, has_tls


def _encrypts(snapshot: Snapshot) -> bool:
    return bool(encrypted_replica_sets(snapshot.cluster))


def _keeps_key(snapshot: Snapshot) -> bool:
    only_reports = snapshot.caller is Caller.DOCTOR or snapshot.settings.read_only
    return snapshot.source.live and not only_reports and _encrypts(snapshot)


def _uses_keyfile(snapshot: Snapshot) -> bool:
    return snapshot.cluster.uses_keyfile


def _is_deleting_secrets(snapshot: Snapshot) -> bool:
    return snapshot.cluster.deletes_secrets and snapshot.cluster.terminating


def _reads_newest_backup(snapshot: Snapshot) -> bool:
    """doctor --backup is asked about one backup, and another's damage must not answer that."""
    return snapshot.source.live and not snapshot.backup_in_question and damage.has_backups(snapshot)


# These checks run unasked, and most look at all that is around a cluster.
_AROUND = (*SUPPLIERS, *WORKLOADS, *JOBS, *GATE)
CHECKS = (
    # First, since the liveness probe leaves it about 90 seconds.
    Check(
        after_restore.CHECK_ID,
        after_restore.recover_logins,
        Link.RESTORE,
        lambda it: it.asked.after_restore,
        note=after_restore.RECOVERED,
    ),
    Check(keeping.CHECK_ID, keeping.keep_credentials, Link.BACKUPS, keeping.has_data_to_keep_for, also_reads=_AROUND),
    Check("encryption_key_invalid", encryption_key.key_invalid, Link.KEY, _encrypts),
    Check(
        "encryption_key_changed", encryption_key.key_changed, Link.KEY, _encrypts, note=KNOWN_KEY, also_reads=_AROUND
    ),
    Check("key_not_kept", keep_key, Link.KEY, _keeps_key, also_reads=_AROUND),
    Check("encryption_key_unprotected", protection.key_unprotected, applies=_encrypts, also_reads=_AROUND),
    Check(
        "secret_deleted_with_cluster", secret_deleted, applies=lambda it: it.cluster.deletes_secrets, also_reads=_AROUND
    ),
    Check("teardown_held", protection.teardown_held, Link.KEY, _is_deleting_secrets, also_reads=GATE),
    Check("keyfile_invalid", keyfile.keyfile_invalid, Link.KEYFILE, _uses_keyfile),
    Check("keyfile_changed", keyfile.keyfile_changed, Link.KEYFILE, _uses_keyfile, also_reads=WORKLOADS),
    Check("certificate_lost", loss.certificate_lost, Link.TLS, has_tls, note=CERTIFICATE_BY, also_reads=_AROUND),
    Check("changes_not_noted", history.note_changes, applies=has_sidecars, note=history.KEY_CHANGES),
    Check("storage_value_invalid", storage.storage_value_invalid, Link.BACKUPS, backs_up),
    Check("backup_failed", last_backup.backup_failed, Link.BACKUPS, backs_up, also_reads=JOBS),
    Check("backup_stuck", jobs.backup_stuck, Link.BACKUPS, backs_up, also_reads=JOBS),
    Check("backup_overdue", schedule.backup_overdue, Link.BACKUPS, backs_up, also_reads=JOBS),
    Check("never_backed_up", schedule.never_backed_up, Link.BACKUPS, backs_up, also_reads=JOBS),
    Check("agent_unsuited", agent_version.agent_unsuited, Link.BACKUPS, backs_up),
    Check("backup_path_shared", sharing.path_shared, Link.BACKUPS, backs_up),
    Check(
        newest.CHECK_ID,
        newest.backups_predate_passwords,
        Link.BACKUPS,
        backs_up,
        probe="bucket",
        probes_anyway=bool,
        also_reads=JOBS,
    ),
    Check(damage.CHECK_ID, damage.backup_damaged, Link.BUCKET, _reads_newest_backup, probe="bucket", also_reads=JOBS),
    Check(
        renewal.CHECK_ID,
        renewal.renew_kits,
        Link.KIT,
        renewal.has_kits,
        probe="bucket",
        probes_anyway=lambda it: bool(it.settings.seal_to),
        also_reads=_AROUND,
    ),
    Check("physical_backups_unusable", last_backup.physical_backups_unusable, Link.BACKUPS, backs_up),
    Check(
        storage.CHECK_ID,
        storage.storage_credential_stale,
        Link.BACKUPS,
        storage.agents_keep_a_copy,
        probe="login",
        probes_anyway=lambda it: it.caller.repairs,
        also_reads=_AROUND,
    ),
    Check(sidecars.BY_AGE_ID, sidecars.sidecar_older_than_password, Link.SIDECARS, has_sidecars, also_reads=_AROUND),
    Check(
        sidecars.BY_VALUES_ID,
        sidecars.sidecar_holds_old_password,
        Link.SIDECARS,
        lambda it: has_sidecars(it) and sidecars.any_in_doubt(it),
        probe="login",
        probes_anyway=sidecars.may_restart,
        also_reads=_AROUND,
    ),
    Check(proof.CHECK_ID, proof.prove_rotation, applies=has_rotations),
    Check("restore_failed", jobs.restore_failed, Link.RESTORE, also_reads=JOBS),
    Check("restore_stranded", under_way.restore_stranded, Link.RESTORE, also_reads=JOBS),
    Check("restore_stuck", jobs.restore_stuck, Link.RESTORE, also_reads=JOBS),
    Check("restore_will_not_fit", restores.restore_will_not_fit, Link.RESTORE, also_reads=_AROUND),
    Check("backup_will_not_fit", asked_backup.backup_will_not_fit, Link.RESTORE, lambda it: it.backup_in_question),
    Check(
        "credentials_not_pruned", pruning.prune, applies=pruning.may_prune, note=pruning.PRUNED_AT, also_reads=_AROUND
    ),
    Check("credentials_kept", pruning.list_kept, applies=lambda it: it.caller is Caller.DOCTOR and it.source.live),
)
