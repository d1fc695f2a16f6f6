// Where logs, traces and metrics go.
param name string
param location string
param tags object
param functionsPrincipalId string
param operatorPrincipalIds array

var publisher = subscriptionResourceId('Microsoft.Authorization/roleDefinitions', '3913510d-42f4-4e42-8a64-420c390055eb')
var reader = subscriptionResourceId('Microsoft.Authorization/roleDefinitions', 'acdd72a7-3385-48ef-bd42-f606fba81ae7')

resource workspace 'Microsoft.OperationalInsights/workspaces@2023-09-01' = {
  name: name
  location: location
  tags: tags
  properties: {
    sku: { name: 'PerGB2018' }
    retentionInDays: 30
    // Without the second, a role on Application Insights does not let an operator read its logs.
    features: { disableLocalAuth: true, enableLogAccessUsingOnlyResourcePermissions: true }
  }
}

resource insights 'Microsoft.Insights/components@2020-02-02' = {
  name: name
  location: location
  tags: tags
  kind: 'web'
  properties: { Application_Type: 'web', WorkspaceResourceId: workspace.id, DisableLocalAuth: true }
}

resource functionsPublish 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  scope: insights
  name: guid(insights.id, functionsPrincipalId, publisher)
  properties: { roleDefinitionId: publisher, principalId: functionsPrincipalId, principalType: 'ServicePrincipal' }
}

resource operatorsRead 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for principalId in operatorPrincipalIds: {
    scope: insights
    name: guid(insights.id, principalId, reader)
    properties: { roleDefinitionId: reader, principalId: principalId }
  }
]

output insightsId string = insights.id
output connectionString string = insights.properties.ConnectionString
