import { describe, expect, it } from 'vitest';
import { register as local } from '../../cli/local/command.ts';
import { deployment, fileOf, joiner, podSpec } from '../unit/input/harness.ts';

const byZone = { topologyKey: 'topology.kubernetes.io/zone', labelSelector: { matchLabels: { app: 'web' } } };

describe('claims that fail in turn in a sold-out zone', () => {
  it.each([
    ['an affinity', { affinity: { podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [byZone] } } }],
    ['a spread', { topologySpreadConstraints: [{ ...byZone, maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule' }] }],
  ])('do not keep the pods of %s there', async (_, rules) => {
    const web = deployment('web', 100, podSpec({ cpu: '1', memory: '256Mi' }, rules));
    const scenario = fileOf('sold-out.json', { duration: '3m', outages: [{ zone: 1 }] });
    const ran = await joiner(['local', '-o', 'json', '-f', '-', '--scenario', scenario], [web], [local]);
    expect(ran.stderr).toContain('ZonalAllocationFailed');
    expect(ran.json().pods).toEqual({ running: 100, pending: 0 });
  });
});
