# The meaning of each finding's code, and the steps to take, by topic. Its danger is the value in model/findings.py.
# Each step has whole sentences under `do`, and perhaps one command under `run`, whose placeholders are in capitals.
# `guide` is a path under docs/. After a change here, run `make docs`.

Secrets and their values:
  SecretMissing:
    guide: guides/late-secrets.md
    meaning: >-
      A Secret that the cluster needs does not exist. The finding names the field of the spec that refers to it, and the
      supplier that is to deliver it, such as an ExternalSecret, if there is one. In manifests the finding is only
      `info` unless you pass `--complete`. That flag also makes an error of an encryption key, keyfile or certificate
      under a name of your own that nothing supplies. A users Secret under the operator's or the chart's default name
      stays `info`.
    steps:
      - do: Compare the name in the finding with the Secrets that exist. If the spec has a typo, correct the spec.
        run: kubectl get secrets -n NAMESPACE
      - do: >-
          If the finding names a supplier, read why it has not delivered. Do not create the Secret by hand, because the
          supplier may then refuse to take it over.
        run: kubectl describe KIND NAME -n NAMESPACE
      - do: >-
          If the cluster already has data, put the original Secret back. New random passwords or keys would not open
          that data. For a lost users Secret, the Secret `internal-CLUSTER-users` still holds the passwords in use.
      - do: >-
          If the cluster is new and nothing supplies the Secret, create it. The installed functions then wake the
          operator. Without them, this command does so.
        run: psmdb-reconciler fix CLUSTER -n NAMESPACE

  SecretKeyMissing:
    guide: guides/late-secrets.md
    meaning: >-
      A Secret exists but lacks a key that the cluster needs, or its supplier does not declare that key. The finding is
      only `info` for a key of the users Secret that the operator will add by itself, which is so where the namespace is
      not gated and no supplier would remove the key.
    steps:
      - do: List the Secret's keys, and look for a misspelt one. This command shows no values.
        run: kubectl describe secret SECRET -n NAMESPACE
      - do: >-
          Add the key where the Secret comes from. If a supplier writes the Secret, use the patch that the finding
          prints, because a supplier may remove a key that you add by hand.
      - do: >-
          On a running cluster, give a missing `MONGODB_*` key the value that it has in the Secret
          `internal-CLUSTER-users`. Any other value starts a password rotation.

  SecretValueInvalid:
    guide: guides/late-secrets.md
    meaning: >-
      A value in a Secret cannot be used. It is empty, ends in a newline, is not text, holds a control character or a
      byte order mark, or is a YAML number or null. Some values have further rules. The name and password of userAdmin
      must not hold `"` or `\`. Those of the backup user must not hold a space while backups are on, nor any of `@:/?#%`
      before crVersion 1.19. An encryption key must be 32 bytes, as they are or in base64, and a keyfile in use must be
      6 to 1024 base64 characters. Custom users' passwords, storage keys, Vault's tokens and the CA bundles for Vault
      and LDAP are checked too.
    steps:
      - do: >-
          If the finding is about the encryption key or the keyfile of a running cluster, restart nothing and put the
          original back. Do not make a new one.
      - do: >-
          Otherwise correct the value where it comes from, since it is never trimmed for you. A final newline usually
          comes from `echo` without `-n`, or from a YAML block that begins with `|` and not `|-`.
      - do: Check the result. A changed system password starts a rotation, so make the change while no backup runs.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE

  SecretNotInspected:
    guide: guides/check-a-repository.md
    meaning: >-
      In manifests, a value, a Secret's name or a setting is encrypted or holds a placeholder, so `doctor` could not
      judge it. The same is reported for an empty Secret that reflector or replicator fills later. Nothing is known to
      be wrong.
    steps:
      - do: If you can, decrypt or render the manifests as your deployment does, and pipe the result to this command.
        run: psmdb-reconciler doctor -f -
      - do: Otherwise check the live cluster after the apply.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE

  DuplicateUsername:
    guide: guides/late-secrets.md
    meaning: >-
      Two or more system users have the same name in the users Secret. The system users are the accounts with which the
      operator, the backups and the monitoring log in, and each needs a name of its own.
    steps:
      - do: >-
          Give each `MONGODB_*_USER` key that the finding lists a different value, where the Secret comes from. On a
          running cluster, use the names that the Secret `internal-CLUSTER-users` has.
      - do: Check that the logins work.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE --login

  NameInvalid:
    guide: guides/diagnose.md
    meaning: >-
      The spec has a cluster name, a Secret name or a replica set name that Kubernetes would not accept. The finding
      names the field but not its value, because that value may be a password in the wrong place.
    steps:
      - do: >-
          Correct the field. Use only lower-case letters, digits and `-`, with a letter or digit at each end. A Secret's
          name may also hold `.`.
      - do: If the field did hold a password, treat that password as exposed and change it.

  CustomUserNameInvalid:
    guide: guides/diagnose.md
    meaning: >-
      The operator cannot use the name of a user in `spec.users`. Before crVersion 1.23 it builds an annotation's key
      from `CLUSTER-USER-hash`, which may have at most 63 letters, digits, `-`, `_` and `.`. A user with no
      `passwordSecretRef` also needs a name that is valid as a key of a Secret.
    steps:
      - do: >-
          If the finding is about the annotation's key, shorten or simplify the user's name, or raise `crVersion` to
          1.23. Applications must log in with the new name after a rename.
      - do: If the finding is about the key of a Secret, give the user a `passwordSecretRef`, or rename it.

  UsersSecretIsInternal:
    guide: guides/late-secrets.md
    meaning: >-
      The field `secrets.users` names an internal Secret, of this cluster or of another one. An internal Secret,
      `internal-CLUSTER-users`, is the operator's own record of the passwords that MongoDB accepts, and must not be the
      users Secret too.
    steps:
      - do: Do not edit or delete the internal Secret.
      - do: Copy its keys, except those that end in `_ESCAPED`, to a new Secret. Keep every value as it is.
      - do: Set `secrets.users` to the new Secret. The values are equal, so no password changes.

  UnusedUsersSecret:
    guide: guides/pmm.md
    meaning: >-
      The Secret `CLUSTER-secrets`, which the Helm chart fills from your values, holds credentials, but the cluster uses
      another users Secret. The chart points the cluster at its Secret only while its `secrets` value is empty.
    steps:
      - do: If the cluster is not installed yet, set `secrets.users` to `CLUSTER-secrets`.
      - do: >-
          If the cluster runs, make that change only if you mean to rotate all its passwords. Each takes its value from
          that Secret, or a random one where the Secret has none.
      - do: If you only need the PMM credential from it, name that Secret.
        run: kubectl annotate --overwrite psmdb CLUSTER -n NAMESPACE psmdb-reconciler/pmm-secret=CLUSTER-secrets
      - do: An installation then copies the credential, and changes no password. Without one, copy it yourself.
        run: psmdb-reconciler fix CLUSTER -n NAMESPACE

  SharedUsersSecret:
    guide: guides/rotate-passwords.md
    meaning: >-
      Two clusters use the same users Secret. The finding is a warning, and becomes an error where the sharing stops a
      write that was needed.
    steps:
      - do: First copy the Secret, with the same values, under a name that only one of the clusters uses.
      - do: >-
          Then set that cluster's `secrets.users` to the copy. If you do this before the copy exists, the operator may
          generate new passwords.
      - do: >-
          If the clusters share the Secret on purpose, accept the finding with the annotation `psmdb-reconciler/ignore`.

  GeneratedByOperator:
    guide: guides/late-secrets.md
    meaning: >-
      The operator made the users Secret with random passwords, or it made a key or a certificate before your supplier
      delivered one. The finding is an error where the operator's Secret keeps a supplier from writing the users Secret.
    steps:
      - do: If random passwords are what you want, keep a copy of them outside Kubernetes. A recovery kit holds one.
        run: psmdb-reconciler seal CLUSTER -n NAMESPACE --to RECIPIENT --output-file FILE
      - do: >-
          If a supplier was meant to deliver the passwords, let it take the Secret over with the command that the
          finding prints. The operator then rotates to your values.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE
      - do: >-
          If the finding is about an encryption key and the cluster has data, do not replace the key. Put the operator's
          key into your secret manager instead.

  SecretDeletedWithCluster:
    guide: guides/keys.md
    meaning: >-
      The cluster has the finalizer `delete-psmdb-pvc`, which deletes the users Secret and the encryption key together
      with the cluster. Here it would delete a Secret that someone else made, that backups still need, or that another
      cluster uses. Nothing has been deleted yet.
    steps:
      - do: >-
          Before you delete the cluster, save its passwords and keys to a file with this command. The installed functions
          keep in the namespace only what backups need, and their copy of the volumes' key is deleted with the volumes.
        run: psmdb-reconciler seal CLUSTER -n NAMESPACE --to RECIPIENT --output-file FILE
      - do: If another cluster uses the key, copy the Secret and have that cluster name the copy.
      - do: >-
          To keep the Secrets, remove the finalizer from the manifest. The volumes then stay too. To stop the operator
          from making a new users Secret during the teardown, gate the namespace.

  ImmutableUsersSecret:
    guide: guides/rotate-passwords.md
    meaning: >-
      The users Secret has `immutable: true`, and the operator copies that setting to the internal Secret. The finding
      is a warning, and becomes an error where it stops a write that was needed.
    steps:
      - do: Change no password while the finding stands.
      - do: >-
          Kubernetes clears the setting only if a Secret is deleted and made again, and the operator would fill that gap
          with random passwords. So first save the Secret's values, and scale the operator's Deployment to zero. The
          database goes on running.
      - do: >-
          Make the Secret again with the same values and without `immutable`. Do the same for `internal-CLUSTER-users`
          if it is immutable too. Then start the operator again.
      - do: Check that nothing else is reported before you rotate.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE

  SecretOwnedElsewhere:
    guide: guides/secret-managers.md
    meaning: >-
      A write was not made because its object belongs to someone else. Either a supplier or a deployment tool would undo
      the write, or an object of yours has the name that psmdb-reconciler needs for one of its own.
    steps:
      - do: Read which object it is, and who owns it.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE
      - do: If a supplier owns it, make the change at that supplier's source. The finding prints a patch where it can.
      - do: If the name is taken, save what the object holds and see who uses it, before you rename or delete it.

  LeftoverSecrets:
    guide: guides/keys.md
    meaning: >-
      A cluster has been deleted, and its Secrets remain in the namespace. Only `doctor` reports this, under the
      namespace's name.
    steps:
      - do: >-
          See whether the cluster's volumes or backups still exist. Look in its bucket too, since backups there outlive
          their objects.
        run: kubectl get pvc,psmdb-backup -n NAMESPACE
      - do: Keep the Secrets while any of those exist, because the data cannot be opened without them.
      - do: Once nothing needs them, delete the Secrets that the finding lists.

