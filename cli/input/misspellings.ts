import { distance } from 'fastest-levenshtein';
import { problemAt } from './conform.ts';
import { type Entry, titleOf } from './object-set.ts';
import { isRecord, type Path, valueAt } from './source.ts';

/** The fields of a workload whose silent loss would change a plan most. */
const WEIGHTY = ['replicas', 'parallelism', 'volumeClaimTemplates', 'initContainers', 'resources', 'requests', 'limits']
  .concat(['nodeSelector', 'tolerations', 'topologySpreadConstraints', 'priorityClassName'])
  .concat(['affinity', 'nodeAffinity', 'podAffinity', 'podAntiAffinity']);
/** The way down to them, which passes no map whose keys users choose. */
const ON_THE_WAY = new Set([
  'spec',
  'jobTemplate',
  'template',
  'containers',
  'initContainers',
  'resources',
  'affinity',
]);
const MOST_EDITS = 2;

/**
 * Workloads have many fields that Joiner does not read, so an unknown one is no error. One that is a letter or two
 * from a weighty field is worth a word.
 */
export function findMisspellings(entries: readonly Entry[]): string[] {
  const notices: string[] = [];
  const meanings = new Map<string, string | undefined>(WEIGHTY.map((field) => [field, undefined]));
  const visit = (entry: Entry, path: Path): void => {
    const value = valueAt(entry.object, path);
    if (Array.isArray(value)) for (const index of value.keys()) visit(entry, [...path, index]);
    for (const key of isRecord(value) ? Object.keys(value) : []) {
      if (!meanings.has(key))
        meanings.set(
          key,
          WEIGHTY.find((field) => distance(field, key) <= MOST_EDITS),
        );
      const meant = meanings.get(key);
      if (ON_THE_WAY.has(key)) visit(entry, [...path, key]);
      else if (meant) {
        const title = titleOf(entry.kind.kind, entry.object.metadata);
        notices.push(
          problemAt(entry.source, title, [...path, key], `unknown field, which is ignored. Did you mean "${meant}"?`),
        );
      }
    }
  };
  for (const entry of entries) visit(entry, ['spec']);
  return notices;
}
