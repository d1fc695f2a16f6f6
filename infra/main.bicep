// Joiner's Azure side, for one cluster. It is at subscription scope because the functions' roles reach beyond their own group.
targetScope = 'subscription'

@description('The resource group for Joiner itself.')
param resourceGroupName string

@description('Turn this off for a group that exists, whose own tags would otherwise be replaced.')
param createResourceGroup bool = true

@description('The region of the nodes.')
param location string

@description('The region of the resources of Joiner itself. It must have Flex Consumption, and hold any functionsSubnetId.')
param joinerLocation string = location

@description('The region of the Cosmos DB account alone, since busy regions refuse new ones.')
param cosmosLocation string = joinerLocation

@description('The name of the cluster.')
param clusterName string

@allowed(['aks', 'self-managed'])
param clusterKind string = 'aks'

@description('AKS: the resource group of the cluster itself.')
param clusterResourceGroup string = ''

@description('Self-managed: the URL of the API server.')
param clusterEndpoint string = ''

@description('Self-managed: the CA certificate of the cluster, as base64 of PEM.')
param clusterCaCertificate string = ''

@description('How the functions sign in to the API server.')
@allowed(['entra', 'key-vault-token'])
param clusterAuth string = clusterKind == 'aks' ? 'entra' : 'key-vault-token'

@description('The namespace of the chart.')
param clusterNamespace string = 'joiner'

@description('The resource group in which VMs are created. Not needed for adoption-only.')
param nodeResourceGroup string = ''

@description('Self-managed, and AKS without a key of its own: the public key of the administrator.')
param sshPublicKey string = ''

@allowed(['active', 'observe', 'adoption-only'])
param mode string = 'active'

@description('The ceiling on the vCPUs of all nodes. Nothing in the cluster can raise it.')
@minValue(0)
param maxVcpus int

@description('The ceiling on their cost in USD per hour, as text because it may be a fraction.')
@minLength(1)
param maxHourlyCost string

@description('Any other setting of docs/options.md, by name.')
param settings object = {}

@description('ARM IDs of what nodes are made from: VNets or subnets, security groups, load balancers, managed identities, galleries, images, disk encryption sets and capacity reservation groups.')
param nodePartIds array = []

@description('Further resource groups that hold VMs whose Nodes Joiner keeps up to date.')
param instanceResourceGroups array = []

@description('The OIDC issuer of the cluster, which the identity of the forwarder then trusts.')
param oidcIssuerUrl string = ''

@description('Without workload identity: the object ID of a principal of your own that the forwarder signs in as.')
param forwarderPrincipalId string = ''

@description('Object IDs of the users, groups and service principals that use the joiner command.')
param operatorPrincipalIds array = []

@description('A subnet delegated to Microsoft.App/environments, from which the functions reach private addresses.')
param functionsSubnetId string = ''

@description('Without functionsSubnetId: send all traffic from one address, for authorised IP ranges.')
param fixedEgress bool = false

@description('Keep no instance ready between a pending pod and its node. That costs less, and a pod may wait minutes longer.')
param scaleToZero bool = false

@description('Further functions that keep an instance ready. Each is billed while idle.')
param alwaysReady array = []

@description('Create a registry for the image of the forwarder.')
param createRegistry bool = true

@description('Only for the output chartValues: the name and tag of that image in the registry, or without one its whole reference.')
param forwarderImage string = 'joiner-forwarder:latest'

@description('The object ID of the identity that pulls that image. Without one, anyone may pull it.')
param imagePullPrincipalId string = ''

param alertEmails array = []

@description('Action groups of your own that the alerts also go to.')
param actionGroupIds array = []

@description('The alert fires when a pod has been pending for this long.')
@minValue(1)
param pendingPodsAlertMinutes int = 15

param tags object = {}

@description('What joiner deploy was asked for, which its next run starts from.')
param choices object = {}

