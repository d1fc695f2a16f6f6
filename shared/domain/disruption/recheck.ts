import type { Claim } from '../claims/claim.ts';
import { vmNameOf } from '../claims/names.ts';
import { existingNodeOf, successorsOf, ungated, withPlacements } from '../demand/existing-nodes.ts';
import type { ClusterView } from '../model/cluster-view.ts';
import { amountsBeyond, type ShapeCounts, totalCount } from '../model/resources.ts';
import { admitsNode } from '../model/rules.ts';
import type { ExistingNode, Plan } from '../planner/types.ts';
import { type Block, block } from './block.ts';
import { quietAt, standingBlocks } from './blocks.ts';
import { brokenBy, describeConfinement } from './confinement.ts';
import { billFor, leastSaving } from './consolidate.ts';
import { sourceOf } from './disruption-planner.ts';
import { billed, type Fleet, isLeaving, type ManagedNode } from './fleet.ts';
import { isConsolidation, type Move } from './move.ts';
import { podCountOf } from './pod-blocks.ts';
import { podsOf, roomOn, Simulator } from './simulate.ts';

/** As many of the pods planned for the node as still exist and still fit. */
function stillFitting(node: ExistingNode, planned: ShapeCounts, left: ShapeCounts, view: ClusterView): ShapeCounts {
  const room = { ...roomOn(node, view.shapes) };
  const share: Record<string, number> = {};
  for (const [id, wanted] of Object.entries(planned)) {
    const shape = view.shapes[id];
    if (!shape || node.closed || !admitsNode(shape, node.labels, node.taints)) continue;
    const requests = Object.entries(shape.requests).filter(([, amount]) => amount > 0);
    const fitting = requests.map(([name, amount]) => Math.floor((room[name] ?? 0) / amount));
    const count = Math.min(wanted, left[id] ?? 0, ...fitting);
    if (count <= 0) continue;
    share[id] = count;
    for (const [name, amount] of requests) room[name] = (room[name] ?? 0) - amount * count;
  }
  return share;
}

/** First-fit cannot fill a tight plan again, so the plan stands where it can, and only the rest is placed afresh. */
function placeAgain(
  planned: Plan['placements'],
  sources: readonly ManagedNode[],
  fleet: Fleet,
): Pick<Plan, 'placements' | 'unplaced'> {
  const { view, planInput, demand } = fleet.facts;
  let left = successorsOf(podsOf(sources.map(sourceOf)), view.shapes);
  const placements: Record<string, ShapeCounts> = {};
  const nodes = view.nodes.map((seen) => {
    const member = fleet.members.get(seen.name);
    const node = existingNodeOf(ungated(seen), view.shapes);
    // A replica whose claim keeps room for a sibling's pods would be taken for that sibling's replacement.
    const isFixed = member?.pool?.spec.replicas !== undefined;
    const isTaken = isFixed || fleet.nodesInMoves.has(seen.name) || (member && demand.covered.has(member.claim.name));
    const share = Object.hasOwn(planned, seen.name) ? planned[seen.name] : undefined;
    if ((member && isLeaving(member)) || (isTaken && !share)) node.closed = true;
    if (share) placements[seen.name] = stillFitting(node, share, left, view);
    left = amountsBeyond(left, placements[seen.name] ?? {});
    return node;
  });
  if (totalCount(left) === 0) return { placements, unplaced: [] };
  const simulator = new Simulator({ ...planInput, pools: [], nodes: withPlacements(nodes, placements) });
  const rest = simulator.without(sources.map(sourceOf), { demand: left });
  for (const [name, pods] of Object.entries(rest.placements))
    placements[name] = podsOf([
      { name, pods },
      { name, pods: placements[name] ?? {} },
    ]);
  return { placements, unplaced: rest.unplaced };
}

function sourceBlock(move: Move, member: ManagedNode, now: number): Block | undefined {
  const { name } = member.node;
  if (move.reason === 'Empty' && (totalCount(member.pods) > 0 || member.holdsBuffer))
    return block('RecentlyChanged', `${name} is no longer empty`);
  if (move.reason === 'Underutilized' && now < quietAt(member))
    return block('RecentlyChanged', `the pods of ${name} have changed`);
  if (!isConsolidation(move.reason) && !member.outdated) return block('MoveFailed', `${name} is up to date again`);
  return undefined;
}

