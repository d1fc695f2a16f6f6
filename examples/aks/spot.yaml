# Spot nodes, which Azure may take back at 30 seconds' notice, and on-demand ones when it has none.
# A pod opts in by tolerating the taint, which is the one that AKS's spot pools have.
apiVersion: karpenter.azure.com/v1beta1
kind: AKSNodeClass
metadata:
  name: spot
spec:
  imageFamily: AzureLinux
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: spot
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
        name: spot
      taints:
        - key: kubernetes.azure.com/scalesetpriority
          value: spot
          effect: NoSchedule
      requirements:
        - key: karpenter.azure.com/sku-family
          operator: In
          values: [D, E]
        - key: kubernetes.io/arch
          operator: In
          values: [amd64]
        - key: karpenter.sh/capacity-type
          operator: In
          values: [spot, on-demand]
