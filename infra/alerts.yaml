# Every runbook_url is the path of the runbook in this repository. To make them links, replace that path with the
# address of your copy of the page, or set the chart's metrics.runbookUrl.
#
# No alert uses `for`, which starts again whenever a label changes or a sample is missing. The rules come in three
# parts, and their order matters: what counts as each fault, one clock for all faults, and the alerts.
groups:
  - name: psmdb-reconciler
    # A lock-out must page well within the 90 seconds that the liveness probe leaves.
    interval: 10s
    rules:
      # Part 1. Each series of psmdb_reconciler:fault says that the fault is present now. Its value means nothing.
      # Every rotation rejects the recorded logins for a moment, so during one the rejection has to last.
      - record: psmdb_reconciler:fault
        labels: {fault: LockedOut}
        expr: >-
          psmdb_reconciler_locked_out{rotating="false"}
          or psmdb_reconciler_locked_out and on (cr_namespace, cr_name) psmdb_reconciler_locked_out offset 30s
      - record: psmdb_reconciler:fault
        labels: {fault: KeyLost}
        expr: psmdb_reconciler_finding{code=~"(EncryptionKey|Keyfile|Certificate)(Lost|Replaced)", severity="error"}
      - record: psmdb_reconciler:fault
        labels: {fault: RestoreFailing}
        expr: psmdb_reconciler_finding{code=~"RestoreFailed|RestoreStuck", severity="error"}
      - record: psmdb_reconciler:fault
        labels: {fault: RecoveryFailed}
        expr: psmdb_reconciler_finding{code="RecoveryFailed", severity="error"}
      - record: psmdb_reconciler:fault
        labels: {fault: RotationStalled}
        expr: psmdb_reconciler_finding{code=~"RotationStalled|LoginRejected"}
      - record: psmdb_reconciler:fault
        labels: {fault: RotationsHalted}
        expr: >-
          psmdb_reconciler_rotation_phase{phase="failed"}
          or psmdb_reconciler_finding{code="RotationFailed"}
      - record: psmdb_reconciler:fault
        labels: {fault: CertificateExpiring}
        expr: psmdb_reconciler_finding{code=~"CertificateExpiring|CertificateExpired"}
      - record: psmdb_reconciler:fault
        labels: {fault: BackupDamaged}
        expr: psmdb_reconciler_finding{code="BackupDamaged"}
      - record: psmdb_reconciler:fault
        labels: {fault: OperatorError}
        expr: psmdb_reconciler_finding{code="OperatorError"}
      - record: psmdb_reconciler:fault
        labels: {fault: OperatorNotRunning}
        expr: psmdb_reconciler_finding{code="OperatorNotRunning"}
      - record: psmdb_reconciler:fault
        labels: {fault: Blocked}
        expr: psmdb_reconciler_status_since_timestamp_seconds{status="Blocked"}
      - record: psmdb_reconciler:fault
        labels: {fault: WaitingLong}
        expr: psmdb_reconciler_status_since_timestamp_seconds{status=~"Waiting|Unknown"}
      # Unverified is no fault.
      - record: psmdb_reconciler:fault
        labels: {fault: ClusterNotReady}
        expr: >-
          psmdb_reconciler_cluster_status{status!~"Ready|Unverified"}
          unless on (cr_namespace, cr_name) psmdb_reconciler_operator_state{state="paused"}
      - record: psmdb_reconciler:fault
        labels: {fault: SecretSyncFailed}
        expr: psmdb_reconciler_finding{code="SecretSyncFailed"}
      - record: psmdb_reconciler:fault
        labels: {fault: RotationOverdue}
        expr: time() - psmdb_reconciler_rotation_due_timestamp_seconds > 86400
      - record: psmdb_reconciler:fault
        labels: {fault: SidecarStale}
        expr: psmdb_reconciler_finding{code="SidecarCredentialStale", severity="error"}
      - record: psmdb_reconciler:fault
        labels: {fault: CaRotationHeld}
        expr: psmdb_reconciler_finding{code="CaRotationHeld", severity!="info"}
      - record: psmdb_reconciler:fault
        labels: {fault: BackupsFailing}
        expr: >-
          psmdb_reconciler_finding{code="BackupFailed"}
          or psmdb_reconciler_finding{code=~"StorageCredentialStale|StorageUnusable", severity="error"}
      - record: psmdb_reconciler:fault
        labels: {fault: BackupsNotTaken}
        expr: psmdb_reconciler_finding{code=~"BackupStuck|BackupOverdue|NeverBackedUp"}
      - record: psmdb_reconciler:fault
        labels: {fault: NoBackupSinceRotation}
        expr: psmdb_reconciler_finding{code="BackupPredatesPasswords", severity="warning"}
      - record: psmdb_reconciler:fault
        labels: {fault: SharedBackupPath}
        expr: psmdb_reconciler_finding{code="SharedBackupPath"}
      - record: psmdb_reconciler:fault
        labels: {fault: KitStale}
        expr: psmdb_reconciler_finding{code="KitStale"}
      - record: psmdb_reconciler:fault
        labels: {fault: RestoreRefused}
        expr: psmdb_reconciler_finding{code="RestoreFailed", severity="warning"}
      - record: psmdb_reconciler:fault
        labels: {fault: NamespaceUnreadable}
        expr: psmdb_reconciler_namespace_unreadable == 1
      # Installations are told apart by their namespace, so that one which runs does not speak for one which has died.
      - record: psmdb_reconciler:fault
        labels: {fault: ReconcilerSilent}
        expr: >-
          group by (namespace) (time() - psmdb_reconciler_last_sweep_timestamp_seconds > 900)
          or group by (namespace) (last_over_time(psmdb_reconciler_failures_total[1d]))
          unless on (namespace) psmdb_reconciler_failures_total
          or on () absent(psmdb_reconciler_failures_total)

      # Part 2. The clock leaves out the code, the status and our pod's labels, since those may change during a fault.
      # If one Prometheus holds the metrics of several Kubernetes clusters, add the label that tells them apart.
      - record: psmdb_reconciler:fault_present
        expr: group by (fault, namespace, cr_namespace, cr_name) (psmdb_reconciler:fault)
      # A fault keeps its start over any gap of under five minutes, and for a day while its installation reports nothing.
      - record: psmdb_reconciler:fault_start_timestamp_seconds
        expr: >-
          (last_over_time(psmdb_reconciler:fault_start_timestamp_seconds[5m]) and psmdb_reconciler:fault_present)
          or psmdb_reconciler:fault_present * time()
          or (
            last_over_time(psmdb_reconciler:fault_start_timestamp_seconds[5m])
            unless on (namespace) psmdb_reconciler_last_sweep_timestamp_seconds > 0
            and on (namespace) last_over_time(psmdb_reconciler_failures_total[1d])
          )
      # The age grows only when the fault is seen, so a fault that was cured in time never fires.
      - record: psmdb_reconciler:fault_age_seconds
        expr: >-
          (time() - psmdb_reconciler:fault_start_timestamp_seconds and psmdb_reconciler:fault_present)
          or (
            last_over_time(psmdb_reconciler:fault_age_seconds[5m])
            unless on (namespace) psmdb_reconciler_last_sweep_timestamp_seconds > 0
            and on (namespace) last_over_time(psmdb_reconciler_failures_total[1d])
          )

      # Part 3. An alert fires once its fault has reached an age in seconds, and ends five minutes after it was last seen.
      - alert: PsmdbLockedOut
        expr: max_over_time(psmdb_reconciler:fault_age_seconds{fault="LockedOut"}[5m]) >= 10
        labels: {severity: critical}
        annotations:
          summary: MongoDB rejects the system users, or a restore is about to replace them
          description: |-
            The liveness probe may end mongod about 90 seconds after the lock-out began.
            Run at once: psmdb-reconciler recover {{ $labels.cr_name }} -n {{ $labels.cr_namespace }} --wait 24h
            If it refuses: psmdb-reconciler doctor {{ $labels.cr_name }} -n {{ $labels.cr_namespace }}
            {{- $cluster := printf `cr_namespace=%q, cr_name=%q` $labels.cr_namespace $labels.cr_name }}
            {{- range printf `group by (code) (last_over_time(psmdb_reconciler_locked_out{%s}[5m]))` $cluster | query | sortByLabel "code" }}
            What it means: psmdb-reconciler explain {{ .Labels.code }}
            {{- end }}
          runbook_url: "docs/reference/alerts.md#psmdblockedout"
      # With no delay: the original must be back before any mongod restarts.
      - alert: PsmdbKeyLost
        expr: max_over_time(psmdb_reconciler:fault_age_seconds{fault="KeyLost"}[5m]) >= 0
        labels: {severity: critical}
        annotations:
          summary: A key is lost or replaced. Restart nothing, and restore the original Secret
          description: &doctor |-
            What is wrong, and the next command: psmdb-reconciler doctor {{ $labels.cr_name }} -n {{ $labels.cr_namespace }}
            {{- $cluster := printf `cr_namespace=%q, cr_name=%q` $labels.cr_namespace $labels.cr_name }}
            {{- $own := printf `last_over_time(psmdb_reconciler:fault{%s, fault=%q, code!=""}[5m])` $cluster $labels.fault }}
            {{- $others := printf `psmdb_reconciler_finding{%s, severity!="info"}` $cluster }}
            {{- range printf `group by (code) (%s or on () %s)` $own $others | query | sortByLabel "code" }}
            What it means: psmdb-reconciler explain {{ .Labels.code }}
            {{- else }}
            What it means: psmdb-reconciler explain CODE, with a code that doctor prints
            {{- end }}
          runbook_url: "docs/reference/alerts.md#psmdbkeylost"
      - alert: PsmdbRestoreFailing
        expr: max_over_time(psmdb_reconciler:fault_age_seconds{fault="RestoreFailing"}[5m]) >= 60
        labels: {severity: critical}
        annotations:
          summary: A restore has left the data or the logins half done
          description: *doctor
          runbook_url: "docs/reference/alerts.md#psmdbrestorefailing"
      - alert: PsmdbRecoveryFailed
        expr: max_over_time(psmdb_reconciler:fault_age_seconds{fault="RecoveryFailed"}[5m]) >= 60
        labels: {severity: critical}
        annotations:
          summary: The logins have not been recovered after a restore
          description: *doctor
          runbook_url: "docs/reference/alerts.md#psmdbrecoveryfailed"
      - alert: PsmdbRotationStalled
        expr: max_over_time(psmdb_reconciler:fault_age_seconds{fault="RotationStalled"}[5m]) >= 600
        labels: {severity: critical}
        annotations:
          summary: The Secrets and MongoDB disagree about a password
          description: *doctor
          runbook_url: "docs/reference/alerts.md#psmdbrotationstalled"
      - alert: PsmdbRotationsHalted
        expr: max_over_time(psmdb_reconciler:fault_age_seconds{fault="RotationsHalted"}[5m]) >= 60
        labels: {severity: critical}
        annotations:
          summary: A password rotation failed or was undone, and no other begins until a person resumes
          description: *doctor
          runbook_url: "docs/reference/alerts.md#psmdbrotationshalted"
      - alert: PsmdbCertificateExpiring
        expr: max_over_time(psmdb_reconciler:fault_age_seconds{fault="CertificateExpiring"}[5m]) >= 600
        labels: {severity: critical}
        annotations:
          summary: A certificate or its CA has not been renewed
          description: *doctor
          runbook_url: "docs/reference/alerts.md#psmdbcertificateexpiring"
      - alert: PsmdbBackupDamaged
        expr: max_over_time(psmdb_reconciler:fault_age_seconds{fault="BackupDamaged"}[5m]) >= 300
        labels: {severity: critical}
        annotations:
          summary: The newest backup lacks objects in its bucket, and cannot be restored
          description: *doctor
          runbook_url: "docs/reference/alerts.md#psmdbbackupdamaged"
      - alert: PsmdbOperatorError
        expr: max_over_time(psmdb_reconciler:fault_age_seconds{fault="OperatorError"}[5m]) >= 600
        labels: {severity: critical}
        annotations:
          summary: The operator reports an error that no finding explains
          description: *doctor
          runbook_url: "docs/reference/alerts.md#psmdboperatorerror"
      - alert: PsmdbOperatorNotRunning
        expr: max_over_time(psmdb_reconciler:fault_age_seconds{fault="OperatorNotRunning"}[5m]) >= 600
        labels: {severity: critical}
        annotations:
          summary: The operator is scaled to zero, or has no ready pod
          description: *doctor
          runbook_url: "docs/reference/alerts.md#psmdboperatornotrunning"
      - alert: PsmdbBlocked
        expr: max_over_time(psmdb_reconciler:fault_age_seconds{fault="Blocked"}[5m]) >= 600
        labels: {severity: warning}
        annotations:
          summary: A fault needs a person
          description: *doctor
          runbook_url: "docs/reference/alerts.md#psmdbblocked"
      - alert: PsmdbWaitingLong
        expr: max_over_time(psmdb_reconciler:fault_age_seconds{fault="WaitingLong"}[5m]) >= 1800
        labels: {severity: warning}
        annotations:
          summary: A function has been Waiting or Unknown for a long time
          description: *doctor
          runbook_url: "docs/reference/alerts.md#psmdbwaitinglong"
      - alert: PsmdbClusterNotReady
        expr: max_over_time(psmdb_reconciler:fault_age_seconds{fault="ClusterNotReady"}[5m]) >= 1800
        labels: {severity: warning}
        annotations:
          summary: The cluster has not been Ready for a long time
          description: *doctor
          runbook_url: "docs/reference/alerts.md#psmdbclusternotready"
      - alert: PsmdbSecretSyncFailed
        expr: max_over_time(psmdb_reconciler:fault_age_seconds{fault="SecretSyncFailed"}[5m]) >= 900
        labels: {severity: warning}
        annotations:
          summary: A supplier cannot deliver one of the cluster's Secrets
          description: *doctor
          runbook_url: "docs/reference/alerts.md#psmdbsecretsyncfailed"
      - alert: PsmdbRotationOverdue
        expr: max_over_time(psmdb_reconciler:fault_age_seconds{fault="RotationOverdue"}[5m]) >= 600
        labels: {severity: warning}
        annotations:
          summary: New passwords have been due for over a day
          description: *doctor
          runbook_url: "docs/reference/alerts.md#psmdbrotationoverdue"
      - alert: PsmdbSidecarStale
        expr: max_over_time(psmdb_reconciler:fault_age_seconds{fault="SidecarStale"}[5m]) >= 600
        labels: {severity: warning}
        annotations:
          summary: A backup agent or a PMM client runs with an old password
          description: *doctor
          runbook_url: "docs/reference/alerts.md#psmdbsidecarstale"
      - alert: PsmdbCaRotationHeld
        expr: max_over_time(psmdb_reconciler:fault_age_seconds{fault="CaRotationHeld"}[5m]) >= 600
        labels: {severity: warning}
        annotations:
          summary: A CA nears its end, and its rotation waits until clients have the new one
          description: *doctor
          runbook_url: "docs/reference/alerts.md#psmdbcarotationheld"
      - alert: PsmdbBackupsFailing
        expr: max_over_time(psmdb_reconciler:fault_age_seconds{fault="BackupsFailing"}[5m]) >= 600
        labels: {severity: warning}
        annotations:
          summary: Backups fail, or soon will
          description: *doctor
          runbook_url: "docs/reference/alerts.md#psmdbbackupsfailing"
      - alert: PsmdbBackupsNotTaken
        expr: max_over_time(psmdb_reconciler:fault_age_seconds{fault="BackupsNotTaken"}[5m]) >= 600
        labels: {severity: warning}
        annotations:
          summary: No backup is being taken
          description: *doctor
          runbook_url: "docs/reference/alerts.md#psmdbbackupsnottaken"
      - alert: PsmdbNoBackupSinceRotation
        expr: max_over_time(psmdb_reconciler:fault_age_seconds{fault="NoBackupSinceRotation"}[5m]) >= 93600
        labels: {severity: warning}
        annotations:
          summary: Every backup holds older passwords than the cluster
          description: *doctor
          runbook_url: "docs/reference/alerts.md#psmdbnobackupsincerotation"
      - alert: PsmdbSharedBackupPath
        expr: max_over_time(psmdb_reconciler:fault_age_seconds{fault="SharedBackupPath"}[5m]) >= 600
        labels: {severity: warning}
        annotations:
          summary: Another cluster writes to the same bucket and prefix
          description: *doctor
          runbook_url: "docs/reference/alerts.md#psmdbsharedbackuppath"
      - alert: PsmdbKitStale
        expr: max_over_time(psmdb_reconciler:fault_age_seconds{fault="KitStale"}[5m]) >= 3600
        labels: {severity: warning}
        annotations:
          summary: The recovery kit beside the newest backup is missing or out of date
          description: *doctor
          runbook_url: "docs/reference/alerts.md#psmdbkitstale"
      - alert: PsmdbRestoreRefused
        expr: max_over_time(psmdb_reconciler:fault_age_seconds{fault="RestoreRefused"}[5m]) >= 600
        labels: {severity: warning}
        annotations:
          summary: A restore failed before it changed any data
          description: *doctor
          runbook_url: "docs/reference/alerts.md#psmdbrestorerefused"
      - alert: PsmdbNamespaceUnreadable
        expr: max_over_time(psmdb_reconciler:fault_age_seconds{fault="NamespaceUnreadable"}[5m]) >= 900
        labels: {severity: warning}
        annotations:
          summary: "Nothing in namespace {{ $labels.cr_namespace }} is being checked"
          description: |-
            The reason is in the log: kubectl logs -n {{ or $labels.namespace "NAMESPACE" }} -l app.kubernetes.io/name=psmdb-reconciler --tail=200
            Check the clusters yourself meanwhile: psmdb-reconciler doctor -n {{ $labels.cr_namespace }}
            What it means: psmdb-reconciler explain ReadFailed
          runbook_url: "docs/reference/alerts.md#psmdbnamespaceunreadable"
      - alert: PsmdbReconcilerSilent
        expr: max_over_time(psmdb_reconciler:fault_age_seconds{fault="ReconcilerSilent"}[5m]) >= 300
        labels: {severity: warning}
        annotations:
          summary: No sweep has finished for a long time, so nothing is being checked or renewed
          description: |-
            See whether it runs, and read its log: kubectl get pods -A -l app.kubernetes.io/name=psmdb-reconciler
            Check the clusters yourself meanwhile: psmdb-reconciler doctor -A
            What it means: psmdb-reconciler explain ProofExpired
          runbook_url: "docs/reference/alerts.md#psmdbreconcilersilent"
