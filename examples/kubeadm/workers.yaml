apiVersion: joiner.dev/v1alpha1
kind: VMNodeClass
metadata:
  name: ubuntu
spec:
  bootstrap:
    cloudInit:
      # Optional, and runs before the join. Whoever can read the class can read this: keep secrets out.
      cloudConfig: |
        #cloud-config
        packages: [nfs-common]
        write_files:
          - path: /etc/sysctl.d/90-inotify.conf
            content: |
              fs.inotify.max_user_instances=8192
        runcmd:
          - [sysctl, --system]
  images:
    - marketplace: { publisher: Canonical, offer: ubuntu-24_04-lts, sku: server }
    - marketplace: { publisher: Canonical, offer: ubuntu-24_04-lts, sku: server-arm64 }
      architecture: arm64
  # Nodes download containerd and the kubelet, so the subnet needs a way out, such as a NAT gateway.
  subnetID: /subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/kubeadm/providers/Microsoft.Network/virtualNetworks/kubeadm/subnets/workers
  securityGroupID: /subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/kubeadm/providers/Microsoft.Network/networkSecurityGroups/workers
  kubelet:
    containerLogMaxSize: 50Mi
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: ubuntu
spec:
  limits:
    cpu: 200
  template:
    spec:
      nodeClassRef:
        group: joiner.dev
        kind: VMNodeClass
        name: ubuntu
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
