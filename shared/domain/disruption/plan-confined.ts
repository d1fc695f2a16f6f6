// Plans a move so that both hold: the pods' rules once the old pods have gone, and their confinements until then.
import type { PodShape } from '../model/pod-shape.ts';
import { addAmounts, amountsBeyond, type ShapeCounts } from '../model/resources.ts';
import type { Plan, PlanInput } from '../planner/types.ts';
import { type Confinement, describeConfinement } from './confinement.ts';

export interface MovePlan extends Plan {
  /** Present when pods are unplaced only for these. */
  unmet?: Confinement[];
}

/** A volume's terms narrow a pod's nodes and its fallbacks, and unlike node affinity leave its spread's domains as they are. */
function standInFor({ shape, to }: Confinement): PodShape {
  return { ...shape, id: `${shape.id} confined`, volumeTerms: [...(shape.volumeTerms ?? []), [to]] };
}

/** `input` must be one whose pods can all be placed when they are free. */
export function planConfined(
  input: PlanInput,
  confinements: readonly Confinement[],
  plan: (input: PlanInput) => Plan,
): MovePlan {
  const shapes = { ...input.shapes };
  const realIds = new Map<string, string>();
  let { demand } = input;
  for (const confinement of confinements) {
    const [{ id }, standIn] = [confinement.shape, standInFor(confinement)];
    const count = Math.min(confinement.pods, demand[id] ?? 0);
    shapes[standIn.id] = standIn;
    realIds.set(standIn.id, id);
    demand = { [standIn.id]: count, ...amountsBeyond(demand, { [id]: count }) };
  }
  const planned = plan({ ...input, shapes, demand });
  const realOf = (id: string): string => realIds.get(id) ?? id;
  const real = (pods: ShapeCounts): ShapeCounts =>
    Object.entries(pods).reduce<ShapeCounts>((sum, [id, count]) => addAmounts(sum, { [realOf(id)]: count }), {});
  const stuck = new Set(planned.unplaced.map(({ shape }) => realOf(shape)).filter((id) => !shapes[id]?.placeholder));
  const own = confinements.filter(({ shape }) => stuck.has(shape.id));
  // A confined pod may have taken the room that another needed.
  const unmet = own.length > 0 ? own : [...confinements];
  return {
    ...planned,
    nodes: planned.nodes.map((node) => ({ ...node, pods: real(node.pods) })),
    placements: Object.fromEntries(Object.entries(planned.placements).map(([name, pods]) => [name, real(pods)])),
    unplaced: planned.unplaced.map((pods) => {
      const cause = own.find(({ shape }) => shape.id === realOf(pods.shape));
      return { ...pods, shape: realOf(pods.shape), reason: cause ? describeConfinement(cause) : pods.reason };
    }),
    relaxed: planned.relaxed && real(planned.relaxed),
    unmet: stuck.size > 0 ? unmet : undefined,
  };
}
