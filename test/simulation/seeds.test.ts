import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, it } from 'vitest';
import { withRunner } from './support/bundle.ts';

it('finds no violation in 100 seeds, which between them inject every kind of fault', { timeout: 540_000 }, async () => {
  const { stdout } = await withRunner([], (runner) =>
    promisify(execFile)(process.execPath, [runner, '--seeds', '100']).catch((failure) => failure),
  );
  expect(stdout.split('\n').filter((line) => line.startsWith('seed '))).toEqual([]);
  const { seeds, faults } = JSON.parse(stdout);
  expect(seeds).toBe(100);
  expect(Object.keys(faults)).toEqual(
    expect.arrayContaining([
      ...['message doubled', 'message delayed', 'message reordered', 'message lost', 'lock lost'],
      ...['crash before a call', 'crash after a call', 'write timed out after succeeding', 'ARM throttled for 30 s'],
      ...['Cosmos outage', 'ARM outage', 'API server outage', 'lists lagging', 'forwarder restarted'],
      ...['zone out of capacity', 'quota run out', 'subnet full', 'VM never joined', 'spot eviction with notice'],
      ...['spot eviction without notice', 'dead letters replayed', 'old message replayed'],
      ...['PUT carried out minutes after its time-out', 'caches lost in a crash', 'crash between two bindings'],
      ...["function's clock off", "forwarder's clock off"],
    ]),
  );
});
