import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';
import { shippedNode } from './test/support/shipped-node.ts';

/** These run the built functions and the forwarder. */
const AS_SHIPPED = ['test/wire/{whole-chain,verify}.test.ts'];

export default defineConfig({
  test: {
    // The suites on real servers spend much of their time waiting, so even two cores keep three busy.
    maxWorkers: Math.max(3, availableParallelism() - 1),
    // Generous, because no test measures speed and the real servers share the machine.
    testTimeout: 120_000,
    hookTimeout: 300_000,
    projects: [
      // These leave nothing behind in their process, so they share its loaded and warmed-up modules.
      { extends: true, test: { name: 'in memory', include: ['test/{unit,simulation}/**/*.test.ts'], isolate: false } },
      {
        extends: true,
        test: { name: 'real servers', include: ['test/{contract,wire,cluster}/**/*.test.ts'], exclude: AS_SHIPPED },
      },
      { extends: true, test: { name: 'as shipped', include: AS_SHIPPED, pool: shippedNode } },
    ],
  },
});
