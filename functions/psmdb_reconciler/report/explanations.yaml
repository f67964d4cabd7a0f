secret-wait:
  SecretMissing:
    meaning: A Secret that the cluster names does not exist. For the backup agent's certificate, `tls` reports it.
    steps:
    - do: Supply it. The finding names its supplier, if it has one. In manifests it is `info` unless `--complete`, which also
        makes an error of a key, keyfile or certificate under a name of your own that nothing supplies. A users Secret under
        the operator's or the chart's default name stays `info`.
    guide: guides/troubleshooting.md
  SecretKeyMissing:
    meaning: 'A Secret lacks a key, or its supplier does not declare it. It is `info` for a users key that the operator will
      add: the namespace is not gated, and no supplier would remove it.'
    steps:
    - do: Add the key at its source. The finding carries the supplier's patch.
    guide: guides/troubleshooting.md
  SecretValueInvalid:
    meaning: A value is empty, ends in a newline, is not text, holds a control character or a byte order mark, or is a YAML
      number or null. Or userAdmin's name or password holds `"` or `\`; or, before crVersion 1.19, the backup user's name
      or password holds one of `@:/?#%`; or, with backups on, a space. Custom users' passwords and storage keys are checked
      too; so are the encryption key (32 bytes, as they are or in base64) and a keyfile in use (6 to 1024 base64 characters),
      Vault's tokens, and the CA bundles for Vault and LDAP.
    steps:
    - do: Correct it at its source. It is never trimmed for you.
    guide: guides/troubleshooting.md
  SecretNotInspected:
    meaning: A value, a Secret's name or a setting is encrypted or holds a placeholder, or the Secret is a stub for reflector
      or replicator.
    steps:
    - do: Pipe the final manifests to `doctor -f -`.
    guide: guides/troubleshooting.md
  DuplicateUsername:
    meaning: The system users do not all have different names.
    steps:
    - do: Give each user a name of its own.
    guide: guides/troubleshooting.md
  NameInvalid:
    meaning: The cluster has a name, a Secret name or a replica set name that Kubernetes would not accept. The finding names
      the field but not its value, which may be a misplaced password.
    steps:
    - do: Use lower-case letters, digits and `-`. A Secret name may also hold `.`.
    guide: guides/troubleshooting.md
  CustomUserNameInvalid:
    meaning: 'Before crVersion 1.23, `<cluster>-<user>-hash` must be valid in an annotation''s key: 63 letters, digits, `-`,
      `_` and `.` at most. A user with no `passwordSecretRef` needs a name that a Secret''s key can have.'
    steps:
    - do: Rename the user, raise `crVersion`, or name a Secret.
    guide: guides/troubleshooting.md
  SettingRefused:
    meaning: The API server, the operator or a container refuses a setting.
    steps:
    - do: Correct it as the finding says.
    guide: guides/troubleshooting.md
  SettingIgnored:
    meaning: The operator skips or overrides a setting, and says so in its log at most.
    steps:
    - do: The same.
    guide: guides/troubleshooting.md
  SpecNotUnderstood:
    meaning: The spec has a part that this release cannot judge, such as `replsets[].instances`.
    steps:
    - do: Upgrade psmdb-reconciler, or check those members yourself.
    guide: guides/troubleshooting.md
  UsersSecretIsInternal:
    meaning: '`secrets.users` names the internal Secret of this cluster or of another one.'
    steps:
    - do: Do not edit that Secret. Copy its keys, except the `_ESCAPED` ones, to another Secret, and name the copy.
    guide: guides/troubleshooting.md
  UnusedUsersSecret:
    meaning: '`<cluster>-secrets` holds credentials, but the cluster uses another Secret.'
    steps:
    - do: Before the first install, set `secrets.users`. On a live cluster, that change rotates the passwords.
    guide: guides/troubleshooting.md
  SharedUsersSecret:
    meaning: Two clusters use one users Secret. It is an error where it stops a write.
    steps:
    - do: Copy it under a name of the cluster's own, then point the cluster at the copy.
    guide: guides/troubleshooting.md
  GeneratedByOperator:
    meaning: The operator made the users Secret, or made a key or certificate before its supplier did. It is an error where
      that keeps a supplier out of the users Secret.
    steps:
    - do: Keep a copy with your backups, or let the supplier take over as the finding says.
    guide: guides/troubleshooting.md
  SecretDeletedWithCluster:
    meaning: The `delete-psmdb-pvc` finalizer will delete a users Secret or an encryption key that someone else made, that
      backups need, or that another cluster uses.
    steps:
    - do: Keep a copy with `seal` or let the functions keep one, gate the namespace, or drop the finalizer.
    guide: guides/troubleshooting.md
  ImmutableUsersSecret:
    meaning: The users Secret is immutable, and its internal copy inherits that.
    steps:
    - do: Recreate it with the same values and without `immutable`, before changing a password.
    guide: guides/troubleshooting.md
  SecretOwnedElsewhere:
    meaning: A write was not made, because the Secret's owner would undo it.
    steps:
    - do: Have the owner deliver the keys.
    guide: guides/troubleshooting.md
  SecretSyncFailed:
    meaning: The supplier reports an error, of which only the known part is shown. If the Secret is complete, this is a warning
      and `secret-wait` stays `Ready`, but the cluster's status is `Waiting`.
    steps:
    - do: Fix the supplier or its store.
    guide: guides/troubleshooting.md
  GenerationRefused:
    meaning: '`generate` was asked for, but data may already exist.'
    steps:
    - do: Put the original Secret back.
    guide: guides/troubleshooting.md
  StoreNotAllowed:
    meaning: '`users-source` names a path that is not allowed for this namespace. It was not read or written.'
    steps:
    - do: Correct it, or extend `allowedStorePaths` or `allowedStoreWrites`.
    guide: guides/troubleshooting.md
  StoreUnavailable:
    meaning: The store is down or denies access, or the secret is absent or is not a JSON object.
    steps:
    - do: Fix the cause that the finding names. The next sweep tries again.
    guide: guides/troubleshooting.md
  StoreValueInvalid:
    meaning: The store's values are incomplete or unusable.
    steps:
    - do: Correct them in the store.
    guide: guides/troubleshooting.md
  StoreBehind:
    meaning: The cluster has Secrets Manager's pending version, and the current one has the old passwords.
    steps:
    - do: Wait. If it lasts, see Rotating passwords.
    guide: guides/troubleshooting.md
  RotationDeferred:
    meaning: A requested rotation waits for a safe moment.
    steps:
    - do: Wait, or mend what it names.
    guide: guides/troubleshooting.md
  RotationQueued:
    meaning: It waits for its turn, or for a canary. The finding names that cluster.
    steps:
    - do: Wait, or run `rotate --resume` for that cluster.
    guide: guides/troubleshooting.md
  RotationInProgress:
    meaning: New passwords are being written or proven.
    steps:
    - do: Wait.
    guide: guides/troubleshooting.md
  RotationNeedsSupplier:
    meaning: Someone else writes the users Secret, and now is a safe moment to change the passwords at its source.
    steps:
    - do: Change the keys that it names.
    guide: guides/troubleshooting.md
  RotationRefused:
    meaning: An annotation asks for a rotation that cannot be made safely.
    steps:
    - do: Mend the cause, or remove the annotation.
    guide: guides/troubleshooting.md
  RotationFailed:
    meaning: This cluster's rotation was not proven, or was undone.
    steps:
    - do: See After a failure.
    guide: guides/troubleshooting.md
  RotationReverted:
    meaning: Passwords that a rotation replaced are back, as after an apply of the old manifest. `rotate-every` waits meanwhile.
    steps:
    - do: Take them out of the manifest, and rotate again.
    guide: guides/troubleshooting.md
  RotationsHalted:
    meaning: Another cluster's rotation failed or was undone, so this one does not begin.
    steps:
    - do: Look at that cluster, then resume it.
    guide: guides/troubleshooting.md
  RotationOverdue:
    meaning: A rotation could have begun over a day ago, or was written half an hour ago and nothing has judged it.
    steps:
    - do: Mend what it names.
    guide: guides/troubleshooting.md
  WriteDeferred:
    meaning: A write is not safe yet, or has been made and is yet to show. It waits for a rotation, backup, restore or roll
      to end, for the cluster to be ready, or for a login to be proven.
    steps:
    - do: Wait, or see `RotationStalled`.
    guide: guides/troubleshooting.md
  NamespaceNotGated:
    meaning: The gate does not cover the namespace, or a supplier races the operator for a key, a keyfile or a certificate.
    steps:
    - do: 'Add the label that the finding gives. No label holds a keyfile: apply the cluster after it. A supplier in an earlier
        Argo CD sync wave counts as that, though waves order only the objects of one Application.'
    guide: guides/troubleshooting.md
  GateNotInstalled:
    meaning: There is no gate, or no binding that denies.
    steps:
    - do: Install the gate.
    guide: guides/troubleshooting.md
  GateUnsupported:
    meaning: Kubernetes is older than 1.30.
    steps:
    - do: Apply the cluster only once its Secrets exist.
    guide: guides/troubleshooting.md
  GateOutdated:
    meaning: The installed gate is from the first release, and halts operator 1.24 where TLS Secrets are gated.
    steps:
    - do: Run the finding's command, which keeps the gate's settings, or upgrade the Helm release that it names.
    guide: guides/troubleshooting.md
  GateMissesOperator:
    meaning: The gate does not match the operator's service account.
    steps:
    - do: Add `--operator-service-account`.
    guide: guides/troubleshooting.md
  GateBlocksVault:
    meaning: The cluster uses `spec.vault`, and the gate has no exemption for its users Secret.
    steps:
    - do: Add `--except NS/SECRET`.
    guide: guides/troubleshooting.md
  OperatorVersionUntested:
    meaning: The operator is outside 1.16 to 1.24, and is treated as the nearest of those.
    steps:
    - do: Upgrade the older of the two programs.
    guide: guides/troubleshooting.md
  AnnotationInvalid:
    meaning: A `psmdb-reconciler/` annotation is unknown or invalid, or contradicts another.
    steps:
    - do: Correct or remove it.
    guide: guides/troubleshooting.md
  RotationBreaksConsumer:
    meaning: A rotation that is asked for will change, in place, a password that this workload reads.
    steps:
    - do: Restart it afterwards, or move it to two users.
    guide: guides/troubleshooting.md
  ApplicationInvalid:
    meaning: The two users of an application are missing or unequal, or their passwords are not their own.
    steps:
    - do: Apply the patch.
    guide: guides/troubleshooting.md
  BindingOutdated:
    meaning: An application's Secret waits for a password that works, for a client certificate, or to be written.
    steps:
    - do: Wait, or do as the finding says.
    guide: guides/troubleshooting.md
  ConsumerLagging:
    meaning: This workload or client may still hold a user whose password an application's rotation is to replace.
    steps:
    - do: Restart it.
    guide: guides/troubleshooting.md
