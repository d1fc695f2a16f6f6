import type { CommitmentUse } from '../../shared/domain/catalogue/commitments.ts';
import { formatMoney, formatNumber, printable, roundMoney } from '../output.ts';

/** `commitments` in the JSON of `joiner plan` and `joiner local`. */
export function roundedUses(uses: readonly CommitmentUse[]): CommitmentUse[] {
  return uses.map((use) => ({ ...use, used: roundMoney(use.used), unused: roundMoney(use.unused) }));
}

export function describeUse({ name, kind, used, quantity, isEstimate }: CommitmentUse, currency: string): string {
  const share =
    kind === 'reservation'
      ? `${Number(used.toFixed(2))} of ${formatNumber(quantity)} reserved instances`
      : `${formatMoney(used, currency)} of ${formatMoney(quantity, currency)} an hour`;
  const basis = isEstimate ? ', at estimated rates: the price list has none for savings plans' : '';
  return printable(`Commitment ${name}: ${share} used${basis}.`);
}
