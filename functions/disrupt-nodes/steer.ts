// A controller's new pod is scheduled within milliseconds, and the scheduler spreads where a plan packs. So the nodes
// that have room are gated while a round of pods is evicted, the new pods are bound, and the gates are lifted.
import { remembered } from '../../shared/base/memo.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { SECOND } from '../../shared/base/time.ts';
import { bindPods } from '../../shared/cluster/binding/bind-pods.ts';
import { withBindingLease } from '../../shared/cluster/binding/lease.ts';
import { podsOn } from '../../shared/cluster/evict.ts';
import { closeGate, liftGate } from '../../shared/cluster/gate.ts';
import { patchNode } from '../../shared/cluster/patch-node.ts';
import { readNode } from '../../shared/cluster/remove-node.ts';
import { gateUntil } from '../../shared/domain/claims/transitions.ts';
import { nodesToGate, type Transfer } from '../../shared/domain/disruption/destinations.ts';
import type { ManagedNode } from '../../shared/domain/disruption/fleet.ts';
import { addAmounts, type ShapeCounts } from '../../shared/domain/model/resources.ts';
import { ownerOf } from '../../shared/domain/view/shape-of.ts';
import type { Services } from '../../shared/services/services.ts';
import { type DisruptionRun, PARALLEL_CALLS } from './run.ts';

const LOOK_EVERY = SECOND;
const MOST_LOOKS = 8;
/** After this, `sync-node` lifts a gate, and another invocation may evict. */
export const ROUND_TIME = 30 * SECOND;

async function closeGates(services: Services, members: readonly ManagedNode[], until: number): Promise<void> {
  await inParallel(members, PARALLEL_CALLS, async (member) => {
    const claim = await services.claims.change(member.claim.name, (current) => gateUntil(current, until));
    const node = claim && (await readNode(services.kubernetes, member.node.name));
    if (node) await patchNode(services.kubernetes, node, (current) => closeGate(current, services.clock.now()));
  });
}

/** A round that has overrun leaves its gates to `sync-node`, since the next round may be binding behind them. */
async function liftGates(
  { kubernetes, clock }: Services,
  members: readonly ManagedNode[],
  until: number,
): Promise<void> {
  await inParallel(members, PARALLEL_CALLS, async (member) => {
    const node = await readNode(kubernetes, member.node.name);
    if (node && clock.now() < until) await patchNode(kubernetes, node, liftGate);
  });
}

/** Waits until the controllers have made the new pods. */
async function awaitSuccessors(services: Services, transfers: readonly Transfer[]): Promise<void> {
  const namespaces = [...new Set(transfers.map(({ shape }) => shape.namespace))];
  const workloads = new Set(transfers.map(({ shape }) => shape.workload));
  let before = -1;
  for (let look = 1; look <= MOST_LOOKS; look++) {
    await services.clock.sleep(LOOK_EVERY);
    const unbound = await inParallel(namespaces, PARALLEL_CALLS, (namespace) => podsOn(services, '', namespace));
    const count = unbound.flat().filter(({ metadata }) => workloads.has(ownerOf(metadata).workload)).length;
    // Some never show: they found room on another's node, or their controller waits for the old pod to end.
    if (count >= transfers.length || count === before) return;
    before = count;
  }
}

/** Returns whether any pod was left to the scheduler. */
async function bindSuccessors({ services, fleet }: DisruptionRun, transfers: readonly Transfer[]): Promise<boolean> {
  await awaitSuccessors(services, transfers);
  const wanted = new Map<string, ShapeCounts>();
  for (const { to, shape } of transfers)
    wanted.set(
      to,
      addAmounts(
        remembered(wanted, to, () => ({})),
        { [shape.id]: 1 },
      ),
    );
  const results = await inParallel([...wanted], PARALLEL_CALLS, async ([to, more]) => {
    const claim = fleet.members.get(to)?.claim.name;
    if (claim === undefined) return undefined;
    return withBindingLease(services, claim, (lease) => bindPods(services, lease, { more }, fleet.facts.view));
  });
  const openAt = Math.max(...results.map((result) => result?.openAt ?? 0));
  if (openAt > services.clock.now()) await services.clock.sleep(openAt - services.clock.now());
  return results.some((result) => result?.left);
}

/** Runs `evict`, which gives the transfers that have begun, and brings their new pods to the planned nodes. */
export async function steer(
  run: DisruptionRun,
  planned: readonly Transfer[],
  evict: () => Promise<readonly Transfer[]>,
): Promise<void> {
  const { services, fleet } = run;
  const { destinations, others } = nodesToGate(services.options.planning.nominatePods ? planned : [], fleet);
  const until = services.clock.now() + ROUND_TIME;
  let closed = [...destinations, ...others];
  try {
    await closeGates(services, closed, until);
    const begun = (await evict()).filter(({ isPrompt }) => isPrompt);
    if (closed.length === 0 || begun.length === 0) return;
    if (!(await bindSuccessors(run, begun)) || others.length === 0) return;
    // The scheduler places the rest, and for a moment has only the planned nodes to choose from.
    await liftGates(services, destinations, until);
    closed = others;
    await services.clock.sleep(2 * LOOK_EVERY);
  } finally {
    await liftGates(services, closed, until);
  }
}
