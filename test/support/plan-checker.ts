// Checks a plan against its input. It imports nothing of the planner but types.
import type { Labels, PodShape } from '../../shared/domain/model/pod-shape.ts';
import type { ShapeCounts } from '../../shared/domain/model/resources.ts';
import type { ExistingNode, LaunchChoice, Plan, PlanInput, PlannedNode } from '../../shared/domain/planner/types.ts';
import { bindingOrder, type CheckedNode, faultsOfNode, HOSTNAME, holds, mayRunOn, read } from './plan-checker-rules.ts';

function podsOf(input: PlanInput, counts: ShapeCounts = {}) {
  const shapeOf = (id: string) => input.shapes[id] ?? input.daemonSets.find((daemon) => daemon.id === id);
  return Object.entries(counts).flatMap(([id, count]) => Array(count).fill(shapeOf(id)));
}

function lookUp(input: PlanInput, poolName: string, choice: LaunchChoice) {
  const pool = input.pools.find(({ name }) => name === poolName);
  const type = pool?.instanceTypes.find(({ name }) => name === choice.instanceType);
  const offering = type?.offerings.find(
    ({ zone, capacityType }) => zone === choice.zone && capacityType === choice.capacityType,
  );
  return pool && type && offering && { pool, type, offering };
}

const JOINED = { 'karpenter.sh/registered': 'true', 'karpenter.sh/initialized': 'true' };

/** A daemon that is too large for an empty node stays pending, and takes no room. */
function fitsAlone({ requests }: PodShape, { allocatable }: Pick<ExistingNode, 'allocatable'>) {
  return Object.entries(requests).every(([name, amount]) => amount <= (allocatable[name] ?? 0));
}

/** Any other daemon must fit on every new node of a pool in which it fits at all. */
function mayGoWithout({ requests: { cpu = 0, memory = 0 }, priority }: PodShape) {
  return priority < 2e9 && (cpu > 8000 || memory > 32 * 2 ** 30);
}

export function existingNode(input: PlanInput, plan: Plan, node: ExistingNode): CheckedNode {
  const running = podsOf(input, node.pods);
  const awaited = input.daemonSets.filter(
    (daemon) =>
      !node.closed &&
      mayRunOn(daemon, node) &&
      fitsAlone(daemon, node) &&
      !running.some(({ workload }) => workload === daemon.workload),
  );
  const allocatable = Object.entries(node.allocatable).map(([name, amount]) => [
    name,
    amount - (node.held?.[name] ?? 0),
  ]);
  return {
    ...node,
    labels: { [HOSTNAME]: node.name, ...node.labels },
    allocatable: Object.fromEntries(allocatable),
    diskLimit: node.diskLimit ?? Number.POSITIVE_INFINITY,
    running: [...running, ...awaited],
    planned: podsOf(input, plan.placements[node.name]),
  };
}

/** The node that a planned one becomes with one of its choices. Throws if its pool has no such offering. */
export function launchedNode(input: PlanInput, node: PlannedNode, choice: LaunchChoice, name: string): CheckedNode {
  const found = lookUp(input, node.pool, choice);
  if (!found) throw new Error(`${node.pool} does not offer ${JSON.stringify(choice)}`);
  const { pool, type, offering } = found;
  const labels: Labels = {
    ...node.labels,
    ...pool.labels,
    ...type.labels,
    ...offering.labels,
    ...JOINED,
    [HOSTNAME]: name,
  };
  const { taints } = pool;
  return {
    name,
    labels,
    taints,
    allocatable: type.allocatable,
    diskLimit: type.maxDataDisks,
    running: input.daemonSets.filter(
      (daemon) =>
        mayRunOn(daemon, { labels, taints }) &&
        (mayGoWithout(daemon) ? [type] : pool.instanceTypes).some((size) => fitsAlone(daemon, size)),
    ),
    planned: podsOf(input, node.pods),
  };
}

/** False when either is not a number, so that a missing figure is a fault. */
const isNear = (a: number, b: number) => Math.abs(a - b) <= 1e-6;

function faultsOfChoice(input: PlanInput, node: PlannedNode, choice: LaunchChoice, name: string) {
  const launched = launchedNode(input, node, choice, name);
  const { pool, type, offering } = lookUp(input, node.pool, choice) ?? {};
  const faults = faultsOfNode(launched);
  if (offering?.unavailable) faults.push(`${name}: unavailable`);
  if (offering?.price !== choice.price) faults.push(`${name}: wrong price`);
  const extras = (type?.extras ?? []).reduce((sum, { perHour }) => sum + perHour, input.settings.nodeFixedPrice);
  if (!isNear(choice.extras, extras)) faults.push(`${name}: wrong extras`);
  if (!pool?.requirements.every((rule) => holds(rule, launched.labels))) faults.push(`${name}: outside its pool`);
  return faults;
}

