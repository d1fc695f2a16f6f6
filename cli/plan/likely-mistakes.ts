import type { NodeOverlay } from '../../shared/api/node-overlay.ts';
import { nodeValueMeets } from '../../shared/domain/model/rules.ts';
import { offerLabel } from '../../shared/domain/planner/offers/offer.ts';
import type { PlanInput, PlanPool } from '../../shared/domain/planner/types.ts';
import { MIB } from '../input/limits.ts';

// Input that is valid, and almost never what was meant.

function matchesAnything({ spec }: NodeOverlay, pool: PlanPool): boolean {
  return pool.instanceTypes.some((type) =>
    type.offerings.some((offering) =>
      spec.requirements.every((rule) =>
        nodeValueMeets(rule, offerLabel({ pool, type, offering, custom: {} }, rule.key)),
      ),
    ),
  );
}

export function idleOverlays(overlays: readonly NodeOverlay[], pools: readonly PlanPool[]): string[] {
  return overlays
    .filter((overlay) => pools.length > 0 && !pools.some((pool) => matchesAnything(overlay, pool)))
    .map(({ metadata }) => `NodeOverlay ${metadata.name} matches no size of any pool, so it has no effect.`);
}

export function tinyMemoryRequests({ demand, shapes }: PlanInput): string[] {
  const workloads = Object.keys(demand).flatMap((id) => {
    const { workload = id, requests: { memory = 0 } = {} } = shapes[id] ?? {};
    return memory > 0 && memory < MIB ? workload : [];
  });
  return [...new Set(workloads)].map(
    (workload) => `The pods of ${workload} request less than 1 MiB of memory. Write 512Mi, say, and not 512m or 512.`,
  );
}