The spec and annotations:
  SettingRefused:
    guide: guides/check-a-repository.md
    meaning: >-
      The spec has a setting that the API server, the operator or a container refuses. The finding names the field and
      the rule that it breaks.
    steps:
      - do: Correct the field as the finding says, in Git if the cluster is deployed from there.
      - do: >-
          If the finding offers one of the `unsafeFlags`, set that only if you accept the risk that its name describes.
      - do: Check the corrected manifest before you apply it.
        run: psmdb-reconciler doctor -f FILE

  SettingIgnored:
    guide: guides/check-a-repository.md
    meaning: >-
      A setting has no effect. Either the operator skips or overrides a field of the spec, and at most says so in its
      log, or a `psmdb-reconciler/` annotation asks for something that does not apply to this cluster.
    steps:
      - do: >-
          If you need the setting, make the change that the finding names. Read it first, since some changes, such as
          turning TLS on, need a pause of the cluster.
      - do: If you do not need it, remove the setting, so that the manifest says what really runs.

  SpecNotUnderstood:
    guide: guides/check-a-repository.md
    meaning: >-
      The spec has a part that this release of psmdb-reconciler cannot judge, such as `replsets[].instances`, or a
      configuration that is too long to be read. An unknown field is reported only if it may add members or name a
      Secret.
    steps:
      - do: Check the spelling of the field that the finding names, since a typo looks the same as a new field.
      - do: If the field is right, upgrade psmdb-reconciler, or check those members and Secrets yourself.
      - do: To accept the gap, name this code in the annotation `psmdb-reconciler/ignore`.

  OperatorVersionUntested:
    guide: guides/diagnose.md
    meaning: >-
      The operator's version is outside the range that this release knows, which is 1.16 to 1.24. It is treated as the
      nearest version in that range.
    steps:
      - do: >-
          Check that the version in the finding is the one that runs. Where the operator's Deployment cannot be seen,
          `crVersion` stands in for it, and you can give the real one.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE --operator-version 1.22.0
      - do: Upgrade whichever of the two programs is older.

  AnnotationInvalid:
    guide: guides/diagnose.md
    meaning: >-
      An annotation with the prefix `psmdb-reconciler/` is unknown, has an invalid value, or contradicts another one. An
      invalid annotation asks for nothing.
    steps:
      - do: >-
          Correct the annotation as the finding says, in Git if the cluster is deployed from there. Once it is valid it
          takes effect, which may start a rotation or restart the pods.
      - do: If you do not want it, remove it.
        run: kubectl annotate psmdb CLUSTER -n NAMESPACE psmdb-reconciler/NAME-

The gate:
  NamespaceNotGated:
    guide: guides/late-secrets.md
    meaning: >-
      The gate does not cover this namespace, or a supplier races the operator for a key, a keyfile or a certificate.
      The gate is the admission policy that stops the operator from generating a Secret that you mean to supply.
    steps:
      - do: >-
          Add the label that the finding names. It is `wait-for-users`, `wait-for-tls` or `wait-for-keys`. Every cluster
          in the namespace then needs that Secret from somewhere.
        run: >-
          kubectl label namespace NAMESPACE psmdb-reconciler/wait-for-users=true --field-manager=flux-client-side-apply
      - do: >-
          No label holds a keyfile, so apply the cluster only once its keyfile exists. A supplier in an earlier Argo CD
          sync wave counts as that, though waves order only the objects of one Application.

  GateNotInstalled:
    guide: guides/late-secrets.md
    meaning: >-
      The gate is not installed, or it has no binding that denies, as when it was installed with `--audit`. Until it is,
      the namespace's labels hold nothing.
    steps:
      - do: If you installed the chart, upgrade the release with `gate.enabled=true` and `gate.audit=false`.
      - do: >-
          If you will not install the chart, install the gate by itself. It holds only the namespaces that you label.
          To install the chart later, replace this gate as the install page shows, and do not just delete it.
        run: psmdb-reconciler gate | kubectl apply -f -

  GateUnsupported:
    guide: guides/late-secrets.md
    meaning: This Kubernetes cluster is older than 1.30, so it cannot run the gate.
    steps:
      - do: Apply each cluster only once its Secrets exist. Use a later sync wave in Argo CD, or `dependsOn` in Flux.
      - do: Install the gate once Kubernetes has been upgraded.

  GateOutdated:
    guide: guides/late-secrets.md
    meaning: >-
      The installed gate comes from the first release of psmdb-reconciler. Wherever it holds TLS Secrets, it also
      refuses the CA and the backup agent's certificate that operator 1.24 must make.
    steps:
      - do: If the finding names a Helm release, upgrade that release with the values that it has.
      - do: >-
          Otherwise run the command that `doctor` prints, which applies the new gate with the old one's settings. If Git
          holds the gate, commit the new one there.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE

  GateMissesOperator:
    guide: guides/late-secrets.md
    meaning: >-
      The operator runs under a service account that the gate does not match, so the gate lets it generate Secrets.
    steps:
      - do: With the chart, add the account that the finding names to the value `gate.operatorServiceAccounts`.
      - do: >-
          Without the chart, apply the gate again with that account. Repeat every other flag that you gave it before,
          because this replaces its settings.
        run: psmdb-reconciler gate --operator-service-account NAMESPACE:NAME | kubectl apply -f -

  GateBlocksVault:
    guide: guides/late-secrets.md
    meaning: >-
      The cluster uses `spec.vault`, so the operator must create the users Secret itself, but the gate has no exemption
      for that Secret.
    steps:
      - do: With the chart, add `NAMESPACE/SECRET` to the value `gate.except`.
      - do: >-
          Without the chart, apply the gate again with the exemption. Repeat every other flag that you gave it before,
          because this replaces its settings.
        run: psmdb-reconciler gate --except NAMESPACE/SECRET | kubectl apply -f -

  GenerationRefused:
    guide: guides/late-secrets.md
    meaning: >-
      The annotation `psmdb-reconciler/generate` asks for random passwords or a random key, but none were made. Data may
      already exist, or the Secret has another source or another use.
    steps:
      - do: >-
          If the cluster has or had data, put the original Secret back. Look in your secret manager, in a recovery kit,
          or in a copy of the namespace.
      - do: >-
          If you meant to start with an empty database, see whether an earlier cluster of this name left volumes. Use
          another name for the new cluster unless you are sure that their data can go.
        run: kubectl get pvc -n NAMESPACE
      - do: If the finding names another reason, such as `users-source`, do as it says.

Secret managers:
  SecretSyncFailed:
    guide: guides/secret-managers.md
    meaning: >-
      The supplier of one of the cluster's Secrets, such as an ExternalSecret, reports an error. The finding shows only
      the part of that error that is known to hold no secret. If the Secret is still complete, the finding is a warning
      and `secret-wait` stays `Ready`, but the cluster's status is `Waiting`.
    steps:
      - do: Read the whole error on the supplier that the finding names.
        run: kubectl describe KIND NAME -n NAMESPACE
      - do: >-
          Correct the supplier, its access to the store, or the entry in the store. Leave the Secret in place, since a
          running cluster still uses it.

  StoreNotAllowed:
    guide: guides/secret-managers.md
    meaning: >-
      The annotation `psmdb-reconciler/users-source` names a store path that this installation does not allow for the
      namespace, or that a rotation may not write. The path was neither read nor written.
    steps:
      - do: If the path is wrong, correct the annotation.
      - do: >-
          If the path is right, have the installation's owner add it to the chart value `allowedStorePaths`, and for
          rotations also to `allowedStoreWrites`. A command takes the flags `--allow-store-path` and
          `--allow-store-write` instead.

  StoreUnavailable:
    guide: guides/secret-managers.md
    meaning: >-
      The store that `users-source` names could not be read. The store is down or denies access, or the secret is absent
      or is not a JSON object. A running database is not affected.
    steps:
      - do: Read the cause in the finding.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE
      - do: >-
          Mend the store, the network path to it, or the rights of the `secret-wait` function. The next sweep reads the
          store again.

  StoreValueInvalid:
    guide: guides/secret-managers.md
    meaning: >-
      The secret that `users-source` names lacks a key or has a value that cannot be used. The users Secret was left as
      it is.
    steps:
      - do: >-
          Correct the keys that the finding names, in the store. Do not edit the users Secret, which is filled from
          there.
      - do: >-
          Wait for the next sweep. If the corrected passwords differ from those in use, they are delivered as a
          rotation.

  StoreBehind:
    guide: guides/rotate-passwords.md
    meaning: >-
      During a rotation by AWS Secrets Manager, the cluster was given the pending version of the secret, while the
      current version still has the old passwords. This is normal for a short time, and becomes an error after ten
      minutes.
    steps:
      - do: See whether the rotation has been proven.
        run: psmdb-reconciler status CLUSTER -n NAMESPACE
      - do: If it has been proven or resumed, make the pending version the current one.
        run: >-
          aws secretsmanager update-secret-version-stage --secret-id ID --version-stage AWSCURRENT --move-to-version-id
          PENDING --remove-from-version-id CURRENT
      - do: If it has failed, follow the steps for that.
        run: psmdb-reconciler explain RotationFailed

