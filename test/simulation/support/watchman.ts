// Checks what must always be true. It reads the simulated Azure and the cluster, and shares no logic with the pipeline.
import { gunzipSync } from 'node:zlib';
import { readCustomData } from '../../../local/nodes/read-custom-data.ts';
import { intercept } from '../../../local/simulation/intercept.ts';
import { Kinds } from '../../../shared/api/kinds.ts';
import { MINUTE } from '../../../shared/base/time.ts';
import { listAll } from '../../../shared/ports/kubernetes.ts';
import { isOverfull } from './overfull.ts';
import { PINNED, POD_SECRET } from './workloads.ts';

const VOLUNTARY = new Set(['Empty', 'Underutilized', 'Drifted', 'Expired']);

export interface Rules {
  maxVcpus: number;
  maxHourlyCost: number;
  poolCpu: Record<string, number>;
  /** Nodes of one pool that may be disrupted at once. */
  budget: number;
  priceOf(vm): number;
}

const vcpusOf = (vm) => Number(/\d+/.exec(vm.size)[0]);
const sum = (items, amountOf) => items.reduce((total, item) => total + amountOf(item), 0);

const isServing = ({ metadata, status }) =>
  !metadata.deletionTimestamp && status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');

export class Watchman {
  readonly violations = new Set<string>();
  readonly seen = { launches: 0, fallbacks: 0, evictions: 0 };
  onPlanned?: (choice) => void;
  world;
  readonly #secrets = new Set([POD_SECRET, 'cloud-boothook']);
  readonly #written = [];
  readonly #disrupting = new Map();
  /** Nodes that had to go before their replacement could be bought. */
  readonly #atLimit = new Set();

  constructor(private readonly rules: Rules) {}

  /** A pino destination. */
  write(line) {
    this.#written.push(['log line', line]);
  }

