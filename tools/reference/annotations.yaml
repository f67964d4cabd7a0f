# The words of docs/reference/annotations.md. The names and the accepted values come from the code's grammar.

introduction: |-
  Every name on this page has the prefix `psmdb-reconciler/`. [Concepts](../concepts.md) defines the terms.

  At its next run, Flux removes what `kubectl annotate` and `kubectl label` have set on an object that it applies. Put these annotations and labels in Git, or add `--field-manager=flux-client-side-apply` to the command.

about a cluster's: >-
  You set these on the PerconaServerMongoDB. An unknown or invalid one is reported as `AnnotationInvalid`, and asks for
  nothing. Four of them fall back to their most cautious value instead, as their entries say.

on a cluster:
  mode:
    meaning: >-
      Says how much the functions may do unasked. In `manual` they report, keep the encryption key and what backups
      need, and do only what another annotation asks. In `auto` they also repair. In `disabled` they leave the cluster
      alone. Without the annotation, the setting `--default-mode` decides. An invalid value counts as `manual`.
    example: auto
    see: reference/functions.md
  generate:
    meaning: >-
      Has random passwords, a random encryption key, or both made for a new cluster, although its namespace is gated.
      The value `both` is the same as `users,keys`. Nothing is generated beside existing data.
    example: users,keys
    see: guides/late-secrets.md
  users-source:
    meaning: Has the users Secret filled from this secret in a store. The installation must allow the path.
    example: vault://secret/db/mdb
    see: guides/secret-managers.md
  pmm-secret:
    meaning: Has the PMM credential copied from this Secret into the users Secret. No other key is copied.
    example: mdb-secrets
    see: guides/pmm.md
  tls-issuer:
    meaning: >-
      Has the `ssl` Secret issued by psmdb-reconciler's own CA, which is called `builtin`, or by an issuer of
      cert-manager.
    example: ClusterIssuer/company
    see: guides/certificates.md
  tls-extra-names:
    meaning: Adds these names to the certificate that psmdb-reconciler issues or requests.
    example: mongo.example.com,192.0.2.10
    see: reference/certificates.md
  rotate-ca:
    meaning: >-
      Rotates psmdb-reconciler's CA, or lets a held rotation go on. Each new value is acted on once.
    example: 2027-01
    see: guides/certificates.md
  rotate-ca-hold:
    meaning: >-
      Stops a CA's rotation, or a change of issuer, after a stage. `trust` stops it once both CAs are trusted, and
      `issue` once the members have the new certificate. An invalid value counts as `trust`.
    example: trust
    see: reference/certificates.md
  publish-ca:
    meaning: With `true`, the members' CAs are kept for clients in the ConfigMap `CLUSTER-ca-bundle`.
    example: "true"
    see: reference/certificates.md
  change-issuer:
    meaning: With `true`, a running cluster is moved in stages to the issuer that `tls-issuer` names. This is done once.
    example: "true"
    see: guides/certificates.md
  rotate-passwords:
    meaning: Rotates the passwords of the system users, once for each new value.
    example: 2027-01
    see: guides/rotate-passwords.md
  rotate-every:
    meaning: >-
      Rotates the passwords of the system users whenever they reach this age. Passwords that are already older are
      rotated at once.
    example: 90d
    see: guides/rotate-passwords.md
  rotate-custom-users:
    meaning: Beside `rotate-passwords` or `rotate-every`, also rotates the passwords of these custom users, in place.
    example: reporting,audit
    see: reference/rotation.md
  applications:
    meaning: >-
      For each application, keeps one Secret, `CLUSTER-app-NAME`, behind which two users of `spec.users` take turns.
    example: orders=orders_a+orders_b
    see: guides/applications.md
  rotate-applications:
    meaning: Beside `rotate-passwords` or `rotate-every`, also rotates these applications.
    example: orders
    see: guides/applications.md
  application-grace:
    meaning: >-
      Says how long an application's old login goes on working after its last holder has gone. It is 10 minutes by
      default. An invalid value counts as `30d`.
    example: 1h
    see: reference/applications.md
  rotation-window:
    meaning: >-
      Lets password rotations begin only in this window. The time zone is UTC if you leave it out. An invalid window
      never opens.
    example: 0 2 * * 6 for 3h Europe/Berlin
    see: reference/rotation.md
  rotation-priority:
    meaning: >-
      Orders the rotations of several clusters. It is 0 by default. A cluster with a higher number is a canary, which
      the others wait for.
    example: "10"
    see: reference/rotation.md
  keep-credentials:
    meaning: >-
      With `false`, no copy is kept of the backups' passwords and keys, nor of the volumes' encryption key. With `true`,
      the command `fix` keeps the backups' passwords and keys too, as the installed functions do by default.
    example: "false"
    see: reference/keys.md
  after-restore:
    meaning: Has the functions follow each restore, and then set the passwords back to those in your Secrets.
    example: recover
    see: guides/restore.md
  other-sites-have:
    meaning: >-
      In a cluster that spans sites, confirms that the other sites have reached a stage of the CA's rotation, so that it
      goes on. The finding `OtherSitesUnconfirmed` prints the value.
    example: trust-0a1b2c3d
    see: guides/sites.md
  ignore:
    meaning: |-
      Accepts findings. `CODE` takes all findings with that code, and `CODE/NAME` only those about the object of that name. The reason is required. An ignored finding stays visible, but counts toward no status, exit code, health check or alert. If any entry is invalid, nothing is ignored.

      These codes cannot be ignored: {never_ignored}.
    example: SharedUsersSecret=one team, one password, SecretMissing/s3=the bucket comes in March
    see: reference/functions.md

