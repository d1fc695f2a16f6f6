// One page of charts. docs/metrics.md describes the metrics.
param name string
param location string
param tags object
param clusterName string
param insightsId string
param serviceBusId string
param operatorPrincipalIds array

var reader = subscriptionResourceId('Microsoft.Authorization/roleDefinitions', 'acdd72a7-3385-48ef-bd42-f606fba81ae7')
var step = 'bin(timestamp, {TimeRange:grain})'
// How a chart's legend sums up a series.
var legend = { sum: 0, max: 2, average: 3 }

var queries = [
  {
    title: 'Pending pods'
    query: 'where name in ("joiner.pods.pending", "joiner.pods.unschedulable") | summarize pods = max(valueMax) by name, ${step}'
    chart: 'timechart'
    legend: legend.max
  }
  {
    title: 'Longest wait of a pod, in seconds'
    query: 'where name == "joiner.pods.pending.oldest" | summarize longest = max(valueMax) by ${step}'
    chart: 'timechart'
    legend: legend.max
  }
  {
    title: 'Time to node, in seconds'
    query: 'where name == "joiner.node.time_to_open" | summarize mean = sum(valueSum) / sum(valueCount), slowest = max(valueMax) by ${step}'
    chart: 'timechart'
    legend: legend.average
  }
  {
    title: 'Cost, in USD an hour at list prices'
    query: 'where name == "joiner.cost.hourly" | summarize cost = avg(value) by ${step}'
    chart: 'timechart'
    legend: legend.average
  }
  {
    title: 'Pods evicted'
    query: 'where name == "joiner.pods.evicted" | summarize pods = sum(valueSum) by how = tostring(customDimensions.how), ${step}'
    chart: 'barchart'
    legend: legend.sum
  }
  {
    title: 'Nodes removed'
    query: 'where name == "joiner.nodes.terminated" | summarize nodes = sum(valueSum) by reason = tostring(customDimensions.reason), ${step}'
    chart: 'barchart'
    legend: legend.sum
  }
  {
    title: 'Launch failures'
    query: 'where name == "joiner.launch.failures" | summarize failures = sum(valueSum) by cause = tostring(customDimensions.cause), ${step}'
    chart: 'barchart'
    legend: legend.sum
  }
  {
    title: 'New dead letters'
    query: 'where name == "joiner.failures.lasting" | summarize messages = sum(valueSum) by cause = tostring(customDimensions.cause), ${step}'
    chart: 'barchart'
    legend: legend.sum
  }
]

var timeRange = {
  type: 9
  name: 'parameters'
  content: {
    version: 'KqlParameterItem/1.0'
    style: 'pills'
    parameters: [
      {
        id: guid(name, 'TimeRange')
        version: 'KqlParameterItem/1.0'
        name: 'TimeRange'
        label: 'Time range'
        type: 4
        isRequired: true
        value: { durationMs: 24 * 3600000 }
        typeSettings: {
          selectableValues: map([1, 4, 24, 168, 336], hours => { durationMs: hours * 3600000 })
          allowCustom: true
        }
      }
    ]
  }
}

var charts = map(queries, each => {
  type: 3
  name: each.title
  customWidth: '50'
  content: {
    version: 'KqlItem/1.0'
    title: each.title
    query: 'customMetrics | ${each.query}'
    noDataMessage: 'None in this time.'
    size: 0
    queryType: 0
    resourceType: 'microsoft.insights/components'
    crossComponentResources: [insightsId]
    timeContextFromParameter: 'TimeRange'
    visualization: each.chart
    aggregation: each.legend
  }
})

// Service Bus's own count has those of a function that crashed, too.
var deadLetters = {
  type: 10
  name: 'dead-letters'
  content: {
    version: 'MetricsItem/2.0'
    chartId: guid(name, 'dead-letters')
    title: 'Dead letters that wait for joiner dlq'
    size: 1
    chartType: 2
    resourceType: 'microsoft.servicebus/namespaces'
    metricScope: 0
    resourceIds: [serviceBusId]
    timeContextFromParameter: 'TimeRange'
    timeContext: { durationMs: 0 }
    metrics: [
      {
        namespace: 'microsoft.servicebus/namespaces'
        metric: 'microsoft.servicebus/namespaces--DeadletteredMessages'
        // The maximum.
        aggregation: 3
      }
    ]
  }
}

resource workbook 'Microsoft.Insights/workbooks@2023-06-01' = {
  name: guid(insightsId, 'workbook')
  location: location
  tags: tags
  kind: 'shared'
  properties: {
    displayName: 'Joiner: ${clusterName}'
    category: 'workbook'
    sourceId: insightsId
    serializedData: string({ version: 'Notebook/1.0', items: concat([timeRange], charts, [deadLetters]) })
  }
}

resource operatorsRead 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for principalId in operatorPrincipalIds: {
    scope: workbook
    name: guid(workbook.id, principalId, reader)
    properties: { roleDefinitionId: reader, principalId: principalId }
  }
]

output id string = workbook.id
