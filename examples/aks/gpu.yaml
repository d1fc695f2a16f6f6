# The image installs NVIDIA's driver. The device plugin is yours to run, and must tolerate the taint.
apiVersion: karpenter.azure.com/v1beta1
kind: AKSNodeClass
metadata:
  name: gpu
spec:
  imageFamily: Ubuntu
  osDiskSizeGB: 256
  gpu:
    mode: Driver
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: gpu
spec:
  limits:
    nvidia.com/gpu: 8
  template:
    spec:
      nodeClassRef:
        group: karpenter.azure.com
        kind: AKSNodeClass
        name: gpu
      taints:
        - key: nvidia.com/gpu
          effect: NoSchedule
      requirements:
        - key: karpenter.azure.com/sku-gpu-manufacturer
          operator: In
          values: [nvidia]
