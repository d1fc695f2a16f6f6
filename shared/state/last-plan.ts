import { z } from 'zod';
import { Collection, type StateAccess } from './collection.ts';

const lastPlanSchema = z.object({
  at: z.number(),
  /** Why nothing was bought, whatever the plan said: the brake, or observe mode. */
  withheld: z.string().optional(),
  pendingPods: z.number(),
  /** What the plan would buy, grouped. */
  purchases: z.array(z.object({ pool: z.string(), offering: z.string(), count: z.number(), pricePerHour: z.number() })),
  /** Why each workload's pods are waiting. */
  waiting: z.array(
    z.object({
      workload: z.string(),
      shape: z.string(),
      count: z.number(),
      outcome: z.enum(['node-on-its-way', 'fits-existing-node', 'unschedulable']),
      reason: z.string(),
    }),
  ),
});

/** The newest decision of `plan-nodes`, for `joiner status` and `joiner explain`. Nothing acts on it. */
export type LastPlan = z.infer<typeof lastPlanSchema>;

const KEY = 'latest';

function items(access: StateAccess): Collection<LastPlan> {
  return new Collection(access, { container: 'state', kind: 'last-plan', formatVersion: 1, schema: lastPlanSchema });
}

export async function readLastPlan(access: StateAccess): Promise<LastPlan | undefined> {
  return (await items(access).get(KEY))?.value;
}

export function writeLastPlan(access: StateAccess, plan: LastPlan): Promise<void> {
  return items(access).put(KEY, plan);
}
