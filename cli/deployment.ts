import type { HttpAnswer } from '../shared/adapters/azure-http.ts';
import type { Clock } from '../shared/base/clock.ts';
import type { Options } from '../shared/options/types.ts';
import type { Publisher } from '../shared/ports/bus.ts';
import type { DeadLetters } from '../shared/ports/dead-letters.ts';
import type { Kubernetes } from '../shared/ports/kubernetes.ts';
import type { ItemStore } from '../shared/ports/store.ts';

export type OperatorCluster = Pick<Kubernetes, 'get' | 'listPages' | 'create' | 'delete'>;

/** A deployment, as its operator. Nothing is contacted before its first use. */
export interface Deployment {
  options: Options;
  clock: Clock;
  store: ItemStore;
  publisher: Publisher;
  deadLetters: DeadLetters;
  /** Calls the function app's health route, which runs with the functions' identity and network. */
  callApp(query: Record<string, string>): Promise<HttpAnswer>;
  /** The cluster, through the operator's own kubeconfig. */
  connectCluster(kubeconfig?: string): Promise<OperatorCluster>;
  close(): Promise<void>;
}
