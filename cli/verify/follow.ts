// The stages that follow one pod in and its node out. They only watch: every step is the deployment's own.
import { z } from 'zod';
import { isNodeReady } from '../../shared/api/core/node.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import type { NodePool } from '../../shared/api/node-pool.ts';
import { messageOf } from '../../shared/base/errors.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { readNode } from '../../shared/cluster/remove-node.ts';
import { type Claim, describeChoice, isEnding } from '../../shared/domain/claims/claim.ts';
import { vmNameOf } from '../../shared/domain/claims/names.ts';
import { REGISTRATION_TIMEOUT } from '../../shared/domain/claims/transitions.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import { readControls } from '../../shared/state/controls.ts';
import { failures } from '../../shared/state/failures.ts';
import { readLastPlan } from '../../shared/state/last-plan.ts';
import { poolHealth } from '../../shared/state/pool-health.ts';
import { bootLogSchema } from '../../shared/telemetry/health.ts';
import { askApp } from '../doctor/ask-app.ts';
import { formatDuration } from '../status/words.ts';
import { QUOTA_FIX } from './preflight.ts';
import { StageFailure, type Waiting, waitFor } from './stages.ts';
import type { Trial } from './trial.ts';

const PLAN_LIMIT = 5 * MINUTE;
const VM_LIMIT = 10 * MINUTE;
const RUNNING_LIMIT = 10 * MINUTE;
export const REMOVAL_LIMIT = 15 * MINUTE;
/** Time to read a boot log before Joiner gives its VM up. */
const BOOT_LOG_MARGIN = MINUTE;

const QUOTA_CODES = ['OperationNotAllowed', 'QuotaExceeded'];
const UNUSABLE_IMAGE = ['ImagePullBackOff', 'InvalidImageName', 'CreateContainerConfigError'];
const SEE_LOGS = "Run joiner doctor, and read the functions' logs in Application Insights.";
const FIX_CAUSE = 'Fix the cause that is named, and run joiner verify again. A new role can take ten minutes.';
const JOIN_FIX =
  "Check that the node's subnet can resolve and reach the API server, and that the class's image and bootstrap suit " +
  'the cluster. See docs/nodes.md.';

const eventSchema = z.object({ message: z.string() });

function endOf(claim: Claim): StageFailure {
  const { reason, message = 'it has gone' } = claim.termination ?? {};
  const cause = `Joiner gave up ${claim.name}: ${message}`;
  if (reason !== 'InsufficientCapacity') return new StageFailure(cause, FIX_CAUSE);
  if (claim.refusals.some(({ code }) => QUOTA_CODES.includes(code)))
    return new StageFailure(`${cause}. The subscription's vCPU quota is used up.`, QUOTA_FIX);
  return new StageFailure(cause, 'Let the pool use more sizes or zones, or try again later.');
}

export class Follower {
  readonly #trial: Trial;
  readonly #waiting: Waiting;
  #claimName = '';

  constructor(trial: Trial, signal: AbortSignal) {
    this.#trial = trial;
    this.#waiting = { clock: trial.deployment.clock, signal };
  }

