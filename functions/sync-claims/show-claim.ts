// A claim as its NodeClaim shows it.

import { isDeepStrictEqual } from 'node:util';
import { Annotation, Label, TERMINATION_FINALIZER } from '../../shared/api/labels.ts';
import { traitsOf } from '../../shared/api/node-class.ts';
import { toResourceList, toRoundedList } from '../../shared/api/quantity.ts';
import { stableHash } from '../../shared/base/hash.ts';
import { toProviderId } from '../../shared/base/resource-id.ts';
import { NEVER, SECOND } from '../../shared/base/time.ts';
import type { Choice, Claim } from '../../shared/domain/claims/claim.ts';
import { vmNameOf } from '../../shared/domain/claims/names.ts';
import type { NodeView } from '../../shared/domain/model/cluster-view.ts';
import { fails, holds, readyFrom, type Verdict } from '../../shared/domain/model/conditions.ts';
import type { Resources } from '../../shared/domain/model/resources.ts';
import type { KubeObject } from '../../shared/ports/kubernetes.ts';
import type { Failure } from '../../shared/state/failures.ts';

/** The phase, and a digest of all that is shown. A cut carries labels, so it tells which NodeClaims are behind. */
export const SHOWN_LABEL = 'joiner.dev/shown';

/** A claim has these only for part of its life, and a NodeClaim that is launched again must lose them. */
export const PASSING_CONDITIONS = ['ConsistentStateFound', 'Drained', 'VolumesDetached', 'InstanceTerminating'];

/** As in Karpenter, a node must have this share of what its size promises. */
const LEAST_CAPACITY = 0.9;

export interface Shown {
  labels: Record<string, string>;
  verdicts: Verdict[];
  /** Null clears what an earlier claim of the same NodeClaim left. */
  fields: Record<string, unknown>;
}

export interface Circumstances {
  parked?: Failure;
  /** As `driftOf` gives it. */
  drift?: string;
  node?: ShownNode;
}

type ShownNode = Pick<NodeView, 'capacity' | 'allocatable'>;

function isSameList(first: Resources | undefined, second: Resources | undefined): boolean {
  if (first === second || !first || !second) return first === second;
  const names = Object.keys(first);
  return names.length === Object.keys(second).length && names.every((name) => first[name] === second[name]);
}

/** Whether a claim shows the same in both. Every wake asks it of every claim that has not settled. */
export function looksTheSame(first: Circumstances, second: Circumstances): boolean {
  return (
    first.drift === second.drift &&
    isDeepStrictEqual(first.parked, second.parked) &&
    isSameList(first.node?.capacity, second.node?.capacity) &&
    isSameList(first.node?.allocatable, second.node?.allocatable)
  );
}

export type Describe = (claim: Claim) => Circumstances;

function awaited(type: string, reason: string, message: string): Verdict {
  return { type, status: 'Unknown', reason, message };
}

function stepsOf(claim: Claim, parked: Failure | undefined): Verdict[] {
  const refusal = claim.refusals.at(-1);
  const steps = [
    claim.attempt?.vmId
      ? holds('Launched')
      : awaited('Launched', 'Launching', refusal ? `Azure refused ${refusal.offering}: ${refusal.code}` : claim.reason),
    claim.registeredAt === undefined
      ? awaited('Registered', 'NodeNotFound', 'Its node has not joined the cluster yet')
      : holds('Registered'),
    claim.openedAt === undefined
      ? awaited('Initialized', 'NodeNotInitialized', 'Its node is not ready for pods yet')
      : holds('Initialized'),
  ];
  const cause = claim.termination ?? (parked && { reason: parked.code, message: parkedMessage(parked) });
  const stuck = steps.find(({ status }) => status !== 'True');
  return steps.map((step) => (cause && step === stuck ? fails(step.type, cause.reason, cause.message) : step));
}

function parkedMessage({ message }: Failure): string {
  return `${message} (parked until \`joiner dlq replay\`)`;
}

function consistencyOf({ choice, openedAt }: Claim, node: ShownNode | undefined): Verdict[] {
  if (!node || openedAt === undefined) return [];
  const short = ['cpu', 'memory'].find(
    (name) => (node.capacity[name] ?? 0) < LEAST_CAPACITY * (choice.charge.capacity[name] ?? 0),
  );
  const type = 'ConsistentStateFound';
  return [
    short
      ? fails(type, 'ConsistencyCheckFailed', `Its node has less ${short} than ${choice.instanceType} should`)
      : holds(type),
  ];
}