internal-sync:
  RotationPending:
    meaning: The users Secret and the internal Secret differ, and the operator is about to rotate.
    steps:
    - do: Wait.
    guide: guides/troubleshooting.md
  RotationStalled:
    meaning: The users Secret and the internal Secret differ, and the operator cannot rotate, or has not done so in five minutes.
    steps:
    - do: See the runbook. Never copy passwords into the internal Secret.
    guide: guides/troubleshooting.md
  UsernameTaken:
    meaning: The users Secret gives a system user a name that another system user has in MongoDB, as when two names are swapped.
    steps:
    - do: Put the names back if you did not mean this. Either way, then run `recover`.
    guide: guides/troubleshooting.md
  StaleInternalSecret:
    meaning: No database exists, but an internal Secret with other values does.
    steps:
    - do: '`fix`, or mode `auto`.'
    guide: guides/troubleshooting.md
  InternalSecretDrift:
    meaning: A URL-escaped copy (`_ESCAPED` key) or a PMM key in the internal Secret is missing or outdated.
    steps:
    - do: '`fix`, or mode `auto`. A copy that holds another password needs `fix --login`, or the `login` probe.'
    guide: guides/troubleshooting.md
  RestoreRunning:
    meaning: A restore has not finished, so logins are not tried.
    steps:
    - do: Wait.
    guide: guides/troubleshooting.md
  LoginRejected:
    meaning: MongoDB rejects a system user's login from the internal Secret, or the login of a custom user (`spec.users`).
      For a custom user whose password the operator has not yet noted as set, the status is `Waiting` for up to five minutes.
    steps:
    - do: 'System user: `fix --login` or `recover`, as the finding says. Custom user: `recover`.'
    guide: guides/troubleshooting.md
  LoginUnverified:
    meaning: 'Logins could not be tried: a replica set is unreachable or has no primary, or the internal Secret or the TLS
      Secret is absent. In a new cluster''s first ten minutes, while the operator has yet to make the users, the status is
      `Waiting`. So it is for a search user that is rejected within a minute of a write to the internal Secret. Where `doctor`
      or `wait` tried the logins unasked, it is `info`, and the cluster is `Unverified`.'
    steps:
    - do: Try `doctor --login --host`. Put an absent TLS Secret back. For an absent internal Secret, see `recover --dry-run`.
    guide: guides/troubleshooting.md
  ConsumerStale:
    meaning: A workload or a client holds a password or a client certificate that no longer works. It is a warning where that
      is only possible, and the cluster is then `Unverified`.
    steps:
    - do: Restart it.
    guide: guides/troubleshooting.md
  CaChanged:
    meaning: The same for the members' CA. `tls` reports it for the `ssl` Secret, for a day after the CA was swapped in one
      step.
    steps:
    - do: Give every client the new `ca.crt`, and restart it.
    guide: guides/troubleshooting.md
