# Everyday nodes for any cluster: the cheapest amd64 D or E size that fits, on demand.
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
      requirements:
        - key: karpenter.azure.com/sku-family
          operator: In
          values: [D, E]
        - key: kubernetes.io/arch
          operator: In
          values: [amd64]
        - key: karpenter.sh/capacity-type
          operator: In
          values: [on-demand]