  async plan(model: NodePool, image: string | undefined): Promise<string> {
    const trial = this.#trial;
    await trial.removeOldPools();
    const pool = await trial.createPool(model);
    // A plan that had the pod and not yet its pool would call the pod unschedulable.
    if (!(await waitFor(this.#waiting, PLAN_LIMIT, () => trial.isPoolSeen()))) {
      await this.#assertNoDeadLetter('plan-nodes');
      throw new StageFailure(
        'The forwarder did not report the new pool.',
        'See "Silent forwarder" in docs/runbooks.md.',
      );
    }
    await trial.createPod(pool, image);
    const claim = await waitFor(this.#waiting, PLAN_LIMIT, async () => {
      const [found] = await trial.findClaims();
      if (!found) await this.#assertPlannable();
      return found;
    });
    if (!claim) throw await this.#whyUnplanned();
    this.#claimName = claim.name;
    return `Planned ${describeChoice(claim.choice)} for the pod.`;
  }

  async vm(): Promise<string> {
    const claim = await this.#reach(VM_LIMIT, ({ attempt, registeredAt }) =>
      Boolean(attempt?.provisioned || registeredAt),
    );
    if (claim) {
      const refused = claim.refusals.map(({ offering, code }) => `\nAzure first refused ${offering}: ${code}.`);
      return `Azure runs ${vmNameOf(claim)}, ${describeChoice(claim.choice)}.${refused.join('')}`;
    }
    const stuck = await this.#claim();
    const limit = formatDuration(VM_LIMIT);
    if (stuck.phase !== 'launched') throw new StageFailure(`Azure accepted no VM in ${limit}.`, SEE_LOGS);
    throw await this.#withBootLog(`Azure did not finish creating ${vmNameOf(stuck)} in ${limit}.`);
  }

  async registration(joinTimeout: number): Promise<string> {
    const launched = await this.#claim();
    const name = vmNameOf(launched) ?? '';
    const givenUpAt = (launched.attempt?.requestedAt ?? 0) + REGISTRATION_TIMEOUT;
    const limit = Math.min(joinTimeout, givenUpAt - BOOT_LOG_MARGIN - this.#waiting.clock.now());
    if (await this.#reach(limit, ({ registeredAt }) => registeredAt !== undefined)) return `Node ${name} joined.`;
    if (await readNode(this.#trial.cluster, name)) {
      await this.#assertNoDeadLetter('sync-node');
      throw new StageFailure(`Node ${name} joined, and sync-node did not take it in.`, SEE_LOGS);
    }
    throw await this.#withBootLog(`${name} runs, and did not join the cluster in ${formatDuration(limit)}.`);
  }

  async running(): Promise<string> {
    const isRunning = await this.#reach(RUNNING_LIMIT, async () => {
      const status = await this.#trial.podStatus();
      const { reason = '', message = '' } = status?.containerStatuses[0]?.state.waiting ?? {};
      if (UNUSABLE_IMAGE.includes(reason)) {
        throw new StageFailure(
          `${reason}: ${message}`,
          'Let the node reach the registry, or name another with --image.',
        );
      }
      if (!status || status.phase === 'Failed')
        throw new StageFailure(`The pod ended. ${status?.message ?? ''}`, 'kubectl get events -A says what ended it.');
      return status.phase === 'Running';
    });
    if (!isRunning) throw await this.#whyNotRunning();
    return 'The pod runs.';
  }

  async removal(): Promise<string> {
    const trial = this.#trial;
    await trial.removePod();
    const { disruptionPaused } = await readControls(trial.deployment);
    if (disruptionPaused) await trial.removePool();
    const isGone = await waitFor(this.#waiting, REMOVAL_LIMIT, async () => {
      await this.#assertNoDeadLetter('delete-vm', this.#claimName);
      return (await this.#claim()).phase === 'gone';
    });
    const claim = await this.#claim();
    if (isGone && disruptionPaused) return 'Disruption is paused, so the pool was deleted. Its VM has gone.';
    if (isGone) return 'The empty node was removed, and its VM has gone.';
    await this.#assertNoDeadLetter('disrupt-nodes');
    const cause = claim.termination
      ? 'The node was not drained and deleted'
      : 'The empty node was not chosen for removal';
    throw new StageFailure(`${cause} in ${formatDuration(REMOVAL_LIMIT)}.`, `Run joiner explain claim/${claim.name}.`);
  }

  async #claim(): Promise<Claim> {
    const claim = await this.#trial.claims.get(this.#claimName);
    if (!claim) throw new StageFailure(`The record of ${this.#claimName} has gone from Cosmos.`, SEE_LOGS);
    return claim;
  }

