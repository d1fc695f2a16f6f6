// Holds the token of a cluster without Entra, Talos's configs, and an OTLP collector's headers.
param name string
param location string
param tags object
param functionsPrincipalId string
param operatorPrincipalIds array

var user = subscriptionResourceId('Microsoft.Authorization/roleDefinitions', '4633458b-17de-408a-b874-0445c86b69e6')
var officer = subscriptionResourceId('Microsoft.Authorization/roleDefinitions', 'b86a8fe4-44ce-4948-aee5-eccb2c155cd7')

// Every earlier version ends on 2027-02-27. Older Bicep releases have no types for this one.
#disable-next-line BCP081
resource vault 'Microsoft.KeyVault/vaults@2026-02-01' = {
  name: name
  location: location
  tags: tags
  properties: {
    tenantId: subscription().tenantId
    sku: { family: 'A', name: 'standard' }
    enableRbacAuthorization: true
    softDeleteRetentionInDays: 7
  }
}

resource functionsRead 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  scope: vault
  name: guid(vault.id, functionsPrincipalId, user)
  properties: { roleDefinitionId: user, principalId: functionsPrincipalId, principalType: 'ServicePrincipal' }
}

resource operatorsWrite 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for principalId in operatorPrincipalIds: {
    scope: vault
    name: guid(vault.id, principalId, officer)
    properties: { roleDefinitionId: officer, principalId: principalId }
  }
]

output url string = vault.properties.vaultUri
