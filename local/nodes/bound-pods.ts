import { Kinds } from '../../shared/api/kinds.ts';
import type { Clock } from '../../shared/base/clock.ts';
import { SECOND } from '../../shared/base/time.ts';
import type { Kubernetes } from '../../shared/ports/kubernetes.ts';
import { entryOf, type Pod } from '../cluster/objects.ts';

interface Settings {
  kubernetes: Kubernetes;
  clock: Clock;
  onPod(pod: Pod): void;
  onError(error: unknown): void;
}

/** The pods of every node, from one watch. */
export class BoundPods {
  private byNode = new Map<string, Map<string | undefined, Pod>>();

  constructor(private readonly settings: Settings) {}

  on(nodeName: string): Pod[] {
    return [...(this.byNode.get(nodeName)?.values() ?? [])];
  }

  /** Undefined once the pod is gone. */
  latest({ spec, metadata }: Pod): Pod | undefined {
    return this.byNode.get(spec.nodeName ?? '')?.get(metadata.uid);
  }

  async follow(signal: AbortSignal): Promise<void> {
    const { kubernetes, clock, onError } = this.settings;
    let version: string | undefined;
    while (!signal.aborted) {
      try {
        version ??= await this.list();
        for await (const event of kubernetes.watch(Kinds.pod, version, signal)) {
          if (event.type === 'EXPIRED') version = undefined;
          else if (event.type === 'BOOKMARK') version = event.resourceVersion;
          else {
            version = event.object.metadata.resourceVersion;
            this.note(event.object as Pod, event.type === 'DELETED');
          }
        }
        await clock.sleep(SECOND / 10, signal);
      } catch (error) {
        onError(error);
        await clock.sleep(SECOND, signal);
      }
    }
  }

  private async list(): Promise<string> {
    let version = '';
    this.byNode = new Map();
    for await (const page of this.settings.kubernetes.listPages(Kinds.pod, { fieldSelector: 'spec.nodeName!=' })) {
      version = page.resourceVersion;
      for (const pod of page.items) this.note(pod as Pod, false);
    }
    return version;
  }

  private note(pod: Pod, isGone: boolean): void {
    const { nodeName } = pod.spec;
    if (!nodeName) return;
    const pods = entryOf(this.byNode, nodeName, () => new Map());
    if (isGone) pods.delete(pod.metadata.uid);
    else pods.set(pod.metadata.uid, pod);
    if (pods.size === 0) this.byNode.delete(nodeName);
    if (!isGone) this.settings.onPod(pod);
  }
}
