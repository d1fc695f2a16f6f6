import fc from 'fast-check';
import type { PodShape } from '../../../shared/domain/model/pod-shape.ts';
import type { PlanInput } from '../../../shared/domain/planner/types.ts';
import {
  ARCH,
  CAPACITY_TYPE,
  DISK_ZONE,
  daemon,
  GIB,
  GPU,
  HOSTNAME,
  inputOf,
  node,
  pods,
  pool,
  rule,
  SIZE,
  spread,
  term,
  ZONE,
  ZONES,
} from './records.ts';

const rarely = <T>(arbitrary: fc.Arbitrary<T>, oneIn = 5) =>
  fc.oneof({ arbitrary: fc.constant(undefined), weight: oneIn - 1 }, { arbitrary, weight: 1 });
const few = <T>(arbitrary: fc.Arbitrary<T>, maxLength = 2) => fc.array(arbitrary, { minLength: 1, maxLength });
const between = (min: number, max: number) => fc.noBias(fc.integer({ min, max }));
const oneOf = fc.constantFrom;

const taint = fc.record({
  key: fc.constant('team'),
  effect: oneOf('NoSchedule' as const, 'PreferNoSchedule' as const),
});
const nodeRule = oneOf(
  rule(ZONE, 'In', 'z1', 'z2'),
  rule('failure-domain.beta.kubernetes.io/zone', 'NotIn', 'z1'),
  rule(ARCH, 'In', 'amd64'),
  rule(CAPACITY_TYPE, 'In', 'on-demand'),
  rule('karpenter.azure.com/sku-cpu', 'Gt', '2'),
  rule('karpenter.azure.com/sku-cpu', 'Lt', '16'),
  rule('tier', 'In', 'a', 'b'),
  rule('tier', 'NotIn', 'a'),
  rule('tier', 'Exists'),
  rule('tier', 'DoesNotExist'),
);

const sizes = fc
  .array(
    fc.record({
      cpus: oneOf(2, 4, 8, 16, 32),
      gibPerCpu: oneOf(2, 4, 8),
      cents: between(30, 60),
      spotShare: rarely(oneOf(0.2, 0.3), 3),
      gpus: rarely(between(1, 4)),
      arch: rarely(fc.constant('arm64')),
      zones: rarely(oneOf(['z1'], ['z2', 'z3'], ['0'], [...ZONES, '0'])),
      unavailableIn: rarely(fc.subarray(ZONES)),
      family: oneOf('d', 'e'),
    }),
    { minLength: 2, maxLength: 7 },
  )
  .map((specs) =>
    specs.map(({ gibPerCpu, cents, spotShare, ...spec }, at) => {
      const price = (spec.cpus * cents) / 1000;
      return {
        ...spec,
        name: `size-${at}`,
        gib: spec.cpus * gibPerCpu,
        price,
        spotPrice: spotShare && price * spotShare,
      };
    }),
  );

const pools = few(
  fc.record({
    sizes,
    weight: oneOf(0, 0, 10),
    requirements: fc.array(fc.oneof(nodeRule, fc.constant({ ...rule(SIZE, 'Exists'), minValues: 2 })), {
      maxLength: 1,
    }),
    taints: rarely(few(taint, 1)).map((taints) => taints ?? []),
    remaining: rarely(oneOf({ cpu: 12_000 }, { cpu: 100_000 }, { nodes: 2 }, { memory: 64 * GIB })).map(
      (left) => left ?? {},
    ),
  }),
  3,
).map((specs) => specs.map((spec, at) => pool({ ...spec, name: `pool-${at}` })));

const ownRules = {
  priority: oneOf(0, 0, 100),
  requests: fc.record({ memory: between(1, 16).map((n) => (n * GIB) / 4), [GPU]: oneOf(0, 0, 0, 0, 0, 0, 0, 1) }),
  nodeTerms: rarely(few(few(nodeRule))),
  preferredNodeTerms: rarely(few(fc.record({ weight: between(1, 100), requirements: few(nodeRule, 1) }))),
  tolerations: rarely(fc.constant([{ key: 'team', operator: 'Exists' as const }]), 2),
  hostPorts: rarely(
    few(
      fc.record({ ip: oneOf('0.0.0.0', '10.0.0.1', '10.0.0.2'), port: oneOf(80, 443), protocol: fc.constant('TCP') }),
      1,
    ),
    8,
  ),
  volumeTerms: rarely(
    oneOf('z1', 'z3', '').map((zone) => [[[rule(DISK_ZONE, 'In', zone)]]]),
    10,
  ),
  disks: rarely(between(1, 3)),
};

