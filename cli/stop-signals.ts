const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'];

/** Keeps Ctrl-C and its kin from ending the process, for a command that must tidy up first. */
export class StopSignals {
  #next = new AbortController();
  readonly #hear = (): void => this.#next.abort();

  constructor() {
    for (const name of SIGNALS) process.on(name, this.#hear);
  }

  /** Aborts at the first signal since it was made or renewed. */
  get signal(): AbortSignal {
    return this.#next.signal;
  }

  renew(): void {
    this.#next = new AbortController();
  }

  release(): void {
    for (const name of SIGNALS) process.off(name, this.#hear);
  }
}
