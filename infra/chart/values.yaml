# `joiner deploy` sets the first group. Pass it `--values FILE` for the rest.
clusterName: ""
# active, observe (the functions may change nothing but events and the Lease) or adoption-only.
mode: active
# Watch Azure Service Operator's agent pools, and let the functions adopt them.
adoptPools: false
# As ACT_AS_CLOUD_CONTROLLER. Lets the functions approve kubelets' serving certificates.
cloudController: false
serviceBusNamespace: ""

image:
  # A whole reference, with its tag or digest.
  reference: ""
  architecture: amd64
  pullSecrets: []

forwarder:
  auth:
    # workload-identity, user-assigned-msi or system-assigned-msi (the node's own), or secret.
    method: workload-identity
    clientId: ""
    tenantId: ""
    # With `secret`: a Secret with the keys AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET.
    secretName: ""
  replicas: 2
  batchIdleDuration: 1s
  batchMaxDuration: 10s
  logLevel: info
  priorityClassName: system-cluster-critical
  resources:
    requests:
      cpu: 100m
      memory: 256Mi
    limits:
      memory: 2Gi
  nodeSelector: {}
  extraTolerations: []
  extraEnv: []

functions:
  # The object ID of the functions' identity, on a cluster that signs in with Entra.
  principalId: ""
  # Otherwise they sign in as the ServiceAccount joiner-functions. Each name here is a token of it, in the Secret
  # joiner-functions-token-NAME. Removing a name revokes that token.
  tokens: []

bootstrap:
  # per-launch lets the functions write Secrets in kube-system. With `existing` they only read them.
  tokens: per-launch
  # Lets per-launch tokens get a kubelet's certificate.
  bindings: true

# Rules for nodes' labels, annotations and taints: the file's text, or its content as YAML.
transformations: ""
