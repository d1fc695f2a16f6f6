// Reservations and savings plans, which Azure calls benefits, as its REST API and `az` list them.

import type { Readable } from 'node:stream';
import { z } from 'zod';
import { InputError } from '../../shared/base/errors.ts';
import { conform } from '../input/conform.ts';
import { filesAt, nameOf } from '../input/files.ts';
import { readDocuments } from '../input/read-documents.ts';
import { isRecord, itemsOf, partOf, placeOf, type Source, valueAt } from '../input/source.ts';

const EXPECTED = 'expected a list of reservations or savings plans, in the JSON of the Azure REST API';

const text = z.string().trim().optional();
const time = z
  .string()
  .transform((written) => written.trim().replace(' ', 'T'))
  .pipe(z.union([z.iso.datetime({ offset: true }), z.iso.date()], 'must be a date such as 2028-06-30'))
  .transform(Date.parse)
  .optional();

const identitySchema = z.object({ id: text, name: text, location: text, sku: z.object({ name: z.string() }) });

const sharedFields = {
  displayName: text,
  provisioningState: text,
  appliedScopeType: text,
  appliedScopes: z.array(z.string()).optional(),
  appliedScopeProperties: z.object({ subscriptionId: text, resourceGroupId: text }).optional(),
  effectiveDateTime: time,
  benefitStartTime: time,
  expiryDateTime: time,
  expiryDate: time,
};

const reservationSchema = z.object({
  ...sharedFields,
  reservedResourceType: z.string(),
  quantity: z.int().nonnegative(),
  instanceFlexibility: text,
});

const savingsPlanSchema = z.object({
  ...sharedFields,
  term: z.string(),
  commitment: z.object({ grain: text, currencyCode: text, amount: z.number().positive() }),
});

export type Benefit = z.infer<typeof identitySchema> & {
  /** Where it was written. */
  place: string;
} & (z.infer<typeof reservationSchema> | z.infer<typeof savingsPlanSchema>);

function readBenefit(source: Source, problems: string[]): Benefit | undefined {
  // Some of az's commands lift the properties to the top.
  const properties = isRecord(valueAt(source.value, ['properties'])) ? partOf(source, 'properties') : source;
  const has = (field: string): boolean => valueAt(properties.value, [field]) !== undefined;
  if (!has('commitment') && !has('reservedResourceType')) {
    const isOrder = has('reservations') || has('savingsPlans');
    throw new InputError(`${placeOf(source)}: ${isOrder ? 'this is an order, which has no sizes; ' : ''}${EXPECTED}`);
  }
  const identity = conform(identitySchema, source, problems);
  const terms = has('commitment')
    ? conform(savingsPlanSchema, properties, problems)
    : conform(reservationSchema, properties, problems);
  return identity && terms && { ...identity, ...terms, place: placeOf(source) };
}

/** Each benefit once, however many of the lists hold it. */
export async function readBenefits(paths: readonly string[], stdin: Readable, notices: string[]): Promise<Benefit[]> {
  const problems: string[] = [];
  const benefits = new Map<unknown, Benefit>();
  const links: boolean[] = [];
  const gather = (source: Source): void => {
    const page = itemsOf(source, 'value');
    if (page) links.push(Boolean(valueAt(source.value, ['nextLink'])));
    const inner = page ?? itemsOf(source);
    for (const part of inner ?? []) gather(part);
    const benefit = inner ? undefined : readBenefit(source, problems);
    if (benefit) benefits.set(benefit.id?.toLowerCase() ?? benefit, benefit);
  };
  for (const path of new Set(paths)) {
    for (const file of await filesAt(path)) {
      const documents = await readDocuments(file.path, stdin);
      if (documents.length === 0) throw new InputError(`${nameOf(file.path)}: it is empty; ${EXPECTED}`);
      for (const document of documents) gather(document);
    }
  }
  if (problems.length > 0) throw new InputError(problems);
  if (links.at(-1)) notices.push('The last page has a nextLink, so there may be more to import.');
  return [...benefits.values()];
}
