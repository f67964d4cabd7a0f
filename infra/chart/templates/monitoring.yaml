{{- /* The values that later releases added are absent after helm upgrade --reuse-values, so each has a default here. */}}
{{- $runbookPath := "docs/reference/alerts.md" }}
{{- $runbook := .Values.metrics.runbookUrl | default $runbookPath }}
{{- if .Values.metrics.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "reconciler.metadata" (list . "") | nindent 2 }}
    {{- with .Values.metrics.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "reconciler.labels" . | nindent 6 }}
      app.kubernetes.io/component: reconciler
  {{- /* Knative renames the port. */}}
  podMetricsEndpoints:
    - port: {{ ternary "user-port" "http1" (eq .Values.transport "knative") }}
      interval: {{ .Values.metrics.scrapeSeconds | default 10 | int }}s
{{- end }}
{{- if .Values.metrics.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "reconciler.metadata" (list . "") | nindent 2 }}
    {{- with .Values.metrics.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace $runbookPath $runbook | nindent 2 }}
{{- end }}
{{- if .Values.metrics.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "reconciler.metadata" (list . "-dashboard") | nindent 2 }}
    {{- .Values.metrics.dashboardLabels | default (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
  {{- with .Values.metrics.dashboardAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
data:
  psmdb-reconciler.json: |
    {{- .Files.Get "files/dashboard.json" | replace $runbookPath $runbook | nindent 4 }}
{{- end }}
