// A case for each guard of a binding, with the source that holds it.
import { Kinds } from '../../shared/api/kinds.ts';
import { Label } from '../../shared/api/labels.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { countsByShape, createSite, GATE, type Site } from '../support/binding-rig.ts';
import type { ChartClients } from '../support/chart.ts';
import { podSpec, workload } from '../support/cluster-objects.ts';
import type { ControlPlane } from '../support/control-plane.ts';
import { eventually } from '../support/eventually.ts';
import { apart, near, spread, withPort } from './binding-rules.ts';

const on = (site: Site, node: string) => ({ nodeName: site.nameOf(node) });
const mounting = (claimName: string) => ({ volumes: [{ name: 'data', persistentVolumeClaim: { claimName } }] });

async function volume(site: Site, name: string, { zone = 'a', mode = 'ReadWriteOnce', isBound = true } = {}) {
  const { admin, namespace } = site;
  const [accessModes, size, volumeName] = [[mode], { storage: '1Gi' }, `${namespace}-${name}`];
  const nodeSelectorTerms = [{ matchExpressions: [{ key: Label.zone, operator: 'In', values: [zone] }] }];
  const csi = { driver: 'disk.example.com', volumeHandle: volumeName };
  const common = { accessModes, storageClassName: 'later' };
  if (isBound) {
    const spec = { ...common, csi, capacity: size, nodeAffinity: { required: { nodeSelectorTerms } } };
    await admin.create(Kinds.persistentVolume, { metadata: { name: volumeName }, spec });
    // Its controller would otherwise come back to the claim only after 15 seconds.
    await eventually(
      async () => (await admin.get(Kinds.persistentVolume, { name: volumeName })).status.phase === 'Available',
    );
  }
  const spec = { ...common, resources: { requests: size }, ...(isBound && { volumeName }) };
  await admin.create(Kinds.persistentVolumeClaim, { metadata: { name, namespace }, spec });
  const phase = async () => (await admin.get(Kinds.persistentVolumeClaim, { name, namespace })).status.phase;
  if (isBound) await eventually(async () => (await phase()) === 'Bound');
}

function driver(site: Site, count: number) {
  const drivers = [{ name: 'disk.example.com', nodeID: 'n', allocatable: { count } }];
  return site.admin.create(Kinds.csiNode, { metadata: { name: site.nameOf('n') }, spec: { drivers } });
}

interface Guard {
  /** The source that holds it, and what is left without it. */
  out: [from: string, to: string];
  node?: object;
  /** Beside the gated node `n`, which has 4 CPUs. */
  given(site: Site): Promise<unknown>;
  /** By app. */
  planned: Record<string, number>;
  /** The apps of the pods that Joiner may bind. */
  bound: string[];
  /** Happens after the view is taken. */
  later?(site: Site, view): Promise<unknown>;
  /** Happens between the list of pods and the first binding. */
  beforeBinding?(site: Site): Promise<unknown>;
  asRead?(node): object;
  invocations?: number;
}

const all =
  (...steps: ((site: Site) => Promise<unknown>)[]) =>
  (site: Site) =>
    Promise.all(steps.map((step) => step(site)));
const pod =
  (name: string, cpu = '1', spec = {}, rest = {}) =>
  (site: Site) =>
    site.pod(name, cpu, typeof spec === 'function' ? spec(site) : spec, rest);
/** Beside a pod that nothing holds back, which shows that binding works at all. */
const odd = (spec = {}, rest = {}) => ({
  given: all(pod('plain-1'), pod('odd-1', '1', spec, rest)),
  planned: { plain: 1, odd: 1 },
  bound: ['plain'],
});
const lone = { given: pod('web-1'), planned: { web: 1 }, bound: [] };

