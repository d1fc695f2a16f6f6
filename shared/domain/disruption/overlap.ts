// Whether a pod and its successor can run at the same time, and which pods can only move together.
import { Label } from '../../api/labels.ts';
import { requiredTerms, termSelects } from '../binding/pod-rules.ts';
import type { ClusterView } from '../model/cluster-view.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { staysToTheEnd } from './drain-step.ts';

/** The topology keys over which it must join the pods that are like it, for as long as one of them runs. */
export function selfAffinityKeys(shape: PodShape, { namespaces }: ClusterView): string[] {
  const terms = requiredTerms(shape.affinity);
  // The scheduler counts only pods that match all of the terms.
  return terms.every((term) => termSelects(term, shape, namespaces)) ? terms.map(({ topologyKey }) => topologyKey) : [];
}

/** What ties it to the other pods on its node, so that no successor can run elsewhere until the last of them has gone. */
export function tieOf(shape: PodShape, view: ClusterView): string | undefined {
  const disk = shape.sharedClaims?.find(({ within }) => within === 'node');
  if (disk) return `volume claim ${disk.name}`;
  return selfAffinityKeys(shape, view).includes(Label.hostname) ? 'its pod affinity' : undefined;
}

/** A successor might have to wait for one of its volumes. */
export function holdsVolume({ disks, volumeTerms, sharedClaims = [] }: PodShape): boolean {
  return Boolean(disks || volumeTerms?.length) || sharedClaims.some(({ within }) => ['pod', 'node'].includes(within));
}

/** Whether its successor can start on another node while it still runs. `confinement.ts` says on which. */
export function canSurge(shape: PodShape, view: ClusterView): boolean {
  const isOfDeployment = Object.hasOwn(shape.labels, Label.podTemplateHash) && !shape.uncontrolled;
  const repelsAfar = requiredTerms(shape.antiAffinity).some(({ topologyKey }) => topologyKey !== Label.hostname);
  const isExclusive = holdsVolume(shape) || repelsAfar || tieOf(shape, view) !== undefined;
  return isOfDeployment && !isExclusive && !staysToTheEnd(shape) && !view.withoutSurge?.includes(shape.workload);
}