  /** The claim once it passes `test`. It fails at once when the claim ends or `create-vm` gives it up. */
  #reach(limit: number, test: (claim: Claim) => boolean | Promise<boolean>): Promise<Claim | undefined> {
    return waitFor(this.#waiting, limit, async () => {
      const claim = await this.#claim();
      if (isEnding(claim)) throw endOf(claim);
      await this.#assertNoDeadLetter('create-vm', claim.name);
      return (await test(claim)) && claim;
    });
  }

  async #assertNoDeadLetter(functionName: string, claim?: string): Promise<void> {
    const records = (await failures(this.#trial.deployment).list(functionName)).map(({ value }) => value);
    const [last] = records
      .filter((failure) => failure.isFinal && (claim === undefined || failure.claim === claim))
      .sort((first, second) => second.at - first.at);
    if (last) throw new StageFailure(`${functionName} gave up (${last.code}): ${last.message}`, FIX_CAUSE);
  }

  async #assertPlannable(): Promise<void> {
    const { deployment, name, namespace } = this.#trial;
    // A launch can fail, and its claim go, between two looks.
    const health = await poolHealth(deployment).get(name);
    if (health) throw new StageFailure(`The launch failed: ${health.value.cause}`, FIX_CAUSE);
    const verdict = (await readLastPlan(deployment))?.waiting.find(
      ({ workload }) => workload === `${namespace}/${name}`,
    );
    if (verdict?.outcome === 'unschedulable') throw new StageFailure(verdict.reason, FIX_CAUSE);
  }

  async #whyUnplanned(): Promise<StageFailure> {
    const { cluster, name, namespace } = this.#trial;
    if (await this.#trial.podStatus()) {
      await this.#assertNoDeadLetter('plan-nodes');
      return new StageFailure(`No node was planned for the pod in ${formatDuration(PLAN_LIMIT)}.`, SEE_LOGS);
    }
    const events = await listAll(cluster, Kinds.event, { namespace, fieldSelector: `involvedObject.name=${name}` });
    return new StageFailure(
      `Kubernetes made no pod for the Job. ${eventSchema.safeParse(events.at(-1)).data?.message ?? ''}`,
      `Let admission policies and quotas in ${namespace} allow the pod, or name an allowed image with --image.`,
    );
  }

  async #whyNotRunning(): Promise<StageFailure> {
    const claim = await this.#claim();
    const name = vmNameOf(claim) ?? '';
    const node = await readNode(this.#trial.cluster, name);
    if (node && !isNodeReady(node)) {
      const said = node.status.conditions.find(({ type }) => type === 'Ready')?.message ?? '';
      return new StageFailure(
        `Node ${name} is not ready. ${said}`,
        "Check that the CNI's DaemonSet tolerates every taint.",
      );
    }
    if (claim.phase !== 'open') {
      await this.#assertNoDeadLetter('sync-node');
      const taints = node?.spec.taints.map(({ key }) => key).join(', ');
      return new StageFailure(
        `Node ${name} is ready, and was never opened to pods. Its taints are ${taints}.`,
        'Remove from the pool any startup taint that nothing in this cluster lifts.',
      );
    }
    const status = await this.#trial.podStatus();
    const remarks = [status?.containerStatuses[0]?.state.waiting, ...(status?.conditions ?? [])];
    const said = remarks.flatMap((remark) => remark?.message ?? remark?.reason ?? []).join('\n');
    return new StageFailure(`The pod did not start.\n${said}`.trim(), 'kubectl get events -A says what it waited for.');
  }

  async #withBootLog(cause: string): Promise<StageFailure> {
    try {
      const { lines } = await askApp(this.#trial.deployment, { bootLog: this.#claimName }, bootLogSchema);
      return new StageFailure(lines.length > 0 ? cause : `${cause} It has written no boot log.`, JOIN_FIX, lines);
    } catch (error) {
      return new StageFailure(`${cause}\nIts boot log could not be read: ${messageOf(error)}`, JOIN_FIX);
    }
  }
}
