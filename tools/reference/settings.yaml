# The words of docs/reference/settings.md that are neither a flag's help text nor a comment in values.yaml.

introduction: >-
  Each setting of an installation is a flag of `run`, `serve` or `forward`, and also an environment variable. A flag
  wins over its variable. With the Helm chart you set a chart value instead, and on AWS Lambda the stack's
  parameters set the variables. A setting that takes a list may be repeated or joined by commas. What one cluster asks for goes in its
  [annotations](annotations.md).

about the chart: >-
  These values of `infra/chart` have no flag of their own. The chart's schema rejects a value that it does not know, so
  a typo stops the install.

about other commands: >-
  The commands that a person runs read these variables in place of their flags. [Commands](commands.md) says what each
  flag means.

chart values of flags:
  --all-namespaces: allNamespaces
  --namespace: namespaces
  --namespace-selector: namespaceSelector
  --log-level: logLevel
  --sweep-seconds: sweepSeconds
  --default-mode: defaultMode
  --read-only: readOnly
  --probes: probes
  --recheck-seconds: recheckSeconds
  --allow-store-path: allowedStorePaths
  --allow-store-write: allowedStoreWrites
  --vault-address: vault.address
  --vault-role: vault.role
  --vault-auth-mount: vault.authMount
  --max-rotations: maxRotations
  --rotation-group-label: rotationGroupLabel
  --delete-recovery-secrets: restoreGuard.deleteRecoverySecrets
  --refresh-storage-credentials: restoreGuard.refreshStorageCredentials
  --restart-sidecars: restoreGuard.restartSidecars
  --allow-cloud-identity: allowedCloudIdentity
  --seal-to: sealTo
  --operator-version: operatorVersion
  --mongodb-insecure-tls: mongodb.insecureTls
  --pmm-ca-file: pmm.caConfigMap
  --pmm-insecure-tls: pmm.insecureTls
  --google-email: webhooks.googleEmail
  --google-audience: webhooks.googleAudience

