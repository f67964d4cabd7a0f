{{- if eq .Values.transport "knative" }}
{{- $name := include "reconciler.name" . }}
{{- $broker := dict "ref" (dict "apiVersion" "eventing.knative.dev/v1" "kind" "Broker" "name" $name) }}
apiVersion: eventing.knative.dev/v1
kind: Broker
metadata:
  {{- include "reconciler.metadata" (list . "") | nindent 2 }}
  annotations:
    {{- /* Otherwise the source waits for every function, and for all of their retries, before its next event. */}}
    messaging.knative.dev/async-handler: "true"
    {{- with .Values.knative.brokerClass }}
    eventing.knative.dev/broker.class: {{ quote . }}
    {{- end }}
spec:
  delivery:
    retry: {{ .Values.knative.retry }}
    backoffPolicy: exponential
    backoffDelay: {{ .Values.knative.backoffDelay }}
    {{- if .Values.knative.deadLetterSink }}
    deadLetterSink: {{ toJson .Values.knative.deadLetterSink }}
    {{- else }}
    deadLetterSink:
      ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: {{ $name }}-dead-letters}
    {{- end }}

{{- range include "reconciler.functions" . | splitList " " }}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  {{- include "reconciler.metadata" (list $ (print "-" .)) | nindent 2 }}
spec:
  broker: {{ $name }}
  subscriber:
    ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: {{ $name }}-{{ . }}}
{{- end }}
---
apiVersion: sources.knative.dev/v1
kind: PingSource
metadata:
  {{- include "reconciler.metadata" (list . "-sweep") | nindent 2 }}
spec:
  schedule: {{ .Values.knative.sweepSchedule | default (include "reconciler.staysUp" . | empty | ternary "*/5 * * * *" "* * * * *") | quote }}
  sink: {{ toJson $broker }}

{{- /* With a selector our forwarder takes their place; deployment.yaml says why. */}}
{{- if not .Values.namespaceSelector }}
{{- $sources := dict "core" (list
  "psmdb.percona.com/v1/PerconaServerMongoDB" "psmdb.percona.com/v1/PerconaServerMongoDBRestore"
  "psmdb.percona.com/v1/PerconaServerMongoDBBackup" "v1/Secret" "apps/v1/StatefulSet") }}
{{- /* A kind that is not installed would stop its source's adapter, so each optional one has its own. */}}
{{- range list
  "cert-manager.io/v1/Certificate"
  "external-secrets.io/v1beta1/ExternalSecret" "external-secrets.io/v1/ExternalSecret"
  "bitnami.com/v1alpha1/SealedSecret" "secrets.hashicorp.com/v1beta1/VaultStaticSecret" }}
  {{- if $.Capabilities.APIVersions.Has . }}{{ $_ := set $sources (base . | lower) (list .) }}{{ end }}
{{- end }}
{{- range $source, $kinds := $sources }}
---
apiVersion: sources.knative.dev/v1
kind: ApiServerSource
metadata:
  {{- include "reconciler.metadata" (list $ (print "-" $source)) | nindent 2 }}
spec:
  {{- /* Resource mode would put Secret values on the bus. */}}
  mode: Reference
  serviceAccountName: {{ $name }}-forwarder
  resources:
    {{- range $kinds }}
    - {apiVersion: {{ dir . }}, kind: {{ base . }}}
    {{- end }}
  {{- with include "reconciler.namespaces" $ }}
  namespaceSelector:
    matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: {{ splitList "," . | toJson }}}]
  {{- else }}
  namespaceSelector: {}
  {{- end }}
  sink: {{ toJson $broker }}
{{- end }}
{{- end }}
{{- end }}
