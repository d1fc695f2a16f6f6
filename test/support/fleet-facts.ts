import { samplePrices, sampleSkus } from '../../local/sample-catalogue.ts';
import { localSettings } from '../../local/settings.ts';
import { classKey, nodeClassSchema } from '../../shared/api/node-class.ts';
import { nodePoolSchema } from '../../shared/api/node-pool.ts';
import { HOUR } from '../../shared/base/time.ts';
import { totalOf } from '../../shared/domain/catalogue/extras.ts';
import { imageId } from '../../shared/domain/catalogue/images/image.ts';
import { offlineSupply } from '../../shared/domain/catalogue/offline-supply.ts';
import type { Claim } from '../../shared/domain/claims/claim.ts';
import { vmName } from '../../shared/domain/claims/names.ts';
import { usageOf } from '../../shared/domain/claims/usage.ts';
import { planningInputsOf } from '../../shared/domain/demand/growable-pools.ts';
import {
  type Classes,
  choiceOf,
  nodeLabelsOf,
  resolveOffering,
  templateOf,
} from '../../shared/domain/demand/orders.ts';
import type { DisruptionFacts } from '../../shared/domain/disruption/fleet.ts';
import { NO_MOVES } from '../../shared/domain/disruption/move.ts';
import type { ClusterView, NodeView } from '../../shared/domain/model/cluster-view.ts';
import type { PodShape } from '../../shared/domain/model/pod-shape.ts';
import type { ShapeCounts } from '../../shared/domain/model/resources.ts';
import type { LaunchChoice } from '../../shared/domain/planner/types.ts';
import { parseOptions } from '../../shared/options/parse.ts';
import { aClaim } from './claims.ts';
import { pool } from './disruption-rig.ts';

export const NOW = Date.UTC(2026, 0, 2, 12);
const OPENED_AT = NOW - HOUR;
const LOCATION = 'westeurope';

export interface NodeSketch extends Partial<LaunchChoice> {
  instanceType: string;
  pods?: ShapeCounts;
  node?: Partial<NodeView>;
  claim?: Partial<Claim>;
}

export function aShape(id: string, cpu: number, rest: Partial<PodShape> = {}): PodShape {
  const requests = { cpu, memory: 2 ** 28, pods: 1 };
  return {
    id,
    namespace: 'default',
    workload: `default/${id}`,
    role: 'workload',
    labels: { app: id, 'pod-template-hash': 'abc' },
    priority: 0,
    requests,
    ...rest,
  };
}

export function aPool(settings: Parameters<typeof pool>[0] = {}) {
  const spec = { ...settings.spec, disruption: { budgets: [{ nodes: '100%' }], ...Object(settings.spec).disruption } };
  return nodePoolSchema.parse(pool({ cpus: ['2', '4', '8', '16'], ...settings, spec })[1]);
}

export function sampleClasses(overlays: ClusterView['overlays'] = []): Classes {
  const catalogue = { location: LOCATION, skus: sampleSkus(LOCATION), prices: samplePrices(LOCATION) };
  return offlineSupply({ ...catalogue, classes: [nodeClassSchema.parse(pool()[0])], overlays });
}

const SAMPLE_CLASSES = sampleClasses();

/** The name of the node that `factsOf` makes from the sketch at this index. */
export function nodeName(index: number): string {
  return vmName(`n${index}`, 1);
}

function realise(sketch: NodeSketch, index: number, [first = aPool()]: ClusterView['pools'], classes: Classes) {
  const { instanceType, zone = `${LOCATION}-1`, capacityType = 'on-demand', pods = {} } = sketch;
  const supply = classes.get(classKey(first.spec.template.spec.nodeClassRef));
  const offer = resolveOffering(supply, { instanceType, zone, capacityType });
  if (!supply || !offer) throw new Error(`The catalogue has no ${instanceType}`);
  const { hash: classHash, kubernetesVersion } = supply;
  const builtFrom = { image: imageId(offer.type.image), classHash, kubernetesVersion, kubeletIdentity: 'kubelet' };
  const claim = aClaim({
    name: `n${index}`,
    pool: first.metadata.name,
    phase: 'open',
    settled: true,
    createdAt: OPENED_AT,
    openedAt: OPENED_AT,
    choice: choiceOf(offer, totalOf(offer.type.extras)),
    template: templateOf(first),
    attempt: { number: 1, requestedAt: OPENED_AT, builtFrom },
    ...sketch.claim,
  });
  const node: NodeView = {
    name: nodeName(index),
    createdAt: OPENED_AT,
    labels: { ...nodeLabelsOf(claim, offer), 'kubernetes.io/hostname': nodeName(index) },
    taints: [],
    capacity: offer.type.capacity,
    allocatable: offer.type.allocatable,
    conditions: [{ type: 'Ready', status: 'True', since: OPENED_AT }],
    pods,
    lastPodEventAt: OPENED_AT,
    ...sketch.node,
  };
  return { claim, node };
}

/** A cluster whose nodes, all of the first pool, opened an hour ago. */
export function factsOf(
  sketches: readonly NodeSketch[],
  given: Partial<ClusterView> = {},
  classes = SAMPLE_CLASSES,
): DisruptionFacts {
  const { pools = [aPool()] } = given;
  const made = sketches.map((sketch, index) => realise(sketch, index, pools, classes));
  const claims = made.map(({ claim }) => claim);
  const nothing = {
    shapes: {},
    pending: {},
    daemonSets: [],
    overlays: [],
    nodeClaims: [],
    disruptionBudgets: [],
    namespaces: {},
    rollouts: [],
  };
  const view: ClusterView = { ...nothing, takenAt: NOW, nodes: made.map(({ node }) => node), pools, ...given };
  const active = claims.filter(({ settled, phase }) => !settled || phase !== 'open');
  const settings = { nodeFixedPrice: 0, preferencePolicy: 'Respect', minValuesPolicy: 'Strict' } as const;
  const untroubled = { health: new Map(), suspects: new Map(), ceilings: {} };
  const { demand, growable, planInput } = planningInputsOf(
    { view, classes, active, usage: usageOf(claims), ...untroubled, now: NOW },
    settings,
  );
  return {
    view,
    classes,
    demand,
    growable,
    planInput,
    claims,
    state: NO_MOVES,
    planning: { ...parseOptions(localSettings()).planning, evictionPrice: 0 },
    now: NOW,
  };
}
