import { toTimestamp } from '../../shared/base/time.ts';
import { type Claim, describeChoice } from '../../shared/domain/claims/claim.ts';
import { vmNameOf } from '../../shared/domain/claims/names.ts';
import { roundMoney } from '../output.ts';
import type { Records } from './records.ts';

export interface ClaimStory {
  name: string;
  node?: string;
  pool?: string;
  phase: Claim['phase'];
  /** How far it has got, and what it waits for. */
  progress: string;
  offering: string;
  /** USD, as the plan saw it: with overlays. */
  pricePerHour: number;
  listPricePerHour: number;
  /** Its disk, its address and the fixed price. */
  extrasPerHour: number;
  cause: Claim['cause'];
  /** Why this size. */
  reason: string;
  refusals: { offering: string; code: string; at: string }[];
  parked?: { code: string; message: string };
  history: { at: string; what: string }[];
  traceId?: string;
}

function progressOf(claim: Claim, { controls, deployment, parked }: Records): string {
  if (parked.has(claim.name)) return 'parked until you fix the cause and run joiner dlq replay';
  switch (claim.phase) {
    case 'planned':
      if (controls?.launchesPaused) return 'waiting for joiner resume, since launches are paused';
      return claim.notBefore > deployment.clock.now() ? 'waiting for its turn to launch' : 'about to ask for its VM';
    case 'launching':
      return 'asking Azure for its VM';
    case 'launched':
      return claim.attempt?.provisioned ? 'its VM runs, and its node has not joined yet' : 'Azure is creating its VM';
    case 'registered':
      return 'its node has joined, and is not ready for pods yet';
    case 'open':
      return 'its node takes pods';
    case 'terminating':
      return claim.termination?.drained ? 'its VM is being deleted' : 'its node is being drained';
    case 'gone':
      return 'nothing of it is left';
  }
}

function historyOf(claim: Claim): ClaimStory['history'] {
  const { createdAt, refusals, attempt, registeredAt, openedAt, termination, goneAt } = claim;
  const steps: [number | undefined, string][] = [
    [createdAt, claim.cause === 'adopted' ? 'Adopted from its VM' : 'Planned'],
    ...refusals.map(({ at, offering, code }): [number, string] => [at, `Azure refused ${offering}: ${code}`]),
    [attempt?.requestedAt, `Azure accepted ${describeChoice(claim.choice)}`],
    [registeredAt, 'The node joined'],
    [openedAt, 'The node opened to pods'],
    [termination?.at, `Removal began (${termination?.reason}): ${termination?.message}`],
    [goneAt, 'Gone'],
  ];
  return steps.flatMap(([at, what]) => (at === undefined ? [] : { at: toTimestamp(at), what }));
}

export function storyOf(claim: Claim, records: Records): ClaimStory {
  const { name, pool, phase, choice, cause, reason, refusals, traceparent } = claim;
  const failure = records.parked.get(name);
  return {
    name,
    node: phase === 'planned' ? undefined : vmNameOf(claim),
    pool,
    phase,
    progress: progressOf(claim, records),
    offering: describeChoice(choice),
    pricePerHour: roundMoney(choice.price),
    listPricePerHour: roundMoney(choice.charge.listPrice - (choice.extras ?? 0)),
    extrasPerHour: roundMoney(choice.extras ?? 0),
    cause,
    reason,
    refusals: refusals.map((refusal) => ({ ...refusal, at: toTimestamp(refusal.at) })),
    parked: failure && { code: failure.code, message: failure.message },
    history: historyOf(claim),
    traceId: traceparent?.split('-')[1],
  };
}
