import { z } from 'zod';
import type { World } from '../../local/world.ts';
import { durationSchema, parseDuration } from '../../shared/api/duration.ts';
import type { Clock } from '../../shared/base/clock.ts';
import { InputError } from '../../shared/base/errors.ts';
import { conform } from '../input/conform.ts';
import { readDocuments } from '../input/read-documents.ts';

const MAX_REPLICAS = 1_000_000;
const timeSchema = durationSchema.transform(parseDuration);
const vcpusSchema = z.int().nonnegative();

const outageSchema = z
  .strictObject({
    zone: z
      .string()
      .regex(/^([a-z0-9]+-)?\d$/i, 'must be a zone such as 1 or westeurope-1')
      .optional(),
    size: z.string().min(1).optional(),
    capacityType: z.enum(['on-demand', 'spot']).optional(),
    error: z
      .enum([
        'ZonalAllocationFailed',
        'AllocationFailed',
        'SkuNotAvailable',
        'OverconstrainedZonalAllocationRequest',
        'OverconstrainedAllocationRequest',
      ])
      .optional(),
    from: timeSchema.optional(),
    until: timeSchema.optional(),
  })
  .refine(({ from = 0, until }) => until === undefined || until > from, {
    path: ['until'],
    error: 'must come after from',
  });

const scenarioSchema = z.strictObject({
  outages: z.array(outageSchema).default([]),
  quota: z
    .strictObject({ regional: vcpusSchema, spot: vcpusSchema, families: z.record(z.string(), vcpusSchema) })
    .partial()
    .optional(),
  ceilings: z.strictObject({ vcpus: z.int().positive(), hourlyCost: z.number().positive() }).partial().default({}),
  steps: z
    .array(
      z.strictObject({
        at: timeSchema,
        scale: z.string().regex(/^([^/]+\/)?[^/]+$/, 'must be a workload, as name or namespace/name'),
        replicas: z.int().min(0).max(MAX_REPLICAS),
      }),
    )
    .default([]),
});
export type Scenario = z.infer<typeof scenarioSchema>;
export type Step = Scenario['steps'][number];

export async function readScenario(path: string | undefined): Promise<Scenario> {
  const [source, second] = path === undefined ? [] : await readDocuments(path);
  if (second) throw new InputError(`${path}: a scenario is one document, and this file has several`);
  if (path === undefined) return scenarioSchema.parse({});
  if (!source) throw new InputError(`${path}: the scenario is empty`);
  const problems: string[] = [];
  const scenario = conform(scenarioSchema, source, problems);
  if (!scenario) throw new InputError(problems);
  return scenario;
}

export function settingsOf({ ceilings }: Scenario): Record<string, string> {
  return { MAX_VCPUS: String(ceilings.vcpus ?? ''), MAX_HOURLY_COST: String(ceilings.hourlyCost ?? '') };
}

/** When, from the start, the scenario changes something for the last time. */
export function lengthOf({ outages, steps }: Scenario): number {
  return Math.max(0, ...outages.map(({ from = 0, until = 0 }) => Math.max(from, until)), ...steps.map(({ at }) => at));
}

export function workloadOf({ scale }: Step): { namespace: string; name: string } {
  const [name = '', namespace = 'default'] = scale.split('/').reverse();
  return { namespace, name };
}

/** Sets the scenario going, from now. */
export function playScenario(scenario: Scenario, world: World, clock: Clock, takeStep: (step: Step) => void): void {
  const start = clock.now();
  const at = (time: number, act: () => unknown): unknown => (time === 0 ? act() : clock.sleep(time).then(act));
  if (scenario.quota) world.azure.setQuota(scenario.quota);
  for (const { from = 0, until, error, ...scope } of scenario.outages) {
    const isOnePriority = scope.capacityType !== undefined;
    const inZone = isOnePriority ? 'OverconstrainedZonalAllocationRequest' : 'ZonalAllocationFailed';
    const inRegion = isOnePriority ? 'OverconstrainedAllocationRequest' : 'AllocationFailed';
    const code = error ?? (scope.zone ? inZone : inRegion);
    const refusal = {
      ...scope,
      code,
      async: code !== 'SkuNotAvailable',
      until: until === undefined ? undefined : start + until,
    };
    at(from, () => world.azure.refuse(refusal));
  }
  for (const step of scenario.steps) at(step.at, () => takeStep(step));
}
