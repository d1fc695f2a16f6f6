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

/** Where each belongs, as the end of its parent's path. One indented too far or too little is as good as lost. */
const HOMES: readonly { fields: string[]; parent: RegExp; name: string }[] = [
  {
    fields: [
      'nodeSelector',
      'tolerations',
      'topologySpreadConstraints',
      'priorityClassName',
      'affinity',
      'initContainers',
    ],
    parent: /^Pod\.spec$|\.template\.spec$/,
    name: "the pod's spec",
  },
  { fields: ['nodeAffinity', 'podAffinity', 'podAntiAffinity'], parent: /\.affinity$/, name: 'affinity' },
  { fields: ['requests', 'limits'], parent: /\.resources$/, name: 'resources' },
  { fields: ['resources'], parent: /^Pod\.spec$|\.template\.spec$|ontainers\.\d+$/, name: 'a container' },
  { fields: ['replicas', 'volumeClaimTemplates'], parent: /^\w+\.spec$/, name: "the workload's own spec" },
];

function properHome(kind: string, path: Path, field: string): string | undefined {
  const home = HOMES.find(({ fields }) => fields.includes(field));
  return home?.parent.test([kind, ...path].join('.')) === false ? home.name : undefined;
}

/**
 * Workloads have many fields that Joiner does not read, so an unknown one is no error. One that is a letter or two
 * from a weighty field, or a weighty field in the wrong place, is worth a word.
 */
export function findMisspellings(entries: readonly Entry[]): string[] {
  const notices: string[] = [];
  const meanings = new Map<string, string | undefined>(WEIGHTY.map((field) => [field, undefined]));
  const note = (entry: Entry, path: Path, message: string): void => {
    notices.push(problemAt(entry.source, titleOf(entry.kind.kind, entry.object.metadata), path, message));
  };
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
      const home = properHome(entry.kind.kind, path, key);
      if (home) note(entry, [...path, key], `it is ignored here, and belongs in ${home}. Check its indentation.`);
      else if (ON_THE_WAY.has(key)) visit(entry, [...path, key]);
      else if (meant) note(entry, [...path, key], `unknown field, which is ignored. Did you mean "${meant}"?`);
    }
  };
  // A pod with a UID came from an API server, which keeps no unknown field.
  for (const entry of entries) if (entry.kind.kind !== 'Pod' || !entry.object.metadata.uid) visit(entry, ['spec']);
  return notices;
}
