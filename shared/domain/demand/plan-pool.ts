import { AzureLabel } from '../../api/azure-labels.ts';
import { Label } from '../../api/labels.ts';
import { traitsOf } from '../../api/node-class.ts';
import type { NodePool } from '../../api/node-pool.ts';
import { toResources } from '../../api/quantity.ts';
import type { InstanceType } from '../catalogue/instance-type.ts';
import { withPoolOverlays } from '../catalogue/overlays.ts';
import type { Labels, Requirement } from '../model/pod-shape.ts';
import type { Resources } from '../model/resources.ts';
import { allowsValue } from '../model/rules.ts';
import type { PlanPool } from '../planner/types.ts';

/** The labels that every node of the pool carries, whatever its size. */
export function poolLabels(pool: NodePool): Labels {
  const { metadata, spec } = pool.spec.template;
  const { group, kind, name } = spec.nodeClassRef;
  const mode = ['user', 'system'].find((value) =>
    spec.requirements.every((requirement) => requirement.key !== AzureLabel.mode || allowsValue(requirement, value)),
  );
  return {
    ...(traitsOf({ kind })?.joinsAks && mode && { [AzureLabel.mode]: mode }),
    ...metadata?.labels,
    [Label.nodePool]: pool.metadata.name,
    [`${group}/${kind.toLowerCase()}`]: name,
  };
}

/** A template label that a size or offering decides, such as the zone, selects as a requirement would. */
function requirementsOf(pool: NodePool, types: readonly InstanceType[]): Requirement[] {
  const { metadata, spec } = pool.spec.template;
  const isDecided = (key: string): boolean =>
    types.some(({ labels, offerings }) => Object.hasOwn(labels, key) || Object.hasOwn(offerings[0]?.labels ?? {}, key));
  const selecting = Object.entries(metadata?.labels ?? {}).filter(([key]) => isDecided(key));
  return [
    ...spec.requirements,
    ...selecting.map(([key, value]): Requirement => ({ key, operator: 'In', values: [value] })),
  ];
}

/** `used` is the capacity that the pool holds already, with `nodes`. */
export function toPlanPool(pool: NodePool, instanceTypes: readonly InstanceType[], used: Resources): PlanPool {
  const { template, limits, weight } = pool.spec;
  const labels = poolLabels(pool);
  const requirements = requirementsOf(pool, instanceTypes);
  const remaining = Object.entries(toResources(limits)).map(([name, limit]) => [
    name,
    Math.max(0, limit - (Object.hasOwn(used, name) ? (used[name] ?? 0) : 0)),
  ]);
  return {
    name: pool.metadata.name,
    weight: weight ?? 0,
    labels,
    requirements,
    taints: template.spec.taints ?? [],
    startupTaints: template.spec.startupTaints ?? [],
    remaining: Object.fromEntries(remaining),
    instanceTypes: withPoolOverlays(instanceTypes, labels),
  };
}
