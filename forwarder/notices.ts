import { qualifiedName } from '../shared/api/core/fields.ts';
import { isNodeReady, nodeSchema } from '../shared/api/core/node.ts';
import { Kinds, type ResourceKind } from '../shared/api/kinds.ts';
import { Annotation, Label, TaintKey } from '../shared/api/labels.ts';
import { CLASS_KINDS } from '../shared/api/node-class.ts';
import { compiledWhenBusy } from '../shared/base/compiled.ts';
import { stableHash } from '../shared/base/hash.ts';
import { WATCHED_CONDITIONS } from '../shared/domain/view/object-facts.ts';
import type { JoinerEvent } from '../shared/events/events.ts';
import type { KubeObject } from '../shared/ports/kubernetes.ts';
import { AGENT_POOL } from './watched-kinds.ts';

const PROVIDED_IPS = 'alpha.kubernetes.io/provided-node-ip';
const OPENING_TAINTS: readonly string[] = [TaintKey.uninitialized, TaintKey.unregistered, TaintKey.gate];

/** When a change to an object of one kind is worth an event. */
interface NoticeRule {
  /** The fields whose change matters. */
  signature(object: KubeObject): unknown;
  /** Whether an object in the first list needs attention. */
  mattersAtStart(object: KubeObject): boolean;
  mattersWhenDeleted: boolean;
  event(metadata: KubeObject['metadata']): JoinerEvent;
}

const NODE_RULE: NoticeRule = {
  signature(object) {
    const node = compiledWhenBusy(nodeSchema).safeParse(object).data;
    if (!node) return 'invalid';
    const { metadata, spec, status } = node;
    return {
      uid: metadata.uid,
      deleting: metadata.deletionTimestamp,
      providedIps: metadata.annotations?.[PROVIDED_IPS],
      providerId: spec.providerID,
      taints: spec.taints.map(({ key, value, effect }) => `${key}=${value ?? ''}:${effect}`).sort(),
      conditions: status.conditions
        .filter(({ type }) => WATCHED_CONDITIONS.includes(type))
        .map((condition) => `${condition.type}=${condition.status}`)
        .sort(),
      extended: Object.fromEntries(Object.entries(status.allocatable).filter(([name]) => name.includes('/'))),
    };
  },
  mattersAtStart(object) {
    const node = compiledWhenBusy(nodeSchema).safeParse(object).data;
    if (!node) return false;
    const { labels, deletionTimestamp } = node.metadata;
    return (
      !isNodeReady(node) ||
      Boolean(deletionTimestamp) ||
      node.spec.taints.some(({ key }) => OPENING_TAINTS.includes(key)) ||
      (labels?.[Label.claim] !== undefined && labels[Label.initialized] !== 'true') ||
      node.status.conditions.some(({ type, status }) => type === 'PreemptionScheduled' && status === 'True')
    );
  },
  mattersWhenDeleted: true,
  event: ({ name }) => ({ type: 'nodes.changed', data: { nodes: [name] } }),
};

const CONFIG_RULE: NoticeRule = {
  signature: ({ metadata, spec }) => [metadata.uid, metadata.annotations, metadata.deletionTimestamp, spec],
  mattersAtStart: () => true,
  mattersWhenDeleted: true,
  event: () => ({ type: 'config.changed', data: {} }),
};

const AGENT_POOL_RULE: NoticeRule = {
  signature: ({ metadata }) => [
    metadata.uid,
    (metadata.annotations as Record<string, unknown> | undefined)?.[Annotation.adoptPool],
  ],
  mattersAtStart: () => true,
  mattersWhenDeleted: false,
  event: ({ namespace = '', name }) => ({ type: 'agentpool.changed', data: { namespace, name } }),
};

function ruleFor(kind: ResourceKind): NoticeRule | undefined {
  if (kind === Kinds.node) return NODE_RULE;
  if (kind === AGENT_POOL) return AGENT_POOL_RULE;
  return kind === Kinds.nodePool || CLASS_KINDS.includes(kind) ? CONFIG_RULE : undefined;
}

/** Tells the changes to one kind that a function acts on from heartbeats and status updates. */
export class NoticeFilter {
  readonly #rule: NoticeRule | undefined;
  readonly #signatures = new Map<string, string>();
  #isStarting = true;

  constructor(kind: ResourceKind) {
    this.#rule = ruleFor(kind);
  }

  noteListed(): void {
    this.#isStarting = false;
  }

  set(object: KubeObject): JoinerEvent | undefined {
    const rule = this.#rule;
    if (!rule) return undefined;
    const key = qualifiedName(object.metadata);
    const signature = stableHash(rule.signature(object));
    if (this.#signatures.get(key) === signature) return undefined;
    this.#signatures.set(key, signature);
    if (this.#isStarting && !rule.mattersAtStart(object)) return undefined;
    return object.metadata.deletionTimestamp && !rule.mattersWhenDeleted ? undefined : rule.event(object.metadata);
  }

  remove({ metadata }: KubeObject): JoinerEvent | undefined {
    if (!this.#rule) return undefined;
    this.#signatures.delete(qualifiedName(metadata));
    return this.#rule.mattersWhenDeleted ? this.#rule.event(metadata) : undefined;
  }
}
