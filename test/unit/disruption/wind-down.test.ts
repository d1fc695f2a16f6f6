import { describe, expect, it } from 'vitest';
import { Label } from '../../../shared/api/labels.ts';
import { HOUR, MINUTE } from '../../../shared/base/time.ts';
import { Fleet } from '../../../shared/domain/disruption/fleet.ts';
import { nodesToWindDown } from '../../../shared/domain/disruption/wind-down.ts';
import { WINDING_DOWN_TAINT } from '../../../shared/domain/disruption/wind-down-taints.ts';
import { plan } from '../../../shared/domain/planner/plan.ts';
import { aPool, aShape, factsOf, NOW, nodeName } from '../../support/fleet-facts.ts';

const web = aShape('web', 1000);
const lately = { lastPodEventAt: NOW - MINUTE };
const holding = (pods, node = {}) => ({ instanceType: 'Standard_D16as_v5', pods, node: { ...lately, ...node } });
const FULL = holding({ web: 15 });

function woundDown(nodes, { other = undefined, ...view } = {}) {
  const facts = factsOf(nodes, { shapes: { web, other: aShape('other', 1000, other) }, ...view });
  return Object.fromEntries(nodesToWindDown(new Fleet(facts)));
}

describe('winding down', () => {
  it('ranks nodes by what they waste for each pod, and leaves the full ones', () => {
    expect(woundDown([FULL, FULL, holding({ web: 4 }), holding({ web: 1 })])).toEqual({
      [nodeName(2)]: { level: 1, isTainted: true },
      [nodeName(3)]: { level: 3, isTainted: true },
    });
  });

  it('marks none of a pool whose nodes are alike, however empty', () => {
    expect(woundDown([holding({ web: 1 }), holding({ web: 1 })])).toEqual({});
  });

  it('keeps a level until the node is well past it', () => {
    const levels = (pods: number, labels = {}) =>
      woundDown([FULL, FULL, holding({ web: pods }, { labels })])[nodeName(2)]?.level ?? 0;
    const marked = { [Label.windingDown]: '1' };
    expect([levels(11), levels(11, marked), levels(13, marked)]).toEqual([0, 1, 0]);
  });

  it.each([
    ['has only been filled', NOW - HOUR + MINUTE, NOW - HOUR],
    ['has stood still for hours', NOW - 4 * HOUR, NOW - 9 * HOUR],
  ])('leaves a pool that %s', (_title, lastPodEventAt, openedAt) => {
    const still = (pods) => ({ ...holding(pods, { lastPodEventAt }), claim: { openedAt } });
    expect(woundDown([still({ web: 15 }), still({ web: 1 })])).toEqual({});
  });

  it.each([
    ['is annotated to stay', [holding({ web: 1 }, { doNotDisrupt: true })], {}],
    ['holds a protected pod', [holding({ web: 1 }, { protectedBy: { pod: 'default/web', until: NOW + 1 } })], {}],
    ['holds a pod that is not safe to evict', [holding({ other: 1 })], { other: { safeToEvict: false } }],
    [
      'waits for the pods of a move',
      [{ ...holding({}), claim: { reservation: { moveId: 'm', pods: { web: 9 }, sources: [] } } }],
      {},
    ],
    ['holds a pod with no controller', [holding({ other: 1 })], { other: { uncontrolled: true } }],
    [
      'is in a pool that is never consolidated',
      [holding({ web: 1 })],
      { pools: [aPool({ spec: { disruption: { consolidateAfter: 'Never' } } })] },
    ],
  ])('leaves a node that %s', (_title, nodes, view) => {
    expect(woundDown([FULL, ...nodes], view)).toEqual({});
  });

  const selector = { requirements: [] };
  const term = { topologyKey: Label.hostname, selector, namespaces: ['default'] };
  const spread = { topologyKey: Label.hostname, maxSkew: 1, selector };
  const sized = (size: string) => [{ key: Label.instanceType, operator: 'In', values: [size] }];

  it.each([
    ['a preferred anti-affinity', false, { antiAffinity: [{ ...term, weight: 1 }] }],
    ['a required one', true, { antiAffinity: [term] }],
    ['a soft spread', false, { spread: [{ ...spread, whenUnsatisfiable: 'ScheduleAnyway' }] }],
    [
      'a preference for the node',
      false,
      { preferredNodeTerms: [{ weight: 1, requirements: sized('Standard_D16as_v5') }] },
    ],
    [
      'a preference for other nodes',
      true,
      { preferredNodeTerms: [{ weight: 1, requirements: sized('Standard_D2as_v5') }] },
    ],
  ])('beside %s, taints: %s', (_title, isTainted, other) => {
    const marked = woundDown([holding({ web: 14, other: 1 }), holding({ web: 1 }), FULL], { other });
    expect(marked[nodeName(1)].isTainted).toBe(isTainted);
  });

  it("sets no taint that would cancel a user's own", () => {
    const avoided = holding({ web: 15 }, { taints: [{ key: 'spot', effect: 'PreferNoSchedule' }] });
    expect(woundDown([avoided, holding({ web: 1 }), FULL])[nodeName(1)].isTainted).toBe(false);
  });

  it.each([
    ['one of two nodes', [FULL], {}],
    ['the only node of its zone', [FULL, FULL], { zone: 'westeurope-2' }],
    [
      'a node beside an outdated one',
      [FULL, { ...FULL, claim: { createdAt: 0, attempt: { number: 1, requestedAt: 0 } } }],
      {},
    ],
  ])('does not taint %s', (_title, others, place) => {
    expect(woundDown([{ ...holding({ web: 1 }), ...place }, ...others])[nodeName(0)].isTainted).toBe(false);
  });

  it('buys no node for a moved pod that fits on one that is being wound down', () => {
    const { planInput } = factsOf([holding({ web: 1 }, { taints: [WINDING_DOWN_TAINT] })], { shapes: { web } });
    const { nodes, placements } = plan({ ...planInput, demand: { web: 1 }, purpose: 'move' });
    expect([nodes, placements]).toEqual([[], { [nodeName(0)]: { web: 1 } }]);
  });
});