Logins and the internal Secret:
  LoginRejected:
    guide: guides/lock-out.md
    meaning: >-
      MongoDB rejects a password that the cluster's Secrets hold. For a system user, that is the password in the
      internal Secret, `internal-CLUSTER-users`. The usual causes are a restore that brought back other passwords, and
      an internal Secret that was edited or deleted. The finding can also be about a custom user of `spec.users`. If the
      operator has not yet noted that user's password as set, the status is `Waiting` for up to five minutes.
    steps:
      - do: >-
          If system users are rejected, act now, because the liveness probe may end mongod about 90 seconds after the
          lock-out began. Never copy passwords into the internal Secret, and never delete it.
      - do: >-
          If the finding says that the values in the users Secret work, record them. This changes no password in
          MongoDB.
        run: psmdb-reconciler fix CLUSTER -n NAMESPACE --login
      - do: >-
          Otherwise, and for a custom user, set MongoDB's passwords to those in your Secrets. The command follows any
          running restore, shows its plan, and asks before it changes anything.
        run: psmdb-reconciler recover CLUSTER -n NAMESPACE --wait 24h
      - do: >-
          If `recover` finds no login that works, name a Secret that has the userAdmin login of the restored data with
          `--from-secret`, or log in with a member's certificate.
        run: psmdb-reconciler recover CLUSTER -n NAMESPACE --with-member-certificate
      - do: Confirm that every login works.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE --login

  LoginUnverified:
    guide: guides/diagnose.md
    meaning: >-
      The logins could not be tried, so it is not known whether they work. A replica set is unreachable or has no
      primary, or the internal Secret or the TLS Secret is absent. The status is `Waiting` in a new cluster's first ten
      minutes, while the operator has yet to make the users, and for a search user that is rejected within a minute of a
      write to the internal Secret. Where `doctor` or `wait` tried the logins unasked, the finding is `info` and the
      cluster is `Unverified`.
    steps:
      - do: See that the cluster's pods run.
        run: kubectl get pods -n NAMESPACE -l app.kubernetes.io/instance=CLUSTER
      - do: >-
          From outside Kubernetes you need the right to port-forward to the pods. Without that right, give a member's
          address.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE --login --host rs0=HOST:27017
      - do: >-
          If the TLS Secret is absent, put the original back. If the internal Secret is absent, see what a recovery
          would do.
        run: psmdb-reconciler recover CLUSTER -n NAMESPACE --dry-run

  RotationPending:
    guide: guides/rotate-passwords.md
    meaning: >-
      The users Secret has other passwords than the internal Secret, and the operator is about to give them to MongoDB.
      This is the normal state for a moment after a password changes.
    steps:
      - do: >-
          Make no second change to the users Secret until the finding is gone. After five minutes it becomes
          `RotationStalled`.
        run: psmdb-reconciler wait CLUSTER -n NAMESPACE

  RotationStalled:
    guide: guides/lock-out.md
    meaning: >-
      The users Secret has other passwords than the internal Secret, and the operator cannot rotate to them, or has not
      done so in five minutes. The operator rotates only while the cluster is ready. The finding names the keys that
      differ, and the obstacle.
    steps:
      - do: >-
          Never copy passwords into `internal-CLUSTER-users`, and do not change the users Secret again. It may hold the
          only copy of a live password.
      - do: See which passwords MongoDB accepts.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE --login
      - do: >-
          If the cluster is not ready, or the rotation stopped halfway, finish it. The command shows its plan and asks.
        run: psmdb-reconciler recover CLUSTER -n NAMESPACE
      - do: >-
          If the cluster is ready, `recover` refuses, because the operator may be rotating. Read in the operator's log
          why it does not.
        run: kubectl logs deployment/OPERATOR -n OPERATOR_NAMESPACE --tail=100
      - do: At an unmanaged site, wait until the main site has rotated, and then record the passwords that work.
        run: psmdb-reconciler fix CLUSTER -n NAMESPACE --login

  UsernameTaken:
    guide: guides/lock-out.md
    meaning: >-
      The users Secret gives a system user a name that another system user has in MongoDB, as when two names are
      swapped.
    steps:
      - do: If you did not mean this, put the former names back in the users Secret.
      - do: >-
          In either case, then set every login to match the users Secret, because the operator's failed tries may have
          changed some.
        run: psmdb-reconciler recover CLUSTER -n NAMESPACE

  StaleInternalSecret:
    guide: guides/late-secrets.md
    meaning: >-
      No database exists yet, but there is an internal Secret whose values differ from the users Secret's. An earlier
      cluster of the same name usually left it.
    steps:
      - do: >-
          If you still have backups of the earlier cluster, save the internal Secret first, because they hold its
          passwords.
      - do: Bring the internal Secret up to date. Mode `auto` does the same by itself.
        run: psmdb-reconciler fix CLUSTER -n NAMESPACE

  InternalSecretDrift:
    guide: guides/lock-out.md
    meaning: >-
      A derived entry of the internal Secret is missing or out of date. It is a URL-escaped copy of a login, whose key
      ends in `_ESCAPED`, or a PMM key.
    steps:
      - do: Repair the entry. Mode `auto` does the same by itself.
        run: psmdb-reconciler fix CLUSTER -n NAMESPACE
      - do: >-
          An escaped copy that holds another password may be the last one that works. It is replaced only once the
          password beside it has logged in, which needs `--login` or the `login` probe.
        run: psmdb-reconciler fix CLUSTER -n NAMESPACE --login

  SidecarCredentialStale:
    guide: guides/backups.md
    meaning: >-
      A backup agent or a PMM client runs with an old password, because it reads its password only when it starts. The
      finding is a warning where that is only possible, and where the sidecar is `logrotate`.
    steps:
      - do: >-
          If the finding is a warning, compare what the containers hold with the internal Secret. This needs the right
          to exec in the pods. The doubt also ends when a container restarts.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE --login
      - do: >-
          Restart only the containers that hold an old password. mongod goes on running, and an agent is not restarted
          during a backup or a restore.
        run: psmdb-reconciler fix CLUSTER -n NAMESPACE

Password rotation:
  RotationDeferred:
    guide: guides/rotate-passwords.md
    meaning: >-
      A rotation has been requested, and waits for a safe moment. The finding names what it waits for, such as a ready
      cluster, the end of a backup, or its window. No password has changed yet.
    steps:
      - do: Wait, or mend what the finding names. The rotation then begins by itself.
      - do: If you no longer want the rotation, withdraw it. If `rotate-every` asked for it, remove that annotation too.
        run: psmdb-reconciler rotate CLUSTER -n NAMESPACE --cancel

  RotationQueued:
    guide: guides/rotate-passwords.md
    meaning: >-
      A rotation has been requested, and waits for its turn or for a canary, which is a cluster with a higher
      `rotation-priority`. The finding names the cluster that it waits for.
    steps:
      - do: Wait. To see how the other rotations stand, list the clusters.
        run: psmdb-reconciler status -A
      - do: To go ahead of the other cluster, resume that one. This gives up the protection of a canary.
        run: psmdb-reconciler rotate OTHER_CLUSTER -n OTHER_NAMESPACE --resume

  RotationInProgress:
    guide: guides/rotate-passwords.md
    meaning: >-
      New passwords are being written, or have been written and are not yet proven. The finding says which step is under
      way.
    steps:
      - do: >-
          Change no password and start no restore until it ends. A rotation of the system users that is not proven ten
          minutes after its write becomes `RotationFailed`.
        run: psmdb-reconciler wait CLUSTER -n NAMESPACE
      - do: If you started it with `rotate` and that command was interrupted, run the same command again.

  RotationNeedsSupplier:
    guide: guides/rotate-passwords.md
    meaning: >-
      A rotation is due and now is a safe moment, but a supplier or a deployment tool writes the users Secret. The new
      passwords must therefore come from you.
    steps:
      - do: At the Secret's source, change all the keys that the finding names in one step.
      - do: Wait until the new passwords have arrived and are proven.
        run: psmdb-reconciler status CLUSTER -n NAMESPACE

  RotationRefused:
    guide: guides/rotate-passwords.md
    meaning: >-
      An annotation asks for a rotation that cannot be made safely, so no password was changed. The finding gives the
      reason. For example, the cluster shares its users Secret, spans sites, or has a sidecar that nothing may restart.
    steps:
      - do: Read the reason, and remove that obstacle. The rotation then goes ahead by itself.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE
      - do: If you do not want the rotation, remove the annotation that the finding names.

  RotationFailed:
    guide: guides/rotate-passwords.md
    meaning: >-
      This cluster's password rotation was not proven, or was undone. Other rotations stay stopped until you resume
      them, even if this cluster's logins start to work.
    steps:
      - do: See the cause, and which logins work.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE --login
      - do: If the operator stopped halfway, finish the rotation.
        run: psmdb-reconciler recover CLUSTER -n NAMESPACE
      - do: >-
          To go back to the old passwords instead, undo it. Where a supplier writes the users Secret, put the old values
          back at its source yourself.
        run: psmdb-reconciler recover CLUSTER -n NAMESPACE --undo-rotation
      - do: Once the logins work and you know the cause, let the other rotations go on.
        run: psmdb-reconciler rotate CLUSTER -n NAMESPACE --resume

  RotationReverted:
    guide: guides/rotate-passwords.md
    meaning: >-
      Passwords that a rotation replaced are back in their Secret, usually because a manifest that still has them was
      applied again. The annotation `rotate-every` waits meanwhile, since the next apply would do the same.
    steps:
      - do: Take the passwords out of the manifest or script that applies the Secret.
      - do: Then rotate again. For a custom user or an application, use the command that the finding prints.
        run: psmdb-reconciler rotate CLUSTER -n NAMESPACE
      - do: >-
          If the cluster has `rotate-every` or `users-source`, resume it instead. That accepts the present passwords,
          and lets the schedule or the store go on.
        run: psmdb-reconciler rotate CLUSTER -n NAMESPACE --resume

  RotationsHalted:
    guide: guides/rotate-passwords.md
    meaning: >-
      This cluster's rotation does not begin, because the rotation of another cluster failed or was undone. The finding
      names that cluster. This cluster's passwords have not changed.
    steps:
      - do: Find out what went wrong on the other cluster, and mend it.
        run: psmdb-reconciler doctor OTHER_CLUSTER -n OTHER_NAMESPACE --login
      - do: >-
          Then resume the other cluster, which lets every waiting rotation go on. If it is in mode `disabled`, take it
          out of that mode first.
        run: psmdb-reconciler rotate OTHER_CLUSTER -n OTHER_NAMESPACE --resume

  RotationOverdue:
    guide: guides/rotate-passwords.md
    meaning: >-
      A rotation could have begun over a day ago and has not, or its passwords were written half an hour ago and nothing
      has judged them. It is also reported for an application's rotation that does not end.
    steps:
      - do: Read what the rotation waits for, in this finding and the others, and mend that.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE
      - do: >-
          If nothing has judged the new passwords, see that the `restore-guard` function runs, or end the rotation with
          the command that the finding prints.
      - do: If the rotation has changed nothing and you no longer want it, withdraw it.
        run: psmdb-reconciler rotate CLUSTER -n NAMESPACE --cancel

