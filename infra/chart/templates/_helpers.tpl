{{- define "reconciler.name" -}}
{{- $release := .Release.Name -}}
{{- ternary $release (print $release "-psmdb-reconciler") (contains "psmdb-reconciler" $release) | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{- define "reconciler.functions" -}}
secret-wait internal-sync pmm-enable tls restore-guard
{{- end }}

{{/* Joined by commas; empty for every namespace, and for a selector. */}}
{{- define "reconciler.namespaces" -}}
{{- if gt (list .Values.allNamespaces .Values.namespaces .Values.namespaceSelector | compact | len) 1 }}
  {{- fail "set only one of namespaces, namespaceSelector and allNamespaces" }}
{{- end -}}
{{- if not (or .Values.allNamespaces .Values.namespaceSelector) }}{{ .Values.namespaces | default (list .Release.Namespace) | join "," }}{{ end -}}
{{- end }}

{{/* As KEY=VALUE, joined by commas. */}}
{{- define "reconciler.namespaceSelector" -}}
{{- $pairs := list }}
{{- range $key, $value := .Values.namespaceSelector }}{{ $pairs = append $pairs (print $key "=" $value) }}{{ end }}
{{- join "," $pairs }}
{{- end }}

{{- define "reconciler.brokerSink" -}}
--sink={{ .Values.knative.brokerIngress }}/{{ .Release.Namespace }}/{{ include "reconciler.name" . }}
{{- end }}

{{- define "reconciler.labels" -}}
app.kubernetes.io/name: psmdb-reconciler
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* (list $ SUFFIX) */}}
{{- define "reconciler.metadata" -}}
{{- $root := first . -}}
name: {{ include "reconciler.name" $root }}{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "reconciler.labels" $root | nindent 2 }}
{{- end }}

