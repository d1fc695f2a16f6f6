import { MINUTE } from '../../shared/base/time.ts';
import type { Claim } from '../../shared/domain/claims/claim.ts';
import type { Handler, Services } from '../../shared/services/services.ts';
import { collectAttachments, collectNodes, collectTokens } from './leftovers.ts';
import { resumeStalled } from './stalled-claims.ts';
import { reconcileVms } from './vms.ts';

/** Only launches and deletions leave things behind. This long after the last, looking this often is enough. */
const QUIET = 10 * MINUTE;

/** Makes up for whatever was lost: deletes orphans, rebuilds claims from VMs, and wakes claims that have stalled. */
export function createHandler(services: Services): Handler {
  const { clock, purchasing, cuts } = services;
  let last = { claims: -1, busyAt: 0, sweptAt: 0 };

  function mayHaveLeftovers(live: readonly Claim[]): boolean {
    const now = clock.now();
    if (live.length !== last.claims || live.some(({ settled, phase }) => !settled || phase !== 'open'))
      last = { ...last, claims: live.length, busyAt: now };
    return now - last.busyAt < QUIET || now - last.sweptAt >= QUIET;
  }

  async function collect(): Promise<void> {
    const failures: unknown[] = [];
    // Each sweep runs whatever became of the others, so that an outage of ARM does not stop those that need no ARM.
    const attempt = <T>(sweep: Promise<T>): Promise<T | undefined> =>
      sweep.catch((error: unknown) => void failures.push(error));
    const live = await attempt(purchasing.takeCensus());
    // Waking comes first and needs no census: a deletion whose message was lost is billed until then.
    const view = await attempt(cuts.latest());
    await attempt(resumeStalled(services, live ?? (await services.claims.listActive()), view));
    if (!live) throw failures[0];
    const strays = await attempt(reconcileVms(services, live));
    if (mayHaveLeftovers(live) || strays) {
      const loose = await attempt(collectAttachments(services, live));
      await attempt(collectTokens(services, live));
      last.sweptAt = clock.now();
      if (strays || loose || failures.length > 0) last.busyAt = clock.now();
    }
    await attempt(collectNodes(services, live, view));
    if (failures.length > 0) throw failures[0];
  }

  return { timer: { everyMinutes: 2, run: collect } };
}
