import type { Clock } from '../../shared/base/clock.ts';
import { InputError, messageOf, TransientError } from '../../shared/base/errors.ts';
import { SECOND } from '../../shared/base/time.ts';

const LOOK_EVERY = SECOND;

export type StageName =
  'messages' | 'cluster' | 'permissions' | 'capacity' | 'plan' | 'vm' | 'registration' | 'running' | 'removal';

export interface Stage {
  name: StageName;
  status: 'ok' | 'failed' | 'interrupted';
  seconds: number;
  /** What happened or, for a failure, its cause. */
  detail: string;
  fix?: string;
  /** The last lines, with secrets masked. */
  bootLog?: string[];
}

export interface Report {
  outcome: 'passed' | 'failed' | 'declined' | 'interrupted';
  stages: Stage[];
  /** Sentences, each with what to do. */
  leftBehind: string[];
}

export class StageFailure extends Error {
  override readonly name = 'StageFailure';
  readonly advice: Pick<Stage, 'fix' | 'bootLog'>;

  constructor(cause: string, fix: string, bootLog?: string[]) {
    super(cause);
    this.advice = { fix, bootLog };
  }
}

interface Audience {
  begun(name: StageName): void;
  ended(stage: Stage): void;
}

/** Times each stage and keeps its result. */
export class Stages {
  readonly results: Stage[] = [];
  readonly #clock: Clock;
  readonly #audience: Audience;

  constructor(clock: Clock, audience: Audience) {
    this.#clock = clock;
    this.#audience = audience;
  }

  /** False when the stage did not pass. `fix` is for an error that brings none of its own. */
  async run(name: StageName, fix: string, work: () => Promise<string>, signal?: AbortSignal): Promise<boolean> {
    const startedAt = this.#clock.now();
    this.#audience.begun(name);
    let result: Omit<Stage, 'name' | 'seconds'>;
    try {
      result = { status: 'ok', detail: await work() };
    } catch (error) {
      if (error instanceof InputError) throw error;
      const advice = error instanceof StageFailure ? error.advice : { fix };
      result = signal?.aborted
        ? { status: 'interrupted', detail: 'Stopped by a signal.' }
        : { status: 'failed', detail: messageOf(error), ...advice };
    }
    const stage = { name, seconds: (this.#clock.now() - startedAt) / SECOND, ...result };
    this.results.push(stage);
    // A terminal that has closed fails the write, which would end the process before it has tidied up.
    if (stage.status !== 'interrupted') this.#audience.ended(stage);
    return stage.status === 'ok';
  }
}

export interface Waiting {
  clock: Clock;
  signal?: AbortSignal;
}

/** Looks until there is a result, through passing failures. Undefined when `limit` has passed. */
export async function waitFor<T>(
  { clock, signal }: Waiting,
  limit: number,
  look: () => Promise<T | undefined | false>,
): Promise<T | undefined> {
  const deadline = clock.now() + limit;
  for (;;) {
    signal?.throwIfAborted();
    try {
      const result = await look();
      if (result) return result;
    } catch (error) {
      if (!(error instanceof TransientError) || clock.now() >= deadline) throw error;
    }
    if (clock.now() >= deadline) return undefined;
    await clock.sleep(LOOK_EVERY, signal);
  }
}
