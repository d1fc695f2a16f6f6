param roleName string
param principalId string

resource grant 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(resourceGroup().id, principalId, roleName)
  properties: {
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', roleName)
    principalId: principalId
    // Entra may not have replicated a new identity yet. Naming its type skips the look-up.
    principalType: 'ServicePrincipal'
  }
}
