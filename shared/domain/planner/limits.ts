// Bounds on the work that one shape can cause. The API server accepts pods far beyond them.

import { remembered } from '../../base/memo.ts';
import type { InstanceType } from '../catalogue/instance-type.ts';
import { CLAIMED_GPU } from '../model/gpus.ts';
import type { PodShape } from '../model/pod-shape.ts';
import type { PlanInput } from './types.ts';
import { amountOf } from './vector.ts';

/** Only the heaviest preferences are weighed. */
export const MAX_NODE_PREFERENCES = 32;
export const MAX_POD_PREFERENCES = 8;
/** A pod is refused past these. */
const MAX_TOPOLOGY_KEYS = 16;
const MAX_RESOURCE_NAMES = 32;

const ALWAYS_OFFERED = new Set(['cpu', 'memory', 'pods']);
const resourcesOfSizes = new WeakMap<readonly InstanceType[], Set<string>>();

export function heaviest<T extends { weight?: number }>(terms: readonly T[] | undefined, most: number): T[] {
  const preferred = terms?.filter(({ weight }) => weight !== undefined) ?? [];
  return preferred.sort((a, b) => (b.weight ?? 0) - (a.weight ?? 0)).slice(0, most);
}

function resourcesOf(owners: readonly Pick<InstanceType, 'allocatable'>[]): Set<string> {
  return new Set(owners.flatMap(({ allocatable }) => Object.keys(allocatable)));
}

function requiredTopologyKeys({ spread = [], affinity = [], antiAffinity = [] }: PodShape): number {
  if (spread.length + affinity.length + antiAffinity.length === 0) return 0;
  const rules = [
    ...spread.filter(({ whenUnsatisfiable }) => whenUnsatisfiable === 'DoNotSchedule'),
    ...[...affinity, ...antiAffinity].filter(({ weight }) => weight === undefined),
  ];
  return new Set(rules.map(({ topologyKey }) => topologyKey)).size;
}

/** Gives the reason why a shape is left out before planning begins, if it is. */
export function screenFor(input: PlanInput): (shape: PodShape) => string | undefined {
  let onNodes: Set<string> | undefined;
  const isOffered = (name: string): boolean => {
    if (ALWAYS_OFFERED.has(name)) return true;
    for (const { instanceTypes: sizes } of input.pools) {
      if (remembered(resourcesOfSizes, sizes, () => resourcesOf(sizes)).has(name)) return true;
    }
    onNodes ??= resourcesOf(input.nodes);
    return onNodes.has(name);
  };
  return (shape) => {
    if (shape.blocked !== undefined) return shape.blocked;
    const names = Object.keys(shape.requests).filter((name) => amountOf(shape.requests, name) > 0);
    // Every resource in a plan slows all of its pods.
    const missing = names.find((name) => !isOffered(name));
    if (missing === CLAIMED_GPU)
      return `its resource claim ${shape.gpus?.claims} needs a GPU, which no NodePool can add`;
    if (missing) return `it requests ${missing}, which no node has and no NodePool can add`;
    if (names.length > MAX_RESOURCE_NAMES) {
      return `its resources.requests name ${names.length} resources, and Joiner plans for at most ${MAX_RESOURCE_NAMES}`;
    }
    const keys = requiredTopologyKeys(shape);
    if (keys <= MAX_TOPOLOGY_KEYS) return undefined;
    return `its required rules name ${keys} values of topologyKey, and Joiner plans for at most ${MAX_TOPOLOGY_KEYS}`;
  };
}
