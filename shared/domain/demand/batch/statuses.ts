// What a plan means for the status of each CapacityBuffer and ProvisioningRequest.
import { ACTIVE_CAPACITY } from '../../../api/capacity-buffer.ts';
import { MINUTE } from '../../../base/time.ts';
import type { BufferView } from '../../model/batch.ts';
import { fails, holds, type Verdict } from '../../model/conditions.ts';
import { totalCount } from '../../model/resources.ts';
import type { WholePlan } from './plan-all.ts';
import type { GangOutcome } from './plan-gang.ts';

const BOOKING = 10 * MINUTE;

export interface Status {
  verdicts: Verdict[];
  fields?: Record<string, unknown>;
}

function holdsAs(type: string, reason: string, message = ''): Verdict {
  return { ...holds(type, message), reason };
}

/** `withheld` says why nothing is being bought. */
export function bufferStatus(
  { pods, template, problem }: BufferView,
  { buffers, open }: WholePlan,
  withheld?: string,
): Status {
  const [id = ''] = Object.keys(pods);
  const wanted = totalCount(pods);
  const ready = Object.entries(buffers.plan.placements).reduce(
    (sum, [name, placed]) => sum + (open.has(name) ? (placed[id] ?? 0) : 0),
    0,
  );
  const stuck = buffers.plan.unplaced.find(({ shape }) => shape === id)?.reason;
  const room = `There is room for ${ready} of ${wanted} pods`;
  const obstacle = stuck ?? withheld;

  let provisioning = holdsAs('Provisioning', 'FitsExistingCapacity', room);
  if (problem) provisioning = fails('Provisioning', 'NotReadyForProvisioning', problem.message);
  else if (wanted === 0) provisioning = fails('Provisioning', 'BufferEmpty', 'It asks for no room');
  else if (ready < wanted)
    provisioning = fails(
      'Provisioning',
      'RequiresNewCapacity',
      obstacle ? `${room}: ${obstacle}` : `${room}, and more is on its way`,
    );
  return {
    verdicts: [
      problem
        ? fails('ReadyForProvisioning', problem.code, problem.message)
        : holdsAs('ReadyForProvisioning', 'Resolved'),
      provisioning,
      buffers.limited.has(id)
        ? holdsAs('LimitedByQuotas', 'LimitReached', stuck)
        : fails('LimitedByQuotas', 'WithinLimits', ''),
    ],
    fields: {
      replicas: wanted,
      provisioningStrategy: ACTIVE_CAPACITY,
      podTemplateRef: template && { name: template.name },
      podTemplateGeneration: template?.generation,
    },
  };
}

/** Undefined for a PodGroup, whose status is its scheduler's, and while there is nothing new to say. */
export function requestStatus(
  { gang, state, why = '', zone }: GangOutcome,
  now: number,
  withheld?: string,
): Status | undefined {
  const { request, problem } = gang;
  if (!request) return undefined;
  if (request.provisionedAt !== undefined) {
    const expired = holdsAs('BookingExpired', 'CapacityReservationTimeExpired', 'Its room is no longer kept');
    return now < request.provisionedAt + BOOKING ? undefined : { verdicts: [expired] };
  }
  const accepted = holds('Accepted');
  if (state === 'ready') {
    const reason = request.onlyChecks ? 'CapacityIsFound' : 'CapacityIsProvisioned';
    const provisioned = holdsAs('Provisioned', reason, 'Nodes with room for all its pods are ready');
    return { verdicts: [accepted, provisioned], fields: { provisioningClassDetails: zone && { zone } } };
  }
  if (now >= request.validUntil)
    return { verdicts: [accepted, holdsAs('Failed', 'Expired', 'It was not provisioned in time')] };
  if (state === 'starting') {
    const message = withheld ? `Its nodes could be bought, but ${withheld}` : 'Its nodes are on their way';
    return { verdicts: [accepted, fails('Provisioned', 'Provisioning', message)] };
  }
  const isFinal = request.onlyChecks && request.noRetry && state === 'waiting' && !problem;
  const missing = fails('Provisioned', problem?.code ?? 'CapacityIsNotFound', why);
  return { verdicts: [accepted, missing, ...(isFinal ? [holdsAs('Failed', 'CapacityIsNotFound', why)] : [])] };
}
