import { hasTaint, isNodeReady, type Node } from '../../../shared/api/core/node.ts';
import { TaintKey } from '../../../shared/api/labels.ts';
import { fromProviderId } from '../../../shared/base/resource-id.ts';
import { MINUTE, SECOND } from '../../../shared/base/time.ts';
import type { Instance } from '../../../shared/ports/arm.ts';
import type { Services } from '../../../shared/services/services.ts';
import { isUnmanaged } from './arm-facts.ts';
import { PlatformLabel } from './facts.ts';

type VmState = 'running' | 'stopped' | 'gone';

export interface Lifecycle {
  /** Absent when nobody was asked. */
  vm?: VmState;
  checkAgainAt?: number;
}

/** ARM can lag behind a VM that has only just registered. */
const GRACE_PERIOD = 30 * SECOND;

/** After this long in trouble, a node is left to the slow timer. */
const CLOSE_WATCH = 15 * MINUTE;

const STOPPED = new Set(['stopped', 'deallocated', 'deallocating']);

/** On a fixed grid, so that checks which several events ask for are the same check. */
export function nextCheck(now: number, troubleBegan: string | null | undefined, every: number): number | undefined {
  if (now - Date.parse(troubleBegan ?? '') > CLOSE_WATCH) return undefined;
  return (Math.floor(now / every) + 1) * every;
}

function stateOf(instance: Instance | undefined): VmState {
  if (!instance) return 'gone';
  return instance.provisioningState === 'Succeeded' && STOPPED.has(instance.powerState ?? '') ? 'stopped' : 'running';
}

/** Talos's rule, since nothing here can ask GCP. A machine that has vanished is `unreachable`, not `not-ready`. */
function isPreemptedOnGcp(node: Node): boolean {
  const labels = node.metadata.labels ?? {};
  const isDown = node.spec.taints.some(
    ({ key, effect }) => effect === 'NoExecute' && (key === TaintKey.notReady || key === TaintKey.unreachable),
  );
  return isDown && labels[PlatformLabel.platform] === 'gcp' && labels[PlatformLabel.lifecycle] === 'spot';
}

/** Asks the cloud about a node that is not Ready. An error is thrown, and never taken for an answer. */
export async function observeLifecycle(
  { machines, clock }: Pick<Services, 'machines' | 'clock'>,
  node: Node,
  ownId?: string,
): Promise<Lifecycle> {
  const { providerID = '' } = node.spec;
  if (isNodeReady(node) || hasTaint(node.spec, TaintKey.uninitialized) || !(ownId || providerID)) return {};
  const graceEnds = Date.parse(node.metadata.creationTimestamp ?? '') + GRACE_PERIOD;
  if (Number.isNaN(graceEnds)) return {};
  if (clock.now() < graceEnds) return { checkAgainAt: graceEnds };

  const id = ownId ?? fromProviderId(providerID);
  if (id === undefined) return isPreemptedOnGcp(node) ? { vm: 'gone' } : {};
  if (!ownId && isUnmanaged(node)) return {};
  const vm = stateOf(await machines.getInstance(id));
  if (vm === 'gone') return { vm };
  // No event tells of a VM that stops or vanishes after its node has already gone quiet.
  const since = node.status.conditions.find(({ type }) => type === 'Ready')?.lastTransitionTime;
  return { vm, checkAgainAt: nextCheck(clock.now(), since ?? node.metadata.creationTimestamp, MINUTE) };
}
