// What Joiner itself costs a month, from the messages, executions and Cosmos operations counted in a virtual hour.
import { fileURLToPath } from 'node:url';
import { HOUR, MINUTE } from '../../shared/base/time.ts';
import { ALWAYS_READY, grownWorld, measure, turnOver } from './scale-world.ts';

const HOURS_PER_MONTH = 730;
const MILLION = 1e6;
const INSTANCE_GB = 2;
// List prices in USD. An execution is billed for a second at least, which is what nearly all of ours are.
const PRICES = {
  serviceBus: { perHour: 0.0135, includedOperations: 13 * MILLION, perMillion: 0.8 },
  functions: { perGbSecond: 0.000026, freeGbSeconds: 100_000, perMillion: 0.4, freeExecutions: 250_000 },
  alwaysReady: { idleGbSecond: 0.000004, busyGbSecond: 0.000016 },
  cosmosPerMillionUnits: 0.25,
  basicRegistry: 0.167 * (HOURS_PER_MONTH / 24),
  // Two queries every five minutes, and one metric.
  alerts: 2 * 1.5 + 0.1,
  // The free grant is for a whole billing account, so it is not counted.
  logsPerGb: 2.3,
};
/** An estimate, for the host's own records and our lines and metrics. */
const LOG_BYTES_PER_EXECUTION = 5000;

function monthly({ seconds, messages, executions, readyExecutions, requestUnits }) {
  const times = (HOURS_PER_MONTH * 3600) / seconds;
  const { serviceBus, functions, alwaysReady } = PRICES;
  const beyond = (used, free) => Math.max(0, used * times - free);
  // Each message is sent once, and each execution receives and completes one.
  const operations = messages + 2 * executions;
  const onDemand = (count) =>
    beyond(count * INSTANCE_GB, functions.freeGbSeconds) * functions.perGbSecond +
    (beyond(count, functions.freeExecutions) / MILLION) * functions.perMillion;
  const ready =
    ALWAYS_READY.length * INSTANCE_GB * HOURS_PER_MONTH * 3600 * alwaysReady.idleGbSecond +
    readyExecutions * times * (INSTANCE_GB * alwaysReady.busyGbSecond + functions.perMillion / MILLION);
  const cost = {
    serviceBus:
      serviceBus.perHour * HOURS_PER_MONTH +
      (beyond(operations, serviceBus.includedOperations) / MILLION) * serviceBus.perMillion,
    functions: ready + onDemand(executions - readyExecutions),
    cosmos: ((requestUnits * times) / MILLION) * PRICES.cosmosPerMillionUnits,
    logs: ((executions * times * LOG_BYTES_PER_EXECUTION) / 1e9) * PRICES.logsPerGb,
    registryAndAlerts: PRICES.basicRegistry + PRICES.alerts,
  };
  const total = Object.values(cost).reduce((sum, amount) => sum + amount);
  const dollars = Object.entries({ ...cost, total, scaledToZero: total - cost.functions + onDemand(executions) });
  return {
    anHour: { messages, executions, requestUnits: Math.round(requestUnits) },
    dollarsAMonth: Object.fromEntries(dollars.map(([name, amount]) => [name, Number(amount.toFixed(2))])),
  };
}

async function idle() {
  const { world } = await grownWorld(20);
  await world.clock.advance(15 * MINUTE);
  return measure(world, () => world.clock.advance(HOUR));
}

/** Two pods are replaced each second, and each hour the load rises by a tenth and falls back. */
async function busy() {
  const grown = await grownWorld(500);
  const scale = (replicas) => {
    for (const name of grown.services.slice(0, 10)) grown.world.cluster.scale('default', name, replicas);
  };
  return measure(grown.world, async () => {
    for (const replicas of [300, 150]) {
      scale(replicas);
      await turnOver(grown, 2, 1800);
    }
  });
}

export async function run() {
  console.log('idle, 20 nodes:', monthly(await idle()));
  console.log('busy, 500 nodes:', monthly(await busy()));
}

if (process.argv[1] === fileURLToPath(import.meta.url)) await run();
