"""The chart's alerts, and the findings for which each fires. `explain` needs them where an alert's name is given."""

from ..model.findings import Code

CODES_OF_ALERTS: dict[str, tuple[Code, ...]] = {
    "PsmdbLockedOut": (Code.LoginRejected, Code.RestoreStuck, Code.BackupPredatesPasswords, Code.OperatorError),
    "PsmdbKeyLost": (
        Code.EncryptionKeyLost, Code.EncryptionKeyReplaced, Code.KeyfileLost, Code.KeyfileReplaced,
        Code.CertificateLost, Code.CertificateReplaced,
    ),
    "PsmdbRestoreFailing": (Code.RestoreFailed, Code.RestoreStuck),
    "PsmdbRecoveryFailed": (Code.RecoveryFailed,),
    "PsmdbRotationStalled": (Code.RotationStalled, Code.LoginRejected),
    "PsmdbRotationsHalted": (Code.RotationFailed,),
    "PsmdbCertificateExpiring": (Code.CertificateExpiring, Code.CertificateExpired),
    "PsmdbBackupDamaged": (Code.BackupDamaged,),
    "PsmdbOperatorError": (Code.OperatorError,),
    "PsmdbOperatorNotRunning": (Code.OperatorNotRunning,),
    "PsmdbSecretSyncFailed": (Code.SecretSyncFailed,),
    "PsmdbSidecarStale": (Code.SidecarCredentialStale,),
    "PsmdbCaRotationHeld": (Code.CaRotationHeld,),
    "PsmdbBackupsFailing": (Code.BackupFailed, Code.StorageCredentialStale, Code.StorageUnusable),
    "PsmdbBackupsNotTaken": (Code.BackupStuck, Code.BackupOverdue, Code.NeverBackedUp),
    "PsmdbNoBackupSinceRotation": (Code.BackupPredatesPasswords,),
    "PsmdbSharedBackupPath": (Code.SharedBackupPath,),
    "PsmdbKitStale": (Code.KitStale,),
    "PsmdbRestoreRefused": (Code.RestoreFailed,),
    # These go by a status or a time, whatever the findings are.
    "PsmdbBlocked": (),
    "PsmdbWaitingLong": (),
    "PsmdbClusterNotReady": (),
    "PsmdbRotationOverdue": (),
    "PsmdbNamespaceUnreadable": (),
    "PsmdbReconcilerSilent": (),
}  # fmt: skip
