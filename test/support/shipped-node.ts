import { ForksPoolWorker, type PoolRunnerInitializer } from 'vitest/node';
import { toolsOrSkip } from './tools.ts';

class Worker extends ForksPoolWorker {
  /** Vitest has no option for a worker's program. It forks `process.execPath`, before its first await. */
  override start(): Promise<void> {
    const own = process.execPath;
    process.execPath = toolsOrSkip('node-22')?.path('node') ?? own;
    try {
      return super.start();
    } finally {
      process.execPath = own;
    }
  }
}

/** Runs test files on the Node of the function app and of the forwarder's image. */
export const shippedNode: PoolRunnerInitializer = {
  name: 'shipped-node',
  createPoolWorker: (options) => new Worker(options),
};
