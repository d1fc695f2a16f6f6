// A Talos cluster with a private API server. The forwarder signs in as an identity of the control plane's VMs.
using '../main.bicep'

var subscription = '/subscriptions/00000000-0000-0000-0000-000000000000'
var vnet = '${subscription}/resourceGroups/network/providers/Microsoft.Network/virtualNetworks/production'

param resourceGroupName = 'joiner-production'
param location = 'westeurope'
param clusterName = 'production'
param clusterKind = 'self-managed'
param clusterEndpoint = 'https://10.0.0.4:6443'
param clusterCaCertificate = readEnvironmentVariable('CLUSTER_CA_CERT')
param sshPublicKey = readEnvironmentVariable('SSH_PUBLIC_KEY')
param nodeResourceGroup = 'production-workers'
param maxVcpus = 400
param maxHourlyCost = '25'
param settings = {
  VNET_SUBNET_ID: '${vnet}/subnets/workers'
  SYNC_FOREIGN_NODES: 'true'
}

param nodePartIds = [vnet, '${subscription}/resourceGroups/images/providers/Microsoft.Compute/galleries/talos']
param instanceResourceGroups = ['production-control-plane']
param functionsSubnetId = '${vnet}/subnets/joiner'

param operatorPrincipalIds = ['00000000-0000-0000-0000-00000000000b']
param alertEmails = ['platform@example.com']
