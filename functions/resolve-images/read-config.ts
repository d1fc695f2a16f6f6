import { apiVersionOf, Kinds, type ResourceKind } from '../../shared/api/kinds.ts';
import { CLASS_KINDS } from '../../shared/api/node-class.ts';
import { type KubeObject, type Kubernetes, listAll } from '../../shared/ports/kubernetes.ts';

export interface Listed {
  /** In the version that the cluster serves. */
  kind: ResourceKind;
  object: KubeObject;
}

export interface Config {
  classes: Listed[];
  pools: Listed[];
  overlays: Listed[];
  serverVersion: string;
}

/** A cluster need not have every kind installed. */
async function listIfServed(kubernetes: Kubernetes, wanted: ResourceKind): Promise<Listed[]> {
  const served = await kubernetes.servedVersions(wanted.group, wanted.plural);
  const version = served.includes(wanted.version) ? wanted.version : served[0];
  if (version === undefined) return [];
  const kind = { ...wanted, version };
  const objects = await listAll(kubernetes, kind);
  return objects.map((object) => ({ kind, object: { ...object, apiVersion: apiVersionOf(kind), kind: kind.kind } }));
}

export async function readConfig(kubernetes: Kubernetes): Promise<Config> {
  const [serverVersion, pools, overlays, ...classes] = await Promise.all([
    kubernetes.serverVersion(),
    listIfServed(kubernetes, Kinds.nodePool),
    listIfServed(kubernetes, Kinds.nodeOverlay),
    ...CLASS_KINDS.map((kind) => listIfServed(kubernetes, kind)),
  ]);
  return { serverVersion, pools, overlays, classes: classes.flat() };
}
