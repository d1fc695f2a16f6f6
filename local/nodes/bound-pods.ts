import { entryOf, type Pod } from '../cluster/objects.ts';
import { followPods, type PodFollower } from '../follow-pods.ts';

interface Settings extends Omit<PodFollower, 'onChange'> {
  onPod(pod: Pod): void;
}

/** The pods of every node, from one watch. */
export class BoundPods {
  private readonly byNode = new Map<string, Map<string | undefined, Pod>>();

  constructor(private readonly settings: Settings) {}

  on(nodeName: string): Pod[] {
    return [...(this.byNode.get(nodeName)?.values() ?? [])];
  }

  /** Undefined once the pod is gone. */
  latest({ spec, metadata }: Pod): Pod | undefined {
    return this.byNode.get(spec.nodeName ?? '')?.get(metadata.uid);
  }

  follow(signal: AbortSignal): Promise<void> {
    return followPods({ ...this.settings, onChange: (pod, isGone) => this.note(pod, isGone) }, signal);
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
