import { Cron } from 'croner';
import { z } from 'zod';
import { messageOf } from '../base/errors.ts';
import { stableHash } from '../base/hash.ts';
import { conditionSchema, type Taint } from './core/meta.ts';
import { durationOrNeverSchema, parseDuration } from './duration.ts';
import { Label } from './labels.ts';
import {
  celRules,
  INT_OR_STRING,
  ignoringNulls,
  labelValueSchema,
  manifestMetaSchema,
  textMapSchema,
  unquoted,
  userMap,
} from './manifest-fields.ts';
import { claimTemplateFields } from './node-claim.ts';
import { resourceListSchema } from './quantity.ts';
import { poolLabelKeySchema, poolRequirementsSchema } from './requirements.ts';

const scheduleSchema = z
  .string()
  .max(256, { abort: true })
  .regex(/^(@(annually|yearly|monthly|weekly|daily|midnight|hourly)|\s*(\S+\s+){4}\S+\s*)$/, {
    error: 'must be a cron schedule of five fields, or a name such as @daily',
    abort: true,
  })
  .superRefine((schedule, context) => {
    try {
      // Without a function to call, this only parses.
      new Cron(schedule);
    } catch (error) {
      context.addIssue({ code: 'custom', message: `is not a cron schedule: ${messageOf(error)}` });
    }
  });

const SCHEDULE_WITH_DURATION = 'schedule and duration must be set together';

export const disruptionBudgetSchema = z
  .strictObject({
    nodes: unquoted(z.string().regex(/^((100|[0-9]{1,2})%|[0-9]+)$/, 'must be a count, or a share from 0% to 100%'))
      .meta(INT_OR_STRING)
      .default('10%')
      .describe('How many nodes may be disrupted at once: a count, or a percentage, rounded up.'),
    reasons: z
      .array(z.enum(['Underutilized', 'Empty', 'Drifted']))
      .optional()
      .describe('What the budget limits; all when absent. Drifted covers expiry too.'),
    schedule: scheduleSchema.optional().describe('When the budget begins to apply, as cron in UTC.'),
    duration: z
      .string()
      .max(64)
      .regex(/^([0-9]+[hm]|[0-9]+h[0-9]+m)(0s)?$/, 'must be hours and minutes, such as 8h or 1h30m')
      .optional()
      .describe('How long the budget applies each time that its schedule begins.'),
  })
  .refine((budget) => (budget.schedule === undefined) === (budget.duration === undefined), SCHEDULE_WITH_DURATION)
  .meta(celRules({ rule: 'has(self.schedule) == has(self.duration)', message: SCHEDULE_WITH_DURATION }));
export type DisruptionBudget = z.infer<typeof disruptionBudgetSchema>;

const templateLabelsSchema = userMap(
  z.record(z.string(), unquoted(labelValueSchema)).superRefine((labels, context) => {
    for (const key of Object.keys(labels)) {
      const problem = poolLabelKeySchema.safeParse(key).error?.issues[0];
      if (problem) context.addIssue({ code: 'custom', path: [key], message: problem.message });
    }
  }),
);

const templateSpecSchema = z
  .strictObject({
    ...claimTemplateFields,
    requirements: poolRequirementsSchema.describe('The sizes, zones and capacity types that may be bought, by label.'),
  })
  .superRefine((spec, context) => {
    const seen = new Set<string>();
    for (const field of ['taints', 'startupTaints'] as const) {
      for (const [index, { key, effect }] of (spec[field] ?? []).entries()) {
        const taint = `${key}:${effect}`;
        if (seen.has(taint))
          context.addIssue({ code: 'custom', path: [field, index], message: `${taint} is repeated` });
        seen.add(taint);
      }
    }
  });

const FIXED_POOL_WEIGHT = 'a pool with replicas cannot have a weight';
const FIXED_POOL_LIMITS = 'a pool with replicas can limit only nodes';

