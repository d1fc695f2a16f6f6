import { countOf, formatCost, formatMoney } from '../output.ts';
import { formatFields, formatRows, formatUnread, paragraphs, relative } from '../status/words.ts';
import type { ClaimStory } from './claim-story.ts';
import type { Explanation } from './explain.ts';
import type { NodeExplanation } from './explain-node.ts';
import type { PodsExplanation } from './explain-pods.ts';

const CLAIMS_SHOWN = 5;
const CAUSES: Record<ClaimStory['cause'], string> = {
  'pending-pods': 'pending pods',
  buffer: 'the spare room of a CapacityBuffer',
  replacement: 'the replacement of other nodes',
  replicas: "its pool's replicas",
  direct: 'a NodeClaim that was written directly',
  adopted: 'a VM that had lost its record',
};

function claimFields(claim: ClaimStory): Record<string, string | undefined> {
  const { name, pool, phase, progress, offering, parked } = claim;
  return {
    Claim: pool ? `${name}, in pool ${pool}` : name,
    Phase: `${phase}: ${progress}`,
    Cause: parked && `${parked.code}: ${parked.message}`,
    Offering: offering,
  };
}

function priceOf({ pricePerHour, listPricePerHour, extrasPerHour }: ClaimStory): string {
  const overlaid =
    pricePerHour === listPricePerHour
      ? ''
      : ` (planned at ${formatMoney(pricePerHour + extrasPerHour)}, by an overlay)`;
  return formatCost(listPricePerHour + extrasPerHour) + overlaid;
}

function renderNode({ name, claim, pods, keptBy }: NodeExplanation, now: string): string {
  const bought = claim && {
    ...claimFields(claim),
    Price: priceOf(claim),
    'Bought for': CAUSES[claim.cause],
    'Why this size': claim.reason,
    Trace: claim.traceId,
  };
  return paragraphs(
    formatFields({
      Node: claim ? claim.node : name,
      ...bought,
      Pods: pods.map(({ workload, count }) => `${count} of ${workload}`),
      'What keeps it': keptBy,
    }),
    formatRows(
      ['TIME', 'AGE', 'HISTORY'],
      (claim?.history ?? []).map(({ at, what }) => [at, relative(at, now), what]),
    ),
  );
}

function renderPods({ kind, name, workload, state, plannedAt, waiting, claims }: PodsExplanation, now: string): string {
  const stuckFirst = claims.toSorted((a, b) => Number(Boolean(b.parked)) - Number(Boolean(a.parked)));
  const more = claims.length - CLAIMS_SHOWN;
  return paragraphs(
    formatFields({
      Pod: kind === 'pod' ? name : undefined,
      Workload: workload,
      State: state,
      'Last plan': plannedAt && relative(plannedAt, now),
      Why: waiting.map(({ count, reason }) => `${countOf(count, 'pod')}: ${reason}`),
    }),
    ...stuckFirst.slice(0, CLAIMS_SHOWN).map((claim) =>
      formatFields({
        ...claimFields(claim),
        Refused: claim.refusals.map(({ offering, code, at }) => `${offering}: ${code}, ${relative(at, now)}`),
      }),
    ),
    more > 0 ? `and ${countOf(more, 'more claim')}, which -o json lists\n` : '',
  );
}

export function renderExplanation(explanation: Explanation): string {
  const { at, notes, unread } = explanation;
  return paragraphs(
    explanation.kind === 'node' ? renderNode(explanation, at) : renderPods(explanation, at),
    formatFields({ Note: notes }),
    formatUnread(unread),
  );
}
