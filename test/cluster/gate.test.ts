import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import type { WorldSettings } from '../../local/world.ts';
import { type Node, nodeSchema } from '../../shared/api/core/node.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { Label, TaintKey } from '../../shared/api/labels.ts';
import { isGated } from '../../shared/cluster/gate.ts';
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

  it("lets in daemons that tolerate nothing of Joiner's, keeps their room, and holds a tight plan", async () => {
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
    const events = await listAll(plane.admin, Kinds.event, { fieldSelector: 'reason=Scheduled,source=joiner' });
    const announced = events.map(({ involvedObject }) => involvedObject.name);
    expect(announced).toEqual(expect.arrayContaining(large.map(({ metadata }) => metadata.name)));
    await eventually(async () => expect((await listNodes()).flatMap(taintsOf)).toEqual([]));
    for (const { spec, metadata } of await listNodes()) {
      expect([spec.unschedulable, metadata.labels?.[Label.initialized]]).toEqual([undefined, 'true']);
    }
  });

  it('neither gates a node nor binds a pod with NOMINATE_PODS=false', async () => {
    const writes: string[] = [];
    const functions = onPatch(chart.functions, (_kind, _ref, patch) => writes.push(JSON.stringify(patch)));
    functions.bind = (pod, node) => {
      writes.push('bind');
      return chart.functions.bind(pod, node);
    };
    const given = { settings: { NOMINATE_PODS: 'false' }, clients: { ...chart, functions } };
    await serve([...poolAndClass(), deployment('web', '1', 3)], given);
    await running('web', 3);
    await eventually(() => writes.some((write) => write.includes(Label.initialized)));
    expect(writes.filter((write) => write === 'bind' || write.includes(TaintKey.gate))).toEqual([]);
  });

  it('leaves in place a cordon that kubectl set while the node was gated', async () => {
    await serve([...poolAndClass({ startupTaints: [AGENT_TAINT] }), deployment('web', '1', 3)], {
      nodes: { startupTaints: [{ key: AGENT_TAINT.key, daemonSet: 'agent' }] },
    });
    const { metadata } = await eventually(async () => (await listNodes()).find(isGated) ?? false);
    await plane.kubectl(['cordon', metadata.name]);
    await plane.apply([daemonSet('agent', '100m', [{ operator: 'Exists' }])]);
    const node = await eventually(async () => {
      const found = (await listNodes()).find((each) => each.metadata.name === metadata.name);
      return found?.metadata.labels?.[Label.initialized] === 'true' && found;
    });
    expect([node.spec.unschedulable, taintsOf(node)]).toEqual([true, [TaintKey.cordoned]]);
    for (const { spec } of await running('web', 3)) expect(spec.nodeName).not.toBe(metadata.name);
  });
});
