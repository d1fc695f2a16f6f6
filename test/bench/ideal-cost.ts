import type { Manifests } from '../../cli/input/read-manifests.ts';
import { manifestsOf, type Trial } from '../../cli/local/trial.ts';
import { addManifests } from '../../cli/plan/add-manifests.ts';
import { toPlanInput } from '../../cli/plan/plan-input.ts';
import { runTimeOf } from '../../local/nodes/pod-life.ts';
import { HOUR } from '../../shared/base/time.ts';
import { plan } from '../../shared/domain/planner/plan.ts';
import { ViewBuilder } from '../../shared/domain/view/view-builder.ts';

interface Change {
  at: number;
  workload: string;
  pods: number;
}

function changesFrom({ workloads }: Manifests, at: number): Change[] {
  return workloads.flatMap(({ namespace, name, count, template }) => {
    const workload = `${namespace}/${name}`;
    const runTime = runTimeOf(template.metadata);
    return [{ at, workload, pods: count }, ...(runTime === undefined ? [] : [{ at: at + runTime, workload, pods: 0 }])];
  });
}

function changesOf({ manifests, steps }: Trial): Change[] {
  const later = steps.flatMap((step) => {
    if (step.verb === 'apply') return changesFrom(step.manifests, step.at);
    if (step.verb === 'resize') throw new Error('The ideal cost of a day with a resize is not worked out');
    const workload = `${step.ref.namespace}/${step.ref.name}`;
    return { at: step.at, workload, pods: step.verb === 'scale' ? step.replicas : 0 };
  });
  return [...changesFrom(manifests, 0), ...later].sort((a, b) => a.at - b.at);
}

/** The VM cost of a fresh plan at every change of the workloads, if nodes and pods came and went in no time. */
export function idealCost(trial: Trial, hours: number): number {
  const now = Date.now();
  const builder = new ViewBuilder();
  const all = manifestsOf(trial);
  for (const manifests of all) {
    addManifests(builder, { ...manifests, workloads: manifests.workloads.map((each) => ({ ...each, count: 1 })) }, now);
  }
  const subject = { view: builder.build(now), classes: all.flatMap(({ classes }) => classes), notices: [] };
  const { input } = toPlanInput(subject, trial.catalogue);
  const shapeIds = new Map(Object.keys(input.demand).map((id) => [input.shapes[id].workload, id]));
  const demand = new Map<string, number>();
  const changes = changesOf(trial).filter(({ at }) => at < hours * HOUR);
  let cost = 0;
  for (const [index, { at, workload, pods }] of changes.entries()) {
    const id = shapeIds.get(workload);
    if (id && pods > 0) demand.set(id, pods);
    else demand.delete(id);
    const until = changes[index + 1]?.at ?? hours * HOUR;
    if (until === at) continue;
    const { nodes } = plan({ ...input, demand: Object.fromEntries(demand) });
    cost += (nodes.reduce((sum, { choice }) => sum + choice.price, 0) * (until - at)) / HOUR;
  }
  return cost;
}
