import { type Pod, podSchema } from '../../shared/api/core/pod.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { toTimestamp } from '../../shared/base/time.ts';
import { type Claim, isStarting } from '../../shared/domain/claims/claim.ts';
import type { PodShape } from '../../shared/domain/model/pod-shape.ts';
import { standingOf } from '../../shared/domain/view/pod-state.ts';
import { ownerOf, schedulingKey } from '../../shared/domain/view/shape-of.ts';
import type { LastPlan } from '../../shared/state/last-plan.ts';
import type { Deployment } from '../deployment.ts';
import { countOf } from '../output.ts';
import { type ClaimStory, storyOf } from './claim-story.ts';
import type { Records } from './records.ts';
import type { Subject } from './subject.ts';

export interface PodsExplanation {
  kind: 'pod' | 'workload';
  /** With its namespace. */
  name: string;
  workload: string;
  state: string;
  /** The node that the pod is bound to. */
  node?: string;
  plannedAt?: string;
  /** The last plan's verdicts on these pods and on those that are just like them. */
  waiting: Pick<LastPlan['waiting'][number], 'count' | 'outcome' | 'reason'>[];
  /** The claims on their way that have room for them. */
  claims: ClaimStory[];
}

type Wait = Pick<PodsExplanation, 'plannedAt' | 'waiting' | 'claims'>;
const NO_WAIT: Wait = { waiting: [], claims: [] };

function shapesOf(workload: string, { view }: Records): PodShape[] {
  return Object.values(view?.shapes ?? {}).filter((shape) => shape.workload === workload);
}

/** Without `shapes`, the whole workload's. */
function waitOf(workload: string, records: Records, shapes?: readonly PodShape[]): Wait {
  const { plan, claims, parked } = records;
  const rows = (plan?.waiting ?? []).filter(
    (row) => row.workload === workload && (shapes?.some(({ id }) => id === row.shape) ?? true),
  );
  const hasRoom = ({ name, pods }: Claim): boolean =>
    rows.some(
      ({ outcome, shape }) => (outcome === 'node-on-its-way' || parked.has(name)) && Object.hasOwn(pods, shape),
    );
  return {
    plannedAt: plan && rows.length > 0 ? toTimestamp(plan.at) : undefined,
    waiting: rows.map(({ count, outcome, reason }) => ({ count, outcome, reason })),
    claims: claims.filter((claim) => isStarting(claim) && hasRoom(claim)).map((claim) => storyOf(claim, records)),
  };
}

export async function findPod(deployment: Deployment, subject: Subject, kubeconfig?: string): Promise<Pod | undefined> {
  const cluster = await deployment.connectCluster(kubeconfig);
  const object = await cluster.get(Kinds.pod, { name: subject.name, namespace: subject.namespace ?? 'default' });
  return object && podSchema.parse(object);
}

/** Undefined for a pod that Joiner should find a node for. */
function whyNoNodeIsWanted(pod: Pod): string | undefined {
  const standing = standingOf(pod);
  if (standing === undefined) return 'It has finished or is being deleted, and needs no node.';
  if (pod.spec.nodeName) return `It is bound to node ${pod.spec.nodeName}, so it waits for no node.`;
  if (standing === 'aside') return `The scheduler is preempting pods on ${pod.status?.nominatedNodeName} for it.`;
  return ownerOf(pod.metadata).role === 'workload' ? undefined : 'It belongs to one node, so none is bought for it.';
}

function whyUnplanned(pod: Pod, name: string, { view }: Records): string {
  const skipped = view?.skipped?.find((object) => object.kind === Kinds.pod.kind && object.name === name);
  if (skipped) return `It is pending, and Joiner cannot read it: ${skipped.problem}`;
  if (standingOf(pod) === 'untried') return 'It is pending, and Joiner acts only once the scheduler has refused it.';
  return 'It is pending, and no plan covers it yet. If that lasts over a minute, run joiner doctor.';
}

export function explainPod(pod: Pod, records: Records): PodsExplanation {
  const { workload } = ownerOf(pod.metadata);
  const name = `${pod.metadata.namespace ?? 'default'}/${pod.metadata.name}`;
  const about = { kind: 'pod' as const, name, workload, node: pod.spec.nodeName };
  const settled = whyNoNodeIsWanted(pod);
  if (settled) return { ...about, state: settled, ...NO_WAIT };
  const key = schedulingKey(pod);
  const shapes = records.view && shapesOf(workload, records).filter((shape) => schedulingKey(shape) === key);
  const wait = waitOf(workload, records, shapes);
  return { ...about, state: wait.waiting.length > 0 ? 'It is pending.' : whyUnplanned(pod, name, records), ...wait };
}

/** The workloads with the subject's name. With `orOwner`, else the one whose pods would have such a name. */
export function findWorkloads({ namespace, name }: Subject, { view, plan }: Records, orOwner: boolean): string[] {
  const all = [...Object.values(view?.shapes ?? {}), ...(plan?.waiting ?? [])].map(({ workload }) => workload);
  const near = [...new Set(all)].filter((workload) => namespace === undefined || workload.startsWith(`${namespace}/`));
  const own = (workload: string): string => workload.slice(workload.indexOf('/') + 1);
  const fitting = near.filter(
    (workload) => name === own(workload) || (orOwner && name.startsWith(`${own(workload)}-`)),
  );
  const longest = fitting.reduce((most, workload) => Math.max(most, own(workload).length), 0);
  return fitting.filter((workload) => own(workload).length === longest);
}

export function explainWorkload(workload: string, records: Records): PodsExplanation {
  const { view } = records;
  const ids = shapesOf(workload, records).map(({ id }) => id);
  const total = (countOfShape: (id: string) => number): number => ids.reduce((sum, id) => sum + countOfShape(id), 0);
  const bound = total((id) => view?.nodes.reduce((sum, { pods }) => sum + (pods[id] ?? 0), 0) ?? 0);
  const pending = total((id) => view?.pending[id]?.count ?? 0);
  const state = view ? `${countOf(bound, 'pod')} on nodes, and ${pending} pending.` : 'The last plan names it.';
  return { kind: 'workload', name: workload, workload, state, ...waitOf(workload, records) };
}