export const GUARDS: Record<string, Guard> = {
  'a node that is open to the scheduler': {
    ...lone,
    node: { taints: [] },
    out: ['if (!gate) return undefined;', 'if (!gate) return 0;'],
  },
  "a person's cordon": {
    ...lone,
    // The cordon's taint comes from a controller, a moment later.
    asRead: (node) => ({ ...node, spec: { ...node.spec, unschedulable: true } }),
    out: [' || node.spec.unschedulable || node.metadata.deletionTimestamp', ''],
  },
  'a stale view': {
    ...lone,
    later: async (_site, view) => Object.assign(view, { takenAt: view.takenAt - 3 * MINUTE }),
    out: ['clock.now() - view.takenAt < MAX_VIEW_AGE', 'true'],
  },
  'real allocatable': {
    given: all(pod('web-1', '1500m'), pod('web-2', '1500m'), pod('web-3', '1500m')),
    planned: { web: 3 },
    bound: ['web', 'web'],
    out: ['fitsWithin(pod.requests, this.#free) &&', ''],
  },
  'a pod that arrived after the view': {
    ...lone,
    later: (site) => site.pod('other-1', '3500m', on(site, 'n')),
    out: ['for (const pod of present) room.add(liveShapeOf(pod));', ''],
  },
  'room that preemption has promised': {
    ...lone,
    later: (site) => site.pod('other-1', '3500m', {}, { status: { nominatedNodeName: site.nameOf('n') } }),
    out: ['...nominated.map((object) => podSchema.parse(object)), ', ''],
  },
  "a daemon's room": {
    ...lone,
    given: all(pod('web-1', '2'), ({ admin, namespace }) => {
      const set = workload('DaemonSet', 'logs', podSpec('3', { nodeSelector: { site: namespace } }));
      return admin.create(Kinds.daemonSet, { ...set, metadata: { name: 'logs', namespace } });
    }),
    out: ['room.add(daemon);', ''],
  },
  'a daemon that is too large for the node, and so gets no room': {
    ...lone,
    given: all(pod('web-1'), ({ admin, namespace }) => {
      const set = workload('DaemonSet', 'huge', podSpec('8', { nodeSelector: { site: namespace } }));
      return admin.create(Kinds.daemonSet, { ...set, metadata: { name: 'huge', namespace } });
    }),
    bound: ['web'],
    out: ['if (!room.takes(daemon)) continue;', ''],
  },
  'room that the scheduler keeps while a disk is made': {
    ...lone,
    node: { taints: [{ ...GATE, timeAdded: '2020-01-01T00:00:00Z' }] },
    async later(site) {
      const annotations = { 'volume.kubernetes.io/selected-node': site.nameOf('n') };
      const ref = { name: 'data', namespace: site.namespace };
      await volume(site, 'data', { isBound: false });
      await site.admin.patch(Kinds.persistentVolumeClaim, ref, { metadata: { annotations } });
      await site.pod('db-1', '3500m', mounting('data'), { status: null });
    },
    out: ['...assumed, ', ''],
  },
  'a namesake': {
    ...lone,
    async beforeBinding(site) {
      await site.admin.delete(Kinds.pod, { name: 'web-1', namespace: site.namespace });
      await site.pod('web-1', '64');
    },
    out: ['kubernetes.bind(pointerTo(pod),', 'kubernetes.bind({ ...pointerTo(pod), uid: undefined },'],
  },
  'a second invocation': {
    given: all(...[1, 2, 3, 4, 5, 6].map((number) => pod(`web-${number}`, '3'))),
    planned: { web: 1 },
    bound: ['web'],
    invocations: 4,
    out: ['hasNode && (claim.bindingUntil ?? 0) <= now', 'hasNode'],
  },
  'a taint': {
    ...lone,
    node: { taints: [GATE, { key: 'example.com/other', effect: 'NoSchedule' }] },
    out: ['if (barringTaint(pod, taints)) return false;', ''],
  },
  'a node selector': { ...odd({ nodeSelector: { disk: 'fast' } }), out: ['labelOf(labels, key) !== value', 'false'] },
  'node affinity': {
    ...odd({
      affinity: {
        nodeAffinity: {
          requiredDuringSchedulingIgnoredDuringExecution: {
            nodeSelectorTerms: [{ matchExpressions: [{ key: 'disk', operator: 'Exists' }] }],
          },
        },
      },
    }),
    out: ['!pod.nodeTerms || meetsNodeTerms(pod.nodeTerms, labels)', 'true'],
  },
  'affinity to another node by name': {
    ...odd({
      affinity: {
        nodeAffinity: {
          requiredDuringSchedulingIgnoredDuringExecution: {
            nodeSelectorTerms: [{ matchFields: [{ key: 'metadata.name', operator: 'In', values: ['x'] }] }],
          },
        },
      },
    }),
    out: ["if (live.blocked && live.role !== 'daemon') return 'left';", ''],
  },
  'a host port': {
    given: all(pod('web-1', '1', withPort('1')), pod('web-2', '1', withPort('1'))),
    planned: { web: 2 },
    bound: ['web'],
    out: ['portsClash(pod.hostPorts, other.hostPorts)', 'false'],
  },
  'its own anti-affinity on the node': {
    ...lone,
    given: all(
      pod('web-1', '1', apart('db')),
      pod('db-1', '1', (site) => on(site, 'n')),
    ),
    out: ['this.#repels(pod, other) || ', ''],
  },
  "another's anti-affinity on the node": {
    ...lone,
    later: (site) => site.pod('db-1', '1', { ...apart('web'), ...on(site, 'n') }),
    out: [' || this.#repels(other, pod)', ''],
  },
  'a spread over nodes': {
    given: all(...[1, 2].map((number) => pod(`web-${number}`, '1', spread('web', Label.hostname)))),
    planned: { web: 2 },
    bound: ['web'],
    out: ['counted.length <= maxSkew', 'true'],
  },
  'a spread over zones': { ...odd(spread('odd', Label.zone)), out: ['requiredSpread(pod).some(spansNodes) ||', ''] },
  "another's anti-affinity over zones": {
    ...odd(),
    given: all(odd().given, pod('db-1', '1', apart('odd', Label.zone))),
    out: ['wideAntiAffinityIn(view).some((term) => termSelects(term, pod, view.namespaces))', 'false'],
  },
  'its own anti-affinity over zones': {
    ...odd(apart('db', Label.zone)),
    out: ['requiredTerms(pod.antiAffinity).some(spansNodes) ||', ''],
  },
  'affinity to a pod in another zone': {
    given: async (site) => {
      await site.node('m', { zone: 'b' });
      await all(
        pod('db-1', '1', on(site, 'm')),
        pod('web-1', '1', near('db')),
        pod('cache-1'),
        pod('api-1', '1', near('cache')),
      )(site);
    },
    planned: { web: 1, cache: 1, api: 1 },
    bound: ['api', 'cache'],
    out: ["? 'met' : 'unmet';", "? 'met' : 'met';"],
  },
  'the first of a group that the scheduler could start elsewhere': {
    ...lone,
    given: all(pod('web-1', '1', near('web')), (site) => site.node('m', { zone: 'b', taints: [] })),
    out: ['if (others.some(({ taints }) => isOpen(taints))) return true;', 'return false;'],
  },
  'the first of a group, when another node has opened since the view was taken': {
    ...lone,
    given: all(pod('web-1', '1', near('web')), (site) => site.node('m', { zone: 'b' })),
    later: (site) => site.open('m'),
    out: ['node && isOpen(node.spec.taints)', 'false'],
  },
  'another scheduler': {
    ...odd({ schedulerName: 'other' }),
    out: ["spec.schedulerName !== 'default-scheduler' ||", ''],
  },
  'a gang': {
    ...odd({}, { metadata: { labels: { 'scheduling.x-k8s.io/pod-group': 'g' } } }),
    out: ['isInGang ||', ''],
  },
  "a gang that names its request in the cluster autoscaler's older way": {
    ...odd({}, { metadata: { annotations: { 'cluster-autoscaler.kubernetes.io/consume-provisioning-request': 'g' } } }),
    out: ['isInGang ||', ''],
  },
  'a nomination by preemption': {
    ...odd(),
    later: ({ admin, namespace }) =>
      admin.patch(Kinds.pod, { name: 'odd-1', namespace }, { status: { nominatedNodeName: 'x' } }, 'status'),
    out: [' || pod.status?.nominatedNodeName) return undefined;', ') return undefined;'],
  },
  'a scheduling gate, whose room goes to the next pod': {
    given: all(
      pod('held-1', '4', { schedulingGates: [{ name: 'example.com/later' }] }, { status: null }),
      pod('web-1'),
    ),
    planned: { held: 1, web: 1 },
    bound: ['web'],
    out: ['pod.spec.schedulingGates?.length || pod.status', 'pod.status'],
  },
  'a resource claim': {
    ...odd({ resourceClaims: [{ name: 'gpu', resourceClaimName: 'gpu' }] }),
    out: [
      "if (needsScheduler(object) || dependsOnOtherNodes(live, view)) return 'left';\n    if (live.blocked",
      'if (false && live.blocked',
    ],
  },
  'a volume that is not bound': {
    ...odd(mounting('data')),
    given: all(
      odd(mounting('data')).given,
      (site) => volume(site, 'data', { isBound: false }),
      (site) => driver(site, 8),
    ),
    out: ["if (!volume) return 'for the scheduler';", 'if (!volume) continue;'],
  },
  'a volume that one pod alone may use': {
    ...odd(mounting('data')),
    given: all(
      odd(mounting('data')).given,
      (site) => volume(site, 'data', { mode: 'ReadWriteOncePod' }),
      (site) => driver(site, 8),
    ),
    out: ["'ReadOnlyMany', 'ReadWriteMany'])).default", "'ReadWriteOncePod'])).default"],
  },
  'a volume in another zone': {
    ...odd(mounting('data')),
    given: all(
      odd(mounting('data')).given,
      (site) => volume(site, 'data', { zone: 'b' }),
      (site) => driver(site, 8),
    ),
    out: ['if (required && !meetsNodeTerms(', 'if (false && !meetsNodeTerms('],
  },
  'the limit on attached volumes': {
    given: all(
      ...['one', 'two'].flatMap((name) => [pod(`db-${name}`, '1', mounting(name)), (site) => volume(site, name)]),
      (site) => driver(site, 1),
    ),
    planned: { db: 2 },
    bound: ['db'],
    out: ['attached > (limits.get(driver) ?? 0)', 'false'],
  },
  'a pod of higher priority': {
    given: all(pod('web-1', '3'), pod('urgent-1', '3', { priorityClassName: 'high' })),
    planned: { web: 1 },
    bound: ['urgent'],
    out: ['else if (outranks(shape, planned))', 'else if (false)'],
  },
  'a pod that passes the gate': {
    ...lone,
    given: all(pod('web-1', '3'), pod('anywhere-1', '3', { tolerations: [{ operator: 'Exists' }] })),
    out: ['if (passesGate(shape)) count = waiting;', 'if (false) count = waiting;'],
  },
};

/** The apps of the pods that `binding` binds in the guard's case. */
export async function appsBound(plane: ControlPlane, chart: ChartClients, guard: Guard, binding): Promise<string[]> {
  const site = await createSite(plane.admin);
  await site.node('n', guard.node);
  await guard.given(site);
  const view = await site.view();
  await guard.later?.(site, view);
  const bound: string[] = [];
  let meddling: Promise<unknown> | undefined;
  const client = Object.assign(Object.create(chart.functions), {
    get: (kind, ref) => chart.functions.get(kind, ref).then(guard.asRead),
    async bind(ref, node) {
      meddling ??= guard.beforeBinding?.(site);
      await meddling;
      const answer = await chart.functions.bind(ref, node);
      if (answer === 'bound') bound.push(ref.name.split('-')[0]);
      return answer;
    },
  });
  const more = countsByShape(view, guard.planned);
  const invoke = (seed: number) => {
    const services = site.services(client, seed);
    return binding.withBindingLease(services, site.claimOf('n'), (lease) =>
      binding.bindPods(services, lease, { more }, view),
    );
  };
  await Promise.all(Array.from({ length: guard.invocations ?? 1 }, (_, index) => invoke(index + 1)));
  return bound.sort();
}
