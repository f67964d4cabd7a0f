{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- if and (eq $.Values.transport "knative") (not .allowFrom) }}
  {{- fail "with knative, networkPolicy.allowFrom must name the namespaces of Knative Serving and of its gateway" }}
{{- end }}
{{- $labels := include "reconciler.labels" $ | fromYaml }}
{{- $receiver := dict "matchLabels" (merge (dict "app.kubernetes.io/component" "webhooks") $labels) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "reconciler.metadata" (list $ "") | nindent 2 }}
spec:
  podSelector: {matchLabels: {{ toJson $labels }}}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  ingress:
    - from: {{ prepend (.allowFrom | default list) (dict "podSelector" $receiver) | toJson }}
  {{- with .egress }}
  egress: {{ prepend . (dict "to" (list (dict "podSelector" (dict "matchLabels" $labels)))) | toJson }}
  {{- end }}
{{- if and $.Values.webhooks.enabled (eq $.Values.transport "embedded") }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "reconciler.metadata" (list $ "-webhooks") | nindent 2 }}
spec:
  podSelector: {{ toJson $receiver }}
  policyTypes: [Ingress]
  ingress: [{ports: [{port: 8080}]}]
{{- end }}
{{- end }}
{{- end }}
