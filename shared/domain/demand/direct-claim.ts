// NodeClaims that a user or an operator wrote, as opposed to those that mirror Joiner's own purchases.
import { Kinds } from '../../api/kinds.ts';
import { Label } from '../../api/labels.ts';
import type { NodeClaim } from '../../api/node-claim.ts';
import type { NodePool } from '../../api/node-pool.ts';
import type { Order } from '../claims/claim.ts';
import { parseVmName } from '../claims/names.ts';
import type { Labels } from '../model/pod-shape.ts';
import { templateOf } from './orders.ts';

/** What `kubectl get nodeclaims` shows of the offering. */
export const OFFERING_LABELS: readonly string[] = [Label.instanceType, Label.zone, Label.capacityType];
/** Which of those the author had set, and so still bind a retry. */
export const WRITTEN_LABELS = 'joiner.dev/written-labels';

const KARPENTER_FINALIZER = 'karpenter.sh/termination';
const KARPENTER_HASH = /^karpenter\.(sh|azure\.com)\/.*-hash(-version)?$/;
const BOOKKEEPING = /^(joiner\.dev|kubectl\.kubernetes\.io)\//;

/** A cut leaves out owners and status, so only the live object can show that one is not. */
export function isKarpenters({ metadata, status }: Pick<NodeClaim, 'metadata' | 'status'>): boolean {
  const vm = status?.providerID?.split('/').at(-1);
  return Boolean(
    metadata.finalizers?.includes(KARPENTER_FINALIZER) ||
      metadata.ownerReferences?.some(({ kind }) => kind === Kinds.nodePool.kind) ||
      Object.keys(metadata.annotations ?? {}).some((key) => KARPENTER_HASH.test(key)) ||
      (status?.providerID && !parseVmName(vm ?? '')),
  );
}

function writtenLabels({ metadata: { labels = {}, annotations } }: NodeClaim): Labels {
  const written = annotations?.[WRITTEN_LABELS]?.split(',') ?? OFFERING_LABELS;
  return Object.fromEntries(
    Object.entries(labels).filter(
      ([key]) => !BOOKKEEPING.test(key) && (!OFFERING_LABELS.includes(key) || written.includes(key)),
    ),
  );
}

/** The pool whose one node this NodeClaim would be, so that the planner can size it. */
export function asPool(nodeClaim: NodeClaim): NodePool {
  const { resources: _, ...spec } = nodeClaim.spec;
  const labels = writtenLabels(nodeClaim);
  const annotations = Object.entries(nodeClaim.metadata.annotations ?? {}).filter(([key]) => !BOOKKEEPING.test(key));
  // KAITO's own class is an empty marker.
  const { group, kind } = spec.nodeClassRef.kind === 'KaitoNodeClass' ? Kinds.aksNodeClass : spec.nodeClassRef;
  const required = spec.requirements.find(({ key, operator }) => key === Label.nodePool && operator === 'In');
  return {
    apiVersion: 'karpenter.sh/v1',
    kind: 'NodePool',
    metadata: { name: labels[Label.nodePool] ?? required?.values?.[0] ?? '' },
    spec: {
      template: {
        metadata: { labels, annotations: Object.fromEntries(annotations) },
        spec: { ...spec, nodeClassRef: { group, kind, name: spec.nodeClassRef.name } },
      },
      disruption: { consolidationPolicy: 'WhenEmpty', consolidateAfter: 'Never', budgets: [] },
    },
  };
}

/** `chosen` holds the values picked for labels that its requirements leave open. */
export function templateOfNodeClaim(nodeClaim: NodeClaim, chosen: Labels = {}): Order['template'] {
  const template = templateOf(asPool(nodeClaim), chosen);
  const labels = Object.entries(template.labels).filter(([key, value]) => key !== Label.nodePool || value !== '');
  return { ...template, labels: Object.fromEntries(labels), poolHash: undefined };
}
