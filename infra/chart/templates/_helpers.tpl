{{- define "reconciler.name" -}}
{{- $release := .Release.Name -}}
{{- ternary $release (print $release "-psmdb-reconciler") (contains "psmdb-reconciler" $release) | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{- define "reconciler.functions" -}}
secret-wait internal-sync pmm-enable tls restore-guard
{{- end }}

{{/* Joined by commas; empty for every namespace. */}}
{{- define "reconciler.namespaces" -}}
{{- if and .Values.allNamespaces .Values.namespaces }}{{ fail "set namespaces or allNamespaces, not both" }}{{ end -}}
{{- if not .Values.allNamespaces }}{{ .Values.namespaces | default (list .Release.Namespace) | join "," }}{{ end -}}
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
{{- $settings := dict
  "NAMESPACE" (include "reconciler.namespaces" .)
  "DEFAULT_MODE" .Values.defaultMode
  "READ_ONLY" .Values.readOnly
  "PROBES" (.Values.probes | join "," | default "none")
  "RECHECK_SECONDS" (int .Values.recheckSeconds)
  "OPERATOR_VERSION" .Values.operatorVersion
  "ALLOW_STORE_PATH" (join "," .Values.allowedStorePaths)
  "VAULT_ADDRESS" .Values.vault.address
  "VAULT_ROLE" .Values.vault.role
  "VAULT_AUTH_MOUNT" .Values.vault.authMount
  "PMM_CA_FILE" (ternary "/etc/pmm/ca.crt" "" (ne .Values.pmm.caConfigMap ""))
  "PMM_INSECURE_TLS" .Values.pmm.insecureTls
  "MONGODB_INSECURE_TLS" .Values.mongodb.insecureTls
  "REFRESH_STORAGE_CREDENTIALS" (.Values.restoreGuard).refreshStorageCredentials
  "RESTART_SIDECARS" (.Values.restoreGuard).restartSidecars }}
{{- if eq .Values.transport "eventbridge" }}{{ $settings = pick $settings "NAMESPACE" }}{{ end }}
{{- range $name, $value := $settings }}
{{- if $value }}
- {name: PSMDB_RECONCILER_{{ $name }}, value: {{ $value | quote }}}
{{- end }}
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
{{- $trustsPmm := and .account $values.pmm.caConfigMap -}}
{{- if .account -}}
serviceAccountName: {{ .account }}
{{- else -}}
automountServiceAccountToken: false
{{- end }}
{{- /* A Service named psmdb-reconciler would inject PSMDB_RECONCILER_PORT. */}}
enableServiceLinks: false
{{- with $values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
containers:
  - name: psmdb-reconciler
    image: "{{ $values.image.repository }}:{{ $values.image.tag | default .root.Chart.AppVersion }}"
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
    volumeMounts:
      - {name: tmp, mountPath: /scratch}
      {{- if $trustsPmm }}
      - {name: pmm-ca, mountPath: /etc/pmm, readOnly: true}
      {{- end }}
volumes:
  {{- /* In memory: a login probe briefly keeps the TLS key here. */}}
  - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
  {{- if $trustsPmm }}
  - {name: pmm-ca, configMap: {name: {{ quote $values.pmm.caConfigMap }}}}
  {{- end }}
{{- end }}
