import { expect } from 'vitest';
import type { InstanceType } from '../../../shared/domain/catalogue/instance-type.ts';
import type { CapacityType } from '../../../shared/domain/model/capacity-types.ts';
import type {
  PodAffinityTerm,
  PodShape,
  Requirement,
  SpreadConstraint,
} from '../../../shared/domain/model/pod-shape.ts';
import { plan } from '../../../shared/domain/planner/plan.ts';
import type { ExistingNode, Plan, PlanInput, PlanPool } from '../../../shared/domain/planner/types.ts';
import { checkPlan } from '../../support/plan-checker.ts';

export { HOSTNAME, ZONE } from '../../support/plan-checker-rules.ts';

import { ZONE } from '../../support/plan-checker-rules.ts';

export const GIB = 2 ** 30;
export const GPU = 'nvidia.com/gpu';
export const SIZE = 'node.kubernetes.io/instance-type';
export const ARCH = 'kubernetes.io/arch';
export const CAPACITY_TYPE = 'karpenter.sh/capacity-type';
export const DISK_ZONE = 'topology.disk.csi.azure.com/zone';
export const ZONES = ['z1', 'z2', 'z3'];

export interface SizeSpec {
  cpus: number;
  name?: string;
  gib?: number;
  price?: number;
  spotPrice?: number;
  /** The price of its OS disk. */
  disk?: number;
  gpus?: number;
  disks?: number;
  zones?: string[];
  arch?: string;
  family?: string;
  unpriced?: boolean;
  unavailableIn?: string[];
}

/** By default four GiB and one dollar for each CPU, in three zones, with nothing reserved. */
export function size(spec: SizeSpec): InstanceType {
  const { cpus, name = `c${cpus}`, gib = cpus * 4, price = cpus, spotPrice, zones = ZONES } = spec;
  const capacity = { cpu: cpus * 1000, memory: gib * GIB, pods: 110, ...(spec.gpus && { [GPU]: spec.gpus }) };
  const offering = (zone: string, capacityType: CapacityType, price: number) => ({
    zone,
    capacityType,
    price,
    unpriced: spec.unpriced,
    unavailable: spec.unavailableIn?.includes(zone) ? 'out of capacity' : undefined,
    labels: { [ZONE]: zone, [DISK_ZONE]: zone === '0' ? '' : zone, [CAPACITY_TYPE]: capacityType },
  });
  return {
    name,
    family: spec.family ?? 'general',
    vcpus: cpus,
    labels: { [SIZE]: name, [ARCH]: spec.arch ?? 'amd64', 'karpenter.azure.com/sku-cpu': String(cpus) },
    capacity,
    allocatable: capacity,
    reservations: { kubeReserved: {}, systemReserved: {}, evictionHard: {}, maxPods: 110 },
    maxDataDisks: spec.disks ?? cpus * 2,
    offerings: zones.flatMap((zone) => [
      offering(zone, 'on-demand', price),
      ...(spotPrice === undefined ? [] : [offering(zone, 'spot', spotPrice)]),
    ]),
    image: { kind: 'community', id: 'image' },
    acceleratedNetworking: false,
    osDiskType: 'Premium_LRS',
    extras: spec.disk ? [{ name: 'P10', perHour: spec.disk, isEstimate: false }] : [],
  };
}

export function pool(fields: Partial<PlanPool> & { sizes?: SizeSpec[] } = {}): PlanPool {
  const { name = 'default', sizes = [{ cpus: 2 }, { cpus: 4 }, { cpus: 8 }], labels, ...rest } = fields;
  const blank = { weight: 0, requirements: [], taints: [], startupTaints: [], remaining: {} };
  return {
    ...blank,
    name,
    labels: { 'karpenter.sh/nodepool': name, ...labels },
    instanceTypes: sizes.map(size),
    ...rest,
  };
}

export type Pods = PodShape & { count: number };

/** Labelled `app: <id>`. */
export function pods(id: string, count: number, cpus: number, fields: Partial<PodShape> = {}): Pods {
  const requests = { cpu: Math.round(cpus * 1000), memory: GIB / 4, pods: 1, ...fields.requests };
  const common = { namespace: 'default', workload: `default/${id}`, role: 'workload' as const, priority: 0 };
  return { ...common, id, count, labels: { app: id }, ...fields, requests };
}

export function daemon(id: string, cpus: number, fields: Partial<PodShape> = {}): Pods {
  return pods(id, 0, cpus, { role: 'daemon', ...fields });
}

export function node(name: string, cpus: number, zone: string, fields: Partial<ExistingNode> = {}): ExistingNode {
  const allocatable = { cpu: cpus * 1000, memory: cpus * 4 * GIB, pods: 110 };
  return {
    name,
    taints: [],
    allocatable,
    pods: {},
    ...fields,
    labels: { [ZONE]: zone, [ARCH]: 'amd64', ...fields.labels },
  };
}

export function rule(key: string, operator: Requirement['operator'], ...values: string[]): Requirement {
  return { key, operator, values };
}

export function term(app: string, topologyKey: string, fields: Partial<PodAffinityTerm> = {}): PodAffinityTerm {
  return { topologyKey, selector: [rule('app', 'In', app)], namespaces: ['default'], ...fields };
}

export function spread(app: string, topologyKey: string, fields: Partial<SpreadConstraint> = {}): SpreadConstraint {
  return {
    topologyKey,
    maxSkew: 1,
    whenUnsatisfiable: 'DoNotSchedule',
    selector: [rule('app', 'In', app)],
    nodeAffinityPolicy: 'Honor',
    nodeTaintsPolicy: 'Ignore',
    ...fields,
  };
}

export type Surroundings = Partial<Omit<PlanInput, 'settings'>> & { settings?: Partial<PlanInput['settings']> };

/** Shapes with a count of zero are there for existing nodes to run. Those of daemons become DaemonSets. */
export function inputOf(workloads: Pods[], fields: Surroundings = {}): PlanInput {
  return {
    shapes: Object.fromEntries(workloads.map((shape) => [shape.id, shape])),
    demand: Object.fromEntries(workloads.filter(({ count }) => count > 0).map(({ id, count }) => [id, count])),
    nodes: [],
    daemonSets: workloads.filter(({ role }) => role === 'daemon'),
    pools: [pool()],
    namespaces: {},
    headroom: {},
    ...fields,
    settings: { nodeFixedPrice: 0, preferencePolicy: 'Respect', minValuesPolicy: 'Strict', ...fields.settings },
  };
}

/** Plans, and has the checker pass the plan. */
export function planned(workloads: Pods[], fields: Surroundings = {}): Plan {
  const input = inputOf(workloads, fields);
  const result = plan(input);
  expect(checkPlan(input, result)).toEqual([]);
  return result;
}

export const sizesOf = ({ nodes }: Plan) => nodes.map(({ choice }) => choice.instanceType).sort();
export const leftOver = ({ unplaced }: Plan) => Object.fromEntries(unplaced.map(({ shape, count }) => [shape, count]));

/** A shape's pods on new nodes, by zone. */
export function byZone({ nodes }: Plan, id: string) {
  const counts: Record<string, number> = {};
  for (const { choice, pods } of nodes) if (pods[id]) counts[choice.zone] = (counts[choice.zone] ?? 0) + pods[id];
  return counts;
}
