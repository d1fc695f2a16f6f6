import { type Call, intercept } from '../../local/simulation/intercept.ts';
import { VirtualWorld, type VirtualWorldSettings } from '../../local/virtual-world.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { nodeClaimSchema } from '../../shared/api/node-claim.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import { createServices } from '../../shared/services/create-services.ts';
import { currentInvocation } from '../../shared/telemetry/invocation.ts';

const nodeClassRef = { group: 'karpenter.azure.com', kind: 'AKSNodeClass', name: 'default' };

export function isIn(key: string, ...values: string[]) {
  return { key, operator: 'In', values };
}

export function nodeClass(spec: object = {}) {
  return { apiVersion: 'karpenter.azure.com/v1beta1', kind: 'AKSNodeClass', metadata: { name: 'default' }, spec };
}

/** A pool of D4 sizes that is never consolidated. */
export function pool(spec: object = {}, name = 'default', more: object[] = []) {
  const requirements = [
    isIn('kubernetes.io/arch', 'amd64'),
    isIn('karpenter.sh/capacity-type', 'on-demand'),
    isIn('karpenter.azure.com/sku-family', 'D'),
    isIn('karpenter.azure.com/sku-cpu', '4'),
    ...more,
  ];
  const base = { template: { spec: { nodeClassRef, requirements } }, disruption: { consolidateAfter: 'Never' } };
  return { apiVersion: 'karpenter.sh/v1', kind: 'NodePool', metadata: { name }, spec: { ...base, ...spec } };
}

/** A NodeClaim as a GPU operator writes it. */
export function gpuClaim(metadata: object = {}, spec: object = {}) {
  const labels = { 'karpenter.sh/nodepool': 'kaito', 'kaito.sh/workspace': 'phi' };
  return {
    apiVersion: 'karpenter.sh/v1',
    kind: 'NodeClaim',
    metadata: { name: 'ws1', labels, annotations: { 'karpenter.sh/do-not-disrupt': 'true' }, ...metadata },
    spec: {
      nodeClassRef: { group: 'kaito.sh', kind: 'KaitoNodeClass', name: 'default' },
      requirements: [
        isIn('karpenter.sh/nodepool', 'kaito'),
        isIn('node.kubernetes.io/instance-type', 'Standard_NC4as_T4_v3'),
        isIn('karpenter.sh/capacity-type', 'on-demand'),
        isIn('kubernetes.io/os', 'linux'),
      ],
      resources: { requests: { storage: '300Gi' } },
      taints: [{ key: 'sku', value: 'gpu', effect: 'NoSchedule' }],
      ...spec,
    },
  };
}

export function conditionOf(object: unknown, type: string) {
  return (object as { status?: { conditions?: Record<string, string>[] } })?.status?.conditions?.find(
    (condition) => condition.type === type,
  );
}

export interface SeenCall extends Call {
  port: string;
  /** The function that made it. */
  by?: string;
}

/** A running world in which a test can watch and disturb every call that the functions make. */
export class ClaimWorld extends VirtualWorld {
  readonly errors: string[];
  readonly #hook: { around?: (call: SeenCall) => Promise<unknown> };

  constructor(objects: object[], settings: VirtualWorldSettings = {}) {
    const hook: { around?: (call: SeenCall) => Promise<unknown> } = {};
    const errors: string[] = [];
    const watched = <T extends object>(port: string, target: T): T =>
      intercept(
        target,
        (call) => hook.around?.({ ...call, port, by: currentInvocation()?.function }) ?? call.proceed(),
      );
    super({
      logTo: { write: (line) => JSON.parse(line).level === 'error' && errors.push(line) },
      intercept: (transports) => ({
        ...transports,
        store: watched('store', transports.store),
        kubernetes: watched('kubernetes', transports.kubernetes),
        machines: watched('machines', transports.machines),
        publisher: watched('publisher', transports.publisher),
      }),
      ...settings,
    });
    this.#hook = hook;
    this.errors = errors;
    this.cluster.apply(objects);
    this.start();
  }

  /** For a second instance of a function, whose calls `around` sees too. */
  get watchedServices() {
    const { store, kubernetes } = this.services;
    const watched = <T extends object>(port: string, target: T): T =>
      intercept(target, (call) => this.#hook.around?.({ ...call, port }) ?? call.proceed());
    const ports = { store: watched('store', store), kubernetes: watched('kubernetes', kubernetes) };
    return createServices({ ...this.services, transports: { ...this.services, ...ports, publisher: this.broker } });
  }

  around(around: ((call: SeenCall) => Promise<unknown>) | undefined) {
    this.#hook.around = around;
  }

  /** The calls that a function makes in the next `minutes`. */
  async callsOf(name: string, minutes: number) {
    const calls: SeenCall[] = [];
    this.around((call) => {
      if (call.by === name) calls.push(call);
      return call.proceed();
    });
    await this.pass(minutes);
    this.around(undefined);
    return calls;
  }

  pass(minutes: number) {
    return this.clock.advance(minutes * MINUTE);
  }

  get vmNames() {
    return this.azure
      .inventory()
      .vms.map(({ name }) => name)
      .sort();
  }

  async nodeClaims() {
    return (await listAll(this.cluster.api, Kinds.nodeClaim)).map((object) => nodeClaimSchema.parse(object));
  }
}

export async function runningWorld(objects: object[], settings: VirtualWorldSettings = {}, minutes = 6) {
  const world = new ClaimWorld(objects, settings);
  await world.pass(minutes);
  return world;
}
