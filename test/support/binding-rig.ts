// Nodes without kubelets and bare pods in a namespace of their own, for calling `bindPods` on a real control plane.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { MemoryStore } from '../../local/cosmos/memory-store.ts';
import { seededRandom } from '../../local/seeded-random.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { Label, TaintKey } from '../../shared/api/labels.ts';
import { systemClock as clock } from '../../shared/base/clock.ts';
import { retryOnConflict } from '../../shared/base/errors.ts';
import { toTimestamp } from '../../shared/base/time.ts';
import { vmName } from '../../shared/domain/claims/names.ts';
import { ViewBuilder } from '../../shared/domain/view/view-builder.ts';
import { type Kubernetes, listAll } from '../../shared/ports/kubernetes.ts';
import { Claims } from '../../shared/state/claims.ts';
import { type Breakage, breaking } from '../simulation/support/bundle.ts';
import { aClaim } from './claims.ts';
import { podSpec } from './cluster-objects.ts';
import { eventually } from './eventually.ts';

export const GATE = { key: TaintKey.gate, effect: 'NoSchedule' };
const REFUSED = { conditions: [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable' }] };
const root = fileURLToPath(new URL('../..', import.meta.url));
let sites = 0;

/** `bindPods` and `withBindingLease`, with one guard taken out. */
export async function withoutGuard(breakage: Breakage) {
  const folder = mkdtempSync(join(tmpdir(), 'joiner-binding-'));
  const outfile = join(folder, 'binding.mjs');
  const isInside = (path: string) =>
    /shared\/(cluster|domain\/binding|domain\/claims|adapters\/kubernetes)\//.test(path);
  const resolveOutside = ({ path, importer }) => {
    const target = path.startsWith('.') ? resolve(importer ? dirname(importer) : root, path) : undefined;
    if (target && isInside(target)) return { path: target };
    return { path: target ?? join(root, 'node_modules', path, 'index.js'), external: true };
  };
  const contents = ['bind-pods', 'lease']
    .map((name) => `export * from './shared/cluster/binding/${name}.ts';`)
    .join('');
  const outside = { name: 'outside', setup: (builder) => builder.onResolve({ filter: /./ }, resolveOutside) };
  const stdin = { contents, resolveDir: root, sourcefile: join(root, 'entry.ts') };
  await build({ stdin, outfile, bundle: true, format: 'esm', plugins: [outside, breaking([breakage])] });
  return import(outfile).finally(() => rmSync(folder, { recursive: true }));
}

export async function createSite(admin: Kubernetes) {
  const namespace = `site-${++sites}`;
  await admin.create(Kinds.namespace, { metadata: { name: namespace } });
  await admin
    .create(
      { ...Kinds.secret, kind: 'ServiceAccount', plural: 'serviceaccounts' },
      { metadata: { name: 'default', namespace } },
    )
    .catch(() => {});
  const claims = new Claims({ store: new MemoryStore({ clock }), clock });
  const claimOf = (short: string) => `${namespace}-${short}`;
  const nameOf = (short: string) => vmName(claimOf(short), 1);
  const pods = () => listAll(admin, Kinds.pod, { namespace });

  const site = {
    namespace,
    admin,
    claims,
    claimOf,
    nameOf,
    pods,

    /** Ready, with 4 CPUs, and gated unless `taints` says otherwise. */
    async node(short: string, { zone = 'a', labels = {}, taints = [GATE], spec = {}, claim = {} } = {}) {
      const name = nameOf(short);
      const allocatable = { cpu: '4', memory: '16Gi', pods: '110' };
      const ready = { type: 'Ready', status: 'True', lastHeartbeatTime: toTimestamp(clock.now()) };
      await admin.create(Kinds.node, {
        metadata: { name, labels: { site: namespace, [Label.hostname]: name, [Label.zone]: zone, ...labels } },
        spec: { taints, ...spec },
        status: { allocatable, capacity: allocatable, conditions: [ready] },
      });
      await eventually(async () => !JSON.stringify(await admin.get(Kinds.node, { name })).includes(TaintKey.notReady));
      const joined = { phase: 'registered', attempt: { number: 1 }, registeredAt: clock.now() };
      await claims.create(aClaim({ name: claimOf(short), ...joined, ...claim }));
    },

    /** Its name up to a dash is its `app` label and its owner, so `web-1` and `web-2` have one shape. */
    async pod(name: string, cpu = '1', spec = {}, { metadata = {}, status = REFUSED } = {}) {
      const [app] = name.split('-');
      const ownerReferences = [{ apiVersion: 'v1', kind: 'Namespace', name: namespace, uid: owner, controller: true }];
      const created = await admin.create(Kinds.pod, {
        metadata: { name, namespace, ownerReferences, ...metadata, labels: { app, ...metadata.labels } },
        spec: podSpec(cpu, { ...spec, nodeSelector: { site: namespace, ...spec.nodeSelector } }),
      });
      if (status && !spec.nodeName) await admin.patch(Kinds.pod, { name, namespace }, { status }, 'status');
      return created;
    },

    async view() {
      const builder = new ViewBuilder();
      const own = { labelSelector: `site=${namespace}` };
      const lists = [
        [Kinds.node, own],
        [Kinds.daemonSet, { namespace }],
        [Kinds.pod, { namespace }],
      ] as const;
      const storage = [[Kinds.storageClass], [Kinds.persistentVolume], [Kinds.persistentVolumeClaim, { namespace }]];
      for (const [kind, options] of [...storage, ...lists]) {
        for (const object of await listAll(admin, kind, options)) builder.set(kind, object, clock.now());
      }
      return builder.build(clock.now());
    },

    /** One instance of the functions. */
    services(kubernetes: Kubernetes, seed = 1) {
      const metrics = { placements: { add() {} } };
      return {
        kubernetes: Object.create(kubernetes),
        clock,
        claims,
        metrics,
        random: seededRandom(seed),
        async recordEvent() {},
      };
    },

    async open(short: string) {
      await retryOnConflict(() => admin.patch(Kinds.node, { name: nameOf(short) }, { spec: { taints: null } }));
    },
  };
  const owner = (await admin.get(Kinds.namespace, { name: namespace })).metadata.uid;
  return site;
}
export type Site = Awaited<ReturnType<typeof createSite>>;

/** By shape id, for counts by `app` label. */
export function countsByShape(view, byApp: Record<string, number>): Record<string, number> {
  const shapes = Object.values(view.shapes).filter(({ labels }) => byApp[labels.app] !== undefined);
  return Object.fromEntries(shapes.map(({ id, labels }) => [id, byApp[labels.app]]));
}