function blockOn(move: Move, staying: readonly ManagedNode[], fleet: Fleet): Block | undefined {
  const { state, now } = fleet.facts;
  const begun = state.moves.filter(({ phase }) => phase === 'evicting' || phase === 'draining');
  const ownEvictions = begun.length > 0 || move.stage !== undefined;
  const waiting = (move.later?.sources ?? []).flatMap(({ node }) => fleet.members.get(node) ?? []);
  for (const member of [...staying, ...waiting]) {
    const [why] = standingBlocks(member, move.reason, fleet, { ownEvictions });
    if (why) return { ...why, message: `${member.node.name} must stay: ${why.message}` };
  }
  for (const member of staying) {
    const { poolName } = member;
    const why = sourceBlock(move, member, now);
    if (why) return why;
    const wanted = staying.filter((other) => other.poolName === poolName).length;
    if (wanted > fleet.allowanceBeside(begun, poolName, move.reason))
      return block('PoolBudget', `the budgets of pool ${poolName} no longer allow it`);
  }
  return undefined;
}

function stillSaves(move: Move, replacements: readonly Claim[], fleet: Fleet): boolean {
  const sources = [...move.sources, ...(move.later?.sources ?? [])].map(({ node: name, price }) => {
    const member = fleet.members.get(name);
    return member?.price === undefined ? { name, price, extras: 0, instanceType: '', isSpot: false } : billed(member);
  });
  const bought = replacements.map((claim) => {
    const name = vmNameOf(claim) ?? claim.name;
    const member = fleet.members.get(name);
    if (member?.price !== undefined) return billed(member);
    const { instanceType, capacityType, price, extras = fleet.facts.planInput.settings.nodeFixedPrice } = claim.choice;
    return { name, price: price + extras, extras, instanceType, isSpot: capacityType === 'spot' };
  });
  const others = fleet.prepaid?.without([...sources, ...bought].map(({ name }) => name));
  const before = billFor(sources, others);
  return before - billFor(bought, others) >= leastSaving(before, false, fleet.facts.planning) - 1e-9;
}

/** By node name, where the plan put the pods of this stage and of later ones. */
export function plannedPlacements(move: Move, replacements: readonly Claim[]): Move['placements'] {
  const bought = replacements.map((claim) => [vmNameOf(claim) ?? claim.name, claim.reservation?.pods ?? {}]);
  return { ...move.placements, ...Object.fromEntries(bought) };
}

/** Where the move's pods are to go now, or why it must not go ahead. */
export function recheck(
  move: Move,
  replacements: readonly Claim[],
  fleet: Fleet,
): Pick<Move, 'placements' | 'withoutSurge'> | Block {
  const sources = move.sources.flatMap(({ node }) => fleet.members.get(node) ?? []);
  const staying = sources.filter((member) => !isLeaving(member));
  const why = blockOn(move, staying, fleet);
  if (why) return why;
  if (move.reason === 'Empty') return { placements: {} };
  const { placements, unplaced } = placeAgain(plannedPlacements(move, replacements), sources, fleet);
  const { view } = fleet.facts;
  const leaving = new Map(sources.map(({ node, pods }) => [node.name, pods]));
  const broken = brokenBy(placements, { nodes: view.nodes, leaving, view });
  const withoutSurge = broken.length > 0 ? broken.map(({ shape }) => shape.workload) : undefined;
  // An outdated node must go at any price, and `plan-nodes` buys for those of its pods that have lost their place.
  if (move.reason !== 'Underutilized') return { placements, withoutSurge };
  // One that is waiting for a pod to be ready will have a pod to spare again.
  const first = broken.find(({ shape }) => podCountOf(shape.workload, view).unready === 0);
  if (first)
    return block('PodsFitNowhere', `the pods of ${first.shape.workload} no longer fit: ${describeConfinement(first)}`);
  const [stuck] = unplaced;
  if (stuck) return block('PodsFitNowhere', `the pods of ${view.shapes[stuck.shape]?.workload} no longer fit`);
  return stillSaves(move, replacements, fleet)
    ? { placements, withoutSurge }
    : block('SavingTooSmall', 'it no longer saves enough');
}
