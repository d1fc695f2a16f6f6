import { Label } from '../../api/labels.ts';
import type { Labels, Selector } from '../model/pod-shape.ts';

/** Labels that tell replicas apart. Keeping them would give every pod a shape of its own. */
export const PER_POD_LABELS: ReadonlySet<string> = new Set([
  'statefulset.kubernetes.io/pod-name',
  'apps.kubernetes.io/pod-index',
  'batch.kubernetes.io/job-completion-index',
  'training.kubeflow.org/replica-index',
  'leaderworkerset.sigs.k8s.io/worker-index',
  'spark-exec-id',
  // Copied from the node when the pod is bound.
  Label.zone,
  Label.region,
]);

export function sharedLabels(labels: Labels): Labels {
  return Object.fromEntries(Object.entries(labels).filter(([key]) => !PER_POD_LABELS.has(key)));
}

/** The per-pod labels on which the answer of some selector has depended. */
export class SelectedLabels {
  /** `key=value` for a value that a selector names, and `key` where it tests for presence. */
  readonly #selected = new Set<string>();

  /** True when the selector needs a label that none before it did. */
  note(selector: Selector | undefined): boolean {
    const before = this.#selected.size;
    for (const { key, values } of selector ?? []) {
      if (!PER_POD_LABELS.has(key)) continue;
      for (const entry of values?.map((value) => `${key}=${value}`) ?? [key]) this.#selected.add(entry);
    }
    return this.#selected.size > before;
  }

  pick(labels: Labels | undefined): Labels | undefined {
    if (!labels || this.#selected.size === 0) return undefined;
    const needed = Object.entries(labels).filter(
      ([key, value]) => this.#selected.has(key) || this.#selected.has(`${key}=${value}`),
    );
    return needed.length > 0 ? Object.fromEntries(needed) : undefined;
  }
}