pmm-enable:
  PmmCredentialMissing:
    meaning: PMM is enabled, and no credential was found. The operator never generates one.
    steps:
    - do: Add one to the users Secret, name a Secret with `pmm-secret`, or `fix --mint-pmm-token`.
    guide: guides/troubleshooting.md
  PmmCredentialInOtherSecret:
    meaning: The credential is in a Secret that the operator does not read.
    steps:
    - do: '`fix`, mode `auto`, or `pmm-secret`.'
    guide: guides/troubleshooting.md
  PmmCredentialPending:
    meaning: The credential has not reached the internal Secret yet.
    steps:
    - do: Wait; or `fix`, if the cluster is unmanaged or not ready.
    guide: guides/troubleshooting.md
  PmmCredentialInvalid:
    meaning: The credential is empty, in quotes, or otherwise malformed.
    steps:
    - do: Correct it. An empty API key also stops every password rotation.
    guide: guides/troubleshooting.md
  PmmVersionMismatch:
    meaning: Credential, client image, server and operator are not all for one PMM version.
    steps:
    - do: PMM3 needs a token, a 3.x image and operator 1.21 or later; PMM2 an API key or a login.
    guide: guides/troubleshooting.md
  PmmCredentialRejected:
    meaning: PMM refuses the credential, or the credential lacks the Admin role.
    steps:
    - do: Replace it.
    guide: guides/troubleshooting.md
  PmmMechanismDisabled:
    meaning: With TLS on, the sidecar logs in with a mechanism that `authenticationMechanisms` leaves out. Before crVersion
      1.23 that is always SCRAM-SHA-1.
    steps:
    - do: Allow that mechanism, or from 1.23 set `pmm.authenticationMechanism`.
    guide: guides/troubleshooting.md
  PmmLoginUnquoted:
    meaning: clusterMonitor's name or password has a character that the shell reads, and the operator puts it into the sidecar's
      script without quotes.
    steps:
    - do: Change it to one with no space, quote, backslash, backtick or any of `;&\|<>()$`.
    guide: guides/troubleshooting.md
  PmmUnverified:
    meaning: PMM could not be reached, its certificate could not be verified, or `spec.pmm.serverHost` is not `HOST` or `HOST:PORT`.
    steps:
    - do: Set `--pmm-ca-file` or `--pmm-insecure-tls` for a self-signed server. Give `serverHost` no scheme and no path.
    guide: guides/troubleshooting.md
