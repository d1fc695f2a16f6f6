{{- with .Values.transformations }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: joiner-transformations
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "joiner.labels" $ | nindent 4 }}
data:
  config.yaml: {{ ternary . (toYaml .) (kindIs "string" .) | toJson }}
{{- end }}
