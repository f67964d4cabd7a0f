{{- /* RBAC cannot grant annotations without the spec, so a policy takes the rest back. */}}
{{- if kindIs "bool" .Values.restrictOwnWrites | ternary .Values.restrictOwnWrites .Values.gate.enabled }}
{{- $name := include "reconciler.name" . }}
{{- $accounts := list (printf "system:serviceaccount:%s:%s" .Release.Namespace $name) }}
{{- $groups := list }}
{{- range include "reconciler.functions" . | splitList " " }}
  {{- $accounts = append $accounts (print (first $accounts) "-" .) }}
  {{- if eq $.Values.transport "eventbridge" }}{{ $groups = append $groups (print $.Values.eventbridge.groupPrefix ":" .) }}{{ end }}
{{- end }}
{{- $policy := printf "%s.%s.own-writes" $name .Release.Namespace }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $policy }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [psmdb.percona.com]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [perconaservermongodbs, perconaservermongodbs/status]
  matchConditions:
    - name: ours
      expression: {{ printf "request.userInfo.username in %s || request.userInfo.groups.exists(g, g in %s)" (toJson $accounts) (toJson $groups) | quote }}
  variables:
    - {name: annotations, expression: "object.metadata.?annotations.orValue({})"}
    - {name: oldAnnotations, expression: "oldObject.metadata.?annotations.orValue({})"}
    - {name: status, expression: "object.?status.orValue({})"}
    - {name: oldStatus, expression: "oldObject.?status.orValue({})"}
  validations:
    - expression: >-
        object.?spec == oldObject.?spec
        && object.metadata.?labels == oldObject.metadata.?labels
        && object.metadata.?finalizers == oldObject.metadata.?finalizers
        && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
        && [variables.annotations, variables.oldAnnotations].all(side, side.all(key,
          key.startsWith('psmdb-reconciler/') || key == 'percona.com/resync-pbm'
          || variables.annotations[?key] == variables.oldAnnotations[?key]))
        && [variables.status, variables.oldStatus].all(side, side.all(key,
          key == 'backupConfigHash' || variables.status[?key] == variables.oldStatus[?key]))
      reason: Forbidden
      message: >-
        psmdb-reconciler may change only its own annotations on a cluster. If a mutating webhook adds to its writes,
        exempt it there, or set the chart's restrictOwnWrites to false
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $policy }}
spec:
  policyName: {{ $policy }}
  validationActions: [Deny]
{{- end }}