tls:
  CertManagerOwnerConflict:
    meaning: 'cert-manager controls `<cluster>-ca-cert`, and the operator fails on that. In manifests: cert-manager''s Deployment
      has `--enable-certificate-owner-ref`, and the operator is older than 1.22.'
    steps:
    - do: See Certificates.
    guide: guides/troubleshooting.md
  SharedTlsSecret:
    meaning: Two clusters name one TLS Secret that we issued or are asked to issue. It is neither issued nor renewed.
    steps:
    - do: Give the newer cluster TLS Secrets of its own. If its pods already run, pause it first.
    guide: guides/troubleshooting.md
  CertificateInvalid:
    meaning: A PEM is garbled, or the key, chain, usages or member subject is wrong. Or the members do not trust the CA of
      `ssl` or of the backup agent's certificate. In manifests, your Certificate's usages, subject and issuer are judged in
      its Secret's place.
    steps:
    - do: Reissue it under a CA that the members trust, or add its CA to `ssl-internal`'s `ca.crt`.
    guide: guides/troubleshooting.md
  PbmCertificateIsAMembers:
    meaning: The backup agent's certificate has a member's O, OU and DC, so its key opens everything.
    steps:
    - do: Give the agent a certificate with `O=PBM`.
    guide: guides/troubleshooting.md
  UpgradeNeedsSecret:
    meaning: With crVersion 1.24 the operator would stop, for lack of a usable certificate for the backup agent. It is a warning
      from operator 1.23 on, unless it is ours to issue.
    steps:
    - do: Supply it, or run `fix`, before you raise `crVersion`.
    guide: guides/troubleshooting.md
  CertificateNameMissing:
    meaning: The certificate does not cover a host in use, or your Certificate does not ask for one.
    steps:
    - do: Reissue it. The `tls` function does that for a certificate that it maintains.
    guide: guides/troubleshooting.md
  CertificateExpiring:
    meaning: A certificate or its CA is near its end.
    steps:
    - do: Renew it.
    guide: guides/troubleshooting.md
  CertificateExpired:
    meaning: A certificate or its CA has expired.
    steps:
    - do: Renew it.
    guide: guides/troubleshooting.md
  CertificateNotIssued:
    meaning: The certificate that was asked for cannot be issued safely, or our CA Secret is gone.
    steps:
    - do: Remove the obstacle that the finding names.
    guide: guides/troubleshooting.md
  CaRotationInProgress:
    meaning: A stage of our CA's rotation, or of a change of issuer, waits for the pods to roll or is held. It is an error
      once the wait has passed its deadline.
    steps:
    - do: Give clients the current `ca.crt`.
    guide: guides/troubleshooting.md
  CaRotationHeld:
    meaning: Our CA has a successor that nobody asked for. Both are trusted, and the members keep their certificate. It becomes
      an error well before the old CA or the certificate expires.
    steps:
    - do: Give the clients the current `ca.crt`, then set a new `rotate-ca` value.
    guide: guides/troubleshooting.md
  OtherSitesUnconfirmed:
    meaning: A stage of our CA's rotation waits for your word on the members at other sites.
    steps:
    - do: See Several sites.
    guide: guides/troubleshooting.md
  NotFromMainSite:
    meaning: An unmanaged site has a CA or a keyfile that was made there. It is a warning for a copy that the local operator
      still owns. For the keyfile, `secret-wait` reports it.
    steps:
    - do: Copy the main site's.
    guide: guides/troubleshooting.md
  LeftoverCa:
    meaning: The `ssl` Secret trusts a CA that is named like ours, but is not in our CA Secret and is not recorded as added
      by us. Whoever holds its key can log in as a member.
    steps:
    - do: Unless members at another site use it, remove it from `ca.crt`.
    guide: guides/troubleshooting.md
  CaFormattingDiffers:
    meaning: The operator's CA Secret and a leaf hold the same CA in different bytes.
    steps:
    - do: Make the CA Secret's `ca.crt` equal to the leaf's, final newline included.
    guide: guides/troubleshooting.md
  LeftoverOldSecret:
    meaning: 'An `-old` copy from a certificate change is still there, or what a change of issuer left. Beside a supplied
      `ssl` Secret it is only `info`: the operator makes one when that arrives during its pass, and does not read it.'
    steps:
    - do: If it outlasts a few minutes, save it and delete it.
    guide: guides/troubleshooting.md
