// One identity for the functions, and one for the forwarder, which may only send.
param name string
param location string
param tags object
param oidcIssuerUrl string
param clusterNamespace string

resource functions 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' = {
  name: '${name}-functions'
  location: location
  tags: tags
}

resource forwarder 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' = {
  name: '${name}-forwarder'
  location: location
  tags: tags
}

resource federation 'Microsoft.ManagedIdentity/userAssignedIdentities/federatedIdentityCredentials@2023-01-31' = if (!empty(oidcIssuerUrl)) {
  parent: forwarder
  name: 'cluster'
  properties: {
    issuer: oidcIssuerUrl
    subject: 'system:serviceaccount:${clusterNamespace}:joiner-forwarder'
    audiences: ['api://AzureADTokenExchange']
  }
}

output functionsId string = functions.id
output functionsClientId string = functions.properties.clientId
output functionsPrincipalId string = functions.properties.principalId
output forwarderId string = forwarder.id
output forwarderClientId string = forwarder.properties.clientId
output forwarderPrincipalId string = forwarder.properties.principalId
