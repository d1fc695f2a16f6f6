// A node's label says that its pods may carry our deletion cost, so it is set before theirs and comes off after.
import type { Pod } from '../../shared/api/core/pod.ts';
import { Label, TaintKey } from '../../shared/api/labels.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { setDeletionCosts } from '../../shared/cluster/deletion-cost.ts';
import { patchNode } from '../../shared/cluster/patch-node.ts';
import { readNode } from '../../shared/cluster/remove-node.ts';
import { isLeaving, leavingNodes } from '../../shared/domain/disruption/fleet.ts';
import {
  nodesToWindDown,
  WINDING_DOWN_TAINT,
  type WindDown,
  windDownOf,
  workloadsLeftAlone,
} from '../../shared/domain/disruption/wind-down.ts';
import type { NodeView } from '../../shared/domain/model/cluster-view.ts';
import { ownerOf } from '../../shared/domain/view/shape-of.ts';
import type { Services } from '../../shared/services/services.ts';
import type { DisruptionRun } from './run.ts';

const STAYING: WindDown = { level: 0, isTainted: false };
const MOST_NODES_PER_WAKE = 10;
/** An admission policy may refuse our writes for good. */
const RETRY_AFTER = 10 * MINUTE;

async function markNode({ kubernetes }: Services, name: string, { level, isTainted }: WindDown): Promise<void> {
  const node = await readNode(kubernetes, name);
  if (!node) return;
  await patchNode(kubernetes, node, ({ spec }) => ({
    labels: { [Label.windingDown]: level > 0 ? String(level) : null },
    taints: [
      ...spec.taints.filter(({ key }) => key !== TaintKey.windingDown),
      ...(isTainted ? [WINDING_DOWN_TAINT] : []),
    ],
  }));
}

/** Returns whether all is written. A pod that has changed meanwhile is tried again at the next wake. */
async function mark(services: Services, node: NodeView, wanted: WindDown, leftAlone: Set<string>): Promise<boolean> {
  const { level, isTainted } = windDownOf(node);
  const first = { ...wanted, level: wanted.level || level };
  if (first.level !== level || first.isTainted !== isTainted) await markNode(services, node.name, first);
  const costOf = ({ metadata }: Pod): number => (leftAlone.has(ownerOf(metadata).workload) ? 0 : -wanted.level);
  const isDone = await setDeletionCosts(services, node.name, costOf);
  if (isDone && wanted.level === 0) await markNode(services, node.name, wanted);
  return isDone;
}

/** Keeps the marks on nodes and pods true. They are only hints, so a failure to write one holds nothing else up. */
export class WindDownMarker {
  /** By node: what it was last marked for, so that its pods are listed only when something has changed. */
  readonly #marked = new Map<string, { signature: string; retryAt: number }>();

  /** Returns whether some nodes are left for the next wake. */
  async update({ services, store, fleet, withheld }: DisruptionRun): Promise<boolean> {
    const { now } = fleet.facts;
    const wanted =
      withheld || !services.options.planning.windDown ? new Map<string, WindDown>() : nodesToWindDown(fleet);
    const moving = new Set(store.state.moves.flatMap(leavingNodes));
    const stale = [...fleet.members.values()].filter((member) => {
      const { level, isTainted } = windDownOf(member.node);
      return (level > 0 || isTainted) && !isLeaving(member);
    });
    const names = new Set([...wanted.keys(), ...stale.map(({ node }) => node.name)]);
    for (const name of this.#marked.keys()) if (!names.has(name)) this.#marked.delete(name);

    const due = [...names].flatMap((name) => {
      const { node } = fleet.members.get(name) ?? {};
      if (!node || moving.has(name)) return [];
      const target = wanted.get(name) ?? STAYING;
      const signature = JSON.stringify([target, node.pods, node.lastPodEventAt]);
      const { signature: last, retryAt = 0 } = this.#marked.get(name) ?? {};
      return signature === last || now < retryAt ? [] : { node, target, signature };
    });
    if (due.length === 0) return false;
    const leftAlone = workloadsLeftAlone(fleet);
    await inParallel(due.slice(0, MOST_NODES_PER_WAKE), MOST_NODES_PER_WAKE, async ({ node, target, signature }) => {
      try {
        if (await mark(services, node, target, leftAlone)) this.#marked.set(node.name, { signature, retryAt: 0 });
      } catch (error) {
        this.#marked.set(node.name, { signature: '', retryAt: now + RETRY_AFTER });
        services.log.warn({ err: error, node: node.name }, `Could not say how soon the pods of ${node.name} should go`);
      }
    });
    return due.length > MOST_NODES_PER_WAKE;
  }
}
