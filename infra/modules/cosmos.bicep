// Joiner's state. Entra tokens cannot create containers, so all of them are made here.
param name string
param location string
param tags object
param principalIds array

var containers = items(loadJsonContent('../../shared/ports/containers.json'))
var dataContributor = '00000000-0000-0000-0000-000000000002'

resource account 'Microsoft.DocumentDB/databaseAccounts@2024-05-15' = {
  name: name
  location: location
  tags: tags
  kind: 'GlobalDocumentDB'
  properties: {
    databaseAccountOfferType: 'Standard'
    capabilities: [{ name: 'EnableServerless' }]
    // Each function has its own instances, and under a weaker level one could miss another's write.
    consistencyPolicy: { defaultConsistencyLevel: 'Strong' }
    locations: [{ locationName: location, failoverPriority: 0 }]
    backupPolicy: { type: 'Continuous', continuousModeProperties: { tier: 'Continuous7Days' } }
    disableLocalAuth: true
    minimalTlsVersion: 'Tls12'
  }
}

resource database 'Microsoft.DocumentDB/databaseAccounts/sqlDatabases@2024-05-15' = {
  parent: account
  name: 'joiner'
  properties: { resource: { id: 'joiner' } }
}

resource stores 'Microsoft.DocumentDB/databaseAccounts/sqlDatabases/containers@2024-05-15' = [
  for container in containers: {
    parent: database
    name: container.key
    properties: {
      resource: {
        id: container.key
        partitionKey: { kind: 'Hash', version: 2, paths: [container.value.partitionKey] }
        // Items expire only when they say so.
        defaultTtl: -1
        indexingPolicy: {
          indexingMode: 'consistent'
          includedPaths: map(container.value.indexedPaths, path => { path: path })
          excludedPaths: [{ path: '/*' }]
        }
      }
    }
  }
]

// An account takes one change of its roles at a time.
@batchSize(1)
resource grants 'Microsoft.DocumentDB/databaseAccounts/sqlRoleAssignments@2024-05-15' = [
  for principalId in principalIds: {
    parent: account
    name: guid(account.id, principalId, dataContributor)
    properties: {
      roleDefinitionId: '${account.id}/sqlRoleDefinitions/${dataContributor}'
      principalId: principalId
      scope: account.id
    }
    dependsOn: [stores]
  }
]

output endpoint string = account.properties.documentEndpoint
output database string = database.name
