import { HOUR, MINUTE } from '../../shared/base/time.ts';
import type { Transports } from '../../shared/services/services.ts';
import { seededRandom } from '../seeded-random.ts';
import { VirtualClock } from '../virtual-clock.ts';
import { VirtualWorld, type VirtualWorldSettings } from '../virtual-world.ts';
import { CallFaults, messageFaults } from './call-faults.ts';
import { Dice } from './dice.ts';
import { playMishaps } from './world-faults.ts';

export const FAULTS_LAST = 30 * MINUTE;
const SETTLES_WITHIN = 2 * HOUR;
/** Longer than any backoff or delay, so that nothing is dead-lettered after the last replay. */
const REPLAY_AGAIN_AFTER = 6 * MINUTE;

/** Filling the caches again takes longer than all else in a run, so most crashes leave them. */
const BETWEEN_RESTARTS = 8 * MINUTE;

export interface FaultSettings {
  /** The chance of a fault at each call and each delivery. */
  rate: number;
  /** What `joiner dlq replay` does. */
  replayDeadLetters(world: VirtualWorld): Promise<unknown>;
  regionalQuota?: number;
}

/** A virtual world in which everything may go wrong for half an hour. */
export class FaultyWorld extends VirtualWorld {
  readonly dice: Dice;
  /** VMs that the simulation evicted or deleted. */
  readonly doomed = new Set<string>();
  readonly #calls: CallFaults;
  readonly #faults: FaultSettings;
  #life = { isOver: false };
  #isRestarting = false;

  constructor(faults: FaultSettings, { clock = new VirtualClock(), seed = 1, ...settings }: VirtualWorldSettings = {}) {
    const dice = new Dice(faults.rate, clock.now() + FAULTS_LAST, clock, seededRandom(seed).stream('faults'));
    const calls = new CallFaults(dice);
    const joins = (): boolean => {
      const fails = dice.strikes();
      if (fails) dice.count('VM never joined');
      return !fails;
    };
    // Whoever watches sees only the calls that got through.
    const intercept = (transports: Transports): Transports =>
      calls.forFunctions(settings.intercept?.(transports) ?? transports);
    super({
      ...settings,
      clock,
      seed,
      intercept,
      functionsClock: calls.clockOfFunctions(),
      nodes: { ...settings.nodes, joins },
    });
    this.dice = dice;
    this.#calls = calls;
    this.#faults = faults;
    this.broker.faults = messageFaults(dice);
    let restartedAt = clock.now();
    calls.onCrash = () => {
      if (clock.now() - restartedAt < BETWEEN_RESTARTS) return;
      restartedAt = clock.now();
      dice.count('caches lost in a crash');
      this.restartFunctions();
    };
  }

  override start(): void {
    super.start();
    void playMishaps({
      world: this,
      dice: this.dice,
      doomed: this.doomed,
      regionalQuota: this.#faults.regionalQuota,
      replayDeadLetters: () => this.#faults.replayDeadLetters(this),
      restartForwarder: (isKilled, downtime) => this.#restartForwarder(isKilled, downtime),
    });
  }

  override startForwarder(): void {
    const life = { isOver: false };
    this.#life = life;
    const { clock, dice } = this;
    const skew = dice.strikes(5) ? dice.between(-HOUR, HOUR) : 0;
    if (skew) dice.count("forwarder's clock off");
    super.startForwarder({
      clock: { now: () => clock.now() + skew, sleep: (ms, signal) => clock.sleep(ms, signal) },
      kubernetes: this.#calls.forForwarder('API server', this.cluster.api, () => life.isOver),
      publisher: this.#calls.forForwarder('Service Bus', this.broker, () => life.isOver),
    });
  }

  /**
   * Runs to the end of the faults, replays the dead letters, and gives the pipeline two hours from then, or from
   * `lastChangeAt` if that is later. False if it needs more. With `isRecovered` it may end at its first rest.
   */
  async recover({ lastChangeAt = 0, isRecovered = async (): Promise<boolean> => false } = {}): Promise<boolean> {
    const { clock, dice } = this;
    const runTo = (time: number): Promise<void> => clock.advance(Math.max(0, time - clock.now()));
    const calmFrom = Math.max(dice.until, lastChangeAt);
    const settle = (): Promise<boolean> => this.settle({ limit: calmFrom + SETTLES_WITHIN - clock.now() });
    for (const at of [dice.until, dice.until + REPLAY_AGAIN_AFTER]) {
      await runTo(at);
      await clock.run(this.#faults.replayDeadLetters(this));
    }
    await runTo(calmFrom);
    if ((await settle()) && (await isRecovered())) return true;
    // Offerings stay marked, and a pool backs off, for up to an hour. Only then can the cheapest nodes be had again.
    await runTo(calmFrom + HOUR);
    return settle();
  }

  /** Runs for exactly this long, and replays the dead letters if the faults end in that time. */
  async runFor(duration: number): Promise<void> {
    const { clock, dice } = this;
    for (const at of [dice.until, dice.until + REPLAY_AGAIN_AFTER]) {
      void clock.sleep(at - clock.now()).then(() => this.#faults.replayDeadLetters(this));
    }
    await clock.advance(duration);
  }

  async #restartForwarder(isKilled: boolean, downtime: number): Promise<void> {
    if (this.#isRestarting) return;
    this.#isRestarting = true;
    this.#life.isOver = isKilled;
    await Promise.all([this.stopForwarder(), this.clock.sleep(downtime)]);
    this.startForwarder();
    this.#isRestarting = false;
  }
}
