import { Kinds } from '../shared/api/kinds.ts';
import type { Clock } from '../shared/base/clock.ts';
import { SECOND } from '../shared/base/time.ts';
import type { Kubernetes } from '../shared/ports/kubernetes.ts';
import type { Pod } from './cluster/objects.ts';

export interface PodFollower {
  kubernetes: Kubernetes;
  clock: Clock;
  onChange(pod: Pod, isGone: boolean): void;
  onError?(error: unknown): void;
}

/** Tells of every pod and of each change to it, until `signal` aborts. It lists again when the watch expires. */
export async function followPods(follower: PodFollower, signal: AbortSignal): Promise<void> {
  const { kubernetes, clock, onChange, onError } = follower;
  const known = new Map<string | undefined, Pod>();
  const note = (pod: Pod, isGone: boolean): void => {
    if (isGone) known.delete(pod.metadata.uid);
    else known.set(pod.metadata.uid, pod);
    onChange(pod, isGone);
  };
  const list = async (): Promise<string> => {
    let version = '';
    const missing = new Map(known);
    for await (const page of kubernetes.listPages(Kinds.pod)) {
      version = page.resourceVersion;
      for (const pod of page.items) {
        missing.delete(pod.metadata.uid);
        note(pod as Pod, false);
      }
    }
    for (const pod of missing.values()) note(pod, true);
    return version;
  };

  let version: string | undefined;
  while (!signal.aborted) {
    try {
      version ??= await list();
      for await (const event of kubernetes.watch(Kinds.pod, version, signal)) {
        if (event.type === 'EXPIRED') version = undefined;
        else if (event.type === 'BOOKMARK') version = event.resourceVersion;
        else {
          version = event.object.metadata.resourceVersion;
          note(event.object as Pod, event.type === 'DELETED');
        }
      }
      await clock.sleep(SECOND / 10, signal);
    } catch (error) {
      onError?.(error);
      await clock.sleep(SECOND, signal);
    }
  }
}
