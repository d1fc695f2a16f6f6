import { z } from 'zod';
import { labelsSchema, optional, optionalList, textSchema } from './fields.ts';

const expressionSchema = z.object({
  key: textSchema,
  operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist', 'Gt', 'Lt']),
  values: optionalList(textSchema),
});
export type Expression = z.infer<typeof expressionSchema>;

export const labelSelectorSchema = z.object({
  matchLabels: optional(labelsSchema),
  matchExpressions: optionalList(expressionSchema),
});
export type LabelSelector = z.infer<typeof labelSelectorSchema>;

const nodeTermSchema = z.object({
  matchExpressions: optionalList(expressionSchema),
  matchFields: optionalList(expressionSchema),
});

export const nodeSelectorSchema = z.object({ nodeSelectorTerms: optionalList(nodeTermSchema) });
export type NodeSelector = z.infer<typeof nodeSelectorSchema>;

const podTermSchema = z.object({
  topologyKey: z.string().min(1),
  labelSelector: optional(labelSelectorSchema),
  namespaces: optionalList(textSchema),
  namespaceSelector: optional(labelSelectorSchema),
  matchLabelKeys: optionalList(z.string()),
  mismatchLabelKeys: optionalList(z.string()),
});
export type PodTerm = z.infer<typeof podTermSchema>;

const podAffinitySchema = z.object({
  requiredDuringSchedulingIgnoredDuringExecution: optionalList(podTermSchema),
  preferredDuringSchedulingIgnoredDuringExecution: optionalList(
    z.object({ weight: z.int(), podAffinityTerm: podTermSchema }),
  ),
});
export type PodAffinity = z.infer<typeof podAffinitySchema>;

export const affinitySchema = z.object({
  nodeAffinity: optional(
    z.object({
      requiredDuringSchedulingIgnoredDuringExecution: optional(nodeSelectorSchema),
      preferredDuringSchedulingIgnoredDuringExecution: optionalList(
        z.object({ weight: z.int(), preference: nodeTermSchema }),
      ),
    }),
  ),
  podAffinity: optional(podAffinitySchema),
  podAntiAffinity: optional(podAffinitySchema),
});

export const topologySpreadSchema = z.object({
  topologyKey: z.string().min(1),
  maxSkew: z.int().positive(),
  minDomains: optional(z.int().positive()),
  whenUnsatisfiable: z.enum(['DoNotSchedule', 'ScheduleAnyway']),
  labelSelector: optional(labelSelectorSchema),
  matchLabelKeys: optionalList(z.string()),
  nodeAffinityPolicy: optional(z.enum(['Honor', 'Ignore'])),
  nodeTaintsPolicy: optional(z.enum(['Honor', 'Ignore'])),
});
export type TopologySpread = z.infer<typeof topologySpreadSchema>;
