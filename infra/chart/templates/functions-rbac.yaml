apiVersion: v1
kind: ServiceAccount
metadata:
  name: joiner-functions
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "joiner.labels" . | nindent 4 }}
automountServiceAccountToken: false
{{- range .Values.functions.tokens }}
---
apiVersion: v1
kind: Secret
metadata:
  name: joiner-functions-token-{{ . }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "joiner.labels" $ | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: joiner-functions
type: kubernetes.io/service-account-token
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner-functions
  labels: {{- include "joiner.labels" . | nindent 4 }}
rules:
  - apiGroups: ['']
    resources: [events]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [selfsubjectaccessreviews]
    verbs: [create]
  {{- if include "joiner.plans" . }}
  - apiGroups: ['']
    resources: [nodes, pods]
    verbs: [get, list]
  - apiGroups: ['']
    resources: [persistentvolumeclaims]
    verbs: [get]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims, nodeoverlays, nodepools]
    verbs: [get, list]
  - apiGroups: [karpenter.azure.com]
    resources: [aksnodeclasses]
    verbs: [get, list]
  - apiGroups: [joiner.dev]
    resources: [commitments, vmnodeclasses]
    verbs: [get, list]
  {{- end }}
  {{- if include "joiner.acts" . }}
  - apiGroups: ['']
    resources: [nodes]
    verbs: [patch, delete]
  - apiGroups: ['']
    resources: [nodes/status, pods/status]
    verbs: [patch]
  - apiGroups: ['']
    resources: [pods]
    verbs: [delete]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get]
  - apiGroups: ['']
    resources: [pods/binding, pods/eviction]
    verbs: [create]
  # To check a pod's volumes before binding it.
  - apiGroups: ['']
    resources: [persistentvolumes]
    verbs: [get]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [get]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [create, patch, delete]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims/status, nodeoverlays/status, nodepools/status]
    verbs: [patch]
  - apiGroups: [karpenter.azure.com]
    resources: [aksnodeclasses/status]
    verbs: [patch]
  - apiGroups: [joiner.dev]
    resources: [commitments/status, vmnodeclasses/status]
    verbs: [patch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers, provisioningrequests]
    verbs: [get]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers/status, provisioningrequests/status]
    verbs: [patch]
  # To tell an object that someone deleted from one that went with its CRD.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [nodeclaims.karpenter.sh, nodepools.karpenter.sh]
    verbs: [get]
  {{- if .Values.cloudController }}
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [list]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests/approval]
    verbs: [patch]
  - apiGroups: [certificates.k8s.io]
    resources: [signers]
    resourceNames: [kubernetes.io/kubelet-serving]
    verbs: [approve]
  {{- end }}
  {{- end }}
  {{- if include "joiner.adopts" . }}
  - apiGroups: [containerservice.azure.com]
    resources: [managedclustersagentpools]
    verbs: [get]
  - apiGroups: [containerservice.azure.com]
    resources: [managedclusters]
    verbs: [get, list]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [azureasomanagedcontrolplanes]
    verbs: [get]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinepools]
    verbs: [get, create]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [azureasomanagedmachinepools]
    verbs: [get, create]
  {{- end }}
---
{{ include "joiner.binding" (dict "root" . "name" "joiner-functions" "account" "joiner-functions") }}
{{- if include "joiner.plans" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: joiner-functions
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "joiner.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [joiner-forwarder]
    verbs: [get, patch]
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [joiner-transformations]
    verbs: [get]
---
{{ include "joiner.binding" (dict "root" . "name" "joiner-functions" "account" "joiner-functions" "namespace" .Release.Namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: joiner-bootstrap
  namespace: kube-system
  labels: {{- include "joiner.labels" . | nindent 4 }}
rules:
  - apiGroups: ['']
    resources: [configmaps]
    resourceNames: [upcoming-maintenance-window]
    verbs: [get]
  {{- if include "joiner.acts" . }}
  - apiGroups: ['']
    resources: [secrets]
    verbs: [get, list{{ if eq .Values.bootstrap.tokens "per-launch" }}, create, patch, delete{{ end }}]
  {{- end }}
---
{{ include "joiner.binding" (dict "root" . "name" "joiner-bootstrap" "account" "joiner-functions" "namespace" "kube-system") }}
{{- end }}