var suffix = uniqueString(subscription().subscriptionId, toLower(resourceGroupName))
var name = 'joiner-${suffix}'
var storedFormat = loadJsonContent('stored-format.json')
var makesNodes = mode != 'adoption-only'
var hasVault = clusterKind == 'self-managed' || clusterAuth == 'key-vault-token' || !empty(settings.?OTLP_HEADERS_SECRET)
var readyByDefault = mode == 'active' && !scaleToZero ? ['plan-nodes', 'create-vm', 'sync-node'] : []
var hasEgress = fixedEgress && empty(functionsSubnetId)

resource group 'Microsoft.Resources/resourceGroups@2023-07-01' = if (createResourceGroup) {
  name: resourceGroupName
  location: joinerLocation
  tags: tags
}

module identities 'modules/identities.bicep' = {
  name: '${name}-identities'
  scope: group
  params: {
    name: name
    location: joinerLocation
    tags: tags
    oidcIssuerUrl: oidcIssuerUrl
    clusterNamespace: clusterNamespace
  }
}

var functionsPrincipalId = identities.outputs.functionsPrincipalId
var senderPrincipalId = empty(forwarderPrincipalId) ? identities.outputs.forwarderPrincipalId : forwarderPrincipalId

module roles 'modules/roles.bicep' = {
  name: '${name}-roles'
  params: {
    name: name
    principalId: functionsPrincipalId
    makesNodes: makesNodes
    clusterId: clusterKind == 'aks'
      ? '${subscription().id}/resourceGroups/${clusterResourceGroup}/providers/Microsoft.ContainerService/managedClusters/${clusterName}'
      : ''
    nodeResourceGroup: nodeResourceGroup
    nodePartIds: nodePartIds
    instanceResourceGroups: instanceResourceGroups
  }
}

module bus 'modules/service-bus.bicep' = {
  name: '${name}-service-bus'
  scope: group
  params: {
    name: name
    location: joinerLocation
    tags: tags
    functionsPrincipalId: functionsPrincipalId
    forwarderPrincipalId: senderPrincipalId
    operatorPrincipalIds: operatorPrincipalIds
    queueDepthsRole: roles.outputs.queueDepthsRole
  }
}

module cosmos 'modules/cosmos.bicep' = {
  name: '${name}-cosmos'
  scope: group
  params: {
    name: name
    location: cosmosLocation
    // By this an earlier release knows that it could not read what is stored.
    tags: union(tags, { '${storedFormat.tag}': string(storedFormat.number) })
    principalIds: union([functionsPrincipalId], operatorPrincipalIds)
  }
}

module vault 'modules/key-vault.bicep' = if (hasVault) {
  name: '${name}-key-vault'
  scope: group
  params: {
    name: name
    location: joinerLocation
    tags: tags
    functionsPrincipalId: functionsPrincipalId
    operatorPrincipalIds: operatorPrincipalIds
  }
}

module monitoring 'modules/monitoring.bicep' = {
  name: '${name}-monitoring'
  scope: group
  params: {
    name: name
    location: joinerLocation
    tags: tags
    functionsPrincipalId: functionsPrincipalId
    operatorPrincipalIds: operatorPrincipalIds
  }
}

module alerts 'modules/alerts.bicep' = {
  name: '${name}-alerts'
  scope: group
  params: {
    name: name
    location: joinerLocation
    tags: tags
    clusterName: clusterName
    makesNodes: makesNodes
    serviceBusId: bus.outputs.id
    insightsId: monitoring.outputs.insightsId
    emails: alertEmails
    actionGroupIds: actionGroupIds
    pendingPodsMinutes: pendingPodsAlertMinutes
  }
}

module workbook 'modules/workbook.bicep' = {
  name: '${name}-workbook'
  scope: group
  params: {
    name: name
    location: joinerLocation
    tags: tags
    clusterName: clusterName
    insightsId: monitoring.outputs.insightsId
    serviceBusId: bus.outputs.id
    operatorPrincipalIds: operatorPrincipalIds
  }
}

module egress 'modules/egress.bicep' = if (hasEgress) {
  name: '${name}-egress'
  scope: group
  params: { name: name, location: joinerLocation, tags: tags }
}

