# Everyday nodes: the cheapest D or E size that fits, on spot where Azure has it.
apiVersion: karpenter.azure.com/v1beta1
kind: AKSNodeClass
metadata:
  name: general
  annotations:
    # Let each new node image prove itself for three days first.
    joiner.dev/image-min-age: 72h
spec:
  imageFamily: AzureLinux
  osDiskSizeGB: 128
  tags:
    team: platform
  kubelet:
    podPidsLimit: 4096
  linuxOSConfig:
    transparentHugePageEnabled: madvise
    sysctls:
      vmMaxMapCount: 262144
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: general
spec:
  limits:
    cpu: 400
  template:
    spec:
      nodeClassRef:
        group: karpenter.azure.com
        kind: AKSNodeClass
        name: general
      # Only where the dataplane is Cilium, whose agent lifts it. Elsewhere, remove this.
      startupTaints:
        - key: node.cilium.io/agent-not-ready
          value: "true"
          effect: NoExecute
      requirements:
        - key: karpenter.azure.com/sku-family
          operator: In
          values: [D, E]
        - key: karpenter.sh/capacity-type
          operator: In
          values: [spot, on-demand]
