// Observe mode and `joiner pause`, enforced where calls leave the process, so that no caller can forget them.
import { Kinds } from '../api/kinds.ts';
import { LastingError, TransientError } from '../base/errors.ts';
import { MINUTE } from '../base/time.ts';
import type { Machines } from '../ports/arm.ts';
import type { Kubernetes } from '../ports/kubernetes.ts';
import { type ControlsAccess, readControls } from '../state/controls.ts';

/** Nothing was sent to Azure. */
export class LaunchesPaused extends TransientError {
  override readonly name = 'LaunchesPaused';
}

/** Any other method counts as a write, so one that is added later is guarded from the start. */
const READS = /^(get|list|watch$|serve[rd])/;

type Guard = (method: string, args: unknown[], write: () => Promise<unknown>) => Promise<unknown>;

function guardWrites<Port extends object>(port: Port, guard: Guard): Port {
  return new Proxy(port, {
    get(target, name) {
      const member: unknown = Reflect.get(target, name);
      if (typeof member !== 'function' || typeof name !== 'string') return member;
      if (READS.test(name)) return member.bind(target);
      return (...args: unknown[]) => guard(name, args, () => member.apply(target, args));
    },
  });
}

/** Refuses every write but the request for a snapshot, which is an annotation on the forwarder's own Lease. */
export function readOnly<Port extends Machines | Kubernetes>(port: Port): Port {
  return guardWrites(port, async (method, [kind], write) => {
    if (method === 'patch' && kind === Kinds.lease) return write();
    throw new LastingError('OnlyObserving', `Joiner only observes, and refused to call ${method}`);
  });
}

/** Creates nothing in Azure while launches are paused. */
export function withLaunchBrake(machines: Machines, state: ControlsAccess): Machines {
  return guardWrites(machines, async (method, _args, write) => {
    if (method.startsWith('create') && (await readControls(state)).launchesPaused)
      throw new LaunchesPaused('Launches are paused', { retryAfterMs: MINUTE });
    return write();
  });
}

/** Evicts nothing while disruption is paused. For `disrupt-nodes` only, since a drain that has begun goes on. */
export function withDisruptionBrake(kubernetes: Kubernetes, state: ControlsAccess): Kubernetes {
  return guardWrites(kubernetes, async (method, _args, write) => {
    if (method === 'evict' && (await readControls(state)).disruptionPaused) return 'blocked';
    return write();
  });
}
