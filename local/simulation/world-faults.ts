import { MINUTE, SECOND } from '../../shared/base/time.ts';
import type { RawMessage } from '../../shared/ports/bus.ts';
import type { SimulatedVm } from '../azure/simulated-azure.ts';
import type { VirtualWorld } from '../virtual-world.ts';
import type { Dice } from './dice.ts';

const AMPLE_QUOTA = 10_000_000;
/** All that a /16 has. */
const AMPLE_ADDRESSES = 2 ** 16 - 5;
const SPOT_NOTICE = 30 * SECOND;
const PERMISSIONS = ['Microsoft.Compute/virtualMachines/write', 'Microsoft.Compute/virtualMachines/delete'];
const OLD_MESSAGES_KEPT = 500;

export interface Stage {
  world: VirtualWorld;
  dice: Dice;
  /** Stops the forwarder, cleanly or not, and starts another after `downtime`. */
  restartForwarder(isKilled: boolean, downtime: number): Promise<void>;
  replayDeadLetters(): Promise<unknown>;
  /** VMs that the simulation took away, whose pods no budget could keep. */
  doomed: Set<string>;
  /** What the scenario set, to go back to. */
  regionalQuota?: number;
}

/** Does its harm, and says whether there was anything to do it to. */
type Mishap = (stage: Stage) => boolean | undefined;

function forAWhile({ dice }: Stage, mend: () => void): true {
  void dice.clock.sleep(dice.lasting(30 * SECOND, 5 * MINUTE)).then(mend);
  return true;
}

function doom({ world, dice, doomed }: Stage, isEligible: (vm: SimulatedVm) => boolean): string | undefined {
  const running = world.azure
    .inventory()
    .vms.filter((vm) => !vm.foreign && vm.powerState === 'running' && !doomed.has(vm.name));
  const name = dice.oneOf(running.filter(isEligible))?.name;
  if (name) doomed.add(name);
  return name;
}

function evict({ world }: Stage, name: string): void {
  if (world.azure.inventory().vms.some((vm) => vm.name === name)) world.azure.evictSpot(name);
}

const isSpot = (vm: SimulatedVm): boolean => vm.capacityType === 'spot';

const MISHAPS: Record<string, Mishap> = {
  'forwarder restarted': (stage) => {
    void stage.restartForwarder(stage.dice.between(0, 1) === 1, stage.dice.lasting(0, 2 * MINUTE));
    return true;
  },
  'watches cut or expired': ({ world, dice }) => {
    if (dice.between(0, 1)) world.cluster.cutWatches();
    else world.cluster.expireWatches();
    return true;
  },
  'lists lagging': (stage) => {
    stage.world.azure.setListLag(stage.dice.between(30 * SECOND, 5 * MINUTE));
    return forAWhile(stage, () => stage.world.azure.setListLag(0));
  },
  'zone out of capacity': (stage) => {
    const { world, dice } = stage;
    const refusal = {
      zone: String(dice.between(1, 3)),
      code: 'ZonalAllocationFailed',
      async: dice.between(0, 1) === 1,
    };
    return forAWhile(stage, world.azure.refuse(refusal));
  },
  'quota run out': (stage) => {
    stage.world.azure.setQuota({ regional: 0 });
    return forAWhile(stage, () => stage.world.azure.setQuota({ regional: stage.regionalQuota ?? AMPLE_QUOTA }));
  },
  'subnet full': (stage) => {
    stage.world.azure.setSubnetCapacity(0);
    return forAWhile(stage, () => stage.world.azure.setSubnetCapacity(AMPLE_ADDRESSES));
  },
  'permission missing': (stage) => {
    const action = stage.dice.oneOf(PERMISSIONS) ?? '';
    stage.world.azure.deny(action);
    return forAWhile(stage, () => stage.world.azure.grant(action));
  },
  'spot eviction with notice': (stage) => {
    const name = doom(stage, isSpot);
    if (!name) return false;
    void stage.world.nodes.setCondition(name, { type: 'PreemptionScheduled', status: 'True' });
    void stage.dice.clock.sleep(SPOT_NOTICE).then(() => evict(stage, name));
    return true;
  },
  'spot eviction without notice': (stage) => {
    const name = doom(stage, isSpot);
    if (name) evict(stage, name);
    return name !== undefined;
  },
  'VM deleted by hand': (stage) => {
    const name = doom(stage, () => true);
    if (name) stage.world.azure.removeVm(name);
    return name !== undefined;
  },
  'dead letters replayed': ({ world, replayDeadLetters }) => {
    if (world.broker.deadLetters().length === 0) return false;
    void replayDeadLetters();
    return true;
  },
};

/** Sends an earlier message again under a new id, as the replay of a dead letter that has gone stale. */
function staleReplays({ world, dice }: Stage): Mishap {
  const sent: RawMessage[] = [];
  let replays = 0;
  world.broker.onSend((message) => {
    if (sent.length < OLD_MESSAGES_KEPT) sent.push(message);
    else if (dice.isOn) sent[dice.between(0, OLD_MESSAGES_KEPT - 1)] = message;
  });
  return () => {
    const old = dice.oneOf(sent);
    if (!old) return false;
    const properties = { ...old.properties, replayOf: old.messageId };
    world.broker
      .sendRaw([{ ...old, properties, messageId: `stale-${++replays}`, deliverAt: undefined }])
      .catch(() => undefined);
    return true;
  };
}

/** Mishaps that belong to no one call. Every ten seconds one may strike, at the rate of the calls. */
export async function playMishaps(stage: Stage): Promise<void> {
  const { dice } = stage;
  const replayStale = staleReplays(stage);
  const mishaps = Object.entries(MISHAPS);
  for (; dice.isOn; await dice.clock.sleep(10 * SECOND)) {
    const [kind, mishap] = (dice.strikes() && dice.oneOf(mishaps)) || [];
    if (kind && mishap?.(stage)) dice.count(kind);
    if (dice.strikes(3) && replayStale(stage)) dice.count('old message replayed');
  }
}
