# Store the worker config first:
#   az keyvault secret set --vault-name VAULT --name talos-worker --file worker.yaml --output none
apiVersion: joiner.dev/v1alpha1
kind: VMNodeClass
metadata:
  name: talos
spec:
  bootstrap:
    talos:
      configSecret: talos-worker
  # Your own uploads of Talos's Azure disk images. An ID without a version means the newest.
  images:
    - id: /subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/images/providers/Microsoft.Compute/galleries/talos/images/talos-x64
    - id: /subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/images/providers/Microsoft.Compute/galleries/talos/images/talos-arm64
      architecture: arm64
  subnetID: /subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/talos/providers/Microsoft.Network/virtualNetworks/talos/subnets/workers
  securityGroupID: /subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/talos/providers/Microsoft.Network/networkSecurityGroups/workers
  backendPoolIDs:
    - /subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/talos/providers/Microsoft.Network/loadBalancers/talos/backendAddressPools/outbound
  osDiskSizeGB: 64
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: talos
spec:
  limits:
    cpu: 200
  template:
    spec:
      nodeClassRef:
        group: joiner.dev
        kind: VMNodeClass
        name: talos
      requirements:
        - key: karpenter.azure.com/sku-family
          operator: In
          values: [D, E]
        # Add arm64 once every image that you run is built for it.
        - key: kubernetes.io/arch
          operator: In
          values: [amd64]
        - key: karpenter.sh/capacity-type
          operator: In
          values: [on-demand]
