import { seededRandom } from '../../local/seeded-random.ts';
import { VirtualWorld, type VirtualWorldSettings } from '../../local/virtual-world.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { type Clock, systemClock } from '../../shared/base/clock.ts';
import { HOUR, MINUTE } from '../../shared/base/time.ts';
import { vmNameOf } from '../../shared/domain/claims/names.ts';
import { type Kubernetes, listAll } from '../../shared/ports/kubernetes.ts';
import { readMoves } from '../../shared/state/moves.ts';
import { podSpec, workload } from './cluster-objects.ts';

interface LogLine {
  event?: string;
  msg: string;
  level: string;
  [field: string]: unknown;
}

/** A pool of on-demand D sizes and its class. */
export function pool({ spec = {}, template = {}, cpus = ['4'], families = ['D'], capacityType = 'on-demand' } = {}) {
  const nodeClassRef = { group: 'karpenter.azure.com', kind: 'AKSNodeClass', name: 'default' };
  const requirements = [
    { key: 'kubernetes.io/arch', operator: 'In', values: ['amd64'] },
    { key: 'karpenter.sh/capacity-type', operator: 'In', values: [capacityType] },
    { key: 'karpenter.azure.com/sku-family', operator: 'In', values: families },
    { key: 'karpenter.azure.com/sku-cpu', operator: 'In', values: cpus },
  ];
  const metadata = { name: 'default' };
  const poolSpec = { template: { spec: { nodeClassRef, requirements, ...template } }, ...spec };
  return [
    { apiVersion: 'karpenter.azure.com/v1beta1', kind: 'AKSNodeClass', metadata, spec: { imageFamily: 'Ubuntu' } },
    { apiVersion: 'karpenter.sh/v1', kind: 'NodePool', metadata, spec: poolSpec },
  ];
}

export function deployment(name: string, replicas: number, cpu: string, spec: object = {}) {
  return workload('Deployment', name, podSpec(cpu, spec), { replicas });
}

/** `kubernetes`, telling `onEvicted` of each pod that it evicts. */
export function watchingEvictions(kubernetes: Kubernetes, onEvicted: (pod: string) => unknown): Kubernetes {
  const evict: Kubernetes['evict'] = async (pod, grace) => {
    const outcome = await kubernetes.evict(pod, grace);
    if (outcome === 'evicted') await onEvicted(pod.name);
    return outcome;
  };
  return new Proxy(kubernetes, {
    get: (target, key: keyof Kubernetes) => (key === 'evict' ? evict : target[key].bind(target)),
  });
}

/** Joiner waits minutes between the steps of a scale-down, so its clock runs faster than the control plane's. */
export function hurriedClock(speed: number): Clock {
  const start = systemClock.now();
  return {
    now: () => start + (systemClock.now() - start) * speed,
    sleep: (ms, signal) => systemClock.sleep(ms / speed, signal),
  };
}

export interface FollowedPod {
  metadata: { name: string; namespace: string; deletionTimestamp?: string };
  status?: { phase?: string; conditions?: { type: string; status: string }[] };
}

/** Tells of every change to a pod from now on. A server closes a watch at will, so it resumes where it was. */
export async function followPods(
  kubernetes: Kubernetes,
  signal: AbortSignal,
  onPod: (pod: FollowedPod, change: string) => void,
) {
  let version: string = (await kubernetes.listPages(Kinds.pod)[Symbol.asyncIterator]().next()).value.resourceVersion;
  while (!signal.aborted) {
    for await (const event of kubernetes.watch(Kinds.pod, version, signal)) {
      if (event.type === 'EXPIRED') throw new Error('Changes to pods were missed');
      if (event.type === 'BOOKMARK') continue;
      version = event.object.metadata.resourceVersion ?? version;
      onPod(event.object as FollowedPod, event.type);
    }
  }
}

/** The whole pipeline in virtual time, with a record of what it logged, launched and evicted. Evictions are free unless `settings` price them. */
export function startRig(objects: readonly object[], settings: VirtualWorldSettings = {}) {
  const logged: LogLine[] = [];
  const evicted: string[] = [];
  const launched: { name: string; at: number }[] = [];
  const { intercept = (transports) => transports } = settings;
  const world = new VirtualWorld({
    ...settings,
    settings: { EVICTION_PRICE: '0', ...settings.settings },
    logTo: { write: (line) => logged.push(JSON.parse(line)) },
    intercept: (transports) =>
      intercept({ ...transports, kubernetes: watchingEvictions(transports.kubernetes, (pod) => evicted.push(pod)) }),
  });
  const { clock, cluster, claims, azure } = world;
  azure.onVmStarted(({ name }) => launched.push({ name, at: clock.now() }));
  cluster.apply(objects);
  world.start();
  const events = (event: string) => logged.filter((line) => line.event === event);
  return {
    world,
    clock,
    cluster,
    logged,
    evicted,
    launched,
    events,
    vms: () => azure.inventory().vms.map(({ name }) => name),
    moves: async () => (await readMoves(world.services)).moves,
    /** USD per hour for the VMs that exist, with their disks. */
    async cost() {
      const held = new Set(azure.inventory().vms.map(({ name }) => name));
      const running = (await claims.listLive()).filter((claim) => held.has(vmNameOf(claim) ?? ''));
      return running.reduce((sum, { choice }) => sum + choice.price + (choice.extras ?? 0), 0);
    },
    async pods(labelSelector?: string) {
      const pods = await listAll(cluster.api, Kinds.pod, { namespace: 'default', labelSelector });
      return pods as unknown as {
        metadata: { name: string; namespace: string; labels: Record<string, string> };
        spec: { nodeName?: string };
      }[];
    },
    /** Runs until nothing has been decided or left to do for five minutes. */
    async rest(limit = 6 * HOUR) {
      const deadline = clock.now() + limit;
      for (let before = -1; before !== events('disruption').length; await clock.advance(MINUTE)) {
        before = events('disruption').length;
        if (!(await world.settle({ limit: deadline - clock.now(), savingsWithin: 10 * MINUTE })))
          throw new Error('The cluster did not settle');
      }
    },
  };
}

export type Rig = ReturnType<typeof startRig>;

/** Deletes each pod with even odds, and scales its Deployment to match. Returns what each workload keeps. */
export async function loseHalf({ cluster, pods }: Rig, seed: number) {
  const random = seededRandom(seed);
  const kept = new Map<string, number>();
  for (const { metadata } of await pods()) {
    const app = metadata.labels.app ?? '';
    const stays = random.below(2);
    kept.set(app, (kept.get(app) ?? 0) + stays);
    if (!stays) await cluster.api.delete(Kinds.pod, metadata);
  }
  for (const [app, replicas] of kept) cluster.scale('default', app, replicas);
  return new Map([...kept].map(([app, replicas]) => [`default/${app}`, replicas]));
}
