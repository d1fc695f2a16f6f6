import { someOf } from '../../shared/base/random.ts';
import { MINUTE, SECOND } from '../../shared/base/time.ts';
import type { Claim } from '../../shared/domain/claims/claim.ts';
import { vmNameOf } from '../../shared/domain/claims/names.ts';
import type { ClusterView } from '../../shared/domain/model/cluster-view.ts';
import type { JoinerEvent } from '../../shared/events/events.ts';
import type { Services } from '../../shared/services/services.ts';
import { parkedClaims } from '../../shared/state/failures.ts';

const STALLED_AFTER = MINUTE;
/** Spreads the wake-ups, which after an outage may be thousands, inside the rates of the topic and of ARM. */
const WAKE_UPS_PER_SECOND = 3;
const MOST_WAKE_UPS = 300;

/** The events that take a claim on from where it stands. */
function wakeUps(claim: Claim, nodes: ReadonlySet<string>): JoinerEvent[] {
  const data = { claim: claim.name };
  if (claim.phase === 'terminating') return [{ type: 'claim.terminating', data }];
  const node = vmNameOf(claim) ?? '';
  const events: JoinerEvent[] = [];
  if (!claim.attempt?.provisioned || claim.phase === 'launched') events.push({ type: 'claim.planned', data });
  if (claim.phase !== 'open' && nodes.has(node)) events.push({ type: 'nodes.changed', data: { nodes: [node] } });
  return events;
}

/** Makes up for lost messages. Waking a claim that was only waiting does no harm, since its checks merge. */
export async function resumeStalled(
  services: Services,
  live: readonly Claim[],
  view: ClusterView | undefined,
): Promise<void> {
  const now = services.clock.now();
  const nodes = new Set(view?.nodes.map(({ name }) => name));
  const quiet = live.filter(
    (claim) => now - Math.max(claim.updatedAt, claim.notBefore) > STALLED_AFTER && wakeUps(claim, nodes).length > 0,
  );
  if (quiet.length === 0) return;
  const parked = await parkedClaims(services, quiet);
  const events = quiet.filter(({ name }) => !parked.has(name)).flatMap((claim) => wakeUps(claim, nodes));
  const chosen = someOf(services.random, events, MOST_WAKE_UPS);
  await services.publish(
    ...chosen.map((event, index) => ({ ...event, at: now + Math.floor(index / WAKE_UPS_PER_SECOND) * SECOND })),
  );
}
