// The steps in docs/contributing.md that the compiler cannot ask for. These check only that a name is there, which
// catches a step that was forgotten. What the code does with it is for that feature's own tests.
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, it } from 'vitest';
import { localSettings } from '../../local/settings.ts';
import { CLASS_TRAITS } from '../../shared/api/node-class.ts';
import { toStructuralSchema } from '../../shared/api/structural-schema.ts';
import { podShapeSchema } from '../../shared/domain/model/pod-shape.ts';
import { parseOptions } from '../../shared/options/parse.ts';
import { SETTINGS } from '../../shared/options/settings.ts';

const root = fileURLToPath(new URL('../..', import.meta.url));

function textOf(path) {
  if (statSync(path).isFile()) return readFileSync(path, 'utf8');
  return readdirSync(path)
    .map((name) => textOf(join(path, name)))
    .join('\n');
}

function missingFrom(paths, names) {
  const words = new Set(paths.flatMap((path) => textOf(join(root, path)).match(/\w+/g)));
  return names.filter((name) => !words.has(name));
}

describe('each scheduling rule', () => {
  const NOT_RULES =
    'id workload role uncontrolled customOwner hasDefaultSpread finishes safeToEvict successor scheduler gang placeholder deletionCost blocked'.split(
      ' ',
    );
  const PREFERENCES = ['preferredNodeTerms', 'priority'];
  const rules = Object.keys(podShapeSchema.shape).filter((name) => ![...NOT_RULES, ...PREFERENCES].includes(name));
  // The binder and the stand-in scheduler read volumes and resource claims from the cluster.
  const ofPods = rules.filter((name) => !['volumeTerms', 'disks', 'sharedClaims', 'gpus'].includes(name));

  it.each([
    ['the planner', ['shared/domain/planner', 'shared/domain/model/rules.ts'], rules],
    ['the binder', ['shared/domain/binding', 'shared/cluster/binding'], ofPods],
    ['the stand-in scheduler', ['local/cluster/scheduler'], ofPods],
    ['the plan checker', ['test/support/plan-checker-rules.ts'], rules],
    ["the planner's tests", ['test/unit/scheduling'], rules],
  ])('is known to %s', (_, paths, names) => expect(missingFrom(paths, names)).toEqual([]));
});

describe('each option', () => {
  it('is parsed', () => expect(missingFrom(['shared/options/parse.ts'], Object.keys(SETTINGS))).toEqual([]));

  it('is used', () => {
    const names = Object.entries(parseOptions(localSettings())).flatMap(([name, value]) =>
      typeof value === 'object' ? Object.keys(value) : name,
    );
    const users = ['functions', 'cli', 'shared/adapters', 'shared/cluster', 'shared/domain', 'shared/state'];
    expect(missingFrom(users, names)).toEqual([]);
  });
});

describe.each(Object.entries(CLASS_TRAITS))('each field of %s', (_, { schema }) => {
  const fields = Object.keys(toStructuralSchema(schema).properties.spec.properties);
  it('is applied', () => expect(missingFrom(['functions/create-vm', 'shared/domain/catalogue'], fields)).toEqual([]));
  it('is documented', () => expect(missingFrom(['docs/api.md', 'docs/nodes.md'], fields)).toEqual([]));
});
