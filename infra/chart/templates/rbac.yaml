{{- $name := include "reconciler.name" . }}
{{- $transport := .Values.transport }}
{{- $roles := .Files.Get "files/roles.yaml" | fromYaml }}
{{- $functions := include "reconciler.functions" . | splitList " " }}
{{- /* Cluster-wide names carry the release's namespace, so that two releases do not collide. */}}
{{- $prefix := print $name "." .Release.Namespace }}

{{- $accounts := dict }}
{{- $subjects := dict }}
{{- range $part := concat $functions (ternary (list "forwarder" "sweep") (list "forwarder") (eq $transport "eventbridge")) }}
  {{- if and (eq $transport "eventbridge") (ne $part "forwarder") }}
    {{- $group := print $.Values.eventbridge.groupPrefix ":" $part }}
    {{- $_ := set $subjects $part (dict "apiGroup" "rbac.authorization.k8s.io" "kind" "Group" "name" $group) }}
  {{- else }}
    {{- $suffix := ternary (print "-" $part) "" (eq $transport "knative") }}
    {{- $own := get $.Values.serviceAccount.functionAnnotations $part | default dict }}
    {{- $_ := set $accounts $suffix (merge dict $own (get $accounts $suffix | default dict) $.Values.serviceAccount.annotations) }}
    {{- $_ := set $subjects $part (dict "kind" "ServiceAccount" "name" (print $name $suffix) "namespace" $.Release.Namespace) }}
  {{- end }}
{{- end }}

{{- range $suffix, $annotations := $accounts }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "reconciler.metadata" (list $ $suffix) | nindent 2 }}
  annotations: {{ toJson $annotations }}
{{- end }}

{{- define "reconciler.grant" }}
{{- $kind := ternary "Role" "ClusterRole" (ne .namespace "") }}
{{- $metadata := dict "name" .name }}
{{- if .namespace }}{{ $_ := set $metadata "namespace" .namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules:
  {{- range .rules }}
  - {{ toJson . }}
  {{- end }}
{{- with .subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $.name }}}
subjects: {{ toJson . }}
{{- end }}
{{- end }}

{{- $allRules := list }}
{{- range $part, $subject := $subjects }}
  {{- $rules := list }}
  {{- range ternary (list "shared" $part) (list $part) (has $part $functions) }}
    {{- $role := get $roles . }}
    {{- $rules = concat $rules $role.read (ternary list ($role.write | default list) $.Values.readOnly) }}
    {{- range $value, $rule := $role.asked }}
      {{- if and (get (merge dict ($.Values.restoreGuard | default dict) ($.Values.tls | default dict)) $value) (not $.Values.readOnly) }}{{ $rules = append $rules $rule }}{{ end }}
    {{- end }}
  {{- end }}
  {{- $grant := dict "name" (print $prefix "." $part) "namespace" "" "rules" $rules }}
  {{- if not $.Values.namespaceSelector }}
    {{- range include "reconciler.namespaces" $ | splitList "," }}
      {{- include "reconciler.grant" (set (set $grant "namespace" .) "subjects" (list $subject)) }}
    {{- end }}
  {{- else if eq $transport "embedded" }}
    {{- $allRules = concat $allRules $rules }}
  {{- else }}
    {{- include "reconciler.grant" $grant }}
  {{- end }}
{{- end }}

{{- /* With a selector those ClusterRoles have no binding: each namespace binds them for itself, as NOTES.txt says. */}}
{{- if .Values.namespaceSelector }}
  {{- with $allRules }}{{ include "reconciler.grant" (dict "name" $prefix "namespace" "" "rules" (uniq .)) }}{{ end }}
  {{- $listsNamespaces := dict "apiGroups" (list "") "resources" (list "namespaces") "verbs" (list "list") }}
  {{- $grant := dict "name" (print $prefix ".namespaces") "namespace" "" "rules" (list $listsNamespaces) }}
  {{- $everyone := list }}
  {{- range $subjects }}{{ $everyone = append $everyone . }}{{ end }}
  {{- include "reconciler.grant" (set $grant "subjects" (uniq $everyone)) }}
{{- end }}

{{- if not .Values.readOnly }}
  {{- $leases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") }}
  {{- $rules := list
    (merge (dict "verbs" (list "create")) $leases)
    (merge (dict "verbs" (list "get" "patch") "resourceNames" (list "psmdb-reconciler-rotations")) $leases) }}
  {{- $grant := dict "name" (print $prefix ".rotations") "namespace" .Release.Namespace "rules" $rules }}
  {{- include "reconciler.grant" (set $grant "subjects" (list (get $subjects "secret-wait"))) }}
{{- end }}

{{- $readsGate := dict
  "apiGroups" (list "admissionregistration.k8s.io")
  "resources" (list "validatingadmissionpolicies" "validatingadmissionpolicybindings")
  "resourceNames" (list "psmdb-reconciler-gate")
  "verbs" (list "get") }}
{{- include "reconciler.grant" (dict "name" (print $prefix ".gate") "namespace" "" "rules" (list $readsGate) "subjects" (list (get $subjects "secret-wait"))) }}
{{- if ne $transport "embedded" }}
  {{- $grant := dict "name" (print $prefix ".restore-guard-gate") "namespace" "" "rules" (list $readsGate) }}
  {{- include "reconciler.grant" (set $grant "subjects" (list (get $subjects "restore-guard"))) }}
{{- end }}