Applications:
  RotationBreaksConsumer:
    guide: guides/applications.md
    meaning: >-
      A rotation that has been requested will change, in place, a password that this workload reads. The workload's open
      connections will go on working, and its next ones will fail.
    steps:
      - do: Restart the workload once the rotation has ended.
        run: kubectl rollout restart deployment/WORKLOAD -n NAMESPACE
      - do: >-
          To rotate with no failed request, give the application two users that take turns, with the annotation
          `psmdb-reconciler/applications`.

  ApplicationInvalid:
    guide: guides/applications.md
    meaning: >-
      The annotation `psmdb-reconciler/applications` names two users that cannot take turns. One is missing from
      `spec.users`, the two are not equal, or their passwords are not their own.
    steps:
      - do: If a user's name is misspelt in the annotation, correct it there.
      - do: >-
          Otherwise change `spec.users` as the finding says, with the patch that it prints. The application's Secret is
          kept up to date again from then on.

  BindingOutdated:
    guide: guides/applications.md
    meaning: >-
      An application's Secret, `CLUSTER-app-NAME`, is not complete or not current. It waits for a password that works,
      for a client certificate, or to be written.
    steps:
      - do: Read what the Secret waits for. After a new user has been added, a short wait is normal.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE
      - do: If it is only yet to be written and no functions are installed, write it.
        run: psmdb-reconciler fix CLUSTER -n NAMESPACE
      - do: >-
          If it lacks a client certificate that nobody can sign, supply one in the Secret `CLUSTER-appcert-NAME`, as
          `tls.crt` and `tls.key`.

  ConsumerLagging:
    guide: guides/applications.md
    meaning: >-
      An application's rotation waits, because this workload or client may still hold the user whose password is to be
      replaced. The workload still works.
    steps:
      - do: Restart the workload that the finding names, so that it reads its Secret again. The rotation then goes on.
        run: kubectl rollout restart deployment/WORKLOAD -n NAMESPACE
      - do: >-
          If the finding names a client by its address, find that program and give it the present login from the
          application's Secret.

  ConsumerStale:
    guide: guides/applications.md
    meaning: >-
      A workload or a client holds a password or a client certificate that no longer works. It lives on the connections
      that it opened earlier. The finding is a warning where that is only possible, and the cluster is then
      `Unverified`.
    steps:
      - do: If the workload reads one of the cluster's Secrets, restart it.
        run: kubectl rollout restart deployment/WORKLOAD -n NAMESPACE
      - do: >-
          If it keeps a copy of its own, put the present value there before you restart it. Otherwise the restart turns
          a hidden fault into an outage.
      - do: Check that the servers see no stale client.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE --login

  CaChanged:
    guide: guides/certificates.md
    meaning: >-
      A workload or a client may still trust only a CA that the members no longer use. The `tls` function also reports
      this for the `ssl` Secret, for a day after its CA was swapped in one step.
    steps:
      - do: Save the present CA. The `ssl` Secret has this name unless `secrets.ssl` gives another.
        run: kubectl get secret CLUSTER-ssl -n NAMESPACE -o jsonpath='{.data.ca\.crt}' | base64 -d > ca.crt
      - do: >-
          Give that file to every client that keeps its own copy, also outside this namespace. Then restart the clients.
        run: kubectl rollout restart deployment/WORKLOAD -n NAMESPACE

PMM:
  PmmCredentialMissing:
    guide: guides/pmm.md
    meaning: >-
      PMM is enabled, but the users Secret has no PMM credential and none was found elsewhere. The operator never
      generates one. The database runs, but is not monitored.
    steps:
      - do: >-
          Add the key that the finding names to the users Secret, at its source. It is `PMM_SERVER_TOKEN` for PMM3 and
          `PMM_SERVER_API_KEY` for PMM2. The pods then restart to gain the sidecar.
      - do: If another Secret has the credential, name that one instead.
        run: kubectl annotate --overwrite psmdb CLUSTER -n NAMESPACE psmdb-reconciler/pmm-secret=SECRET
      - do: If you have no token for PMM3, have one made. The command asks for a PMM admin's password.
        run: psmdb-reconciler fix CLUSTER -n NAMESPACE --mint-pmm-token

  PmmCredentialInOtherSecret:
    guide: guides/pmm.md
    meaning: >-
      The PMM credential is in a Secret that the operator does not read, usually `CLUSTER-secrets` from the Helm chart.
      The operator reads only the users Secret that the spec names.
    steps:
      - do: >-
          Copy the PMM keys alone into the users Secret. No password changes, but the pods restart to gain the sidecar.
          Mode `auto`, or the annotation `psmdb-reconciler/pmm-secret`, has the functions do the same.
        run: psmdb-reconciler fix CLUSTER -n NAMESPACE
      - do: Do not point a running cluster at the other Secret, unless you mean to rotate all its passwords.

  PmmCredentialPending:
    guide: guides/pmm.md
    meaning: >-
      The PMM credential has not reached the internal Secret yet, or the users Secret does not exist yet. The operator
      copies the credential only while the cluster is ready and managed.
    steps:
      - do: If the cluster is ready, wait a moment. If the users Secret is absent, see `SecretMissing`.
      - do: If the cluster is unmanaged or stays not ready, copy the credential yourself.
        run: psmdb-reconciler fix CLUSTER -n NAMESPACE

  PmmCredentialInvalid:
    guide: guides/pmm.md
    meaning: >-
      A PMM key in the Secret is empty, stands in quotes, or is otherwise malformed. The finding names the key and its
      fault.
    steps:
      - do: >-
          Correct the value at the Secret's source, or remove the key if you do not use it. Do this before you change
          any password, because an empty API key stops every rotation.
      - do: Check that PMM accepts the credential.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE --login

  PmmVersionMismatch:
    guide: guides/pmm.md
    meaning: >-
      The credential, the client image, the PMM server and the operator are not all made for the same major version of
      PMM.
    steps:
      - do: For a PMM3 server, use `PMM_SERVER_TOKEN`, a 3.x image in `spec.pmm.image`, and operator 1.21 or later.
      - do: >-
          For a PMM2 server, use a 2.x image, and either `PMM_SERVER_API_KEY` or `PMM_SERVER_USER` with
          `PMM_SERVER_PASSWORD`.
      - do: A change of the image restarts the pods. Check the result afterwards.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE --login

  PmmCredentialRejected:
    guide: guides/pmm.md
    meaning: >-
      The PMM server refuses the credential, or the credential lacks the Admin role. It may have expired or been
      revoked.
    steps:
      - do: >-
          Make a new token or API key with the Admin role in PMM, and put it in place of the old one at the Secret's
          source.
      - do: Check that PMM accepts it.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE --login

  PmmMechanismDisabled:
    guide: guides/pmm.md
    meaning: >-
      With TLS on, the PMM sidecar logs in to MongoDB with a mechanism that the setting `authenticationMechanisms`
      leaves out. Before crVersion 1.23 that mechanism is always SCRAM-SHA-1.
    steps:
      - do: >-
          Add the mechanism that the finding names to `setParameter.authenticationMechanisms` in the configuration. This
          restarts the pods.
      - do: From crVersion 1.23 you can instead set `pmm.authenticationMechanism` to a mechanism that is allowed.

  PmmLoginUnquoted:
    guide: guides/pmm.md
    meaning: >-
      The name or the password of clusterMonitor has a character that a shell reads, and the operator puts the value
      into the sidecar's script without quotes.
    steps:
      - do: >-
          At the users Secret's source, change the value to one with no space, quote, backslash, backtick or any of
          `;&|<>()$`. This starts a rotation, so do it while the cluster is ready and no backup runs.
      - do: Once the operator has rotated, restart the sidecars that still hold the old value.
        run: psmdb-reconciler fix CLUSTER -n NAMESPACE

  PmmUnverified:
    guide: guides/pmm.md
    meaning: >-
      The PMM server was not asked about the credential. It could not be reached, its certificate could not be verified,
      or `spec.pmm.serverHost` is not of the form `HOST` or `HOST:PORT`. Monitoring itself may be working.
    steps:
      - do: If `serverHost` has a scheme or a path, remove them.
      - do: >-
          If the server has a self-signed certificate, give its CA, or skip the verification with `--pmm-insecure-tls`.
          The chart's values for these are `pmm.caConfigMap` and `pmm.insecureTls`.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE --login --pmm-ca-file FILE
      - do: Otherwise see that the server can be reached from where the check runs.

