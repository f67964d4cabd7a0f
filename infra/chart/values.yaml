# embedded: one Deployment. knative: a Service per function. eventbridge: the forwarder alone, for Lambda.
transport: embedded

# Build it from infra/Dockerfile. The tag defaults to the chart's appVersion.
image:
  repository: psmdb-reconciler
  tag: ""
  # sha256:..., which then decides what is pulled.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The namespaces to serve, each through Roles of its own. They must exist. Empty means the release's.
namespaces: []
# Or those with these labels, as they come and go. Each needs RoleBindings, which the chart's notes print.
namespaceSelector: {}
# Serve every namespace, through ClusterRoles that can read every Secret.
allNamespaces: false

# For clusters with no psmdb-reconciler/mode annotation: manual, auto or disabled.
defaultMode: manual
# Write nothing. The Roles then grant no write either.
readOnly: false
# What may be asked outside Kubernetes.
probes: [login, pmm, store, bucket]
sweepSeconds: 60
# How old the proof of a login or a PMM credential may grow.
recheckSeconds: 900
logLevel: info
# Set it where the operator runs in a namespace that is not served; otherwise crVersion stands in for it.
operatorVersion: ""

# What psmdb-reconciler/users-source may name, such as vault://secret/{namespace}/*. Empty allows nothing.
allowedStorePaths: []
# Of those, what a rotation may write.
allowedStoreWrites: []
# How many clusters may rotate their passwords at once. 0 counts as 1. Deliveries from a store take turns too.
maxRotations: 0
# A label of namespaces. Those with different values of it neither wait for nor halt each other's rotations.
rotationGroupLabel: ""
# Backup storages with no key that restore-guard may reach with its own cloud identity, such as
# s3://backups/{namespace}/*. Empty allows none.
allowedCloudIdentity: []
# age public keys. With any, a recovery kit that they open is kept beside each backup.
sealTo: []
vault:
  address: ""
  role: ""
  authMount: kubernetes
  # A ConfigMap in the release's namespace with Vault's CA as ca.crt.
  caConfigMap: ""
pmm:
  # A ConfigMap in the release's namespace with the PMM server's CA as ca.crt.
  caConfigMap: ""
  insecureTls: false
mongodb:
  insecureTls: false
tls:
  # Let the tls function delete Secrets: a change of issuer ends by deleting the operator's ssl-internal.
  changeIssuer: false
# Each grants restore-guard a further right. It uses the last two for clusters in mode auto.
restoreGuard:
  # Delete Secrets, to remove those that recoveries have left once they have served.
  deleteRecoverySecrets: false
  # Patch a cluster's status, to give the backup agents a changed storage key.
  refreshStorageCredentials: false
  # Exec in pods, to compare a sidecar's password and to restart it, as a rotation needs where PMM is on.
  restartSidecars: false

gate:
  # There is one gate per Kubernetes cluster: turn it off in a second release, and before Kubernetes 1.30.
  enabled: true
  # Refuse nothing: only warn, and mark the request in the audit log.
  audit: false
  # NAMESPACE:NAME, with * and ? as wildcards.
  operatorServiceAccounts: ["*:*percona-server-mongodb-operator", "*:*psmdb-operator"]
  # Gated even without a label; * and ? are wildcards.
  namespaces: []
  waitFor: [users]
  # NAMESPACE/SECRET that the operator may write all the same.
  except: []

# An admission policy that lets our accounts change only our annotations on a cluster. auto follows gate.enabled.
restrictOwnWrites: auto

networkPolicy:
  enabled: false
  # NetworkPolicy peers that may connect: Prometheus, and with knative, Serving and its gateway.
  allowFrom: []
  # NetworkPolicy egress rules. Empty allows all.
  egress: []

serviceAccount:
  # For every account but the webhook receiver's, as for IRSA or Workload Identity.
  annotations: {}
  # With knative, for one account only: {secret-wait: {KEY: VALUE}}.
  functionAnnotations: {}

# The receiver of secret managers' notifications. With eventbridge it is a Lambda instead.
webhooks:
  enabled: false
  # A Secret with any of: azure-secret, doppler-secret, infisical-secret, standard-secret.
  existingSecret: ""
  googleAudience: ""
  googleEmail: ""

knative:
  brokerClass: ""
  # The Broker's address is this, then /NAMESPACE/NAME.
  brokerIngress: http://broker-ingress.knative-eventing.svc
  retry: 8
  backoffDelay: PT0.5S
  # A Knative destination. Empty installs a Service that logs each dead letter.
  deadLetterSink: {}
  # Empty is every five minutes, or each minute where the functions do not scale to zero.
  sweepSchedule: ""
  # The functions stay at 1 while either switch under metrics is on.
  minScale: 0

eventbridge:
  bus: ""
  region: ""
  # Each function's Role is bound to the group PREFIX:FUNCTION, which serverless.yml maps its IAM role to.
  groupPrefix: psmdb-reconciler

metrics:
  # Install a PodMonitor, so that Prometheus scrapes the metrics. It needs the Prometheus Operator's CRDs.
  podMonitor: false
  # How often the PodMonitor has the metrics scraped. A longer interval delays the page for a lock-out.
  scrapeSeconds: 10
  # Install the alerts as a PrometheusRule. It needs the Prometheus Operator's CRDs.
  prometheusRule: false
  # The web address of your copy of docs/reference/alerts.md. Each alert's runbook_url is this and its own section.
  runbookUrl: ""
  # Labels for the PodMonitor and the PrometheusRule, such as the one by which your Prometheus selects them.
  labels: {}
  # Install the Grafana dashboard, as a ConfigMap that Grafana's sidecar loads.
  dashboard: false
  # The labels by which the sidecar finds that ConfigMap. Empty means grafana_dashboard: "1".
  dashboardLabels: {}
  # Annotations for that ConfigMap, such as the one from which the sidecar takes the dashboard's folder.
  dashboardAnnotations: {}

resources:
  requests: {cpu: 20m, memory: 128Mi}
  limits: {memory: 512Mi}
# For every container but the webhook receiver's.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
# For every pod. With knative, the last four each need a feature flag of Serving.
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
