import type { HttpAnswer } from '../../shared/adapters/azure-http.ts';
import type { Clock } from '../../shared/base/clock.ts';
import { MINUTE, SECOND } from '../../shared/base/time.ts';

const TERM = "(\\w+) eq '((?:[^']|'')*)'";
const FILTER = new RegExp(`^${TERM}( and ${TERM})*$`);

/** One page of the Retail Prices API. As a trimmed list needs, a VM's item may lack any field that is filtered on. */
export function pricePage(url: URL, prices: readonly unknown[], pageSize: number): HttpAnswer {
  const filter = url.searchParams.get('$filter') ?? '';
  if (!FILTER.test(filter))
    return { status: 400, body: { Error: { Code: 'BadRequest', Message: 'Invalid OData filter' } } };
  const terms = [...filter.matchAll(new RegExp(TERM, 'g'))].map(([, field = '', text = '']) => ({
    // The filter's name for this field is not the item's.
    field: field === 'priceType' ? 'type' : field,
    text: text.replaceAll("''", "'"),
  }));
  const matching = prices.filter((item) => {
    const row = { serviceName: 'Virtual Machines', ...Object(item) };
    return terms.every(({ field, text }) => (row[field] ?? text) === text);
  });
  const start = Number(url.searchParams.get('$skip') ?? 0);
  const items = matching.slice(start, start + pageSize);
  const next = new URL(url);
  next.searchParams.set('$skip', String(start + pageSize));
  const nextLink = start + pageSize < matching.length ? next.href : null;
  return { status: 200, body: { BillingCurrency: 'USD', Items: items, NextPageLink: nextLink, Count: items.length } };
}

/** The service's undocumented limit, as others have measured it. */
export class PriceLimit {
  readonly #clock: Clock;
  readonly #perSecond: number;
  #recent: number[] = [];
  #refusedUntil = 0;

  constructor(clock: Clock, perSecond: number) {
    this.#clock = clock;
    this.#perSecond = perSecond;
  }

  refusal(): HttpAnswer | undefined {
    const now = this.#clock.now();
    this.#recent = this.#recent.filter((at) => now - at < SECOND);
    if (this.#recent.length >= this.#perSecond) this.#refusedUntil = now + MINUTE;
    if (now < this.#refusedUntil) return { status: 429, retryAfter: '60', body: undefined };
    this.#recent.push(now);
    return undefined;
  }
}
