import type { Logger } from 'pino';
import type { Clock } from '../shared/base/clock.ts';
import type { Random } from '../shared/base/random.ts';
import type { JoinerEvent } from '../shared/events/events.ts';
import type { Options } from '../shared/options/types.ts';
import type { Publisher } from '../shared/ports/bus.ts';
import type { Kubernetes } from '../shared/ports/kubernetes.ts';

export interface ForwarderSettings {
  /** The cluster's name, as the functions know it. */
  cluster: string;
  /** Where the Lease lives. */
  namespace: string;
  /** Tells this replica from the others: its pod's name. */
  identity: string;
  /** A batch closes after this long without a change in demand. One second by default. */
  batchIdleMs?: number;
  /** Or this long after it opened. Ten seconds by default. */
  batchMaxMs?: number;
  mode?: Options['mode'];
  adoptPools?: boolean;
}

export interface ForwarderContext {
  kubernetes: Kubernetes;
  publisher: Publisher;
  clock: Clock;
  random: Random;
  log: Logger;
  settings: ForwarderSettings;
}

export type Send = (events: JoinerEvent[]) => Promise<void>;
