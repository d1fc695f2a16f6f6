apiVersion: v1
kind: ServiceAccount
metadata:
  name: joiner-forwarder
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "joiner.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: joiner-forwarder
  labels: {{- include "joiner.labels" . | nindent 4 }}
rules:
  {{- if include "joiner.plans" . }}
  - apiGroups: ['']
    resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, podtemplates, services]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes, storageclasses]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims, nodeoverlays, nodepools]
    verbs: [list, watch]
  - apiGroups: [karpenter.azure.com]
    resources: [aksnodeclasses]
    verbs: [list, watch]
  - apiGroups: [joiner.dev]
    resources: [commitments, vmnodeclasses]
    verbs: [list, watch]
  # Each is watched only where it is installed.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers, provisioningrequests]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [list, watch]
  {{- end }}
  {{- if include "joiner.adopts" . }}
  - apiGroups: [containerservice.azure.com]
    resources: [managedclustersagentpools]
    verbs: [list, watch]
  {{- end }}
---
{{ include "joiner.binding" (dict "root" . "name" "joiner-forwarder" "account" "joiner-forwarder") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: joiner-forwarder
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "joiner.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, patch]
---
{{ include "joiner.binding" (dict "root" . "name" "joiner-forwarder" "account" "joiner-forwarder" "namespace" .Release.Namespace) }}
