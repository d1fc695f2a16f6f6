// The custom roles, and the functions' rights outside their own resource group.
targetScope = 'subscription'

param name string
param principalId string
param makesNodes bool
param clusterId string
param nodeResourceGroup string
param nodePartIds array
param instanceResourceGroups array

var roles = items(loadJsonContent('../roles.json'))

// A grant on a subnet, a backend pool or an image version goes to what holds it. ARM ignores letter case.
var parts = union(map(nodePartIds, id => toLower(join(take(split(id, '/'), 9), '/'))), [])
var scopes = union([toLower(subscription().id)], map(parts, id => join(take(split(id, '/'), 3), '/')))
var resourceGrants = concat(
  empty(clusterId) ? [] : [{ id: toLower(clusterId), role: 'cluster' }],
  makesNodes ? map(parts, id => { id: id, role: 'node-parts' }) : []
)
var groupGrants = makesNodes
  ? concat(
      // AKS keeps its own VNet and the kubelet's identity with the nodes.
      map(['node-resource-group', 'node-parts'], role => { group: toLower(nodeResourceGroup), role: role }),
      map(
        union(map(concat([nodeResourceGroup], instanceResourceGroups), group => toLower(group)), []),
        group => { group: group, role: 'instance-resource-group' }
      )
    )
  : []

resource definitions 'Microsoft.Authorization/roleDefinitions@2022-04-01' = [
  for role in roles: {
    name: guid(name, role.key)
    properties: {
      // A role's name is unique in the whole tenant.
      roleName: '${name} ${role.key}'
      description: 'Made by Joiner. joiner uninstall removes it.'
      type: 'CustomRole'
      permissions: [{ actions: role.value }]
      assignableScopes: scopes
    }
  }
]

resource onSubscription 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (makesNodes) {
  name: guid(name, principalId, 'subscription')
  properties: {
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', guid(name, 'subscription'))
    principalId: principalId
    principalType: 'ServicePrincipal'
  }
  dependsOn: [definitions]
}

module onGroups 'grant-on-group.bicep' = [
  for grant in groupGrants: {
    name: '${name}-${uniqueString(grant.group, grant.role)}'
    scope: resourceGroup(grant.group)
    params: { roleName: guid(name, grant.role), principalId: principalId }
    dependsOn: [definitions]
  }
]

module onResources 'grant-on-resource.bicep' = [
  for grant in resourceGrants: {
    name: '${name}-${uniqueString(grant.id)}'
    scope: resourceGroup(split(grant.id, '/')[2], split(grant.id, '/')[4])
    params: {
      type: any(split(grant.id, '/')[7])
      name: split(grant.id, '/')[8]
      roleName: guid(name, grant.role)
      principalId: principalId
    }
    dependsOn: [definitions]
  }
]

output queueDepthsRole string = guid(name, 'queue-depths')
output healthKeyRoleId string = subscriptionResourceId('Microsoft.Authorization/roleDefinitions', guid(name, 'health-key'))
output names array = map(roles, role => guid(name, role.key))
output scopes array = scopes
