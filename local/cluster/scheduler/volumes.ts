import { Kinds } from '../../../shared/api/kinds.ts';
import { Label } from '../../../shared/api/labels.ts';
import type { Labels, PodShape, Selector, SharedClaim } from '../../../shared/domain/model/pod-shape.ts';
import { labelOf } from '../../../shared/domain/model/rules.ts';
import type { Store } from '../api/store.ts';
import type { ClaimSpec, NodeTerm, Pod, Stored } from '../objects.ts';

export const DISK_DRIVER = 'disk.csi.azure.com';

type Claim = Stored<ClaimSpec>;
type Volume = Stored<{ csi?: { driver: string }; nodeAffinity?: { required?: { nodeSelectorTerms: NodeTerm[] } } }>;
type StorageClass = Stored & {
  provisioner?: string;
  volumeBindingMode?: string;
  allowedTopologies?: { matchLabelExpressions: { key: string; values: string[] }[] }[];
};

export function claimNamesOf({ metadata, spec }: Pod): string[] {
  return (spec.volumes ?? []).flatMap(({ name, persistentVolumeClaim, ephemeral }) =>
    ephemeral ? [`${metadata.name}-${name}`] : (persistentVolumeClaim?.claimName ?? []),
  );
}

function claimsOf(store: Store, pod: Pod): (Claim | undefined)[] {
  const { namespace } = pod.metadata;
  return claimNamesOf(pod).map((name) => store.get<Claim>(Kinds.persistentVolumeClaim, { name, namespace }));
}

function classOf(store: Store, { spec }: Claim): StorageClass | undefined {
  if (spec.storageClassName !== undefined) return store.get(Kinds.storageClass, { name: spec.storageClassName });
  const classes = store.list<StorageClass>(Kinds.storageClass);
  return classes.find(
    ({ metadata }) => metadata.annotations?.['storageclass.kubernetes.io/is-default-class'] === 'true',
  );
}

/** Undefined when the claim is neither bound nor waiting for its first consumer. */
function storageOf(store: Store, claim: Claim): { terms: Selector[]; driver?: string } | undefined {
  if (claim.spec.volumeName) {
    const spec = store.get<Volume>(Kinds.persistentVolume, { name: claim.spec.volumeName })?.spec;
    const terms = spec?.nodeAffinity?.required?.nodeSelectorTerms.map((term) => term.matchExpressions ?? []) ?? [];
    return spec && { terms, driver: spec.csi?.driver };
  }
  const storageClass = classOf(store, claim);
  if (storageClass?.volumeBindingMode !== 'WaitForFirstConsumer') return undefined;
  const terms = (storageClass.allowedTopologies ?? []).map(({ matchLabelExpressions }) =>
    matchLabelExpressions.map((expression) => ({ ...expression, operator: 'In' as const })),
  );
  return { terms, driver: storageClass.provisioner };
}

export function volumeNeedsOf(
  store: Store,
  pod: Pod,
): Pick<PodShape, 'volumeTerms' | 'disks' | 'sharedClaims' | 'blocked'> {
  const needs = { volumeTerms: [] as Selector[][], disks: 0, sharedClaims: [] as SharedClaim[] };
  for (const claim of claimsOf(store, pod)) {
    const storage = claim && storageOf(store, claim);
    if (!storage) return { blocked: 'pod has missing or unbound immediate PersistentVolumeClaims' };
    const { namespace, name } = claim.metadata;
    const disk = storage.driver === DISK_DRIVER;
    needs.volumeTerms.push(storage.terms);
    // Leaving out the names of claims that were made for one pod keeps replicas in one group.
    if (name.endsWith(`-${pod.metadata.name}`) || name.startsWith(`${pod.metadata.name}-`)) needs.disks += Number(disk);
    else {
      const within = claim.spec.accessModes?.includes('ReadWriteOncePod') ? 'pod' : 'cluster';
      needs.sharedClaims.push({ name: `${namespace}/${name}`, within, disk });
    }
  }
  return needs;
}

/** Plays the provisioner: a disk is made in the zone of its first consumer, and stays there. */
export function provisionVolumes(store: Store, pod: Pod, nodeLabels: Labels): void {
  for (const claim of claimsOf(store, pod)) {
    if (!claim || claim.spec.volumeName) continue;
    const name = `pvc-${claim.metadata.uid}`;
    const driver = classOf(store, claim)?.provisioner ?? '';
    const key = [Label.diskZone, Label.zone].find((candidate) => labelOf(nodeLabels, candidate) !== undefined);
    const nodeSelectorTerms = key && [{ matchExpressions: [{ key, operator: 'In', values: [nodeLabels[key]] }] }];
    const affinity = driver === DISK_DRIVER &&
      nodeSelectorTerms && { nodeAffinity: { required: { nodeSelectorTerms } } };
    const spec = { csi: { driver, volumeHandle: name }, ...affinity };
    const status = { phase: 'Bound' };
    store.insert(Kinds.persistentVolume, {
      apiVersion: 'v1',
      kind: 'PersistentVolume',
      metadata: { name },
      spec,
      status,
    });
    store.merge(Kinds.persistentVolumeClaim, claim, { spec: { volumeName: name }, status });
  }
}