Certificates:
  CertManagerOwnerConflict:
    guide: guides/certificates.md
    meaning: >-
      cert-manager controls the Secret `CLUSTER-ca-cert`, and operators 1.16 to 1.21 insist on controlling it too. In
      manifests this is reported where cert-manager's Deployment has `--enable-certificate-owner-ref` and the operator
      is older than 1.22.
    steps:
      - do: Do not delete the Secret or edit its owner, because cert-manager puts both back.
      - do: >-
          Have a certificate issued from psmdb-reconciler's own CA, so that the operator skips the step that fails. The
          operator does not renew that certificate, so run the command again after the date that it prints, or install
          the functions and set the annotation `psmdb-reconciler/tls-issuer` to `builtin`.
        run: psmdb-reconciler fix CLUSTER -n NAMESPACE
      - do: Alternatively, upgrade the operator to 1.22 or later, or run cert-manager without that flag.

  SharedTlsSecret:
    guide: guides/certificates.md
    meaning: >-
      Two clusters name the same TLS Secret, and psmdb-reconciler issued it or is asked to. It is neither issued nor
      renewed while they share it.
    steps:
      - do: If the newer cluster's pods already run, pause that cluster first. This takes it down.
        run: kubectl patch psmdb CLUSTER -n NAMESPACE --type=merge -p '{"spec":{"pause":true}}'
      - do: >-
          Give it names of its own in `secrets.ssl` and `secrets.sslInternal`, and then set `spec.pause` back to
          `false`. Its clients need the new `ca.crt`.

  CertificateInvalid:
    guide: guides/certificates.md
    meaning: >-
      A TLS Secret cannot be used. Its PEM is garbled, or its key, chain, usages or subject is wrong. Or the members do
      not trust the CA of the `ssl` Secret or of the backup agent's certificate. In manifests, the usages, subject and
      issuer of your Certificate are judged in place of its Secret.
    steps:
      - do: >-
          Restart no pod until the finding is gone. If the Secret has just changed, putting the previous one back is the
          quickest cure.
      - do: Read which fault it is, and who can mend it.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE
      - do: >-
          Reissue the certificate under a CA that the members trust. If only the trust is lacking, add its CA to
          `ca.crt` in the `ssl-internal` Secret. Each change to these Secrets restarts the pods.

  PbmCertificateIsAMembers:
    guide: guides/certificates.md
    meaning: >-
      The backup agent's certificate has the same O, OU and DC as the members' certificates, and MongoDB recognises a
      member by those fields.
    steps:
      - do: >-
          Issue a certificate for the agent with `O=PBM`, from a CA that the members trust, and put it in the Secret
          that the finding names.
      - do: >-
          If others could read the old key, move the members to a new CA, because the old certificate stays valid until
          it expires.

  UpgradeNeedsSecret:
    guide: guides/certificates.md
    meaning: >-
      From crVersion 1.24 the backup agent needs a certificate of its own, and this cluster has no usable one. The
      operator makes it only beside an `ssl` Secret that it made itself. The finding is a warning from operator 1.23 on,
      unless psmdb-reconciler is to issue the certificate.
    steps:
      - do: Do not raise `crVersion` to 1.24 yet.
      - do: >-
          If psmdb-reconciler issued the `ssl` Secret and no functions are installed, issue the agent's certificate now.
          This works from operator 1.23 on.
        run: psmdb-reconciler fix CLUSTER -n NAMESPACE
      - do: >-
          If you supply the `ssl` Secret, also supply `CLUSTER-pbm` with `tls.crt` and `tls.key`. The certificate must
          allow client authentication, come from a CA that the members trust, and have a subject that is not a member's.

  CertificateNameMissing:
    guide: guides/certificates.md
    meaning: >-
      The members' certificate does not cover a host name that is in use, or your Certificate object does not ask for
      that name. The finding lists the names.
    steps:
      - do: >-
          If psmdb-reconciler issued the certificate, the `tls` function reissues it by itself in mode `auto`, or with
          the annotation `tls-issuer`. Otherwise, reissue it with this command. A reissue restarts the pods.
        run: psmdb-reconciler fix CLUSTER -n NAMESPACE
      - do: >-
          If the name is a load balancer's or a node's address, first add it to the annotation
          `psmdb-reconciler/tls-extra-names`.
      - do: >-
          If you supply the certificate, reissue it with those names. The operator cannot add names to its own
          certificate, so that case needs a change of issuer.

  CertificateExpiring:
    guide: guides/certificates.md
    meaning: >-
      A certificate or its CA is near its end. The warning comes 30 days ahead. For a certificate from
      psmdb-reconciler's CA or from cert-manager, it comes once a renewal is overdue. Connections still work.
    steps:
      - do: See when it expires, who should renew it, and what holds the renewal back.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE
      - do: If psmdb-reconciler issued it, renew it. A renewal restarts the pods.
        run: psmdb-reconciler fix CLUSTER -n NAMESPACE
      - do: If cert-manager issued it, read why it has not been renewed.
        run: kubectl describe certificate NAME -n NAMESPACE
      - do: >-
          If you supplied it, reissue it under the same CA. A new CA must reach the members and the clients before any
          certificate from it does.

  CertificateExpired:
    guide: guides/certificates.md
    meaning: >-
      A certificate or its CA has expired. Open connections may go on working, so restart no client before the
      certificate has been renewed. As a warning, every CA in a bundle for Vault, LDAP or a backup storage has expired.
    steps:
      - do: See which certificate it is, who should renew it, and what holds the renewal back.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE
      - do: If psmdb-reconciler issued it, renew it. A renewal restarts the pods.
        run: psmdb-reconciler fix CLUSTER -n NAMESPACE
      - do: If cert-manager issued it, read why it has not been renewed.
        run: kubectl describe certificate NAME -n NAMESPACE
      - do: >-
          If you supplied it, reissue it under the same CA. If the CA itself has expired, every client also needs the
          new `ca.crt`.

  CertificateNotIssued:
    guide: guides/certificates.md
    meaning: >-
      A certificate, or a change of issuer, was asked for and cannot be provided safely. Or the Secret that holds
      psmdb-reconciler's CA is gone, so that nothing can renew the certificate. The finding names the obstacle.
    steps:
      - do: >-
          Read the obstacle and remove it. Do not delete a TLS Secret of a running cluster to force a new one, because
          members with different CAs refuse each other.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE
      - do: If the Secret `CLUSTER-reconciler-ca` is gone, put it back from a recovery kit or from another site.
      - do: >-
          If that Secret is lost for good, start a rotation to a new CA. The pods restart at each of its three stages,
          and clients need the new `ca.crt` after the first.
        run: kubectl annotate --overwrite psmdb CLUSTER -n NAMESPACE psmdb-reconciler/rotate-ca=NEW_VALUE

  CaRotationInProgress:
    guide: guides/certificates.md
    meaning: >-
      A rotation of psmdb-reconciler's CA, or a change of issuer, is between two of its three stages. It waits for the
      pods to restart, for a client, or for a hold to be lifted. The finding becomes an error once the wait has passed
      its deadline.
    steps:
      - do: >-
          Read what it waits for. If pods do not come back, mend those first. The stages go on by themselves once the
          obstacle is gone.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE
      - do: Give the clients the present `ca.crt`, which holds both CAs until the last stage.
        run: kubectl get secret CLUSTER-ssl -n NAMESPACE -o jsonpath='{.data.ca\.crt}' | base64 -d > ca.crt
      - do: If no functions are installed, take the next stage each time that the pods have restarted.
        run: psmdb-reconciler fix CLUSTER -n NAMESPACE

  CaRotationHeld:
    guide: guides/certificates.md
    meaning: >-
      psmdb-reconciler's CA has a successor that nobody asked for, usually because the CA is old. The members trust both
      CAs, and keep their certificate until you say that the clients trust the new one. The finding becomes an error
      well before the old CA or the certificate expires.
    steps:
      - do: Save the `ca.crt` of the `ssl` Secret once it holds both CAs, and give it to every client.
        run: kubectl get secret CLUSTER-ssl -n NAMESPACE -o jsonpath='{.data.ca\.crt}' | base64 -d > ca.crt
      - do: >-
          Only then let the rotation go on, with a value that you have not used before. The pods restart twice more. If
          no functions are installed, run `fix` for each stage.
        run: kubectl annotate --overwrite psmdb CLUSTER -n NAMESPACE psmdb-reconciler/rotate-ca=NEW_VALUE

  OtherSitesUnconfirmed:
    guide: guides/sites.md
    meaning: >-
      A rotation of psmdb-reconciler's CA waits for you to confirm that the members at the other sites have reached the
      same stage. This installation cannot see those members.
    steps:
      - do: >-
          Copy the changed Secrets to every other site, as the guide describes, and wait until all the pods there have
          restarted.
      - do: >-
          Then set the annotation `psmdb-reconciler/other-sites-have` with the command that `doctor` prints. If you set
          it too early, the next stage cuts those members off.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE

  NotFromMainSite:
    guide: guides/sites.md
    meaning: >-
      This site is unmanaged, but its CA or its keyfile was made here and not copied from the main site. The finding is
      a warning for a copy that the local operator still counts as its own, and may therefore replace.
    steps:
      - do: >-
          Copy the Secret that the finding names from the main site, as the guide describes. Use `kubectl replace` and
          not `kubectl apply`, which would leave the local cluster as the Secret's owner.
      - do: If the main site has no such Secret, as may be so for `ssl-internal`, delete it here.

  LeftoverCa:
    guide: guides/certificates.md
    meaning: >-
      The `ssl` Secret trusts a CA that is named like one of psmdb-reconciler's. That CA is not in the Secret
      `CLUSTER-reconciler-ca`, and psmdb-reconciler has no record of adding it.
    steps:
      - do: See whether members at another site, or any client's certificate, still use that CA. If they do, leave it.
      - do: >-
          Otherwise save a copy of the Secret, and remove that certificate from its `ca.crt`. The change restarts the
          pods.

  CaFormattingDiffers:
    guide: guides/certificates.md
    meaning: >-
      The operator's CA Secret and one of the members' TLS Secrets hold the same CA in different bytes, for example with
      and without a final newline.
    steps:
      - do: >-
          Store `ca.crt` in the CA Secret exactly as it is in the other Secret, with the same final newline. The finding
          names both Secrets.
      - do: Check that the finding is gone.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE

  LeftoverOldSecret:
    guide: guides/certificates.md
    meaning: >-
      A Secret whose name ends in `-old` remains from a certificate change by the operator, or a change of issuer has
      left objects that nothing uses. Beside an `ssl` Secret that you supplied, the finding is only `info`: the operator
      makes such a copy when your Secret arrives during its pass, and does not read it.
    steps:
      - do: If the operator is changing certificates now, wait a few minutes, because it needs the copy until then.
      - do: If the Secret stays, save it. The file holds a private key.
        run: kubectl get secret SECRET -n NAMESPACE -o yaml > saved.yaml
      - do: Then delete it.
        run: kubectl delete secret SECRET -n NAMESPACE

