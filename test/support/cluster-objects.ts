import type { StandInNode } from '../../local/nodes/stand-in-nodes.ts';

/** Manifests and stand-in nodes for tests of a cluster, real or in memory. */

export function podSpec(cpu = '100m', rest: object = {}) {
  return { containers: [{ name: 'app', image: 'app', resources: { requests: { cpu } } }], ...rest };
}

export function barePod(name: string, spec: object = podSpec(), labels: Record<string, string> = {}) {
  return { apiVersion: 'v1', kind: 'Pod', metadata: { name, namespace: 'default', labels }, spec };
}

export function workload(kind: string, name: string, spec: object = podSpec(), rest: object = {}) {
  const template = { metadata: { labels: { app: name } }, spec };
  return {
    apiVersion: kind === 'Job' ? 'batch/v1' : 'apps/v1',
    kind,
    metadata: { name, namespace: 'default' },
    spec: { selector: { matchLabels: { app: name } }, template, ...rest },
  };
}

export function budget(name: string, app: string, rule: object) {
  const spec = { selector: { matchLabels: { app } }, ...rule };
  return { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata: { name, namespace: 'default' }, spec };
}

/** A node that needs nobody else to initialise it. */
export function openNode(name: string, rest: Partial<StandInNode> = {}): StandInNode {
  const capacity = { cpu: 4000, memory: 16 * 2 ** 30, pods: 110 };
  return { name, capacity, cloudNodeManager: { providerId: `test:///${name}` }, ...rest };
}
