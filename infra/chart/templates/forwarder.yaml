{{- $auth := .Values.forwarder.auth }}
{{- $federated := eq $auth.method "workload-identity" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: joiner-forwarder
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "joiner.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.forwarder.replicas }}
  # The default is ten minutes, which a new role to pull or to send can take by itself.
  progressDeadlineSeconds: 1200
  selector:
    matchLabels: {{- include "joiner.forwarderSelector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "joiner.forwarderSelector" . | nindent 8 }}
        {{- include "joiner.labels" . | nindent 8 }}
    spec:
      serviceAccountName: joiner-forwarder
      priorityClassName: {{ .Values.forwarder.priorityClassName | quote }}
      # The cluster's DNS may itself be waiting for a node.
      dnsPolicy: Default
      enableServiceLinks: false
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . | quote }}
        {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      nodeSelector: {{ merge (dict "kubernetes.io/os" "linux" "kubernetes.io/arch" .Values.image.architecture) .Values.forwarder.nodeSelector | toJson }}
      affinity:
        # On a node that an autoscaler owns, the forwarder could be evicted with nobody left to ask for another.
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: joiner.dev/claim
                    operator: DoesNotExist
                  - key: karpenter.sh/nodepool
                    operator: DoesNotExist
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "joiner.forwarderSelector" . | nindent 20 }}
      tolerations:
        - key: CriticalAddonsOnly
          operator: Exists
        - key: node-role.kubernetes.io/control-plane
          operator: Exists
          effect: NoSchedule
        - key: node.cloudprovider.kubernetes.io/uninitialized
          operator: Exists
          effect: NoSchedule
        {{- range .Values.forwarder.extraTolerations }}
        - {{ toJson . }}
        {{- end }}
      containers:
        - name: forwarder
          image: {{ .Values.image.reference | quote }}
          # V8 would let the heap grow to four times what is live. A fixed cap instead would crash on a larger cluster.
          args: [--heap-growing-percent=30, --max-semi-space-size=8, main.js]
          env:
            - name: CLUSTER_NAME
              value: {{ .Values.clusterName | quote }}
            - name: SERVICE_BUS_NAMESPACE
              value: {{ .Values.serviceBusNamespace | quote }}
            - name: MODE
              value: {{ .Values.mode | quote }}
            - name: ADOPT_POOLS
              value: {{ include "joiner.adopts" . | default "false" | quote }}
            - name: BATCH_IDLE_DURATION
              value: {{ .Values.forwarder.batchIdleDuration | quote }}
            - name: BATCH_MAX_DURATION
              value: {{ .Values.forwarder.batchMaxDuration | quote }}
            - name: LOG_LEVEL
              value: {{ .Values.forwarder.logLevel | quote }}
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: AUTH_METHOD
              value: {{ ternary "from-environment" $auth.method (eq $auth.method "secret") | quote }}
            {{- if or $federated (eq $auth.method "user-assigned-msi") }}
            - name: AZURE_CLIENT_ID
              value: {{ required "forwarder.auth.clientId is required" $auth.clientId | quote }}
            {{- end }}
            {{- if $federated }}
            - name: AZURE_TENANT_ID
              value: {{ required "forwarder.auth.tenantId is required" $auth.tenantId | quote }}
            - name: AZURE_FEDERATED_TOKEN_FILE
              value: /var/run/secrets/azure/tokens/azure-identity-token
            # Never fall back to the node's own identity.
            - name: AZURE_TOKEN_CREDENTIALS
              value: WorkloadIdentityCredential
            {{- end }}
            {{- if eq $auth.method "secret" }}
            - name: AZURE_TOKEN_CREDENTIALS
              value: EnvironmentCredential
            {{- end }}
            {{- range .Values.forwarder.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          {{- if eq $auth.method "secret" }}
          envFrom:
            - secretRef:
                name: {{ required "forwarder.auth.secretName is required" $auth.secretName | quote }}
          {{- end }}
          ports:
            - name: health
              containerPort: 8080
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            # Listing a large cluster keeps the process busy.
            timeoutSeconds: 10
            periodSeconds: 20
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            timeoutSeconds: 10
          resources: {{ toJson .Values.forwarder.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          {{- if $federated }}
          volumeMounts:
            - name: azure-identity-token
              mountPath: /var/run/secrets/azure/tokens
              readOnly: true
      # Projected here, so that the cluster needs an OIDC issuer but no webhook.
      volumes:
        - name: azure-identity-token
          projected:
            sources:
              - serviceAccountToken:
                  audience: api://AzureADTokenExchange
                  expirationSeconds: 3600
                  path: azure-identity-token
          {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: joiner-forwarder
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "joiner.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "joiner.forwarderSelector" . | nindent 6 }}