Lost and replaced keys:
  EncryptionKeyLost:
    guide: guides/keys.md
    meaning: >-
      The Secret with the key for encryption at rest is absent or lacks the key, while volumes exist that were written
      with it. Each running mongod still has the key in memory.
    steps:
      - do: Restart nothing, and do not resume a paused cluster. Do not create a new key.
      - do: >-
          If the finding names a kept copy, put that back. Where a supplier delivers the Secret, put the key back at its
          source instead.
        run: psmdb-reconciler fix CLUSTER -n NAMESPACE
      - do: >-
          If no copy was kept, find the original in your secret manager, in a recovery kit or in a copy of the
          namespace. Put its `encryption-key` back into the Secret.
      - do: >-
          If the original is gone for good, take a logical backup now, while mongod still runs, and restore it into a
          new cluster.

  EncryptionKeyReplaced:
    guide: guides/keys.md
    meaning: >-
      The Secret holds another encryption key than the one that the volumes were written with. The operator makes a new
      key whenever the Secret is absent, even beside data. Each running mongod still has the original in memory.
    steps:
      - do: Restart nothing, and do not resume a paused cluster.
      - do: >-
          If the finding names a kept copy, put that back. The key that it replaces is kept too. If the namespace has
          `protect-keys`, first run the command that the finding prints.
        run: psmdb-reconciler fix CLUSTER -n NAMESPACE
      - do: >-
          If no copy was kept, find the original in your secret manager, in a recovery kit or in a copy of the
          namespace. Save the present key, which a newer member's volume may need, and then put the original
          `encryption-key` back.
      - do: >-
          If the original is gone for good, take a logical backup now, while mongod still runs, and restore it into a
          new cluster.

  EncryptionKeyUnproven:
    guide: guides/keys.md
    meaning: >-
      The encryption key's Secret was written after the volumes, and not every mongod has started with it since. The key
      may well be the right one, because Kubernetes records when a Secret was last written and not when a value changed.
    steps:
      - do: Restart nothing until you have compared the key with your own copy of the original.
      - do: If the two are the same, say so. Writes that restart the members then go on.
        run: psmdb-reconciler fix CLUSTER -n NAMESPACE --accept-key
      - do: If they differ, put the original back.
        run: psmdb-reconciler explain EncryptionKeyReplaced

  EncryptionKeyUnprotected:
    guide: guides/keys.md
    meaning: >-
      Nothing stops someone from changing or deleting the encryption key, because the namespace lacks the label
      `protect-keys`. The finding is a warning where the label is set and has no effect: no installed gate knows it, or
      the key still has the annotation `allow-removal`.
    steps:
      - do: Keep a copy of the key outside this Kubernetes cluster.
        run: psmdb-reconciler seal CLUSTER -n NAMESPACE --to RECIPIENT --output-file FILE
      - do: Install or upgrade the gate, and label the namespace.
        run: kubectl label namespace NAMESPACE psmdb-reconciler/protect-keys=true --field-manager=flux-client-side-apply
      - do: If the key is annotated `allow-removal`, remove the annotation once the Secret holds the right key.
        run: kubectl annotate secret SECRET -n NAMESPACE psmdb-reconciler/allow-removal-

  TeardownHeld:
    guide: guides/keys.md
    meaning: >-
      A cluster is being deleted, and the label `protect-keys` stops its finalizer from deleting the encryption key.
      Only `doctor` reports this.
    steps:
      - do: Save the key if any physical backup needs it. Keep the file private.
        run: kubectl get secret SECRET -n NAMESPACE -o yaml > key.yaml
      - do: Then allow the deletion. The operator deletes the key and finishes the teardown.
        run: kubectl annotate secret SECRET -n NAMESPACE psmdb-reconciler/allow-removal=true

  KeyfileLost:
    guide: guides/keys.md
    meaning: >-
      The Secret with the keyfile is absent, while members run that use it. The keyfile is the shared secret by which
      members recognise each other.
    steps:
      - do: Restart no pod. Put the original Secret back, from your secret manager or a recovery kit.
      - do: If the original is lost, pause the cluster. This takes the database down, but loses no data.
        run: kubectl patch psmdb CLUSTER -n NAMESPACE --type=merge -p '{"spec":{"pause":true}}'
      - do: >-
          Once all its pods are gone, resume it, so that every member starts with the same new keyfile. A keyfile that
          you supply must exist again first.
        run: kubectl patch psmdb CLUSTER -n NAMESPACE --type=merge -p '{"spec":{"pause":false}}'

  KeyfileReplaced:
    guide: guides/keys.md
    meaning: >-
      The operator made a new keyfile after the members had started with another one. The keyfile is the shared secret
      by which members recognise each other.
    steps:
      - do: Restart no single pod. Put the original Secret back, from your secret manager or a recovery kit.
      - do: If the original is lost, pause the cluster. This takes the database down, but loses no data.
        run: kubectl patch psmdb CLUSTER -n NAMESPACE --type=merge -p '{"spec":{"pause":true}}'
      - do: Once all its pods are gone, resume it, so that every member starts with the new keyfile.
        run: kubectl patch psmdb CLUSTER -n NAMESPACE --type=merge -p '{"spec":{"pause":false}}'

  CertificateLost:
    guide: guides/keys.md
    meaning: >-
      The `ssl` Secret is absent while members run. The cluster is `Blocked` if you supplied that Secret. It is only
      `Waiting` if the Secret was not yours, or if an issuer will make it again.
    steps:
      - do: Restart no pod. If `secrets.ssl` has just changed, check it for a typo.
      - do: >-
          Put the original Secret back, or let its issuer make it again. If it comes back with another CA, every client
          needs the new `ca.crt`.
      - do: To stop the operator from putting its own certificate in the place of yours, gate the namespace.
        run: kubectl label namespace NAMESPACE psmdb-reconciler/wait-for-tls=true --field-manager=flux-client-side-apply

  CertificateReplaced:
    guide: guides/keys.md
    meaning: >-
      The operator has put a certificate from a CA of its own in the place of one that you supplied, or of one from the
      built-in CA. The finding is a warning where it is not known that you supplied one, or where the members have
      left the built-in CA by restarting. The `tls` function also warns ahead of time for operator 1.16.0, which
      replaces your certificate once an `ssl-internal` Secret exists.
    steps:
      - do: If the operator is 1.16.0, upgrade it to 1.16.1 or later, or it will do this again.
      - do: >-
          To go back, you need a copy of the original Secret, which a recovery kit has. First gate the namespace, so
          that the operator makes no further certificate.
        run: kubectl label namespace NAMESPACE psmdb-reconciler/wait-for-tls=true --field-manager=flux-client-side-apply
      - do: Where cert-manager runs, delete the operator's Certificates, or it will overwrite the original.
        run: kubectl delete certificate CLUSTER-ssl CLUSTER-ssl-internal -n NAMESPACE --ignore-not-found
      - do: >-
          Delete the operator's `ssl` Secret, and the `ssl-internal` Secret too unless you supplied that one. Then
          create the original from your copy. The change restarts the pods.
      - do: >-
          If you have no copy, but do have the Secret `CLUSTER-reconciler-ca`, pause the cluster, which takes downtime.
          Once the pods are gone, gate and delete as above, set `tls-issuer` to `builtin`, run `fix`, and resume. The
          new certificate is from the CA that the clients trust.
      - do: >-
          To keep the operator's certificate instead, give every client the new `ca.crt`, and see that every member
          restarts. Then remove `tls-issuer`, and save a copy of any Secret `CLUSTER-reconciler-ca` and delete it.
      - do: If the earlier certificate was your own, also clear the record of it.
        run: psmdb-reconciler forget CLUSTER -n NAMESPACE

