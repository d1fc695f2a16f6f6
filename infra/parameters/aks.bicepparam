// For deploying the template without joiner deploy, which reads most of these from the cluster.
using '../main.bicep'

param resourceGroupName = 'joiner-shop'
param location = 'westeurope'
param clusterName = 'shop'
param clusterResourceGroup = 'shop'
param nodeResourceGroup = 'MC_shop_shop_westeurope'
param maxVcpus = 400
param maxHourlyCost = '25'

// az aks show: oidcIssuerProfile.issuerUrl and identityProfile.kubeletidentity.objectId
param oidcIssuerUrl = 'https://westeurope.oic.prod-aks.azure.com/TENANT/ISSUER/'
param imagePullPrincipalId = '00000000-0000-0000-0000-00000000000a'

param operatorPrincipalIds = ['00000000-0000-0000-0000-00000000000b']
param alertEmails = ['platform@example.com']
