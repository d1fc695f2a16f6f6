// Bicep can scope an assignment only to a resource whose type it knows, so each type has its own.
@allowed([
  'managedclusters'
  'virtualnetworks'
  'networksecuritygroups'
  'loadbalancers'
  'userassignedidentities'
  'galleries'
  'images'
  'diskencryptionsets'
  'capacityreservationgroups'
])
param type string
param name string
param roleName string
param principalId string

var grant = {
  roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', roleName)
  principalId: principalId
  principalType: 'ServicePrincipal'
}

resource cluster 'Microsoft.ContainerService/managedClusters@2024-02-01' existing = {
  name: name
}

resource onCluster 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (type == 'managedclusters') {
  scope: cluster
  name: guid(cluster.id, principalId, roleName)
  properties: grant
}

resource vnet 'Microsoft.Network/virtualNetworks@2023-11-01' existing = {
  name: name
}

resource onVnet 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (type == 'virtualnetworks') {
  scope: vnet
  name: guid(vnet.id, principalId, roleName)
  properties: grant
}

resource securityGroup 'Microsoft.Network/networkSecurityGroups@2023-11-01' existing = {
  name: name
}

resource onSecurityGroup 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (type == 'networksecuritygroups') {
  scope: securityGroup
  name: guid(securityGroup.id, principalId, roleName)
  properties: grant
}

resource loadBalancer 'Microsoft.Network/loadBalancers@2023-11-01' existing = {
  name: name
}

resource onLoadBalancer 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (type == 'loadbalancers') {
  scope: loadBalancer
  name: guid(loadBalancer.id, principalId, roleName)
  properties: grant
}

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' existing = {
  name: name
}

resource onIdentity 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (type == 'userassignedidentities') {
  scope: identity
  name: guid(identity.id, principalId, roleName)
  properties: grant
}

resource gallery 'Microsoft.Compute/galleries@2023-07-03' existing = {
  name: name
}

resource onGallery 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (type == 'galleries') {
  scope: gallery
  name: guid(gallery.id, principalId, roleName)
  properties: grant
}

resource image 'Microsoft.Compute/images@2024-03-01' existing = {
  name: name
}

resource onImage 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (type == 'images') {
  scope: image
  name: guid(image.id, principalId, roleName)
  properties: grant
}

resource encryptionSet 'Microsoft.Compute/diskEncryptionSets@2023-10-02' existing = {
  name: name
}

resource onEncryptionSet 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (type == 'diskencryptionsets') {
  scope: encryptionSet
  name: guid(encryptionSet.id, principalId, roleName)
  properties: grant
}

resource reservationGroup 'Microsoft.Compute/capacityReservationGroups@2024-03-01' existing = {
  name: name
}

resource onReservationGroup 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (type == 'capacityreservationgroups') {
  scope: reservationGroup
  name: guid(reservationGroup.id, principalId, roleName)
  properties: grant
}
