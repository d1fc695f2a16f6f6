import pLimit, { type LimitFunction } from 'p-limit';

/** Runs `work` on every item, a few at a time. It throws the first failure only once all have ended, so none outlives the caller. */
export async function inParallel<T, R>(
  items: readonly T[],
  width: number,
  work: (item: T) => Promise<R>,
): Promise<R[]> {
  // Most lists are empty, and a limiter is dear to make.
  let limit: LimitFunction | undefined;
  const outcomes = await Promise.allSettled(
    items.map((item) => {
      limit ??= pLimit(width);
      return limit(work, item);
    }),
  );
  return outcomes.map((outcome) => {
    if (outcome.status === 'rejected') throw outcome.reason;
    return outcome.value;
  });
}