Labels on a namespace:
  wait-for-users: >-
    With `"true"`, [the gate](gate.md) stops the operator from generating a users Secret, or any of its ten `MONGODB_*`
    keys, in this namespace.
  wait-for-tls: >-
    With `"true"`, the gate stops the operator from signing the members' certificates, and from asking cert-manager for
    them.
  wait-for-keys: With `"true"`, the gate stops the operator from generating an encryption key.
  protect-keys: >-
    With `"true"`, the gate refuses everyone the deletion of a Secret that has an `encryption-key`, and any change to
    that value. See [Keys](keys.md).

Annotations on a Secret:
  allow-removal: >-
    With `"true"`, this one Secret may be changed or deleted in spite of `protect-keys`. Remove the annotation
    afterwards.

about those written: >-
  Do not set or edit these. [Stored formats](formats.md) describes the fields of the records among them.

written:
  state.FUNCTION: [The cluster, "That function's status, findings and proofs. The command `forget` removes these."]
  woken-at: [The cluster, "A time, whose change wakes the operator and the functions."]
  rotation: ["The cluster, and the Secret `CLUSTER-reconciler-rotation`", The record of the password rotations.]
  holders: [The Lease `psmdb-reconciler-rotations`, The clusters whose turn it is to rotate.]
  keys: [The Secret `CLUSTER-reconciler-key`, The record of which encryption key each volume was written with.]
  recovery-of: [The Secrets in which a recovery or a rotation keeps passwords, The cluster's name.]
  binding: [An application's Secret, The record of that Secret's last revisions.]
  rotated-for: [The CA Secret and the `ssl` Secret, The last value of `rotate-ca` that was acted on.]
  answered: [The CA Secret and the `ssl` Secret, "The last 20 such values, so that one which Git puts back starts nothing."]
  may-leave: [The CA Secret, The serial number of the CA that a person asked the members to leave.]
  authorities: [The `ssl` Secret, The serial numbers of the CAs that psmdb-reconciler put in its `ca.crt`.]
  has-member-hosts: [The Certificate that requests the `ssl` Secret, A mark that the members' hosts are among its names.]
  issuer-change: [The `ssl` Secret, The stage of a change of issuer.]
  issuer-change-cas: [The `ssl` Secret, The CAs that the change of issuer has met.]
  issuer-change-to: [The `ssl` Secret, The CAs of the new issuer.]
  changed-to: [The Secret `CLUSTER-reconciler-issuer`, The issuer to which `change-issuer` has moved the cluster.]
  notifications: [A supplier that a webhook refreshed, "A mark for each of the last 20 notifications, so that a repeated one does nothing."]
  gate-settings: [The gate's admission policy, The settings with which the gate was made.]
  cluster: [A label on the objects that the `tls` function makes, The cluster's name.]
  step: [A label on the manifests that `unseal` writes, "`cluster` or `restore`, by which you apply them in order."]
  kept-for: [A label on the Secrets that an earlier release kept for each backup, "A mark by which they are found. It is still read, and no longer written."]
  backup-destination: [Those same Secrets, "The backup's place in its bucket. It is still read, and no longer written."]
  holds: [Those same Secrets, "Which parts the Secret holds. It is still read, and no longer written."]
