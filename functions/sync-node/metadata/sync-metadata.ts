import type { Taint } from '../../../shared/api/core/meta.ts';
import { hasTaint, isNodeReady, type Node, type NodeAddress, nodeSchema } from '../../../shared/api/core/node.ts';
import { Kinds } from '../../../shared/api/kinds.ts';
import { Label, TaintKey, ZONELESS } from '../../../shared/api/labels.ts';
import { InputError, LastingError, retryOnConflict, TransientError } from '../../../shared/base/errors.ts';
import { stableHash } from '../../../shared/base/hash.ts';
import { MINUTE, SECOND } from '../../../shared/base/time.ts';
import { patchNode, rereadNode } from '../../../shared/cluster/patch-node.ts';
import type { Services } from '../../../shared/services/services.ts';
import { PROVIDED_IP_ANNOTATION } from './addresses.ts';
import { readArmFacts } from './arm-facts.ts';
import { type Facts, NO_PLATFORM, NO_SYSTEM } from './facts.ts';
import { type Lifecycle, nextCheck, observeLifecycle } from './lifecycle.ts';
import { isSettled, reconcile } from './ownership.ts';
import { RuleSource, type RuleSourceServices } from './rule-source.ts';
import type { Rules } from './rules.ts';
import { readTalosFacts } from './talos-facts.ts';
import { decideMetadata } from './wanted.ts';

export type MetadataServices = RuleSourceServices & Pick<Services, 'machines' | 'discovery' | 'talos'>;

export interface SyncResult extends Lifecycle {
  /** As it now is, or undefined when it is gone. */
  node: Node | undefined;
}

const SHUTDOWN_TAINT: Taint = { key: TaintKey.shutdown, effect: 'NoSchedule' };
const UNKNOWN_MACHINE_RETRY = 15 * SECOND;
/** How long a new node waits for Talos before ARM describes it. */
const TALOS_PATIENCE = 2 * MINUTE;

function without(taints: readonly Taint[], ...keys: string[]): Taint[] {
  return taints.filter((taint) => !keys.includes(taint.key));
}

/** All that the platform labels need, for a node that Joiner itself labelled. */
function factsFromLabels(node: Node, clusterName: string): Facts {
  const spot = node.metadata.labels?.[Label.capacityType] === 'spot';
  const platform = { ...NO_PLATFORM, platform: 'azure', spot };
  return { platform, system: NO_SYSTEM, internalIps: [], links: [], clusterName };
}

/** The cloud node controller: keeps a Node's metadata true, and notices when its machine stops or vanishes. */
export class MetadataSync {
  readonly #services: MetadataServices;
  readonly #rules: RuleSource;
  readonly #isController: boolean;

  constructor(services: MetadataServices) {
    this.#services = services;
    this.#rules = new RuleSource(services);
    this.#isController = services.options.metadata.actAsCloudController;
  }

