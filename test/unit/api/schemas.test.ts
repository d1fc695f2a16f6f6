import { readdirSync, readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import type { z } from 'zod';
import { SETTING_KINDS } from '../../../cli/input/known-kinds.ts';
import { generateCrds } from '../../../shared/api/crds.ts';
import { parseDuration } from '../../../shared/api/duration.ts';
import { CLASS_KINDS, classHash, nodeClassSchema } from '../../../shared/api/node-class.ts';
import { nodeOverlaySchema } from '../../../shared/api/node-overlay.ts';
import { nodePoolSchema, poolHash } from '../../../shared/api/node-pool.ts';
import { NEVER } from '../../../shared/base/time.ts';
import { aksClass, oneOf, overlay, pool, SUBNET, vmClass } from './records.ts';

function refusedFields(schema: z.ZodType, object: unknown) {
  return (schema.safeParse(object).error?.issues ?? []).map((issue) =>
    [...issue.path, ...(issue.code === 'unrecognized_keys' ? issue.keys : [])].join('.'),
  );
}

const requiring = (requirement: object) => pool({}, { requirements: [requirement] });
const budgeted = (budget: object) => pool({ disruption: { budgets: [budget] } });
const REQUIREMENT = 'spec.template.spec.requirements.0';
const BUDGET = 'spec.disruption.budgets.0';
const taint = { key: 'a', effect: 'NoSchedule' };

describe('NodePool', () => {
  it("has Karpenter's defaults", () => {
    const { spec } = nodePoolSchema.parse(pool());
    expect(spec.template.spec.expireAfter).toBe('720h');
    expect(spec.disruption).toEqual({
      consolidationPolicy: 'WhenEmptyOrUnderutilized',
      consolidateAfter: '0s',
      budgets: [{ nodes: '10%' }],
    });
  });

  it('reads unquoted values as text, and empty fields as absent', () => {
    const written = (four: unknown, yes: unknown, empty?: null) =>
      nodePoolSchema.parse(
        pool(
          { disruption: { budgets: [{ nodes: four }] }, limits: empty },
          { requirements: [oneOf('a', four, yes)], taints: [{ ...taint, value: yes }], startupTaints: empty },
          { labels: { constructor: yes } },
        ),
      );
    expect(written(4, true, null)).toEqual(written('4', 'true'));
  });

  it('accepts what kubectl prints', () => {
    const metadata = { name: 'default', uid: 'u', managedFields: [{}], creationTimestamp: null };
    const status = { nodes: 2, resources: { cpu: '8' }, conditions: [{ type: 'Ready', status: 'True' }], later: 1 };
    expect(refusedFields(nodePoolSchema, { ...pool({}, { expireAfter: '720h0m0s' }), metadata, status })).toEqual([]);
  });

  it.each(['@annually', '@midnight', '@hourly', '0 9 * * mon-fri', '*/5 0-6 1,15 * 0'])(
    'accepts the schedule %s',
    (schedule) => {
      expect(refusedFields(nodePoolSchema, budgeted({ schedule, duration: '1h30m' }))).toEqual([]);
    },
  );

  it.each([
    ['spec.limit', pool({ limit: {} })],
    ['spec.template.spec.taint', pool({}, { taint: [] })],
    ['spec.template.spec.expireAfter', pool({}, { expireAfter: '30d' })],
    ['spec.template.spec.startupTaints.0', pool({}, { taints: [taint], startupTaints: [taint] })],
    ['spec.template.metadata.labels.karpenter.sh/nodepool', pool({}, {}, { labels: { 'karpenter.sh/nodepool': 'a' } })],
    ['spec.template.metadata.labels.a', pool({}, {}, { labels: { a: '$(reboot)' } })],
    ['spec.template.metadata.labels', pool({}, {}, { labels: JSON.parse('{"__proto__": "a"}') })],
    [`${REQUIREMENT}.key`, requiring(oneOf('karpenter.azure.com/sku-famly', 'D'))],
    [`${REQUIREMENT}.key`, requiring(oneOf('kubernetes.io/hostname', 'a'))],
    [`${REQUIREMENT}.values`, requiring(oneOf('a'))],
    [`${REQUIREMENT}.values.0`, requiring(oneOf('a', 1.1))],
    [`${REQUIREMENT}.values`, requiring({ key: 'a', operator: 'Gt', values: ['x'] })],
    [`${REQUIREMENT}.minValues`, requiring({ ...oneOf('a', 'b'), minValues: 2 })],
    [`${BUDGET}.nodes`, budgeted({ nodes: '101%' })],
    [BUDGET, budgeted({ schedule: '@daily' })],
    [`${BUDGET}.schedule`, budgeted({ schedule: '61 * * * *', duration: '1h' })],
    ['spec.limits.cpu', pool({ limits: { cpu: 'lots' } })],
    ['spec.weight', pool({ replicas: 1, weight: 1 })],
    ['spec.limits', pool({ replicas: 1, limits: { cpu: 1 } })],
    ['metadata.name', { ...pool(), metadata: { name: 'a'.repeat(64) } }],
  ])('refuses a bad %s', (field, object) => {
    expect(refusedFields(nodePoolSchema, object)).toEqual([field]);
  });

  it('changes its hash only with what a node is built from', () => {
    const hashOf = (object: object) => poolHash(nodePoolSchema.parse(object));
    const other = { key: 'b', effect: 'NoExecute' };
    const base = hashOf(pool({}, { taints: [taint, other] }));
    const respelt = { taints: [other, taint], expireAfter: '720h0m0s', requirements: [oneOf('a', 'b')] };
    expect(hashOf(pool({ weight: 5 }, respelt, { labels: {} }))).toBe(base);
    expect(hashOf(pool({}, { taints: [taint] }))).not.toBe(base);
    expect(hashOf(pool({}, { taints: [taint, other] }, { labels: { a: 'b' } }))).not.toBe(base);
  });
});

describe('node classes', () => {
  it.each(['v1beta1', 'v1alpha2'])('fills in the defaults of an AKSNodeClass %s with no spec', (version) => {
    const object = { ...aksClass(), apiVersion: `karpenter.azure.com/${version}`, spec: undefined };
    expect(nodeClassSchema.parse(object).spec).toEqual({ osDiskSizeGB: 128, imageFamily: 'Ubuntu' });
  });

  it.each([
    ['spec.osDiskSizeGb', aksClass({ osDiskSizeGb: 64 })],
    ['spec.vnetSubnetID', aksClass({ vnetSubnetID: 'nodes' })],
    ['spec.tags.a?', aksClass({ tags: { 'a?': 'b' } })],
    ['spec.fipsMode', aksClass({ fipsMode: 'FIPS', imageFamily: 'Ubuntu2204' })],
    ['spec.linuxOSConfig.swapFileSize', aksClass({ linuxOSConfig: { swapFileSize: '1Gi' } })],
    ['spec.linuxOSConfig.sysctls.vmMaxMapCount', aksClass({ linuxOSConfig: { sysctls: { vmMaxMapCount: 1 } } })],
    ['spec.localDNS.vnetDNSOverrides', aksClass({ localDNS: { vnetDNSOverrides: [{ zone: '.' }] } })],
    [
      'spec.kubelet.imageGCHighThresholdPercent',
      aksClass({ kubelet: { imageGCHighThresholdPercent: 1, imageGCLowThresholdPercent: 2 } }),
    ],
    [
      'metadata.annotations.joiner.dev/image-min-age',
      aksClass({}, { annotations: { 'joiner.dev/image-min-age': '7d' } }),
    ],
    ['metadata.annotations.joiner.dev/image-pin', aksClass({}, { annotations: { 'joiner.dev/image-pin': '1.2.3' } })],
  ])('refuses a bad %s', (field, object) => {
    expect(refusedFields(nodeClassSchema, object)).toEqual([field]);
  });

  it('leaves tags and the letter case of ARM IDs out of the hash', () => {
    const hashOf = (object: object) => classHash(nodeClassSchema.parse(object));
    const base = hashOf(aksClass({ vnetSubnetID: SUBNET }));
    expect(hashOf(aksClass({ vnetSubnetID: SUBNET.toUpperCase(), tags: { a: 1 } }))).toBe(base);
    expect(hashOf(aksClass({ vnetSubnetID: SUBNET, maxPods: 30 }))).not.toBe(base);
    expect(hashOf(vmClass({ subnetID: SUBNET.toUpperCase() }))).toBe(hashOf(vmClass()));
  });
});

describe('NodeOverlay', () => {
  it('reads unquoted prices', () => {
    expect(nodeOverlaySchema.parse(overlay('a', { price: 0.25 })).spec.price).toBe('0.25');
    expect(nodeOverlaySchema.parse(overlay('a', { priceAdjustment: 0.1 })).spec.priceAdjustment).toBe('+0.1');
  });

  it.each([
    ['spec.priceAdjustment', { price: '1', priceAdjustment: '-1' }],
    ['spec.priceAdjustment', { priceAdjustment: '-101%' }],
    ['spec.priceAdjustment', { priceAdjustment: '30%' }],
    ['spec.capacity', { capacity: { cpu: 1 } }],
  ])('refuses a bad %s', (field, spec) => {
    expect(refusedFields(nodeOverlaySchema, overlay('a', spec))).toEqual([field]);
  });
});

describe('parseDuration', () => {
  it('adds up hours, minutes and seconds', () => {
    const part = fc.nat(10_000);
    const sums = (h: number, m: number, s: number) =>
      parseDuration(`${h}h${m}m${s}s`) === ((h * 60 + m) * 60 + s) * 1000;
    fc.assert(fc.property(part, part, part, sums), { seed: 1 });
    expect(parseDuration('Never')).toBe(NEVER);
    expect(parseDuration(`${'9'.repeat(30)}h`)).toBe(NEVER);
  });

  it.each(['', '5', '1d', '-1h', '1.5h', '100ms'])('refuses "%s"', (text) => {
    expect(() => parseDuration(text)).toThrow('is not a duration');
  });
});

it("keeps the chart's CRDs current (run scripts/generate-crds.ts)", () => {
  const folder = new URL('../../../infra/chart/crds/', import.meta.url);
  const files = readdirSync(folder).map((name) => [name, parse(readFileSync(new URL(name, folder), 'utf8'))]);
  expect(Object.fromEntries(files)).toEqual(
    Object.fromEntries(generateCrds().map((crd) => [`${crd.metadata.name}.yaml`, crd])),
  );
});

it.each(CLASS_KINDS)('has a CRD for $kind, and reads it from files', ({ kind }) => {
  expect(generateCrds().map(({ spec }) => spec.names.kind)).toContain(kind);
  expect(SETTING_KINDS.map((known) => known.kind)).toContain(kind);
});