  watch(world) {
    this.world = world;
    world.store.onWrite((_container, item, json) => {
      this.#written.push([`${item.kind} item`, json]);
      if (item.kind === 'claim') this.#noteClaim(item.value);
      const moves = item.kind === 'moves' ? item.value.moves : [];
      for (const { node } of moves.flatMap(({ atLimit, sources }) => (atLimit ? sources : []))) this.#atLimit.add(node);
    });
    world.broker.onSend(({ body }) => {
      const text = body.toString();
      const { data } = JSON.parse(text);
      this.#written.push([
        'message',
        data?.total === 1 ? gunzipSync(Buffer.from(data.payload, 'base64')).toString() : text,
      ]);
    });
  }

  intercept = (transports) => ({
    ...transports,
    machines: intercept(transports.machines, async ({ method, args, proceed }) => {
      if (method === 'deleteVm') await this.#checkDrained(args[0]);
      if (method !== 'createVm') return proceed();
      this.#secrets.add(readCustomData(args[0].customData).token.split('.')[1]);
      return proceed().finally(() => this.#checkFleet());
    }),
    kubernetes: intercept(transports.kubernetes, async ({ method, args, proceed }) => {
      if (method === 'delete' && args[0].kind === 'Pod') await this.#checkPodDeletion(args[1]);
      const harm = method === 'evict' && (await this.#harmOfEvicting(args[0]));
      const result = await proceed();
      if (result === 'bound' && (await isOverfull(this.world.cluster.api, args[1])))
        this.violations.add('a binding overfilled a node');
      if (result === 'evicted') this.seen.evictions++;
      if (result === 'evicted' && harm) this.violations.add(harm);
      return result;
    }),
  });

  ourVms() {
    return this.world.azure.inventory().vms.filter((vm) => !vm.foreign);
  }

  checkSecrets() {
    const pattern = new RegExp([...this.#secrets].join('|'));
    for (const [place, text] of this.#written) if (pattern.test(text)) this.violations.add(`a secret is in a ${place}`);
  }

  #checkFleet() {
    const { maxVcpus, maxHourlyCost, poolCpu, priceOf } = this.rules;
    const vms = this.ourVms().filter((vm) => vm.provisioningState !== 'Failed' && vm.provisioningState !== 'Deleting');
    const claims = vms.map((vm) => vm.tags['joiner.dev_claim']);
    this.seen.launches++;
    if (new Set(claims).size < claims.length) this.violations.add('a claim has two VMs');
    if (sum(vms, vcpusOf) > maxVcpus) this.violations.add('the vCPU ceiling is passed');
    if (sum(vms, priceOf) > maxHourlyCost + 1e-9) this.violations.add('the cost ceiling is passed');
    for (const [pool, limit] of Object.entries(poolCpu)) {
      const own = vms.filter((vm) => vm.tags['joiner.dev_pool'] === pool);
      if (sum(own, vcpusOf) > limit) this.violations.add(`the limit of pool ${pool} is passed`);
    }
  }

  #noteClaim({ name, pool, phase, termination, attempt, openedAt, choice }) {
    if (phase === 'planned') this.onPlanned?.(choice);
    if (attempt?.number > 1 && phase === 'launched') this.seen.fallbacks++;
    if (phase !== 'terminating' || !VOLUNTARY.has(termination.reason) || openedAt === undefined) {
      this.#disrupting.delete(name);
      return;
    }
    if (this.#disrupting.has(name)) return;
    const now = this.world.clock.now();
    const others = [...this.#disrupting.values()].filter((each) => each.pool === pool);
    // A stuck drain holds back an empty node for five minutes, less what two functions' clocks may differ by.
    const isStuck = ({ at }) => at < now - 4 * MINUTE;
    const isEmpty = termination.reason === 'Empty';
    this.#disrupting.set(name, { pool, at: now, isBehindStuck: isEmpty && others.some(isStuck) });
    const atOnce = 1 + others.filter((each) => (isEmpty ? !isStuck(each) : !each.isBehindStuck)).length;
    if (atOnce > this.rules.budget) this.violations.add(`the budget of pool ${pool} is broken`);
  }

  /** Only the Eviction API honours a PodDisruptionBudget, so pods may go no other way while their VM is healthy. */
  async #checkDrained(name) {
    if (this.world.doomed.has(name)) return;
    const pods = await listAll(this.world.cluster.api, Kinds.pod, {
      namespace: 'default',
      fieldSelector: `spec.nodeName=${name}`,
    });
    if (pods.some((pod) => !pod.metadata.deletionTimestamp)) this.violations.add('a VM was deleted under its pods');
  }

  /** The pods that must not be moved for money are in a pool that never drifts, so only a fault may end them. */
  async #harmOfEvicting(ref) {
    const { cluster, doomed } = this.world;
    const pod = await cluster.api.get(Kinds.pod, ref);
    if (!pod || ref.namespace !== 'default' || pod.metadata.deletionTimestamp || doomed.has(pod.spec.nodeName)) return;
    const { app } = pod.metadata.labels;
    if (PINNED.includes(app)) return 'a pod that cannot come back was moved for money';
    const siblings = await listAll(cluster.api, Kinds.pod, { namespace: 'default', labelSelector: `app=${app}` });
    const isLast = isServing(pod) && siblings.filter(isServing).length === 1;
    const kind = app === 'store' ? Kinds.statefulSet : Kinds.deployment;
    const isWanted = (await cluster.api.get(kind, { namespace: 'default', name: app })).spec.replicas > 0;
    if (isLast && isWanted && !this.#atLimit.has(pod.spec.nodeName)) return "a service's last ready pod was evicted";
  }

  async #checkPodDeletion(ref) {
    const pod = await this.world.cluster.api.get(Kinds.pod, ref);
    if (pod && !this.world.doomed.has(pod.spec.nodeName)) this.violations.add('a pod was deleted past its budget');
  }
}
