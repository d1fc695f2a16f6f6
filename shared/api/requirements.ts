import { z } from 'zod';
import { AzureLabel } from './azure-labels.ts';
import { Label } from './labels.ts';
import { celRules, INT_OR_STRING, labelKeySchema, labelValueSchema, unquoted } from './manifest-fields.ts';

const COMPARISONS = ['Gt', 'Lt', 'Gte', 'Lte'] as const;
const OWNED_DOMAIN = /^([^/]*\.)?karpenter\.(sh|azure\.com)\//;
const OPEN_KEYS = new Set<string>([Label.capacityType, ...Object.values(AzureLabel)]);

/** A label that a pool may set or require. Refusing unknown keys in Karpenter's domains also catches misspellings. */
export const poolLabelKeySchema = labelKeySchema.refine(
  (key) => key !== Label.hostname && key !== Label.claim && (OPEN_KEYS.has(key) || !OWNED_DOMAIN.test(key)),
  { error: (issue) => `${String(issue.input)} is a restricted label, or a misspelling of a well-known one` },
);

const IN_NEEDS_VALUES = 'In needs at least one value';
const COMPARISON_NEEDS_NUMBER = 'Gt, Lt, Gte and Lte take one whole number of 0 or more';
const TOO_FEW_VALUES = 'minValues is more than the number of values';

function requirementWith(key: z.ZodType<string>) {
  return z
    .strictObject({
      key: key.describe('A node label, such as karpenter.azure.com/sku-family.'),
      operator: z
        .enum(['In', 'NotIn', 'Exists', 'DoesNotExist', ...COMPARISONS])
        .describe('How the label is compared with the values.'),
      values: z
        .array(unquoted(labelValueSchema).meta(INT_OR_STRING))
        .optional()
        .describe('One whole number for Gt, Lt, Gte and Lte, and none for Exists and DoesNotExist.'),
      minValues: z
        .int()
        .min(1)
        .max(50)
        .optional()
        .describe('How many values of the label a launch must be able to choose from.'),
    })
    .superRefine(({ operator, values = [], minValues = 0 }, context) => {
      const refuse = (field: string, message: string): void =>
        context.addIssue({ code: 'custom', path: [field], message });
      const compares = COMPARISONS.some((comparison) => comparison === operator);
      if (compares && !(values.length === 1 && /^\d+$/.test(values[0] ?? '')))
        refuse('values', COMPARISON_NEEDS_NUMBER);
      if (operator !== 'In') return;
      if (values.length === 0) refuse('values', IN_NEEDS_VALUES);
      else if (minValues > values.length) refuse('minValues', TOO_FEW_VALUES);
    })
    .meta(
      celRules(
        { rule: "self.operator != 'In' || (has(self.values) && size(self.values) > 0)", message: IN_NEEDS_VALUES },
        {
          rule: "!(self.operator in ['Gt', 'Lt', 'Gte', 'Lte']) || (has(self.values) && size(self.values) == 1 && int(self.values[0]) >= 0)",
          message: COMPARISON_NEEDS_NUMBER,
        },
        {
          rule: "self.operator != 'In' || !has(self.minValues) || !has(self.values) || self.minValues <= size(self.values)",
          message: TOO_FEW_VALUES,
        },
      ),
    );
}

export const requirementsSchema = z.array(requirementWith(labelKeySchema)).max(100);
export const poolRequirementsSchema = z.array(requirementWith(poolLabelKeySchema)).max(100);