Backups:
  StorageSettingIgnored:
    guide: guides/backups.md
    meaning: >-
      The operator drops a setting of a backup storage. It does not pass on `AWS_SESSION_TOKEN`, and it ignores
      `serverSideEncryption` on a storage that has no `credentialsSecret`.
    steps:
      - do: In place of a temporary key with a session token, use a lasting key or the pods' IAM role.
      - do: >-
          For server-side encryption, name a `credentialsSecret` on the storage, or turn encryption on for the bucket
          itself.

  StorageCredentialStale:
    guide: guides/backups.md
    meaning: >-
      The backup agents, or older backups, hold another storage key than the storage's Secret does. They do not read the
      Secret: the operator copies the key into MongoDB, and each backup takes a further copy. The same is reported for a
      changed `SSE_CUSTOMER_KEY`. Before a restore, the finding is a warning if the keys were not compared.
    steps:
      - do: Do not revoke the old storage key until the finding is gone.
      - do: >-
          Give the agents and the older backups the new key. The command does not act during a backup or a restore, and
          takes over a minute.
        run: psmdb-reconciler fix CLUSTER -n NAMESPACE
      - do: >-
          If `SSE_CUSTOMER_KEY` has changed, put the old value back, because each backup needs the key that it was taken
          with. `fix` leaves that case alone.

  StorageUnusable:
    guide: guides/backups.md
    meaning: >-
      A backup agent has the key that the Secret holds, but cannot use the main storage. The finding quotes the agent's
      error.
    steps:
      - do: Read the whole error in the agent's log.
        run: >-
          kubectl logs -n NAMESPACE -l app.kubernetes.io/instance=CLUSTER,app.kubernetes.io/component=mongod -c
          backup-agent --tail=50
      - do: Correct the key, its rights, or the storage's bucket, region or endpoint.
      - do: If you changed the key, make sure that it reaches the agents.
        run: psmdb-reconciler fix CLUSTER -n NAMESPACE

  BackupFailed:
    guide: guides/backups.md
    meaning: >-
      The last backup to a storage failed, and the finding quotes its error. The function stays `Ready`, but the
      cluster's status is `Waiting` until a later backup to that storage succeeds.
    steps:
      - do: Read the whole error.
        run: kubectl describe psmdb-backup BACKUP -n NAMESPACE
      - do: >-
          Mend the cause. `doctor` names the common ones, such as a changed storage key, an agent with an old password,
          or a Lease that an earlier backup left behind.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE --login
      - do: Take a new backup by creating a PerconaServerMongoDBBackup, and see that it becomes `ready`.
        run: kubectl get psmdb-backup -n NAMESPACE

  BackupStuck:
    guide: guides/backups.md
    meaning: >-
      A Backup has waited to start for 30 minutes, or has run for 24 hours, and it holds up the others. The cluster's
      status is `Waiting`.
    steps:
      - do: See in the agents' logs whether the backup is still at work. If it is, let it finish.
        run: >-
          kubectl logs -n NAMESPACE -l app.kubernetes.io/instance=CLUSTER,app.kubernetes.io/component=mongod -c
          backup-agent --tail=50
      - do: If the cluster is not ready, mend that first, because the operator starts a backup only on a ready cluster.
      - do: >-
          Otherwise run the command that `doctor` prints for this case. It deletes the Backup, removes its finalizers,
          or deletes a Lease that an earlier backup left behind.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE

  BackupOverdue:
    guide: guides/backups.md
    meaning: >-
      A backup task's storage has had no good backup for longer than the task's schedule allows. The cluster's status is
      `Waiting` until any backup to that storage succeeds.
    steps:
      - do: Take a backup now, with the command that `doctor` prints.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE
      - do: If that backup works, read in the operator's log why the task does not run. If it fails, see `BackupFailed`.
        run: kubectl logs deployment/OPERATOR -n OPERATOR_NAMESPACE --tail=100

  NeverBackedUp:
    guide: guides/backups.md
    meaning: The cluster has a backup storage and is over 24 hours old, but no Backup of it has succeeded or is running.
    steps:
      - do: Take the first backup now, with the command that `doctor` prints.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE
      - do: Add an enabled task to `backup.tasks`, so that backups go on by schedule.

  BackupAgentMismatch:
    guide: guides/backups.md
    meaning: >-
      The backup agent's version is not the one that the operator was built for. It is older than the agent of the
      cluster's `crVersion`, or newer than the agent of the running operator.
    steps:
      - do: >-
          Set `backup.image` to the image in `deploy/cr.yaml` of the operator release that the finding names. The change
          restarts the pods, so make it while no backup runs.
      - do: Take a new backup afterwards, and check it.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE --backup BACKUP

  BackupDamaged:
    guide: guides/backups.md
    meaning: >-
      An object of this backup is missing, cut short or changed in its bucket, although the Backup says `ready`. The
      same is reported for a backup that was taken at another `endpointUrl` and is not at the present one.
    steps:
      - do: Do not restore this backup.
      - do: Take a new backup now, with the command that `doctor` prints.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE
      - do: >-
          If you need the damaged backup, put its objects back from the bucket's earlier versions, and then verify all
          of it.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE --backup BACKUP --read-all
      - do: Find out what changed the objects, such as a lifecycle rule or another cluster with the same prefix.

  BackupUnverified:
    guide: guides/backups.md
    meaning: >-
      A backup, or a part of it, was not checked in its bucket. Nothing is known to be wrong with it. The finding is
      `info` when it comes from the routine probe, and makes the status `Unknown` when you asked with `doctor --backup`.
    steps:
      - do: >-
          Check the backup from a machine that reaches the storage. If the storage has another address from there, add
          `--bucket-endpoint`.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE --backup BACKUP
      - do: If the finding says that a part was not read, read all of it. This downloads the whole backup.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE --backup BACKUP --read-all

  SharedBackupPath:
    guide: guides/backups.md
    meaning: Another cluster writes its backups to the same bucket and prefix as this one.
    steps:
      - do: Give each cluster's storage a `prefix` of its own, and then take a new backup of each.
      - do: Until then, delete no backup there, and check whose a backup is before you restore it.
      - do: >-
          To restore another cluster's backup on purpose, use a `backupSource` in the Restore, and not a shared storage.

  CredentialsKept:
    guide: guides/keys.md
    meaning: >-
      Earlier passwords or keys are kept in the namespace because backups may need them, or recoveries have left Secrets
      there. This is a notice and not a fault, and only `doctor` reports it.
    steps:
      - do: You need do nothing now. The installed functions remove each kept generation once no backup needs it.
      - do: >-
          A Secret that a recovery left is yours to delete, unless the chart value `restoreGuard.deleteRecoverySecrets`
          is set. Delete it only once the cluster is ready and no backup needs its passwords.

  CredentialsNotKept:
    guide: guides/keys.md
    meaning: >-
      A password or a key that a backup needs changed before it could be kept. The finding is a warning where the Secret
      that keeps them is full or unreadable, so that nothing more is kept.
    steps:
      - do: >-
          See what a restore of that backup would take. If you still have the values that the finding names, keep them
          yourself. A logical backup needs only its SSE key.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE --backup BACKUP
      - do: Take a new backup, whose passwords and keys are the present ones.
      - do: >-
          If the Secret is full, delete the backups that you no longer need. If it is unreadable, save what it holds and
          then delete it.

  KitStale:
    guide: guides/lost-cluster.md
    meaning: >-
      The recovery kit beside the newest backup is missing or out of date, or the functions cannot reach its bucket. A
      recovery kit is the encrypted file with the manifest, passwords and keys that a backup needs.
    steps:
      - do: Write a kit yourself for the meantime, and keep it outside Kubernetes.
        run: psmdb-reconciler seal CLUSTER -n NAMESPACE --to RECIPIENT --output-file FILE
      - do: >-
          See why the functions could not write theirs, in this finding or in a `WriteFailed` beside it, and mend that.
          They then renew the kit by themselves.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE

