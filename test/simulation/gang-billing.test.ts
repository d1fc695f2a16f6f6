// No part of a gang is billed for more than 20 minutes without the rest. GANG_SEEDS=200 runs more seeds.
import { expect, it } from 'vitest';
import { replayDeadLetters } from '../../cli/dlq/replay.ts';
import { memoryDeadLetters } from '../../local/service-bus/memory-dead-letters.ts';
import { FaultyWorld } from '../../local/simulation/faulty-world.ts';
import { VirtualWorld } from '../../local/virtual-world.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { HOUR, MINUTE, SECOND } from '../../shared/base/time.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import { gang } from '../support/batch-objects.ts';
import { nodeClass, pool } from '../support/claim-world.ts';

const SEEDS = Array.from({ length: Number(process.env.GANG_SEEDS ?? 3) }, (_, at) => at + 1);
const RATES = [0.03, 0.1, 0.2];
const LOOK_EVERY = 15 * SECOND;

/** The longest, in minutes, that any VM stood with none of the gang's pods on it. It reads none of Joiner's records. */
async function longestIdle(world, isOver) {
  // Nothing but the gang's own rules may remove a node.
  world.cluster.apply([nodeClass(), pool(), ...gang('train', 4)]);
  world.start();
  const idle = new Map();
  for (const start = world.clock.now(); !isOver(world.clock.now() - start); await world.clock.advance(LOOK_EVERY)) {
    const used = (await listAll(world.cluster.api, Kinds.pod)).map(({ spec }) => spec.nodeName);
    // Azure has refused to delete these, and only a person can mend that.
    const refused = world.broker.deadLetters().filter(({ subscription }) => subscription === 'delete-vm');
    for (const { name, provisioningState, tags } of world.azure.inventory().vms) {
      if (refused.some(({ body }) => body.includes(tags['joiner.dev_claim']))) continue;
      if (provisioningState !== 'Failed' && !used.includes(name)) idle.set(name, (idle.get(name) ?? 0) + LOOK_EVERY);
    }
  }
  world.host.stop();
  return Math.max(...idle.values()) / MINUTE;
}

it('releases three nodes whose fourth never joins', async () => {
  let joins = 0;
  const world = new VirtualWorld({ nodes: { joins: () => ++joins <= 3 } });
  const longest = await longestIdle(world, (elapsed) => elapsed > 25 * MINUTE);
  expect(longest).toBeGreaterThan(14);
  expect(longest).toBeLessThanOrEqual(20);
});

it.each(SEEDS)('holds under the faults of seed %i, and the gang runs in the end', async (seed) => {
  const replay = ({ broker, store, clock }) =>
    replayDeadLetters({ deadLetters: memoryDeadLetters(broker), store, clock });
  const world = new FaultyWorld({ rate: RATES[seed % RATES.length], replayDeadLetters: replay }, { seed });
  for (const minutes of [30, 36]) void world.clock.sleep(minutes * MINUTE).then(() => replay(world));
  const isRunning = () => world.cluster.podCounts().running === 4;
  const longest = await longestIdle(world, (elapsed) => elapsed > 3 * HOUR || (elapsed > 40 * MINUTE && isRunning()));
  expect(longest).toBeLessThanOrEqual(20);
  expect(isRunning()).toBe(true);
});