  /** `ours` is the VM of the claim that the Node belongs to. A failed read or write is thrown, to be retried. */
  async sync(node: Node, ours?: { resourceId: string }): Promise<SyncResult> {
    if (!ours && !this.#services.options.metadata.syncForeignNodes) return { node };
    const ownId = ours?.resourceId;
    const lifecycle = ours || this.#isController ? await observeLifecycle(this.#services, node, ownId) : {};
    if (lifecycle.vm === 'gone') return this.#isController ? this.#remove(node) : { node, vm: 'gone' };
    if (lifecycle.vm === 'stopped') return { ...lifecycle, node: await this.#markShutdown(node) };
    const described = await this.#describe(node, ownId);
    const checkAgainAt = described.checkAgainAt ?? lifecycle.checkAgainAt;
    return { ...lifecycle, node: described.node, ...(checkAgainAt !== undefined && { checkAgainAt }) };
  }

  async #remove(node: Node): Promise<SyncResult> {
    const { kubernetes, log } = this.#services;
    const { name, uid } = node.metadata;
    // The verdict was on a Node that may since have come back.
    const current = await rereadNode(kubernetes, node);
    if (current && isNodeReady(current)) return { node: current };
    if (current && !current.metadata.deletionTimestamp) {
      await kubernetes.delete(Kinds.node, { name }, { uid });
      log.info({ node: name }, 'Deleted a Node whose machine no longer exists');
    }
    return { node: current && (await rereadNode(kubernetes, node)), vm: 'gone' };
  }

  async #markShutdown(node: Node): Promise<Node | undefined> {
    if (!this.#isController) return node;
    return patchNode(this.#services.kubernetes, node, (current) =>
      isNodeReady(current) ? {} : { taints: [...current.spec.taints, SHUTDOWN_TAINT] },
    );
  }

  /** Nothing may run on such a node until it has its labels and taints. */
  #isWaiting(node: Node): boolean {
    const isClosed = hasTaint(node.spec, TaintKey.unregistered) || hasTaint(node.spec, TaintKey.gate);
    return isClosed || (this.#isController && hasTaint(node.spec, TaintKey.uninitialized));
  }

  async #describe(node: Node, ownId?: string): Promise<SyncResult> {
    if (node.metadata.deletionTimestamp || !(isNodeReady(node) || this.#isWaiting(node))) return { node };
    const rules = await this.#rules.current();
    const { metadata, cluster } = this.#services.options;
    const providedIp = node.metadata.annotations?.[PROVIDED_IP_ANNOTATION];
    const inputs = stableHash([rules.hash, metadata.source, this.#isController, cluster.name, providedIp, ownId], 10);
    // A VM that was stopped may have come back with another size or public address.
    const isDue =
      this.#isController && (hasTaint(node.spec, TaintKey.uninitialized) || hasTaint(node.spec, TaintKey.shutdown));
    if (!isDue && isSettled(node, inputs)) return { node };
    try {
      return await this.#refresh(node, rules, inputs, ownId);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      return this.#refuse(node, error.message);
    }
  }

  async #refresh(node: Node, rules: Rules, inputs: string, ownId?: string): Promise<SyncResult> {
    const { kubernetes, clock } = this.#services;
    const facts = await this.#readFacts(node, rules, ownId);
    if (!facts) {
      const retryAt = nextCheck(clock.now(), node.metadata.creationTimestamp, UNKNOWN_MACHINE_RETRY);
      return { node: await this.#clearShutdown(node), checkAgainAt: this.#isWaiting(node) ? retryAt : undefined };
    }
    const { providerId, ...wanted } = decideMetadata(node.metadata.name, facts, rules, this.#isController);
    const addressed = wanted.addresses ? await this.#writeAddresses(node, wanted.addresses) : node;
    if (!addressed) return { node: undefined };
    // One write carries all the rest, so the node cannot open without its labels and taints.
    const written = await patchNode(kubernetes, addressed, (current) => {
      const change = reconcile(current, { ...wanted, inputs });
      if (!this.#isController) return change;
      const lifted = isNodeReady(current) ? [TaintKey.uninitialized, TaintKey.shutdown] : [TaintKey.uninitialized];
      return { ...change, providerID: providerId, taints: without(change.taints, ...lifted) };
    });
    return { node: written };
  }

  async #readFacts(node: Node, rules: Rules, ownId?: string): Promise<Facts | undefined> {
    const { options, talos } = this.#services;
    if (ownId && !this.#isController && rules.count === 0) return factsFromLabels(node, options.cluster.name);
    const asksTalos = options.metadata.source === 'talos';
    const fromTalos = asksTalos
      ? await readTalosFacts(talos, node, rules, ownId).catch((error) => this.#fallBackToArm(node, error, ownId))
      : undefined;
    const facts = fromTalos ?? (asksTalos && !ownId ? undefined : await readArmFacts(this.#services, node, ownId));
    // The cloud gives a zoneless VM its fault domain for a zone, and its pods were planned for ZONELESS.
    if (!facts || !ownId || !/^\d*$/.test(facts.platform.zone)) return facts;
    return { ...facts, platform: { ...facts.platform, zone: ZONELESS } };
  }

  /** ARM knows all that a node needs to open. One that is open already loses nothing by waiting for Talos. */
  async #fallBackToArm(node: Node, error: unknown, ownId?: string): Promise<Facts> {
    const { clock, recordEvent } = this.#services;
    const { name, uid, creationTimestamp } = node.metadata;
    const isOverdue = this.#isWaiting(node) && clock.now() - Date.parse(creationTimestamp ?? '') >= TALOS_PATIENCE;
    if (!isOverdue || !(error instanceof TransientError || error instanceof LastingError)) throw error;
    const facts = await readArmFacts(this.#services, node, ownId);
    if (!facts) throw error;
    const message = `Node ${name} has its metadata from ARM, because Talos keeps failing: ${error.message}`;
    await recordEvent({ about: { kind: Kinds.node, name, uid }, type: 'Warning', reason: 'TalosUnavailable', message });
    return facts;
  }

  #writeAddresses(node: Node, addresses: NodeAddress[]): Promise<Node | undefined> {
    const { kubernetes } = this.#services;
    let isFirstTry = true;
    return retryOnConflict(async () => {
      const current = isFirstTry ? node : await rereadNode(kubernetes, node);
      isFirstTry = false;
      if (!current || stableHash(current.status.addresses) === stableHash(addresses)) return current;
      const patch = { metadata: { resourceVersion: current.metadata.resourceVersion }, status: { addresses } };
      const written = await kubernetes.patch(Kinds.node, { name: node.metadata.name }, patch, 'status');
      return written && nodeSchema.parse(written);
    });
  }

  async #clearShutdown(node: Node): Promise<Node | undefined> {
    if (!this.#isController) return node;
    return patchNode(this.#services.kubernetes, node, (current) =>
      isNodeReady(current) ? { taints: without(current.spec.taints, TaintKey.shutdown) } : {},
    );
  }

  /** A node that is waiting stays closed. One that is already open keeps what it has. */
  async #refuse(node: Node, cause: string): Promise<SyncResult> {
    const { name, uid } = node.metadata;
    const message = `The metadata of node ${name} cannot be set: ${cause}`;
    const about = { kind: Kinds.node, name, uid };
    await this.#services.recordEvent({ about, type: 'Warning', reason: 'MetadataFailed', message });
    if (this.#isWaiting(node)) throw new LastingError('MetadataFailed', message);
    return { node: await this.#clearShutdown(node) };
  }
}
