import { expect, it } from 'vitest';
import { mixesOf } from '../../../shared/domain/disruption/mixes.ts';

const unlike = (count: number) => Array.from({ length: count }, (_, at) => ({ price: 1, pods: { web: at + 1 } }));
const sizesOf = (mixes: unknown[][]) => mixes.map(({ length }) => length).join('');

it('gives every set of up to four nodes, smallest first', () => {
  expect(sizesOf(mixesOf(unlike(5), Infinity))).toBe(`11111${'2'.repeat(10)}${'3'.repeat(10)}44444`);
});

it('stays within the allowance', () => {
  expect(sizesOf(mixesOf(unlike(3), 2))).toBe('111222');
  expect(mixesOf(unlike(3), 0)).toEqual([]);
});

it('lets like nodes stand for each other', () => {
  const nodes = [
    { price: 1, pods: { web: 1, db: 1 } },
    { price: 1, pods: { db: 1, web: 1 } },
    { price: 2, pods: { web: 1, db: 1 } },
  ];
  const prices = mixesOf(nodes, 4).map((mix) => mix.map(({ price }) => price).join(''));
  expect(prices).toEqual(['1', '2', '11', '12', '112']);
});

it('is bounded, and leaves large pools to the ranking', () => {
  expect(mixesOf(unlike(12), 4)).toHaveLength(150);
  expect(mixesOf(unlike(13), 4)).toEqual([]);
});