function removalOf({ termination }: Claim): Verdict[] {
  if (!termination) return [];
  const { drained, volumes } = termination;
  if (!drained && !volumes) return [awaited('Drained', 'Draining', 'Its pods are being evicted')];
  const steps = [holds('Drained')];
  if (volumes === 'detached') steps.push(holds('VolumesDetached'));
  else if (drained) steps.push(fails('VolumesDetached', 'NotAwaited', 'Any volume that is left detaches with the VM'));
  else steps.push(awaited('VolumesDetached', 'AwaitingVolumeDetachment', 'Its volumes are still attached'));
  return drained ? [...steps, holds('InstanceTerminating')] : steps;
}

function verdictsOf(claim: Claim, { parked, drift, node }: Circumstances): Verdict[] {
  const { termination } = claim;
  const steps = stepsOf(claim, parked);
  const ending = termination && fails('Ready', termination.reason, termination.message);
  const stuck = termination && parked && fails('Ready', parked.code, parkedMessage(parked));
  const [driftReason = '', ...driftWords] = drift?.split(': ') ?? [];
  return [
    ...steps,
    stuck ?? ending ?? readyFrom(steps),
    drift
      ? { type: 'Drifted', status: 'True', reason: driftReason, message: driftWords.join(': ') }
      : fails('Drifted', 'NotDrifted', ''),
    ending ? { ...ending, type: 'DisruptionReason', status: 'True' } : fails('DisruptionReason', 'NotDisrupted', ''),
    ...consistencyOf(claim, node),
    ...removalOf(claim),
  ];
}

export function show(claim: Claim, circumstances: Circumstances = {}): Shown {
  const { choice, attempt, pool } = claim;
  const { nodes: _, ...capacity } = choice.charge.capacity;
  const isThere = claim.phase !== 'gone';
  const node = isThere ? circumstances.node : undefined;
  const fields = {
    nodeName: isThere && claim.registeredAt !== undefined ? vmNameOf(claim) : null,
    providerID: isThere && attempt?.vmId ? toProviderId(attempt.vmId) : null,
    imageID: attempt?.builtFrom?.image || null,
    capacity: toRoundedList(node?.capacity ?? capacity),
    allocatable: node ? toRoundedList(node.allocatable) : null,
    pricePerHour: isThere ? String(Number(choice.price.toFixed(6))) : null,
  };
  const labels = {
    [Label.claim]: claim.name,
    ...(pool !== undefined && { [Label.nodePool]: pool }),
    [Label.instanceType]: choice.instanceType,
    [Label.zone]: choice.zone,
    [Label.capacityType]: choice.capacityType,
  };
  const verdicts = verdictsOf(claim, circumstances);
  const digest = stableHash([labels, verdicts, fields], 8);
  return { labels: { ...labels, [SHOWN_LABEL]: `${claim.phase}-${digest}` }, verdicts, fields };
}

function toDuration(ms: number): string {
  const seconds = Math.round(ms / SECOND);
  return seconds % 3600 === 0 ? `${seconds / 3600}h` : `${seconds}s`;
}

/** A spec cannot change, so it allows every offering that the claim may fall back on. It has no owner. */
export function newMirror(claim: Claim): KubeObject {
  const { template, classRef } = claim;
  const { [SHOWN_LABEL]: _, ...labels } = show(claim).labels;
  const anyOf = (key: string, field: keyof Choice): object => ({
    key,
    operator: 'In',
    values: [...new Set([claim.choice, ...claim.fallbacks].map((choice) => choice[field]))],
  });
  const plain = (taints: Claim['template']['taints']): object[] =>
    taints.map(({ key, value, effect }) => ({ key, value, effect }));
  const group = traitsOf(classRef)?.resource.group;
  const { expireAfter, terminationGracePeriod: grace } = template;
  const annotations = claim.minValuesRelaxed ? { [Annotation.minValuesRelaxed]: 'true' } : undefined;
  return {
    metadata: { name: claim.name, labels, annotations, finalizers: [TERMINATION_FINALIZER] },
    spec: {
      nodeClassRef: { group, ...classRef },
      requirements: [
        anyOf(Label.instanceType, 'instanceType'),
        anyOf(Label.zone, 'zone'),
        anyOf(Label.capacityType, 'capacityType'),
      ],
      resources: { requests: toResourceList(claim.requests) },
      taints: plain(template.taints),
      startupTaints: plain(template.startupTaints),
      expireAfter: expireAfter >= NEVER ? 'Never' : toDuration(expireAfter),
      terminationGracePeriod: grace === undefined ? undefined : toDuration(grace),
    },
  };
}