function faultsOfFallbacks(input: PlanInput, node: PlannedNode, name: string) {
  const choices = [node.choice, ...node.fallbacks];
  const rules =
    input.pools.find((pool) => pool.name === node.pool)?.requirements.filter((rule) => rule.minValues) ?? [];
  const faults =
    new Set(choices.map((choice) => JSON.stringify(choice))).size < choices.length ? ['a choice repeats'] : [];
  for (const { key, minValues = 1 } of node.minValuesRelaxed ? [] : rules) {
    const values = choices.map((choice) => read(launchedNode(input, node, choice, name).labels, key));
    if (new Set(values).size < minValues) faults.push(`too few values of ${key}`);
  }
  const isDear = ({ price, extras, capacityType }: LaunchChoice) =>
    price + extras > (node.choice.price + node.choice.extras) * 1.25 &&
    !(node.choice.capacityType === 'spot' && capacityType === 'on-demand');
  if (rules.length === 0 && (node.fallbacks.length > 8 || node.fallbacks.some(isDear)))
    faults.push('fallbacks too many or too dear');
  return faults.map((fault) => `${name}: ${fault}`);
}

function faultsOfLimits(input: PlanInput, plan: Plan) {
  const bought = plan.nodes.flatMap((node) => lookUp(input, node.pool, node.choice) ?? []);
  const faults: string[] = [];
  const limit = (name: string, most: number | undefined, use: (node: (typeof bought)[number]) => number | false) => {
    if (bought.reduce((sum, node) => sum + Number(use(node)), 0) > (most ?? Number.POSITIVE_INFINITY) + 1e-6)
      faults.push(`over ${name}`);
  };
  const { vcpus, hourlyCost, quota } = input.headroom;
  limit('the vCPU ceiling', vcpus, ({ type }) => type.vcpus);
  limit('the cost ceiling', hourlyCost, ({ offering }) => offering.listPrice ?? offering.price);
  limit('the spot quota', quota?.spot, ({ type, offering }) => offering.capacityType === 'spot' && type.vcpus);
  limit('the regional quota', quota?.regional, ({ type, offering }) => offering.capacityType !== 'spot' && type.vcpus);
  for (const [family, most] of Object.entries(quota?.families ?? {})) {
    limit(
      `the quota of ${family}`,
      most,
      ({ type, offering }) => type.family === family && offering.capacityType !== 'spot' && type.vcpus,
    );
  }
  for (const { name, remaining } of input.pools) {
    for (const [resource, most] of Object.entries(remaining)) {
      limit(
        `the ${resource} limit of ${name}`,
        most,
        ({ pool, type }) => pool.name === name && ({ ...type.capacity, nodes: 1 }[resource] ?? 0),
      );
    }
  }
  return faults;
}

function faultsOfSums(input: PlanInput, plan: Plan) {
  const counted = new Map(Object.entries(input.demand));
  const unplaced = plan.unplaced.map(({ shape, count }) => ({ [shape]: count }));
  for (const counts of [...plan.nodes.map(({ pods }) => pods), ...Object.values(plan.placements), ...unplaced]) {
    for (const [id, count] of Object.entries(counts)) counted.set(id, (counted.get(id) ?? 0) - count);
  }
  const faults = [...counted].filter(([, rest]) => rest !== 0).map(([id, rest]) => `${id} is miscounted by ${rest}`);
  const cost = plan.nodes.reduce((sum, { choice }) => sum + choice.price + choice.extras, 0);
  if (!isNear(cost, plan.costPerHour)) faults.push('the cost is not the sum of the nodes');
  if (plan.nodes.some(({ pods }) => Object.keys(pods).length === 0)) faults.push('a node is empty');
  for (const name in plan.placements) {
    if (!input.nodes.some((node) => node.name === name && !node.closed)) faults.push(`${name} is not open`);
  }
  return faults;
}

/** Everything but the rules between pods on different nodes, which makes it quick enough for large plans. */
export function checkNodes(input: PlanInput, plan: Plan): string[] {
  return [
    ...faultsOfSums(input, plan),
    ...faultsOfLimits(input, plan),
    ...input.nodes.flatMap((node) => faultsOfNode(existingNode(input, plan, node))),
    ...plan.nodes.flatMap((node, at) => [
      ...[node.choice, ...node.fallbacks].flatMap((choice) => faultsOfChoice(input, node, choice, `new-${at}`)),
      ...faultsOfFallbacks(input, node, `new-${at}`),
    ]),
  ];
}

/** What is wrong with a plan, also when any one node takes any one of its fallbacks. */
export function checkPlan(input: PlanInput, plan: Plan): string[] {
  const faults = checkNodes(input, plan);
  const existing = input.nodes.map((node) => existingNode(input, plan, node));
  const launched = plan.nodes.map((node, at) => launchedNode(input, node, node.choice, `new-${at}`));
  if (!bindingOrder([...existing, ...launched], input.namespaces))
    return [...faults, 'the scheduler would refuse some pod'];
  plan.nodes.forEach((node, at) => {
    for (const choice of node.fallbacks) {
      const swapped = launched.with(at, launchedNode(input, node, choice, `new-${at}`));
      if (!bindingOrder([...existing, ...swapped], input.namespaces))
        faults.push(`new-${at}: a fallback breaks a rule`);
    }
  });
  return faults;
}
