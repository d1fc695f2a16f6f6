import type { Node } from '../../shared/api/core/node.ts';
import { podSchema } from '../../shared/api/core/pod.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { Annotation } from '../../shared/api/labels.ts';
import { MINUTE } from '../../shared/base/time.ts';
import type { Claim } from '../../shared/domain/claims/claim.ts';
import { markCounted } from '../../shared/domain/claims/transitions.ts';
import { ownerOf } from '../../shared/domain/view/shape-of.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import type { Services } from '../../shared/services/services.ts';

export const NOMINATIONS_SETTLE = MINUTE;
/** The scheduler tries every pod within five minutes, unless it is far behind. */
const LONGEST_SETTLING = 8 * MINUTE;

async function isAnyStillNominated({ kubernetes }: Services, node: string): Promise<boolean> {
  const fieldSelector = `spec.nodeName=,status.nominatedNodeName=${node}`;
  for await (const page of kubernetes.listPages(Kinds.pod, { fieldSelector, firstPageSize: 1, cached: true })) {
    if (page.items.length > 0) return true;
  }
  return false;
}

/**
 * Kubernetes does not promise to honour an outsider's nominations, so a metric shows how many it did. Returns when to
 * look again, while a busy scheduler has yet to reach some of them.
 */
export async function countHeldNominations(services: Services, node: Node, claim: Claim): Promise<number | undefined> {
  const { kubernetes, clock, metrics, log } = services;
  const { nominated, openedAt = 0 } = claim;
  if (nominated === undefined || clock.now() < openedAt + NOMINATIONS_SETTLE) return undefined;
  const { name } = node.metadata;
  const age = clock.now() - openedAt;
  if (age < LONGEST_SETTLING && (await isAnyStillNominated(services, name))) {
    return openedAt + (Math.floor(age / NOMINATIONS_SETTLE) + 1) * NOMINATIONS_SETTLE;
  }
  const pods = await listAll(kubernetes, Kinds.pod, { fieldSelector: `spec.nodeName=${name}`, cached: true });
  const arrived = pods
    .flatMap((item) => podSchema.safeParse(item).data ?? [])
    .filter(
      ({ metadata }) =>
        metadata.annotations?.[Annotation.nominatedTo] === name && ownerOf(metadata).role === 'workload',
    );
  const held = Math.min(nominated, arrived.length);
  if (!(await services.claims.change(claim.name, markCounted))) return undefined;
  metrics.nominations.add(held, { held: true });
  metrics.nominations.add(nominated - held, { held: false });
  log.debug({ event: 'nominations', claim: claim.name, nominated, held }, `${held} of ${nominated} nominations held`);
  return undefined;
}
