import { type Commitment, commitmentSchema } from '../../shared/api/commitment.ts';
import { InputError } from '../../shared/base/errors.ts';
import { stableHash } from '../../shared/base/hash.ts';
import { normalizeLocation } from '../../shared/base/location.ts';
import type { Benefit } from './read-benefits.ts';

export interface ImportFlags {
  filename?: string[];
  location?: string;
  subscription?: string;
  output: 'yaml' | 'json';
}

const NAME_LENGTH = 50;

function titleOf({ displayName, name, sku }: Benefit): string {
  return displayName || name || sku.name;
}

function expiryOf({ expiryDateTime, expiryDate }: Benefit): number | undefined {
  return expiryDateTime ?? expiryDate;
}

function isSame(text: string, wanted: string): boolean {
  return text.toLowerCase() === wanted.toLowerCase();
}

function isForOthers(
  { appliedScopeType = '', appliedScopes = [], appliedScopeProperties }: Benefit,
  subscription: string,
): boolean {
  const scopes = [...appliedScopes, ...Object.values(appliedScopeProperties ?? {})];
  const isOurs = (scope = ''): boolean => scope.split('/').some((part) => isSame(part, subscription));
  return isSame(appliedScopeType, 'Single') && scopes.length > 0 && !scopes.some(isOurs);
}

/** Why it covers no VM of the cluster now, its region aside. */
function whyLeftOut(benefit: Benefit, { subscription }: ImportFlags, now: number): string | undefined {
  const { provisioningState: state = 'Succeeded', sku } = benefit;
  if ('quantity' in benefit) {
    if (!isSame(benefit.reservedResourceType, 'VirtualMachines')) return `it reserves ${benefit.reservedResourceType}`;
    if (benefit.quantity === 0) return 'its quantity is 0';
  } else {
    const { grain = 'Hourly' } = benefit.commitment;
    if (!isSame(sku.name, 'Compute_Savings_Plan')) return `it is a ${sku.name}`;
    if (!isSame(grain, 'Hourly')) return `its commitment is ${grain}, not hourly`;
    if (benefit.term === 'P5Y') return 'Azure lists no rates for five years';
  }
  if (!isSame(state, 'Succeeded')) return `its state is ${state}`;
  if ((expiryOf(benefit) ?? Infinity) <= now) return 'it has expired';
  if ((benefit.benefitStartTime ?? benefit.effectiveDateTime ?? 0) > now) return 'it has not begun';
  return subscription && isForOthers(benefit, subscription) ? 'it is scoped to another subscription' : undefined;
}

function regionOf(benefit: Benefit): string | undefined {
  return 'quantity' in benefit && benefit.location ? normalizeLocation(benefit.location) : undefined;
}

/** The same benefit always gets the same name, so that a later import replaces the earlier one. */
function nameOf(benefit: Benefit, index: number): string {
  const words =
    titleOf(benefit)
      .normalize('NFKD')
      .replace(/\p{M}/gu, '')
      .toLowerCase()
      .slice(0, NAME_LENGTH)
      .match(/[a-z0-9]+/g) ?? [];
  return [...words, stableHash(benefit.id?.toLowerCase() ?? benefit.name ?? index, 6)].join('-');
}

function specOf(benefit: Benefit): object {
  const expiry = expiryOf(benefit);
  const expires = expiry === undefined ? {} : { expires: new Date(expiry).toISOString().replace('.000', '') };
  if ('commitment' in benefit)
    return { savingsPlan: { perHour: benefit.commitment.amount, term: benefit.term }, ...expires };
  const flexible = isSame(benefit.instanceFlexibility ?? '', 'On');
  return { reservation: { size: benefit.sku.name, quantity: benefit.quantity, flexible }, ...expires };
}

function cautionsOf(benefit: Benefit, { subscription }: ImportFlags): string[] {
  const cautions: string[] = [];
  const currency = 'commitment' in benefit ? (benefit.commitment.currencyCode ?? 'USD') : 'USD';
  if (!isSame(currency, 'USD'))
    cautions.push(`perHour is in ${currency}: convert it to USD, as a deployment's prices are`);
  if ('quantity' in benefit && benefit.instanceFlexibility === undefined)
    cautions.push('Azure does not say whether it has size flexibility: set flexible to true if it has');
  if (!subscription && isSame(benefit.appliedScopeType ?? '', 'Single'))
    cautions.push("it has a single scope: give --subscription to check that it is the cluster's");
  return cautions;
}

/** A Commitment for all of each benefit that the cluster can use. */
export function convert(
  benefits: readonly Benefit[],
  flags: ImportFlags,
  now: number,
  notices: string[],
): Commitment[] {
  const usable = benefits.filter((benefit) => !whyLeftOut(benefit, flags, now));
  const regions = [...new Set(usable.flatMap((benefit) => regionOf(benefit) ?? []))].sort();
  if (flags.location === undefined && regions.length > 1)
    throw new InputError(`The reservations are in ${regions.join(', ')}. Choose the cluster's with --location`);
  const location = flags.location === undefined ? regions[0] : normalizeLocation(flags.location);
  return benefits.flatMap((benefit, index) => {
    const region = regionOf(benefit) ?? location;
    const why = whyLeftOut(benefit, flags, now) ?? (region === location ? undefined : `it is in ${region}`);
    if (why) {
      notices.push(`Left out ${titleOf(benefit)}: ${why}.`);
      return [];
    }
    const metadata = { name: nameOf(benefit, index) };
    const manifest = { apiVersion: 'joiner.dev/v1alpha1', kind: 'Commitment', metadata, spec: specOf(benefit) };
    const { data, error } = commitmentSchema.safeParse(manifest);
    if (error)
      throw new InputError(
        error.issues.map(({ path, message }) => `${benefit.place}: ${String(path.at(-1))}: ${message}`),
      );
    notices.push(...cautionsOf(benefit, flags).map((caution) => `Commitment ${metadata.name}: ${caution}.`));
    return data;
  });
}
