import { AsyncResource } from 'node:async_hooks';
import pLimit from 'p-limit';

/**
 * A joining node changes several times in a second, and invocations that took it together would only defeat each
 * other's writes. So `work` runs once at a time for a name, and all who ask before a run starts share that run.
 */
export function oneAtATime(work: (name: string) => Promise<void>, width: number): (name: string) => Promise<void> {
  const limit = pLimit(width);
  const unstarted = new Map<string, Promise<void>>();
  const last = new Map<string, Promise<void>>();
  return (name) => {
    const shared = unstarted.get(name);
    if (shared) return shared;
    // Bound, so that its log lines and messages carry the trace of the invocation that asked.
    const start = AsyncResource.bind(() => {
      unstarted.delete(name);
      return work(name);
    });
    const enqueue = (): Promise<void> => limit(start);
    const run: Promise<void> = (last.get(name) ?? Promise.resolve()).then(enqueue, enqueue).finally(() => {
      if (last.get(name) === run) last.delete(name);
    });
    unstarted.set(name, run);
    last.set(name, run);
    return run;
  };
}
