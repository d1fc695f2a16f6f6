import type { Readable, Writable } from 'node:stream';

export const ExitCode = { done: 0, failed: 1, badInput: 2, unplaced: 3 } as const;

/** What a command may know of its process. */
export interface Context {
  env: Record<string, string | undefined>;
  stdin: Readable & { isTTY?: boolean };
  stdout: Writable & { isTTY?: boolean };
  stderr: Writable & { isTTY?: boolean };
  /** A command that ends without an error sets this to exit with another code than 0. */
  exitCode?: number;
}
