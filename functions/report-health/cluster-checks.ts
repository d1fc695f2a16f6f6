import { Kinds } from '../../shared/api/kinds.ts';
import { CLASS_KINDS, classKey, classRefOf } from '../../shared/api/node-class.ts';
import type { Services } from '../../shared/services/services.ts';
import { type Finding, failed, ok, skipped, warning } from '../../shared/telemetry/health.ts';
import type { Stored } from './stored.ts';

const OWN_KINDS = [Kinds.nodePool, Kinds.nodeClaim, Kinds.nodeOverlay, Kinds.commitment, ...CLASS_KINDS];

export async function checkApiServer({
  kubernetes,
  discovery,
}: Pick<Services, 'discovery' | 'kubernetes'>): Promise<Finding> {
  const [version, { endpoint }] = await Promise.all([kubernetes.serverVersion(), discovery.settings()]);
  return ok(`The functions reach Kubernetes ${version} at ${endpoint}.`);
}

export async function checkCrds({ kubernetes, options }: Pick<Services, 'kubernetes' | 'options'>): Promise<Finding> {
  const missing: string[] = [];
  for (const { group, plural, version } of OWN_KINDS) {
    if (!(await kubernetes.servedVersions(group, plural)).includes(version))
      missing.push(`${plural}.${group}/${version}`);
  }
  if (missing.length === 0) return ok(`All ${OWN_KINDS.length} kinds are served.`);
  // Beside a running Karpenter, deploy leaves out the kinds that Karpenter lacks, such as NodeOverlay.
  const isLeftOut = options.mode === 'observe' && missing.every((name) => name.startsWith('nodeoverlays.'));
  return (isLeftOut ? warning : failed)(
    `The cluster does not serve ${missing.join(', ')}.`,
    "Run joiner deploy again, once no other autoscaler runs. It never replaces Karpenter's own CRDs: upgrade those.",
  );
}

export function checkClasses({ resolved }: Stored): Finding {
  if (resolved.length === 0)
    return warning('No node class has been resolved.', 'Apply an AKSNodeClass or a VMNodeClass.');
  const described = resolved.map(({ nodeClass, notReady, images }) => ({
    key: classKey(classRefOf(nodeClass)),
    problem: notReady ?? (images.length === 0 ? 'it has no image' : undefined),
  }));
  const problems = described.flatMap(({ key, problem }) => (problem ? `${key} is not ready: ${problem}` : []));
  if (problems.length === 0) return ok(`Ready, with images: ${described.map(({ key }) => key).join(', ')}.`);
  return failed(problems.join('\n'), 'Correct each class. kubectl describe shows its conditions.');
}

export function checkPools({ view, classes }: Stored): Finding {
  if (!view) return skipped('The forwarder has sent nothing.');
  const known = new Set(classes.map((nodeClass) => classKey(classRefOf(nodeClass))));
  const problems = [
    ...view.pools.flatMap(({ metadata, spec }) => {
      const key = classKey(spec.template.spec.nodeClassRef);
      return known.has(key) ? [] : `Pool ${metadata.name} names ${key}, which does not exist or is not resolved yet.`;
    }),
    ...(view.skipped ?? []).map(({ kind, name, problem }) => `${kind} ${name} cannot be read: ${problem}`),
  ];
  if (problems.length > 0) return failed(problems.join('\n'), 'Correct each object. joiner plan -f checks a manifest.');
  if (view.pools.length === 0) return warning('There is no NodePool, so no node is bought.', 'Apply a NodePool.');
  return ok(`Each has its class: ${view.pools.map(({ metadata }) => metadata.name).join(', ')}.`);
}
