groups:
  - name: psmdb-reconciler
    rules:
      - alert: PsmdbWaitingLong
        expr: time() - psmdb_reconciler_status_since_timestamp_seconds{status=~"Waiting|Unknown"} > 1800
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.function }} has been {{ $labels.status }} for over 30 minutes"
          description: &doctor "psmdb-reconciler doctor {{ $labels.cr_name }} -n {{ $labels.cr_namespace }}"
      - alert: PsmdbBlocked
        expr: time() - psmdb_reconciler_status_since_timestamp_seconds{status="Blocked"} > 600
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.function }} needs a person"
          description: *doctor
      - alert: PsmdbRotationStalled
        expr: psmdb_reconciler_finding{code=~"RotationStalled|LoginRejected"}
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.code }}: the Secrets and MongoDB disagree"
          description: *doctor
      - alert: PsmdbRotationsHalted
        expr: max by (cr_namespace, cr_name) (psmdb_reconciler_rotation_phase{phase="failed"} or psmdb_reconciler_finding{code="RotationFailed"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A password rotation failed or was undone, and no other begins until a person resumes
          description: *doctor
      - alert: PsmdbRotationOverdue
        expr: time() - max by (cr_namespace, cr_name) (psmdb_reconciler_rotation_due_timestamp_seconds) > 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: New passwords have been due for over a day
          description: *doctor
      - alert: PsmdbCertificateExpiring
        expr: psmdb_reconciler_finding{code=~"CertificateExpiring|CertificateExpired"}
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.code }}: a certificate or its CA has not been renewed"
          description: *doctor
      - alert: PsmdbCaRotationHeld
        expr: max by (cr_namespace, cr_name) (psmdb_reconciler_finding{code="CaRotationHeld", severity!="info"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A CA nears its end, and its rotation waits until clients have the new one
          description: *doctor
      # With no delay: the original must be back before any mongod restarts.
      - alert: PsmdbKeyLost
        expr: psmdb_reconciler_finding{code=~"(EncryptionKey|Keyfile|Certificate)(Lost|Replaced)", severity="error"}
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.code }}: restart nothing, and restore the original Secret"
          description: *doctor
      - alert: PsmdbRecoveryFailed
        expr: psmdb_reconciler_finding{code="RecoveryFailed", severity="error"}
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The logins have not been recovered after a restore
          description: *doctor
      - alert: PsmdbBackupsFailing
        expr: >-
          psmdb_reconciler_finding{code="BackupFailed"}
          or psmdb_reconciler_finding{code=~"StorageCredentialStale|StorageUnusable", severity="error"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.code }}: backups fail, or soon will"
          description: *doctor
      - alert: PsmdbBackupsNotTaken
        expr: psmdb_reconciler_finding{code=~"BackupStuck|BackupOverdue|NeverBackedUp"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.code }}: no backup is being taken"
          description: *doctor
      - alert: PsmdbBackupDamaged
        expr: psmdb_reconciler_finding{code="BackupDamaged"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The newest backup lacks objects in its bucket, and cannot be restored
          description: *doctor
      - alert: PsmdbSharedBackupPath
        expr: psmdb_reconciler_finding{code="SharedBackupPath"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Another cluster writes to the same bucket and prefix
          description: *doctor
      - alert: PsmdbKitStale
        expr: psmdb_reconciler_finding{code="KitStale"}
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The recovery kit beside the newest backup is missing or out of date
          description: *doctor
      # A Restore that the operator can no longer follow leaves about two minutes.
      - alert: PsmdbRestoreFailing
        expr: psmdb_reconciler_finding{code=~"RestoreFailed|RestoreStuck", severity="error"}
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.code }}: a restore has left the data or the logins half done"
          description: *doctor
      - alert: PsmdbRestoreRefused
        expr: psmdb_reconciler_finding{code="RestoreFailed", severity="warning"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A restore failed before it changed any data
          description: *doctor
      - alert: PsmdbSidecarStale
        expr: psmdb_reconciler_finding{code="SidecarCredentialStale", severity="error"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A backup agent or a PMM client runs with an old password
          description: *doctor
      - alert: PsmdbNoBackupSinceRotation
        expr: psmdb_reconciler_finding{code="BackupPredatesPasswords", severity="warning"}
        for: 26h
        labels: {severity: warning}
        annotations:
          summary: Every backup holds older passwords than the cluster
          description: *doctor
      - alert: PsmdbSecretSyncFailed
        expr: max by (cr_namespace, cr_name) (psmdb_reconciler_finding{code="SecretSyncFailed"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A supplier cannot deliver one of the cluster's Secrets
          description: *doctor
      - alert: PsmdbOperatorError
        expr: max by (cr_namespace, cr_name) (psmdb_reconciler_finding{code="OperatorError"})
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The operator reports an error that no finding explains
          description: *doctor
      - alert: PsmdbOperatorNotRunning
        expr: max by (cr_namespace, cr_name) (psmdb_reconciler_finding{code="OperatorNotRunning"})
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The operator is scaled to zero, or has no ready pod
          description: *doctor
      # Unverified is no fault. Over all other statuses, so that a cluster that swings between two of them still counts.
      - alert: PsmdbClusterNotReady
        expr: >-
          max by (cr_namespace, cr_name) (psmdb_reconciler_cluster_status{status!~"Ready|Unverified"})
          unless on (cr_namespace, cr_name) psmdb_reconciler_operator_state{state="paused"}
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The cluster has not been Ready for 30 minutes
          description: *doctor
      - alert: PsmdbNamespaceUnreadable
        expr: max by (cr_namespace) (psmdb_reconciler_namespace_unreadable) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Nothing in namespace {{ $labels.cr_namespace }} is being checked; the log says why"
      - alert: PsmdbReconcilerSilent
        expr: >-
          time() - psmdb_reconciler_last_sweep_timestamp_seconds > 900
          or absent(psmdb_reconciler_failures_total)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No sweep has finished in 15 minutes, so nothing is being checked or renewed
