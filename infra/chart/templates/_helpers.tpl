{{- define "joiner.labels" -}}
app.kubernetes.io/part-of: joiner
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
{{- end }}

{{- define "joiner.forwarderSelector" -}}
app.kubernetes.io/name: joiner-forwarder
{{- end }}

{{/* These three give "true" or nothing. */}}
{{- define "joiner.adopts" -}}
{{- if or .Values.adoptPools (eq .Values.mode "adoption-only") }}true{{ end }}
{{- end }}

{{- define "joiner.plans" -}}
{{- if ne .Values.mode "adoption-only" }}true{{ end }}
{{- end }}

{{- define "joiner.acts" -}}
{{- if eq .Values.mode "active" }}true{{ end }}
{{- end }}

{{/* Binds the role `name` to the ServiceAccount `account`. With `namespace` it is a Role, otherwise a ClusterRole. */}}
{{- define "joiner.binding" -}}
{{- $kind := ternary "Role" "ClusterRole" (hasKey . "namespace") -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "joiner.labels" .root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ .account }}
    namespace: {{ .root.Release.Namespace | quote }}
  {{- if and (eq .account "joiner-functions") .root.Values.functions.principalId }}
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: {{ .root.Values.functions.principalId | quote }}
  {{- end }}
{{- end }}
