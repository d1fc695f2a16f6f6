import { fork } from 'node:child_process';
import { writeSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { tryOddObject } from './odd-objects.ts';
import { rateOf, runOnce, simulate } from './simulate.ts';

const number = { type: 'string' } as const;
const { values } = parseArgs({
  options: {
    seeds: number,
    from: number,
    seed: number,
    workers: number,
    until: { type: 'string' },
    log: { type: 'boolean' },
    odd: { type: 'boolean' },
  },
});
const first = Number(values.seed ?? values.from ?? 1);
const count = values.seed ? 1 : Number(values.seeds ?? 100);

async function summarise({ seed, faultless = {} }) {
  if (values.odd) return tryOddObject(seed);
  const onLog = values.log ? (line) => process.stdout.write(line) : undefined;
  const { world: _world, ...result } = await simulate(seed, { onLog, faultless });
  return result;
}

function inWorkers(onResult) {
  let next = first;
  const faultless = {};
  const work = () =>
    new Promise((resolve, reject) => {
      const worker = fork(fileURLToPath(import.meta.url), process.argv.slice(2), {
        execArgv: ['--max-semi-space-size=64'],
      });
      const feed = () => (next < first + count ? worker.send({ seed: next++, faultless }) : worker.disconnect());
      worker.on('message', (result) => {
        if (result !== 'ready') onResult(result);
        Object.assign(faultless, result.faultless);
        feed();
      });
      worker.on('exit', (code) => (code === 0 ? resolve(undefined) : reject(new Error('A worker failed'))));
    });
  return Promise.all(Array.from({ length: Number(values.workers ?? availableParallelism()) }, work));
}

async function main() {
  const faults = {};
  const results = [];
  const note = (result) => {
    results.push(result);
    for (const [kind, times] of Object.entries(result.faults)) faults[kind] = (faults[kind] ?? 0) + times;
    if (result.violations.length > 0)
      console.log(`seed ${result.seed}${values.odd ? '' : ` (rate ${result.rate})`}: ${result.violations.join('; ')}`);
  };
  if (count === 1) note(await summarise({ seed: first }));
  else await inWorkers(note);
  const failed = results.filter(({ violations }) => violations.length > 0).length;
  const worst = values.odd ? undefined : Math.max(...results.map(({ costRatio }) => costRatio));
  console.log(JSON.stringify({ seeds: results.length, failed, worstCostRatio: worst, faults }, undefined, 2));
  process.exitCode = failed > 0 ? 1 : 0;
}

/** Stops at the first violation that matches. It has no need of the run without faults. */
async function findViolation(pattern) {
  for (let seed = first; seed < first + count; seed++) {
    const exitIfAmong = (violations) => {
      const found = [...violations].find((each) => pattern.test(each));
      if (!found) return;
      writeSync(process.stdout.fd, `seed ${seed}: ${found}\n`);
      process.exit();
    };
    const onLog = (_line, violations) => exitIfAmong(violations);
    exitIfAmong((await runOnce(seed, rateOf(seed), { onLog, goodCost: Infinity })).violations);
  }
}

if (values.until) await findViolation(new RegExp(values.until));
else if (process.send) {
  process.on('message', async (job) => process.send(await summarise(job)));
  process.send('ready');
} else await main();