notes on flags:
  --all-namespaces: The chart then grants ClusterRoles that can read every Secret.
  --namespace: >-
    Without it, the program serves every namespace. The chart serves only the release's own namespace by default. It
    makes Roles in each namespace that you list, so those must exist.
  --namespace-selector: >-
    With the chart, each such namespace also needs the RoleBindings that the chart's notes print.
  --host: The health checks, the metrics and the events are served there. The chart sets it to `0.0.0.0`.
  --default-mode: The annotation [`mode`](annotations.md#mode) describes the modes.
  --read-only: The chart's Roles then grant no write either. It does not turn the gate off.
  --probes: "[The functions](functions.md) says when each probe is made."
  --allow-store-path: See [Secret managers](secret-managers.md).
  --max-rotations: The most is 50. See [Password rotation](rotation.md).
  --rotation-namespace: The chart sets it to the release's namespace.
  --delete-recovery-secrets: The chart value also grants that right.
  --refresh-storage-credentials: The chart value also grants that right.
  --restart-sidecars: The chart value also grants that right.
  --allow-cloud-identity: See [Backups](backups.md).
  --seal-to: See [Recovery kits](recovery-kits.md).
  --operator-version: >-
    Set it where the operator runs in a namespace that is not served. The operator's service account is then not seen
    either, so check the gate with `doctor`.
  --pmm-ca-file: The chart value names a ConfigMap in the release's namespace that holds the CA as `ca.crt`.
  --azure-secret: &in-a-secret The chart reads it from the Secret that `webhooks.existingSecret` names.
  --doppler-secret: *in-a-secret
  --infisical-secret: *in-a-secret
  --standard-secret: *in-a-secret

# These stand in place of the comment in values.yaml, where that has none or one that needs its neighbours.
meanings of chart values:
  transport: >-
    How the functions run. `embedded` is [one Deployment](../install/deployment.md), `knative` is
    [a Service for each function](../install/knative.md), and `eventbridge` is the forwarder alone, for
    [AWS Lambda](../install/aws.md).
  image.repository: The image's repository. No image is published, so build one from `infra/Dockerfile`.
  image.tag: The image's tag. If it is empty, the chart's version is used.
  image.digest: A digest of the form `sha256:...`, which pins the image whatever its tag.
  image.pullPolicy: When the kubelet pulls the image.
  imagePullSecrets: The Secrets with which the image is pulled.
  vault.caConfigMap: >-
    For a Vault with a certificate of its own CA, a ConfigMap in the release's namespace that holds that CA as `ca.crt`.
  tls.changeIssuer: >-
    Let the `tls` function delete Secrets, because a change of issuer ends by deleting the operator's `ssl-internal`.
  gate.enabled: >-
    Install [the gate](gate.md), which then holds the labelled namespaces. There is one gate in a Kubernetes cluster, so
    turn this off in a second release, and before Kubernetes 1.30.
  gate.operatorServiceAccounts: >-
    The service accounts that the gate holds, each as `NAMESPACE:NAME`, in which `*` and `?` are wildcards.
  gate.namespaces: The namespaces that are gated even without a label. `*` and `?` are wildcards.
  gate.waitFor: What the gate holds in the namespaces of `gate.namespaces`. It is any of `users`, `tls` and `keys`.
  gate.except: The Secrets that the operator may write all the same, each as `NAMESPACE/SECRET`.
  restrictOwnWrites: >-
    Install an admission policy that lets the functions change only their own annotations on a cluster. `auto` follows
    `gate.enabled`. See [Security](security.md).
  networkPolicy.enabled: >-
    Let only the webhook receiver and the peers in `networkPolicy.allowFrom` connect to the pods. The receiver itself
    stays open to all.
  networkPolicy.allowFrom: >-
    The NetworkPolicy peers that may connect, such as Prometheus. With Knative, add Serving and its gateway.
  networkPolicy.egress: >-
    NetworkPolicy rules that limit the way out. An empty list allows everything. Allow DNS, the API server and what the
    probes contact, the backup storages included.
  serviceAccount.annotations: >-
    Annotations for every service account but the webhook receiver's, as IRSA or Workload Identity needs them.
  serviceAccount.functionAnnotations: >-
    With Knative, annotations for one function's account alone, as in `{secret-wait: {KEY: VALUE}}`.
  webhooks.enabled: >-
    Run the receiver of [secret managers' notifications](secret-managers.md). With `eventbridge` the receiver is a
    Lambda instead.
  webhooks.existingSecret: >-
    A Secret with the senders' credentials, under any of the keys `azure-secret`, `doppler-secret`, `infisical-secret`
    and `standard-secret`.
  knative.brokerClass: The class of the Broker. If it is empty, Knative's default class is used.
  knative.brokerIngress: The Broker's address is this value, followed by `/NAMESPACE/NAME`.
  knative.retry: How many times the Broker tries a failed delivery again.
  knative.backoffDelay: The delay from which the waits between those tries are reckoned, as an ISO 8601 duration.
  knative.deadLetterSink: >-
    The Knative destination for events that could not be delivered. If it is empty, a Service is installed that logs
    them.
  knative.sweepSchedule: >-
    The cron schedule of the sweep. If it is empty, the sweep runs every five minutes, or each minute where the
    functions do not scale to zero.
  knative.minScale: >-
    The least number of pods for each function. It counts as 1 while `metrics.podMonitor` or `metrics.prometheusRule`
    is on.
  eventbridge.bus: The name of the EventBridge bus to which the forwarder sends. That transport requires it.
  eventbridge.region: The AWS region of that bus.
  eventbridge.groupPrefix: >-
    Each function's Role is bound to the group `PREFIX:FUNCTION`, to which `serverless.yml` maps its IAM role.
  resources.requests: The resources that each container requests.
  resources.limits: The limits of each container.
  extraEnv: Further variables, for every pod but the webhook receiver and the dead-letter log.
  extraVolumes: Further volumes, for the same pods.
  extraVolumeMounts: Further mounts of volumes, for the same pods.
  podAnnotations: Annotations for every pod.
  podLabels: Labels for every pod.
  nodeSelector: The node selector of every pod. With Knative it needs a feature flag of Serving.
  tolerations: The tolerations of every pod. With Knative they need a feature flag of Serving.
  affinity: The affinity of every pod. With Knative it needs a feature flag of Serving.
  priorityClassName: The priority class of every pod. With Knative it needs a feature flag of Serving.

Variables on AWS Lambda:
  PSMDB_RECONCILER_EKS_CLUSTER: The name of the EKS cluster, to which the Lambdas log in with their IAM roles.
  PSMDB_RECONCILER_EKS_ENDPOINT: The address of that cluster's API server, in place of the one that EKS reports.
  PSMDB_RECONCILER_EKS_CA_FILE: A file with the CA of that API server, which goes with the address.
  PSMDB_RECONCILER_WEBHOOK_SECRET_ID: The secret in Secrets Manager that holds the webhook senders' credentials.
  PSMDB_RECONCILER_METRICS_NAMESPACE: The CloudWatch namespace of the metrics. It is `psmdb-reconciler` by default.

Other variables:
  PSMDB_RECONCILER_PMM_ADMIN_PASSWORD: The PMM admin's password for `fix --mint-pmm-token`, which otherwise asks for it.
  KUBECONFIG: The kubeconfig, as for kubectl.
  VAULT_TOKEN: The token for Vault, which is used where `--vault-role` is not set.
  VAULT_CACERT: A file with the CA of Vault's certificate.
  VAULT_NAMESPACE: The namespace in Vault.
  NO_COLOR: Any value turns colour off in a terminal.
