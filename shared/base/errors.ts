/** A failure that time will mend: throttling, an outage, a time-out. The call may have taken effect. */
export class TransientError extends Error {
  override readonly name: string = 'TransientError';
  readonly retryAfterMs: number | undefined;

  constructor(message: string, options: { retryAfterMs?: number; cause?: unknown } = {}) {
    super(message, { cause: options.cause });
    this.retryAfterMs = options.retryAfterMs;
  }
}

/** Someone else wrote first: a stale etag or resourceVersion, or a name that is taken. Read again and decide again. */
export class ConflictError extends TransientError {
  override readonly name = 'ConflictError';
}

/** A failure that only a person can mend. It dead-letters the message, and `joiner dlq` groups by `code`. */
export class LastingError extends Error {
  override readonly name: string = 'LastingError';
  readonly code: string;

  constructor(code: string, message: string, options: { cause?: unknown } = {}) {
    super(message, options);
    this.code = code;
  }
}

/** Bad input from a user. Each problem names its file or setting, and its field. The CLI exits with 2. */
export class InputError extends Error {
  override readonly name: string = 'InputError';
  readonly problems: readonly string[];

  constructor(problems: string | readonly string[]) {
    const all = typeof problems === 'string' ? [problems] : problems;
    super(all.join('\n'));
    this.problems = all;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

const CONFLICT_TRIES = 8;

/** Runs a read-decide-write step again while it loses a race. */
export async function retryOnConflict<T>(step: () => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await step();
    } catch (error) {
      if (!(error instanceof ConflictError) || tries === CONFLICT_TRIES) throw error;
    }
  }
}
