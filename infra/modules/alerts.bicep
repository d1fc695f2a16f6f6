// Each alert has a section in docs/runbooks.md.
param name string
param location string
param tags object
param clusterName string
param makesNodes bool
param serviceBusId string
param insightsId string
param emails array
param actionGroupIds array
param pendingPodsMinutes int

// With no samples, the summary is still one row, whose count is 0. Its empty timestamp would lie outside any window.
var latest = 'summarize samples = count(), arg_max(timestamp, value) | project samples, value'
var metricAlerts = [
  {
    name: 'silent-forwarder'
    description: 'No word from the forwarder for 5 minutes, or none from the functions that would say so.'
    query: 'customMetrics | where name == "joiner.cut.age" | ${latest} | where samples == 0 or value > 300'
  }
  {
    name: 'pods-pending'
    description: 'A pod has been pending for more than ${pendingPodsMinutes} minutes. Run joiner explain.'
    query: 'customMetrics | where name == "joiner.pods.pending.oldest" | ${latest} | where value > ${pendingPodsMinutes * 60}'
  }
]

resource actionGroup 'Microsoft.Insights/actionGroups@2023-01-01' = {
  name: name
  location: 'global'
  tags: tags
  properties: {
    groupShortName: 'joiner'
    enabled: true
    emailReceivers: [
      for (email, index) in emails: { name: 'email-${index}', emailAddress: email, useCommonAlertSchema: true }
    ]
  }
}

var receivers = concat([actionGroup.id], actionGroupIds)

resource deadLetters 'Microsoft.Insights/metricAlerts@2018-03-01' = {
  name: '${name}-dead-letters'
  location: 'global'
  tags: tags
  properties: {
    description: '${clusterName}: a function gave up on a message. Run joiner dlq list.'
    severity: 2
    enabled: true
    autoMitigate: true
    scopes: [serviceBusId]
    evaluationFrequency: 'PT5M'
    windowSize: 'PT5M'
    criteria: {
      'odata.type': 'Microsoft.Azure.Monitor.SingleResourceMultipleMetricCriteria'
      allOf: [
        {
          name: 'dead-letters'
          criterionType: 'StaticThresholdCriterion'
          metricNamespace: 'Microsoft.ServiceBus/namespaces'
          metricName: 'DeadletteredMessages'
          timeAggregation: 'Maximum'
          operator: 'GreaterThan'
          threshold: 0
        }
      ]
    }
    actions: [for id in receivers: { actionGroupId: id }]
  }
}

resource fromMetrics 'Microsoft.Insights/scheduledQueryRules@2022-06-15' = [
  for alert in metricAlerts: if (makesNodes) {
    name: '${name}-${alert.name}'
    location: location
    tags: tags
    properties: {
      description: '${clusterName}: ${alert.description}'
      severity: 1
      enabled: true
      autoMitigate: true
      // A new workspace has no tables yet.
      skipQueryValidation: true
      scopes: [insightsId]
      evaluationFrequency: 'PT5M'
      windowSize: 'PT15M'
      criteria: {
        allOf: [
          {
            query: alert.query
            timeAggregation: 'Count'
            operator: 'GreaterThan'
            threshold: 0
            failingPeriods: { numberOfEvaluationPeriods: 1, minFailingPeriodsToAlert: 1 }
          }
        ]
      }
      actions: { actionGroups: receivers }
    }
  }
]
