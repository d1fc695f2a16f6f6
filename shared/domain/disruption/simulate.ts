import { Label } from '../../api/labels.ts';
import { remembered } from '../../base/memo.ts';
import { successorsOf } from '../demand/existing-nodes.ts';
import type { ClusterView } from '../model/cluster-view.ts';
import { placementTraits } from '../model/placement-traits.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { addAmounts, amountsBeyond, type Resources, requestsOf, type ShapeCounts } from '../model/resources.ts';
import { leastUnitPrice } from '../planner/lower-bound.ts';
import { labelsOfNewNode } from '../planner/node-labels.ts';
import { plan } from '../planner/plan.ts';
import type { ExistingNode, Plan, PlanInput, PlannedNode } from '../planner/types.ts';
import { type Confinement, confinementsOf } from './confinement.ts';
import { type MovePlan, planConfined } from './plan-confined.ts';

/** A node that might go. */
export interface Source {
  name: string;
  /** The pods that would need another node. */
  pods: ShapeCounts;
}

export function podsOf(sources: readonly Source[]): ShapeCounts {
  return sources.reduce<ShapeCounts>((sum, { pods }) => addAmounts(sum, pods), {});
}

export function roomOn(node: ExistingNode, shapes: PlanInput['shapes']): Resources {
  return amountsBeyond(node.allocatable, addAmounts(requestsOf(node.pods, shapes), node.held ?? {}));
}

/** As it will be once it has joined. */
export function boughtNode(
  { pool: poolName, choice, labels, pods }: PlannedNode,
  name: string,
  pools: PlanInput['pools'],
): (ExistingNode & { capacity: Resources }) | undefined {
  const pool = pools.find((each) => each.name === poolName);
  const type = pool?.instanceTypes.find((each) => each.name === choice.instanceType);
  const offering = type?.offerings.find(
    (each) => each.zone === choice.zone && each.capacityType === choice.capacityType,
  );
  if (!pool || !type || !offering) return undefined;
  const all = { ...labelsOfNewNode(pool, type, offering, labels), [Label.hostname]: name };
  const { capacity, allocatable, maxDataDisks: diskLimit } = type;
  return { name, labels: all, taints: pool.taints, capacity, allocatable, pods, diskLimit };
}

function withoutPlaceholders(planned: MovePlan, shapes: PlanInput['shapes']): MovePlan {
  const real = (pods: ShapeCounts): ShapeCounts =>
    Object.fromEntries(Object.entries(pods).filter(([id]) => !shapes[id]?.placeholder));
  const placements = Object.entries(planned.placements).map(([name, pods]) => [name, real(pods)] as const);
  return {
    ...planned,
    nodes: planned.nodes.map((node) => ({ ...node, pods: real(node.pods) })),
    placements: Object.fromEntries(placements.filter(([, pods]) => Object.keys(pods).length > 0)),
  };
}

const BULK_RESOURCES = ['cpu', 'memory'] as const;
type Bulk = Record<(typeof BULK_RESOURCES)[number], number>;

/** Plans for the pods of nodes as if those nodes had gone. Pods fill the open nodes in the order given. */
export class Simulator {
  /** What its plans have cost so far, in looks at a node. */
  work = 0;
  readonly input: PlanInput;
  readonly #rooms: Bulk[];
  readonly #unitPrices = new Map<string, number>();
  readonly #spare: ReadonlyMap<string, ShapeCounts>;
  readonly #repels: boolean[];
  readonly #view?: ClusterView;

