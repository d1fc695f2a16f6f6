import { listAll } from '../../shared/adapters/kubernetes/port.ts';
import type { Node } from '../../shared/api/core/node.ts';
import { podSchema } from '../../shared/api/core/pod.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { Annotation } from '../../shared/api/labels.ts';
import type { Claim } from '../../shared/domain/claims/claim.ts';
import { markCounted } from '../../shared/domain/claims/transitions.ts';
import { ownerOf } from '../../shared/domain/view/shape-of.ts';
import type { Services } from '../../shared/runtime/services.ts';
import { Claims } from '../../shared/state/claims.ts';
import { MINUTE } from '../../shared/time.ts';

export const NOMINATIONS_SETTLE = MINUTE;

/** Kubernetes does not promise to honour an outsider's nominations, so a metric shows how many it did. */
export async function countHeldNominations(services: Services, node: Node, claim: Claim): Promise<void> {
  const { kubernetes, clock, metrics, log } = services;
  const { nominated, openedAt = 0 } = claim;
  if (nominated === undefined || clock.now() < openedAt + NOMINATIONS_SETTLE) return;
  const { name } = node.metadata;
  const pods = await listAll(kubernetes, Kinds.pod, { fieldSelector: `spec.nodeName=${name}`, cached: true });
  const arrived = pods
    .flatMap((item) => podSchema.safeParse(item).data ?? [])
    .filter(
      ({ metadata }) =>
        metadata.annotations?.[Annotation.nominatedTo] === name && ownerOf(metadata).role === 'workload',
    );
  const held = Math.min(nominated, arrived.length);
  if (!(await new Claims(services).change(claim.name, markCounted))) return;
  metrics.nominations.add(held, { held: true });
  metrics.nominations.add(nominated - held, { held: false });
  log.debug({ event: 'nominations', claim: claim.name, nominated, held }, `${held} of ${nominated} nominations held`);
}
