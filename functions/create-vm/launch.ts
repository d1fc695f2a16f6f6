import { classKey } from '../../shared/api/node-class.ts';
import { MINUTE, SECOND } from '../../shared/base/time.ts';
import { imageId } from '../../shared/domain/catalogue/images/image.ts';
import type { QuotaHeadroom } from '../../shared/domain/catalogue/instance-type.ts';
import type { ClassSupply } from '../../shared/domain/catalogue/instance-types.ts';
import { type Attempt, type Choice, type Claim, describeChoice } from '../../shared/domain/claims/claim.ts';
import { vmName } from '../../shared/domain/claims/names.ts';
import type { TerminationReason } from '../../shared/domain/claims/termination.ts';
import {
  beginAttempt,
  markLaunched,
  pauseLaunch,
  releaseLease,
  resumeAttempt,
  resumeLaunch,
} from '../../shared/domain/claims/transitions.ts';
import { nodeLabelsOf, resolveOffering } from '../../shared/domain/demand/orders.ts';
import { CAPACITY_TYPES } from '../../shared/domain/model/capacity-types.ts';
import { checkAgain, checkAt } from '../../shared/lifecycle/check-again.ts';
import { terminateClaim } from '../../shared/lifecycle/terminate.ts';
import { RequestRefused, type Vm } from '../../shared/ports/arm.ts';
import { LaunchesPaused } from '../../shared/services/guarded-ports.ts';
import type { Services } from '../../shared/services/services.ts';
import { readControls } from '../../shared/state/controls.ts';
import { checkOf, schedulePoll } from './next-check.ts';
import { fallBackOnceFenced, handleRefusal } from './refusal.ts';
import { requestVm, UnansweredPut } from './request-vm.ts';

/** A slot this close is as good as due, and not worth another message. */
const SLOT_TOLERANCE = SECOND;

function fitsQuota({ capacityType, vcpus, family }: Choice, quota: QuotaHeadroom | undefined): boolean {
  const bounds =
    CAPACITY_TYPES[capacityType].priority === 'spot' ? [quota?.spot] : [quota?.regional, quota?.families[family]];
  return bounds.every((left) => left === undefined || vcpus <= left);
}

/** Takes a claim from `planned` until ARM has accepted its VM. */
export class Launcher {
  readonly #services: Services;

  constructor(services: Services) {
    this.#services = services;
  }

  async begin(claim: Claim): Promise<void> {
    const { clock, publish, discovery } = this.#services;
    if (claim.notBefore > clock.now() + SLOT_TOLERANCE)
      return publish(checkAt(checkOf(claim), clock.now(), claim.notBefore));
    const [controls, loaded, settings] = await Promise.all([
      readControls(this.#services),
      this.#services.supply.loadClass(claim.classRef),
      discovery.settings(),
    ]);
    if (controls.launchesPaused || claim.pausedQueue !== undefined) return this.#wait(claim, controls.launchesPaused);
    if (!loaded || loaded.supply.notReady) return this.#giveUpOnClass(claim, loaded?.supply);

    const { supply, quota } = loaded;
    const [choice, ...fallbacks] = [claim.choice, ...claim.fallbacks].filter((candidate) => {
      const offer = resolveOffering(supply, candidate);
      return offer && !offer.offering.unavailable && fitsQuota(candidate, quota);
    });
    const offer = choice && resolveOffering(supply, choice);
    if (!choice || !offer)
      return this.#end(claim, 'InsufficientCapacity', 'none of its offerings is available any more');

    const builtFrom = {
      image: imageId(offer.type.image),
      classHash: supply.hash,
      bootstrapHash: supply.bootstrapHash,
      kubernetesVersion: supply.kubernetesVersion,
      kubeletIdentity: settings.nodes.kubeletIdentityClientId,
    };
    const node = { labels: nodeLabelsOf(claim, offer), builtFrom };
    const begun = await this.#services.claims.change(claim.name, (current) =>
      current.updatedAt === claim.updatedAt
        ? beginAttempt(current, [choice, ...fallbacks], node, clock.now())
        : undefined,
    );
    if (begun?.attempt) await this.#send(begun, begun.attempt, () => requestVm(this.#services, begun, supply, offer));
    else await schedulePoll(this.#services, claim);
  }

  /** An earlier delivery stored the attempt, and its PUT may have gone out. So the same VM is sought, never another. */
  async resume(claim: Claim): Promise<void> {
    const { clock, publish, machines } = this.#services;
    const resumed = await this.#services.claims.change(claim.name, (current) => resumeAttempt(current, clock.now()));
    if (!resumed?.attempt) return publish(checkAgain(checkOf(claim), clock.now(), 30 * SECOND));
    const name = vmName(claim.name, resumed.attempt.number);
    await this.#send(resumed, resumed.attempt, async () => {
      const existing = await machines.getVm(name);
      if (existing) return existing;
      const { refusedAs } = resumed.attempt ?? {};
      if (refusedAs !== undefined) return void (await fallBackOnceFenced(this.#services, resumed, name, refusedAs));
      const supply = (await this.#services.supply.loadClass(claim.classRef))?.supply;
      const offer = resolveOffering(supply, resumed.choice);
      if (supply && offer) return requestVm(this.#services, resumed, supply, offer);
      await this.#giveUpOnClass(resumed, supply);
      return undefined;
    });
  }

  async #wait(claim: Claim, isPaused: boolean): Promise<void> {
    const now = this.#services.clock.now();
    const changed = await this.#services.claims.change(
      claim.name,
      isPaused ? pauseLaunch : (current) => resumeLaunch(current, now),
    );
    const { notBefore } = changed ?? claim;
    await this.#services.publish(
      isPaused ? checkAgain(checkOf(claim), now, MINUTE) : checkAt(checkOf(claim), now, notBefore),
    );
  }

  /** Runs `request` under the attempt's lease, which is given back however it ends. */
  async #send(claim: Claim, attempt: Attempt, request: () => Promise<Vm | undefined>): Promise<void> {
    let isHeld = true;
    let isUnanswered = false;
    try {
      const vm = await request();
      if (!vm) return;
      const launched = await this.#services.claims.change(claim.name, (current) =>
        markLaunched(current, attempt.number, vm),
      );
      isHeld = false;
      const fields = { event: 'vm-requested', claim: claim.name, vm: vm.name, offering: describeChoice(claim.choice) };
      this.#services.log.info(fields, `Requested VM ${vm.name}`);
      await schedulePoll(this.#services, launched ?? claim);
    } catch (error) {
      isUnanswered = error instanceof UnansweredPut;
      if (error instanceof LaunchesPaused) await this.#wait(claim, true);
      else if (error instanceof RequestRefused) await handleRefusal(this.#services, claim, error);
      else throw error;
    } finally {
      // If this write fails too, the lease runs out by itself.
      if (isHeld)
        await this.#services.claims
          .change(claim.name, (current) => releaseLease(current, attempt, isUnanswered))
          .catch(() => undefined);
    }
  }

  #giveUpOnClass(claim: Claim, supply: ClassSupply | undefined): Promise<void> {
    const cause = supply ? (supply.notReady ?? `no longer offers ${claim.choice.instanceType}`) : 'does not exist';
    return this.#end(claim, 'NodeClassNotReady', `${classKey(claim.classRef)}: ${cause}`);
  }

  async #end(claim: Claim, reason: TerminationReason, message: string): Promise<void> {
    await terminateClaim(this.#services, claim.name, { reason, message }, (current) => current.phase === claim.phase);
  }
}