restore-guard:
  EncryptionKeyLost:
    meaning: The encryption key is absent, and volumes exist.
    steps:
    - do: Restart nothing. Run `fix`, or restore the original.
    guide: guides/troubleshooting.md
  EncryptionKeyReplaced:
    meaning: The key is not the one that the volumes were written with.
    steps:
    - do: The same.
    guide: guides/troubleshooting.md
  EncryptionKeyUnproven:
    meaning: The key was written after the volumes, and not every mongod has started with it.
    steps:
    - do: Compare it with your copy of the original, then run `fix --accept-key`.
    guide: guides/troubleshooting.md
  EncryptionKeyUnprotected:
    meaning: 'The namespace lacks `protect-keys`. As a warning: no installed policy knows the label, or `allow-removal` is
      still on the key.'
    steps:
    - do: Label it, apply the gate again, or remove the annotation.
    guide: guides/troubleshooting.md
  TeardownHeld:
    meaning: A cluster is being deleted, and `protect-keys` stops its finalizer from deleting the key. Only `doctor` reports
      it.
    steps:
    - do: Save the key if a backup needs it, then annotate it.
    guide: guides/troubleshooting.md
  KeyfileLost:
    meaning: The keyfile of running members is absent.
    steps:
    - do: Restore the original.
    guide: guides/troubleshooting.md
  KeyfileReplaced:
    meaning: The operator made a keyfile after the members had started.
    steps:
    - do: The same, or pause and resume the cluster.
    guide: guides/troubleshooting.md
  CertificateLost:
    meaning: The `ssl` Secret is absent, and members run. The cluster only waits where the Secret was not yours, or where
      an issuer will make it again.
    steps:
    - do: Restore the original.
    guide: guides/troubleshooting.md
  CertificateReplaced:
    meaning: 'The operator has put its own certificate in place of yours. As a warning from `tls`: operator 1.16.0 will, once
      `ssl-internal` exists.'
    steps:
    - do: Restore the original, or upgrade to 1.16.1. If you meant it, run `forget`.
    guide: guides/troubleshooting.md
  LeftoverSecrets:
    meaning: A deleted cluster's Secrets remain. Only `doctor` reports it, for the namespace.
    steps:
    - do: Keep or delete them.
    guide: guides/troubleshooting.md
  StorageSettingIgnored:
    meaning: The operator drops `AWS_SESSION_TOKEN`, or ignores `serverSideEncryption` on a storage with no `credentialsSecret`.
    steps:
    - do: Use a lasting key or an IAM role; name a Secret.
    guide: guides/troubleshooting.md
  StorageCredentialStale:
    meaning: The agents, or older backups, hold another storage key or SSE key than the Secret. As a warning before a restore,
      they were not compared.
    steps:
    - do: '`fix`.'
    guide: guides/troubleshooting.md
  StorageUnusable:
    meaning: An agent holds the Secret's key, and cannot use the main storage. Its error is quoted.
    steps:
    - do: Correct the key or the storage.
    guide: guides/troubleshooting.md
  SidecarCredentialStale:
    meaning: 'A backup agent or a PMM client runs with an old password. As a warning: it may, or the sidecar is `logrotate`.'
    steps:
    - do: '`fix`. A doubt ends when the container restarts.'
    guide: guides/troubleshooting.md
  BackupFailed:
    meaning: The last backup to a storage failed. Its error is quoted. The function stays `Ready`, but the cluster's status
      is `Waiting`.
    steps:
    - do: Mend the cause, and take a new backup.
    guide: guides/troubleshooting.md
  BackupStuck:
    meaning: A Backup has not started or not ended in time, and holds up the others. The cluster's status is `Waiting`.
    steps:
    - do: 'As the finding says: delete the Backup, its finalizers, or a Lease that was left behind.'
    guide: guides/troubleshooting.md
  BackupOverdue:
    meaning: A task's storage has had no backup for longer than its schedule allows. The cluster's status is `Waiting`.
    steps:
    - do: Take one with the finding's command, and read the operator's log.
    guide: guides/troubleshooting.md
  NeverBackedUp:
    meaning: The cluster has a storage, and no Backup of it has succeeded.
    steps:
    - do: Add a task, and take the first backup.
    guide: guides/troubleshooting.md
  BackupAgentMismatch:
    meaning: The backup agent is not the one that the operator was built for.
    steps:
    - do: Use the image in that release's `deploy/cr.yaml`.
    guide: guides/troubleshooting.md
  BackupDamaged:
    meaning: An object of the backup is missing, cut or changed in its bucket.
    steps:
    - do: Do not restore it. Put the objects back from the bucket's earlier versions, or take a new backup.
    guide: guides/troubleshooting.md
  BackupUnverified:
    meaning: The backup, or a part of it, was not checked in its bucket. From the probe it is `info`. With `doctor --backup`
      the status is `Unknown`.
    steps:
    - do: Run `doctor --backup` where the storage can be reached, or add `--read-all`.
    guide: guides/troubleshooting.md
  SharedBackupPath:
    meaning: Another cluster writes to the same bucket and prefix.
    steps:
    - do: Give each cluster a prefix of its own.
    guide: guides/troubleshooting.md
  BackupNotRestorable:
    meaning: The backup is absent or not ready, its storage is gone or has moved, the cluster has no agents or is unmanaged,
      or the operator is too old for it. Before operator 1.23, a running backup counts too. With `doctor --backup`, so do
      an unsuited agent, a replica set that the cluster lacks, and an oplog that does not reach `--time`.
    steps:
    - do: As the finding says.
    guide: guides/troubleshooting.md
  BackupNeedsAnotherKey:
    meaning: The backup needs another encryption key or SSE key than the cluster has. As a warning, its key is not known.
    steps:
    - do: Restore into a cluster with that key.
    guide: guides/troubleshooting.md
  BackupPredatesPasswords:
    meaning: The backup, or the point in time, has other passwords than the cluster, for a system user or a custom user. It
      is an error before a restore, `info` if `after-restore` will cure it, and a warning if they are not known, if no restore
      is planned, or if the operator may begin the restore again.
    steps:
    - do: Take a new backup, or follow the short path.
    guide: guides/troubleshooting.md
  CredentialsKept:
    meaning: Earlier generations of passwords or keys are kept, or recoveries have left Secrets. It is `info`, and only `doctor`
      reports it.
    steps:
    - do: Nothing. They are pruned once nothing needs them.
    guide: guides/troubleshooting.md
  CredentialsNotKept:
    meaning: 'A password or key that a backup needs changed before it could be kept. As a warning: the Secret that keeps them
      is full or unreadable.'
    steps:
    - do: Keep the named values yourself; a logical backup needs only its SSE key. For a warning, do as it says.
    guide: guides/troubleshooting.md
  KitStale:
    meaning: The recovery kit beside the newest backup is missing or out of date, or the functions cannot reach its bucket.
    steps:
    - do: Mend what it or `WriteFailed` names. Until then, run `seal`.
    guide: guides/troubleshooting.md
  RestoreFailed:
    meaning: The last Restore failed. It is an error if the agents had begun, since data may be missing. Otherwise it is a
      warning, and the cluster's status is `Waiting`.
    steps:
    - do: Mend the cause and restore again, or delete the Restore.
    guide: guides/troubleshooting.md
  RestoreStuck:
    meaning: A Restore has not ended in time. Or the operator began it, and can no longer log in to follow it.
    steps:
    - do: For the first, read the agents' logs, and unless they are at work, run the command that is printed. For the second,
        run `recover --wait 24h` at once.
    guide: guides/troubleshooting.md
  RecoveryFailed:
    meaning: '`after-restore` has not recovered the logins, cannot follow a restore, or cannot act in this installation.'
    steps:
    - do: Run `recover`.
    guide: guides/troubleshooting.md
