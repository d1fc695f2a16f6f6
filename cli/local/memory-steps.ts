import type { MemoryCluster } from '../../local/cluster/memory-cluster.ts';
import type { KubeObject } from '../../shared/ports/kubernetes.ts';
import { titleOf } from '../input/object-set.ts';
import { withAssumedClasses } from './assumptions.ts';
import { asPatch, type ClusterStep } from './steps.ts';

/** Takes a scenario's steps on the cluster in memory. */
export class MemorySteps {
  readonly #cluster: MemoryCluster;
  readonly #applied = new Map<string, KubeObject>();

  constructor(cluster: MemoryCluster) {
    this.#cluster = cluster;
  }

  apply(objects: readonly KubeObject[]): void {
    const patches = withAssumedClasses(objects, [...this.#applied.values()]).map((object) => {
      const title = titleOf(object.kind ?? '', object.metadata);
      const last = this.#applied.get(title);
      this.#applied.set(title, object);
      return asPatch(object, last) as KubeObject;
    });
    this.#cluster.apply(patches);
  }

  async take(step: ClusterStep): Promise<void> {
    if (step.verb === 'apply') this.apply(step.objects);
    else if (step.verb === 'scale') this.#cluster.scale(step.ref.namespace, step.ref.name, step.replicas);
    else if (step.verb === 'resize') this.#cluster.resize(step.ref.namespace, step.ref.name, step.requests);
    else {
      this.#applied.delete(titleOf(step.kind.kind, step.ref));
      await this.#cluster.api.delete(step.kind, step.ref);
    }
  }
}
