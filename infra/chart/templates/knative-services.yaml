{{- define "reconciler.service" }}
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  {{- include "reconciler.metadata" (list .root (print "-" .part)) | nindent 2 }}
    {{- if ne .part "webhooks" }}
    networking.knative.dev/visibility: cluster-local
    {{- end }}
spec:
  template:
    metadata:
      {{- $least := and .account (include "reconciler.staysUp" .root) | empty | ternary .root.Values.knative.minScale 1 }}
      {{- /* A second replica would be safe, but its metrics would contradict the first's. */}}
      {{- $scale := dict "autoscaling.knative.dev/min-scale" (toString $least) "autoscaling.knative.dev/max-scale" "1" }}
      {{- include "reconciler.podMetadata" (list .root (ternary "reconciler" .part (hasKey . "account")) $scale) | nindent 6 }}
    spec:
      containerConcurrency: 12
      {{- include "reconciler.pod" . | nindent 6 }}
{{- end }}

{{- if eq .Values.transport "knative" }}
  {{- $name := include "reconciler.name" . }}
  {{- range include "reconciler.functions" . | splitList " " }}
    {{- $env := include "reconciler.settings" $ }}
    {{- include "reconciler.service" (dict "root" $ "part" . "account" (print $name "-" .) "args" (list "serve" .) "env" $env) }}
  {{- end }}
  {{- if not .Values.knative.deadLetterSink }}
    {{- include "reconciler.service" (dict "root" . "part" "dead-letters" "args" (list "serve" "dead-letters") "env" "") }}
  {{- end }}
  {{- if .Values.webhooks.enabled }}
    {{- $args := list "serve" "webhooks" (include "reconciler.brokerSink" .) }}
    {{- include "reconciler.service" (dict "root" . "part" "webhooks" "args" $args "env" (include "reconciler.webhookSettings" .)) }}
  {{- end }}
{{- end }}
