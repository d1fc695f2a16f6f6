import { Kinds } from '../../../shared/api/kinds.ts';
import type { Selector } from '../../../shared/domain/model/pod-shape.ts';
import { matchesSelector } from '../../../shared/domain/model/rules.ts';
import { toSelector } from '../api/selectors.ts';
import {
  addCount,
  ClusterKinds,
  controllerOf,
  entryOf,
  isActive,
  isHealthy,
  type LabelSelector,
  type Pod,
  type Stored,
  scaled,
  type Workload,
} from '../objects.ts';
import type { Context } from './context.ts';

type Budget = Stored<{
  selector?: LabelSelector;
  minAvailable?: number | string;
  maxUnavailable?: number | string;
  unhealthyPodEvictionPolicy?: string;
}>;

interface Tally {
  budget: Budget;
  selector: Selector | undefined;
  pods: number;
  healthy: number;
  /** Pods by their controller's `kind/name`. */
  controllers: Map<string, number>;
}

interface BudgetStatus {
  expectedPods: number;
  currentHealthy: number;
  desiredHealthy: number;
  disruptionsAllowed: number;
}

const SCALABLE = [ClusterKinds.replicaSet, ClusterKinds.replicationController, Kinds.statefulSet];

/** PodDisruptionBudgets: their status, and the eviction API's answer. */
export class Budgets {
  private readonly tallies = new Map<string | undefined, Map<string, Tally>>();

  constructor(private readonly context: Context) {
    const { store } = context;
    store.listen<Budget>(Kinds.podDisruptionBudget, (before, after) => {
      if (after && after.spec !== before?.spec) this.track(after);
      if (before && !after) this.tallies.get(before.metadata.namespace)?.delete(before.metadata.name);
    });
    store.listen<Pod>(Kinds.pod, (before, after) => {
      const isSameSet =
        before &&
        after &&
        before.metadata.labels === after.metadata.labels &&
        controllerOf(before) === controllerOf(after);
      if (isSameSet && isHealthy(before) === isHealthy(after)) return;
      if (before) for (const tally of this.covering(before)) this.count(tally, before, -1);
      if (after) for (const tally of this.covering(after)) this.count(tally, after, 1);
    });
    for (const kind of [Kinds.deployment, ...SCALABLE]) {
      store.listen(kind, (before, after) => {
        if (!before || before.spec === after?.spec) return;
        for (const tally of this.tallies.get(before.metadata.namespace)?.values() ?? []) this.publish(tally);
      });
    }
  }

  allowEviction(pod: Pod): boolean {
    if (!isActive(pod) || pod.status?.phase === 'Pending') return true;
    const [tally, another] = this.covering(pod);
    if (!tally || another) return !tally;
    const { currentHealthy, desiredHealthy, disruptionsAllowed } = this.statusOf(tally);
    if (disruptionsAllowed > 0) return true;
    if (isHealthy(pod)) return false;
    const isAlwaysAllowed = tally.budget.spec.unhealthyPodEvictionPolicy === 'AlwaysAllow';
    return isAlwaysAllowed || (desiredHealthy > 0 && currentHealthy >= desiredHealthy);
  }

  private track(budget: Budget): void {
    const { name, namespace } = budget.metadata;
    const selector = toSelector(budget.spec.selector);
    const tally: Tally = { budget, selector, pods: 0, healthy: 0, controllers: new Map() };
    entryOf(this.tallies, namespace, () => new Map()).set(name, tally);
    for (const pod of this.context.store.list<Pod>(Kinds.pod, namespace)) {
      if (matchesSelector(selector, pod.metadata.labels ?? {})) this.count(tally, pod, 1);
    }
    this.publish(tally);
  }

  private covering({ metadata }: Pod): Tally[] {
    const tallies = [...(this.tallies.get(metadata.namespace)?.values() ?? [])];
    return tallies.filter(({ selector }) => matchesSelector(selector, metadata.labels ?? {}));
  }

  private count(tally: Tally, pod: Pod, change: number): void {
    tally.pods += change;
    if (isHealthy(pod)) tally.healthy += change;
    const controller = controllerOf(pod);
    if (controller) addCount(tally.controllers, `${controller.kind}/${controller.name}`, change);
    this.publish(tally);
  }

  private publish(tally: Tally): void {
    const { store, queue } = this.context;
    queue.add(`budget ${tally.budget.metadata.uid}`, () => {
      const budget = store.get(Kinds.podDisruptionBudget, tally.budget.metadata);
      if (!budget) return;
      const status = { ...this.statusOf(tally), observedGeneration: budget.metadata.generation };
      store.merge(Kinds.podDisruptionBudget, budget, { status });
    });
  }

  private statusOf(tally: Tally): BudgetStatus {
    const { minAvailable = 0, maxUnavailable } = tally.budget.spec;
    const needsScale = maxUnavailable !== undefined || typeof minAvailable === 'string';
    const expectedPods = needsScale ? this.scaleOf(tally) : tally.pods;
    const desiredHealthy =
      maxUnavailable === undefined
        ? scaled(minAvailable, expectedPods, Math.ceil)
        : Math.max(0, expectedPods - scaled(maxUnavailable, expectedPods, Math.ceil));
    const disruptionsAllowed = expectedPods > 0 ? Math.max(0, tally.healthy - desiredHealthy) : 0;
    return { expectedPods, currentHealthy: tally.healthy, desiredHealthy, disruptionsAllowed };
  }

  /** Zero, which allows nothing, when a controller has no scale. */
  private scaleOf({ controllers, budget }: Tally): number {
    const { store } = this.context;
    const { namespace } = budget.metadata;
    const workloads = new Set<Workload>();
    for (const controller of controllers.keys()) {
      const [kindName, name = ''] = controller.split('/');
      const kind = SCALABLE.find((candidate) => candidate.kind === kindName);
      const workload = kind && store.get<Workload>(kind, { name, namespace });
      if (!workload) return 0;
      const parent = controllerOf(workload);
      workloads.add((parent && store.get<Workload>(Kinds.deployment, { name: parent.name, namespace })) ?? workload);
    }
    return [...workloads].reduce((sum, { spec }) => sum + (spec.replicas ?? 1), 0);
  }
}