{{- define "reconciler.settings" -}}
{{- /* The schema's own error would quote the value, which may be the secret key. */}}
{{- range .Values.sealTo }}
{{- if not (regexMatch "^age1[0-9a-z]{58}$" .) }}{{ fail "sealTo takes age public keys, which begin with age1" }}{{ end }}
{{- end }}
{{- $settings := dict
  "NAMESPACE" (include "reconciler.namespaces" .)
  "NAMESPACE_SELECTOR" (include "reconciler.namespaceSelector" .)
  "DEFAULT_MODE" .Values.defaultMode
  "READ_ONLY" .Values.readOnly
  "PROBES" (.Values.probes | join "," | default "none")
  "RECHECK_SECONDS" (int .Values.recheckSeconds)
  "OPERATOR_VERSION" .Values.operatorVersion
  "ALLOW_STORE_PATH" (join "," .Values.allowedStorePaths)
  "ALLOW_STORE_WRITE" (join "," .Values.allowedStoreWrites)
  "ALLOW_CLOUD_IDENTITY" (join "," .Values.allowedCloudIdentity)
  "SEAL_TO" (join "," .Values.sealTo)
  "MAX_ROTATIONS" (int .Values.maxRotations)
  "ROTATION_NAMESPACE" .Release.Namespace
  "ROTATION_GROUP_LABEL" .Values.rotationGroupLabel
  "VAULT_ADDRESS" .Values.vault.address
  "VAULT_ROLE" .Values.vault.role
  "VAULT_AUTH_MOUNT" .Values.vault.authMount
  "PMM_CA_FILE" (ternary "/etc/pmm/ca.crt" "" (ne .Values.pmm.caConfigMap ""))
  "PMM_INSECURE_TLS" .Values.pmm.insecureTls
  "MONGODB_INSECURE_TLS" .Values.mongodb.insecureTls
  "DELETE_RECOVERY_SECRETS" (.Values.restoreGuard).deleteRecoverySecrets
  "REFRESH_STORAGE_CREDENTIALS" (.Values.restoreGuard).refreshStorageCredentials
  "RESTART_SIDECARS" (.Values.restoreGuard).restartSidecars }}
{{- if or (eq .Values.transport "eventbridge") .forwards }}{{ $settings = pick $settings "NAMESPACE" "NAMESPACE_SELECTOR" }}{{ end }}
{{- range $name, $value := $settings }}
{{- if $value }}
- {name: PSMDB_RECONCILER_{{ $name }}, value: {{ $value | quote }}}
{{- end }}
{{- end }}
{{- if .Values.vault.caConfigMap }}
- {name: VAULT_CACERT, value: /etc/vault/ca.crt}
{{- end }}
{{- with .Values.eventbridge.region }}
- {name: AWS_DEFAULT_REGION, value: {{ quote . }}}
{{- end }}
{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "reconciler.webhookSettings" -}}
{{- with .Values.webhooks }}
{{- if not (or .existingSecret .googleEmail) }}{{ fail "webhooks needs existingSecret, or googleEmail and googleAudience" }}{{ end }}
- {name: PSMDB_RECONCILER_GOOGLE_AUDIENCE, value: {{ quote .googleAudience }}}
- {name: PSMDB_RECONCILER_GOOGLE_EMAIL, value: {{ quote .googleEmail }}}
{{- if .existingSecret }}
{{- range list "azure" "doppler" "infisical" "standard" }}
- name: PSMDB_RECONCILER_{{ upper . }}_SECRET
  valueFrom:
    secretKeyRef: {name: {{ quote $.Values.webhooks.existingSecret }}, key: {{ . }}-secret, optional: true}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* A pod that suits both a Deployment and a Knative Service. Without "account" it gets no token. */}}
{{- define "reconciler.pod" -}}
{{- $values := .root.Values -}}
{{- $mounts := list (dict "name" "tmp" "mountPath" "/scratch") -}}
{{- /* In memory: a login probe briefly keeps the TLS key here. */ -}}
{{- $volumes := list (dict "name" "tmp" "emptyDir" (dict "medium" "Memory" "sizeLimit" "16Mi")) -}}
{{- if .account -}}
  {{- range $server := list "pmm" "vault" -}}
    {{- with (get $values $server).caConfigMap -}}
      {{- $mounts = append $mounts (dict "name" (print $server "-ca") "mountPath" (print "/etc/" $server) "readOnly" true) -}}
      {{- $volumes = append $volumes (dict "name" (print $server "-ca") "configMap" (dict "name" .)) -}}
    {{- end -}}
  {{- end -}}
  {{- $mounts = concat $mounts ($values.extraVolumeMounts | default list) -}}
  {{- $volumes = concat $volumes ($values.extraVolumes | default list) -}}
{{- end -}}
{{- if .account -}}
serviceAccountName: {{ .account }}
{{- else -}}
automountServiceAccountToken: false
{{- end }}
{{- /* A Service named psmdb-reconciler would inject PSMDB_RECONCILER_PORT. */}}
enableServiceLinks: false
{{- /* Only those that are set: Knative refuses most of them until a feature flag allows it. */}}
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
containers:
  - name: psmdb-reconciler
    image: "{{ $values.image.repository }}:{{ $values.image.tag | default .root.Chart.AppVersion }}{{ with $values.image.digest }}@{{ . }}{{ end }}"
    imagePullPolicy: {{ $values.image.pullPolicy }}
    args: {{ concat .args (list "--host=0.0.0.0" "--port=8080" (print "--log-level=" $values.logLevel)) | toJson }}
    env:
      - {name: TMPDIR, value: /scratch}
      {{- .env | trim | nindent 6 }}
    ports: [{name: http1, containerPort: 8080}]
    readinessProbe: {httpGet: {path: /readyz, port: 8080}}
    livenessProbe: {httpGet: {path: /healthz, port: 8080}, timeoutSeconds: 5, failureThreshold: 6}
    resources: {{ toJson $values.resources }}
    securityContext:
      runAsNonRoot: true
      readOnlyRootFilesystem: true
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
      seccompProfile: {type: RuntimeDefault}
    volumeMounts: {{ toJson $mounts }}
volumes: {{ toJson $volumes }}
{{- end }}

{{/* (list $ COMPONENT ANNOTATIONS). Ours win, since selectors and scaling rest on them. */}}
{{- define "reconciler.podMetadata" -}}
{{- $root := first . -}}
{{- $labels := set (include "reconciler.labels" $root | fromYaml) "app.kubernetes.io/component" (index . 1) -}}
labels: {{ merge $labels ($root.Values.podLabels | default dict) | toJson }}
{{- with merge (last .) ($root.Values.podAnnotations | default dict) }}
annotations: {{ toJson . }}
{{- end }}
{{- end }}

{{/* Not empty where the functions must not scale to zero. A pod that is gone has no metrics, so no alert could fire. */}}
{{- define "reconciler.staysUp" -}}
{{- if or .Values.knative.minScale .Values.metrics.podMonitor .Values.metrics.prometheusRule }}true{{ end -}}
{{- end }}