module registry 'modules/registry.bicep' = if (createRegistry) {
  name: '${name}-registry'
  scope: group
  params: { name: 'joiner${suffix}', location: joinerLocation, tags: tags, pullPrincipalId: imagePullPrincipalId }
}

var options = union(settings, {
  MODE: mode
  CLUSTER_NAME: clusterName
  CLUSTER_KIND: clusterKind
  CLUSTER_RESOURCE_GROUP: clusterResourceGroup
  CLUSTER_ENDPOINT: clusterEndpoint
  CLUSTER_CA_CERT: clusterCaCertificate
  CLUSTER_AUTH: clusterAuth
  CLUSTER_NAMESPACE: clusterNamespace
  AZURE_SUBSCRIPTION_ID: subscription().subscriptionId
  AZURE_TENANT_ID: subscription().tenantId
  LOCATION: location
  AUTH_METHOD: 'user-assigned-msi'
  AZURE_CLIENT_ID: identities.outputs.functionsClientId
  SERVICE_BUS__fullyQualifiedNamespace: bus.outputs.hostName
  COSMOS_ENDPOINT: cosmos.outputs.endpoint
  COSMOS_DATABASE: cosmos.outputs.database
  KEY_VAULT_URL: hasVault ? vault!.outputs.url : ''
  AZURE_NODE_RESOURCE_GROUP: nodeResourceGroup
  SSH_PUBLIC_KEY: sshPublicKey
  MAX_VCPUS: string(maxVcpus)
  MAX_HOURLY_COST: maxHourlyCost
})

module app 'modules/function-app.bicep' = {
  name: '${name}-function-app'
  scope: group
  params: {
    name: name
    location: joinerLocation
    tags: tags
    identityId: identities.outputs.functionsId
    clientId: identities.outputs.functionsClientId
    principalId: functionsPrincipalId
    operatorPrincipalIds: operatorPrincipalIds
    healthKeyRoleId: roles.outputs.healthKeyRoleId
    insightsConnectionString: monitoring.outputs.connectionString
    subnetId: hasEgress ? egress!.outputs.subnetId : functionsSubnetId
    alwaysReady: union(readyByDefault, alwaysReady)
    options: options
  }
}

var made = {
  settings: options
  functionAppId: app.outputs.id
  functionsPrincipalId: functionsPrincipalId
  forwarderPrincipalId: senderPrincipalId
  forwarderClientId: identities.outputs.forwarderClientId
  forwarderIdentityId: identities.outputs.forwarderId
  roleNames: roles.outputs.names
  roleScopes: roles.outputs.scopes
  registry: createRegistry ? registry!.outputs.loginServer : ''
  egressAddress: hasEgress ? egress!.outputs.address : ''
  workbookId: workbook.outputs.id
}

@description('What the resources are called.')
output name string = name

@description('The content of joiner.settings.json, which the joiner command reads. It holds no secret.')
output settingsFile object = { Values: options, Installation: { choices: choices, outputs: made } }

@description('Values for the chart.')
output chartValues object = {
  clusterName: clusterName
  mode: mode
  serviceBusNamespace: bus.outputs.hostName
  image: { reference: createRegistry ? '${made.registry}/${forwarderImage}' : forwarderImage }
  forwarder: { auth: { clientId: made.forwarderClientId, tenantId: subscription().tenantId } }
  functions: { principalId: clusterAuth == 'entra' ? functionsPrincipalId : '' }
}

output settings object = made.settings
output functionAppId string = made.functionAppId
output functionsPrincipalId string = made.functionsPrincipalId
output forwarderPrincipalId string = made.forwarderPrincipalId
output forwarderClientId string = made.forwarderClientId
output forwarderIdentityId string = made.forwarderIdentityId
output roleNames array = made.roleNames
output roleScopes array = made.roleScopes
output registry string = made.registry
output egressAddress string = made.egressAddress
output workbookId string = made.workbookId
output choices object = choices
