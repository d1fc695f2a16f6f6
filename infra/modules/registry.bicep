// Holds the image of the forwarder, which has code and no settings.
param name string
param location string
param tags object
param pullPrincipalId string

var pull = subscriptionResourceId('Microsoft.Authorization/roleDefinitions', '7f951dda-4ed3-4680-a7ca-43fe172d538d')
// The kubelets of a self-managed cluster have no Entra sign-in, and a password would be one more secret to keep.
var isPublic = empty(pullPrincipalId)

resource registry 'Microsoft.ContainerRegistry/registries@2023-11-01-preview' = {
  name: name
  location: location
  tags: tags
  sku: { name: isPublic ? 'Standard' : 'Basic' }
  properties: { adminUserEnabled: false, anonymousPullEnabled: isPublic }
}

resource kubeletsPull 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (!isPublic) {
  scope: registry
  name: guid(registry.id, pullPrincipalId, pull)
  properties: { roleDefinitionId: pull, principalId: pullPrincipalId, principalType: 'ServicePrincipal' }
}

output loginServer string = registry.properties.loginServer
