# arm64 nodes, which cost less. A pod whose images are all built for arm64 opts in by tolerating the taint.
apiVersion: karpenter.azure.com/v1beta1
kind: AKSNodeClass
metadata:
  name: arm64
spec:
  imageFamily: AzureLinux
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: arm64
spec:
  # Tried before the general pool, for the pods that tolerate the taint.
  weight: 10
  limits:
    cpu: 200
  template:
    spec:
      nodeClassRef:
        group: karpenter.azure.com
        kind: AKSNodeClass
        name: arm64
      taints:
        - key: kubernetes.io/arch
          value: arm64
          effect: NoSchedule
      requirements:
        - key: karpenter.azure.com/sku-family
          operator: In
          values: [D, E]
        - key: kubernetes.io/arch
          operator: In
          values: [arm64]
        - key: karpenter.sh/capacity-type
          operator: In
          values: [on-demand]