  /**
   * With a `view`, successors go only where they can start while their old pods run. `spare` names the buffers'
   * placeholders among the nodes' pods. They need room like any pod, and no eviction.
   */
  constructor(input: PlanInput, view?: ClusterView, spare: Plan['placements'] = {}) {
    this.input = input;
    this.#view = view;
    this.#spare = new Map(Object.entries(spare));
    const { nodes, shapes } = input;
    this.#rooms = nodes.map((node) => {
      const room = { cpu: node.allocatable.cpu ?? 0, memory: node.allocatable.memory ?? 0 };
      for (const [id, count] of Object.entries(node.pods)) {
        room.cpu -= (shapes[id]?.requests.cpu ?? 0) * count;
        room.memory -= (shapes[id]?.requests.memory ?? 0) * count;
      }
      return { cpu: Math.max(0, room.cpu), memory: Math.max(0, room.memory) };
    });
    this.#repels = nodes.map(({ pods }) => Object.keys(pods).some((id) => shapes[id]?.antiAffinity?.length));
  }

  /** The workloads in `restarting` stop before their successors start, so their old pods confine nothing. */
  without(
    leaving: readonly Source[],
    overrides: Partial<PlanInput> = {},
    restarting: readonly string[] = [],
  ): MovePlan {
    const sources = leaving.map(({ name, pods }) => ({ name, pods: addAmounts(pods, this.#spare.get(name) ?? {}) }));
    const demand = successorsOf(podsOf(sources), this.input.shapes);
    const moving = Object.keys(demand).flatMap((id) => this.input.shapes[id] ?? []);
    const nodes = this.#nodesThatMatter(new Map(sources.map(({ name, pods }) => [name, pods])), moving);
    const prepaid = this.input.prepaid?.without(sources.map(({ name }) => name));
    const input: PlanInput = { ...this.input, demand, nodes, prepaid, purpose: 'move', ...overrides };
    const free = this.#plan(input);
    const confinements = this.#confinementsOf(leaving, free, input).filter(
      ({ shape }) => input.demand[shape.id] && !restarting.includes(shape.workload),
    );
    const result = confinements.length > 0 ? planConfined(input, confinements, (each) => this.#plan(each)) : free;
    return this.#spare.size > 0 ? withoutPlaceholders(result, this.input.shapes) : result;
  }

  #plan(input: PlanInput): Plan {
    const result = plan(input);
    const packed = result.nodes.reduce((sum, { pods }) => sum + Object.values(pods).reduce((a, b) => a + b, 0), 0);
    this.work += WORK_PER_PLAN + input.nodes.length + WORK_PER_PACKED_POD * packed;
    return result;
  }

  /** The plan's own nodes count, since one in a new zone lowers what a spread allows in the others. */
  #confinementsOf(sources: readonly Source[], planned: Plan, { pools, shapes }: PlanInput): Confinement[] {
    if (!this.#view || planned.unplaced.some(({ shape }) => !shapes[shape]?.placeholder)) return [];
    const bought = planned.nodes.flatMap((node) => boughtNode({ ...node, pods: {} }, '', pools) ?? []);
    const leaving = new Map(sources.map(({ name, pods }) => [name, pods]));
    return confinementsOf({ nodes: [...this.input.nodes, ...bought], leaving, view: this.#view });
  }

  /** No plan without these nodes costs less, in USD per hour. It takes no planning, and rules most trials out. */
  leastCostWithout(sources: readonly Source[]): number {
    const { nodes, shapes } = this.input;
    const demand = successorsOf(podsOf(sources), shapes);
    const moving = Object.keys(demand).flatMap((id) => shapes[id] ?? []);
    const needed = requestsOf(demand, shapes);
    const costs = BULK_RESOURCES.map((resource) => {
      let short = needed[resource] ?? 0;
      for (const [at, node] of nodes.entries()) {
        if (short <= 0) return 0;
        if (!node.closed && !sources.some(({ name }) => name === node.name)) short -= this.#rooms[at]?.[resource] ?? 0;
      }
      const unitPrice = remembered(this.#unitPrices, resource, () => leastUnitPrice(this.input, moving, resource));
      return short > 0 && Number.isFinite(unitPrice) ? short * unitPrice : 0;
    });
    this.work += nodes.length / NODES_PER_WORK;
    return Math.max(...costs);
  }

  /** Most nodes of a large cluster are full and bear on no rule, and the planner need not count their pods. */
  #nodesThatMatter(leaving: ReadonlyMap<string, ShapeCounts>, moving: readonly PodShape[]): ExistingNode[] {
    const allMatter = moving.some((shape) => placementTraits(shape).looksAtOtherPods);
    const sizes = moving.map(({ requests: { cpu = 0, memory = 0 } }) => ({ cpu, memory }));
    return this.input.nodes.flatMap((node, at) => {
      const gone = leaving.get(node.name);
      if (gone) return { ...node, pods: amountsBeyond(node.pods, gone), closed: true };
      if (allMatter || this.#repels[at]) return node;
      const room = this.#rooms[at];
      const hasRoom = room && !node.closed && sizes.some(({ cpu, memory }) => cpu <= room.cpu && memory <= room.memory);
      return hasRoom ? node : [];
    });
  }
}

const NODES_PER_WORK = 10;
const WORK_PER_PLAN = 200;
const WORK_PER_PACKED_POD = 40;
