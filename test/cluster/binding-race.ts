import { isDeepStrictEqual } from 'node:util';
import { seededRandom } from '../../local/seeded-random.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { Label } from '../../shared/api/labels.ts';
import { systemClock as clock } from '../../shared/base/clock.ts';
import { bindPods } from '../../shared/cluster/binding/bind-pods.ts';
import { withBindingLease } from '../../shared/cluster/binding/lease.ts';
import { totalCount } from '../../shared/domain/model/resources.ts';
import { countsByShape, createSite } from '../support/binding-rig.ts';
import type { ChartClients } from '../support/chart.ts';
import type { ControlPlane } from '../support/control-plane.ts';
import { eventually } from '../support/eventually.ts';
import { brokenRules } from './binding-checker.ts';
import { apart, near, spread, withPort } from './binding-rules.ts';

const RULES = [
  () => ({}),
  () => withPort('500m'),
  (app) => apart(app),
  (app) => apart(app, Label.zone),
  (_app, other) => apart(other),
  (_app, other) => apart(other, Label.zone),
  (app) => near(app),
  (app) => near(app, Label.hostname),
  (_app, other) => near(other),
  (app) => spread(app, Label.zone),
  (app) => spread(app, Label.hostname),
  () => ({ priorityClassName: 'high' }),
  () => ({ tolerations: [{ operator: 'Exists' }] }),
];

/** The plans are random, and so mostly wrong. Nodes open one by one while two instances bind to the others. */
export async function race(plane: ControlPlane, chart: ChartClients, seed: number) {
  let byJoiner = 0;
  const random = seededRandom(seed);
  const site = await createSite(plane.admin);
  const nodes = ['n0', 'n1', 'n2', 'n3', 'n4', 'n5'];
  await Promise.all(nodes.map((node, index) => site.node(node, { zone: 'abc'[index % 3] })));
  const apps = Array.from({ length: 9 }, (_, index) => `app${index}`);
  const specs = apps.map((app, index) => ({
    app,
    cpu: `${250 * (1 + random.below(6))}m`,
    spec: RULES[random.below(RULES.length)](app, apps[(index + 1) % apps.length]),
  }));
  const create = (numbers: number[]) =>
    Promise.all(
      specs.flatMap(({ app, cpu, spec }) =>
        numbers.map((number) => site.pod(`${app}-${number}`, cpu, spec, { status: null })),
      ),
    );
  await create([1, 2, 3, 4]);
  await eventually(async () => (await site.pods()).every(({ spec, status }) => spec.nodeName || status.conditions));
  const view = await site.view();
  const instances = [1, 2].map((instance) => site.services(chart.functions, seed * 10 + instance));

  const filling = new Set(nodes);
  const groups = specs.filter(({ app, spec }) =>
    [Label.zone, Label.hostname].some((key) => isDeepStrictEqual(spec, near(app, key))),
  );
  const haveGroupsStarted = async () => {
    const placed = (await site.pods()).filter(({ spec }) => spec.nodeName);
    return groups.every(({ app }) => placed.some(({ metadata }) => metadata.labels.app === app));
  };

  const fill = async (node: string) => {
    const total = countsByShape(view, Object.fromEntries(apps.map((app) => [app, random.below(3)])));
    await clock.sleep(random.below(4) * 1000);
    const invoke = async (services) => {
      await clock.sleep(random.below(40));
      return withBindingLease(services, site.claimOf(node), (lease) => bindPods(services, lease, { total }, view));
    };
    const results = (await Promise.all(instances.map(invoke))).filter(Boolean);
    for (const { bound } of results) byJoiner += totalCount(bound);
    filling.delete(node);
    // sync-node holds any contested gate while other nodes fill. Only the first pod of a group is unsafe without that.
    const isHeld = groups.length > 0 && results.some(({ isContested }) => isContested);
    while (isHeld && filling.size > 0 && !(await haveGroupsStarted())) await clock.sleep(100);
    await clock.sleep(Math.max(0, ...results.map(({ openAt }) => openAt - clock.now())));
    await site.open(node);
  };
  await Promise.all([...nodes.map(fill), clock.sleep(random.below(3000)).then(() => create([5]))]);
  await clock.sleep(1500);
  const pods = await site.pods();
  const objects = await Promise.all(nodes.map((node) => plane.admin.get(Kinds.node, { name: site.nameOf(node) })));
  await plane.kubectl(['delete', 'pods', '--all', '--force', '--wait=false', '-n', site.namespace]);
  return { broken: brokenRules(objects, pods), byJoiner, byAnyone: pods.filter(({ spec }) => spec.nodeName).length };
}
