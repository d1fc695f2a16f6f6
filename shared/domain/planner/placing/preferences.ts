import type { Taint } from '../../../api/core/meta.ts';
import type { PodAffinityTerm, PodShape, Selector, SpreadConstraint } from '../../model/pod-shape.ts';
import { tolerates } from '../../model/rules.ts';

/** The preferences that one attempt to place a pod treats as rules. */
export interface Preferences {
  affinity: PodAffinityTerm[];
  antiAffinity: PodAffinityTerm[];
  /** Only the first is in force: two preferred terms often name different zones or sizes. */
  nodeTerms: Selector[];
  spread: SpreadConstraint[];
  /** Keep off nodes with a PreferNoSchedule taint that the pod does not tolerate. */
  avoidsTaints: boolean;
}

export const NO_PREFERENCES: Preferences = {
  affinity: [],
  antiAffinity: [],
  nodeTerms: [],
  spread: [],
  avoidsTaints: false,
};

function heaviestFirst<T extends { weight?: number }>(terms: readonly T[] = []): T[] {
  return terms.filter(({ weight }) => weight !== undefined).sort((a, b) => (b.weight ?? 0) - (a.weight ?? 0));
}

export function preferencesOf(shape: PodShape): Preferences {
  return {
    affinity: heaviestFirst(shape.affinity),
    antiAffinity: heaviestFirst(shape.antiAffinity),
    nodeTerms: heaviestFirst(shape.preferredNodeTerms).map(({ requirements }) => requirements),
    spread: (shape.spread ?? []).filter(({ whenUnsatisfiable }) => whenUnsatisfiable === 'ScheduleAnyway'),
    avoidsTaints: true,
  };
}

function relax(preferences: Preferences): Preferences | undefined {
  const { affinity, antiAffinity, nodeTerms, spread, avoidsTaints } = preferences;
  if (affinity.length > 0) return { ...preferences, affinity: affinity.slice(0, -1) };
  if (antiAffinity.length > 0) return { ...preferences, antiAffinity: antiAffinity.slice(0, -1) };
  if (nodeTerms.length > 0) return { ...preferences, nodeTerms: nodeTerms.slice(1) };
  if (spread.length > 0) return { ...preferences, spread: spread.slice(0, -1) };
  return avoidsTaints ? NO_PREFERENCES : undefined;
}

/** From all of the preferences to none, giving up one at each step. */
export function relaxations(preferences: Preferences): Preferences[] {
  const next = relax(preferences);
  return next ? [preferences, ...relaxations(next)] : [preferences];
}

export function toleratesAll(shape: PodShape, taints: readonly Taint[]): boolean {
  return taints.every((taint) => tolerates(shape.tolerations, taint));
}
