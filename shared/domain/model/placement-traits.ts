import { Label } from '../../api/labels.ts';
import type { PodAffinityTerm, PodShape } from './pod-shape.ts';

/** What, besides room, decides where a pod may run. */
export interface PlacementTraits {
  /** Another size or zone than the planned one might not suit it. */
  dependsOnPlace: boolean;
  /** Its rules count other pods. */
  looksAtOtherPods: boolean;
  /** What runs on other nodes can hold it back. */
  looksBeyondItsNode: boolean;
}

type Reach = 'nothing' | 'node labels' | 'other pods' | 'other nodes';

function reachOfRules(rules: readonly { topologyKey: string }[], required: typeof rules): Reach {
  if (required.some(({ topologyKey }) => topologyKey !== Label.hostname)) return 'other nodes';
  return rules.length > 0 ? 'other pods' : 'nothing';
}

const isRequired = ({ weight }: PodAffinityTerm): boolean => weight === undefined;

/** How far each field looks. A new field does not compile until it is listed. */
const REACH: Record<keyof PodShape, ((shape: PodShape) => Reach) | undefined> = {
  id: undefined,
  namespace: undefined,
  workload: undefined,
  role: undefined,
  uncontrolled: undefined,
  customOwner: undefined,
  hasDefaultSpread: undefined,
  finishes: undefined,
  safeToEvict: undefined,
  successor: undefined,
  scheduler: undefined,
  gang: undefined,
  placeholder: undefined,
  labels: undefined,
  requests: undefined,
  priority: undefined,
  deletionCost: undefined,
  preferredNodeTerms: undefined,
  tolerations: undefined,
  hostPorts: undefined,
  disks: undefined,
  blocked: undefined,
  nodeSelector: ({ nodeSelector = {} }) => (Object.keys(nodeSelector).length > 0 ? 'node labels' : 'nothing'),
  nodeTerms: ({ nodeTerms }) => (nodeTerms?.length ? 'node labels' : 'nothing'),
  volumeTerms: ({ volumeTerms }) => (volumeTerms?.length ? 'node labels' : 'nothing'),
  gpus: ({ gpus }) => (gpus ? 'node labels' : 'nothing'),
  sharedClaims: ({ sharedClaims }) => (sharedClaims?.length ? 'other nodes' : 'nothing'),
  affinity: ({ affinity }) => (affinity?.length ? 'other nodes' : 'nothing'),
  antiAffinity: ({ antiAffinity = [] }) => reachOfRules(antiAffinity, antiAffinity.filter(isRequired)),
  spread: ({ spread = [] }) =>
    reachOfRules(
      spread,
      spread.filter(({ whenUnsatisfiable }) => whenUnsatisfiable === 'DoNotSchedule'),
    ),
};
const READERS = Object.values(REACH).filter((reader) => reader !== undefined);

export function placementTraits(shape: PodShape): PlacementTraits {
  const reaches = READERS.map((reachOf) => reachOf(shape));
  const looksBeyondItsNode = reaches.includes('other nodes');
  const looksAtOtherPods = looksBeyondItsNode || reaches.includes('other pods');
  return { dependsOnPlace: looksAtOtherPods || reaches.includes('node labels'), looksAtOtherPods, looksBeyondItsNode };
}