Restores:
  BackupNotRestorable:
    guide: guides/restore.md
    meaning: >-
      This backup cannot be restored into this cluster. The backup is absent or not ready, its storage is gone or has
      moved, the cluster has no backup agents or is unmanaged, or the operator is too old for it. Before operator 1.23,
      a running backup is an obstacle too. `doctor --backup` also reports an agent that does not suit the backup, a
      replica set that the cluster lacks, and an oplog that does not reach `--time`.
    steps:
      - do: Do not create the Restore yet. Remove the obstacle that the finding names, or choose another backup.
        run: kubectl get psmdb-backup -n NAMESPACE
      - do: Ask again, and go on once the backup fits.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE --backup BACKUP

  BackupNeedsAnotherKey:
    guide: guides/restore.md
    meaning: >-
      The backup was taken with another encryption key or SSE key than the cluster has now. The finding is a warning
      where the backup's key is not known.
    steps:
      - do: Do not restore the backup into this cluster, and never change the encryption key of a cluster that has data.
      - do: >-
          If the finding is a warning, compare the cluster's key with the one that was in use when the backup was taken.
      - do: >-
          If the keys differ, restore into a new cluster that has the backup's key. The finding says where that key is
          kept. From a recovery kit, this command writes the manifests of such a cluster. That cluster uses the same
          bucket and prefix, so pause the present one before you apply them.
        run: psmdb-reconciler unseal URL --identity KEY_FILE --backup BACKUP -n OTHER_NAMESPACE --output-file FILE

  BackupPredatesPasswords:
    guide: guides/restore.md
    meaning: >-
      The backup, or the point in time, has other passwords than the cluster has now, for a system user or a custom
      user. The finding is an error before a restore, and `info` if the annotation `after-restore` will cure it. It is a
      warning if the backup's passwords are not known, if no restore is planned, or if the operator may begin the
      restore a second time.
    steps:
      - do: If no restore is planned, take a new backup, which holds the present passwords.
      - do: >-
          If a Restore has been created, run this at once and leave it running. It follows the restore to its end, and
          then sets the passwords back to those in your Secrets.
        run: psmdb-reconciler recover CLUSTER -n NAMESPACE --wait 24h
      - do: >-
          Before you create a Restore, ask what it will take. If no login of that time is known, `recover` needs
          `--from-secret` or `--with-member-certificate`.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE --backup BACKUP

  RestoreRunning:
    guide: guides/restore.md
    meaning: A restore into this cluster has not finished. Nothing is known to be wrong.
    steps:
      - do: Change no password, and restart no pod, until the restore has ended.
        run: kubectl get psmdb-restore -n NAMESPACE
      - do: >-
          If the backup may hold other passwords than the cluster, run this now and leave it running. It changes no
          password where none differs.
        run: psmdb-reconciler recover CLUSTER -n NAMESPACE --wait 24h

  RestoreFailed:
    guide: guides/restore.md
    meaning: >-
      The last Restore failed or was rejected. The finding is an error if the backup agents had begun, because data may
      then be missing. Otherwise it is a warning, the data is unchanged, and the cluster's status is `Waiting`.
    steps:
      - do: >-
          If the agents had begun, stop the applications from writing, since the data may be incomplete and another
          restore replaces it.
      - do: Read the whole error.
        run: kubectl describe psmdb-restore RESTORE -n NAMESPACE
      - do: Mend the cause, check that the backup fits, and create a new Restore.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE --backup BACKUP
      - do: If you will not restore again, delete the failed Restore, which ends the finding.
        run: kubectl delete psmdb-restore RESTORE -n NAMESPACE

  RestoreStuck:
    guide: guides/restore.md
    meaning: >-
      A Restore is not running an hour after it was created, or still runs after 24 hours. It is reported at once if the
      operator began the restore and can no longer log in to follow it, as when a restore to a point in time changes the
      backup user's password.
    steps:
      - do: >-
          If the finding says that the operator can no longer log in, run this at once and leave it running. Do not set
          the backup user's password by hand, because the operator would then restore a second time.
        run: psmdb-reconciler recover CLUSTER -n NAMESPACE --wait 24h
      - do: Otherwise see in the agents' logs whether the restore is still at work. If it is, let it finish.
        run: >-
          kubectl logs -n NAMESPACE -l app.kubernetes.io/instance=CLUSTER,app.kubernetes.io/component=mongod -c
          backup-agent --tail=50
      - do: >-
          If it is not, run the command that `doctor` prints. It deletes the Restore, or removes an annotation of the
          operator's that holds it back.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE

  RecoveryFailed:
    guide: guides/restore.md
    meaning: >-
      The annotation `psmdb-reconciler/after-restore` asks the functions to set the passwords again after a restore, and
      they have not done so. They found no way in, cannot follow the restore, or cannot act because they are read-only
      or run without the `login` probe.
    steps:
      - do: If a restore has run or is running, recover the logins yourself, at once.
        run: psmdb-reconciler recover CLUSTER -n NAMESPACE --wait 24h
      - do: >-
          If that finds no login that works, name a Secret that has the userAdmin login of the restored data with
          `--from-secret`, or log in with a member's certificate.
        run: psmdb-reconciler recover CLUSTER -n NAMESPACE --with-member-certificate
      - do: >-
          If the functions cannot act, turn the `login` probe on and `readOnly` off, or remove the annotation and run
          `recover` after each restore.

The operator:
  OperatorError:
    guide: guides/troubleshooting.md
    meaning: >-
      The operator reports the state `error` for this cluster, and no other error finding explains its message. The
      finding quotes the part of the message that is known to hold no secret. Like the other findings about the
      operator, it counts toward the cluster's status and is in no function's state. In JSON and in metrics its function
      is `operator`.
    steps:
      - do: Read the whole message, and look it up in the guide.
        run: kubectl get psmdb CLUSTER -n NAMESPACE -o jsonpath='{.status.message}'
      - do: If it says that authentication failed, try the logins at once, and follow `LoginRejected`.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE --login
      - do: Otherwise read the operator's log.
        run: kubectl logs deployment/OPERATOR -n OPERATOR_NAMESPACE --tail=100

  OperatorNotReady:
    guide: guides/troubleshooting.md
    meaning: >-
      The operator reports the cluster as initializing, stopping or paused, has reported no state yet, or has not acted
      on the latest spec. The finding is `info`, since this is normal during a start or a change. It becomes an error
      when a cluster that is neither ready nor paused has had no change of status for 30 minutes.
    steps:
      - do: >-
          If the cluster was just created or changed, wait for it. A paused cluster stays so until you unset
          `spec.pause`.
        run: psmdb-reconciler wait CLUSTER -n NAMESPACE
      - do: If it stays not ready, look for pods that are pending or keep restarting.
        run: kubectl get pods -n NAMESPACE -l app.kubernetes.io/instance=CLUSTER
      - do: Read the operator's log.
        run: kubectl logs deployment/OPERATOR -n OPERATOR_NAMESPACE --tail=100

  OperatorNotRunning:
    guide: guides/troubleshooting.md
    meaning: >-
      The operator's Deployment is scaled to zero, or has no ready pod. Database pods that already run go on running.
      This is found only where that Deployment may be read.
    steps:
      - do: See why the operator has no pod. The finding names its Deployment and namespace.
        run: kubectl describe deployment OPERATOR -n OPERATOR_NAMESPACE
      - do: >-
          If it is scaled to zero, ask whether someone stopped it on purpose. Then start it, in Git if it is deployed
          from there.
        run: kubectl scale --replicas=1 deployment OPERATOR -n OPERATOR_NAMESPACE

Checks and repairs that did not finish:
  WriteDeferred:
    guide: guides/diagnose.md
    meaning: >-
      A write is not safe yet, or has been made and does not show yet. It waits for a rotation, a backup, a restore or a
      restart of the pods to end, for the cluster to be ready, or for a login to be proven. The finding is an error
      where the write could lose an encryption key.
    steps:
      - do: Read what the write waits for. Do not make it by hand, since that would take the risk that it avoids.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE
      - do: >-
          If it waits for something that ends by itself, wait. The functions then make the write. Without them, run this
          again.
        run: psmdb-reconciler fix CLUSTER -n NAMESPACE
      - do: >-
          If it waits for a rotation that does not end, see `RotationStalled`. If it is an error, restart nothing and do
          as the finding says.

  NotRendered:
    guide: guides/check-a-repository.md
    meaning: >-
      A kustomization, a Helm release or an Argo CD Application in the input deploys a cluster, but could not be
      rendered. The finding says why.
    steps:
      - do: If the finding names a program that is not installed, install it and run `doctor` again.
      - do: >-
          Otherwise render it yourself, with the command that the finding gives or with your own tool, and pipe the
          result to this command.
        run: psmdb-reconciler doctor -f -
      - do: To pass over a file that you check in another way, name it with `--exclude`.

  NotReported:
    guide: guides/diagnose.md
    meaning: >-
      `status` found that a function has recorded nothing on this cluster, has not checked the latest spec, or had no
      room in its state for the cause. In a function's own state, this code says that its probes are yet to answer.
    steps:
      - do: Check the cluster directly. This needs no installed function.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE
      - do: >-
          If the functions should serve this cluster, see that their pod runs, that they serve its namespace, that they
          are not read-only, and that the cluster's mode is not `disabled`.
        run: kubectl get pods -A -l app.kubernetes.io/name=psmdb-reconciler

  ReadFailed:
    guide: guides/diagnose.md
    meaning: >-
      An object or a file could not be read, so it was not checked. The cause is a missing right, a failed connection,
      or a file that cannot be parsed. The cluster itself may be healthy.
    steps:
      - do: >-
          If the finding says that access was refused, see whether you have the right. For a finding that a function
          recorded, it is the function's service account that lacks it.
        run: kubectl auth can-i get secrets -n NAMESPACE
      - do: Grant the right that the finding names. `docs/reference/security.md` lists what each part needs.
      - do: >-
          If the finding names a connection or a context, check those. If it names a file, correct the file or leave it
          out with `--exclude`.

  WriteFailed:
    guide: guides/diagnose.md
    meaning: >-
      A function tried a repair, and the API server, MongoDB, a store or a bucket refused it or could not be reached.
      The finding names the write and the answer.
    steps:
      - do: Read the answer.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE
      - do: >-
          Grant the function the right that it lacks, or change the admission policy or quota that refuses the write.
          The function tries again by itself.
      - do: If the repair cannot wait, make it with your own rights. The command shows its plan and asks.
        run: psmdb-reconciler fix CLUSTER -n NAMESPACE

  WriteNotConverging:
    guide: guides/troubleshooting.md
    meaning: >-
      A function made the same write three times and it is needed again, so the function has stopped making it. As a
      warning, in logs and metrics only, this code says that another installation keeps replacing the function's state.
    steps:
      - do: >-
          Find what else writes the object, such as a GitOps tool or another controller. Its name is among the managers
          in `managedFields`. For a Secret, this command shows them without the values.
        run: kubectl get secret SECRET -n NAMESPACE -o jsonpath='{.metadata.managedFields[*].manager}'
      - do: Stop that writer, or make the same change at its source. Then make the write once more.
        run: psmdb-reconciler fix CLUSTER -n NAMESPACE
      - do: For the warning, see that only one installation serves the namespace.

  ProofExpired:
    guide: guides/monitoring.md
    meaning: >-
      A function has stopped checking this cluster. `doctor` reports this when a recorded proof of a login, a PMM
      credential or a store expired over 15 minutes ago. `status` reports it when a state has not been renewed for twice
      the recheck interval.
    steps:
      - do: Check the cluster directly, since its recorded status is out of date.
        run: psmdb-reconciler doctor CLUSTER -n NAMESPACE --login
      - do: See that the functions run, and read their log.
        run: kubectl get pods -A -l app.kubernetes.io/name=psmdb-reconciler
      - do: If you have uninstalled them, remove what they recorded.
        run: psmdb-reconciler forget CLUSTER -n NAMESPACE

  InternalError:
    guide: guides/diagnose.md
    meaning: >-
      One of psmdb-reconciler's checks crashed, which is a fault in this program and not in your cluster. The other
      checks still ran, and what this one had found earlier is kept.
    steps:
      - do: Treat the part that the check covers as unknown, and read the other findings as usual.
      - do: >-
          Please report the fault, with the place in the code that the finding gives and the version. Neither holds a
          secret.
        run: psmdb-reconciler --version
