import { expect, it } from 'vitest';
import { readLivePod } from '../../../shared/cluster/evict.ts';
import { nextDrainStep } from '../../../shared/domain/disruption/drain-step.ts';

it('drains a pod that has an unreadable field, and still obeys its do-not-disrupt', () => {
  const spec = { nodeName: 'node', containers: [{ name: 'main', resources: { limits: { cpu: '1e400' } } }] };
  const held = { name: 'held', annotations: { 'karpenter.sh/do-not-disrupt': 'true' } };
  const pods = [{ name: 'odd' }, held].map((metadata) => readLivePod({ metadata, spec }));
  expect(nextDrainStep(pods, undefined, 0)).toMatchObject({ evict: [pods[0]], protectedPods: [pods[1]] });
});