const app = oneOf('a', 'b', 'c');
const topologyKey = oneOf(ZONE, ZONE, HOSTNAME, HOSTNAME, CAPACITY_TYPE, 'tier');
const affinityTerm = fc
  .tuple(app, topologyKey, rarely(between(1, 100), 3))
  .map(([id, key, weight]) => term(id, key, { weight }));
const policy = oneOf('Honor' as const, 'Ignore' as const);
const spreadFields = fc.record({
  maxSkew: between(1, 2),
  minDomains: rarely(between(2, 4)),
  whenUnsatisfiable: oneOf('DoNotSchedule' as const, 'DoNotSchedule' as const, 'ScheduleAnyway' as const),
  nodeAffinityPolicy: policy,
  nodeTaintsPolicy: policy,
});
const sharedRules = {
  labels: app.map((id) => ({ app: id })),
  affinity: rarely(few(affinityTerm)),
  antiAffinity: rarely(few(affinityTerm), 4),
  spread: rarely(few(fc.tuple(app, topologyKey, spreadFields).map((fields) => spread(...fields))), 2),
};

function inputs(rules: fc.Arbitrary<Partial<PodShape>>, shapes: number, replicas: number): fc.Arbitrary<PlanInput> {
  const existing = fc.record({
    zone: oneOf(...ZONES),
    taints: rarely(few(taint, 1)),
    closed: rarely(fc.constant(true)),
    runs: between(0, 2),
  });
  return fc
    .record({
      workloads: fc.array(fc.tuple(between(1, replicas), between(1, 30), rules), {
        minLength: 1,
        maxLength: shapes,
        size: 'max',
      }),
      resident: rules,
      agent: fc.record({
        nodeTerms: rarely(few(few(nodeRule, 1), 1)),
        hostPorts: ownRules.hostPorts,
        tolerations: ownRules.tolerations,
      }),
      nodes: fc.array(existing, { maxLength: 3 }),
      pools,
      headroom: rarely(
        oneOf({ vcpus: 16 }, { hourlyCost: 1 }, { quota: { spot: 8, regional: 200, families: { d: 8 } } }),
      ),
      settings: fc.record({
        nodeFixedPrice: oneOf(0, 0, 0.05),
        preferencePolicy: oneOf('Respect' as const, 'Respect' as const, 'Ignore' as const),
        minValuesPolicy: oneOf('Strict' as const, 'BestEffort' as const),
        effort: fc.constant(0.1),
      }),
    })
    .map(({ workloads, resident, agent, nodes, headroom = {}, ...rest }) =>
      inputOf(
        [
          ...workloads.map(([count, tenths, fields], at) => pods(`pods-${at}`, count, tenths / 10, fields)),
          pods('resident', 0, 1, resident),
          daemon('agent', 0.2, agent),
        ],
        {
          ...rest,
          headroom,
          nodes: nodes.map(({ zone, taints = [], closed, runs }, at) =>
            node(`old-${at}`, 4, zone, { taints, closed, pods: { resident: runs } }),
          ),
        },
      ),
    );
}

export const tangled = inputs(fc.record({ ...ownRules, ...sharedRules }), 4, 4);
export const crowded = inputs(
  fc
    .tuple(
      oneOf('a', 'b', 'c', 'd', 'e'),
      rarely(app, 2),
      rarely(oneOf(ZONE, HOSTNAME), 2),
      between(1, 3),
      ownRules.hostPorts,
    )
    .map(([id, shunned, key, maxSkew, hostPorts]) => ({
      labels: { app: id, rule: `${id} ${key} ${maxSkew}` },
      antiAffinity: shunned && [term(shunned, HOSTNAME)],
      spread: key && [spread(id, key, { maxSkew, selector: [rule('rule', 'In', `${id} ${key} ${maxSkew}`)] })],
      hostPorts,
    })),
  8,
  10,
);
export const large = inputs(fc.record(ownRules), 12, 30);
export const unlimited = large.map((input) => ({
  ...input,
  headroom: {},
  pools: input.pools.map((limited) => ({ ...limited, remaining: {} })),
}));
