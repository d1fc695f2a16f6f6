import { describe, expect, it } from 'vitest';
import { register as local } from '../../../cli/local/command.ts';
import { Kinds } from '../../../shared/api/kinds.ts';
import { withDefaultSpread } from '../../../shared/domain/view/default-spread.ts';
import { schedulingKey } from '../../../shared/domain/view/shape-of.ts';
import { ViewBuilder } from '../../../shared/domain/view/view-builder.ts';
import { deployment, joiner, ownedBy, pod, podSpec } from '../input/harness.ts';

const ZONE = 'topology.kubernetes.io/zone';
const byZone = { maxSkew: 1, topologyKey: ZONE, whenUnsatisfiable: 'DoNotSchedule' };
const setting = (...defaultConstraints) => [
  '--set',
  `SCHEDULER_CONFIG=${JSON.stringify({ podTopologySpread: { defaultConstraints } })}`,
];
const small = (more = {}) => podSpec({ cpu: '100m' }, more);
const zonesOf = async (input, flags = setting(byZone)) =>
  new Set((await joiner(['plan', '-f', '-', '-o', 'json', ...flags], input)).json().nodes.map(({ zone }) => zone)).size;
const labelled = (name, labels) => ({ ...pod(name, small(), 'Pending'), metadata: { name, labels } });

describe("the scheduler's default spread", () => {
  it('applies only when it is set, and only to pods with no constraint of their own', async () => {
    expect(await zonesOf(deployment('web', 3, small()))).toBe(3);
    expect(await zonesOf(deployment('web', 3, small()), [])).toBe(1);
    const own = { ...byZone, maxSkew: 3, labelSelector: { matchLabels: { app: 'web' } } };
    expect(await zonesOf(deployment('web', 3, small({ topologySpreadConstraints: [own] })))).toBeLessThan(3);
  });

  it("reaches an operator's pods only through a Service", async () => {
    const pods = ['a', 'b', 'c'].map((name) => ownedBy(labelled(name, { app: 'db' }), 'Cluster', 'db'));
    const service = { apiVersion: 'v1', kind: 'Service', metadata: { name: 'db' }, spec: { selector: { app: 'db' } } };
    expect(await zonesOf(pods)).toBe(1);
    expect(await zonesOf([...pods, service])).toBe(3);
  });

  it('spreads a Deployment by revision and a StatefulSet whole, and leaves a shape known as its pods', () => {
    const builder = new ViewBuilder();
    const pods = ['1', '2'].flatMap((hash) => [
      ownedBy(labelled(`web-${hash}`, { app: 'web', 'pod-template-hash': hash }), 'ReplicaSet', `web-${hash}`),
      ownedBy(labelled(`db-${hash}`, { app: 'db', role: hash, 'controller-revision-hash': 'x' }), 'StatefulSet', 'db'),
    ]);
    for (const each of pods) builder.set(Kinds.pod, each, 0);
    const shapes = Object.values(withDefaultSpread(builder.build(0), [byZone]).shapes);
    const selectors = shapes.map(({ spread }) =>
      spread[0].selector.map(({ key, values }) => `${key}=${values}`).join(),
    );
    expect(selectors).toEqual(['app=web,pod-template-hash=1', 'app=db', 'app=web,pod-template-hash=2', 'app=db']);
    expect(shapes.map(schedulingKey)).toEqual(pods.map(schedulingKey));
  });

  it('reaches the functions', async () => {
    const { stderr } = await joiner(['local', '-f', '-', ...setting(byZone)], deployment('web', 3, small()), [local]);
    expect(stderr).toContain('3 pods pending: planned 3 nodes');
    expect(stderr).not.toMatch(/Joiner bound [1-9]/);
  });

  it('is refused with a label selector', async () => {
    const { code, stderr } = await joiner(
      ['plan', '-f', '-', ...setting({ ...byZone, labelSelector: {} })],
      deployment('web', 1),
    );
    expect([code, stderr]).toEqual([2, expect.stringMatching(/SCHEDULER_CONFIG.*labelSelector: must be left out/)]);
  });
});
