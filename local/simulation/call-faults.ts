import type { Clock } from '../../shared/base/clock.ts';
import { TransientError } from '../../shared/base/errors.ts';
import { remembered } from '../../shared/base/memo.ts';
import { MINUTE, SECOND } from '../../shared/base/time.ts';
import type { Transports } from '../../shared/services/services.ts';
import { currentInvocation, type Invocation } from '../../shared/telemetry/invocation.ts';
import type { BrokerFaults } from '../service-bus/broker.ts';
import type { Dice } from './dice.ts';
import { type Call, intercept } from './intercept.ts';

const THROTTLING = 30 * SECOND;
/** Under the adapters' own time-out, which a longer wait would trip. */
const LONGEST_STALL = 25 * SECOND;
const LONGEST_SKEW = 30 * SECOND;
const READS = /^(read|list|get|watch|serve)/;

const CALL_FAULTS = {
  'call failed': 25,
  'call stalled': 35,
  'write timed out after succeeding': 20,
  'crash before a call': 10,
  'crash after a call': 10,
  throttled: 0.4,
  outage: 0.2,
};
const MESSAGE_FAULTS = { 'message doubled': 3, 'message delayed': 2, 'message reordered': 3, 'message lost': 2 };

type Service = 'ARM' | 'Cosmos' | 'API server' | 'Service Bus' | 'Retail Prices' | 'Key Vault';

/** Faults at each call that the functions or the forwarder make. */
export class CallFaults {
  onCrash: (() => void) | undefined;
  readonly #dice: Dice;
  readonly #crashed = new WeakSet<Invocation>();
  readonly #binding = new WeakSet<Invocation>();
  readonly #skews = new WeakMap<Invocation, number>();
  readonly #down = new Map<Service, { until: number; isThrottled: boolean }>();

  constructor(dice: Dice) {
    this.#dice = dice;
  }

  forFunctions(transports: Transports): Transports {
    const through = <T extends object>(service: Service, port: T): T =>
      intercept(port, (call) => this.#call(service, call, currentInvocation()));
    return {
      ...transports,
      publisher: through('Service Bus', transports.publisher),
      store: through('Cosmos', transports.store),
      machines: through('ARM', transports.machines),
      region: through('ARM', transports.region),
      prices: through('Retail Prices', transports.prices),
      kubernetes: through('API server', transports.kubernetes),
      secrets: through('Key Vault', transports.secrets),
    };
  }

  /** Each invocation may run on an instance whose clock is off. */
  clockOfFunctions(): Clock {
    const dice = this.#dice;
    const drawSkew = (): number => {
      if (!dice.strikes()) return 0;
      dice.count("function's clock off");
      return dice.between(-LONGEST_SKEW, LONGEST_SKEW);
    };
    return {
      now: () => {
        const invocation = currentInvocation();
        return dice.clock.now() + (invocation ? remembered(this.#skews, invocation, drawSkew) : 0);
      },
      sleep: (ms, signal) => dice.clock.sleep(ms, signal),
    };
  }

  /** The forwarder does not crash at a call: it is restarted as a whole. */
  forForwarder<T extends object>(service: Service, port: T, isDead: () => boolean): T {
    return intercept(port, (call) =>
      isDead() ? Promise.reject(new TransientError('Killed')) : this.#call(service, call),
    );
  }

  #call(service: Service, call: Call, invocation?: Invocation): Promise<unknown> {
    // A crashed invocation unwinds through its handlers, but nothing more that it tries reaches the outside.
    if (invocation && this.#crashed.has(invocation)) return Promise.reject(new TransientError('The process crashed'));
    const down = this.#down.get(service);
    const left = (down?.until ?? 0) - this.#dice.clock.now();
    if (left > 0)
      return Promise.reject(
        new TransientError(`${service} is down`, { retryAfterMs: down?.isThrottled ? left : undefined }),
      );
    if (call.method === 'bind' && invocation && this.#crashesBetweenBindings(invocation))
      return Promise.reject(new TransientError('The process crashed'));
    return this.#dice.strikes() ? this.#strike(service, call, invocation) : call.proceed();
  }

  /** A node that is half filled is the hardest to carry on from, so chance gets some help. */
  #crashesBetweenBindings(invocation: Invocation): boolean {
    const crashes = this.#binding.has(invocation) && this.#dice.strikes(2);
    this.#binding.add(invocation);
    if (!crashes) return false;
    this.#dice.count('crash between two bindings');
    this.#crashed.add(invocation);
    return true;
  }

  async #strike(service: Service, call: Call, invocation: Invocation | undefined): Promise<unknown> {
    const dice = this.#dice;
    if (call.method === 'createVm' && dice.between(0, 2) === 0) return this.#landLate(call);
    const drawn = dice.pick(CALL_FAULTS);
    const cannotApply = drawn.startsWith('crash') ? !invocation : drawn.startsWith('write') && READS.test(call.method);
    const kind = cannotApply ? 'call failed' : drawn;
    dice.count(kind === 'throttled' ? `${service} throttled for 30 s` : kind === 'outage' ? `${service} outage` : kind);
    if (kind === 'call stalled') return this.#stall(call);
    if (kind === 'throttled' || kind === 'outage') {
      const length =
        kind === 'throttled' ? dice.lasting(THROTTLING, THROTTLING) : dice.lasting(10 * SECOND, 180 * SECOND);
      this.#down.set(service, { until: dice.clock.now() + length, isThrottled: kind === 'throttled' });
      return this.#call(service, call, invocation);
    }
    if (kind === 'write timed out after succeeding' || kind === 'crash after a call')
      await call.proceed().catch(() => undefined);
    if (invocation && kind.startsWith('crash')) {
      this.#crashed.add(invocation);
      this.onCrash?.();
    }
    throw new TransientError(`${service}: ${kind}`);
  }

  async #landLate(call: Call): Promise<never> {
    const dice = this.#dice;
    dice.count('PUT carried out minutes after its time-out');
    void dice.clock
      .sleep(dice.lasting(MINUTE, 10 * MINUTE))
      .then(() => call.proceed())
      .catch(() => undefined);
    throw new TransientError('ARM: timed out');
  }

  /** Slow on the way there or on the way back, so that others act in between, on either side of it. */
  async #stall(call: Call): Promise<unknown> {
    const dice = this.#dice;
    const pause = (): Promise<void> =>
      dice.clock.sleep(dice.between(0, 1) ? dice.between(1, SECOND) : dice.between(SECOND, LONGEST_STALL));
    if (dice.between(0, 1)) return call.proceed().finally(pause);
    await pause();
    return call.proceed();
  }
}

/** Faults at each delivery of a message. */
export function messageFaults(dice: Dice): BrokerFaults {
  return {
    copies() {
      if (!dice.strikes()) return [0];
      const kind = dice.pick(MESSAGE_FAULTS);
      dice.count(kind);
      if (kind === 'message doubled') return [0, dice.between(0, 1) * dice.between(0, 20 * SECOND)];
      if (kind === 'message delayed') return [dice.between(10 * SECOND, 300 * SECOND)];
      return kind === 'message reordered' ? [dice.between(1, 5 * SECOND)] : [];
    },
    loseLockAfter() {
      if (!dice.strikes(2)) return undefined;
      dice.count('lock lost');
      return dice.between(0, 2 * SECOND);
    },
  };
}
