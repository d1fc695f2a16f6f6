import { isNodeReady, type Node } from '../../shared/api/core/node.ts';
import { Label, TaintKey } from '../../shared/api/labels.ts';
import { toResources } from '../../shared/api/quantity.ts';
import { messageOf } from '../../shared/base/errors.ts';
import { MINUTE, SECOND } from '../../shared/base/time.ts';
import { isGated, liftGate } from '../../shared/cluster/gate.ts';
import { patchNode } from '../../shared/cluster/patch-node.ts';
import type { Claim } from '../../shared/domain/claims/claim.ts';
import { INITIALIZATION_TIMEOUT, markOpen, markReady } from '../../shared/domain/claims/transitions.ts';
import { isEphemeralTaint } from '../../shared/domain/model/rules.ts';
import { failLaunch } from '../../shared/lifecycle/fail-launch.ts';
import type { Services } from '../../shared/services/services.ts';
import { NOMINATIONS_SETTLE } from './held-nominations.ts';
import { holdRoom } from './hold-room.ts';

/** The gate lifts by now whatever happens, in case the node needs some pod that is not a daemon to become ready. */
const GATE_DEADLINE = MINUTE;
/** The invocation that finds the node ready has this long to open it, before another lifts the gate without nominating. */
const OPENING_TIME = 5 * SECOND;
const NOMINATING_TIME = OPENING_TIME - SECOND;

/** What the node still lacks, or undefined when it is initialised. */
function awaited(node: Node, claim: Claim): string | undefined {
  if (!isNodeReady(node)) return 'it is not Ready';
  const taint = node.spec.taints.find(
    (held) =>
      (isEphemeralTaint(held) && held.key !== TaintKey.gate) ||
      claim.template.startupTaints.some(({ key, effect }) => key === held.key && effect === held.effect),
  );
  if (taint) return `it still has the taint ${taint.key}`;
  const allocatable = toResources(node.status.allocatable);
  const resource = Object.entries(claim.requests).find(([name, amount]) => amount > 0 && !allocatable[name]);
  return resource && `it offers no ${resource[0]}`;
}

/** Takes a registered node through the gate. */
export class NodeOpener {
  readonly #services: Services;

  constructor(services: Services) {
    this.#services = services;
  }

  /** Returns when to look at the node again, if no event comes first. */
  async advance(node: Node, claim: Claim): Promise<number | undefined> {
    const { clock } = this.#services;
    const lack = awaited(node, claim);
    if (lack !== undefined) return this.#wait(node, claim, lack);
    // Only one invocation may nominate, or the node would be promised twice the pods that it can hold.
    const ready = await this.#services.claims.change(claim.name, (current) => markReady(current, clock.now()));
    if (ready) return this.#open(node, ready, await this.#nominate(node, ready));
    const takeOverAt = (claim.readyAt ?? clock.now()) + OPENING_TIME;
    return clock.now() < takeOverAt ? takeOverAt : this.#open(node, claim, 0);
  }

  async #wait(node: Node, claim: Claim, lack: string): Promise<number | undefined> {
    const { clock, kubernetes } = this.#services;
    const registeredAt = claim.registeredAt ?? clock.now();
    if (isGated(node)) {
      if (clock.now() < registeredAt + GATE_DEADLINE) return registeredAt + GATE_DEADLINE;
      await patchNode(kubernetes, node, liftGate);
    }
    // Whoever wrote a NodeClaim decides how long its node may take.
    if (claim.cause === 'direct' || clock.now() < registeredAt + INITIALIZATION_TIMEOUT) return undefined;
    const message = `${INITIALIZATION_TIMEOUT / MINUTE} minutes after its node joined, ${lack}`;
    await failLaunch(this.#services, claim, { reason: 'InitializationTimeout', message });
    return undefined;
  }

  /** A nomination only saves money, so no failure or delay here may keep the node closed. */
  async #nominate(node: Node, claim: Claim): Promise<number> {
    const { options, clock, log } = this.#services;
    const isCordonedByHand = node.spec.unschedulable && !isGated(node);
    if (!options.planning.nominatePods || isCordonedByHand) return 0;
    const end = new AbortController();
    let nominated = 0;
    const progress = { signal: end.signal, onNominated: () => nominated++ };
    const failure = await Promise.race([
      this.#services.cuts
        .latest()
        .then((view) => view && holdRoom(this.#services, node, claim.pods, view, progress))
        .then(() => undefined, messageOf),
      clock.sleep(NOMINATING_TIME, end.signal).then(() => 'time ran out'),
    ]);
    end.abort();
    if (failure !== undefined) {
      const fields = { event: 'nominations-cut-short', claim: claim.name, nominated };
      log.warn(fields, `Opening ${node.metadata.name} without all its nominations: ${failure}`);
    }
    return nominated;
  }

  async #open(node: Node, claim: Claim, nominated: number): Promise<number | undefined> {
    const { kubernetes, clock, log, metrics } = this.#services;
    const labels = { [Label.initialized]: 'true' };
    if (!(await patchNode(kubernetes, node, (current) => ({ ...liftGate(current), labels })))) return undefined;
    const now = clock.now();
    if (!(await this.#services.claims.change(claim.name, (current) => markOpen(current, nominated, now))))
      return undefined;
    const seconds = (now - claim.createdAt) / SECOND;
    const fields = { event: 'node-open', claim: claim.name, node: node.metadata.name, nominated, seconds };
    log.info({ ...fields, traceparent: claim.traceparent }, `Node ${node.metadata.name} is open`);
    metrics.timeToNode.record(seconds, { pool: claim.pool });
    return nominated > 0 ? now + NOMINATIONS_SETTLE : undefined;
  }
}
