// npm run simulate -- --seeds 2000 [--from 1]    runs that many seeds, on every core
// npm run simulate -- --seed 17 [--log]           runs one, and can print its log
// npm run simulate -- --odd --seeds 500           puts one odd object beside a healthy cluster, with no faults
import { spawnSync } from 'node:child_process';
import { withRunner } from './support/bundle.ts';

await withRunner([], async (runner) => {
  process.exitCode = spawnSync(process.execPath, [runner, ...process.argv.slice(2)], { stdio: 'inherit' }).status ?? 1;
});
