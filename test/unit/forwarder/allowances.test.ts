import { describe, expect, it } from 'vitest';
import { withinAllowances } from '../../../forwarder/allowances.ts';
import { bytesOf, KIB } from '../../../shared/base/size.ts';
import { applyPayload, diffViews, EMPTY_VIEW } from '../../../shared/events/cut-delta.ts';
import { pendingShapes, pod, viewOf } from '../view/objects.ts';
import { runningRig } from './rig.ts';

const many = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const labelsOf = (kib) => Object.fromEntries(many(kib * 4, (index) => [`${'k'.repeat(240)}${index}`, 'v']));
const [shape] = pendingShapes(viewOf(pod('a')));
const shapeIn = (namespace, name, labels) => ({
  ...shape,
  id: name,
  namespace,
  workload: `${namespace}/${name}`,
  labels,
});

describe('a cut', () => {
  const selector = (labels) => Object.keys(labels).map((key) => ({ key, operator: 'Exists' }));
  const named = (_namespace, name, labels) => ({ metadata: { name, labels } });

  it.each([
    ['disruptionBudgets', (namespace, name, labels) => ({ namespace, name, selector: selector(labels) }), 'selector'],
    ['daemonSets', shapeIn, 'labels'],
    ['services', (namespace, _name, labels) => ({ namespace, selector: labels }), 'selector'],
    ['pools', named, 'metadata.labels'],
    ['overlays', named, 'metadata.labels'],
    ['commitments', named, 'metadata.labels'],
    ['nodeClaims', named, 'metadata.labels'],
  ])('has an allowance for %s, which a flood does not take from others', (field, make, bulk) => {
    const large = labelsOf(100);
    const ordinary = [make('flood', 'small', {}), make('other', 'web', labelsOf(2))];
    const view = withinAllowances({
      ...EMPTY_VIEW,
      [field]: [...many(100, (at) => make('flood', `odd-${at}`, large)), ...ordinary],
    });
    expect(bytesOf(view[field])).toBeLessThan(8192 * KIB);
    expect(view[field].slice(-2)).toEqual(ordinary);
    expect(view.skipped[0].problem).toContain(`${bulk}: `);
  });

  it("has one for namespaces' labels", () => {
    const large = labelsOf(100);
    const view = withinAllowances({ ...EMPTY_VIEW, namespaces: { ...many(100, () => large), web: { team: 'a' } } });
    expect([bytesOf(view.namespaces) < 8192 * KIB, view.namespaces.web]).toEqual([true, { team: 'a' }]);
  });

  it('keeps only the room of pods past the allowance, and all of them again once it has room', () => {
    const large = labelsOf(15);
    const shapes = [...many(100, (at) => shapeIn('flood', `odd-${at}`, large)), shapeIn('other', 'web', large)];
    const whole = { ...EMPTY_VIEW, shapes: Object.fromEntries(shapes.map((each) => [each.id, each])) };
    const view = withinAllowances(whole, 1 / 32);
    expect(bytesOf(view)).toBeLessThan(1100 * KIB);
    expect(view.shapes.web).toBe(whole.shapes.web);
    expect(view.shapes['odd-99']).toMatchObject({
      requests: shape.requests,
      blocked: expect.stringContaining('labels'),
    });
    expect(applyPayload(view, diffViews(view, whole)).shapes['odd-99']).toBe(whole.shapes['odd-99']);
  });

  it('keeps only the room of a pod that its volumes have made vast', () => {
    const vast = { ...shape, volumeTerms: many(8, () => [selector(labelsOf(200))]) };
    expect(withinAllowances({ ...EMPTY_VIEW, shapes: { [shape.id]: vast } }).shapes[shape.id].blocked).toContain(
      'volumeTerms',
    );
  });

  it('is sent within its allowances', async () => {
    const spec = { minAvailable: 1, selector: { matchLabels: labelsOf(200) } };
    const metadata = (at) => ({ name: `odd-${at}`, namespace: 'default' });
    const { latest } = await runningRig(
      many(24, (at) => ({ apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata: metadata(at), spec })),
    );
    const { disruptionBudgets, skipped } = await latest();
    expect(bytesOf(disruptionBudgets)).toBeLessThan(4100 * KIB);
    expect(disruptionBudgets.length + skipped.length).toBe(24);
  });
});
