{{- if and .Values.bootstrap.bindings (eq .Values.bootstrap.tokens "per-launch") (include "joiner.acts" .) }}
{{- $roles := dict "request" "system:node-bootstrapper" "approve" "system:certificates.k8s.io:certificatesigningrequests:nodeclient" }}
{{- range $step, $role := $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: joiner-{{ $step }}-node-certificates
  labels: {{- include "joiner.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $role }}
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:bootstrappers:joiner
{{- end }}
{{- end }}
