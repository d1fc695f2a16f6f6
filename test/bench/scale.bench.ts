// The whole pipeline in virtual time at 500 and at 5,000 nodes, each in a process of its own.
import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { MINUTE, SECOND } from '../../shared/base/time.ts';
import { aService, grownWorld, measure, turnOver } from './scale-world.ts';

const BURST = 10_000;
const BURST_PODS_PER_SECOND = 500;
const TURNOVER_PODS_PER_SECOND = 20;
/** Launches before this many go out at once, and are left out of the sustained rate. */
const FIRST_BURST = 60;

function sustainedRate(puts) {
  const accepted = puts.filter(({ status }) => status < 300).slice(FIRST_BURST);
  return (accepted.length - 1) / ((accepted.at(-1).at - accepted[0].at) / SECOND);
}

async function burst(world) {
  world.cluster.apply([aService('burst', 0)]);
  const firstPut = world.azure.vmPuts.length;
  const { forwarderMessages } = await measure(world, async () => {
    for (let pods = BURST_PODS_PER_SECOND; pods <= BURST; pods += BURST_PODS_PER_SECOND) {
      world.cluster.scale('default', 'burst', pods);
      await world.clock.advance(SECOND);
    }
  });
  const { cpuSeconds } = await measure(world, () => world.settle({ untilAllRun: true }));
  return { forwarderMessages, cpuSeconds, vmsPerSecond: sustainedRate(world.azure.vmPuts.slice(firstPut)) };
}

async function measureAt(nodes) {
  const started = process.cpuUsage();
  const grown = await grownWorld(nodes);
  const { world } = grown;
  const { user, system } = process.cpuUsage(started);
  const growth = {
    nodes: world.azure.inventory().vms.length,
    cpuSeconds: (user + system) / 1e6,
    peakMegabytes: process.resourceUsage().maxRSS / 1024,
    vmsPerSecond: sustainedRate(world.azure.vmPuts),
  };
  await world.clock.advance(10 * MINUTE);
  const idle = await measure(world, () => world.clock.advance(10 * MINUTE));
  const turnover = await measure(world, () => turnOver(grown, TURNOVER_PODS_PER_SECOND, 120));
  await world.settle({ untilAllRun: true });
  return {
    growth,
    idleForwarderMessagesPerMinute: idle.forwarderMessages / 10,
    idleCpuSeconds: idle.cpuSeconds,
    turnoverCreditsPerSecond: turnover.credits / turnover.seconds,
    turnoverCpuSeconds: turnover.cpuSeconds,
    burst: await burst(world),
    end: {
      ...world.cluster.podCounts(),
      deadLetters: world.broker.deadLetters().length,
      throttledByArm: world.azure.throttled,
    },
  };
}

export async function run() {
  for (const nodes of [500, 5000]) {
    const self = [...process.execArgv, '--max-old-space-size=8192', fileURLToPath(import.meta.url), String(nodes)];
    execFileSync(process.execPath, self, { stdio: 'inherit' });
  }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  if (process.argv[2]) console.log(JSON.stringify(await measureAt(Number(process.argv[2])), undefined, 2));
  else await run();
}
