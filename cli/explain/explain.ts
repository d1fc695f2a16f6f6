import { InputError, LastingError, messageOf } from '../../shared/base/errors.ts';
import { toTimestamp } from '../../shared/base/time.ts';
import { FORWARDER_SILENCE } from '../../shared/telemetry/health.ts';
import type { Deployment } from '../deployment.ts';
import type { Unread } from '../status/sources.ts';
import { formatDuration, formatUnread } from '../status/words.ts';
import { explainNode, type NodeExplanation } from './explain-node.ts';
import { explainPod, explainWorkload, findPod, findWorkloads, type PodsExplanation } from './explain-pods.ts';
import { type Records, readRecords } from './records.ts';
import type { Subject, SubjectKind } from './subject.ts';

export type Explanation = (NodeExplanation | PodsExplanation) & { at: string; notes: string[]; unread: Unread[] };

const NOUNS: Record<SubjectKind, string> = {
  any: 'node, claim, pod or workload',
  namespaced: 'pod or workload',
  pod: 'pod',
  workload: 'workload with pods',
  node: 'node or claim',
};

interface Search {
  subject: Subject;
  records: Records;
  kubeconfig?: string;
  notes: string[];
}

async function findPods({ subject, records, kubeconfig, notes }: Search): Promise<PodsExplanation | undefined> {
  let isUnreachable = false;
  if (subject.kind !== 'workload') {
    try {
      const pod = await findPod(records.deployment, subject, kubeconfig);
      if (pod) return explainPod(pod, records);
      if (subject.kind === 'pod') return undefined;
    } catch (error) {
      // A file that was named and is wrong is the user's to mend. Having none at all is no error.
      if (error instanceof InputError && kubeconfig !== undefined) throw error;
      notes.push(`No pod could be looked up, so only workloads were searched: ${messageOf(error)}`);
      isUnreachable = true;
    }
  }
  const [workload, ...others] = findWorkloads(subject, records, isUnreachable);
  if (others.length > 0) throw new InputError(`Say which you mean: ${[workload, ...others].join(', ')}`);
  return workload === undefined ? undefined : explainWorkload(workload, records);
}

function notFound({ subject: { kind, namespace, name }, records, notes }: Search): Error {
  const { unread } = records.sources;
  if (unread.length > 0) return new LastingError('Unreadable', formatUnread(unread).trimEnd());
  const where = namespace && kind !== 'node' ? ` in namespace ${namespace}` : '';
  const hint = !namespace && (kind === 'any' || kind === 'pod') ? '. For a pod outside default, add -n' : '';
  return new InputError([`No ${NOUNS[kind]} is named ${name}${where}${hint}`, ...notes]);
}

function freshnessNotes({ view, deployment, sources }: Records): string[] {
  if (!view) return sources.unread.length > 0 ? [] : ['The forwarder has sent nothing yet. Run joiner doctor'];
  const age = deployment.clock.now() - view.takenAt;
  if (age <= FORWARDER_SILENCE) return [];
  return [`The forwarder has been silent for ${formatDuration(age)}, so nothing is being decided. Run joiner doctor`];
}

/** Changes nothing. A bare name is tried as a claim or node, then as a pod, then as a workload. */
export async function explain(deployment: Deployment, subject: Subject, kubeconfig?: string): Promise<Explanation> {
  const records = await readRecords(deployment);
  const search = { subject, records, kubeconfig, notes: freshnessNotes(records) };
  const node = subject.kind === 'any' || subject.kind === 'node' ? await explainNode(subject.name, records) : undefined;
  const found = node ?? (subject.kind === 'node' ? undefined : await findPods(search));
  if (!found) throw notFound(search);
  return { ...found, at: toTimestamp(deployment.clock.now()), notes: search.notes, unread: records.sources.unread };
}
