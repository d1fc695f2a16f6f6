import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import type { WorldSettings } from '../../local/world.ts';
import { type Node, nodeSchema } from '../../shared/api/core/node.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { Annotation, Label, TaintKey } from '../../shared/api/labels.ts';
import { type Kubernetes, listAll } from '../../shared/ports/kubernetes.ts';
import { type ChartClients, installChart } from '../support/chart.ts';
import { podSpec, workload } from '../support/cluster-objects.ts';
import { type ControlPlane, startControlPlane } from '../support/control-plane.ts';
import { eventually } from '../support/eventually.ts';
import { podsOf, poolAndClass, serveWithRoles } from '../support/served-cluster.ts';
import { toolsOrSkip } from '../support/tools.ts';

const AGENT_TAINT = { key: 'example.com/agent-not-ready', effect: 'NoSchedule' };
const NOT_READY = { key: TaintKey.notReady, operator: 'Exists' };

const deployment = (name: string, cpu: string, replicas: number, spec = {}) =>
  workload('Deployment', name, podSpec(cpu, spec), { replicas });
const daemonSet = (name: string, cpu: string, tolerations: object[] = []) =>
  workload('DaemonSet', name, podSpec(cpu, { tolerations }));
const taintsOf = (node: Node) => node.spec.taints.map(({ key }) => key);

/** Calls `before` ahead of each patch. */
function onPatch(kubernetes: Kubernetes, before: (...args: Parameters<Kubernetes['patch']>) => unknown): Kubernetes {
  const patch: Kubernetes['patch'] = async (...args) => {
    await before(...args);
    return kubernetes.patch(...args);
  };
  return Object.assign(Object.create(kubernetes), { patch });
}

describe.runIf(toolsOrSkip('control-plane', 'helm'))('the gate, under the real scheduler', () => {
  let plane: ControlPlane;
  let chart: ChartClients;

  beforeAll(async () => {
    plane = await startControlPlane();
    chart = await installChart(plane);
  });
  afterAll(() => plane?.stop());

  const listNodes = async () => (await listAll(plane.admin, Kinds.node)).map((item) => nodeSchema.parse(item));

  /** Every node has 3.86 CPUs for pods. */
  async function serve(objects: object[], given: Partial<WorldSettings> = {}) {
    await plane.apply(objects);
    const { world, logged } = await serveWithRoles(plane, chart, given);
    onTestFinished(async () => {
      await world.stop();
      await plane.kubectl(['delete', 'deployments,replicasets,daemonsets,pods', '--all', '--force', '--wait=false']);
      await eventually(async () => (await listAll(plane.admin, Kinds.pod)).length === 0);
      expect(logged.filter(({ level, msg }) => level === 'error' || /\(40[13]\)/.test(msg))).toEqual([]);
    });
    return world;
  }

  function running(app: string, count: number) {
    return eventually(async () => {
      const pods = (await podsOf(plane, app)).filter(({ status }) => status.phase === 'Running');
      return pods.length === count && pods;
    });
  }

  // An attempt that the scheduler makes in the instant between a nomination and the opening erases it, by chance.
  it("lets in daemons that tolerate nothing of Joiner's, keeps their room, and holds a tight plan", {
    retry: 2,
  }, async () => {
    const world = await serve(
      [
        ...poolAndClass({ startupTaints: [AGENT_TAINT] }),
        daemonSet('cni', '100m', [NOT_READY, AGENT_TAINT]),
        daemonSet('agent', '100m', [AGENT_TAINT]),
        // Its pod is made only once the startup taint has gone, which is the moment that the node is ready.
        daemonSet('logs', '600m'),
        // The small pods alone would fill the first nodes, and each large one would then need another.
        deployment('small', '250m', 12),
        deployment('large', '2', 3),
      ],
      { nodes: { cni: 'cni', startupTaints: [{ key: AGENT_TAINT.key, daemonSet: 'agent' }] } },
    );
    await running('small', 12);
    const large = await running('large', 3);
    for (const daemon of ['cni', 'agent', 'logs']) await running(daemon, 3);

    expect(world.azure.inventory().vms).toHaveLength(3);
    for (const { metadata } of large) expect(metadata.annotations).toHaveProperty([Annotation.nominatedTo]);
    await eventually(async () => expect((await listNodes()).flatMap(taintsOf)).toEqual([]));
    for (const { spec, metadata } of await listNodes()) {
      expect([spec.unschedulable, metadata.labels?.[Label.initialized]]).toEqual([undefined, 'true']);
    }
  });

  it('never overwrites a nomination that is made between its read and its write', async () => {
    let taken: string | undefined;
    const functions = onPatch(chart.functions, async (kind, pod) => {
      if (kind !== Kinds.pod || taken) return;
      taken = pod.name;
      await plane.admin.patch(Kinds.pod, pod, { status: { nominatedNodeName: 'preempted' } }, 'status');
    });
    await serve([...poolAndClass(), deployment('web', '1', 3)], { clients: { ...chart, functions } });
    const pods = await running('web', 3);
    const others = pods.filter(({ metadata }) => metadata.name !== taken);
    const unmarked = pods.filter(({ metadata }) => !metadata.annotations?.[Annotation.nominatedTo]);
    expect(others).toHaveLength(2);
    expect(unmarked.map(({ metadata }) => metadata.name)).toEqual([taken]);
  });

  it('neither cordons a node nor writes to a pod with nomination off', async () => {
    const patches: string[] = [];
    const functions = onPatch(chart.functions, (_kind, _ref, patch) => patches.push(JSON.stringify(patch)));
    const given = { settings: { NOMINATE_PODS: 'false' }, clients: { ...chart, functions } };
    await serve([...poolAndClass(), deployment('web', '1', 3)], given);
    await running('web', 3);
    await eventually(() => patches.some((patch) => patch.includes(Label.initialized)));
    expect(patches.filter((patch) => /nominated|unschedulable/.test(patch))).toEqual([]);
  });

  it("leaves a person's cordon in place", async () => {
    let cordoned: string | undefined;
    let cordoning: Promise<string> | undefined;
    const functions = onPatch(chart.functions, async (kind, { name }) => {
      if (kind !== Kinds.node) return;
      cordoned ??= name;
      cordoning ??= plane.kubectl(['cordon', name]);
      await cordoning;
    });
    await serve([...poolAndClass(), deployment('web', '1', 3)], { clients: { ...chart, functions } });
    const node = await eventually(async () => {
      const found = (await listNodes()).find(({ metadata }) => metadata.name === cordoned);
      return found?.metadata.labels?.[Label.initialized] === 'true' && found;
    });
    expect([node.spec.unschedulable, taintsOf(node)]).toEqual([true, [TaintKey.cordoned]]);
    for (const { spec, metadata } of await podsOf(plane, 'web')) {
      expect([spec.nodeName, metadata.annotations?.[Annotation.nominatedTo]]).not.toContain(cordoned);
    }
  });
});
