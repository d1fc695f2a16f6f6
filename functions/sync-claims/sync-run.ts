import { Label } from '../../shared/api/labels.ts';
import { messageOf, TransientError } from '../../shared/base/errors.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { someOf } from '../../shared/base/random.ts';
import { MINUTE, SECOND } from '../../shared/base/time.ts';
import type { ClusterView, NodeView } from '../../shared/domain/model/cluster-view.ts';
import type { Services } from '../../shared/services/services.ts';
import { offeringsHeads, REGION_KEY } from '../../shared/state/catalogue.ts';
import type { LedgerState } from '../../shared/state/purchasing.ts';
import type { ResolvedClass } from '../../shared/state/resolved-classes.ts';

/** The most objects that one chore touches in one invocation. */
export const MOST_PER_RUN = 100;
/** The pace of `cluster.changed`. */
export const SOON = 10 * SECOND;
/** For purchases, where each would make the others start again. */
export const ONE_BY_ONE = { most: 20, width: 1 };

/** The little that every wake reads. */
export interface SyncRun {
  services: Services;
  view: ClusterView;
  ledger: LedgerState;
  classes: readonly ResolvedClass[];
  /** Joiner's nodes in the cut, by claim name. */
  nodes: ReadonlyMap<string, NodeView>;
}

/** Work that is skipped for as long as what it depends on stays the same. */
export interface Chore {
  /** A JSON value. */
  inputs: unknown;
  /** Returns how long until it must run again even so. `since` is when the inputs last changed. */
  run(since: number): Promise<number | undefined>;
}

export function nodesByClaim({ nodes }: ClusterView): Map<string, NodeView> {
  return new Map(nodes.flatMap((node) => (node.labels[Label.claim] ? [[node.labels[Label.claim] ?? '', node]] : [])));
}

/** Changes when a purchase that could not be made is worth another try at once. */
export async function supplyStamp({ services, classes }: SyncRun): Promise<unknown> {
  const head = await offeringsHeads(services).get(REGION_KEY);
  return [head?.value.catalogue?.digest, classes.map(({ hash, notReady }) => [hash, notReady])];
}

export function soonest(...waits: (number | undefined)[]): number | undefined {
  const wait = Math.min(...waits.map((each) => each ?? Infinity));
  return wait === Infinity ? undefined : wait;
}

/** Logs a failure, and says when to try again. A wake holds nothing to replay, so none is dead-lettered for it. */
export function waitAfter({ log }: Services, what: string, error: unknown): number {
  if (error instanceof TransientError) {
    log.debug(`Will try ${what} again: ${error.message}`);
    return Math.max(SOON, error.retryAfterMs ?? 0);
  }
  log.error({ event: 'sync-failed' }, `Could not sync ${what}: ${messageOf(error)}`);
  return MINUTE;
}

/** Works on as many names as one invocation may, each whatever became of the others. Returns when to carry on. */
export async function forSome(
  services: Services,
  names: readonly string[],
  work: (name: string) => Promise<number | undefined>,
  { most, width } = { most: MOST_PER_RUN, width: 8 },
): Promise<number | undefined> {
  const waits = await inParallel(someOf(services.random, names, most), width, (name) =>
    work(name).catch((error: unknown) => waitAfter(services, name, error)),
  );
  return soonest(...waits, names.length > most ? SOON : undefined);
}
