{{- define "reconciler.deployment" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "reconciler.metadata" (list .root .suffix) | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels:
      {{- include "reconciler.labels" .root | nindent 6 }}
      app.kubernetes.io/component: {{ .component }}
  template:
    metadata:
      {{- include "reconciler.podMetadata" (list .root .component dict) | nindent 6 }}
    spec:
      {{- include "reconciler.pod" . | nindent 6 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "reconciler.metadata" (list .root .suffix) | nindent 2 }}
spec:
  selector:
    {{- include "reconciler.labels" .root | nindent 4 }}
    app.kubernetes.io/component: {{ .component }}
  ports: [{name: http, port: 80, targetPort: 8080}]
{{- end }}

{{- $name := include "reconciler.name" . }}
{{- $main := dict "root" . "suffix" "" "component" "reconciler" "account" $name "env" (include "reconciler.settings" .) }}

{{- if eq .Values.transport "embedded" }}
  {{- $args := list "run" (print "--sweep-seconds=" .Values.sweepSeconds) }}
  {{- if .Values.webhooks.enabled }}
    {{- $args = append $args "--accept-events" }}
    {{- $receive := list "serve" "webhooks" (printf "--sink=http://%s.%s.svc" $name .Release.Namespace) }}
    {{- $env := include "reconciler.webhookSettings" . }}
    {{- include "reconciler.deployment" (dict "root" . "suffix" "-webhooks" "component" "webhooks" "args" $receive "env" $env) }}
  {{- end }}
  {{- include "reconciler.deployment" (set $main "args" $args) }}

{{- else if eq .Values.transport "eventbridge" }}
  {{- if .Values.webhooks.enabled }}{{ fail "with eventbridge, the webhook receiver is a Lambda; see serverless.yml" }}{{ end }}
  {{- $bus := required "eventbridge.bus is required" .Values.eventbridge.bus }}
  {{- /* A Lambda sweeps on a schedule. This slower one shows, in the metrics, that the bus takes events. */}}
  {{- $args := list "forward" (print "--sink=eventbridge://" $bus) "--sweep-seconds=600" }}
  {{- include "reconciler.deployment" (set $main "args" $args) }}

{{- else if .Values.namespaceSelector }}
  {{- /* An ApiServerSource takes no new namespace while any labelled one refuses it, so one tenant could stop all. */}}
  {{- $args := list "forward" (include "reconciler.brokerSink" .) "--sweep-seconds=0" }}
  {{- $forwarder := dict "suffix" "-forwarder" "component" "forwarder" "account" (print $name "-forwarder") "args" $args }}
  {{- $env := include "reconciler.settings" (dict "Values" .Values "Release" .Release "forwards" true) }}
  {{- include "reconciler.deployment" (merge (set $forwarder "env" $env) $main) }}
{{- end }}
