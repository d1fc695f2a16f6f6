import { z } from 'zod';
import type { World } from '../../local/world.ts';
import { durationSchema, parseDuration } from '../../shared/api/duration.ts';
import { resourceListSchema } from '../../shared/api/quantity.ts';
import type { Clock } from '../../shared/base/clock.ts';
import { InputError } from '../../shared/base/errors.ts';
import { DAY } from '../../shared/base/time.ts';
import { capacityTypeSchema } from '../../shared/domain/model/capacity-types.ts';
import { conform } from '../input/conform.ts';
import { readDocuments } from '../input/read-documents.ts';
import { partOf, type Source } from '../input/source.ts';

const MAX_REPLICAS = 1_000_000;
const LONGEST_RUN = 365 * DAY;
const timeSchema = durationSchema.transform(parseDuration);
const vcpusSchema = z.int().nonnegative();

const outageSchema = z
  .strictObject({
    zone: z
      .string()
      .regex(/^([a-z0-9]+-)?\d$/i, 'must be a zone such as 1 or westeurope-1')
      .optional(),
    size: z.string().min(1).optional(),
    capacityType: capacityTypeSchema.optional(),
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

const workloadSchema = z.string().regex(/^([^/]+\/)?[^/]+$/, 'must be a workload, as name or namespace/name');
const VERBS = ['scale', 'apply', 'delete', 'resize', 'deny', 'grant'] as const;
const ARGUMENTS = [
  ['scale', 'replicas'],
  ['resize', 'requests'],
] as const;

const stepSchema = z
  .strictObject({
    at: timeSchema,
    scale: workloadSchema.optional(),
    replicas: z.int().min(0).max(MAX_REPLICAS).optional(),
    apply: z
      .unknown()
      .refine(
        (given) => typeof given === 'object' || (typeof given === 'string' && given !== ''),
        'must be an object, or the path of a file',
      )
      .optional(),
    delete: z
      .string()
      .regex(/^[^/]+(\/[^/]+){1,2}$/, 'must be Kind/name or Kind/namespace/name')
      .optional(),
    resize: workloadSchema.optional(),
    requests: resourceListSchema.optional(),
    deny: z.string().optional(),
    grant: z.string().optional(),
  })
  .superRefine((step, context) => {
    const refuse = (path: string[], message: string): void => context.addIssue({ code: 'custom', path, message });
    if (VERBS.filter((verb) => step[verb] !== undefined).length !== 1)
      refuse([], `needs exactly one of ${VERBS.join(', ')}`);
    for (const [verb, argument] of ARGUMENTS) {
      if (step[verb] !== undefined && step[argument] === undefined) refuse([argument], 'is required');
      if (step[verb] === undefined && step[argument] !== undefined) refuse([argument], `goes only with ${verb}`);
    }
  });

const scenarioSchema = z.strictObject({
  outages: z.array(outageSchema).default([]),
  quota: z
    .strictObject({ regional: vcpusSchema, spot: vcpusSchema, families: z.record(z.string(), vcpusSchema) })
    .partial()
    .optional(),
  ceilings: z.strictObject({ vcpus: z.int().positive(), hourlyCost: z.number().positive() }).partial().default({}),
  duration: timeSchema.refine((time) => time > 0 && time <= LONGEST_RUN, 'must be from 1s to 8760h').optional(),
  podStartTime: timeSchema.default(0),
  steps: z.array(stepSchema).default([]),
});
export type WrittenStep = z.infer<typeof stepSchema>;
export type Scenario = Omit<z.infer<typeof scenarioSchema>, 'steps'> & { steps: (WrittenStep & { source: Source })[] };

export async function readScenario(path: string | undefined): Promise<Scenario> {
  if (path === undefined) return { ...scenarioSchema.parse({}), steps: [] };
  const [source, second] = await readDocuments(path);
  if (second) throw new InputError(`${path}: a scenario is one document, and this file has several`);
  if (!source) throw new InputError(`${path}: the scenario is empty`);
  const problems: string[] = [];
  const scenario = conform(scenarioSchema, source, problems);
  if (!scenario) throw new InputError(problems);
  return { ...scenario, steps: scenario.steps.map((step, at) => ({ ...step, source: partOf(source, 'steps', at) })) };
}

export function settingsOf({ ceilings }: Scenario): Record<string, string> {
  return { MAX_VCPUS: String(ceilings.vcpus ?? ''), MAX_HOURLY_COST: String(ceilings.hourlyCost ?? '') };
}

/** When, from the start, the scenario changes something for the last time. */
export function lengthOf({ outages, steps }: Scenario): number {
  return Math.max(0, ...outages.map(({ from = 0, until = 0 }) => Math.max(from, until)), ...steps.map(({ at }) => at));
}

/** Sets the scenario going, from now. */
export function playScenario<Step extends { at: number }>(
  { scenario, steps }: { scenario: Scenario; steps: readonly Step[] },
  world: World,
  clock: Clock,
  takeStep: (step: Step) => void,
): void {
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
  for (const step of steps) at(step.at, () => takeStep(step));
}