const specSchema = z
  .strictObject({
    template: z
      .strictObject({
        metadata: z
          .strictObject({
            labels: templateLabelsSchema.optional().describe('A well-known label here also acts as a requirement.'),
            annotations: textMapSchema.optional().describe('Put on each Node as it joins.'),
          })
          .optional()
          .describe('What each Node is given.'),
        spec: templateSpecSchema.describe('What each node must be.'),
      })
      .describe(
        'What each node is made from. A change replaces the nodes, unless it is to startup taints or to requirements that they still meet.',
      ),
    disruption: z
      .strictObject({
        consolidationPolicy: z
          .enum(['WhenEmpty', 'WhenEmptyOrUnderutilized', 'Balanced'])
          .default('WhenEmptyOrUnderutilized')
          .describe('Which nodes may go to save money. Balanced asks for a larger saving the more pods it moves.'),
        consolidateAfter: durationOrNeverSchema
          .default('0s')
          .describe('How long after a pod last came or went a node may be consolidated, or Never.'),
        budgets: z
          .array(disruptionBudgetSchema)
          .max(50)
          .default([{ nodes: '10%' }])
          .describe(
            'Limits on how many nodes are disrupted at once. The smallest active one counts, and with none, 10%.',
          ),
      })
      .prefault({})
      .describe('When nodes may be taken away.'),
    limits: userMap(resourceListSchema)
      .optional()
      .describe('The most capacity that the pool may hold; may include nodes.'),
    weight: z.int().min(1).max(100).optional().describe('Pools with a higher weight are tried first.'),
    replicas: z.int().min(0).optional().describe('Makes a pool of fixed size, which is never grown for pods.'),
  })
  .refine((spec) => spec.replicas === undefined || spec.weight === undefined, {
    path: ['weight'],
    error: FIXED_POOL_WEIGHT,
  })
  .refine((spec) => spec.replicas === undefined || Object.keys(spec.limits ?? {}).every((name) => name === 'nodes'), {
    path: ['limits'],
    error: FIXED_POOL_LIMITS,
  })
  .meta(
    celRules(
      { rule: 'has(self.replicas) == has(oldSelf.replicas)', message: 'replicas cannot be added or removed' },
      { rule: '!has(self.replicas) || !has(self.weight)', message: FIXED_POOL_WEIGHT },
      {
        rule: "!has(self.replicas) || !has(self.limits) || size(self.limits) == ('nodes' in self.limits ? 1 : 0)",
        message: FIXED_POOL_LIMITS,
      },
    ),
  );

export const nodePoolSchema = z
  .object({
    apiVersion: z.literal('karpenter.sh/v1'),
    kind: z.literal('NodePool'),
    metadata: manifestMetaSchema.refine((metadata) => labelValueSchema.safeParse(metadata.name).success, {
      path: ['name'],
      error: `must fit in the label ${Label.nodePool}: up to 63 letters, digits, "-" or "."`,
    }),
    spec: ignoringNulls(specSchema).describe('The pool as you want it.'),
    status: ignoringNulls(
      z.object({
        resources: resourceListSchema.optional().describe('The capacity of its nodes, as its limits count it.'),
        nodes: z.int().optional().describe('How many nodes it has, from their purchase until they have gone.'),
        nodeClassObservedGeneration: z.int().optional().describe('The generation of its class that was last seen.'),
        conditions: z.array(conditionSchema).optional().describe('Whether it is Ready, and if not, why.'),
      }),
    )
      .optional()
      .describe('The pool as it is.'),
  })
  .describe('The nodes that Joiner may buy, and when it may take them away.');
export type NodePool = z.infer<typeof nodePoolSchema>;

function taintNames(taints: readonly Taint[] = []): string[] {
  return taints.map(({ key, value = '', effect }) => `${key}=${value}:${effect}`).sort();
}

/**
 * Changes when the pool's nodes must be replaced, and not when the same template is only written differently.
 * Requirements are left out: a node drifts from them only when its labels no longer satisfy them.
 */
export function poolHash(
  pool: NodePool,
  startupTaints: readonly Taint[] | undefined = pool.spec.template.spec.startupTaints,
): string {
  const { metadata, spec } = pool.spec.template;
  return stableHash({
    labels: metadata?.labels ?? {},
    annotations: metadata?.annotations ?? {},
    nodeClassRef: spec.nodeClassRef,
    taints: taintNames(spec.taints),
    startupTaints: taintNames(startupTaints),
    expireAfter: parseDuration(spec.expireAfter),
    terminationGracePeriod: spec.terminationGracePeriod && parseDuration(spec.terminationGracePeriod),
  });
}

export const LIMITED_RESOURCES = ['cpu', 'memory', 'ephemeral-storage', 'pods', 'nodes'];

/** Limits on what no node can have, such as `cpus` or `gpu`. They would hold nothing back. */
export function unknownLimits(pool: NodePool): string[] {
  return Object.keys(pool.spec.limits ?? {}).filter(
    (name) => !LIMITED_RESOURCES.includes(name) && !name.includes('/') && !name.startsWith('hugepages-'),
  );
}

/** What the pool asks for and Joiner does not act on. */
export function unappliedPoolFields(pool: NodePool): string[] {
  const reserved = pool.spec.template.spec.requirements.findIndex(
    ({ key, operator, values }) => key === Label.capacityType && operator === 'In' && values?.includes('reserved'),
  );
  return [
    ...(reserved < 0 ? [] : [`spec.template.spec.requirements[${reserved}] (capacity type reserved)`]),
    ...unknownLimits(pool).map((name) => `spec.limits.${name} (no such resource)`),
  ];
}
