import type { Writable } from 'node:stream';
import { z } from 'zod';
import type { Clock } from '../../shared/base/clock.ts';
import { SECOND } from '../../shared/base/time.ts';
import { countOf, formatMoney, printable } from '../output.ts';

/** A large plan would bury the story under a line for each node. */
const LINES_OF_A_KIND = 12;
const QUIET_PERIOD = 60 * SECOND;

const lineSchema = z.object({
  level: z.string(),
  msg: z.string().default(''),
  event: z.string().optional(),
  claim: z.string().optional(),
  node: z.string().optional(),
  offering: z.string().optional(),
  reason: z.string().optional(),
  workload: z.string().optional(),
  withheld: z.string().optional(),
  function: z.string().optional(),
  price: z.number().default(0),
  costPerHour: z.number().default(0),
  pods: z.number().catch(0),
  nodes: z.number().catch(0),
  count: z.number().default(0),
  pendingPods: z.number().default(0),
});
type Line = z.infer<typeof lineSchema>;

const TELLINGS: Record<string, (line: Line, currency: string) => string> = {
  plan: ({ pendingPods, nodes, costPerHour, withheld }, currency) =>
    `${countOf(pendingPods, 'pod')} pending: planned ${countOf(nodes, 'node')} for ${formatMoney(costPerHour, currency)} an hour` +
    (withheld ? `, but ${withheld}` : ''),
  'claim-planned': ({ claim, offering, price, pods, reason }, currency) =>
    `  ${claim}: ${offering}, ${formatMoney(price, currency)} an hour, for ${countOf(pods, 'pod')}. ${reason}`,
  'launch-refused': ({ claim, msg }) => `${claim}: ${msg}`,
  'vm-requested': ({ claim, offering }) => `${claim}: Azure accepted ${offering}`,
  'pods-bound': ({ node, count }) => `Joiner bound ${countOf(count, 'pod')} to ${node}`,
  'node-open': ({ node }) => `${node} is ready and open`,
  unschedulable: ({ workload, count, msg }) => `${workload}: no node for ${countOf(count, 'pod')}. ${msg}`,
  disruption: ({ msg }) => msg,
  provisioned: ({ msg }) => msg,
  'large-daemon': ({ msg }) => msg,
  'node-closed': ({ msg }) => msg,
  'node-stays': ({ msg }) => msg,
  'claim-terminating': ({ msg }) => msg,
  'claim-gone': ({ msg }) => msg,
  'dead-letter': (line) => `${line.function} dead-lettered a message: ${line.msg}`,
};

/** Turns the pipeline's own log into an account for a person. It is a pino destination. */
export class Narrator {
  readonly #currency: string;
  readonly #out: Writable;
  readonly #clock: Clock;
  readonly #startedAt: number;
  readonly #runs = new Map<string, { count: number; lastAt: number }>();

  constructor(out: Writable, clock: Clock, currency: string) {
    this.#currency = currency;
    this.#out = out;
    this.#clock = clock;
    this.#startedAt = clock.now();
  }

  write(json: string): void {
    const line = lineSchema.safeParse(JSON.parse(json)).data;
    const tell = line?.event === undefined ? undefined : TELLINGS[line.event];
    if (line?.event && tell) this.sayOften(line.event, () => tell(line, this.#currency));
  }

  say(text: string): void {
    const seconds = Math.floor((this.#clock.now() - this.#startedAt) / SECOND);
    const elapsed = `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, '0')}`;
    this.#out.write(`${elapsed.padStart(6)}  ${printable(text)}\n`);
  }

  /** Says the first few of a run of lines of one kind. */
  sayOften(kind: string, text: () => string): void {
    const now = this.#clock.now();
    const run = this.#runs.get(kind);
    const count = run && now - run.lastAt < QUIET_PERIOD ? run.count + 1 : 1;
    this.#runs.set(kind, { count, lastAt: now });
    if (count <= LINES_OF_A_KIND) this.say(text());
    else if (count === LINES_OF_A_KIND + 1) this.say('  … and more like it');
  }
}
