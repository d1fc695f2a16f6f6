import { z } from 'zod';
import { FOREIGN_KINDS } from '../api/foreign-kinds.ts';
import { apiVersionOf, type ResourceKind } from '../api/kinds.ts';
import { CLASS_KINDS, type NodeClass, nodeClassSchema } from '../api/node-class.ts';
import { messageOf } from '../base/errors.ts';
import type { ClusterView, SkippedObject } from '../domain/model/cluster-view.ts';
import { CUSTOM_VIEW_KINDS, VIEW_KINDS, ViewBuilder } from '../domain/view/view-builder.ts';
import type { KubeObject, Kubernetes } from '../ports/kubernetes.ts';

export interface ClusterReading {
  /** Its `skipped` names the node classes that failed their schema too. */
  view: ClusterView;
  /** Holds the cluster, for a caller that adds manifests and builds again. */
  builder: ViewBuilder;
  classes: NodeClass[];
}

/** The custom kind in a version that the cluster serves, ours if it can be. Undefined when it is not installed. */
export async function servedKind(kubernetes: Kubernetes, kind: ResourceKind): Promise<ResourceKind | undefined> {
  const versions = await kubernetes.servedVersions(kind.group, kind.plural);
  const version = versions.includes(kind.version) ? kind.version : versions[0];
  return version === undefined ? undefined : { ...kind, version };
}

async function* objectsOf(kubernetes: Kubernetes, kind: ResourceKind | undefined): AsyncIterable<KubeObject> {
  if (!kind) return;
  for await (const { items } of kubernetes.listPages(kind)) {
    for (const item of items) yield { ...item, apiVersion: apiVersionOf(kind), kind: kind.kind };
  }
}

/** Lists a live cluster once, and changes nothing. */
export async function readCluster(kubernetes: Kubernetes, now: number): Promise<ClusterReading> {
  const builder = new ViewBuilder();
  const custom = await Promise.all(CUSTOM_VIEW_KINDS.map((kind) => servedKind(kubernetes, kind)));
  for (const kind of [...custom.filter((served) => served !== undefined), ...VIEW_KINDS]) {
    for await (const object of objectsOf(kubernetes, kind)) builder.set(kind, object, now);
  }
  const classes: NodeClass[] = [];
  const skipped: SkippedObject[] = [];
  for (const kind of FOREIGN_KINDS) {
    try {
      for await (const object of objectsOf(kubernetes, await servedKind(kubernetes, kind)))
        builder.set(kind, object, now);
    } catch (error) {
      skipped.push({ kind: kind.kind, name: '*', problem: messageOf(error) });
    }
  }
  for (const kind of CLASS_KINDS) {
    for await (const object of objectsOf(kubernetes, await servedKind(kubernetes, kind))) {
      const parsed = nodeClassSchema.safeParse(object);
      if (parsed.success) classes.push(parsed.data);
      else skipped.push({ kind: kind.kind, name: object.metadata.name, problem: z.prettifyError(parsed.error) });
    }
  }
  const view = builder.build(now);
  return { view: { ...view, skipped: [...(view.skipped ?? []), ...skipped] }, builder, classes };
}