The operator:
  OperatorError:
    meaning: The operator's state is `error`, and no error finding explains its message, which is quoted.
    steps:
    - do: Read the operator's log.
    guide: guides/troubleshooting.md
  OperatorNotReady:
    meaning: The cluster is initializing, stopping or paused, has no state yet, or the operator has not acted on the latest
      spec. It is `info`. It becomes an error when a cluster that is neither ready nor paused has had no change of status
      for 30 minutes.
    steps:
    - do: Wait. If it stays, look at the pods and the operator's log.
    guide: guides/troubleshooting.md
  OperatorNotRunning:
    meaning: The operator's Deployment is scaled to zero, or has no ready pod. It is found only where that Deployment may
      be read.
    steps:
    - do: Scale it up, or see why its pod does not start.
    guide: guides/troubleshooting.md
Any function:
  NotRendered:
    meaning: A kustomization, Helm release or Argo CD Application deploys a cluster, and could not be rendered.
    steps:
    - do: Run the command that it gives; see Repositories.
    guide: guides/troubleshooting.md
  NotReported:
    meaning: '`status` found that a function has recorded nothing, has not checked the latest spec, or had no room in its
      state for the cause. In a state, it says that the function''s probes are yet to answer.'
    steps:
    - do: Run `doctor`, or install the functions.
    guide: guides/troubleshooting.md
  ReadFailed:
    meaning: An object could not be read, so it was not checked.
    steps:
    - do: Grant the access, or check the connection.
    guide: guides/troubleshooting.md
  WriteFailed:
    meaning: A repair was refused by the API server or by MongoDB.
    steps:
    - do: Grant the access, or look at your admission policies.
    guide: guides/troubleshooting.md
  WriteNotConverging:
    meaning: 'The same write was made three times and is needed again, so it was stopped. As a warning in logs and metrics
      only: another installation keeps replacing the state.'
    steps:
    - do: Stop whatever else writes the object, then run `fix`.
    guide: guides/troubleshooting.md
  ProofExpired:
    meaning: '`doctor` found a recorded login, PMM or store proof that expired over 15 minutes ago, so the function has stopped
      checking. In `status`, a state has not been renewed for twice the recheck interval.'
    steps:
    - do: See that the function runs. After an uninstall, run `forget`.
    guide: guides/troubleshooting.md
  InternalError:
    meaning: One check crashed. The other checks still ran, and what this one had found earlier is kept.
    steps:
    - do: Please report it, with the place that the finding gives.
    guide: guides/troubleshooting.md
