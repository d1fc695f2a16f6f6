{{- if and (include "joiner.acts" .) (eq .Values.bootstrap.tokens "per-launch") (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
{{- $users := compact (list (printf "system:serviceaccount:%s:joiner-functions" .Release.Namespace) .Values.functions.principalId) }}
# RBAC cannot tell a bootstrap token from another Secret. Without this the functions could have a token issued for any
# ServiceAccount in kube-system, and so become the cluster's administrator.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: joiner-bootstrap-tokens
  labels: {{- include "joiner.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: ['']
        apiVersions: [v1]
        resources: [secrets]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: functions
      expression: {{ printf "request.userInfo.username in %s" (toJson $users) | quote }}
  validations:
    - expression: >-
        [object, oldObject].all(secret, secret == null || (secret.type == 'bootstrap.kubernetes.io/token' &&
        has(secret.metadata.labels) && 'joiner.dev/claim' in secret.metadata.labels))
      message: Joiner may write only its own bootstrap tokens
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: joiner-bootstrap-tokens
  labels: {{- include "joiner.labels" . | nindent 4 }}
spec:
  policyName: joiner-bootstrap-tokens
  validationActions: [Deny]
{{- end }}
