import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    // Generous, because no test measures speed and the real servers share the machine.
    testTimeout: 120_000,
    hookTimeout: 300_000,
  },
});
