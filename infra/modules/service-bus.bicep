// The topic, and a filtered subscription with its dead-letter queue for each function.
param name string
param location string
param tags object
param functionsPrincipalId string
param forwarderPrincipalId string
param operatorPrincipalIds array
param queueDepthsRole string

var topology = loadJsonContent('../../shared/events/topology.json')
var sender = '69a216fc-b8fb-44d8-bc22-1f3c2cd27a39'
var receiver = '4f6d3b9b-027b-4f4c-9142-0e5a2a2247e0'
var owner = subscriptionResourceId('Microsoft.Authorization/roleDefinitions', '090c5cfd-751d-490a-894a-3ce6f1109419')

resource bus 'Microsoft.ServiceBus/namespaces@2022-10-01-preview' = {
  name: name
  location: location
  tags: tags
  sku: { name: 'Standard', tier: 'Standard' }
  properties: { disableLocalAuth: true, minimumTlsVersion: '1.2' }
}

resource topic 'Microsoft.ServiceBus/namespaces/topics@2022-10-01-preview' = {
  parent: bus
  name: topology.topic
  properties: {
    maxSizeInMegabytes: 5120
    requiresDuplicateDetection: true
    duplicateDetectionHistoryTimeWindow: 'PT${topology.duplicateDetectionSeconds}S'
  }
}

// Service Bus refuses concurrent changes to one topic.
@batchSize(1)
resource subscriptions 'Microsoft.ServiceBus/namespaces/topics/subscriptions@2022-10-01-preview' = [
  for spec in topology.subscriptions: {
    parent: topic
    name: spec.name
    properties: {
      requiresSession: spec.sessions
      lockDuration: 'PT${spec.sessions ? topology.sessionLockSeconds : topology.lockSeconds}S'
      maxDeliveryCount: topology.maxDeliveryCount
      deadLetteringOnMessageExpiration: true
      deadLetteringOnFilterEvaluationExceptions: true
    }
  }
]

// A new subscription is born with a match-all rule, $Default, which ARM may or may not remove. joiner deploy makes sure.
@batchSize(1)
resource rules 'Microsoft.ServiceBus/namespaces/topics/subscriptions/rules@2022-10-01-preview' = [
  for (spec, index) in topology.subscriptions: {
    parent: subscriptions[index]
    name: topology.rule
    properties: {
      filterType: 'SqlFilter'
      sqlFilter: {
        sqlExpression: 'type IN (\'${join(spec.types, '\', \'')}\') AND target IN (\'all\', \'${spec.name}\')'
      }
    }
  }
]

resource forwarderSends 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  scope: topic
  name: guid(topic.id, forwarderPrincipalId, sender)
  properties: {
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', sender)
    principalId: forwarderPrincipalId
    principalType: 'ServicePrincipal'
  }
}

// Without the depths, the platform scales the functions by guesswork.
resource functionsUse 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for role in [sender, receiver, queueDepthsRole]: {
    scope: bus
    name: guid(bus.id, functionsPrincipalId, role)
    properties: {
      roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', role)
      principalId: functionsPrincipalId
      principalType: 'ServicePrincipal'
    }
  }
]

resource operatorsUse 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for principalId in operatorPrincipalIds: {
    scope: bus
    name: guid(bus.id, principalId, owner)
    properties: { roleDefinitionId: owner, principalId: principalId }
  }
]

output id string = bus.id
output hostName string = split(split(bus.properties.serviceBusEndpoint, '/')[2], ':')[0]
