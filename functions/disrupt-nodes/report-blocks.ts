// Tells what keeps each node: as an event under Karpenter's reasons, and on its NodeClaim's conditions.
import { Kinds } from '../../shared/api/kinds.ts';
import { ConflictError } from '../../shared/base/errors.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { MINUTE, toTimestamp } from '../../shared/base/time.ts';
import { writeStatus } from '../../shared/cluster/object-status.ts';
import { type Block, eventReasonOf } from '../../shared/domain/disruption/block.ts';
import { DisruptionPlanner } from '../../shared/domain/disruption/disruption-planner.ts';
import { isLeaving, type ManagedNode } from '../../shared/domain/disruption/fleet.ts';
import { consolidationBlocks, dueClause, renewalBlocks } from '../../shared/domain/disruption/what-keeps.ts';
import { fails, holds, type Verdict } from '../../shared/domain/model/conditions.ts';
import { nodeClaimNameOf } from '../../shared/lifecycle/terminate.ts';
import { type DisruptionRun, PARALLEL_CALLS } from './run.ts';

const LOOK_EVERY = MINUTE;
/** Each look at a node may run the planner, so a large cluster is gone through over several wakes. */
const MOST_NODES = 25;
/** A node on which nothing has changed is looked at this seldom, which is before its event lapses. */
const REPEAT = 50 * MINUTE;

interface Told {
  at: number;
  /** Of what could change the answer, short of running the planner. */
  state: string;
  codes: string;
}

/** One that lasts says more than one that passes. */
function mainOf(blocks: readonly Block[]): Block | undefined {
  return blocks.find(eventReasonOf) ?? blocks[0];
}

/** Keep one for the life of the process. A new one tells everything once more. */
export class BlockReporter {
  #told = new Map<string, Told>();
  #lookedAt = 0;

  async report(run: DisruptionRun): Promise<void> {
    const { fleet } = run;
    const { now } = fleet.facts;
    if (now < this.#lookedAt + LOOK_EVERY) return;
    this.#lookedAt = now;
    this.#told = new Map([...this.#told].filter(([name]) => fleet.members.has(name)));
    const planner = new DisruptionPlanner(fleet);
    const due = [...fleet.members.values()].flatMap((member) => {
      if (isLeaving(member)) return [];
      const codes = planner.blocks(member, member.outdated?.reason ?? 'Underutilized').map(({ code }) => code);
      const state = JSON.stringify([codes, member.outdated?.why, member.closedAt, member.pods]);
      const told = this.#told.get(member.node.name);
      return told?.state === state && now < told.at + REPEAT ? [] : { member, state, at: told?.at ?? 0 };
    });
    const longestUntold = due.sort((first, second) => first.at - second.at).slice(0, MOST_NODES);
    await inParallel(longestUntold, PARALLEL_CALLS, ({ member, state }) => this.#tell(run, planner, member, state));
  }

  async #tell(
    { services }: DisruptionRun,
    planner: DisruptionPlanner,
    member: ManagedNode,
    state: string,
  ): Promise<void> {
    const { node, claim, outdated } = member;
    const { now } = planner.fleet.facts;
    const saving = mainOf(consolidationBlocks(member, planner));
    const renewal = outdated && mainOf(renewalBlocks(member, outdated.reason, planner));
    const due = renewal && { ...renewal, message: `${dueClause(member)}, but ${renewal.message}` };
    const codes = [saving?.code, outdated?.reason, due?.code].join();
    const told = this.#told.get(node.name);
    if (told?.codes === codes && now < told.at + REPEAT) {
      this.#told.set(node.name, { ...told, state });
      return;
    }
    const verdicts: Verdict[] = [
      saving ? fails('Consolidatable', saving.code, saving.message) : holds('Consolidatable'),
      due
        ? { type: 'DisruptionBlocked', status: 'True', reason: due.code, message: due.message }
        : fails('DisruptionBlocked', 'NotBlocked', ''),
    ];
    const object = await services.kubernetes.get(Kinds.nodeClaim, { name: nodeClaimNameOf(claim) });
    try {
      if (object)
        await writeStatus(services, Kinds.nodeClaim, object, verdicts, {
          lastPodEventTime: toTimestamp(node.lastPodEventAt),
        });
    } catch (error) {
      if (error instanceof ConflictError) return;
      throw error;
    }
    const main = outdated ? due : saving;
    const reason = main && eventReasonOf(main);
    if (main && reason) {
      const about = { kind: Kinds.node, name: node.name };
      await services.recordEvent({ about, type: 'Normal', reason, message: `The node stays: ${main.message}` });
    }
    if (due && reason)
      services.log.info({ event: 'node-stays', node: node.name }, `${node.name} stays: ${due.message}`);
    this.#told.set(node.name, { at: now, state, codes });
  }
}
