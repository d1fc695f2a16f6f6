import { parse as parseYaml } from 'yaml';
import { z } from 'zod';
import type { TopologySpread } from '../api/core/affinity.ts';

const policySchema = z.enum(['Honor', 'Ignore']).optional();

const constraintSchema = z.strictObject({
  topologyKey: z.string().min(1),
  maxSkew: z.int().positive(),
  whenUnsatisfiable: z.enum(['DoNotSchedule', 'ScheduleAnyway']),
  minDomains: z.int().positive().optional(),
  nodeAffinityPolicy: policySchema,
  nodeTaintsPolicy: policySchema,
  matchLabelKeys: z.array(z.string()).optional(),
  labelSelector: z.undefined('must be left out, since the scheduler makes one for each pod').optional(),
});

const configSchema = z.strictObject({
  podTopologySpread: z
    .strictObject({
      defaultConstraints: z.array(constraintSchema).default([]),
      defaultingType: z.literal('List').optional(),
    })
    .optional(),
});

/** Karpenter's `SCHEDULER_CONFIG`, as its default spread constraints. */
export const schedulerConfig = z.string().transform((text, context): TopologySpread[] => {
  let document: unknown;
  try {
    document = parseYaml(text, { logLevel: 'error' });
  } catch {
    context.addIssue('must be YAML. On one line, write it with braces and brackets');
    return z.NEVER;
  }
  const { data, error } = configSchema.safeParse(document ?? {}, {
    // Zod would repeat the key, and no message repeats a setting's text.
    error: ({ code }) => (code === 'unrecognized_keys' ? 'has a field that Joiner does not read' : undefined),
  });
  for (const { path, message } of error?.issues ?? []) {
    context.addIssue(
      `must be a scheduler configuration: ${[z.core.toDotPath(path), message].filter(Boolean).join(': ')}`,
    );
  }
  return data?.podTopologySpread?.defaultConstraints ?? [];
});
