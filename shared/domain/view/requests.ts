import type { Container, PodSpec, PodStatus } from '../../api/core/pod.ts';
import { toResources } from '../../api/quantity.ts';
import { addAmounts, amountsBeyond, maxAmounts, type Resources } from '../model/resources.ts';

export function isSidecar(container: Container): boolean {
  return container.restartPolicy === 'Always';
}

/** The API server copies a limit to a missing request on pods, but not on templates. */
function specified(container: Container): Resources {
  return toResources({ ...container.resources?.limits, ...container.resources?.requests });
}

/** During a resize a container holds the larger of its old and new sizes, unless the new one was refused. */
function held(container: Container, status: PodStatus | undefined): Resources {
  const statuses = [...(status?.containerStatuses ?? []), ...(status?.initContainerStatuses ?? [])];
  const running = statuses.find(({ name }) => name === container.name);
  if (!running?.resources) return specified(container);
  const actual = maxAmounts(toResources(running.resources.requests), toResources(running.allocatedResources));
  const refused = status?.conditions?.some(
    ({ type, reason }) => type === 'PodResizePending' && reason === 'Infeasible',
  );
  return refused ? actual : maxAmounts(specified(container), actual);
}

function containerRequests(spec: PodSpec, status: PodStatus | undefined): Resources {
  let running: Resources = {};
  let initPeak: Resources = {};
  for (const container of spec.initContainers ?? []) {
    if (isSidecar(container)) running = addAmounts(running, held(container, status));
    else initPeak = maxAmounts(initPeak, addAmounts(running, specified(container)));
  }
  for (const container of spec.containers) running = addAmounts(running, held(container, status));
  return maxAmounts(running, initPeak);
}

function podLevelRequests(spec: PodSpec, ofContainers: Resources): Resources {
  const limits = Object.entries(toResources(spec.resources?.limits)).filter(
    ([name]) => name.startsWith('hugepages-') || !Object.hasOwn(ofContainers, name),
  );
  return { ...Object.fromEntries(limits), ...toResources(spec.resources?.requests) };
}

/** What the scheduler sets aside for a pod. */
export function effectiveRequests(spec: PodSpec, status?: PodStatus): Resources {
  const ofContainers = containerRequests(spec, status);
  const total = addAmounts({ ...ofContainers, ...podLevelRequests(spec, ofContainers) }, toResources(spec.overhead));
  // A spread with an added field would give each pod's requests a hidden class of their own.
  return Object.assign(amountsBeyond(total, {}), { pods: 1 });
}

/** What the admission plugin ExtendedResourceToleration, which AKS turns on, gives a pod that asks for these. */
export function deviceTolerations(
  names: readonly string[],
): { key: string; operator: 'Exists'; effect: 'NoSchedule' }[] {
  return [...new Set(names)]
    .filter((name) => name.includes('/') && !name.includes('kubernetes.io/'))
    .map((key) => ({ key, operator: 'Exists', effect: 'NoSchedule' }));
}
