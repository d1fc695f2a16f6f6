// KAITO writes a NodeClaim for each node of a Workspace, and runs one pod on each.
import { z } from 'zod';
import { optional } from '../../../shared/api/core/fields.ts';
import { apiVersionOf, Kinds } from '../../../shared/api/kinds.ts';
import { Label } from '../../../shared/api/labels.ts';
import type { KubeObject } from '../../../shared/ports/kubernetes.ts';
import { assumedClass } from '../assumed-pool.ts';
import { Limits } from '../limits.ts';
import type { Part } from './part.ts';
import { type Context, type PodSet, templateAt } from './pod-set.ts';

const TAINT = { key: 'sku', value: 'gpu', effect: 'NoSchedule' };
const CLASS_NAME = 'kaito';
const nodeCountSchema = optional(z.int().nonnegative().max(Limits.nodes, `is more than the limit of ${Limits.nodes}`));

function nodeCountOf(workspace: Part): number {
  const read = (path: string): number | undefined => workspace.at(path).read(nodeCountSchema);
  return read('status.targetNodeCount') || (read('resource.count') ?? 1);
}

export function workspaceNodes(workspace: Part, namespace: string, { name }: Context): KubeObject[] {
  const size = workspace.text('resource.instanceType');
  if (!size) return [];
  const labels = workspace.map('resource.labelSelector.matchLabels') as Record<string, string> | undefined;
  const { group, kind } = Kinds.aksNodeClass;
  const claims = Array.from({ length: nodeCountOf(workspace) }, (_, index) => ({
    apiVersion: apiVersionOf(Kinds.nodeClaim),
    kind: Kinds.nodeClaim.kind,
    metadata: { name: `${namespace}-${name}-${index}`, labels: { ...labels, [Label.nodePool]: CLASS_NAME } },
    spec: {
      nodeClassRef: { group, kind, name: CLASS_NAME },
      taints: [TAINT],
      requirements: [
        { key: Label.instanceType, operator: 'In', values: [size] },
        { key: Label.capacityType, operator: 'In', values: ['on-demand'] },
      ],
    },
  }));
  return [{ ...assumedClass(), metadata: { name: CLASS_NAME } }, ...claims];
}

/** A preset's pods are KAITO's own, and have their nodes to themselves. */
export function workspacePods(workspace: Part, context: Context): PodSet[] {
  const written = workspace.at('inference.template');
  if (!written.exists) {
    if (!workspace.text('resource.instanceType')) context.note('is left out, since it names no resource.instanceType');
    return [];
  }
  const { template, from } = templateAt(written);
  const spec = template && {
    ...template.spec,
    nodeSelector: { ...written.map('spec.nodeSelector'), ...workspace.map('resource.labelSelector.matchLabels') },
    tolerations: [written.raw('spec.tolerations') ?? [], TAINT].flat(),
  };
  return [{ count: nodeCountOf(workspace), from, template: spec && { ...template, spec } }];
}
