// A pool at its limit loses a node before it buys the next. What room there is goes first to the services that would
// otherwise go down with that node.
import type { ClusterView, NodeView } from '../model/cluster-view.ts';
import type { PodShape } from '../model/pod-shape.ts';
import type { Plan } from '../planner/types.ts';
import { canSurge, tieOf } from './overlap.ts';
import { podCountOf, servedOnlyBy } from './pod-blocks.ts';
import type { Simulator, Source } from './simulate.ts';

export interface Rescue {
  /** Room for one pod of each such service, as far as it goes. */
  placements: Plan['placements'];
  /** A workload with several replicas that has none. */
  stranded?: string;
}

export function planRescue(node: NodeView, source: Source, simulator: Simulator, view: ClusterView): Rescue {
  const isReplicated = ({ workload }: PodShape): boolean => {
    const { ready, unready } = podCountOf(workload, view);
    return ready + unready > 1;
  };
  const planFor = (shapes: readonly PodShape[]): Plan => {
    const demand = Object.fromEntries(shapes.map(({ id, successor = id }) => [successor, 1]));
    return simulator.without([source], { pools: [], demand });
  };
  // A lone pod that cannot overlap restarts wherever it goes.
  const served = servedOnlyBy(node, view).filter((shape) => isReplicated(shape) || canSurge(shape, view));
  // Nor can one of the pods that are tied together go ahead.
  const tied = served.find((shape) => tieOf(shape, view))?.workload;
  const endangered = served.filter((shape) => !tieOf(shape, view));
  if (endangered.length === 0) return { placements: {}, stranded: tied };
  const forAll = planFor(endangered);
  const [first] = forAll.unplaced.filter(({ shape }) => view.shapes[shape] && isReplicated(view.shapes[shape]));
  const { placements, unplaced } = first ? planFor(endangered.filter(isReplicated)) : { ...forAll, unplaced: [] };
  return { placements, stranded: view.shapes[unplaced[0]?.shape ?? '']?.workload ?? tied };
}
