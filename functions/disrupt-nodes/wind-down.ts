// A node's label says that its pods may carry our deletion cost, so it is set before theirs and comes off after.
import type { Pod } from '../../shared/api/core/pod.ts';
import { Label, TaintKey } from '../../shared/api/labels.ts';
import { LastingError } from '../../shared/base/errors.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { setDeletionCosts } from '../../shared/cluster/deletion-cost.ts';
import { patchNode } from '../../shared/cluster/patch-node.ts';
import { readNode } from '../../shared/cluster/remove-node.ts';
import { isLeaving, leavingNodes } from '../../shared/domain/disruption/fleet.ts';
import {
  nodesToWindDown,
  type WindDown,
  windDownOf,
  workloadsLeftAlone,
} from '../../shared/domain/disruption/wind-down.ts';
import { WINDING_DOWN_TAINT } from '../../shared/domain/disruption/wind-down-taints.ts';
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
  await markNode(services, node.name, { ...wanted, level: wanted.level || windDownOf(node).level });
  const costOf = ({ metadata }: Pod): number => (leftAlone.has(ownerOf(metadata).workload) ? 0 : -wanted.level);
  const isDone = await setDeletionCosts(services, node.name, costOf);
  if (isDone && wanted.level === 0) await markNode(services, node.name, wanted);
  return isDone;
}

interface Attempt {
  /** What the node was marked for. Absent when that did not succeed. */
  signature?: string;
  at: number;
  retryAt?: number;
}

function losesMark(node: NodeView, wanted: WindDown): boolean {
  const { level, isTainted } = windDownOf(node);
  return (level > 0 && wanted.level === 0) || (isTainted && !wanted.isTainted);
}

/** Keeps the marks on nodes and pods true. They are only hints, so a failure to write one holds nothing else up. */
export class WindDownMarker {
  /** By node, so that its pods are listed only when something has changed. */
  readonly #attempts = new Map<string, Attempt>();

  /** Returns whether some nodes are left for the next wake. */
  async update({ services, store, fleet, withheld }: DisruptionRun): Promise<boolean> {
    const { view, now } = fleet.facts;
    const wanted = withheld || !services.options.planning.windDown ? undefined : nodesToWindDown(fleet);
    const moving = new Set(store.state.moves.flatMap(leavingNodes));
    const nodes = [...fleet.members.values()]
      .filter((member) => !isLeaving(member) && !moving.has(member.node.name))
      .map(({ node }) => ({ node, target: wanted?.get(node.name) ?? STAYING }))
      .filter(({ node, target }) => target.level > 0 || losesMark(node, target));
    const names = new Set(nodes.map(({ node }) => node.name));
    for (const name of this.#attempts.keys()) if (!names.has(name)) this.#attempts.delete(name);
    if (nodes.length === 0) return false;

    const leftAlone = workloadsLeftAlone(fleet);
    const due = nodes
      .flatMap(({ node, target }) => {
        const spared = Object.keys(node.pods).filter((id) => leftAlone.has(view.shapes[id]?.workload ?? ''));
        const signature = JSON.stringify([target, windDownOf(node), node.pods, node.lastPodEventAt, spared]);
        const { signature: last, at = 0, retryAt = 0 } = this.#attempts.get(node.name) ?? {};
        return signature === last || now < retryAt ? [] : { node, target, signature, at };
      })
      // A mark that is wrong may do harm, where one that is late only saves less.
      .sort((a, b) => Number(losesMark(b.node, b.target)) - Number(losesMark(a.node, a.target)) || a.at - b.at);
    await inParallel(due.slice(0, MOST_NODES_PER_WAKE), MOST_NODES_PER_WAKE, async ({ node, target, signature }) => {
      try {
        const isDone = await mark(services, node, target, leftAlone);
        this.#attempts.set(node.name, { at: now, signature: isDone ? signature : undefined });
      } catch (error) {
        this.#attempts.set(node.name, { at: now, retryAt: error instanceof LastingError ? now + RETRY_AFTER : now });
        services.log.warn({ err: error, node: node.name }, `Could not say how soon the pods of ${node.name} should go`);
      }
    });
    return due.length > MOST_NODES_PER_WAKE;
  }
}
