{{- define "reconciler.anyOf" -}}
({{ join "|" . | replace "." "[.]" | replace "?" "." | replace "*" ".*" }})$
{{- end }}

{{- with .Values.gate }}
{{- if .enabled }}
{{- $settings := dict "accounts" .operatorServiceAccounts "namespaces" .namespaces "wait_for" .waitFor "exempt" .except }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: psmdb-reconciler-gate
  annotations:
    psmdb-reconciler/gate-settings: {{ toJson $settings | quote }}
spec:
  {{- $.Files.Get "files/policy.yaml"
    | replace "__ACCOUNTS__" (print "^system:serviceaccount:" (include "reconciler.anyOf" .operatorServiceAccounts) | toJson)
    | replace "__NAMESPACES__" (print "^" (include "reconciler.anyOf" .namespaces) | toJson)
    | replace "__WAIT_FOR__" (toJson .waitFor)
    | replace "__EXEMPT__" (toJson .except)
    | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: psmdb-reconciler-gate
spec:
  policyName: psmdb-reconciler-gate
  validationActions: [{{ if .audit }}Audit, Warn{{ else }}Deny{{ end }}]
{{- end }}
{{- end }}
