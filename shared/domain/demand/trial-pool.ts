import type { NodePool } from '../../api/node-pool.ts';

/** The label on all that `joiner verify` makes, and the taint that keeps other pods off its node. */
export const TRIAL_KEY = 'joiner.dev/verify';

/**
 * A pool for one node like those of `model`. With a pool of its own, a trial neither uses a user's limits and budgets
 * nor makes their pool back off.
 */
export function trialPoolOf(model: NodePool, name: string): NodePool {
  const { metadata, spec } = model.spec.template;
  return {
    apiVersion: model.apiVersion,
    kind: model.kind,
    metadata: { name, labels: { [TRIAL_KEY]: name } },
    spec: {
      template: {
        metadata: { labels: metadata?.labels },
        spec: { ...spec, taints: [{ key: TRIAL_KEY, value: name, effect: 'NoSchedule' }] },
      },
      disruption: { consolidationPolicy: 'WhenEmpty', consolidateAfter: '0s', budgets: [{ nodes: '100%' }] },
      limits: { nodes: 1 },
    },
  };
}
